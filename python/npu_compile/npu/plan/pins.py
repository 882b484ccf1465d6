"""Turns a schedule into pins (choices that the search must keep), and plans into a schedule."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from npu_compile.npu.plan.job_cost import ceil_div
from npu_compile.npu.plan.jobs import AXES, Array, arrays, may_reorder, widths
from npu_compile.npu.plan.layout import Layout
from npu_compile.npu.plan.memory import can_be_padded
from npu_compile.npu.plan.stages import Stage
from npu_compile.npu.plan.tasks import Buffer, Label, Task, Use
from npu_compile.npu.plan.tile_search import Pins
from npu_compile.npu.schedule import Choices, OperandChoices, Schedule
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

_AT_LOOPS = ("reuse_at", "buffer_at")  # These keys of an operand name a loop.
_FREE = OperandChoices()


def allowed_arrays(schedule: Schedule, task: Task, npu: Npu) -> list[Array]:
    asked = schedule.of(task.name)
    found = [array for array in arrays(task, npu) if asked.swap in (None, array.swapped)]
    if asked.array is not None:
        loops = {axis: _loop(schedule, task, name) for axis, name in asked.array.items()}
        # An axis that is one PE wide need not be named.
        named = [axis for axis, width in widths(task, npu).items() if axis in loops or width > 1]
        exact = [a for a in found if all(a.loop(axis) == loops.get(axis) for axis in AXES)]
        alike = [a for a in found if all(a.loop(axis) == loops.get(axis) for axis in named)]
        found = exact or alike
    if not found:
        options = list(dict.fromkeys(str(_array_words(array)) for array in arrays(task, npu)))
        raise schedule.refusal(
            task.name,
            f"asks for loops on the array that the {task.unit} unit cannot unroll together",
            "rows and columns each take a parallel loop that one operand stands still on, and "
            f"depth a reduction; here: {', '.join(options[:4])}".replace("'", ""),
        )
    return found


def pins_of(schedule: Schedule, stage: Stage) -> Pins:
    root, asked = stage.root, schedule.of(stage.root.name)
    tile = {}
    if asked.tile is not None:
        tile = dict(enumerate(root.bounds))
        for name, size in asked.tile.items():
            loop = _loop(schedule, root, name)
            tile[loop] = min(size, root.bounds[loop])
        _check_reduction_order(schedule, root, tile)
    if root.main.nibbles and tile.setdefault(pairs := len(root.bounds) - 1, 2) != 2:
        cause = f"cuts d{pairs}, whose two steps read the 4-bit halves of one byte"
        raise schedule.refusal(root.name, cause, f"leave d{pairs} out of its tile")
    if asked.at:
        raise schedule.refusal(
            root.name,
            "has 'at', but it is not computed inside another operation",
            "set 'inside' too",
        )
    for task in stage.tasks:
        _check_operands(schedule, task)
    compute_at = []
    for number, task in enumerate(stage.tasks[:-1]):
        own = schedule.of(task.name)
        if own.tile or own.order:
            remedy = f"tile '{root.name}', or set inside = false"
            raise schedule.refusal(
                task.name, f"has tiles, but it is computed inside '{root.name}'", remedy
            )
        if own.at:
            compute_at.append((number, _loop(schedule, root, own.at)))
    buffering: dict[Label, dict[str, Any]] = {}
    for number, use in stage.uses:
        fields = operand_choices(schedule, stage.tasks[number], use).model_dump(exclude_none=True)
        fields.pop("memory", None)
        fields |= {key: _loop(schedule, root, fields[key]) for key in _AT_LOOPS if key in fields}
        if fields:
            buffering[stage.tasks[number].label(use)] = fields
    return Pins(tile, _order(schedule, root), tuple(compute_at), buffering)


def operand_choices(schedule: Schedule, task: Task, use: Use) -> OperandChoices:
    name, operand = task.label(use)
    return schedule.of(name).operands.get(operand, _FREE)


def pinned_residents(
    schedule: Schedule, stages: Sequence[Stage]
) -> tuple[dict[Buffer, int | None], set[Buffer]]:
    """The buffers that must stay on chip, with any padding, and those that must not."""
    pinned: dict[Buffer, int | None] = {}
    barred = set()
    for stage in stages:
        for number, use in stage.uses:
            task, buffer = stage.tasks[number], use.buffer
            asked, (name, operand) = operand_choices(schedule, task, use), task.label(use)
            needs_tiles = asked.memory is None and (asked.transpose or asked.padding)
            if (asked.memory == "main" or needs_tiles) and not buffer.given_on_chip:
                barred.add(buffer)
            elif asked.memory == "scratchpad" and not buffer.given_on_chip:
                if not buffer.private:
                    raise schedule.refusal(
                        name, f"keeps {operand} on chip, but it is no intermediate result"
                    )
                if asked.padding and not can_be_padded(buffer, stages):
                    raise schedule.refusal(
                        name, f"pads the rows of {operand}, but a loop runs across them"
                    )
                pinned[buffer] = (
                    None if asked.padding is None else ceil_div(asked.padding, buffer.item)
                )
    return pinned, barred


def _check_operands(schedule: Schedule, task: Task) -> None:
    for part in task.parts:
        known = [operand for name, operand in map(task.label, task.uses) if name == part.name]
        if unknown := set(schedule.of(part.name).operands).difference(known):
            cause = f"names {min(unknown)}, which is no operand that it has in memory"
            raise schedule.refusal(part.name, cause, f"those are {', '.join(known) or 'none'}")


def _loop(schedule: Schedule, task: Task, name: str) -> int:
    if int(name[1:]) >= len(task.bounds):
        raise schedule.refusal(
            task.name, f"names the loop {name}", f"its loops are {describe_loops(task)}"
        )
    return int(name[1:])


def _order(schedule: Schedule, task: Task) -> tuple[int, ...] | None:
    names = schedule.of(task.name).order
    if names is None:
        return None
    given = [_loop(schedule, task, name) for name in names]
    if len(set(given)) < len(given):
        raise schedule.refusal(task.name, "names a loop twice in its order")
    first = next((n for n, loop in enumerate(given) if loop in task.reduced), len(given))
    given[first:first] = [loop for loop in task.main.nest.parallel if loop not in given]
    given += [loop for loop in sorted(task.reduced) if loop not in given]
    reduced = [loop for loop in given if loop in task.reduced and task.bounds[loop] > 1]
    if reduced != sorted(reduced) and not may_reorder(task):
        raise schedule.refusal(task.name, "reorders a reduction, which would change its result")
    return tuple(given)


def _check_reduction_order(schedule: Schedule, task: Task, tile: dict[int, int]) -> None:
    loops = [] if may_reorder(task) else sorted(task.reduced)
    for place, loop in enumerate(loops):
        if tile[loop] > 1 and any(tile[n] < task.bounds[n] for n in loops[place + 1 :]):
            remedy = f"give d{loop} tiles of 1, or leave the reduced loops inside it whole"
            raise schedule.refusal(
                task.name, "reorders a reduction, which would change its result", remedy
            )


def describe_loops(task: Task) -> str:
    return ", ".join(
        f"d{loop} = {bound}" + (" (reduced)" if loop in task.reduced else "")
        for loop, bound in enumerate(task.bounds)
    )


def _array_words(array: Array) -> dict[str, str]:
    return {axis: f"d{array.loop(axis)}" for axis in AXES if array.loop(axis) is not None}


def choices_of(layout: Layout, schedule: Schedule) -> Iterator[tuple[str, Choices]]:
    """All that was chosen for a stage, so that feeding it back gives the same code."""
    stage, tiling = layout.stage, layout.tiling
    operands: dict[Label, dict[str, Any]] = {}
    for number, use in stage.uses:
        if use.role == "out" and use.buffer.private and use.buffer not in stage.makers:
            label, padding = stage.tasks[number].label(use), layout.residents.get(use.buffer)
            operands[label] = {"memory": "main"}
            if padding is not None:
                operands[label] = {"memory": "scratchpad", "padding": padding * use.buffer.item}
    for ring in layout.rings:
        if ring.buffer not in stage.root.partials:
            chosen, (name, operand) = asdict(ring.buffering), ring.label
            chosen |= {key: f"d{chosen[key]}" for key in _AT_LOOPS if chosen[key] is not None}
            if schedule.of(name).operands.get(operand, _FREE).reuse:
                chosen["reuse"] = True  # It holds even where these tiles leave nothing to keep.
            operands[ring.label] = operands.get(ring.label, {}) | chosen
    for number, (task, array) in enumerate(zip(stage.tasks, stage.arrays, strict=True)):
        keys: dict[str, Any] = {}
        if task.unit != Unit.DMA:
            keys = {"array": _array_words(array), "inside": False}
        if task.unit == Unit.MATRIX:
            keys |= {"handover": len(task.parts) > 1, "swap": array.swapped}
        elif task.reduced or task.main.shares:
            keys["partial_results"] = task.main.shares or 1
        if task is stage.root:
            keys["tile"] = {f"d{loop}": tiling.tile[loop] for loop in layout.loops}
            keys["order"] = [f"d{loop}" for loop in tiling.order if task.bounds[loop] > 1]
        else:
            keys["inside"] = stage.root.name
            at = dict(tiling.compute_at).get(number)
            keys["at"] = None if at is None else f"d{at}"
        for part in task.parts:
            own = {o: OperandChoices(**v) for (name, o), v in operands.items() if name == part.name}
            fields = (keys if part is task.main else {}) | {"unit": part.unit, "operands": own}
            yield part.name, Choices.model_validate(fields)
