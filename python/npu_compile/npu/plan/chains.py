"""Finds contractions whose results go through several jobs of the vector engine.

A hand-over hides only the first of those jobs, and keeps the vector engine from the others. If
they all share a stage instead, the lanes finish one tile while the array computes the next.
The same goes for one job that sums the results with scales, which no hand-over can feed.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from npu_compile.npu.plan.stages import Stage, with_producer
from npu_compile.npu.plan.tasks import Buffer, Task, overlap
from npu_compile.support.units import Unit


def chains(
    tasks: Sequence[Task], users: dict[Buffer, list[Task]], alone: Callable[[Task], Stage]
) -> Iterator[Stage]:
    """The stages that end in the last task and start with a contraction, the shortest first.

    They pass over fills, such as that of a padded result, which then have to go first.
    """
    if len(tasks) > 1 and tasks[-1].weighs_terms and tasks[-2].unit == Unit.MATRIX:
        pair = with_producer(alone(tasks[-1]), alone(tasks[-2]), users)
        yield from [pair] if pair else []
    last_two = list(islice((task for task in reversed(tasks) if not is_fill(task)), 2))
    if [task.unit for task in last_two] != [Unit.VECTOR] * 2 or last_two[0] is not tasks[-1]:
        return
    stage, fills = alone(tasks[-1]), []
    for task in reversed(tasks[:-1]):
        if is_fill(task):
            fills += task.writes
            continue
        joined = with_producer(stage, alone(task), users)
        if not joined or overlap(list(task.uses), fills):
            return
        if task.unit == Unit.VECTOR and joined.recomputes():
            return
        stage = joined
        if task.unit == Unit.MATRIX and not stage.leading:
            return
        if task.unit == Unit.MATRIX and len(stage.tasks) > 2 * len(stage.leading):
            yield stage


def is_fill(task: Task) -> bool:
    return task.unit == Unit.DMA and not task.reads
