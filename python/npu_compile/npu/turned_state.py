"""Stores a cache of keys with its positions innermost, where the array reads it faster so.

An array with a depth of 1 takes one channel of many keys in a step. In a cache of [positions,
channels] those lie apart, and arrive one a cycle. No caller sees the state, so its last two axes
can change places. A new key is then written an element at a time, but only once.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import layer_name, replace_op, walk
from npu_compile.dialects.constants import constant_array, constant_attribute
from npu_compile.lowering.state import LOAD, STORE
from npu_compile.nest.access import Access
from npu_compile.nest.read import has_static_shapes
from npu_compile.nest.write import build_generic
from npu_compile.target.description import Npu

T = TypeVar("T")


def turn_state(modules: Sequence[ir.Module], npu: Npu) -> None:
    """The entry points share the state, so it turns in all of them or in none."""
    if npu.matrix is None or npu.matrix.shape[2] > 1 or npu.matrix.shape[1] == 1:
        return
    if any(marks.AS_WRITTEN in f.attributes for each in modules for f in walk(each, "func.func")):
        return
    states: defaultdict[str, _Versions] = defaultdict(_Versions)
    for op in (op for module in modules for op in walk(module, LOAD, STORE)):
        states[ir.SymbolRefAttr(op.attributes["global"]).value[0]].add(op)
    turning = {name: versions for name, versions in states.items() if versions.gains()}
    for op in (op for module in modules for op in walk(module, "ml_program.global")):
        if op.attributes["sym_name"].value in turning and "value" in op.attributes:
            kind, first = op.attributes["type"].value, constant_array(op.attributes["value"])
            op.attributes["value"] = constant_attribute(first.swapaxes(-1, -2), kind.element_type)
            op.attributes["type"] = ir.TypeAttr.get(_turned_type(kind))
    for versions in turning.values():
        versions.turn()


class _Versions:
    """The values that a state has between its load and its store, and what reads them."""

    def __init__(self) -> None:
        self.values: list[ir.Value] = []
        self.stored: list[ir.Value] = []  # These must be versions too.
        self.insertions: list[ir.Operation] = []
        self.readers: list[tuple[ir.Operation, int]] = []
        self.is_plain = True  # Nothing else uses them.

    def add(self, access: ir.Operation) -> None:
        if access.name == STORE:
            self.stored.append(access.operands[0])
        elif isinstance(access.result.type, ir.RankedTensorType) and access.result.type.rank > 1:
            self._follow(access.result)
        else:
            self.is_plain = False

    def _follow(self, value: ir.Value) -> None:
        self.values.append(value)
        for op, number in ((use.owner.operation, use.operand_number) for use in value.uses):
            if op.name == "tensor.insert_slice" and number == 1 and _is_whole_rank(op):
                self.insertions.append(op)
                self._follow(op.result)
            elif op.name == "scf.for" and len(op.results) == 1:
                body = op.regions[0].blocks[0]
                self.stored.append(body.operations[-1].operands[0])
                self._follow(body.arguments[1])
                self._follow(op.result)
            elif op.name == "linalg.generic" and number < len(op.opview.inputs):
                self.readers.append((op, number))
            elif op.name == STORE:
                self.is_plain &= (
                    op.attributes["global"] == self.values[0].owner.attributes["global"]
                )
            else:
                self.is_plain &= op.name == "scf.yield" and value in self.stored

    def gains(self) -> bool:
        """Whether every reader sums along the last axis alone of the two, or transposes them."""
        closed = self.is_plain and set(self.stored) <= set(self.values)
        return closed and bool(self.readers) and all(_sums_rows(*each) for each in self.readers)

    def turn(self) -> None:
        for value in self.values:
            value.set_type(_turned_type(value.type))
        for op, number in self.readers:
            maps = [each.value for each in op.opview.indexing_maps]
            maps[number] = ir.AffineMap.get(maps[number].n_dims, 0, _turned(maps[number].results))
            op.attributes["indexing_maps"] = ir.ArrayAttr.get(list(map(ir.AffineMapAttr.get, maps)))
        for op in self.insertions:
            with op.location, ir.InsertionPoint(op):
                replace_op(op, _turned_insertion(op))


def _is_whole_rank(insertion: ir.Operation) -> bool:
    view = insertion.opview
    static = has_static_shapes(insertion) and not len(view.strides)
    return static and bool(view.source.type.rank == view.dest.type.rank)


def _sums_rows(op: ir.Operation, number: int) -> bool:
    *_, rows, columns = op.opview.indexing_maps[number].value.results
    if not all(isinstance(each, ir.AffineDimExpr) for each in (rows, columns)):
        return False
    if len(op.opview.inputs) == 1:  # A product's operand may be transposed for it first.
        return bool(list(op.opview.indexing_maps[1].value.results)[-2:] == [columns, rows])
    summed = ["reduction" in str(kind) for kind in op.opview.iterator_types]
    return summed[columns.position] and not summed[rows.position]


def _turned(items: Sequence[T]) -> list[T]:
    *outer, rows, columns = items
    return [*outer, columns, rows]


def _turned_type(kind: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(_turned(kind.shape), kind.element_type)


def _turned_insertion(op: ir.Operation) -> ir.Value:
    view = op.opview
    source, given = view.source, iter(view.offsets)
    loops = [Access.index(loop, source.type.rank) for loop in range(source.type.rank)]
    room = tensor.empty(_turned(source.type.shape), source.type.element_type)
    copy = build_generic(
        [(source, loops)], [(room, _turned(loops))], [False] * len(loops), lambda x: x[:1]
    )
    marks.put(copy, marks.NAME, f"{layer_name(op.location) or 'state'}/turned")
    offsets = _turned([next(given) if n < 0 else None for n in view.static_offsets])
    static = (list(each) for each in (view.static_offsets, view.static_sizes, view.static_strides))
    dynamic = [offset for offset in offsets if offset is not None]
    return tensor.insert_slice(copy.result, view.dest, dynamic, [], [], *map(_turned, static))
