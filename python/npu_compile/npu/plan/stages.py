"""A stage is one nest of tile loops: a task, and the producers that are computed inside it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import mul
from typing import Any

from npu_compile.nest.access import Access, coordinates
from npu_compile.npu.plan.jobs import Array
from npu_compile.npu.plan.tasks import Buffer, Task, Use, overlap
from npu_compile.support.units import Unit

StageUse = tuple[int, Use]  # The number is the place of the use's task in the stage.


@dataclass(frozen=True)
class LoopRange:
    """The part of a task's loop that one tile covers."""

    start: Access  # This maps the tile's start to the loop's first step.
    extent: int  # It has this many steps in a tile of one element, as 3 for a window of 3.

    def size(self, tile: Sequence[int]) -> int:
        return self.extent + int(sum(map(mul, self.start.strides, tile))) - sum(self.start.strides)

    def over_all_of(self, loops: Collection[int], bounds: Sequence[int]) -> "LoopRange":
        """The range that covers all the tiles of `loops` at once."""
        strides = self.start.strides
        kept = tuple(0 if loop in loops else stride for loop, stride in enumerate(strides))
        extent = self.extent + sum(strides[loop] * (bounds[loop] - 1) for loop in loops)
        return LoopRange(Access(self.start.offset, kept), extent)


@dataclass(frozen=True, eq=False)
class Stage:
    tasks: tuple[Task, ...]  # Producers come first. The tile loops are those of the last task.
    arrays: tuple[Array, ...]
    # Each read of a producer's result has the producer's loops here, in terms of the reader's.
    relations: dict[StageUse, tuple[Access, ...]] = field(default_factory=dict)

    @property
    def root(self) -> Task:
        return self.tasks[-1]

    @cached_property
    def uses(self) -> list[StageUse]:
        return [(number, use) for number, task in enumerate(self.tasks) for use in task.uses]

    @cached_property
    def makers(self) -> dict[Buffer, StageUse]:
        """The buffers that exist only a tile at a time, and who writes them."""
        last = len(self.tasks) - 1
        return {use.buffer: (n, use) for n, use in self.uses if use.role == "out" and n < last}

    @cached_property
    def known(self) -> dict[object, dict[object, Any]]:
        """What the layouts of this stage have worked out, for each `compute_at`."""
        return {}

    @cached_property
    def leading(self) -> tuple[int, ...]:
        """The contractions that can be a tile ahead of the rest, which the lanes run."""
        found = tuple(n for n, task in enumerate(self.tasks) if task.unit == Unit.MATRIX)
        waits = any(
            len(self.tasks[n].parts) > 1
            or any(u.buffer in self.makers for u in self.tasks[n].reads)
            for n in found
        )
        follows = self.root.weighs_terms or (
            self.root.unit == Unit.VECTOR and not self.root.reduced
        )
        return found if follows and not waits else ()

    @cached_property
    def tables(self) -> set[tuple[int, ...]]:
        settings = (part.settings for task in self.tasks for part in task.parts)
        return {each.table for each in settings if each and each.table}

    def ranges(self, whole: Mapping[int, Sequence[int]]) -> dict[int, list[LoopRange]] | None:
        """What each task computes for a tile, found from the root backwards.

        A producer covers what its readers need, for all tiles of its `whole` loops and of theirs.
        There is no answer if two readers move through a result at different rates.
        """
        last, bounds = len(self.tasks) - 1, self.root.bounds
        loops = len(bounds)
        ranges = {last: [LoopRange(Access.index(loop, loops), 1) for loop in range(loops)]}
        covered: dict[int, set[int]] = {last: set()}
        for number in reversed(range(last)):
            task, ranges[number] = self.tasks[number], []
            reads = [read for read in self.relations if self.makers[read[1].buffer][0] == number]
            covered[number] = set(whole.get(number, ())).union(*(covered[n] for n, _ in reads))
            for loop, bound in enumerate(task.bounds):
                needs = [
                    _composed(self.relations[n, use][loop], ranges[n], loops) for n, use in reads
                ]
                needs = [need.over_all_of(covered[number], bounds) for need in needs]
                if len({need.start.strides for need in needs}) > 1:
                    return None
                low = min(need.start.offset for need in needs)
                high = max(need.start.offset + need.extent for need in needs)
                extent = bound if loop in task.reduced else high - low
                ranges[number].append(LoopRange(Access(low, needs[0].start.strides), extent))
        return ranges

    def recomputes(self) -> bool:
        """Whether tiles overlap in what they need of the first task."""
        ranges = (self.ranges({}) or {})[0]
        moving = sorted(loop for each in ranges for loop in each.start.moving())
        long = [loop for loop, bound in enumerate(self.root.bounds) if bound > 1]
        return moving != long or any(each.extent > 1 for each in ranges)


def with_producer(stage: Stage, producer: Stage, users: dict[Buffer, list[Task]]) -> Stage | None:
    """`stage` with the task before it computed inside its tile loops, where that is right."""
    task = producer.root
    on_engines = Unit.DMA not in (task.unit, stage.root.unit)
    if len(producer.tasks) > 1 or task.segment != stage.root.segment or not on_engines:
        return None
    if task.limits or stage.root.limits:
        return None
    relations = {(n + 1, use): indices for (n, use), indices in stage.relations.items()}
    for written in task.writes:
        inside = all(user is task or user in stage.tasks for user in users[written.buffer])
        uses = [(n, use) for n, use in stage.uses if use.buffer is written.buffer]
        own = [use for use in task.uses if use.buffer is written.buffer]
        if not (written.buffer.private and inside) or len(own) > 1:
            return None
        for reader, use in uses:
            bounds = stage.tasks[reader].bounds
            indices = coordinates(use.access, bounds, written.access, task.bounds)
            if use.role == "out" or indices is None:
                return None
            if any(stride < 0 for index in indices for stride in index.strides):
                return None
            relations[reader + 1, use] = indices
    # Something must read the producer, and the root must not overwrite what later tiles read.
    if len(relations) == len(stage.relations) or overlap(task.reads, stage.root.writes):
        return None
    joined = Stage((task, *stage.tasks), (*producer.arrays, *stage.arrays), relations)
    return joined if joined.ranges({}) else None


def _composed(index: Access, ranges: Sequence[LoopRange], loops: int) -> LoopRange:
    """The values that `index` takes while its loops go through `ranges`."""
    start = index.through([each.start for each in ranges], loops)
    pairs = zip(index.strides, ranges, strict=True)
    return LoopRange(start, 1 + sum(stride * (each.extent - 1) for stride, each in pairs))
