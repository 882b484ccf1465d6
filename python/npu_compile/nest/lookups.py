"""Moves a body's small constant tables between memory, for the core, and the body, for a PE."""

from collections.abc import Mapping
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.base import defining_op
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Input, KernelBuilder, Operation, rewritten
from npu_compile.kernel.lookups import (
    MOST_ENTRIES,
    MOST_ENTRY_BITS,
    index_type,
    lookup,
    lookups_in,
    table_attribute,
)
from npu_compile.kernel.operations import LOOKUP, bit_width
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Table, Tensor, read_bits


def with_lookups(nest: Nest[Tensor], known: Mapping[ir.Value, Table]) -> Nest[Tensor] | None:
    """Makes a look-up of each `tensor.extract` from a small constant list, if there are any.

    The `known` tensors are constant too, since they were computed at compile time.
    """

    def looked_up(builder: KernelBuilder, op: Operation) -> int | None:
        if op.name != "tensor.extract" or op.operands[0] >= len(nest.inputs):
            return None
        source, *indices = op.operands
        value = nest.inputs[source].source
        if not isinstance(value, ir.Value) or not _is_small_list(value.type):
            return None
        if value in known:
            data = known[value].data
        elif (maker := defining_op(value)) and maker.name == "arith.constant":
            data = read_bits(maker.attributes["value"], op.type)
        else:
            return None
        entries, integer = data.reshape(-1).tolist(), f"i{bit_width(op.type)}"
        index = indices[value.type.shape.index(len(entries))]
        index = builder.add(Operation("arith.index_cast", (index,), index_type(len(entries))))
        bits = builder.add(replace(lookup(index, entries, integer), location=op.location))
        return (
            bits
            if op.type == integer
            else builder.add(Operation("arith.bitcast", (bits,), op.type))
        )

    if not any(op.name == "tensor.extract" for op in nest.kernel.operations):
        return None
    kernel = rewritten(nest.kernel, looked_up)
    return replace(nest, kernel=kernel).simplified() if lookups_in(kernel) else None


def _is_small_list(kind: ir.Type) -> bool:
    if not isinstance(kind, ir.RankedTensorType) or not kind.has_static_shape:
        return False
    element, long = kind.element_type, [extent for extent in kind.shape if extent != 1]
    plain = str(element) in FORMATS or (isinstance(element, ir.IntegerType) and element.is_signless)
    return (
        plain
        and element.width <= MOST_ENTRY_BITS
        and len(long) == 1
        and 0 < long[0] <= MOST_ENTRIES
    )


def with_tables_in_memory(nest: Nest[Tensor]) -> Nest[Tensor]:
    """The inverse of `with_lookups`. It builds the tables at the insertion point."""
    inputs = list(nest.inputs)

    def extracted(builder: KernelBuilder, op: Operation) -> int | None:
        if op.name != LOOKUP:
            return None
        entries = table_attribute(op)
        constant = arith.ConstantOp(entries.type, entries).result
        inputs.append(Operand(constant, Access.fixed(0, len(nest.bounds))))
        table = builder.add(Input(str(entries.type), uniform=True))
        index = builder.add(Operation("arith.index_castui", op.operands, "index"))
        return builder.add(Operation("tensor.extract", (table, index), op.type, (), op.location))

    if not lookups_in(nest.kernel):
        return nest
    kernel = rewritten(nest.kernel, extracted)
    return replace(nest, inputs=tuple(inputs), kernel=kernel)
