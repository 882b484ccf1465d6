"""Joins tasks that the hardware does in one pass over memory."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.nest import Nest, Operand
from npu_compile.npu.plan.jobs import Level, coalesce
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
    nest, source = task.main.nest, copy.main.nest
    if copy.unit != Unit.DMA or overlap(copy.reads, task.writes):
        return None
    for output, accumulator in zip(nest.outputs, nest.accumulators, strict=True):
        if accumulator is None or nest.inputs[accumulator] != output:
            continue
        indices = _same_elements(output, nest, source.outputs[0], source)
        readers = [use for use in task.reads if use.buffer.may_overlap(copy.writes[0].buffer)]
        if indices is None or len(readers) > 1:
            continue
        value = source.kernel.nodes[source.kernel.results[0]]
        if isinstance(value, Constant):
            first = Operand[Source](Literal(value.bits), Access.fixed(0, len(nest.bounds)))
        else:
            first = source.inputs[source.kernel.results[0]]
            first = replace(first, access=first.access.through(indices, len(nest.bounds)))
        return task.with_nest(nest.with_input(accumulator, first))
    return None


def _same_elements(
    operand: Operand[Source], nest: Nest[Source], other: Operand[Source], of: Nest[Source]
) -> tuple[Access, ...] | None:
    """The loops of `of` in terms of those of `nest`, if both operands are all the same elements."""
    as_many = operand.access.elements(nest.bounds) == other.access.elements(of.bounds) == of.size
    if operand.source is not other.source or not as_many:
        return None
    return coordinates(operand.access, nest.bounds, other.access, of.bounds)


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
    nest, epilogue = task.main.nest, user.main.nest
    if user.unit != Unit.VECTOR or epilogue.reduced or user.main.settings is None:
        return None
    (read,) = (use for use in user.uses if use.buffer is between)
    if read.role == "out" or user.main.settings.arguments.count(read.number) != 1:
        return None
    if not read.access.is_injective(epilogue.bounds):
        return None
    indices = _same_elements(nest.outputs[0], nest, epilogue.inputs[read.number], epilogue)
    if indices is None:
        return None
    loops = len(nest.bounds)
    queue = Operand[Source](Handover(), nest.outputs[0].access)
    epilogue = epilogue.with_accesses(lambda access: access.through(indices, loops))
    bounds = tuple(1 if loop in nest.reduced else n for loop, n in enumerate(nest.bounds))
    epilogue = replace(epilogue, bounds=bounds).with_input(read.number, queue)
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
        if start % row == length % row == 0:  # so that the buffer's rows can be padded
            box = [(1, row), (row, length // row), *box[1:]]
        strides, bounds = zip(*reversed(box), strict=True)
        output = Operand[Source](whole.buffer, Access(start, strides).within(bounds))
        inputs = tuple(replace(o, access=Access.fixed(0, len(box))) for o in nest.inputs)
        border = replace(nest, bounds=bounds, inputs=inputs, outputs=(output,))
        part = replace(fill.main, name=f"{fill.name}/{len(tasks) + 1}", nest=border)
        tasks.append(replace(fill, parts=(part,)))
    return tasks


def _fill_cycles(fills: list[Task], npu: Npu) -> float:
    total, queueing, bus_bytes = 0.0, npu.timing.core_per_transfer, npu.memory.bus_bits // 8
    for fill in fills:
        (use,) = fill.writes
        loops = zip(fill.bounds, use.access.strides, strict=True)
        levels = coalesce([Level(bound, (stride,)) for bound, stride in loops], use.buffer.size)
        rows = prod(level.bound for level in levels if level.strides != (1,))
        total += 2 * queueing + rows + fill.main.nest.size * use.buffer.item / bus_bytes
    return total
