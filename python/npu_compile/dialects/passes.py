"""What a pass is, and how a list of them runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from npu_compile.dialects.base import error_at, error_from, walk
from npu_compile.dialects.verify import verify


@dataclass(frozen=True)
class Pass:
    """A rewrite of a module. Its fields are its options under `npu-opt`."""

    name: ClassVar[str]
    removes: ClassVar[tuple[str, ...]] = ()  # operations that must be gone afterwards
    foreign: ClassVar[bool] = False  # True if it leaves dialects that only CIRCT can verify

    def apply(self, module: ir.Module) -> None:
        raise NotImplementedError


def run_upstream(module: ir.Module, *passes: str) -> None:
    """Runs MLIR's own passes, each written as in a pass pipeline."""
    try:
        PassManager.parse(f"builtin.module({','.join(passes)})").run(module.operation)
    except ir.MLIRError as failure:
        raise error_from(failure) from None


def run_passes(module: ir.Module, passes: Iterable[Pass]) -> None:
    for step in passes:
        step.apply(module)
        if step.removes and (left := walk(module, *step.removes)):
            raise error_at(left[0], f"'{left[0].name}' is left after {step.name}")
        if not step.foreign:
            verify(module)
