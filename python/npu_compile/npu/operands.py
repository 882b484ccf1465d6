"""The pass for arguments and results that the caller keeps in the scratchpad."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects.base import entry_function, error_at, i64
from npu_compile.dialects.marks import SCRATCHPAD_OFFSET
from npu_compile.dialects.passes import Pass
from npu_compile.lowering.memrefs import argument_mark, buffer_bytes, is_buffer
from npu_compile.support.errors import in_units
from npu_compile.target.description import Npu

ALIGNMENT = 64
STAGGER = 40  # So many bytes lie between operands, since streams in one bank slow each other.


@dataclass(frozen=True)
class OperandsOnChip(Pass):
    """Gives each memref argument of the entry a place at the start of the scratchpad."""

    name: ClassVar[str] = "operands-on-chip"
    npu: Npu

    def apply(self, module: ir.Module) -> None:
        function = entry_function(module)
        arguments = list(function.regions[0].blocks[0].arguments)
        roomy = sum(_room(a) + STAGGER for a in arguments) <= self.npu.scratchpad.bytes // 2
        places, end = [], 0
        for argument in arguments:
            places.append(
                ir.DictAttr.get({SCRATCHPAD_OFFSET: i64(end)} if is_buffer(argument) else {})
            )
            end += _room(argument) + STAGGER * roomy
        if end > self.npu.scratchpad.bytes:
            sizes = (
                f"{in_units(end)}, but the scratchpad holds {in_units(self.npu.scratchpad.bytes)}"
            )
            remedy = "raise scratchpad.kib, or use --operands main"
            raise error_at(function, f"the arguments and results take {sizes}", remedy)
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(places)


def reserved_bytes(function: ir.Operation) -> int:
    arguments = function.regions[0].blocks[0].arguments
    places = [(argument_mark(argument, SCRATCHPAD_OFFSET), argument) for argument in arguments]
    return max((offset + _room(a) for offset, a in places if offset is not None), default=0)


def _room(argument: ir.Value) -> int:
    return -(-buffer_bytes(argument.type) // ALIGNMENT) * ALIGNMENT if is_buffer(argument) else 0
