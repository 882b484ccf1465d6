"""A program's entry points. Each is a module of its own, until their code is linked."""

from dataclasses import dataclass, replace

from torch_mlir import ir

from npu_compile.dialects.side_by_side import copy_of
from npu_compile.lowering.signature import Signature
from npu_compile.lowering.state import state_names


@dataclass(frozen=True, eq=False)
class EntryPoint:
    name: str  # --entry calls it this.
    module: ir.Module
    signature: Signature


@dataclass(frozen=True)
class Library:
    """Entry points that share equal constants, and the state that has the same name."""

    name: str  # It is safe in C and in a file's name.
    entries: tuple[EntryPoint, ...]

    @staticmethod
    def of(module: ir.Module, signature: Signature) -> "Library":
        """The library with this one entry point."""
        return Library(signature.name, (EntryPoint(signature.name, module, signature),))

    @property
    def modules(self) -> list[ir.Module]:
        return [entry.module for entry in self.entries]

    @property
    def stateful(self) -> bool:
        return any(map(state_names, self.modules))

    def copy(self) -> "Library":
        """Passes may use the copy's modules up."""
        entries = (replace(entry, module=copy_of(entry.module)) for entry in self.entries)
        return replace(self, entries=tuple(entries))
