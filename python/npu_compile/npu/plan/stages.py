"""A stage is one nest of tile loops: a task, and the producers that are computed inside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from npu_compile.nest.access import Access, coordinates
from npu_compile.npu.plan.jobs import Array
from npu_compile.npu.plan.tasks import Buffer, Task, Use, overlap
from npu_compile.support.units import Unit

Place = tuple[int, Use]  # a use, and the number of its task in the stage


@dataclass(frozen=True)
class Span:
    """The part of a task's loop that one tile covers."""

    start: Access  # over the starts of the stage's tiles
    extent: int  # when every tile is one element long

    def size(self, tile: Sequence[int]) -> int:
        return self.extent + sum(s * (n - 1) for s, n in zip(self.start.strides, tile, strict=True))

    def over_all_of(self, loops: Sequence[int], bounds: Sequence[int]) -> "Span":
        strides = self.start.strides
        kept = tuple(0 if loop in loops else stride for loop, stride in enumerate(strides))
        extent = self.extent + sum(strides[loop] * (bounds[loop] - 1) for loop in loops)
        return Span(Access(self.start.offset, kept), extent)


@dataclass(frozen=True, eq=False)
class Stage:
    tasks: tuple[Task, ...]  # producers first; the tile loops are those of the last
    arrays: tuple[Array, ...]
    # For each read of a producer's result: the producer's loops in terms of the reader's.
    relations: dict[Place, tuple[Access, ...]] = field(default_factory=dict)

    @property
    def root(self) -> Task:
        return self.tasks[-1]

    @cached_property
    def places(self) -> list[Place]:
        return [(number, use) for number, task in enumerate(self.tasks) for use in task.uses]

    @cached_property
    def makers(self) -> dict[Buffer, Place]:
        """The buffers that exist only a tile at a time, and who writes them."""
        last = len(self.tasks) - 1
        return {use.buffer: (n, use) for n, use in self.places if use.role == "out" and n < last}

    def root_spans(self) -> list[Span]:
        loops = len(self.root.bounds)
        return [Span(Access.index(loop, loops), 1) for loop in range(loops)]

    def spans_of(
        self, number: int, spans: dict[int, list[Span]], whole: Sequence[int] = ()
    ) -> list[Span] | None:
        """What task `number` computes for its readers' `spans` and all of the `whole` loops."""
        task, loops = self.tasks[number], len(self.root.bounds)
        needs = [
            [
                _composed(index, spans[reader], loops).over_all_of(whole, self.root.bounds)
                for index in indices
            ]
            for (reader, use), indices in self.relations.items()
            if self.makers[use.buffer][0] == number
        ]
        found = []
        for loop, needed in enumerate(zip(*needs, strict=True)):
            if len({span.start.strides for span in needed}) > 1:
                return None
            low = min(span.start.offset for span in needed)
            high = max(span.start.offset + span.extent for span in needed)
            extent = task.bounds[loop] if loop in task.reduced else high - low
            found.append(Span(Access(low, needed[0].start.strides), extent))
        return found

    def all_spans(self) -> dict[int, list[Span]] | None:
        spans = {len(self.tasks) - 1: self.root_spans()}
        for number in reversed(range(len(self.tasks) - 1)):
            if (found := self.spans_of(number, spans)) is None:
                return None
            spans[number] = found
        return spans

    def recomputes(self) -> bool:
        """Whether tiles overlap in what they need of the first task."""
        spans = (self.all_spans() or {})[0]
        moving = sorted(loop for span in spans for loop in span.start.moving())
        long = [loop for loop, bound in enumerate(self.root.bounds) if bound > 1]
        return moving != long or any(span.extent > 1 for span in spans)


def with_producer(stage: Stage, producer: Stage, users: dict[Buffer, list[Task]]) -> Stage | None:
    """`stage` with the task before it computed inside its tile loops, where that is right."""
    task = producer.root
    if (
        len(producer.tasks) > 1
        or task.run != stage.root.run
        or Unit.DMA in (task.unit, stage.root.unit)
    ):
        return None
    relations = {(n + 1, use): indices for (n, use), indices in stage.relations.items()}
    for written in task.writes:
        inside = all(user is task or user in stage.tasks for user in users[written.buffer])
        uses = [(n, use) for n, use in stage.places if use.buffer is written.buffer]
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
    return joined if joined.all_spans() else None


def _composed(index: Access, spans: Sequence[Span], loops: int) -> Span:
    start = index.through([span.start for span in spans], loops)
    pairs = zip(index.strides, spans, strict=True)
    return Span(start, 1 + sum(stride * (span.extent - 1) for stride, span in pairs))
