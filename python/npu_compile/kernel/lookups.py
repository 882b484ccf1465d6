"""The operation that looks its operand up in a small table of constants.

An operand of k bits has 2**k entries. They are an attribute, so a PE, which is made from bodies
without their attributes, takes any table of that size.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from npu_compile.dialects.base import DYNAMIC, defining_op
from npu_compile.dialects.constants import constant_array, constant_attribute
from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel.bits import as_signed, ones
from npu_compile.kernel.kernel import Kernel, KernelBuilder, Operation
from npu_compile.kernel.operations import LOOKUP, bit_width

MOST_ENTRIES, MOST_ENTRY_BITS = 512, 32
WORD_BYTES = 4


class TableSize(NamedTuple):
    """The lanes' table is stored in planes: byte 0 of every entry, then byte 1, and so on."""

    entries: int
    planes: int

    @classmethod
    def holding(cls, index_bits: int, entry_bits: int) -> "TableSize":
        return cls(max(WORD_BYTES, 1 << index_bits), -(-entry_bits // 8))

    @property
    def words(self) -> int:
        return self.entries * self.planes // WORD_BYTES

    def holds(self, other: "TableSize") -> bool:
        return self.entries >= other.entries and self.planes >= other.planes


def index_type(entries: int) -> str:
    return f"i{max(1, (entries - 1).bit_length())}"


def lookup(index: int, entries: Sequence[int], result: str) -> Operation:
    """The node `index` has the `index_type` of the entries. Zeros fill the table up."""
    width, spare = bit_width(result), (1 << bit_width(index_type(len(entries)))) - len(entries)
    text = " ".join(
        str(as_signed(entry & ones(width), width)) for entry in (*entries, *[0] * spare)
    )
    return Operation(LOOKUP, (index,), result, (("entries", text),))


def entries_of(operation: Operation) -> list[int]:
    """They are signed."""
    return list(map(int, str(dict(operation.attributes)["entries"]).split()))


def lookups_in(kernel: Kernel) -> list[Operation]:
    return [operation for operation in kernel.operations if operation.name == LOOKUP]


def table_words(kernel: Kernel, size: TableSize | None) -> tuple[int, ...]:
    """What firmware loads for a kernel that is mapped onto a PE with a table of this size."""
    if size is None or not (found := lookups_in(kernel)):
        return ()
    entries = (entries_of(found[0]) + [0] * size.entries)[: size.entries]
    planes = np.array(entries, "<i8").view(np.uint8).reshape(size.entries, -1).T[: size.planes]
    return tuple(np.frombuffer(planes.tobytes(), "<i4").tolist())


def table_attribute(operation: Operation) -> ir.Attribute:
    """The entries as a dense tensor."""
    width = bit_width(operation.type)
    bits = [entry & ones(width) for entry in entries_of(operation)]
    array = np.array(bits, f"u{storage_bits(width) // 8}")
    return constant_attribute(array, ir.Type.parse(operation.type))


def build_lookup(operation: Operation, index: ir.Value) -> ir.Value:
    """The table is a vector, because bufferization would move a tensor into memory."""
    element, entries = ir.Type.parse(operation.type), entries_of(operation)
    kind = ir.VectorType.get([len(entries)], element)
    value = ir.DenseElementsAttr.get([ir.IntegerAttr.get(element, n) for n in entries], kind)
    position = arith.index_castui(ir.IndexType.get(), index)
    dynamic = [DYNAMIC]
    made = vector.ExtractOp(arith.ConstantOp(kind, value).result, [position], dynamic)
    made.attributes[LOOKUP] = ir.UnitAttr.get()
    return made.result


def read_lookup(
    op: ir.Operation, builder: KernelBuilder, number: Callable[[ir.Value], int]
) -> int | None:
    """Adds what `build_lookup` made, if `op` is that. `number` gives a value's node."""
    table = (
        defining_op(op.operands[0]) if LOOKUP in op.attributes and len(op.operands) == 2 else None
    )
    if table is None or table.name != "arith.constant":
        return None
    entries = constant_array(table.attributes["value"]).tolist()
    index, narrow = op.operands[1], index_type(len(entries))
    cast = defining_op(index)
    if cast and cast.name == "arith.index_castui" and str(cast.operands[0].type) == narrow:
        operand = number(cast.operands[0])
    else:
        operand = builder.add(Operation("arith.index_cast", (number(index),), narrow))
    return builder.add(lookup(operand, entries, str(op.result.type)))
