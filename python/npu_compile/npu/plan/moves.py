"""Plans the transfers that shuffle elements or gather rows, on an NPU whose DMA can."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import gcd, prod

from npu_compile.nest.access import Level, coalesce, coordinates
from npu_compile.nest.moves import contiguous_in_target
from npu_compile.npu.patterns import Pattern, elements_in_a_group
from npu_compile.npu.plan.job_cost import (
    GatheredRun,
    ShuffledRun,
    ceil_div,
    transfer_cycles,
)
from npu_compile.npu.plan.tasks import Picks, Task, overlap
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


def outward_transfer(
    levels: list[Level], item: int, aligned: int, npu: Npu
) -> tuple[list[Level], float]:
    """Gives the levels and cycles of a copy or a shuffle, whichever is faster.

    Strides are (target, source), and the target starts at a multiple of `aligned` elements.
    """
    plain = levels, transfer_cycles(levels, item, 0, aligned, npu)
    run, room = contiguous_in_target(levels), elements_in_a_group(item, npu.dma.lanes)
    while run and (
        prod(n.bound for n in run[:-1]) > room
        or prod(n.bound for n in run) * item > npu.scratchpad.bytes
    ):
        run.pop()
    if not run:
        return plain
    whole = ShuffledRun(prod(n.bound for n in run), (1, 1), parts=tuple(run))
    shuffled = [whole, *(n for n in levels if n.bound > 1 and n not in run)]
    pattern, bus = Pattern.of(run, item, npu.dma.lanes), npu.transfer_bytes
    group, rows = pattern.element * len(pattern.offsets), prod(n.bound for n in shuffled[1:])
    # A group takes one more cycle for each border between beats that cuts it.
    borders = transfer_cycles(shuffled, item, 0, aligned, npu) - rows
    grain = gcd(group, bus, aligned * item, *(n.strides[0] * item for n in shuffled[1:]))
    groups = rows * ceil_div(whole.bound * item, group)
    cycles = groups * _turns(pattern, npu.dma.lanes, npu.scratchpad.word_bytes)
    cycles += borders * (1 - grain / group)
    setting_up = npu.timing.core_per_level * len(pattern.offsets)
    return (shuffled, cycles) if cycles + setting_up < plain[1] else plain


@cache
def _turns(pattern: Pattern, taps: int, word: int) -> float:
    """The cycles that a group takes: a tap carries one word a cycle, to all lanes that want it."""
    starts = range(0, word, pattern.element)
    words = ({(start + offset) // word for offset in pattern.offsets} for start in starts)
    return sum(max(Counter(n % taps for n in each).values()) for each in words) / len(starts)


def gathering_transfer(
    levels: Sequence[Level], picks: Picks, item: int, aligned: int, npu: Npu
) -> tuple[list[Level], float]:
    """Strides are (target, table, indices). The core loops over all levels but the first."""
    merged = coalesce(levels, npu.scratchpad.bytes // item)
    run = next((n for n in merged if n.strides == (1, 1, 0)), Level(1, (1, 1, 0)))
    picking = (n for n in merged if n.strides[1:] == (0, 1) and n.bound <= 1 << npu.dma.bound_bits)
    rows = next(picking, Level(1, (0, 0, 1)))
    outer = [n for n in merged if n is not run and n is not rows]
    apart = [run, replace(rows, strides=(0, picks.stride)), *outer]
    # An index is multiplied a byte a cycle.
    multiplying = prod(n.bound for n in apart[1:]) * ceil_div(picks.rows.bit_length(), 8)
    cycles = max(multiplying, transfer_cycles(apart, item, 1, aligned, npu))
    return [GatheredRun(run.bound, run.strides, rows=rows), *outer], cycles


def write_through(tasks: list[Task], npu: Npu) -> list[Task]:
    """A contraction stores its tiles in the layout that a copy of its result would make.

    Its stores to main memory can shuffle, so the copy then hides behind the array's work.
    """
    uses = Counter(use.buffer for task in tasks for use in task.uses)
    kept: list[Task] = []
    for task in tasks:
        follows = kept and kept[-1].unit == Unit.MATRIX and kept[-1].segment == task.segment
        joined = _storing_as(kept[-1], task) if npu.dma.lanes and follows else None
        if joined and uses[task.reads[0].buffer] == 2:
            kept[-1] = joined
        else:
            kept.append(task)
    return kept


def _storing_as(task: Task, copy: Task) -> Task | None:
    if copy.unit != Unit.DMA or len(copy.reads) != 1 or len(task.writes) != 1:
        return None
    if task.limits or copy.limits:
        return None
    (written,), (read,), (target,) = task.writes, copy.reads, copy.writes
    if read.buffer is not written.buffer or not read.buffer.private or target.buffer.private:
        return None
    as_many = written.access.elements(task.bounds) == read.access.elements(copy.bounds)
    each_once = read.access.elements(copy.bounds) == prod(copy.bounds)
    indices = coordinates(written.access, task.bounds, read.access, copy.bounds)
    if not (as_many and each_once) or indices is None or overlap(task.reads, copy.writes):
        return None
    output = copy.main.nest.outputs[0]
    output = replace(output, access=output.access.through(indices, len(task.bounds)))
    *first, last = task.parts
    last = replace(last, nest=replace(last.nest, outputs=(output,)))
    return replace(task, parts=(*first, last), anchor=copy.anchor)
