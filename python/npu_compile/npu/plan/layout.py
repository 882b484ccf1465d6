"""Where each operand of a stage is while a tile is computed, given a choice of tiles."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

from npu_compile.nest.access import Access, coordinates
from npu_compile.npu.plan.footprint import Footprint
from npu_compile.npu.plan.job_cost import bank_conflicts, ceil_div
from npu_compile.npu.plan.jobs import Array, port_of
from npu_compile.npu.plan.stages import Place, Span, Stage
from npu_compile.npu.plan.tasks import Buffer, Task, Use
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

Label = tuple[str, str]  # an operation and one of its operands
Homes = Mapping[Buffer, int]  # the buffers that stay in the scratchpad: elements added to a row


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
class Held:
    """Room in the scratchpad for the tiles of an operand."""

    label: Label
    role: Literal["in", "out", "local"]
    buffer: Buffer
    task: int
    footprint: Footprint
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
class Placed:
    """Where a stream runs: in a buffer that is used as it lies, or in the current slot."""

    where: Buffer | Held
    origin: Access  # over the tiles' starts
    strides: tuple[int, ...]  # over the task's loops


@dataclass(eq=False)
class Layout:
    stage: Stage
    tiling: Tiling
    homes: Homes
    npu: Npu
    spans: dict[int, list[Span]] = field(default_factory=dict)
    levels: dict[int, int] = field(default_factory=dict)  # the tile loops around each task
    held: list[Held] = field(default_factory=list)
    placed: dict[Place, Placed] = field(default_factory=dict)
    partials: dict[Buffer, Placed] = field(default_factory=dict)

    def __post_init__(self) -> None:
        stage, tiling = self.stage, self.tiling
        self.bounds = stage.root.bounds
        self.loops = [n for n in tiling.order if tiling.tile[n] < self.bounds[n]]
        self.trips = [ceil_div(*both) for both in zip(self.bounds, tiling.tile, strict=True)]
        self._asked = dict(tiling.buffering)
        self._find_spans()
        staged = defaultdict(list)
        for number, use in stage.places:
            if use.buffer in stage.makers:
                if use.role == "out":
                    self._place_local(number, use)
            elif self._is_staged(stage.tasks[number], use):
                origin = self._origin(number, use.access)
                walk = tuple(zip(use.access.strides, self.sizes(number), strict=True))
                key = (use.buffer, origin.strides, walk, use if use.role == "out" else None)
                staged[key].append((number, use))
            else:
                access = in_home(use, stage.tasks[number].bounds, self.homes) or use.access
                self.placed[number, use] = Placed(
                    use.buffer, self._origin(number, access), access.strides
                )
        for places in staged.values():
            for sharing in self._sharing(places):
                self._place_staged(sharing)
        if any(loop in stage.root.reduced for loop in self.loops):
            self._place_partials()

    @property
    def bytes(self) -> int:
        return sum(held.bytes for held in self.held)

    def sizes(self, number: int, tile: Sequence[int] | None = None) -> tuple[int, ...]:
        return tuple(span.size(tile or self.tiling.tile) for span in self.spans[number])

    def streams(self, number: int, phase: Task) -> list[Placed]:
        """For each use of `phase`, which is task `number` or one of its phases."""
        return [self.partials.get(use.buffer) or self.placed[number, use] for use in phase.uses]

    def _find_spans(self) -> None:
        last, order = len(self.stage.tasks) - 1, self.tiling.order
        self.spans[last], self.levels[last] = self.stage.root_spans(), len(self.loops)
        pinned = dict(self.tiling.compute_at)
        for number in reversed(range(last)):
            whole = order[order.index(pinned[number]) + 1 :] if number in pinned else ()
            self.spans[number] = self.stage.spans_of(number, self.spans, whole) or []
            self.levels[number] = self._level([span.start for span in self.spans[number]])

    def _level(self, starts: Sequence[Access]) -> int:
        moving = [
            n + 1 for n, loop in enumerate(self.loops) if any(s.strides[loop] for s in starts)
        ]
        return max(moving, default=0)

    def _origin(self, number: int, access: Access) -> Access:
        return access.through([span.start for span in self.spans[number]], len(self.bounds))

    def _is_staged(self, task: Task, use: Use) -> bool:
        """The DMA needs one end of a copy on chip; an engine needs everything there."""
        if task.unit != Unit.DMA:
            return not is_on_chip(use.buffer, self.homes)
        return use is task.uses[0] and not any(is_on_chip(u.buffer, self.homes) for u in task.uses)

    def _sharing(self, places: list[Place]) -> list[list[Place]]:
        """Reads that differ by an offset share a box, if that is smaller and inside the buffer."""
        number, use = places[0]
        offsets = [self._origin(n, u.access).offset for n, u in places]
        if len(set(offsets)) == 1:
            return [places]
        sizes = self.sizes(number)
        box = Footprint.of(use.access.strides, sizes, offsets)
        alone = Footprint.of(use.access.strides, sizes, offsets[:1]).volume(sizes)
        lows, counts = box.box(self.sizes(number, self.bounds))
        start = offsets[0] + Access(0, box.strides).through([Access(n, ()) for n in lows], 0).offset
        inside = start >= 0 and Access(start, box.strides).span(counts)[1] < use.buffer.size
        if inside and box.volume(sizes) < alone * len(set(offsets)):
            return [places]
        return [
            [place for place, own in zip(places, offsets, strict=True) if own == offset]
            for offset in dict.fromkeys(offsets)
        ]

    def _place_staged(self, places: list[Place]) -> None:
        number, use = places[0]
        offsets = [self._origin(n, u.access).offset for n, u in places]
        footprint = Footprint.of(use.access.strides, self.sizes(number), offsets)
        origin = self._origin(number, use.access)
        role: Literal["in", "out"] = "out" if use.role == "out" else "in"
        held = self._hold(places[0], role, footprint, origin, self._level([origin]), places[0])
        for which, place in enumerate(places):
            access = footprint.access(which, held.layout)
            self.placed[place] = Placed(
                held, Access.fixed(access.offset, len(self.bounds)), access.strides
            )

    def _place_local(self, number: int, use: Use) -> None:
        loops = len(self.bounds)
        readers = [place for place in self.stage.relations if place[1].buffer is use.buffer]
        footprint = Footprint.of(use.access.strides, self.sizes(number), [0])
        origin = self._origin(number, use.access)
        held = self._hold(
            (number, use), "local", footprint, origin, self.levels[number], readers[0]
        )
        inner = footprint.access(0, held.layout)
        self.placed[number, use] = Placed(held, Access.fixed(inner.offset, loops), inner.strides)
        corner = self._origin(number, Access(0, inner.strides))
        for reader, read in readers:
            access = inner.through(self.stage.relations[reader, read], len(self.spans[reader]))
            start = Access(0, (1, -1)).through([self._origin(reader, access), corner], loops)
            self.placed[reader, read] = Placed(held, start, access.strides)

    def _place_partials(self) -> None:
        """A reduction's tiles accumulate in its result, or beside it if that is handed over."""
        root, last = self.stage.root, len(self.stage.tasks) - 1
        if len(root.parts) == 1:
            for partial, use in zip(root.partials, root.writes, strict=True):
                self.partials[partial] = self.placed[last, use]
            return
        (use,) = root.phases[True, False].writes
        footprint = Footprint.of(use.access.strides, self.sizes(last), [0])
        held = self._hold((last, use), "local", footprint, use.access, 0, (last, use))
        access = footprint.access(0, held.layout)
        self.partials[use.buffer] = Placed(
            held, Access.fixed(access.offset, len(self.bounds)), access.strides
        )

    def _hold(
        self,
        place: Place,
        role: Literal["in", "out", "local"],
        footprint: Footprint,
        origin: Access,
        level: int,
        reader: Place,
    ) -> Held:
        number, use = place
        task, array = self.stage.tasks[number], self.stage.arrays[number]
        label = task.label(use)
        asked = self._asked.get(label, Buffering())
        order = list(range(len(footprint.strides)))
        if use.buffer.data is not None or asked.transpose:
            order = packed_order(task, use, array, footprint, self.npu)
        rows, port = self._rows(place, reader, footprint)
        lows, counts = footprint.box(self.sizes(number))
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
        held = Held(
            label, role, use.buffer, number, footprint, origin, Access(start, tuple(pitches)),
            ceil_div(size, word) * word, level, counted, buffers * kept,
            replace(asked, buffers=buffers, reuse=reuse, padding=padding),
        )  # fmt: skip
        self.held.append(held)
        return held

    def _rows(
        self, place: Place, reader: Place, footprint: Footprint
    ) -> tuple[tuple[int, int], list[int]]:
        """The dimension and step on which the reader's rows lie; their number, and its taps."""
        number, use = reader
        loop, *port = row_loop(self.stage.tasks[number], use, self.stage.arrays[number], self.npu)
        if loop is None:
            return (-1, 0), port
        if reader == place:
            return footprint.steps[loop], port
        steps = [index.strides[loop] for index in self.stage.relations[reader]]
        own = next((n for n, step in enumerate(steps) if step), 0)
        return (footprint.steps[own][0], steps[own]), port


def is_on_chip(buffer: Buffer, homes: Homes) -> bool:
    return buffer.given_on_chip or buffer in homes


def in_home(use: Use, bounds: Sequence[int], homes: Homes) -> Access | None:
    """The access with the buffer's rows padded; None if one of its loops runs across rows."""
    row, padding = use.buffer.row, homes.get(use.buffer, 0)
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


def packed_order(task: Task, use: Use, array: Array, footprint: Footprint, npu: Npu) -> list[int]:
    """Dimensions from the finest: the streamer's columns, then reductions as a job runs them."""
    columns = array.loop(port_of(task, use, array, npu).column_axis)
    loops = [] if columns is None else [columns]
    if task.unit == Unit.MATRIX:
        loops += sorted(task.reduced, reverse=True)
    first = [footprint.steps[loop][0] for loop in loops if footprint.steps[loop][1]]
    return list(dict.fromkeys([*first, *range(len(footprint.strides))]))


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
