"""Reads a tensor at any addresses, as cheaply as they allow: a view, a few copies, or a gather."""

from collections.abc import Sequence
from functools import reduce
from math import gcd, prod

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.elements import Element
from npu_compile.fusion.gathers import SHORTEST_ROW
from npu_compile.importers.lower.tensors import reshaped
from npu_compile.importers.triton.emit.views import Generics, View, copied, empty
from npu_compile.importers.triton.graph.fitting import boxes
from npu_compile.importers.triton.graph.tables import (
    TRUE,
    Axis,
    Frame,
    Table,
    axes_of,
    bits,
    mapped,
    points,
)
from npu_compile.kernel.kernel import Input, KernelBuilder, Operation
from npu_compile.nest import tables
from npu_compile.nest.access import Access
from npu_compile.nest.tables import Index

Terms = Sequence[tuple[View, int]]  # These are indices, each with its factor.


class Reader:
    def __init__(self, generics: Generics) -> None:
        self.generics = generics

    def known(self, table: Table, kind: str) -> View:
        if not table.axes:
            return View.constant(table.data, kind)
        are_indices = kind in ("i32", "i64") and 0 <= table.data.min() <= table.data.max() < 2**31
        if are_indices and (view := View.fitted(Index(), kind, table)):
            return view
        return View.dense(self.constant(table, kind), table.axes)

    def constant(self, table: Table, kind: str) -> ir.Value:
        data = np.ascontiguousarray(bits(table.data)).reshape(-1)
        return self.generics.once((kind, table.digest), tables.Table(data, kind).build)

    def again(self, view: View, frame: Frame) -> View:
        """The view, with coordinates in place of its loops."""
        if not view.digits:
            return view
        offsets = view.offsets.at(frame)
        if isinstance(view.source, Index):
            return self.known(offsets, view.type)
        return self.read(view.source, offsets, TRUE, View.constant(0, view.type))

    def read(self, source: ir.Value, offsets: Table, live: Table, fill: View) -> View:
        """Where `live` does not hold, the offset may be anything and the element is `fill`."""
        if not live.data.any():
            return fill
        size, loops = prod(source.type.shape), axes_of([offsets, live])
        view = View.fitted(source, fill.type, offsets)
        low, high = int(offsets.data.min()), int(offsets.data.max())
        if view and 0 <= low <= high < size:
            return self.masked(view, live, fill)
        key = source, fill, *((t.digest, t.over(loops).shape) for t in (offsets, live))
        if pieced := self.generics.once(key, lambda: _pieced(source, offsets, live, fill)):
            return View.dense(pieced, loops)
        if view and high - low < 4 * (size + points(loops)):
            padded = self.padded(source, max(-low, 0), max(high + 1 - size, 0))
            return self.read(padded, offsets + max(-low, 0), live, fill)
        return self.masked(
            self._listed(source, mapped(np.where, live, offsets, Table.of(0))), live, fill
        )

    def masked(self, view: View, live: Table, fill: View) -> View:
        if not live.axes:
            return view
        return self.generics.apply("arith.select", self.known(live, "i1"), view, fill)

    def padded(self, source: ir.Value, before: int, after: int) -> ir.Value:
        if not before + after:
            return source
        size = prod(source.type.shape)
        loop = Axis.new(before + size + after)
        offsets = Table.counting(loop) - before
        live = mapped(lambda at: (at >= 0) & (at < size), offsets)
        fill = View.constant(0, str(source.type.element_type))
        return self.generics.once(
            (source, before, after), lambda: _pieced(source, offsets, live, fill)
        )

    def _listed(self, source: ir.Value, offsets: Table) -> View:
        """Irregular addresses become a list of indices, of rows if there are any."""
        starts = offsets.first(offsets.axes[-1:])
        row = int(np.gcd.reduce(starts.data, None)) or 1
        if len((offsets - starts).axes) > 1 or (offsets - starts).data.min() < 0:
            starts, row = offsets, 1
        rows = self.known(mapped(lambda at: (at // row).astype(np.int32), starts), "i32")
        zero = View.constant(0, str(source.type.element_type))
        return self.gather(source, [(rows, row)], offsets - starts, TRUE, zero, False)

    def gather(
        self, source: ir.Value, terms: Terms, table: Table, live: Table, fill: View, clamps: bool
    ) -> View:
        """Reads at `table` plus the terms. With `clamps`, an address may be outside the tensor."""
        picking = {loop for view, _ in terms for loop in view.loops}
        hull, places = _hull(live, picking)
        table, clamps = table.at(hull), clamps or bool(live.at(hull).axes)
        row = gcd(*(factor for _, factor in terms))
        columns = View.fitted(Index(), "index", mapped(np.mod, table, Table.of(row)))
        rows = mapped(np.floor_divide, table, Table.of(row))
        if not (columns and _has_rows(columns, picking.union(rows.axes), fill.type)):
            found = self._elements(source, self.sum([*terms, self._term(table)]), clamps)
        else:
            index = self._index([(view, factor // row) for view, factor in terms], rows)
            found = self._rows(source, row, index, columns, clamps)
        if not hull:
            return self.masked(found, live, fill)
        return self.read(found.source, found.offsets.at(places), live, fill)

    def _rows(self, source: ir.Value, row: int, index: View, columns: View, clamps: bool) -> View:
        height = -(-(size := prod(source.type.shape)) // row)
        if clamps:
            for op, limit in (("arith.maxsi", 0), ("arith.minsi", height - 1)):
                index = self.generics.apply(op, index, View.constant(limit, index.type))
        source = self.padded(source, 0, height * row - size)
        return self.extracted(reshaped(source, [height, row]), [index, columns])

    def _elements(self, source: ir.Value, index: View, clamps: bool) -> View:
        """The DMA gathers the shortest rows that it can, and the lanes choose from each."""
        row = max(2, SHORTEST_ROW // Element(str(source.type.element_type)).bytes)
        loop, apply = Axis.new(row), self.generics.apply
        rounds = range(row.bit_length() - 1)
        upper = apply("arith.shrsi", index, View.constant(len(rounds), "i32"))
        columns = View(Index(), "index", 0, ((loop, ((row, 1),)),))
        rows = self._rows(source, row, upper, columns, clamps)
        choices = [self.again(rows, {loop: Table.of(n)}) for n in range(row)]
        for bit in rounds:
            part = apply("arith.andi", index, View.constant(1 << bit, "i32"))
            is_even = apply("arith.cmpi eq", part, View.constant(0, "i32"), kind="i1")
            pairs = zip(choices[::2], choices[1::2])
            choices = [apply("arith.select", is_even, *pair) for pair in pairs]
        return choices[0]

    def _term(self, table: Table) -> tuple[View, int]:
        return self.known(table.as_indices(), "i32"), 1

    def extracted(self, source: ir.Value, indices: Sequence[View]) -> View:
        builder, kind = KernelBuilder(), str(source.type.element_type)
        operands = [builder.add(Input(str(source.type), uniform=True))]
        for index in indices:
            place = builder.add(Input(index.type))
            as_index = Operation("arith.index_cast", (place,), "index")
            operands.append(place if index.type == "index" else builder.add(as_index))
        body = builder.finish([builder.add(Operation("tensor.extract", tuple(operands), kind))])
        views = [View(source, str(source.type)), *indices]
        return self.generics.compute(body, views, rows=len(indices) > 1)[0]

    def _index(self, terms: Terms, table: Table) -> View:
        (first, factor), *others = terms
        is_plain = not (others or table.axes or table.data) and factor == 1
        if is_plain and first.type in ("i32", "i64"):
            return first
        return self.sum([*terms, self._term(table)])

    def sum(self, terms: Terms) -> View:
        """It is computed in 32 bits."""
        parts = []
        for view, factor in terms:
            if view.type != "i32":
                view = self.generics.apply("arith.trunci", view, kind="i32")
            if factor != 1:
                view = self.generics.apply("arith.muli", view, View.constant(factor, "i32"))
            parts.append(view)
        parts = [view for view in parts if view.value is None or view.value] or parts[:1]
        parts.sort(key=lambda view: points(view.loops))
        return reduce(lambda a, b: self.generics.apply("arith.addi", a, b), parts)


def _pieced(source: ir.Value, offsets: Table, live: Table, fill: View) -> ir.Value | None:
    loops = axes_of([offsets, live])
    places = Table.counting(*loops).spread(loops)
    if (pieces := boxes(live.spread(loops), offsets.spread(loops), places)) is None:
        return None
    target = empty(points(loops), fill.type)
    if live.axes:
        target = copied((points(loops),), fill, Access(0, (0,)), target, Access(0, (1,)))
    for piece in pieces:
        read, written = piece.accesses
        target = copied(piece.bounds, View(source, fill.type), read, target, written)
    return target


def _hull(live: Table, fixed: set[Axis]) -> tuple[Frame, Frame]:
    """Cuts loops short to where some point is live. Returns the way there and the way back."""
    there, back = {}, {}
    for loop in sorted(set(live.axes) - fixed):
        steps = np.flatnonzero(live.rows(loop).any(1))
        first, last = int(steps[0]), int(steps[-1])
        if last - first + 1 < loop.size:
            short = Axis.new(last - first + 1)
            there[loop], back[short] = Table.counting(short) + first, Table.counting(loop) - first
            back[short] = mapped(lambda at, most=short.size - 1: at.clip(0, most), back[short])
    return there, back


def _has_rows(columns: View, picking: set[Axis], kind: str) -> bool:
    lengths = (size for loop, digits in columns.digits if loop not in picking
               for size, stride in digits if stride == 1)  # fmt: skip
    return max(lengths, default=0) * Element(kind).bytes >= SHORTEST_ROW
