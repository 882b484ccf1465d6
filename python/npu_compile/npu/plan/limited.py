"""Tasks with a loop that stops at a size which only the run knows.

Such a task is planned for its largest size, in a stage of its own. emit_limited.py then leaves out
the tiles beyond the size, and shortens the one in which it ends.
"""

from collections.abc import Sequence
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects import marks
from npu_compile.dialects.base import index
from npu_compile.nest.access import Access
from npu_compile.nest.digits import Digit
from npu_compile.nest.limits import Limits
from npu_compile.nest.nest import Nest
from npu_compile.nest.read import UnreadableError
from npu_compile.nest.sizes import interval_of
from npu_compile.npu.plan.tasks import Buffer, Source, Task, TaskPart

ROOM_SHARE = 2  # A buffer of a run-time size is resident in at most one part in so many.


def with_limits(part: TaskPart, limits: Limits) -> TaskPart:
    """Its constants are read where they lie, since a packed tile could not be cut short."""
    nest = part.nest
    if nest.reduced and not any(isinstance(nest.inputs[n].source, Buffer) for n in nest.streamed):
        raise UnreadableError("no stream carries its size, which is known only at run time")
    for number, operand in enumerate(nest.inputs):
        if isinstance(operand.source, Buffer) and operand.source.data is not None:
            plain = replace(operand.source, data=None)
            nest = nest.with_input(number, replace(operand, source=plain))
    kept = {key: mark for key, mark in part.marks.items() if key != marks.WORK}
    return replace(part, nest=nest, limits=limits, marks=kept)


def mostly_unused(task: Task, room: int) -> set[Buffer]:
    """A short run would use little of these, and yet they would keep much of the scratchpad."""
    limited = (use for use in task.uses if any(use.access.strides[n] for n in task.limits))
    return {use.buffer for use in limited if use.buffer.size * use.buffer.item > room // ROOM_SHARE}


def may_be_empty(task: Task, loops: Sequence[int]) -> bool:
    return any(interval_of(task.limits[loop])[0] < 1 for loop in loops if loop in task.limits)


def may_start(task: Task, copy: Task) -> bool:
    """Whether a reduction always writes all that the copy of its first values does, and no more."""

    def written(each: Task) -> set[object]:
        access = each.main.nest.outputs[0].access
        loops = (loop for loop in each.limits if loop not in each.reduced)
        return {(Digit.of(access, each.bounds, n) or each, each.limits[n]) for n in loops}

    return written(task) == written(copy) and not may_be_empty(task, sorted(task.reduced))


def may_hand_over(task: Task, user: Task, indices: Sequence[Access]) -> bool:
    """`indices` are the user's loops in terms of the contraction's. Both must stop together."""
    loops = len(task.bounds)
    ours = {(Access.index(loop, loops), size) for loop, size in task.limits.items()}
    return ours == {(indices[loop], size) for loop, size in user.limits.items()}


def loops_to_share(task: Task) -> list[int]:
    """The reduced loops that may be shared among partial results. A limited one must be."""
    if not task.limits:
        return sorted(task.reduced)
    limited = [loop for loop in task.reduced if loop in task.limits]
    return limited if len(limited) == 1 else []


def with_limited_shares(task: Task, shared: Task, gather: Task) -> list[Task]:
    """Takes a reduction as it is split for its largest size, and fits the parts to the run's.

    With 8 shares and a size of 27, the steps 0 to 7 start the shares, 8 to 23 are two more groups,
    and 24 to 26 are the rest. With a size of 3, only three shares are started and gathered.
    """
    (loop,), nest = loops_to_share(task), shared.main.nest
    size, share, count = task.limits[loop], len(task.bounds), nest.bounds[-1]
    with task.main.location, ir.InsertionPoint(task.anchor):
        started, groups = arith.minsi(size, index(count)), arith.divui(size, index(count))
        more, one = arith.subi(groups, index(1)), index(1)
        rest = arith.minsi(arith.remui(size, index(count)), arith.subi(size, started))
    others = {n: each for n, each in task.limits.items() if n != loop}
    resumed = nest.with_input(nest.accumulators[0] or 0, nest.outputs[0])
    later = resumed.advanced(loop, 1)

    def part(suffix: str, made: Nest[Source], groups: int, limits: Limits, starts: Limits) -> Task:
        bounds = (*made.bounds[:loop], groups, *made.bounds[loop + 1 :])
        made = replace(made, bounds=bounds).with_accesses(lambda access: access.within(bounds))
        main = replace(shared.main, name=shared.name + suffix, nest=made, starts=starts)
        main = replace(main, limits={**others, **limits}, shares=0 if suffix else count)
        return replace(shared, parts=(main,))

    every = -(-task.bounds[loop] // count)
    return [
        part("", nest, 1, {share: started}, {}),
        part("/more", later, nest.bounds[loop] - 1, {loop: more}, {}),
        part("/rest", resumed, every, {loop: one, share: rest}, {loop: groups}),
        replace(gather, parts=(replace(gather.main, limits=others | {share: started}),)),
    ]
