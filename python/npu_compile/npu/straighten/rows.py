"""
Raises a loop on tensors. Every tensor that a step computes gets the steps as a first dimension.

The loop may carry tensors that collect a slice from each step, and one state that they update.
"""

from collections.abc import Callable
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.dialects.base import defining_op, users, walk
from npu_compile.fusion.graph import RESHAPES, NestNode
from npu_compile.kernel.kernel import Input
from npu_compile.nest.access import Access
from npu_compile.nest.inline import inline_producer
from npu_compile.nest.nest import Nest, Operand, copy_nest
from npu_compile.nest.read import is_shaped, shape_of
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import temporary
from npu_compile.npu.straighten.boxes import UndecidedError
from npu_compile.npu.straighten.scans import Scan
from npu_compile.npu.straighten.steps import Raiser, require, stepped


class TensorRaiser(Raiser):
    allowed = (
        *RESHAPES,
        *(f"tensor.{n}" for n in ("empty", "extract", "extract_slice", "insert_slice")),
    )
    state: tuple[ir.Value, ir.Value] | None = None  # These are before a step, and after it.

    def results(self) -> list[ir.Value]:
        body, firsts = self.loop.regions[0].blocks[0], list(self.loop.operands)[3:]
        carried, yielded = list(body.arguments)[1:], list(body.operations[-1].operands)
        insertions = [self._insertion(*both) for both in zip(carried, yielded, strict=True)]
        collects = [bool(op and self._moves(op)) for op in insertions]
        require(collects.count(False) <= 1)
        for old, new, first, op, moves in zip(
            carried, yielded, firsts, insertions, collects, strict=True
        ):
            self.raised[old] = first, 0
            if op and not moves:  # The state is one slice, which each step takes out and puts back.
                parts = [user.result for user in users(old) if user != op]
                require(len(parts) == 1 and parts[0].type == op.operands[0].type)
                self.state = parts[0], op.operands[0]
            elif not op:
                self.state = old, new
        later = self._after_the_state()
        parts = [op.operands[0] for op, moves in zip(insertions, collects) if op and moves]
        for op in self.nests:
            if later.isdisjoint(op.results) and not self._only_collected(op, parts):
                self._raise(op)
        results: dict[int, ir.Value] = {}
        if self.state:
            place = collects.index(False)
            results |= self._with_state(place, insertions, firsts, later, parts)
        for number, op in enumerate(insertions):
            if op and number not in results:
                results[number] = self._collected(op, firsts[number])
        return [results[number] for number in range(len(firsts))]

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

    def _after_the_state(self) -> set[ir.Value]:
        """Finds the values that depend on the state."""
        found = {self.state[0]} if self.state else set()
        for op in self.loop.regions[0].blocks[0].operations:
            if any(not found.isdisjoint(inner.operands) for inner in walk(op)):
                found.update(op.results)
        return found

    def _only_collected(self, op: ir.Operation, parts: list[ir.Value]) -> bool:
        """Such a nest can write straight into the tensor that collects its results."""
        alone = len(op.results) == 1 and len(users(op.result)) == 1 and op.result in parts
        return alone and NestNode(op, self.nests[op]).is_pure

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

    def _step(self, later: set[ir.Value]) -> tuple[ir.Operation, Nest[Tensor]]:
        """Returns the nest that reduces all steps into the last state, and whose work that is."""
        assert self.state
        (old, new), op = self.state, defining_op(self.state[1])
        require(op in self.nests)
        assert op is not None
        require(len(op.results) == 1 and NestNode(op, self.nests[op]).is_pure)
        nest = self.nests[op]

        def waiting() -> list[int]:
            sources = enumerate(operand.source for operand in nest.inputs)
            return [n for n, source in sources if isinstance(source, ir.Value) and source in later]

        while number := next((n + 1 for n in waiting() if nest.inputs[n].source != old), 0):
            source = nest.inputs[number - 1].source
            maker = defining_op(source)
            require(maker in self.nests and is_shaped(source) and not nest.reduced)
            producer = self.nests[maker]
            require(not producer.reduced and NestNode(maker, producer).is_pure)
            require(not nest.kernel.inputs[number - 1].uniform)
            inlined = inline_producer(nest, number - 1, producer, source.result_number)
            if inlined is None:
                raise UndecidedError
            nest = inlined.simplified()
        require(len(waiting()) == 1)
        (number,) = waiting()
        require(nest.inputs[number].access == nest.outputs[0].access)
        require(not nest.kernel.inputs[number].uniform and nest.accumulators[0] in (None, number))
        nest = self._with_steps(nest, keep=number)
        first = self._operand(old, nest.inputs[number].access, nest.bounds)
        room = temporary(shape_of(new), new.type.element_type, new)
        nest = replace(
            nest.with_input(number, first),
            reduced=nest.reduced | {0},
            accumulators=(number,),
            outputs=(replace(nest.outputs[0], source=room),),
        )
        require(self.is_one_job(nest))
        return op, nest

    def _with_state(
        self,
        place: int,
        insertions: list[ir.Operation | None],
        firsts: list[ir.Value],
        later: set[ir.Value],
        parts: list[ir.Value],
    ) -> dict[int, ir.Value]:
        """Returns the loop's result at `place`, and any other that it computes on the way."""
        assert self.state
        (old, new), (op, step) = self.state, self._step(later)
        scan = Scan(step, lambda nest: self._write(nest, op)[0])
        seen, results = [part for part in parts if part in later], {}
        bounds, dense = self._all_of(new)
        one = (1, *bounds[1:])
        if not seen:
            last = Operand[Tensor](self._write(step, op)[0], dense)
        elif seen == [new] and not users(self.loop.results[place]):
            ((number, insertion),) = (
                (n, each)
                for n, each in enumerate(insertions)
                if each and n != place and each.operands[0] == new
            )
            access = step.outputs[0].access
            made = self._inserted(insertion, firsts[number], access, step.bounds, scan.into)
            return {number: made, place: firsts[place]}
        else:
            room, size = self._room_for(new)
            states = scan.into(room, stepped(step.outputs[0].access, size))
            rows = stepped(dense, size)
            first = self._operand(old, dense, bounds)
            before = self._copied(one, first, Operand(self._room_for(new)[0], rows))
            shifted = Operand[Tensor](before, replace(rows, offset=size))
            if self.steps > 1:
                before = self._copied((self.steps - 1, *one[1:]), Operand(states, rows), shifted)
            self.raised |= {old: (before, size), new: (states, size)}
            for each in self.nests:
                waits = each != op and not later.isdisjoint(each.results)
                if waits and not self._only_collected(each, parts):
                    self._raise(each)
            last = Operand(states, replace(dense, offset=size * (self.steps - 1)))

        def write(window: ir.Value, placed: Access) -> ir.Value:
            return self._copied(one, last, Operand(window, placed))

        if insertion := insertions[place]:
            results[place] = self._inserted(insertion, firsts[place], dense, one, write)
        elif seen:
            results[place] = write(temporary(one[1:], new.type.element_type, new), dense)
        else:
            results[place] = last.source
        return results
