"""Joins tasks that the hardware does in one pass over memory."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access, Level, coalesce, coordinates
from npu_compile.nest.inline import with_first_value
from npu_compile.nest.nest import Operand
from npu_compile.npu.plan.limited import may_hand_over, may_start
from npu_compile.npu.plan.tasks import Buffer, Handover, Source, Task, overlap
from npu_compile.pe.datapath import Literal
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


def forward_first_values(tasks: list[Task]) -> list[Task]:
    """A fill or a copy that only starts a reduction becomes the reduction's first value."""
    kept: list[Task] = []
    for task in tasks:
        while (
            kept and kept[-1].segment == task.segment and (started := _started_by(task, kept[-1]))
        ):
            kept.pop()
            task = started
        kept.append(task)
    return kept


def _started_by(task: Task, copy: Task) -> Task | None:
    nest = task.main.nest
    for number in nest.accumulators if copy.unit == Unit.DMA and may_start(task, copy) else ():
        if number is not None and (
            started := with_first_value(nest, number, copy.main.nest, _share_memory, _literal)
        ):
            return task.with_nest(started)
    return None


def _share_memory(one: Source, other: Source) -> bool:
    return isinstance(one, Buffer) and isinstance(other, Buffer) and one.may_overlap(other)


def _literal(value: Constant) -> Source:
    return Literal(value.bits)


def hand_over(tasks: list[Task], allowed: Callable[[Task, Task], bool]) -> list[Task]:
    """A contraction whose results only one elementwise task reads runs together with that."""
    tasks = list(tasks)
    for task in [task for task in tasks if task.unit == Unit.MATRIX]:
        (result,) = task.writes
        users = [t for t in tasks for use in t.uses if use.buffer is result.buffer]
        if not result.buffer.private or len(users) != 2 or users[0] is not task:
            continue
        user, start = users[1], tasks.index(task)
        between = tasks[start + 1 : tasks.index(user) + 1]
        if user.segment != task.segment or any(overlap(task.reads, t.writes) for t in between):
            continue
        if allowed(task, user) and (joined := _joined(task, user, result.buffer)):
            tasks[tasks.index(user)] = joined
            del tasks[start]
    return tasks


def _joined(task: Task, user: Task, between: Buffer) -> Task | None:
    """Rewrites `user` in the loops of `task`, reading the handover queue in place of `between`."""
    nest, epilogue = task.main.nest, user.main.nest
    if user.unit != Unit.VECTOR or epilogue.reduced or user.main.settings is None:
        return None
    (read,) = (use for use in user.uses if use.buffer is between)
    if read.role == "out" or user.main.settings.arguments.count(read.number) != 1:
        return None
    written = nest.outputs[0].access
    as_many = (
        written.elements(nest.bounds) == read.access.elements(epilogue.bounds) == epilogue.size
    )
    if not as_many or not read.access.is_injective(epilogue.bounds):
        return None
    indices = coordinates(written, nest.bounds, read.access, epilogue.bounds)
    if indices is None or not may_hand_over(task, user, indices):
        return None
    loops = len(nest.bounds)
    queue = Operand[Source](Handover(), written)
    epilogue = epilogue.with_accesses(lambda access: access.through(indices, loops))
    epilogue = replace(epilogue, bounds=nest.result_bounds).with_input(read.number, queue)
    main = replace(task.main, nest=replace(nest, outputs=(queue,)))
    return replace(user, parts=(main, replace(user.main, nest=epilogue)))


def fill_only_borders(tasks: list[Task], npu: Npu) -> list[Task]:
    """Padding fills a whole buffer and then writes its inside. Filling the gaps is enough."""
    found = []
    for number, task in enumerate(tasks):
        later = (t for t in tasks[number + 1 :] if overlap(list(t.uses), task.writes))
        writer = next(later, None) if task.unit == Unit.DMA and not task.reads else None
        borders = _borders(task, writer) if writer and writer.segment == task.segment else None
        cheaper = borders is not None and _fill_cycles(borders, npu) < _fill_cycles([task], npu)
        found += borders if borders is not None and cheaper else [task]
    return found


def _borders(fill: Task, writer: Task) -> list[Task] | None:
    """
    Returns fills of the elements that `fill` covers and `writer` does not.

    These are the run before the writer's first element, the gaps between the steps of each of its
    loops, and the run after its last element. A box is a list of (stride, bound), innermost first.
    """
    if fill.limits or writer.limits:
        return None
    (whole,), nest = fill.writes, fill.main.nest
    first, last = whole.access.span(fill.bounds)
    uses = [use for use in writer.uses if use.buffer.may_overlap(whole.buffer)]
    if len(uses) > 1 or uses[0].role != "out" or uses[0].buffer is not whole.buffer:
        return None
    inside = uses[0].access
    low, high = inside.span(writer.bounds)
    if last - first + 1 != nest.size or low < first or high > last:
        return None
    loops = sorted((abs(inside.strides[n]), writer.bounds[n]) for n in inside.moving())
    gaps, reach = [(first, [(1, low - first)])], 1
    for number, (stride, bound) in enumerate(loops):
        gaps.append((low + reach, [(1, stride - reach), (stride, bound - 1), *loops[number + 1 :]]))
        reach += stride * (bound - 1)
    gaps.append((high + 1, [(1, last - high)]))
    tasks: list[Task] = []
    for start, box in (gap for gap in gaps if gap[1][0][1]):
        row, length = whole.buffer.row, box[0][1]
        if start % row == length % row == 0:  # Whole rows let the planner pad them.
            box = [(1, row), (row, length // row), *box[1:]]
        strides, bounds = zip(*reversed(box), strict=True)
        output = Operand[Source](whole.buffer, Access(start, strides).within(bounds))
        inputs = tuple(replace(o, access=Access.fixed(0, len(box))) for o in nest.inputs)
        border = replace(nest, bounds=bounds, inputs=inputs, outputs=(output,))
        part = replace(fill.main, name=f"{fill.name}/{len(tasks) + 1}", nest=border)
        tasks.append(replace(fill, parts=(part,)))
    return tasks


def _fill_cycles(fills: list[Task], npu: Npu) -> float:
    total, queueing, bus_bytes = 0.0, npu.timing.core_per_transfer, npu.transfer_bytes
    for fill in fills:
        (use,) = fill.writes
        loops = zip(fill.bounds, use.access.strides, strict=True)
        levels = coalesce([Level(bound, (stride,)) for bound, stride in loops], use.buffer.size)
        rows = prod(level.bound for level in levels if level.strides != (1,))
        total += 2 * queueing + rows + fill.main.nest.size * use.buffer.item / bus_bytes
    return total
