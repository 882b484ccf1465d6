"""
Makes an `scf.for` over small slices one more loop of the nests in it.

Each step of such a loop would wait for its own trip to main memory. Here every tensor that a step
computes gets the steps as a first dimension, and every nest gets them as its loop 0. The loop may
carry tensors that collect a slice from each step, and one state that each step updates.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from math import prod

from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, erase_unused, replace_op, users, walk
from npu_compile.fusion.graph import RESHAPES, NestNode
from npu_compile.kernel.kernel import Input
from npu_compile.lowering.memrefs import DYNAMIC
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.inline import inline_producer
from npu_compile.nest.nest import Nest, Operand, copy_nest
from npu_compile.nest.read import UnreadableError, is_shaped, read_nest, shape_of
from npu_compile.nest.tables import Index, Tensor
from npu_compile.nest.write import temporary, write_nest
from npu_compile.npu.straighten.boxes import Box, UndecidedError
from npu_compile.npu.straighten.indices import Linear, element_at, lies_inside
from npu_compile.npu.straighten.peel import indices_in, steps_of
from npu_compile.npu.straighten.scans import Scan

LARGEST_STEP = 1 << 14  # With more elements in an operand, a step hides its own trip.
LARGEST_TEMPORARY = 1 << 20  # All steps' values together may have so many elements in any case.
ON_TENSORS = (*RESHAPES, "tensor.empty", "tensor.extract_slice", "tensor.insert_slice")

Test = Callable[[Nest[Tensor]], bool]


def raise_loop(loop: ir.Operation, is_one_job: Test) -> None:
    """Leaves the loop as it is unless all of it can go."""
    box = steps_of(loop)
    operations = [op.operation for op in loop.regions[0].blocks[0].operations][:-1]
    has_nests = any(op.name in ("linalg.generic", "tensor.insert_slice") for op in operations)
    if not (box and has_nests and all(map(_is_static_tensor, loop.results))):
        return
    if not all(map(_can_be_raised, operations)):
        return
    before = {op.operation for op in loop.block.operations}
    try:
        with loop.location, ir.InsertionPoint(loop):
            results = Raiser(loop, box, is_one_job).results()
    except (UndecidedError, UnreadableError):
        erase_unused([op.operation for op in loop.block.operations if op.operation not in before])
    else:
        replace_op(loop, *results)


def _is_static_tensor(value: ir.Value) -> bool:
    kind = value.type
    return isinstance(kind, ir.RankedTensorType) and kind.has_static_shape and all(kind.shape)


def _can_be_raised(op: ir.Operation) -> bool:
    shaped = [v for v in (*op.operands, *op.results) if isinstance(v.type, ir.ShapedType)]
    if not shaped:
        return op.name.startswith(("arith.", "affine.apply", "affine.min", "affine.max"))
    known = op.name in ON_TENSORS or (op.name == "linalg.generic" and not walk(op, "memref.load"))
    return known and all(map(_is_static_tensor, shaped))


def _require(holds: object) -> None:
    if not holds:
        raise UndecidedError


class Raiser:
    """Builds the nests before the loop. It raises `UndecidedError` at what it cannot do."""

    def __init__(self, loop: ir.Operation, box: Box, is_one_job: Test) -> None:
        self.loop, self.is_one_job, self.steps = loop, is_one_job, box.bounds[0]
        self.indices, body = indices_in(loop, box), loop.regions[0].blocks[0]
        self.carried, self.yielded = list(body.arguments)[1:], list(body.operations[-1].operands)
        self.nests = {op: read_nest(op).simplified() for op in walk(loop, "linalg.generic")}
        for nest in self.nests.values():
            operands = (*nest.inputs, *nest.outputs)
            _require(max(o.access.elements(nest.bounds) for o in operands) <= LARGEST_STEP)
        given = [v for op in walk(loop) for v in op.operands if _is_static_tensor(v)]
        self.room = max([LARGEST_TEMPORARY, *(prod(shape_of(value)) for value in given)])
        # These stand for values inside, in all steps. The number is the stride from step to step.
        self.raised: dict[ir.Value, tuple[ir.Value, int]] = {}
        self.state: tuple[ir.Value, ir.Value] | None = None  # Before a step, and after it.
        self.names: Counter[str] = Counter()

    def results(self) -> list[ir.Value]:
        firsts = list(self.loop.operands)[3:]
        insertions = [self._insertion(*both) for both in zip(self.carried, self.yielded)]
        collects = [bool(op and self._moves(op)) for op in insertions]
        _require(collects.count(False) <= 1)
        for old, new, first, op, moves in zip(
            self.carried, self.yielded, firsts, insertions, collects, strict=True
        ):
            self.raised[old] = first, 0
            if op and not moves:  # The state is one slice, which each step takes out and puts back.
                parts = [user.result for user in users(old) if user != op]
                _require(len(parts) == 1 and parts[0].type == op.operands[0].type)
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
        _require(len(users(new)) == 1 and op.operands[0] != old)
        for user in users(old):
            _require(user == op or user.name == "tensor.extract_slice")
            _require(self._slice(user) == self._slice(op))
        return op

    def _slice(self, op: ir.Operation) -> tuple[list[Linear], list[int], list[int]]:
        """Returns its offsets, sizes and strides."""
        view = op.opview
        _require(not len(view.sizes) and not len(view.strides))
        computed = iter(view.offsets)
        starts = [
            self.indices[next(computed)] if offset == DYNAMIC else self.indices.fixed(offset)
            for offset in view.static_offsets
        ]
        return starts, list(view.static_sizes), list(view.static_strides)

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

    def _with_steps(self, nest: Nest[Tensor], keep: int | None = None) -> Nest[Tensor]:
        """Adds loop 0, and raises all inputs but `keep`. The outputs stay those of one step."""
        nest = replace(
            nest.with_accesses(lambda access: Access(access.offset, (0, *access.strides))),
            bounds=(self.steps, *nest.bounds),
            reduced=frozenset(loop + 1 for loop in nest.reduced),
        )
        for number, operand in enumerate(nest.inputs):
            source = operand.source
            if isinstance(source, Index) or number == keep:
                continue
            if nest.kernel.inputs[number].uniform:
                _require(self.indices.is_invariant(source))
                operand = replace(operand, source=self.indices.outside(source))
            else:
                operand = self._operand(source, operand.access, nest.bounds)
            nest = nest.with_input(number, operand)
        return nest

    def _operand(self, value: ir.Value, access: Access, bounds: tuple[int, ...]) -> Operand[Tensor]:
        """Finds where the elements of `value` are in each step."""
        while value not in self.raised and value in self.indices.inside:
            op = defining_op(value)
            if op is None:
                raise UndecidedError
            if op.name == "tensor.empty":
                return Operand(op.clone(ir.InsertionPoint.current).result, access)
            _require(op.name in (*RESHAPES, "tensor.extract_slice"))
            value = op.operands[0]
            if op.name == "tensor.extract_slice":
                at = self._place(op, shape_of(value), access, bounds)
                if any(index.symbols for index in at):
                    source, stride = self.raised.get(value, (value, 0))
                    _require(source not in self.indices.inside and not stride)
                    return Operand(*self.indices.window(source, at, bounds))
                access = element_at(shape_of(value), [index.access for index in at], len(bounds))
        source, stride = self.raised.get(value, (value, 0))
        return Operand(source, _stepped(access, stride))

    def _place(
        self, op: ir.Operation, shape: list[int], access: Access, bounds: tuple[int, ...]
    ) -> list[Linear]:
        """Turns an access to the slice of `op` into indices of the whole tensor."""
        (starts, sizes, strides), at = self._slice(op), []
        inner = coordinates(access, bounds, Access.row_major(sizes), sizes)
        if inner is None:
            raise UndecidedError
        for start, stride, index in zip(starts, strides, inner, strict=True):
            wide = start.access.through([Access.index(0, len(bounds))], len(bounds))
            at.append(replace(start, access=wide) + Linear(index) * stride)
        _require(lies_inside(shape, at, bounds))
        return at

    def _write(self, nest: Nest[Tensor], op: ir.Operation | None) -> list[ir.Value]:
        """Builds a nest that does the work of `op`. A copy has no such operation."""
        with op.location if op and not nest.is_copy else self.loop.location:
            made, _ = write_nest(nest.with_accesses(lambda access: access.within(nest.bounds)))
        name = (marks.text(op, marks.NAME) if op else None) or "loop"
        if op and self.nests[op].is_copy == nest.is_copy:
            for key, attribute in marks.all_of(op).items():
                made.attributes[key] = attribute
        else:
            name += "/copy"
        self.names[name] += 1
        count = self.names[name]
        marks.put(made, marks.NAME, name if count == 1 else f"{name}/part{count}")
        return list(made.results)

    def _copied(self, bounds: tuple[int, ...], a: Operand[Tensor], b: Operand[Tensor]) -> ir.Value:
        return self._write(copy_nest(bounds, Input(str(b.source.type.element_type)), a, b), None)[0]

    def _room_for(self, value: ir.Value) -> tuple[ir.Value, int]:
        shape = shape_of(value)
        _require(self.steps * prod(shape) <= self.room)
        return temporary([self.steps, *shape], value.type.element_type, value), prod(shape)

    def _all_of(self, value: ir.Value) -> tuple[tuple[int, ...], Access]:
        """Returns bounds and an access that visit every element of `value` in every step."""
        shape = shape_of(value)
        return (self.steps, *shape), Access(0, (0, *Access.row_major(shape).strides))

    def _raise(self, op: ir.Operation) -> None:
        nest, outputs, sizes = self._with_steps(self.nests[op]), [], []
        for output in nest.outputs:
            room, size = self._room_for(output.source)
            if not NestNode(op, self.nests[op]).is_pure:
                bounds, dense = self._all_of(output.source)
                old = self._operand(output.source, dense, bounds)
                room = self._copied(bounds, old, Operand(room, _stepped(dense, size)))
            outputs.append(Operand[Tensor](room, _stepped(output.access, size)))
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
        _require(placed.is_injective(bounds) and (bounds[0] == 1 or placed.strides[0]))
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
        _require(op in self.nests and len(op.results) == 1 and NestNode(op, self.nests[op]).is_pure)
        nest = self.nests[op]

        def waiting() -> list[int]:
            sources = enumerate(operand.source for operand in nest.inputs)
            return [n for n, source in sources if isinstance(source, ir.Value) and source in later]

        while number := next((n + 1 for n in waiting() if nest.inputs[n].source != old), 0):
            source = nest.inputs[number - 1].source
            maker = defining_op(source)
            _require(maker in self.nests and is_shaped(source) and not nest.reduced)
            producer = self.nests[maker]
            _require(not producer.reduced and NestNode(maker, producer).is_pure)
            _require(not nest.kernel.inputs[number - 1].uniform)
            inlined = inline_producer(nest, number - 1, producer, source.result_number)
            if inlined is None:
                raise UndecidedError
            nest = inlined.simplified()
        _require(len(waiting()) == 1)
        (number,) = waiting()
        _require(nest.inputs[number].access == nest.outputs[0].access)
        _require(not nest.kernel.inputs[number].uniform and nest.accumulators[0] in (None, number))
        nest = self._with_steps(nest, keep=number)
        first = self._operand(old, nest.inputs[number].access, nest.bounds)
        room = temporary(shape_of(new), new.type.element_type, new)
        nest = replace(
            nest.with_input(number, first),
            reduced=nest.reduced | {0},
            accumulators=(number,),
            outputs=(replace(nest.outputs[0], source=room),),
        )
        _require(self.is_one_job(nest))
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
            states = scan.into(room, _stepped(step.outputs[0].access, size))
            rows = _stepped(dense, size)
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


def _stepped(access: Access, stride: int) -> Access:
    return Access(access.offset, (access.strides[0] + stride, *access.strides[1:]))
