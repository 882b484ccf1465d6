"""Fits an access to a mover's four levels and its repeat counter."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from npu_compile.dialects.snitch import LEVELS, LONGEST_REPEAT, MOST_ITERATIONS
from npu_compile.nest import access

Level = tuple[int, int]  # This is a bound and a stride in elements.


@dataclass(frozen=True)
class Pattern:
    levels: tuple[Level, ...]  # The innermost comes first.
    repeat: int
    depth: int  # It leaves out so many outer loops, and starts again at each of their steps.
    accesses: int  # It reads or writes the scratchpad so often in all.


def pattern_of(loops: Sequence[Level], is_read: bool) -> Pattern:
    """`loops` come outermost first."""
    depth = 0
    while True:
        levels, repeat = _merged(loops[depth:]), 1
        if is_read and levels and levels[0][1] == 0:
            count = levels[0][0]
            repeat = max(n for n in range(1, LONGEST_REPEAT + 1) if count % n == 0)
            levels[:1] = [(count // repeat, 0)] * (count > repeat)
        if len(levels) <= LEVELS:
            accesses = prod(bound for bound, _ in loops) // repeat
            return Pattern(tuple(levels) or ((1, 0),), repeat, depth, accesses)
        depth += 1


def _merged(loops: Sequence[Level]) -> list[Level]:
    """A stream's elements must keep their order, as the steps of a reduction do."""
    levels = [access.Level(bound, (stride,), reduced=True) for bound, stride in reversed(loops)]
    merged = access.coalesce(levels, MOST_ITERATIONS, in_order=True)
    return [(level.bound, level.strides[0]) for level in merged]
