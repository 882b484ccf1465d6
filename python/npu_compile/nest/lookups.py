"""Moves a body's small constant tables between memory, for the core, and the body, for a PE."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.base import defining_op
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, KernelBuilder, Operation, rewritten
from npu_compile.kernel.lookups import (
    MOST_ENTRIES,
    MOST_ENTRY_BITS,
    index_type,
    lookup,
    lookups_in,
    table_attribute,
)
from npu_compile.kernel.operations import LOOKUP, bit_width, spelled
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Table, Tensor, read_bits

WORDS = 256  # A general NPU has a table of so many words.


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
        look_up = _packed if _packs(len(entries), bit_width(op.type)) else _plain
        bits = look_up(builder, index, entries, replace(op, type=integer))
        return (
            bits
            if op.type == integer
            else builder.add(Operation("arith.bitcast", (bits,), op.type))
        )

    if not any(op.name == "tensor.extract" for op in nest.kernel.operations):
        return None
    kernel = rewritten(nest.kernel, looked_up)
    return replace(nest, kernel=kernel).simplified() if lookups_in(kernel) else None


def _plain(b: KernelBuilder, index: int, entries: Sequence[int], like: Operation) -> int:
    index = b.add(Operation("arith.index_cast", (index,), index_type(len(entries))))
    return b.add(replace(lookup(index, entries, like.type), location=like.location))


def _packs(count: int, bits: int) -> bool:
    """One more entry than fits is allowed, since a list that is interpolated has both its ends."""
    return bits in (8, 16) and WORDS < count <= WORDS * MOST_ENTRY_BITS // bits + 1


def _packed(b: KernelBuilder, index: int, entries: Sequence[int], like: Operation) -> int:
    """Several entries share a word, so that the table is no larger than one for bytes."""

    def word(name: str, x: int, y: int, result: str = "i32") -> int:
        return b.add(spelled(f"arith.{name}", (x, b.add(Constant("i32", y))), result))

    bits = bit_width(like.type)
    each = MOST_ENTRY_BITS // bits
    held = np.zeros(WORDS * each, f"<u{bits // 8}")
    held[: len(entries)] = entries[: len(held)]
    cast = b.nodes[index]
    is_cast = isinstance(cast, Operation) and cast.name == "arith.index_cast"
    if isinstance(cast, Operation) and is_cast and b.nodes[cast.operands[0]].type == "i32":
        index = cast.operands[0]
    else:
        index = b.add(Operation("arith.index_cast", (index,), "i32"))
    place = word("shrui", index, each.bit_length() - 1)
    place = b.add(Operation("arith.trunci", (place,), index_type(WORDS)))
    found = b.add(replace(lookup(place, held.view("<u4").tolist(), "i32"), location=like.location))
    shift = word("shli", word("andi", index, each - 1), bits.bit_length() - 1)
    entry = b.add(Operation("arith.shrui", (found, shift), "i32"))
    if len(entries) > len(held):
        is_last = word("cmpi eq", index, len(held), "i1")
        last = b.add(Constant("i32", entries[-1], learned=True))
        entry = b.add(Operation("arith.select", (is_last, last, entry), "i32"))
    return b.add(Operation("arith.trunci", (entry,), like.type))


def _is_small_list(kind: ir.Type) -> bool:
    if not isinstance(kind, ir.RankedTensorType) or not kind.has_static_shape:
        return False
    element, long = kind.element_type, [extent for extent in kind.shape if extent != 1]
    plain = str(element) in FORMATS or (isinstance(element, ir.IntegerType) and element.is_signless)
    return (
        plain
        and element.width <= MOST_ENTRY_BITS
        and len(long) == 1
        and (0 < long[0] <= MOST_ENTRIES or _packs(long[0], element.width))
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
