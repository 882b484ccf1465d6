"""Finds the operands that a schedule names, and refuses the keys that a plan does not keep."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from torch_mlir import ir

from npu_compile.npu.plan.layout import Layout
from npu_compile.npu.plan.pins import operand_choices
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.tasks import Buffer, Task
from npu_compile.npu.schedule import BY_SOURCE, OperandChoices, Schedule


def with_operands_found(schedule: Schedule, sequences: Sequence[Sequence[Task]]) -> Schedule:
    """Gives the keys of `arg0` or `from NAME` to each input that reads that. Where none does, they
    go to those that are made of it element by element, as a padded copy is."""
    sources: defaultdict[object, set[str]] = defaultdict(set)

    def names(buffer: Buffer) -> set[str]:
        root = buffer.root
        if isinstance(root, ir.BlockArgument) and root.owner.owner.operation.name == "func.func":
            sources[root].add(f"arg{root.arg_number}")
        return sources[buffer if root is None else root]

    ops = dict(schedule.ops)
    for task in (task for tasks in sequences for task in tasks):
        operands = dict(schedule.of(task.name).operands)
        for key in [key for key in operands if BY_SOURCE.fullmatch(key)]:
            keys = operands.pop(key)
            uses = [use for use in task.reads if key in names(use.buffer)]
            uses = uses or [use for use in task.reads if f"of {key}" in names(use.buffer)]
            labels = [task.label(use)[1] for use in uses]
            if not labels:
                raise schedule.refusal(task.name, f"has keys for '{key}', which it does not stream")
            operands = dict.fromkeys(labels, keys) | operands
            ops[task.name] = schedule.of(task.name).model_copy(update={"operands": operands})
        read = {name for use in task.reads if not task.reduced for name in names(use.buffer)}
        for use in task.writes:
            names(use.buffer).update(
                [f"from {task.name}"], (f"of {n.removeprefix('of ')}" for n in read)
            )
    return replace(schedule, ops=ops)


def check_honoured(schedule: Schedule, layout: Layout) -> None:
    for number, use in layout.stage.uses:
        task = layout.stage.tasks[number]
        asked, (name, operand) = operand_choices(schedule, task, use), task.label(use)
        where = layout.placed[number, use].where
        if use.role == "out" and (asked.reuse or asked.reuse_at):
            fault = "reuses", "it is a result, and each of its tiles is stored once", ""
        elif isinstance(where, TileRing):
            first = schedule.of(where.label[0]).operands.get(where.label[1])
            fault = _of_ring(asked, where, layout, owns=asked == first)
        else:
            fault = _in_place(asked, layout.residents.get(where, 0) * where.item, where.item)
        if fault[0]:
            verb, cause, remedy = fault
            raise schedule.refusal(name, f"{verb} {operand}, but {cause}", remedy)


Fault = tuple[str, str, str]  # These are a verb, the cause and the remedy.
_NONE = "", "", ""


def _in_place(asked: OperandChoices, padding: int, item: int) -> Fault:
    if asked.transpose:
        return "transposes", "it is used where it lies", ""
    if asked.padding and not 0 <= padding - asked.padding < item:
        return "pads", "it is used where it lies", "pad it where it is computed, with memory set"
    return _NONE


def _of_ring(asked: OperandChoices, ring: TileRing, layout: Layout, owns: bool) -> Fault:
    has = ring.buffering
    if (asked.reuse or asked.reuse_at) and ring.role == "local":
        return "reuses", "it is computed inside these tile loops", "compute it further out"
    if asked.reuse_at and f"d{has.reuse_at}" != asked.reuse_at:
        if ring.buffer.is_constant:
            return "wants a line buffer for", "it is a constant, which is packed by tiles", ""
        cause = f"it does not slide forwards along {asked.reuse_at} with a halo"
        return "wants a line buffer for", cause, ""
    if asked.reuse and owns:
        loops = [n for n, bound in enumerate(layout.bounds) if bound > 1]
        halos = [f"d{slide.loop}" for slide in layout.slides(ring)]
        remedy = f'to load its halos once, use reuse_at = "{halos[0]}"' if halos else ""
        if ring.line:
            return "reuses", "it also has a line buffer", "choose one of the two"
        if all(ring.origin.strides[n] for n in loops) or (halos and not has.reuse):
            return "reuses", "no two tiles read just the same elements of it", remedy
    own = asked.model_dump(include={"buffers", "reuse", "transpose", "padding"}, exclude_none=True)
    if not owns and (keys := [key for key, value in own.items() if value != getattr(has, key)]):
        name, first = ring.label
        cause = f"it shares its buffers with {first} of '{name}'"
        return f"sets {keys[0]} for", cause, "set the key there"
    return _NONE
