"""A stage is one nest of tile loops: a task, and the producers that are computed inside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from npu_compile.nest.access import Access, coordinates
from npu_compile.npu.plan.jobs import Array
from npu_compile.npu.plan.tasks import Buffer, Task, Use, overlap
from npu_compile.support.units import Unit

StageUse = tuple[int, Use]  # a use, and the number of its task in the stage


@dataclass(frozen=True)
class LoopRange:
    """The part of a task's loop that one tile covers."""

    start: Access  # over the starts of the stage's tiles
    extent: int  # when every tile is one element long

    def size(self, tile: Sequence[int]) -> int:
        return self.extent + sum(s * (n - 1) for s, n in zip(self.start.strides, tile, strict=True))

    def over_all_of(self, loops: Sequence[int], bounds: Sequence[int]) -> "LoopRange":
        strides = self.start.strides
        kept = tuple(0 if loop in loops else stride for loop, stride in enumerate(strides))
        extent = self.extent + sum(strides[loop] * (bounds[loop] - 1) for loop in loops)
        return LoopRange(Access(self.start.offset, kept), extent)


@dataclass(frozen=True, eq=False)
class Stage:
    tasks: tuple[Task, ...]  # producers first; the tile loops are those of the last
    arrays: tuple[Array, ...]
    # For each read of a producer's result: the producer's loops in terms of the reader's.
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

    def root_ranges(self) -> list[LoopRange]:
        loops = len(self.root.bounds)
        return [LoopRange(Access.index(loop, loops), 1) for loop in range(loops)]

    def ranges_of(
        self, number: int, ranges: dict[int, list[LoopRange]], whole: Sequence[int] = ()
    ) -> list[LoopRange] | None:
        """What task `number` computes for its readers' `spans` and all of the `whole` loops."""
        task, loops = self.tasks[number], len(self.root.bounds)
        needs = [
            [
                _composed(index, ranges[reader], loops).over_all_of(whole, self.root.bounds)
                for index in indices
            ]
            for (reader, use), indices in self.relations.items()
            if self.makers[use.buffer][0] == number
        ]
        found = []
        for loop, needed in enumerate(zip(*needs, strict=True)):
            if len({each.start.strides for each in needed}) > 1:
                return None
            low = min(each.start.offset for each in needed)
            high = max(each.start.offset + each.extent for each in needed)
            extent = task.bounds[loop] if loop in task.reduced else high - low
            found.append(LoopRange(Access(low, needed[0].start.strides), extent))
        return found

    def all_ranges(self) -> dict[int, list[LoopRange]] | None:
        ranges = {len(self.tasks) - 1: self.root_ranges()}
        for number in reversed(range(len(self.tasks) - 1)):
            if (found := self.ranges_of(number, ranges)) is None:
                return None
            ranges[number] = found
        return ranges

    def recomputes(self) -> bool:
        """Whether tiles overlap in what they need of the first task."""
        ranges = (self.all_ranges() or {})[0]
        moving = sorted(loop for each in ranges for loop in each.start.moving())
        long = [loop for loop, bound in enumerate(self.root.bounds) if bound > 1]
        return moving != long or any(each.extent > 1 for each in ranges)


def with_producer(stage: Stage, producer: Stage, users: dict[Buffer, list[Task]]) -> Stage | None:
    """`stage` with the task before it computed inside its tile loops, where that is right."""
    task = producer.root
    if (
        len(producer.tasks) > 1
        or task.segment != stage.root.segment
        or Unit.DMA in (task.unit, stage.root.unit)
    ):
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
            if (
                use.role == "out"
                or indices is None
                or any(s < 0 for i in indices for s in i.strides)
            ):
                return None
            relations[reader + 1, use] = indices
    if len(relations) == len(stage.relations) or overlap(task.reads, stage.root.writes):
        return None
    joined = Stage((task, *stage.tasks), (*producer.arrays, *stage.arrays), relations)
    return joined if joined.all_ranges() else None


def _composed(index: Access, ranges: Sequence[LoopRange], loops: int) -> LoopRange:
    start = index.through([each.start for each in ranges], loops)
    pairs = zip(index.strides, ranges, strict=True)
    return LoopRange(start, 1 + sum(stride * (each.extent - 1) for stride, each in pairs))
