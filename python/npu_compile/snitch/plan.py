"""A job's loops as they run, given how its steps are interleaved.

An instruction's result is ready only four cycles later, so several steps run together, an
instruction of each in turn. They are *lanes*, which compute different results, times *ways*, which
follow each other in the innermost loop. In a reduction, each way keeps a partial result.
For example, a matmul with 4 lanes sums four columns at once, and a dot product with 4 ways keeps
four partial sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torch_mlir import ir

from npu_compile.dialects.snitch import LONGEST_BODY, MOST_ITERATIONS
from npu_compile.nest.nest import Operand
from npu_compile.nest.read import is_shaped
from npu_compile.snitch.jobs import Job
from npu_compile.snitch.patterns import Pattern, pattern_of
from npu_compile.snitch.step import LOAD, STORE, Step


@dataclass(frozen=True)
class Steps:
    """Runs `count` ways of every lane, from step `first` of the innermost loop."""

    first: int
    count: int
    final: bool = False  # Final steps end a reduction, and write its results.


@dataclass(frozen=True)
class Open:
    """The accumulators get their first values."""

    copies: bool  # Without copies, the next steps read those values where they are.


@dataclass(frozen=True)
class Close:
    """Partial results are put together, and what is still in registers is written."""

    written: tuple[int, ...]  # The final steps have written these outputs already.


@dataclass(frozen=True)
class Start:
    """Starts a stream again, because the job has more loops than its mover has levels."""

    mover: int


@dataclass(frozen=True)
class CountedLoop:
    count: int
    strides: tuple[int, ...]  # Each cursor advances by so many elements a step.
    body: tuple["Item", ...] = ()
    frep: bool = False


Item = Steps | Open | Close | Start | CountedLoop


@dataclass(frozen=True)
class JobPlan:
    job: Job  # It has one more loop at the end, for the lanes.
    step: Step
    ways: int
    frep: bool  # The plan may use frep.o.

    @property
    def lanes(self) -> int:
        return self.job.bounds[-1]

    @cached_property
    def operands(self) -> tuple[Operand[ir.Value], ...]:
        return (*self.job.inputs, *self.job.outputs)

    @cached_property
    def patterns(self) -> tuple[Pattern, ...]:
        """The addresses that each mover walks."""
        found = []
        for number in self.step.movers:
            is_read = number < len(self.job.inputs)
            *loops, lanes = (
                (bound if is_read or loop not in self.job.reduced else 1, stride)
                for loop, (bound, stride) in enumerate(
                    zip(self.job.bounds, self.operands[number].access.strides, strict=True)
                )
            )
            again = (self.step.uses[number] if is_read else 1, 0)
            found.append(pattern_of([*loops, again, lanes], is_read))
        return tuple(found)

    @cached_property
    def cursors(self) -> dict[int, int]:
        """The operands whose addresses the integer core follows, and through how many loops."""
        depths = dict(zip(self.step.movers, (p.depth for p in self.patterns), strict=True))
        shaped = (n for n, operand in enumerate(self.operands) if is_shaped(operand.source))
        return {n: depths.get(n, len(self.job.bounds)) for n in shaped if depths.get(n) != 0}

    @cached_property
    def loops(self) -> tuple[list[CountedLoop], list[CountedLoop]]:
        """The parallel and the reduced loops, merged where cursors allow, with Starts as bodies."""
        found: tuple[list[CountedLoop], list[CountedLoop]] = ([], [])
        for loop, bound in enumerate(self.job.bounds[:-1]):
            strides = tuple(
                self.operands[n].access.strides[loop] if loop < depth else 0
                for n, depth in self.cursors.items()
            )
            starts = tuple(Start(n) for n, p in enumerate(self.patterns) if p.depth == loop + 1)
            kind = found[loop in self.job.reduced]
            if bound == 1:
                continue
            if kind and not kind[-1].body and kind[-1].strides == _times(bound, strides):
                bound *= kind.pop().count
            kind.append(CountedLoop(bound, strides, starts))
        return found

    @property
    def innermost(self) -> CountedLoop:
        every = [*self.loops[0], *self.loops[1]]
        return every[-1] if every else CountedLoop(1, (0,) * len(self.cursors))

    @cached_property
    def program(self) -> tuple[Item, ...]:
        parallel, reduced = self.loops
        count = self.innermost.count
        if not reduced:
            return self._nested(parallel[:-1], self._run(0, count))
        if len(reduced) > 1:
            inner = self._nested(reduced[:-1], self._run(0, count))
            return self._nested(parallel, (Open(copies=True), *inner, Close(())))
        # With the first and the last step outside the loop, an accumulator is never moved.
        first = (Open(copies=False), Steps(0, self.ways))
        if self.ways > 1:
            return self._nested(parallel, (*first, *self._run(self.ways, count), Close(())))
        direct = tuple(n for n in range(len(self.job.outputs)) if self.step.writes_directly(n))
        last = (Steps(count - 1, 1, final=True), Close(direct))
        return self._nested(parallel, (*first, *self._run(1, count - 1), *last))

    def length(self, item: Steps | Open | Close) -> int:
        """Counts the instructions of `item`."""
        if isinstance(item, Steps):
            return self.lanes * item.count * len(self.step.instructions)
        if isinstance(item, Open):
            loads = sum(n in self.cursors for n in self.step.accumulators)
            return self.lanes * (self.ways * len(self.step.accumulators) if item.copies else loads)
        return self.lanes * (len(self.job.outputs) - len(item.written) + self.ways - 1)

    def _run(self, start: int, end: int) -> tuple[Item, ...]:
        groups, rest = divmod(end - start, self.ways)
        strides = _times(self.ways, self.innermost.strides)
        tail = (Steps(end - rest, rest),) if rest else ()
        return (*self._repeated(CountedLoop(groups, strides, (Steps(start, self.ways),))), *tail)

    def _nested(self, loops: Sequence[CountedLoop], body: tuple[Item, ...]) -> tuple[Item, ...]:
        for loop in reversed(loops):
            body = self._repeated(replace(loop, body=(*loop.body, *body)))
        return body

    def _repeated(self, loop: CountedLoop) -> tuple[Item, ...]:
        if loop.count <= 1:
            return loop.body * loop.count
        if not self._suits_frep(loop.body):
            return (loop,)
        if loop.count <= MOST_ITERATIONS:
            return (replace(loop, frep=True),)
        whole, rest = divmod(loop.count, MOST_ITERATIONS)
        longest = self._repeated(replace(loop, count=MOST_ITERATIONS))
        parts = (replace(loop, count=whole, body=longest), replace(loop, count=rest))
        return tuple(item for part in parts for item in self._repeated(part))

    def _suits_frep(self, body: Sequence[Item]) -> bool:
        flat = [item for item in body if not isinstance(item, CountedLoop | Start)]
        in_memory = any(op.name in (LOAD, STORE) for op in self.step.instructions.values())
        in_memory |= bool(self.cursors) and not all(isinstance(item, Steps) for item in body)
        fits = len(flat) == len(body) and sum(map(self.length, flat)) <= LONGEST_BODY
        return self.frep and fits and not in_memory


def _times(factor: int, strides: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(factor * stride for stride in strides)
