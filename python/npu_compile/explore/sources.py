"""The user's programs, imported once and kept as bytecode, which can travel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

from torch_mlir import ir

from npu_compile.dialects.base import context, element_bytes, entry_function, walk
from npu_compile.driver.entries import bind_state
from npu_compile.frontend.state import Pair
from npu_compile.importers import read
from npu_compile.lowering.signature import read_signature
from npu_compile.simulation.program import SOURCE, save_program
from npu_compile.support.files import display_name
from npu_compile.target.architecture import Memory
from npu_compile.target.given import Setting, given_settings
from npu_compile.toolchain.cache import digest


@dataclass(frozen=True)
class Source:
    name: str
    data_bytes: int  # All its tensors together have this size.
    digest: str  # This stands for the bytecode in the cache's keys.
    bytecode: bytes = field(repr=False)
    settings: tuple[Setting, ...] = ()  # Its schedule needs these keys of the architecture.

    def written_to(self, folder: Path) -> Path:
        folder.mkdir()
        file = folder / f"{Path(self.name).stem[:64]}.mlirbc"
        file.write_bytes(self.bytecode)
        return file


def read_source(
    path: Path,
    memory: Memory,
    entry: str | None,
    shapes: Mapping[int | str, tuple[int, ...]],
    state: Sequence[Pair] = (),
) -> Source:
    with context(), TemporaryDirectory() as folder:
        module = read.read_source(path, entry, shapes)
        bind_state({"": module}, state)
        save_program(module, read_signature(module, path.stem), Path(folder), memory)
        bytecode = Path(folder, SOURCE).read_bytes()
        name, settings = display_name(path), given_settings(module)
        return Source(name, _data_bytes(module), digest([bytecode]), bytecode, settings)


def _data_bytes(module: ir.Module) -> int:
    values = [*entry_function(module).regions[0].blocks[0].arguments]
    values += [result for op in walk(module) for result in op.results]
    kinds = [v.type for v in values if isinstance(v.type, ir.RankedTensorType | ir.MemRefType)]
    return sum(
        prod(kind.shape) * _item_bytes(kind.element_type) for kind in kinds if kind.has_static_shape
    )


def _item_bytes(element: ir.Type) -> int:
    """Only numbers reach the scratchpad."""
    is_number = isinstance(element, ir.IntegerType | ir.FloatType | ir.IndexType)
    return element_bytes(element) if is_number else 0
