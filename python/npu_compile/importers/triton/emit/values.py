"""Computes nodes on demand, at only those points that something reads."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.importers.triton.emit.reading import Reader, Terms
from npu_compile.importers.triton.emit.reductions import reduced
from npu_compile.importers.triton.emit.settled import frame_of, key_of
from npu_compile.importers.triton.emit.views import Generics, View
from npu_compile.importers.triton.emit.windows import Window
from npu_compile.importers.triton.graph.arithmetic import is_identity
from npu_compile.importers.triton.graph.effects import Address, Guard, Listed, Load
from npu_compile.importers.triton.graph.fitting import fit
from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Fold,
    Known,
    Last,
    Moved,
    Node,
    Recurrence,
    State,
    Whole,
    uniform,
)
from npu_compile.importers.triton.graph.tables import (
    TRUE,
    Axis,
    Frame,
    Table,
    axes_of,
)

# A node that is asked for so often, at other points each time, is computed once at all of them.
MOST_COPIES, MOST_VISITS = 3, 24


@dataclass(frozen=True)
class Held:
    """A value at all of its points. The view has a loop for each of its axes."""

    view: View
    loops: dict[Axis, Axis]


@dataclass
class Shared:
    """What all scopes of a function know."""

    states: dict[State, Held] = field(default_factory=dict)
    memories: dict[Load, ir.Value] = field(default_factory=dict)  # Each load sees this tensor.
    warnings: dict[tuple[ir.Location, str], None] = field(default_factory=dict)


class Scope:
    """The function's body, or some steps of a loop.

    `steps` puts coordinates in place of the axes of the loops around it. These are constants in an
    unrolled step. In an `scf.for` they run along an axis whose place is in `counters`.
    """

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.outer: tuple[Scope, Axis, ir.Operation | None] | None = None
        self.steps: dict[Axis, Table] = {}
        self.counters: dict[Axis, View] = {}
        self.generics = Generics(ChainMap())
        self._views: dict[Hashable, Any] = {}
        self._visits = Counter[Node]()
        self._sources = defaultdict[Node, set[object]](set)

    def within(self, axis: Axis, steps: Table, loop: ir.Operation | None) -> "Scope":
        inner = Scope(self.shared)
        inner.outer = self, axis, loop
        inner.steps, inner.counters = self.steps | {axis: steps}, dict(self.counters)
        inner.generics = Generics(ChainMap({}, self.generics.made)) if loop else self.generics
        return inner

    @property
    def reader(self) -> Reader:
        return Reader(self.generics)

    def free(self, node: Node) -> list[Axis]:
        return sorted(node.axes.difference(self.steps))

    def placed(self, table: Table, frame: Frame) -> Table:
        return table.at(self.steps).at(frame)

    def view(self, node: Node, frame: Frame) -> View:
        """The node at the frame's points."""
        if isinstance(node, Known):
            return self._known(self.placed(node.table, frame), node.type)
        if isinstance(node, Moved):
            return self.view(node.operand, frame_of(node, frame))
        if isinstance(node, Last):
            return self._shared(node.recurrence, frame)[node.number]
        return self._shared(node, frame)[0]

    def held(self, node: Node) -> Held:
        def make(scope: Scope) -> Held:
            loops = {axis: Axis.new(axis.size) for axis in scope.free(node)}
            frame = {axis: Table.counting(loop) for axis, loop in loops.items()}
            is_costly = isinstance(node, Apply | Fold)
            return Held(
                scope._made(node, frame)[0] if is_costly else scope.view(node, frame), loops
            )

        return self._outermost(node, node, make)  # type: ignore[no-any-return]

    def listed(self, node: Node, axes: Sequence[Axis]) -> ir.Value:
        """A flat tensor of the node's values."""

        def make(scope: Scope) -> ir.Value:
            loops = [Axis.new(axis.size) for axis in axes]
            view = scope.view(node, {a: Table.counting(loop) for a, loop in zip(axes, loops)})
            return scope.generics.spread(view, loops)

        return self._outermost(node, (node, "listed", *axes), make)

    def _outermost(self, node: Node, key: Hashable, make: Callable[["Scope"], Any]) -> Any:
        """Makes something of a node once, outside all the loops that the node does not need."""
        if self.outer and self.outer[1] not in node.axes:
            scope, _, loop = self.outer
            with ir.InsertionPoint(loop) if loop else nullcontext():
                return scope._outermost(node, key, make)
        if key not in self._views:
            with node.where:
                self._views[key] = make(self)
        return self._views[key]

    def _shared(self, node: Node, frame: Frame) -> list[View]:
        frame = {axis: frame.get(axis) or Table.counting(axis) for axis in self.free(node)}

        def make(scope: Scope) -> list[View]:
            scope._visits[node] += 1
            is_busy = scope._visits[node] > MOST_VISITS or len(scope._sources[node]) >= MOST_COPIES
            if is_busy and isinstance(node, Apply | Fold):
                return [scope._again(scope.held(node), frame)]
            views = scope._made(node, frame)
            scope._sources[node].add(views[0].source)
            return views

        return self._outermost(node, key_of(node, frame), make)  # type: ignore[no-any-return]

    def _made(self, node: Node, frame: Frame) -> list[View]:
        match node:
            case Apply():
                return [self._applied(node, frame)]
            case Load():
                return [self._loaded(node, frame)]
            case State():
                return [self._again(self.shared.states[node], frame)]
            case Whole():
                return [self._again(self.held(node.operand), frame)]
        assert isinstance(node, Fold | Recurrence)
        return reduced(self, node, frame)

    def _again(self, held: Held, frame: Frame) -> View:
        places = {loop: frame[axis] for axis, loop in held.loops.items() if axis in frame}
        return self.reader.again(held.view, places)

    def _applied(self, node: Apply, frame: Frame) -> View:
        first = self.view(node.operands[0], frame)
        if node.op == "arith.select" and first.value is not None:
            return self.view(node.operands[1 if first.value else 2], frame)
        views = [first, *(self.view(operand, frame) for operand in node.operands[1:])]
        if node.type[0] == "i" and len(views) == 2:
            for one, other in (views, views[::-1]):
                if one.value is not None and is_identity(node.op, node.type, one.value):
                    return other
        return self.generics.apply(node.op, *views, kind=node.type)

    def _known(self, table: Table, kind: str) -> View:
        running = [axis for axis in table.axes if axis in self.counters]
        if not running:
            return self.reader.known(table, kind)
        digits = fit(table.data) if kind == "i32" and running == list(table.axes) else None
        if digits and all(len(each) == 1 for each in digits):
            steps = [(self.counters[a], each[0][1]) for a, each in zip(running, digits)]
            return self.reader.sum([*steps, (View.constant(table.data.flat[0], kind), 1)])
        terms, offsets = self.split(Table.counting(*table.axes))
        source = self.reader.constant(table, kind)
        return self._at(source, terms, offsets, TRUE, View.constant(0, kind), Guard.NONE)

    def split(self, offsets: Table) -> tuple[Terms, Table]:
        """Takes out what the loops around add to all addresses alike."""
        if not (running := set(offsets.axes).intersection(self.counters)):
            return [], offsets
        rest = offsets.first(running)
        return [(self._known((offsets - rest).as_indices(), "i32"), 1)], rest

    def address(self, address: Address, frame: Frame) -> tuple[Terms, Table]:
        shift, table = self.split(self.placed(address.table, frame))
        terms = list(shift)
        for node, factor in address.terms:
            view = self.view(node, frame)
            if view.value is None:
                terms.append((view, factor))
            else:
                table += int(np.array(int(view.value) * factor).astype(np.int32))
        return terms, table

    def window(
        self, memory: ir.Value, terms: Terms, offsets: Table, live: Table, guard: Guard
    ) -> tuple[Window, Table]:
        """The part of the memory that the live points reach, and their offsets in it."""
        axes = axes_of([offsets, live])
        reached = offsets.spread(axes)[live.spread(axes)]
        low, high = int(reached.min()), int(reached.max())
        start = self.reader.sum([*terms, (View.constant(low, "i32"), 1)])
        return Window.of(memory, start.scalar(), high + 1 - low, guard), offsets - low

    def _loaded(self, load: Load, frame: Frame) -> View:
        live, fill = self.placed(load.live, frame), View.constant(uniform(load.fill), load.type)
        if not live.data.any():
            return fill
        if isinstance(load.memory, Listed):
            memory = self.listed(load.memory.node, load.memory.axes)
        else:
            memory = self.shared.memories[load]
        terms, offsets = self.address(load.address, frame)
        if load.address.terms and not terms:  # Even so, the run may switch it off.
            terms = [(View.constant(0, "i32"), 1)]
        return self._at(memory, terms, offsets, live, fill, load.guard)

    def _at(
        self, memory: ir.Value, terms: Terms, offsets: Table, live: Table, fill: View, guard: Guard
    ) -> View:
        if any(view.digits for view, _ in terms):
            return self.reader.gather(memory, terms, offsets, live, fill, guard != Guard.NONE)
        if not terms:
            return self.reader.read(memory, offsets, live, fill)
        window, offsets = self.window(memory, terms, offsets, live, guard)
        if window.size == 1:
            return self.reader.masked(View(window.element(), fill.type), live, fill)
        return self.reader.read(window.contents(), offsets, live, fill)
