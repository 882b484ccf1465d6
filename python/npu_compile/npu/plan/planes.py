"""
Writes interleaved results as planes, which one shuffle then weaves together.

A task that writes every third element would write one a cycle. With a period of 3, element `e` goes
to place `e // 3` of plane `e % 3` in a new buffer, where the task's elements adjoin. Any elements
that the tasks leave alone are first read into the planes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from math import prod

import numpy as np
from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.kernel.kernel import Input, Kernel
from npu_compile.nest.access import Access, Level, coalesce, coordinates
from npu_compile.nest.moves import LONGEST_PERIOD, SHORT_RUN, SHORTEST_SHUFFLE, contiguous_in_target
from npu_compile.nest.nest import Operand, copy_nest
from npu_compile.nest.tables import gather
from npu_compile.npu.plan.tasks import Buffer, Source, Task, TaskPart, unused
from npu_compile.support.units import Unit

MARGIN = 2  # Shuffles of short runs reach about half of their peak.


def in_planes(tasks: list[Task], lanes: int) -> list[Task]:
    """The DMA shuffles so many `lanes` of elements a cycle."""
    replaced: dict[Task, list[Task]] = {}

    def is_free(writer: tuple[Task, Task]) -> bool:
        return writer[0] not in replaced

    for number, task in enumerate(tasks if lanes else ()):
        if task in replaced or not (period := _period(task)) or not _fitted(task, period):
            continue
        before, after = (
            list(takewhile(is_free, _writers(task, side, period)))
            for side in (reversed(tasks[:number]), tasks[number:])
        )
        writers = dict(before[::-1] + after)
        if woven := _woven(list(writers.values()), period, lanes):
            replaced |= zip(writers, woven, strict=True)
    return [new for task in tasks for new in replaced.get(task, [task])]


def _only_writes(task: Task, buffer: Buffer) -> bool:
    """Whether it is elementwise, and touches the buffer only with its one result."""
    plain = not (task.reduced or task.limits or task.main.picks) and len(task.writes) == 1
    apart = not any(use.buffer.may_overlap(buffer) for use in task.reads)
    return plain and apart and task.writes[0].buffer is buffer


def _runs(task: Task) -> tuple[int, list[Level]]:
    """The length of the runs that it writes, and the levels around those."""
    strides = task.writes[0].access.strides
    levels = coalesce([Level(n, (s,)) for n, s in zip(task.bounds, strides)], prod(task.bounds))
    run = contiguous_in_target(levels)
    return prod(level.bound for level in run), [level for level in levels if level not in run]


def _period(task: Task) -> int:
    """The distance between the short runs that it writes, or 0 if it writes otherwise."""
    buffer = task.writes[0].buffer
    if prod(task.bounds) < SHORTEST_SHUFFLE or not _only_writes(task, buffer):
        return 0
    length, around = _runs(task)
    period = min((abs(level.strides[0]) for level in around), default=0)
    is_short = length == 1 or length * buffer.item < SHORT_RUN
    return period if is_short and 1 < period <= LONGEST_PERIOD and not buffer.given_on_chip else 0


def _places(task: Task, period: int) -> tuple[Access, ...] | None:
    """Gives `e // period` and `e % period`, if those are linear."""
    access = task.writes[0].access
    shape = [access.span(task.bounds)[1] // period + 1, period]
    return coordinates(access, task.bounds, Access.row_major(shape), shape)


def _fitted(task: Task, period: int) -> Task | None:
    """The task with linear `_places`. A transfer may split its run for that."""
    strides = task.writes[0].access.strides
    if not _places(task, period) and task.unit == Unit.DMA and 1 in strides:
        if task.bounds[strides.index(1)] % period:
            return None
        task = task.with_nest(task.main.nest.split_loop(strides.index(1), period))
    return task if _places(task, period) else None


def _writers(first: Task, tasks: Iterable[Task], period: int) -> Iterator[tuple[Task, Task]]:
    """Those that write the same buffer, each also fitted, until anything else might touch it."""
    buffer = first.writes[0].buffer
    for task in takewhile(lambda task: task.segment == first.segment, tasks):
        if any(use.buffer.may_overlap(buffer) for use in task.uses):
            if not (_only_writes(task, buffer) and (fitted := _fitted(task, period))):
                return
            yield task, fitted


def _woven(writers: list[Task], period: int, lanes: int) -> list[list[Task]] | None:
    """Gives the tasks that take each writer's place, if that is faster."""
    buffer = writers[0].writes[0].buffer
    spans = [task.writes[0].access.span(task.bounds) for task in writers]
    first, end = min(spans)[0] // period, max(high for _, high in spans) + 1
    count = end - first * period
    scattered = sum(prod(task.bounds) // _runs(task)[0] for task in writers)
    shuffled = count + sum(prod(task.bounds) for task in writers if task.reads)
    if end > buffer.size or MARGIN * shuffled > lanes * scattered:
        return None
    left = np.ones(end, bool)
    for task in writers:
        left[gather(np.arange(end, dtype=np.uint32), task.writes[0].access, task.bounds)] = False
    has_gaps = left[first * period :].any()
    if MARGIN * (shuffled + has_gaps * count) > lanes * scattered:
        return None
    length = -(-count // period)
    planes = Buffer(buffer.element, period * length, private=True, row=length)
    layout, made = Access(-first, (1, length)), list[list[Task]]()
    for task in writers:
        access = layout.through(_places(task, period) or (), len(task.bounds))
        made.append([task.with_nest(replace(task.main.nest, outputs=(Operand(planes, access),)))])

    def copies(beside: Task, name: str, outwards: bool) -> Iterator[Task]:
        whole, rest = divmod(count, period)
        for done, bounds in ((0, (whole, period)), (whole, (1, rest))):
            if all(bounds):
                woven = Operand[Source](buffer, Access((first + done) * period, (period, 1)))
                apart = Operand[Source](planes, Access(done, (1, length)))
                ends = (apart, woven) if outwards else (woven, apart)
                yield _copy(beside, name + "/rest" * bool(done), bounds, *ends)

    if has_gaps:
        made[0][:0] = copies(writers[0], "/planes", False)
    made[-1] += copies(writers[-1], "/woven", True)
    return made


def _copy(
    beside: Task, suffix: str, bounds: tuple[int, int], a: Operand[Source], b: Operand[Source]
) -> Task:
    element, name = Input(beside.writes[0].buffer.element), beside.name + suffix
    nest = copy_nest(bounds, element, a, b).with_accesses(lambda access: access.within(bounds))
    nest = replace(nest, inputs=(*nest.inputs, unused(2)), kernel=Kernel((element, element), (0,)))
    notes = {marks.NAME: name, marks.UNIT: Unit.DMA.value, marks.REASON: "it interleaves elements"}
    attributes = {key: ir.StringAttr.get(text) for key, text in notes.items()}
    part = TaskPart(name, Unit.DMA, nest, None, attributes, beside.main.location)
    return replace(beside, parts=(part,))
