"""Builds stores and loops, and keeps the latest tensor of each array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, scf, tensor

from npu_compile.dialects.base import index
from npu_compile.importers.triton.emit.values import Held, Scope
from npu_compile.importers.triton.emit.views import View, copied, empty
from npu_compile.importers.triton.graph.effects import (
    Buffer,
    Carried,
    Check,
    Effect,
    Load,
    Loop,
    Store,
    written_by,
)
from npu_compile.importers.triton.graph.fitting import Arranged, arranged, boxes
from npu_compile.importers.triton.graph.folds import folded
from npu_compile.importers.triton.graph.nodes import Node, State, moved, retyped
from npu_compile.importers.triton.graph.tables import ZERO, Axis, Table, points
from npu_compile.nest.access import Access


@dataclass(frozen=True)
class Performer:
    scope: Scope
    memory: dict[Buffer, ir.Value]  # The tensors are flat.

    def perform(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            with effect.where:
                match effect:
                    case Load() if isinstance(effect.memory, Buffer):
                        self.scope.shared.memories[effect] = self._tensor(effect.memory)
                    case Store():
                        self._store(effect)
                    case Check():
                        self._check(effect)
                    case Loop():
                        self._loop(effect)

    def _tensor(self, buffer: Buffer) -> ir.Value:
        if buffer not in self.memory:
            zero, target = View.constant(0, buffer.type), empty(buffer.size, buffer.type)
            made = copied((buffer.size,), zero, Access(0, (0,)), target, Access(0, (1,)))
            self.memory[buffer] = made
        return self.memory[buffer]

    def _check(self, check: Check) -> None:
        """Reads each element and uses none: the host reports a bad read, and no device runs it."""
        places = self.scope.held(check.offset).view
        room = empty(check.buffer.size, "i1")
        if places.digits:
            self.scope.reader.extracted(room, [places])
        else:
            tensor.extract(room, [arith.index_cast(ir.IndexType.get(), places.scalar())])

    def _store(self, store: Store) -> None:
        scope, live = self.scope, self.scope.placed(store.live, {})
        if not live.data.any():
            return
        target, window = self._tensor(store.buffer), None
        terms, offsets = scope.address(store.address, {})
        if terms or store.address.terms:
            window, offsets = scope.window(target, terms, offsets, live, store.guard)
        parts = list(arranged(offsets, live, store.axes, store.joins is not None))
        views = [self._value(store, part) for part in parts]
        if window and window.size == 1:
            self.memory[store.buffer] = window.replaced(views[0].scalar())
            return
        target = window.contents() if window else target
        for part, view in zip(parts, views):
            target = self._put(view, part, target)
        self.memory[store.buffer] = window.replaced(target) if window else target

    def _value(self, store: Store, part: Arranged) -> View:
        value = moved(store.value, part.frame)
        if store.joins:
            op, old = store.joins
            old = moved(old, {axis: at.first([part.repeats]) for axis, at in part.frame.items()})
            value = folded(op, value, [part.repeats], old, across_blocks=True)
        return self.scope.view(retyped(value, store.buffer.type), {})

    def _put(self, view: View, part: Arranged, target: ir.Value) -> ir.Value:
        generics, loops = self.scope.generics, part.loops
        if points(loops) == prod(target.type.shape):
            return generics.spread(view, loops)
        if into := View.fitted(target, view.type, part.addresses):
            return generics.copy(view, into)
        if view.digits:
            view = View.dense(generics.spread(view, loops), loops)
        arrays = (each.spread(loops) for each in (view.offsets, part.addresses))
        for box in boxes(np.array(True), *arrays, most=None) or ():
            target = copied(box.bounds, view, box.accesses[0], target, box.accesses[1])
        return target

    def _loop(self, loop: Loop) -> None:
        scope = self.scope
        if loop.warning:
            scope.shared.warnings[loop.warning] = None
        buffers = written_by(loop.body)
        for buffer in buffers:
            self._tensor(buffer)
        values = [self._packed(each, each.first) for each in loop.carried]
        if loop.count is None:
            values = self._while(loop, buffers, values)
        elif loop.counter:
            count = arith.index_cast(ir.IndexType.get(), scope.view(loop.count, {}).scalar())
            values = self._for(loop, buffers, values, count, ZERO)
        for run in loop.runs:
            steps = Table.counting(Axis.new(len(run))) + run.start
            if len(run) > 1:
                values = self._for(loop, buffers, values, index(len(run)), steps)
            else:
                inner = replace(self, scope=scope.within(loop.axis, steps, None))
                values = inner._step(loop, values)
        for each, value in zip(loop.carried, values, strict=True):
            self._bind(each.last, value)

    def _for(
        self,
        loop: Loop,
        buffers: list[Buffer],
        values: list[ir.Value],
        count: ir.Value,
        steps: Table,
    ) -> list[ir.Value]:
        op = scf.ForOp(index(0), count, index(1), [*values, *map(self._tensor, buffers)])
        with ir.InsertionPoint(op.body):
            scope = self.scope.within(loop.axis, steps, op.operation)
            counter = arith.index_cast(ir.IntegerType.get_signless(32), op.induction_variable)
            scope.counters |= dict.fromkeys(steps.axes, View(counter, "i32"))
            if loop.counter:
                scope.shared.states[loop.counter] = Held(View(counter, "i32"), {})
            self._body(loop, scope, buffers, list(op.inner_iter_args))
        return self._taken(buffers, list(op.results))

    def _while(self, loop: Loop, buffers: list[Buffer], values: list[ir.Value]) -> list[ir.Value]:
        firsts = [*values, *map(self._tensor, buffers)]
        kinds = [each.type for each in firsts]
        op = scf.WhileOp(kinds, firsts)
        before, after = (region.blocks.append(*kinds) for region in op.regions)
        with ir.InsertionPoint(before):
            scf.ConditionOp(before.arguments[0], list(before.arguments))
        with ir.InsertionPoint(after):
            scope = self.scope.within(loop.axis, ZERO, op.operation)
            self._body(loop, scope, buffers, list(after.arguments))
        return self._taken(buffers, list(op.results))

    def _body(self, loop: Loop, scope: Scope, buffers: list[Buffer], given: list[ir.Value]) -> None:
        inner = Performer(scope, dict(self.memory))
        nexts = inner._step(loop, inner._taken(buffers, given))
        scf.YieldOp([*nexts, *map(inner._tensor, buffers)])

    def _taken(self, buffers: list[Buffer], values: list[ir.Value]) -> list[ir.Value]:
        """The last values are the arrays."""
        cut = len(values) - len(buffers)
        self.memory.update(zip(buffers, values[cut:], strict=True))
        return values[:cut]

    def _step(self, loop: Loop, values: list[ir.Value]) -> list[ir.Value]:
        for each, value in zip(loop.carried, values, strict=True):
            self._bind(each.state, value)
        self.perform(loop.body)
        return [self._packed(each, each.next) for each in loop.carried]

    def _packed(self, carried: Carried, node: Node) -> ir.Value:
        """A loop carries a flat tensor, or a scalar if it is one integer."""
        axes = self.scope.free(carried.last)
        if axes or node.type[0] != "i":
            return self.scope.listed(node, axes)
        return self.scope.view(node, {}).scalar()

    def _bind(self, state: State, value: ir.Value) -> None:
        loops = {axis: Axis.new(axis.size) for axis in self.scope.free(state)}
        is_scalar = not isinstance(value.type, ir.RankedTensorType)
        view = View(value, state.type) if is_scalar else View.dense(value, list(loops.values()))
        self.scope.shared.states[state] = Held(view, loops)
