"""Finds the loops that must run step by step. All others become loops of generics.

This is Allen and Kennedy's algorithm. Assignments that lie on no cycle of dependences each get all
their loops to themselves. Around those of a cycle, one shared loop runs in order, and the search
starts again within one of its steps. Of the loops that may come first, the one that leaves the
fewest jobs is taken. So in

    for i in range(n):
        for j in range(1, n):
            x[i, j] += x[i, j - 1]

`j` moves outside, and each of its steps is one generic over `i`.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from itertools import chain, groupby, permutations, product
from math import prod

from npu_compile.lang.loops.affine import Affine, Loop
from npu_compile.lang.loops.assignments import Assignment, Program
from npu_compile.lang.loops.dependences import Pair, shared_loops
from npu_compile.lang.loops.expressions import Buffer
from npu_compile.lang.loops.reshaping import skewed, split_at_pivots, work_on_the_core

CYCLES_PER_JOB = 400  # A job that must wait for the one before it takes about so long.
MOST_ELEMENTS = 1 << 21  # The copies of a buffer for many steps have no more.


@dataclass(frozen=True, eq=False)
class Sequence:
    loop: Loop
    body: list["Step"]


Step = Sequence | Assignment


def assignments_in(steps: list[Step]) -> Iterator[Assignment]:
    for step in steps:
        yield from assignments_in(step.body) if isinstance(step, Sequence) else [step]


def loops_in_order(steps: list[Step], assignment: Assignment) -> list[Loop]:
    for step in steps:
        if isinstance(step, Sequence) and assignment in assignments_in(step.body):
            return [step.loop, *loops_in_order(step.body, assignment)]
    return []


def is_scalar(step: Step, running: Set[Loop]) -> bool:
    """Whether no loop is left for a generic."""
    if isinstance(step, Sequence):
        return all(is_scalar(each, running | {step.loop}) for each in step.body)
    return running >= set(step.loops)


def scalar_sequences(steps: list[Step], running: Set[Loop] = frozenset()) -> Iterator[Sequence]:
    for step in steps:
        if isinstance(step, Sequence) and is_scalar(step, running):
            yield step
        elif isinstance(step, Sequence):
            yield from scalar_sequences(step.body, running | {step.loop})


def ordered(program: Program) -> list[Step]:
    """A loop's own variables first get a copy for each step, so that they tie no steps together."""
    buffers = {buffer for each in program.assignments for buffer in each.buffers}
    largest = max((prod(buffer.shape) for buffer in buffers), default=1)
    for buffer in buffers:
        buffer.spread = buffer.scope
        while buffer.spread and _elements(buffer) > max(largest, MOST_ELEMENTS):
            buffer.spread = buffer.spread[1:]
    steps: list[Step] = []
    for _, group in groupby(program.assignments, lambda each: each.loops[:1] or each):
        assignments = _reshaped(tuple(group))
        found = _Search().steps(assignments, frozenset())
        while wasted := next(_wasted_copies(found, largest), None):
            buffer, loop = wasted
            buffer.spread = tuple(each for each in buffer.spread if each != loop)
            found = _Search().steps(assignments, frozenset())
        steps += found
    return steps


def _reshaped(assignments: tuple[Assignment, ...]) -> tuple[Assignment, ...]:
    """Where no loop of a nest is parallel, its parts or its diagonals may be. That has to pay."""
    steps = _Search().steps(assignments, frozenset())
    for sequence in scalar_sequences(steps):
        inside = list(assignments_in(sequence.body))
        parts = (split_at_pivots(each) if each in inside else [each] for each in assignments)
        forms = [tuple(chain.from_iterable(parts))] if len(inside) == 1 else []
        if len(shared := shared_loops(*inside)) > 1:
            forms += [skewed(assignments, shared[-2], shared[-1], slope) for slope in (1, 2)]
        for form in forms:
            if _cycles_of(_Search().steps(form, frozenset())) < _cycles_of(steps):
                return form
    return assignments


def _cycles_of(steps: list[Step]) -> int:
    """A rough count, in which jobs take only the time to start them."""
    scalar = {each for found in scalar_sequences(steps) for each in assignments_in(found.body)}
    return sum(
        work_on_the_core(each)
        if each in scalar
        else CYCLES_PER_JOB * prod(loop.size for loop in loops_in_order(steps, each))
        for each in assignments_in(steps)
    )


def as_written(assignments: tuple[Assignment, ...], depth: int = 0) -> list[Step]:
    """Every loop runs step by step."""
    steps: list[Step] = []
    for loop, group in groupby(assignments, lambda each: each.loops[depth : depth + 1]):
        inside = tuple(group)
        steps += [Sequence(loop[0], as_written(inside, depth + 1))] if loop else inside
    return steps


def _elements(buffer: Buffer) -> int:
    return prod(buffer.shape) * prod(loop.size for loop in buffer.spread)


def _wasted_copies(steps: list[Step], largest: int) -> Iterator[tuple[Buffer, Loop]]:
    """Arrays and large variables with a copy for each step of a loop that runs in order."""
    for step in steps:
        if isinstance(step, Sequence):
            for each in assignments_in(step.body):
                for buffer in (place.buffer for place in (each.target, *each.reads)):
                    if step.loop in buffer.spread and (buffer.shape or _elements(buffer) > largest):
                        yield buffer, step.loop
            yield from _wasted_copies(step.body, largest)


class _Search:
    def __init__(self) -> None:
        self.steps = cache(self._steps)

    def _steps(self, assignments: tuple[Assignment, ...], fixed: frozenset[Loop]) -> list[Step]:
        steps: list[Step] = []
        for cycle in _cycles(assignments, fixed):
            if len(cycle) == 1 and _is_one_generic(cycle[0], fixed):
                steps += cycle
                continue
            outermost, *others = (loop for loop in shared_loops(*cycle) if loop not in fixed)
            pairs = [Pair(a, b, fixed) for a, b in product(cycle, cycle)]
            legal = [loop for loop in others if not any(pair.depends(loop) for pair in pairs)]
            choices = (Sequence(n, self.steps(cycle, fixed | {n})) for n in (outermost, *legal))
            steps.append(min(choices, key=_jobs))
        return steps


def _jobs(step: Step) -> int:
    return step.loop.size * sum(map(_jobs, step.body)) if isinstance(step, Sequence) else 1


def _cycles(
    assignments: tuple[Assignment, ...], fixed: frozenset[Loop]
) -> Iterator[tuple[Assignment, ...]]:
    """The strongly connected parts, as near to the source's order as their dependences allow."""
    numbers = range(len(assignments))
    before = [{n} for n in numbers]
    for a, b in permutations(numbers, 2):
        if Pair(assignments[a], assignments[b], fixed, a < b).depends():
            before[b].add(a)
    for via, n in product(numbers, numbers):
        if via in before[n]:
            before[n] |= before[via]
    part = [tuple(m for m in sorted(before[n]) if n in before[m]) for n in numbers]
    sorter = TopologicalSorter({part[n]: {part[m] for m in before[n]} - {part[n]} for n in numbers})
    sorter.prepare()
    ready: list[tuple[int, ...]] = []
    while ready := sorted([*ready, *sorter.get_ready()]):
        sorter.done(first := ready.pop(0))
        yield tuple(assignments[n] for n in first)


def _is_one_generic(assignment: Assignment, fixed: frozenset[Loop]) -> bool:
    """A generic reads old values, except for the element that it reduces into."""
    target, free = assignment.target, set(assignment.loops) - fixed
    if not free or target.computed:
        return not free
    pair = Pair(assignment, assignment, fixed)
    if any(place != target and pair.meet(target, place) for place in assignment.reads):
        return False
    indices = [index.along(free) for index in target.indices if isinstance(index, Affine)]
    known = {index.loops[0] for index in indices if len(index.terms) == 1}
    return all(_is_injective(index.along(free - known)) for index in indices)


def _is_injective(index: Affine) -> bool:
    reach = 0
    for loop, factor in sorted(index.terms, key=lambda term: abs(term[1])):
        if loop.size > 1 and abs(factor) <= reach:
            return False
        reach += abs(factor) * (loop.size - 1)
    return True
