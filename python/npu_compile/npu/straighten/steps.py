"""
Makes an `scf.for` over small slices loop 0 of the nests in it.

Each step of such a loop would wait for its own trip to main memory.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from math import prod
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import DYNAMIC, defining_op, replace_op, walk
from npu_compile.fusion.graph import RESHAPES
from npu_compile.kernel.bodies import constant_of, operation_of
from npu_compile.kernel.kernel import Input, KernelBuilder
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.limits import limit_loop
from npu_compile.nest.nest import Nest, Operand, copy_nest
from npu_compile.nest.read import UnreadableError, is_shaped, read_nest, shape_of
from npu_compile.nest.tables import Index, Tensor
from npu_compile.nest.write import temporary, write_nest
from npu_compile.npu.straighten.boxes import Box, UndecidedError
from npu_compile.npu.straighten.indices import Linear, element_at, lies_inside
from npu_compile.npu.straighten.open_loops import most_steps_of, steps_taken
from npu_compile.npu.straighten.peel import indices_in, steps_of

LARGEST_STEP = 1 << 14  # With more elements in an operand, a step hides its own trip.
LARGEST_TEMPORARY = 1 << 20  # All steps' values together may have so many elements in any case.
MOST_VALUES = 250  # In a longer step, scalars are not followed back.
SLICES = ("tensor.extract_slice", "memref.subview")
ON_SCALARS = ("arith.", "math.", "affine.apply", "affine.min", "affine.max")

Test = Callable[[Nest[Tensor]], bool]


class Raiser:
    """Builds the nests before the loop. It raises `UndecidedError` at what it cannot do."""

    allowed: ClassVar[tuple[str, ...]]  # A step may have these beside generics and scalar work.

    @classmethod
    def replace(cls, loop: ir.Operation, is_one_job: Test) -> None:
        """Leaves the loop as it is unless all of it can go."""
        box = steps_of(loop) or most_steps_of(loop)
        operations = [op.operation for op in loop.regions[0].blocks[0].operations][:-1]
        has_work = any(
            op.name.endswith((".generic", ".insert_slice", ".copy")) for op in operations
        )
        if not (box and has_work and all(map(_is_static, loop.results))):
            return
        if not all(map(cls._can_be_raised, operations)):
            return
        before = {op.operation for op in loop.block.operations}
        try:
            with loop.location, ir.InsertionPoint(loop):
                results = cls(loop, box, is_one_job).results()
        except (UndecidedError, UnreadableError):
            for op in [op for op in loop.block.operations if op.operation not in before][::-1]:
                op.erase()
        else:
            replace_op(loop, *results)

    @classmethod
    def _can_be_raised(cls, op: ir.Operation) -> bool:
        shaped = [v for v in (*op.operands, *op.results) if isinstance(v.type, ir.ShapedType)]
        if not shaped:
            return bool(op.name.startswith(ON_SCALARS))
        on_tensors = {isinstance(value.type, ir.RankedTensorType) for value in shaped}
        is_nest = op.name == "linalg.generic" and not walk(op, "memref.load")
        known = op.name in cls.allowed or (
            is_nest and on_tensors == {"tensor.empty" in cls.allowed}
        )
        return known and all(map(_is_static, shaped))

    def __init__(self, loop: ir.Operation, box: Box, is_one_job: Test) -> None:
        self.loop, self.is_one_job, self.steps = loop, is_one_job, box.bounds[0]
        self.indices = indices_in(loop, box)
        self.limit = None if steps_of(loop) else steps_taken(loop, box)
        self.nests = {op: _read(op) for op in walk(loop, "linalg.generic", "memref.copy")}
        for nest in self.nests.values():
            operands = (*nest.inputs, *nest.outputs)
            require(max(o.access.elements(nest.bounds) for o in operands) <= LARGEST_STEP)
        given = [value for op in walk(loop) for value in op.operands if _is_static(value)]
        self.room = max([LARGEST_TEMPORARY, *(prod(shape_of(value)) for value in given)])
        # These stand for values inside, in all steps. The number is the stride from step to step.
        self.raised: dict[ir.Value, tuple[ir.Value, int]] = {}
        self.names: Counter[str] = Counter()

    def results(self) -> list[ir.Value]:
        raise NotImplementedError

    def _slice(self, op: ir.Operation) -> tuple[list[Linear], list[int], list[int]]:
        """Returns its offsets, sizes and strides."""
        view = op.opview
        require(not len(view.sizes) and not len(view.strides))
        computed = iter(view.offsets)
        starts = [
            self.indices[next(computed)] if offset == DYNAMIC else self.indices.fixed(offset)
            for offset in view.static_offsets
        ]
        require(self.limit is None or not any(start.symbols for start in starts))
        return starts, list(view.static_sizes), list(view.static_strides)

    def _with_steps(self, nest: Nest[Tensor], keep: Collection[int] = ()) -> Nest[Tensor]:
        """Adds loop 0, and raises all inputs but `keep`. The outputs stay those of one step."""
        nest = replace(
            nest.with_accesses(lambda access: Access(access.offset, (0, *access.strides))),
            bounds=(self.steps, *nest.bounds),
            reduced=frozenset(loop + 1 for loop in nest.reduced),
        )
        varying = []
        for number, operand in enumerate(nest.inputs):
            source = operand.source
            if isinstance(source, Index) or number in keep:
                continue
            if not nest.kernel.inputs[number].uniform:
                operand = self._operand(source, operand.access, nest.bounds)
            elif self.indices.is_invariant(source):
                operand = replace(operand, source=self.indices.outside(source))
            else:
                varying.append(number)
            nest = nest.with_input(number, operand)
        return self._with_scalars(nest, varying) if varying else nest

    def _with_scalars(self, nest: Nest[Tensor], varying: list[int]) -> Nest[Tensor]:
        """Moves the scalars that each step works out into the body. Their inputs stay, unused."""
        builder, inputs, loops = KernelBuilder(), list(nest.inputs), len(nest.bounds)
        arguments = [builder.add(kind) for kind in nest.kernel.inputs]

        def taken(kind: Input, operand: Operand[Tensor]) -> int:
            inputs.append(operand)
            return builder.add(kind)

        @cache
        def number(value: ir.Value) -> int:
            op, kind = defining_op(value), str(value.type)
            if constant := constant_of(op):
                return builder.add(constant)
            if self.indices.is_invariant(value):
                outside = Operand(self.indices.outside(value), Access.fixed(0, loops))
                return taken(Input(kind, uniform=True), outside)
            require(not is_shaped(value))
            if op is None or op.name.startswith("affine."):
                return taken(
                    Input(kind), Operand(Index(), _widened(self.indices[value].known, loops))
                )
            if op.name == "tensor.extract":
                source, *indices = op.operands
                at = [Linear(_widened(self.indices[index].known, loops)) for index in indices]
                require(lies_inside(shape_of(source), at, nest.bounds))
                access = element_at(shape_of(source), [index.access for index in at], loops)
                return taken(Input(kind), self._operand(source, access, nest.bounds))
            require(op.name.startswith(ON_SCALARS) and len(op.results) == 1)
            return builder.add(operation_of(op, tuple(map(number, op.operands))))

        require(len(self.indices.inside) <= MOST_VALUES)
        for place in varying:
            arguments[place] = number(inputs[place].source)
            inputs[place] = Operand(Index(), Access.fixed(0, loops))
        kernel = builder.finish(builder.inline(nest.kernel, arguments))
        nest = replace(nest, inputs=tuple(inputs), kernel=kernel)
        require(self.is_one_job(nest))
        return nest

    def _operand(self, value: ir.Value, access: Access, bounds: tuple[int, ...]) -> Operand[Tensor]:
        """Finds where the elements of `value` are in each step."""
        while value not in self.raised and value in self.indices.inside:
            op = defining_op(value)
            if op is None:
                raise UndecidedError
            if op.name == "tensor.empty":
                return Operand(op.clone(ir.InsertionPoint.current).result, access)
            require(op.name in (*RESHAPES, *SLICES))
            value = op.operands[0]
            if op.name in SLICES:
                at = self._place(op, shape_of(value), access, bounds)
                if any(index.symbols for index in at):
                    source, stride = self.raised.get(value, (value, 0))
                    require(source not in self.indices.inside and not stride)
                    return Operand(*self.indices.window(source, at, bounds))
                access = element_at(shape_of(value), [index.access for index in at], len(bounds))
        source, stride = self.raised.get(value, (value, 0))
        return Operand(source, stepped(access, stride))

    def _place(
        self, op: ir.Operation, shape: list[int], access: Access, bounds: tuple[int, ...]
    ) -> list[Linear]:
        """Turns an access to the slice of `op` into indices of the whole tensor."""
        (starts, sizes, strides), at = self._slice(op), []
        inner = coordinates(access, bounds, Access.row_major(sizes), sizes)
        if inner is None:
            raise UndecidedError
        for start, stride, index in zip(starts, strides, inner, strict=True):
            wide = _widened(start.access, len(bounds))
            at.append(replace(start, access=wide) + Linear(index) * stride)
        require(lies_inside(shape, at, bounds))
        return at

    def _write(self, nest: Nest[Tensor], op: ir.Operation | None) -> list[ir.Value]:
        """Builds a nest that does the work of `op`. A copy has no such operation."""
        before = set(self.loop.block.operations) if self.limit is not None else set()
        with op.location if op and not nest.is_copy else self.loop.location:
            made, _ = write_nest(
                nest.with_accesses(partial(Access.within, bounds=nest.bounds)).simplified()
            )
        name = (marks.text(op, marks.NAME) if op else None) or "loop"
        if op and self.nests[op].is_copy == nest.is_copy:
            for key, attribute in marks.all_of(op).items():
                made.attributes[key] = attribute
        else:
            name += "/copy"
        self.names[name] += 1
        count = self.names[name]
        marks.put(made, marks.NAME, name if count == 1 else f"{name}/part{count}")
        results = list(made.results)
        if self.limit is not None and nest.bounds[0] == self.steps:
            # The copy of each step's first values has the steps as its loop 0 too.
            new = [each.operation for each in self.loop.block.operations if each not in before]
            for each in [made] if 0 in nest.reduced else new:
                results = limit_loop(each, 0, self.limit) if each.name == made.name else results
        return results or [output.source for output in nest.outputs]

    def _copied(self, bounds: tuple[int, ...], a: Operand[Tensor], b: Operand[Tensor]) -> ir.Value:
        return self._write(copy_nest(bounds, Input(str(b.source.type.element_type)), a, b), None)[0]

    def _room_for(self, value: ir.Value) -> tuple[ir.Value, int]:
        shape = shape_of(value)
        require(self.steps * prod(shape) <= self.room)
        return temporary([self.steps, *shape], value.type.element_type, value), prod(shape)

    def _all_of(self, value: ir.Value) -> tuple[tuple[int, ...], Access]:
        """Returns bounds and an access that visit every element of `value` in every step."""
        shape = shape_of(value)
        return (self.steps, *shape), Access(0, (0, *Access.row_major(shape).strides))


def require(holds: object) -> None:
    if not holds:
        raise UndecidedError


def stepped(access: Access, stride: int) -> Access:
    return Access(access.offset, (access.strides[0] + stride, *access.strides[1:]))


def _widened(access: Access, loops: int) -> Access:
    return access.through([Access.index(0, loops)], loops)


def _is_static(value: ir.Value) -> bool:
    return is_shaped(value) and value.type.has_static_shape and all(value.type.shape)


def _read(op: ir.Operation) -> Nest[Tensor]:
    if op.name == "linalg.generic":
        return read_nest(op).simplified()
    shape, element = shape_of(op.operands[0]), Input(str(op.operands[0].type.element_type))
    dense = Access.row_major(shape).within(shape)
    return copy_nest(shape, element, *(Operand[Tensor](value, dense) for value in op.operands))
