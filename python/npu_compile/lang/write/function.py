"""Builds a kernel's module. Call this inside `dialects.base.context`."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce

from torch_mlir import ir
from torch_mlir.dialects import arith, func, scf, tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, index, layer_name, source_location, walk
from npu_compile.dialects.passes import run_upstream
from npu_compile.lang.kernel import Kernel
from npu_compile.lang.loops.affine import Affine, Loop, implies, is_empty, projected
from npu_compile.lang.loops.assignments import Assignment, Program
from npu_compile.lang.loops.expressions import Argument, Buffer
from npu_compile.lang.loops.order import (
    Sequence,
    Step,
    as_written,
    assignments_in,
    is_scalar,
    ordered,
)
from npu_compile.lang.read.program import read_program
from npu_compile.lang.write.generics import GenericWriter, location_of
from npu_compile.lang.write.scalars import element_type, retyped
from npu_compile.lang.write.tensors import Tensors

_LOG = logging.getLogger(__name__)
_SCATTERS = "it writes an element whose subscript is not linear in the loops"
_IN_ORDER = "each of its steps needs the one before it"


def write_module(kernel: Kernel) -> ir.Module:
    program = read_program(kernel)
    return write_program(program, ordered(program))


def write_scalar_module(kernel: Kernel) -> ir.Module:
    """The loops as they are written, with no linalg. The benchmarks run this on the core."""
    program = read_program(kernel)
    return _module(program, as_written(program.assignments), Tensors({}), on_core=True)


def write_program(
    program: Program, steps: list[Step], schedule: str | None = None, apart: Collection[str] = ()
) -> ir.Module:
    """A first attempt shows which arrays need margins."""
    module = _module(program, steps, tensors := Tensors({}))
    places = (place for each in program.assignments for place in (each.target, *each.reads))
    checked = {place.buffer for place in places if place.computed}  # A margin would hide a fault.
    if margins := {b: each for b, each in tensors.lacking.items() if b not in checked}:
        module = _module(program, steps, Tensors(margins))
    for loop in walk(module, "scf.for"):
        if reason := marks.text(loop, marks.REASON):
            _LOG.warning(
                "%s: this loop runs on the core: %s", source_location(loop.location), reason
            )
    if schedule:
        marks.put(entry_function(module), marks.GIVEN, schedule)
    for op in walk(module, "linalg.generic"):
        if layer_name(op.location) in apart:
            marks.put(op, marks.APART, ir.UnitAttr.get())
    return module


def _module(
    program: Program, steps: list[Step], tensors: Tensors, on_core: bool = False
) -> ir.Module:
    at = program.location
    with ir.Location.file(at.file, at.line, at.column):
        module = ir.Module.create()
        kinds = [list(map(_type_of, each)) for each in (program.arguments, program.results)]
        with ir.InsertionPoint(module.body):
            function = func.FuncOp(program.name, tuple(kinds))
        marks.put(function.operation, marks.ENTRY, ir.UnitAttr.get())
        results = [ir.StringAttr.get(each.name) for each in program.results]
        marks.put(function.operation, marks.RESULT_NAMES, ir.ArrayAttr.get(results))
        names = [ir.Location.name(each.name, ir.Location.current) for each in program.arguments]
        with ir.InsertionPoint(block := function.add_entry_block(names)):
            for argument, value in zip(program.arguments, block.arguments, strict=True):
                if isinstance(argument, Buffer):
                    tensors.take(argument, value)
                else:
                    tensors.arguments[argument.name] = value
            _Writer(tensors, on_core).block(steps, program.results)
            func.ReturnOp([tensors.result(buffer) for buffer in program.results])
    run_upstream(module, "cse")
    return module


def _type_of(port: Buffer | Argument) -> ir.Type:
    if isinstance(port, Argument):
        return element_type(port.type)
    return ir.RankedTensorType.get(list(port.shape), element_type(port.element))


def _buffers(steps: list[Step]) -> list[Buffer]:
    places = (place for each in assignments_in(steps) for place in (each.target, *each.reads))
    return list(dict.fromkeys(place.buffer for place in places if place.buffer.data is None))


class _Writer:
    def __init__(self, tensors: Tensors, on_core: bool) -> None:
        self.tensors, self.on_core = tensors, on_core

    def block(self, steps: list[Step], results: Iterable[Buffer] = ()) -> None:
        """A buffer is made in the innermost loop that has all its uses, and makes it anew."""
        uses = [(step, _buffers([step])) for step in steps]
        for buffer in dict.fromkeys([*(b for _, used in uses for b in used), *results]):
            users = [step for step, used in uses if buffer in used]
            only = users[0] if len(users) == 1 else None
            is_inner = isinstance(only, Sequence) and only.loop in buffer.scope
            if buffer not in self.tensors.values and buffer.data is None and not is_inner:
                self.tensors.create(buffer)
        for step in steps:
            if isinstance(step, Sequence):
                self._loop(step)
            else:
                with location_of(step):
                    self._assignment(step)

    def _loop(self, sequence: Sequence) -> None:
        tensors, loop = self.tensors, sequence.loop
        inside = list(assignments_in(sequence.body))
        rows = [
            row
            for row in projected(inside[0].domain, [*tensors.steps, loop])
            if abs(row.factor(loop)) == 1 and all(implies(each.domain, row) for each in inside)
        ]
        rows = self._unknown(rows)
        was_on_core = self.on_core
        self.on_core = was_on_core or is_scalar(sequence, set(tensors.steps))
        carried = self._written(inside)
        with location_of(inside[0]):
            start, stop = self._bounds(loop, rows)
            made = scf.ForOp(start, stop, index(1), [tensors[buffer] for buffer in carried])
            if self.on_core and not was_on_core:
                scatters = any(each.target.computed for each in inside)
                marks.put(made.operation, marks.REASON, _SCATTERS if scatters else _IN_ORDER)
            with self._region(made.body, carried, rows):
                tensors.values.update(zip(carried, made.inner_iter_args, strict=True))
                tensors.steps[loop] = made.induction_variable
                self.block(sequence.body)
                del tensors.steps[loop]
        tensors.values.update(zip(carried, made.results, strict=True))
        self.on_core = was_on_core

    def _bounds(self, loop: Loop, rows: list[Affine]) -> tuple[ir.Value, ir.Value]:
        step, scalars = Affine.of(loop), self.tensors.scalars()

        def end(
            candidates: list[Affine], own: Affine, side: int, pick: Callable[..., ir.Value]
        ) -> ir.Value:
            passed = any(
                implies(self.tensors.facts, n.plus(own, -1).times(side)) for n in candidates
            )
            return reduce(pick, map(scalars.subscript, candidates + [own] * (not passed)))

        starts = [step.plus(row, -1) for row in rows if row.factor(loop) > 0]
        stops = [step.plus(row).shifted(1) for row in rows if row.factor(loop) < 0]
        return end(starts, Affine(), 1, arith.maxsi), end(
            stops, Affine((), loop.size), -1, arith.minsi
        )

    def _assignment(self, assignment: Assignment) -> None:
        tensors = self.tensors
        if is_empty([*assignment.domain, *tensors.facts]):
            return
        rows = self._unknown(projected(assignment.domain, tensors.steps))
        scalars = tensors.scalars()
        with self._when([scalars.test(row) for row in rows], assignment, rows):
            if not (self.on_core or assignment.target.computed):
                GenericWriter(assignment, tensors).write()
                return
            tests = [scalars[assignment.condition]] if assignment.condition else []
            with self._when(tests, assignment):
                target = assignment.target
                value = retyped(scalars[assignment.value], element_type(target.buffer.element))
                indices = [scalars.subscript(each) for each in tensors.indices(target)]
                tensors.values[target.buffer] = tensor.insert(
                    value, tensors[target.buffer], indices
                )

    def _unknown(self, rows: list[Affine]) -> list[Affine]:
        """Drops the rows that follow from the others, and from what is known here."""
        kept = list(rows)
        for row in rows:
            if implies([*self.tensors.facts, *(each for each in kept if each != row)], row):
                kept.remove(row)
        return kept

    def _written(self, assignments: list[Assignment]) -> list[Buffer]:
        targets = dict.fromkeys(each.target.buffer for each in assignments)
        return [buffer for buffer in targets if buffer in self.tensors.values]

    @contextmanager
    def _when(
        self, tests: list[ir.Value], assignment: Assignment, rows: Iterable[Affine] = ()
    ) -> Iterator[None]:
        if not tests:
            yield
            return
        buffer = assignment.target.buffer
        old = self.tensors[buffer]
        branch = scf.IfOp(reduce(arith.andi, tests), [old.type], has_else=True)
        with self._region(branch.then_block, [buffer], rows):
            yield
        with ir.InsertionPoint(branch.else_block):
            scf.YieldOp([old])
        self.tensors.values[buffer] = branch.result

    @contextmanager
    def _region(
        self, block: ir.Block, carried: list[Buffer], rows: Iterable[Affine]
    ) -> Iterator[None]:
        tensors = self.tensors
        values, facts = dict(tensors.values), tensors.facts
        tensors.facts += tuple(rows)
        with ir.InsertionPoint(block):
            yield
            scf.YieldOp([tensors[buffer] for buffer in carried])
        tensors.values, tensors.facts = values, facts
