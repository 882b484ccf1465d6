"""Turns loads, stores and atomics into effects, and finds those that are outside their arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import gcd

import numpy as np
from torch_mlir import ir

from npu_compile.importers.triton.graph.effects import (
    Address,
    Buffer,
    Check,
    Guard,
    Listed,
    Load,
    Loop,
    Store,
)
from npu_compile.importers.triton.graph.fitting import MOST_BOXES, arranged, boxes
from npu_compile.importers.triton.graph.folds import identity
from npu_compile.importers.triton.graph.nodes import (
    Known,
    Node,
    State,
    apply,
    both,
    constant,
    known,
    moved,
    retyped,
    select,
    uniform,
)
from npu_compile.importers.triton.graph.tables import (
    TRUE,
    ZERO,
    Axis,
    Table,
    axes_of,
    mapped,
    points,
)
from npu_compile.importers.triton.trace.context import Context, ResistsError, Touch, refusal
from npu_compile.importers.triton.trace.pointers import Mask
from npu_compile.support.errors import counted

FEW_BOXES = 4  # A store of more is better done as a choice between new and old values.
SHORTEST_RUN = 8  # So many adjoining elements are worth a transfer.

# Triton takes a float's maximum as two atomics on its bits, one for each sign.
_ON_FLOATS = {"arith.minui": "arith.maxsi", "arith.maxui": "arith.minsi"}

# It takes the old value and some operands, and gives the new value.
Update = Callable[..., Node]


@dataclass(frozen=True)
class Place:
    """The elements of one array that a block of pointers names."""

    context: Context
    buffer: Buffer
    offset: Node
    mask: Node
    lanes: Sequence[Axis]

    @cached_property
    def address(self) -> Address:
        return Address.of(self.offset)

    @cached_property
    def happens(self) -> Node:
        return both(self.context.condition, self.mask)

    @cached_property
    def parts(self) -> Mask:
        return Mask.of(self.happens)

    @cached_property
    def inside(self) -> Table:
        if self.address.terms:
            return TRUE
        return mapped(lambda at: (at >= 0) & (at < self.buffer.size), self.address.table)

    @cached_property
    def live(self) -> Table:
        """The points at which it may happen."""
        return self.parts.live & self.inside

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (*self.context.raised, *self.lanes)

    @property
    def guard(self) -> Guard:
        if self.parts.unknown is None or not self.address.terms:
            return Guard.NONE
        return Guard.SOME if self.parts.unknown.axes.intersection(self.axes) else Guard.ALL

    def declare(self, kind: str) -> None:
        """Checks the bounds, now or in the run, and notes the access for the loops around it."""
        table, terms = self.address.table, self.address.terms
        outside = mapped(lambda live, inside: live & ~inside, self.parts.live, self.inside)
        if outside.data.any() and self.parts.unknown is None:
            axes = axes_of([table, outside])
            element = table.spread(axes)[outside.spread(axes)][0]
            raise refusal(
                f"this {'load' if kind == 'load' else 'store'} reaches element {element} of"
                f" '{self.buffer.name}', which has {counted(self.buffer.size, 'element')}",
                "check its mask, the grid, and the sizes and strides in the inputs",
            )
        if terms or outside.data.any():
            offset = select(self.happens, self.offset, constant(0))
            self.context.effects.append(Check(self.buffer, offset))
        offsets, loops = None if terms else table, self.context.in_order
        touch = Touch(self.buffer, offsets, self.live, kind, loops, ir.Location.current)
        self.context.touches.append(touch)

    def load(self, other: Node) -> Node:
        self.declare("load")
        self._require_rows()
        own = Mask.of(self.mask)
        is_plain = own.unknown is None and uniform(other) is not None
        fill = retyped(other if is_plain else constant(0, other.type), self.buffer.type)
        assert isinstance(fill, Known)
        # A step that is switched off may load too, so that it looks like all the others.
        live = self.live if self.address.terms else own.live & self.inside
        value = retyped(self._read(live, fill), other.type)
        return value if is_plain else select(self.mask, value, other)

    def store(self, value: Node) -> None:
        self.declare("store")
        self._store(value)

    def accumulate(self, op: str, value: Node) -> None:
        """An atomic whose result is not used."""
        self.declare(_ON_FLOATS.get(op, op) if value.type != self.buffer.type else op)
        if self._is_scattered or self._boxes(self.live) > MOST_BOXES:
            self._scatter(lambda old, new: apply(op, old, new), [value], False)
            return
        if self.parts.unknown is not None:
            value = select(self.parts.unknown, value, identity(op, value.type))
        joins = op, self._old(self.live, value.type)
        store = Store(self.buffer, self.address, self.live, value, self.axes, self.guard, joins)
        self.context.effects.append(store)

    def exchange(self, update: Update, operands: Sequence[Node]) -> Node:
        """An atomic that gives the old values."""
        self.declare("store")
        return self._exchange(update, operands, True)

    def _exchange(self, update: Update, operands: Sequence[Node], is_used: bool) -> Node:
        if self._is_scattered or self._repeats(self.live):
            return self._scatter(update, operands, is_used)
        old = self._old(self.live, operands[0].type)
        self._store(update(old, *operands))
        return old

    def _store(self, value: Node) -> None:
        live, unknown = self.live, self.parts.unknown
        if self._is_scattered or (unknown is not None and self._repeats(live)):
            self._scatter(lambda _, new: new, [value], False)
            return
        if (count := self._boxes(live)) > FEW_BOXES and (hull := self._hull()):
            live, unknown = hull, self.happens
        elif count > MOST_BOXES:
            self._scatter(lambda _, new: new, [value], False)
            return
        if unknown is not None:
            value = select(unknown, value, self._old(live, value.type))
        value = retyped(value, self.buffer.type)
        store = Store(self.buffer, self.address, live, value, self.axes, self.guard)
        self.context.effects.append(store)

    def _read(self, live: Table, fill: Known) -> Load:
        loops = self.context.loops
        load = Load(self.buffer.type, self.buffer, self.address, live, fill, self.guard)
        if self.address.terms or self.buffer in self.context.changing:
            load = replace(load, inside=loops)
        self.context.effects.append(load)
        return load

    def _old(self, live: Table, kind: str) -> Node:
        return retyped(self._read(live, constant(0, self.buffer.type)), kind)

    @property
    def _is_scattered(self) -> bool:
        return bool(self.address.picking.intersection(self.axes))

    def _require_rows(self) -> None:
        """The DMA gathers the rows of a table, but not runs that start anywhere."""
        picking, table = self.address.picking, self.address.table
        if (
            picking.intersection(self.lanes)
            or points(set(table.axes) & {*self.lanes}) < SHORTEST_RUN
        ):
            return
        row = gcd(*(factor for _, factor in self.address.terms))
        if (axes := picking.intersection(self.context.raised)) and row < SHORTEST_RUN:
            raise ResistsError("data choose where this load starts", axes)

    def _repeats(self, live: Table) -> bool:
        """Whether two points that run together may have one address."""
        steps = [a for a in axes_of([self.address.table, live]) if a in self.context.in_order]
        axes = [*steps, *self.axes]
        chosen = live.spread(axes)
        step = Table.counting(*steps).spread(axes)[chosen].astype(np.int64)
        places = self.address.table.spread(axes)[chosen] + (step << 33)
        return not np.diff(np.sort(places)).all()

    def _boxes(self, live: Table) -> int:
        """About how many transfers it takes to store to these points, in the busiest step."""
        steps = [axis for axis in live.axes if axis in self.context.in_order]
        counts = live.over([*steps, *self.axes]).reshape(points(steps), -1).sum(1)
        busiest = np.unravel_index(counts.argmax(), [axis.size for axis in steps] or [1])
        frame = dict.fromkeys(self.context.in_order, ZERO)
        frame |= {axis: Table.of(place) for axis, place in zip(steps, busiest)}
        table, live = self.address.table.at(frame), live.at(frame)
        for part in arranged(table, live, axes_of([table, live])):
            found = boxes(np.array(True), part.addresses.spread(part.loops))
            return MOST_BOXES + 1 if found is None else len(found)
        return 0

    def _hull(self) -> Table | None:
        """A simple set of points around the live ones, such as the square around a triangle."""
        parts = self.parts.parts if not self.address.terms else ()
        for kept in (*(parts[:n] + parts[n + 1 :] for n in range(len(parts))), ()):
            hull = reduce(Table.__and__, kept, self.inside)
            if parts and not self._repeats(hull) and self._boxes(hull) <= FEW_BOXES:
                return hull
        return None

    def _scatter(self, update: Update, operands: Sequence[Node], is_used: bool) -> Node:
        """Loops over the points whose addresses need it, and updates a row or an element each."""
        table, context = self.address.table, self.context
        rest = [axis for axis in self.lanes if axis not in self.address.picking]
        picking = [axis for axis in self.axes if axis not in rest]
        row, hull = table - table.first(rest), self.parts.live.any(picking)
        axis = Axis.marker()
        inner = Context(context.changing, (*context.in_order, axis))
        trial = Place(inner, self.buffer, known(row), both(), rest)
        if set(row.axes) & {*picking} or trial._repeats(hull) or trial._boxes(hull) > FEW_BOXES:
            picking, rest, row, hull = list(self.axes), [], ZERO, TRUE
        counter = State("i32", inner.in_order)

        def place(lanes: Sequence[Axis]) -> Address:
            return Address(Table.counting(*lanes), ((counter, points(lanes)),))

        def picked(node: Node) -> Node:
            if not node.axes.intersection(picking):
                return node
            lanes = [each for each in rest if each in node.axes]
            listed = Listed(node, (*picking, *lanes))
            return Load(node.type, listed, place(lanes), TRUE, constant(0, node.type))

        start = picked(moved(self.offset, dict.fromkeys(rest, ZERO)))
        if not Address.of(start).terms:  # The bounds were checked for the live points alone.
            listed = Listed(start, tuple(picking))
            start = Load("i32", listed, place(()), TRUE, constant(0))
        beyond = self.parts.live.any(rest)  # With the hull, this is the mask if that is a box.
        if (beyond & hull).key != self.parts.live.key:
            beyond = self.parts.live
        mask = both(known(hull), picked(both(known(beyond), self.parts.unknown or both())))
        each = Place(inner, self.buffer, apply("addi", start, known(row)), mask, rest)
        old = each._exchange(update, list(map(picked, operands)), False)
        if is_used:
            olds = Buffer("", old.type, points(self.axes))
            inner.effects.append(Store(olds, place(rest), TRUE, old, tuple(rest)))
        why = "data or an irregular pattern choose these addresses"
        warning = ir.Location.current, f"{why}, so the core writes one element at a time"
        count = constant(points(picking))
        is_slow = not rest and points(picking) > 1
        loop = Loop(axis, count, counter, (), inner.effects, warning=warning if is_slow else None)
        context.effects.append(loop)
        if not is_used:
            return constant(0, old.type)
        address = Address(Table.counting(*picking, *rest))
        load = Load(old.type, olds, address, TRUE, constant(0, old.type), inside=context.loops)
        context.effects.append(load)
        return load
