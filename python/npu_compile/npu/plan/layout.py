"""Where each operand of a stage is while a tile is computed, given a choice of tiles."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

from npu_compile.nest.access import Access, coordinates
from npu_compile.npu.plan.job_cost import bank_conflicts, ceil_div
from npu_compile.npu.plan.jobs import Array, port_of
from npu_compile.npu.plan.stages import LoopRange, Stage, StageUse
from npu_compile.npu.plan.tasks import Buffer, Task, Use
from npu_compile.npu.plan.tile_box import TileBox
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

Label = tuple[str, str]  # an operation and one of its operands
Residents = Mapping[Buffer, int]  # the buffers that stay in the scratchpad: elements added to a row


@dataclass(frozen=True)
class Buffering:
    """How an operand's tiles are held in the scratchpad. None leaves it to the planner."""

    buffers: int | None = None
    reuse: bool = False  # keep the tiles for the outer loops that the operand stands still on
    transpose: bool = False  # the DMA makes it contiguous along the array's columns
    padding: int | None = None  # bytes added to the pitch of the array's rows


@dataclass(frozen=True)
class Tiling:
    tile: tuple[int, ...]
    order: tuple[int, ...]  # of the tile loops, outermost first
    buffers: int = 2
    buffering: frozenset[tuple[Label, Buffering]] = frozenset()
    compute_at: tuple[tuple[int, int], ...] = ()  # (producer, loop)


@dataclass(frozen=True, eq=False)
class TileRing:
    """Room in the scratchpad for the tiles of an operand."""

    label: Label
    role: Literal["in", "out", "local"]
    buffer: Buffer
    task: int
    box: TileBox
    origin: Access  # in the buffer, over the tiles' starts
    layout: Access  # of the footprint within a slot
    size: int  # elements of a slot
    level: int  # the number of tile loops around its transfer
    counted: tuple[int, ...]  # the tile loops whose steps go round the slots
    slots: int
    buffering: Buffering

    @property
    def bytes(self) -> int:
        return self.slots * self.size * self.buffer.item


@dataclass(frozen=True)
class Stream:
    """Where a stream runs: in a buffer that is used as it lies, or in the current slot."""

    where: Buffer | TileRing
    origin: Access  # over the tiles' starts
    strides: tuple[int, ...]  # over the task's loops


@dataclass(eq=False)
class Layout:
    stage: Stage
    tiling: Tiling
    residents: Residents
    npu: Npu
    ranges: dict[int, list[LoopRange]] = field(default_factory=dict)
    levels: dict[int, int] = field(default_factory=dict)  # the tile loops around each task
    rings: list[TileRing] = field(default_factory=list)
    placed: dict[StageUse, Stream] = field(default_factory=dict)
    partials: dict[Buffer, Stream] = field(default_factory=dict)

    def __post_init__(self) -> None:
        stage, tiling = self.stage, self.tiling
        self.bounds = stage.root.bounds
        self.loops = [n for n in tiling.order if tiling.tile[n] < self.bounds[n]]
        self.trips = [ceil_div(*both) for both in zip(self.bounds, tiling.tile, strict=True)]
        self._asked = dict(tiling.buffering)
        self._find_ranges()
        staged = defaultdict(list)
        for number, use in stage.uses:
            if use.buffer in stage.makers:
                if use.role == "out":
                    self._place_local(number, use)
            elif self._is_staged(stage.tasks[number], use):
                origin = self._origin(number, use.access)
                walk = tuple(zip(use.access.strides, self.sizes(number), strict=True))
                key = (use.buffer, origin.strides, walk, use if use.role == "out" else None)
                staged[key].append((number, use))
            else:
                access = (
                    padded_access(use, stage.tasks[number].bounds, self.residents) or use.access
                )
                self.placed[number, use] = Stream(
                    use.buffer, self._origin(number, access), access.strides
                )
        for places in staged.values():
            for sharing in self._sharing(places):
                self._place_staged(sharing)
        if any(loop in stage.root.reduced for loop in self.loops):
            self._place_partials()

    @property
    def bytes(self) -> int:
        return sum(ring.bytes for ring in self.rings)

    def sizes(self, number: int, tile: Sequence[int] | None = None) -> tuple[int, ...]:
        return tuple(each.size(tile or self.tiling.tile) for each in self.ranges[number])

    def streams(self, number: int, variant: Task) -> list[Stream]:
        """For each use of `phase`, which is task `number` or one of its phases."""
        return [self.partials.get(use.buffer) or self.placed[number, use] for use in variant.uses]

    def _find_ranges(self) -> None:
        last, order = len(self.stage.tasks) - 1, self.tiling.order
        self.ranges[last], self.levels[last] = self.stage.root_ranges(), len(self.loops)
        pinned = dict(self.tiling.compute_at)
        for number in reversed(range(last)):
            whole = order[order.index(pinned[number]) + 1 :] if number in pinned else ()
            self.ranges[number] = self.stage.ranges_of(number, self.ranges, whole) or []
            self.levels[number] = self._level([each.start for each in self.ranges[number]])

    def _level(self, starts: Sequence[Access]) -> int:
        moving = [
            n + 1 for n, loop in enumerate(self.loops) if any(s.strides[loop] for s in starts)
        ]
        return max(moving, default=0)

    def _origin(self, number: int, access: Access) -> Access:
        return access.through([each.start for each in self.ranges[number]], len(self.bounds))

    def _is_staged(self, task: Task, use: Use) -> bool:
        """The DMA needs one end of a copy on chip; an engine needs everything there."""
        if task.unit != Unit.DMA:
            return not is_on_chip(use.buffer, self.residents)
        return use is task.uses[0] and not any(
            is_on_chip(u.buffer, self.residents) for u in task.uses
        )

    def _sharing(self, places: list[StageUse]) -> list[list[StageUse]]:
        """Reads that differ by an offset share a box, if that is smaller and inside the buffer."""
        number, use = places[0]
        offsets = [self._origin(n, u.access).offset for n, u in places]
        if len(set(offsets)) == 1:
            return [places]
        sizes = self.sizes(number)
        box = TileBox.of(use.access.strides, sizes, offsets)
        alone = TileBox.of(use.access.strides, sizes, offsets[:1]).volume(sizes)
        lows, counts = box.bounds(self.sizes(number, self.bounds))
        start = offsets[0] + Access(0, box.strides).through([Access(n, ()) for n in lows], 0).offset
        inside = start >= 0 and Access(start, box.strides).span(counts)[1] < use.buffer.size
        if inside and box.volume(sizes) < alone * len(set(offsets)):
            return [places]
        return [
            [place for place, own in zip(places, offsets, strict=True) if own == offset]
            for offset in dict.fromkeys(offsets)
        ]

    def _place_staged(self, places: list[StageUse]) -> None:
        number, use = places[0]
        offsets = [self._origin(n, u.access).offset for n, u in places]
        box = TileBox.of(use.access.strides, self.sizes(number), offsets)
        origin = self._origin(number, use.access)
        role: Literal["in", "out"] = "out" if use.role == "out" else "in"
        ring = self._hold(places[0], role, box, origin, self._level([origin]), places[0])
        for which, place in enumerate(places):
            access = box.access(which, ring.layout)
            self.placed[place] = Stream(
                ring, Access.fixed(access.offset, len(self.bounds)), access.strides
            )

    def _place_local(self, number: int, use: Use) -> None:
        loops = len(self.bounds)
        readers = [place for place in self.stage.relations if place[1].buffer is use.buffer]
        box = TileBox.of(use.access.strides, self.sizes(number), [0])
        origin = self._origin(number, use.access)
        ring = self._hold((number, use), "local", box, origin, self.levels[number], readers[0])
        inner = box.access(0, ring.layout)
        self.placed[number, use] = Stream(ring, Access.fixed(inner.offset, loops), inner.strides)
        corner = self._origin(number, Access(0, inner.strides))
        for reader, read in readers:
            access = inner.through(self.stage.relations[reader, read], len(self.ranges[reader]))
            start = Access(0, (1, -1)).through([self._origin(reader, access), corner], loops)
            self.placed[reader, read] = Stream(ring, start, access.strides)

    def _place_partials(self) -> None:
        """A reduction's tiles accumulate in its result, or beside it if that is handed over."""
        root, last = self.stage.root, len(self.stage.tasks) - 1
        if len(root.parts) == 1:
            for partial, use in zip(root.partials, root.writes, strict=True):
                self.partials[partial] = self.placed[last, use]
            return
        (use,) = root.variants[True, False].writes
        box = TileBox.of(use.access.strides, self.sizes(last), [0])
        ring = self._hold((last, use), "local", box, use.access, 0, (last, use))
        access = box.access(0, ring.layout)
        self.partials[use.buffer] = Stream(
            ring, Access.fixed(access.offset, len(self.bounds)), access.strides
        )

    def _hold(
        self,
        place: StageUse,
        role: Literal["in", "out", "local"],
        box: TileBox,
        origin: Access,
        level: int,
        reader: StageUse,
    ) -> TileRing:
        number, use = place
        task, array = self.stage.tasks[number], self.stage.arrays[number]
        label = task.label(use)
        asked = self._asked.get(label, Buffering())
        order = list(range(len(box.strides)))
        if use.buffer.data is not None or asked.transpose:
            order = packed_order(task, use, array, box, self.npu)
        rows, port = self._rows(place, reader, box)
        lows, counts = box.bounds(self.sizes(number))
        pitches, size, padding = [0] * len(counts), 1, asked.padding or 0
        for dim in order:
            if dim == rows[0] and size > 1:
                if asked.padding is None:
                    padding = best_padding(
                        [(*port, rows[1], size)], size, use.buffer.item, self.npu
                    )
                    padding *= use.buffer.item
                size += ceil_div(padding, use.buffer.item)
            pitches[dim], size = size, size * counts[dim]
        word = self.npu.scratchpad.word_bytes // use.buffer.item
        outer = self.loops[:level]
        moving = [loop for loop in outer if origin.strides[loop]]
        reuse = asked.reuse and role == "in" and moving != outer
        alone = role == "local" and len({t.unit for t in self.stage.tasks}) == 1
        buffers = asked.buffers or (1 if alone else self.tiling.buffers)
        kept = 1
        if reuse:
            first_still = next(n for n, loop in enumerate(outer) if loop not in moving)
            kept = prod(self.trips[loop] for loop in outer[first_still:] if loop in moving)
        counted = tuple(moving if reuse else outer)
        buffers = min(buffers, prod(self.trips[loop] for loop in counted) // kept)
        start = -sum(pitch * low for pitch, low in zip(pitches, lows, strict=True))
        ring = TileRing(
            label, role, use.buffer, number, box, origin, Access(start, tuple(pitches)),
            ceil_div(size, word) * word, level, counted, buffers * kept,
            replace(asked, buffers=buffers, reuse=reuse, padding=padding),
        )  # fmt: skip
        self.rings.append(ring)
        return ring

    def _rows(
        self, place: StageUse, reader: StageUse, box: TileBox
    ) -> tuple[tuple[int, int], list[int]]:
        """The dimension and step on which the reader's rows lie; their number, and its taps."""
        number, use = reader
        loop, *port = row_loop(self.stage.tasks[number], use, self.stage.arrays[number], self.npu)
        if loop is None:
            return (-1, 0), port
        if reader == place:
            return box.steps[loop], port
        steps = [index.strides[loop] for index in self.stage.relations[reader]]
        own = next((n for n, step in enumerate(steps) if step), 0)
        return (box.steps[own][0], steps[own]), port


def is_on_chip(buffer: Buffer, residents: Residents) -> bool:
    return buffer.given_on_chip or buffer in residents


def padded_access(use: Use, bounds: Sequence[int], residents: Residents) -> Access | None:
    """The access with the buffer's rows padded; None if one of its loops runs across rows."""
    row, padding = use.buffer.row, residents.get(use.buffer, 0)
    if not padding:
        return use.access
    shape = (use.buffer.size // row, row)
    indices = coordinates(use.access, bounds, Access.row_major(shape), shape)
    return Access(0, (row + padding, 1)).through(indices, len(bounds)) if indices else None


def row_loop(task: Task, use: Use, array: Array, npu: Npu) -> tuple[int | None, int, int]:
    """The loop that gives each of a streamer's rows its address, how many rows, and its taps."""
    port = port_of(task, use, array, npu)
    rows, columns = array.loop(port.row_axis), array.loop(port.column_axis)
    along_rows = rows is not None and use.access.strides[rows] == 1
    if port.transposes and along_rows and use.buffer.data is None:
        return columns, port.columns, port.taps
    folds = port.row_axis == "rows" and rows is not None and task.bounds[rows] % port.rows
    count = port.rows * (2 if folds else 1)  # a fold skips rows, so it reaches further
    return rows, count, port.taps


def packed_order(task: Task, use: Use, array: Array, box: TileBox, npu: Npu) -> list[int]:
    """Dimensions from the finest: the streamer's columns, then reductions as a job runs them."""
    columns = array.loop(port_of(task, use, array, npu).column_axis)
    loops = [] if columns is None else [columns]
    if task.unit == Unit.MATRIX:
        loops += sorted(task.reduced, reverse=True)
    first = [box.steps[loop][0] for loop in loops if box.steps[loop][1]]
    return list(dict.fromkeys([*first, *range(len(box.strides))]))


def best_padding(readers: Sequence[tuple[int, ...]], row: int, item: int, npu: Npu) -> int:
    """Elements to add to a `row`. A reader is (its rows, taps, rows between, elements read)."""
    word = npu.scratchpad.word_bytes
    aligned = -row * item % word

    def conflicts(padding: int) -> float:
        pitch = row * item + padding
        return sum(
            bank_conflicts(n, step * pitch, min(run * item, word), taps, word)
            for n, taps, step, run in readers
        )

    return min((0, aligned, aligned + word, aligned + 2 * word), key=conflicts) // item
