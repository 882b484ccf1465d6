"""
Raises a loop on tensors. Every tensor that a step computes gets the steps as a first dimension.

The loop may carry tensors that collect a slice from each step, and states that they update. The
states are worked out for all steps, those that need no other first. States that need each other
share one reduction.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.dialects.base import defining_op, users, walk
from npu_compile.fusion.graph import RESHAPES, NestNode
from npu_compile.kernel.kernel import Input, Kernel
from npu_compile.nest.access import Access
from npu_compile.nest.inline import inline_producer
from npu_compile.nest.nest import Nest, Operand, copy_nest, elementwise_nest
from npu_compile.nest.read import is_shaped, shape_of
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import temporary
from npu_compile.npu.straighten.boxes import UndecidedError
from npu_compile.npu.straighten.scans import Scan
from npu_compile.npu.straighten.steps import Raiser, require, stepped


class State(NamedTuple):
    place: int  # The loop carries it at this place.
    old: ir.Value  # It is this before a step,
    new: ir.Value  # and this after it.
    insertion: ir.Operation | None  # With this, it is only a slice of what the loop carries.
    later: frozenset[ir.Value]  # These depend on `old`.


class TensorRaiser(Raiser):
    allowed = (
        *RESHAPES,
        *(f"tensor.{n}" for n in ("empty", "extract", "extract_slice", "insert_slice")),
    )

    def results(self) -> list[ir.Value]:
        body, self.firsts = self.loop.regions[0].blocks[0], list(self.loop.operands)[3:]
        carried, yielded = list(body.arguments)[1:], list(body.operations[-1].operands)
        self.collecting: dict[int, ir.Operation] = {}  # These insertions move from step to step.
        results: dict[int, ir.Value] = {}
        states = []
        for place, (old, new) in enumerate(zip(carried, yielded, strict=True)):
            self.raised[old], op = (self.firsts[place], 0), self._insertion(old, new)
            if op and self._moves(op):
                if users(self.loop.results[place]):
                    self.collecting[place] = op
                else:
                    results[place] = self.firsts[place]
                continue
            if op:  # The state is one slice, which each step takes out and puts back.
                parts = [user.result for user in users(old) if user != op]
                require(len(parts) == 1 and parts[0].type == op.operands[0].type)
                old, new = parts[0], op.operands[0]
            require(is_shaped(old))
            states.append(State(place, old, new, op, self._after(old)))
        waiting = list(self.nests)
        while True:
            later = {value for state in states for value in state.later}
            for op in [op for op in waiting if later.isdisjoint(op.results)]:
                waiting.remove(op)
                if not self._only_collected(op):
                    self._raise(op)
            if not states:
                break
            group = min((_needed_by(state, states) for state in states), key=len)
            states = [state for state in states if state not in group]
            results |= self._with_states(group, states, waiting)
        for place, op in self.collecting.items():
            if place not in results:
                results[place] = self._collected(op, self.firsts[place])
        return [results[place] for place in range(len(carried))]

    def _insertion(self, old: ir.Value, new: ir.Value) -> ir.Operation | None:
        """Finds the insertion by which a step changes `old`, if it reads no other part of that."""
        op = defining_op(new)
        if not op or op.name != "tensor.insert_slice" or op.operands[1] != old:
            return None
        require(len(users(new)) == 1 and op.operands[0] != old)
        for user in users(old):
            require(user == op or user.name == "tensor.extract_slice")
            require(self._slice(user) == self._slice(op))
        return op

    def _moves(self, insertion: ir.Operation) -> bool:
        return any(self.indices[value].access.moving() for value in insertion.opview.offsets)

    def _after(self, state: ir.Value) -> frozenset[ir.Value]:
        """Finds the values that depend on the state."""
        found = {state}
        for op in self.loop.regions[0].blocks[0].operations:
            if any(not found.isdisjoint(inner.operands) for inner in walk(op)):
                found.update(op.results)
        return frozenset(found)

    def _only_collected(self, op: ir.Operation) -> bool:
        """Such a nest can write straight into the tensor that collects its results."""
        alone = len(op.results) == 1 and len(users(op.result)) == 1
        collected = alone and users(op.result)[0] in self.collecting.values()
        return collected and NestNode(op, self.nests[op]).is_pure

    def _raise(self, op: ir.Operation) -> None:
        nest, outputs, sizes = self._with_steps(self.nests[op]), [], []
        for output in nest.outputs:
            room, size = self._room_for(output.source)
            if not NestNode(op, self.nests[op]).is_pure:
                bounds, dense = self._all_of(output.source)
                old = self._operand(output.source, dense, bounds)
                room = self._copied(bounds, old, Operand(room, stepped(dense, size)))
            outputs.append(Operand[Tensor](room, stepped(output.access, size)))
            sizes.append(size)
        made = self._write(replace(nest, outputs=tuple(outputs)), op)
        self.raised |= dict(zip(op.results, zip(made, sizes, strict=True), strict=True))

    def _inserted(
        self,
        op: ir.Operation,
        whole: ir.Value,
        access: Access,
        bounds: tuple[int, ...],
        write: Callable[[ir.Value, Access], ir.Value],
    ) -> ir.Value:
        """Has `write` fill the slices of an insertion, to which `access` belongs, in `whole`."""
        at = self._place(op, shape_of(whole), access, bounds)
        window, placed = self.indices.window(whole, at, bounds)
        placed = placed.within(bounds)
        require(placed.is_injective(bounds) and (bounds[0] == 1 or placed.strides[0]))
        written = write(window, placed)
        if window == whole:
            return written
        view = window.owner.opview
        return tensor.InsertSliceOp(
            *(written, whole, view.offsets, [], []),
            *(view.static_offsets, view.static_sizes, view.static_strides),
        ).result

    def _collected(self, insertion: ir.Operation, first: ir.Value) -> ir.Value:
        part = insertion.operands[0]
        op = defining_op(part)
        if op in self.nests and part not in self.raised:
            nest = self._with_steps(self.nests[op])
            bounds, access = nest.bounds, nest.outputs[0].access
        else:
            (bounds, access), op = self._all_of(part), None
            source = self._operand(part, access, bounds)
            nest = copy_nest(bounds, Input(str(part.type.element_type)), source, source)

        def write(window: ir.Value, placed: Access) -> ir.Value:
            return self._write(replace(nest, outputs=(Operand(window, placed),)), op)[0]

        return self._inserted(insertion, first, access, bounds, write)

    def _step(self, group: list[State]) -> tuple[ir.Operation, Nest[Tensor]]:
        """Returns the nest that reduces all steps into the last states, and whose work that is."""
        op = next((op for each in group if (op := defining_op(each.new)) in self.nests), None)
        if op is None:
            raise UndecidedError
        nest = self.nests[op]
        if len(group) > 1 or len(op.results) > 1:
            nest = _passing_on(group)
        else:
            require(NestNode(op, nest).is_pure)
        later, olds = {value for each in group for value in each.later}, [s.old for s in group]
        nest = self._inlined(nest, later.difference(olds))
        numbers = []
        for old, output in zip(olds, nest.outputs, strict=True):
            reads = [n for n, operand in enumerate(nest.inputs) if old == operand.source]
            require(len(reads) == 1 and nest.inputs[reads[0]].access == output.access)
            require(not nest.kernel.inputs[reads[0]].uniform)
            numbers += reads
        require(nest.accumulators[0] in (None, numbers[0]))
        nest = self._with_steps(nest, keep=numbers)
        for old, number in zip(olds, numbers, strict=True):
            first = self._operand(old, nest.inputs[number].access, nest.bounds)
            nest = nest.with_input(number, first)
        outputs = (
            replace(output, source=temporary(shape_of(old), old.type.element_type, old))
            for old, output in zip(olds, nest.outputs, strict=True)
        )
        nest = replace(nest, reduced=nest.reduced | {0}, outputs=tuple(outputs))
        nest = replace(nest, accumulators=tuple(numbers))
        require(self.is_one_job(nest))
        return op, nest

    def _inlined(self, nest: Nest[Tensor], values: set[ir.Value]) -> Nest[Tensor]:
        """Makes the nest compute those of the values that it reads."""
        for number, operand in enumerate(nest.inputs):
            if isinstance(source := operand.source, ir.Value) and source in values:
                maker = defining_op(source)
                require(maker in self.nests and is_shaped(source) and not nest.reduced)
                producer = self.nests[maker]
                require(not producer.reduced and NestNode(maker, producer).is_pure)
                require(not nest.kernel.inputs[number].uniform)
                inlined = inline_producer(nest, number, producer, source.result_number)
                if inlined is None:
                    raise UndecidedError
                return self._inlined(inlined.simplified(), values)
        return nest

    def _with_states(
        self, group: list[State], others: list[State], waiting: list[ir.Operation]
    ) -> dict[int, ir.Value]:
        """Returns the group's results, and any other that it computes on the way.

        It takes from `waiting` the nests that no longer need to be raised.
        """
        later, first = {value for state in group for value in state.later}, group[0]
        if first.new not in later:  # It only hands a value on to the next step.
            bounds, dense = self._all_of(first.new)
            room, size = self._room_for(first.new)
            source = self._operand(first.new, dense, bounds)
            return self._kept(
                first, self._copied(bounds, source, Operand(room, stepped(dense, size)))
            )
        op, step = self._step(group)
        scan = Scan(step, lambda nest: self._write(nest, op))
        seen = {n: each for n, each in self.collecting.items() if each.operands[0] in later}
        is_needed = any(state.new in later for state in others)
        require(self.limit is None or not (seen or is_needed))  # A scan cannot stop early.
        is_all = [each.operands[0] for each in seen.values()] == [first.new]
        if is_needed or (seen and not (is_all and len(group) == 1 and self._is_dropped(first))):
            rooms = (self._room_for(state.new) for state in group)
            targets = [
                Operand[Tensor](room, stepped(output.access, size))
                for (room, size), output in zip(rooms, step.outputs, strict=True)
            ]
            news = {state.new for state in group}
            waiting[:] = [each for each in waiting if not news.issuperset(each.results)]
            kept = map(self._kept, group, scan.into(targets))
            return {place: value for each in kept for place, value in each.items()}
        waiting[:] = [each for each in waiting if later.isdisjoint(each.results)]
        if seen:
            ((place, insertion),) = seen.items()

            def write(window: ir.Value, placed: Access) -> ir.Value:
                return scan.into([Operand(window, placed)])[0]

            access = step.outputs[0].access
            made = self._inserted(insertion, self.firsts[place], access, step.bounds, write)
            return {place: made, first.place: self.firsts[first.place]}
        lasts = zip(group, self._write(step, op), strict=True)
        return {s.place: self._result(s, last, 0) if s.insertion else last for s, last in lasts}

    def _is_dropped(self, state: State) -> bool:
        return not users(self.loop.results[state.place])

    def _kept(self, state: State, states: ir.Value) -> dict[int, ir.Value]:
        """Takes the state after every step, and gives the loop's result for it."""
        require(self.limit is None)  # Only the run would know which state is the last.
        (bounds, dense), (room, size) = self._all_of(state.new), self._room_for(state.new)
        rows, first = stepped(dense, size), self._operand(state.old, dense, bounds)
        before = self._copied((1, *bounds[1:]), first, Operand(room, rows))
        if self.steps > 1:
            shifted = Operand[Tensor](before, replace(rows, offset=size))
            before = self._copied((self.steps - 1, *bounds[1:]), Operand(states, rows), shifted)
        self.raised[state.old] = before, size
        if defining_op(state.new) in self.nests:
            self.raised[state.new] = states, size
        return {state.place: self._result(state, states, size * (self.steps - 1))}

    def _result(self, state: State, source: ir.Value, offset: int) -> ir.Value:
        """Copies the last state, which starts at that offset."""
        (_, *shape), dense = self._all_of(state.new)
        last, one = Operand[Tensor](source, replace(dense, offset=offset)), (1, *shape)

        def write(window: ir.Value, placed: Access) -> ir.Value:
            return self._copied(one, last, Operand(window, placed))

        if state.insertion:
            return self._inserted(state.insertion, self.firsts[state.place], dense, one, write)
        return write(temporary(shape, state.new.type.element_type, state.new), dense)


def _needed_by(state: State, states: list[State]) -> list[State]:
    """The state, and those of `states` on which it depends, in this step or an earlier one."""
    found = [state]
    for each in found:
        found += [other for other in states if each.new in other.later and other not in found]
    return found


def _passing_on(group: list[State]) -> Nest[Tensor]:
    """The nest that copies each new state."""
    shape = shape_of(group[0].new)
    require(shape and all(shape_of(state.new) == shape for state in group))
    operands = [
        Operand[Tensor](state.new, Access.row_major(shape).within(shape)) for state in group
    ]
    inputs = tuple(Input(str(state.new.type.element_type)) for state in group)
    return elementwise_nest(shape, operands, operands, Kernel(inputs, tuple(range(len(group)))))
