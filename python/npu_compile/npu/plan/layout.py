"""Where each operand of a stage is while a tile is computed, given a choice of tiles."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import dropwhile
from math import prod
from typing import Any, Concatenate, ParamSpec, TypeVar

from npu_compile.lowering.packing import aligned
from npu_compile.nest.access import Access, coordinates
from npu_compile.npu.plan.banks import Rows, best_padding, rows_of
from npu_compile.npu.plan.job_cost import ceil_div
from npu_compile.npu.plan.jobs import Array, port_of
from npu_compile.npu.plan.lines import Line, Part, Slide
from npu_compile.npu.plan.rings import RingRole, Stream, TileRing
from npu_compile.npu.plan.stages import LoopRange, Stage, StageUse
from npu_compile.npu.plan.tasks import Buffer, Task, Use
from npu_compile.npu.plan.tile_box import TileBox, dot
from npu_compile.npu.plan.tiling import Buffering, Tiling
from npu_compile.npu.schedule import MOST_BUFFERS
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

# The buffers that stay in the scratchpad whole, each with the elements that pad one of its rows.
Residents = Mapping[Buffer, int]
LINE_TILES = 4  # A line buffer starts out so many times as long as a tile and its halo.
P = ParamSpec("P")
T = TypeVar("T")


def _for_all_tilings(
    method: Callable[Concatenate["Layout", P], T],
) -> Callable[Concatenate["Layout", P], T]:
    """Caches a method that reads nothing of the tiles or the residents but its arguments."""

    def cached(self: "Layout", /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (method, args, *kwargs.items())
        found: T | None = self.known.get(key)
        if found is None:
            found = self.known[key] = method(self, *args, **kwargs)
        return found

    return cached


class Layout:
    """The rings and streams that follow from a tiling. A `number` is a task's index."""

    def __init__(self, stage: Stage, tiling: Tiling, residents: Residents, npu: Npu) -> None:
        self.stage, self.tiling, self.residents, self.npu = stage, tiling, residents, npu
        self.bounds, order = stage.root.bounds, tiling.order
        # The tile loops are the loops that have more than one tile.
        self.loops = [n for n in order if tiling.tile[n] < self.bounds[n]]
        self.trips = [ceil_div(*both) for both in zip(self.bounds, tiling.tile, strict=True)]
        whole = tuple((n, order[order.index(at) + 1 :]) for n, at in tiling.compute_at)
        self.known = stage.known.setdefault(whole, {})
        self.ranges = ranges = self._ranges(whole)
        # This many tile loops surround each task.
        self.levels = [self._level([r.start for r in ranges[n]]) for n in range(len(ranges))]
        self.asked = dict(tiling.buffering)
        self.rings: list[TileRing] = []
        self.placed: dict[StageUse, Stream] = {}
        self.partials: dict[Buffer, Stream] = {}
        self._place_uses()
        if any(loop in stage.root.reduced for loop in self.loops):
            self._place_partials()
        self.bytes = sum(ring.bytes for ring in self.rings)

    @_for_all_tilings
    def _ranges(self, whole: tuple[tuple[int, tuple[int, ...]], ...]) -> dict[int, list[LoopRange]]:
        ranges = self.stage.ranges(dict(whole))
        assert ranges is not None, "`with_producer` makes only stages that have them"
        return ranges

    @property
    def ahead(self) -> tuple[int, ...]:
        """These tasks are queued a tile early. All that they share with the rest has two slots."""
        if not self.stage.leading:
            return ()
        inner = len(self.loops)
        early = tuple(n for n in self.stage.leading if self.levels[n] == inner)
        late = [n for n in range(len(self.stage.tasks)) if n not in early]
        shared = self.rings_of(early) & self.rings_of(late)
        return early if inner and all(r.slots > 1 for r in shared if r.level == inner) else ()

    @property
    def unfinished(self) -> tuple[int, ...]:
        """The parallel tile loops inside a reduced one. All their tiles hold sums at once."""
        reduced = self.stage.root.reduced
        inner = dropwhile(lambda loop: loop not in reduced, self.loops)
        return tuple(loop for loop in inner if loop not in reduced)

    def rings_of(self, tasks: Sequence[int]) -> set[TileRing]:
        places = (stream.where for (n, _), stream in self.placed.items() if n in tasks)
        return {where for where in places if isinstance(where, TileRing)}

    def sizes(self, number: int, tile: Sequence[int] | None = None) -> tuple[int, ...]:
        """The bounds of a task's loops within a tile, which is a full one by default."""
        tile = tuple(tile or self.tiling.tile)
        return tile if number == len(self.ranges) - 1 else self._producers_sizes(number, tile)

    @_for_all_tilings
    def _producers_sizes(self, number: int, tile: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(each.size(tile) for each in self.ranges[number])

    def streams(self, number: int, variant: Task) -> list[Stream]:
        """One for each use of `variant`, which is task `number` or one of its variants."""
        return [self.partials.get(use.buffer) or self.placed[number, use] for use in variant.uses]

    def corners(
        self, ring: TileRing, tile: Sequence[int], part: Part = "whole"
    ) -> tuple[int, int, list[int]]:
        """A box's start in its slot, its start in the buffer (in tile 0), and its extents."""
        lows, extents = ring.box.bounds(self.sizes(ring.task, tile))
        if ring.line and part == "new":
            # A short tile of another loop, such as a window's last taps, has a shorter halo.
            loop, dim, advance = ring.line.slide.loop, ring.line.slide.dim, ring.line.slide.advance
            halo = max(0, extents[dim] - advance // self.tiling.tile[loop] * tile[loop])
            lows[dim] += halo
            extents[dim] -= halo
        in_slot = ring.layout.offset + dot(ring.layout.strides, lows)
        return in_slot, ring.origin.offset + dot(ring.box.strides, lows), extents

    def slides(self, ring: TileRing) -> list[Slide]:
        """The tile loops along which the ring's tiles overlap."""
        use = next(use for (_, use), stream in self.placed.items() if stream.where is ring)
        offsets, found = [dot(ring.box.strides, shift) for shift in ring.box.shifts], []
        for loop in (loop for loop in self.loops if ring.origin.strides[loop] > 0):
            box = TileBox.of(use.access.strides, self._shaping_sizes(ring.task, loop), offsets)
            found.append(self._slide(ring.task, box, ring.origin, loop))
        return list(filter(None, found))

    def _slide(self, number: int, box: TileBox, origin: Access, loop: int) -> Slide | None:
        sizes = partial(self.sizes, number)
        return Slide.of(box, sizes, self.tiling.tile, loop, origin.strides[loop])

    def _asked(self, number: int, use: Use) -> Buffering:
        return self.asked.get(self.stage.tasks[number].label(use)) or Buffering()

    def _shaping_sizes(self, number: int, loop: int | None) -> tuple[int, ...]:
        """A box that slides along `loop` has a dimension for that, even in a tile of one step."""
        if loop is None:
            return self.sizes(number)
        return self.sizes(number, [max(n, 1 + (k == loop)) for k, n in enumerate(self.tiling.tile)])

    def _level(self, starts: Sequence[Access]) -> int:
        """How many tile loops there are down to the innermost that moves any of `starts`."""
        for level in range(len(self.loops), 0, -1):
            for start in starts:
                if start.strides[self.loops[level - 1]]:
                    return level
        return 0

    def _first(self, number: int, use: Use) -> Access:
        origin = self.origin(number, use.access)
        return Access.fixed(origin.offset, len(self.bounds)) if use.buffer.repeats else origin

    def origin(self, number: int, access: Access) -> Access:
        """Maps a tile's start to the first element of a task's access."""
        return access if number == len(self.ranges) - 1 else self._producers_origin(number, access)

    @_for_all_tilings
    def _producers_origin(self, number: int, access: Access) -> Access:
        return access.through([each.start for each in self.ranges[number]], len(self.bounds))

    def _place_uses(self) -> None:
        alike = defaultdict(list)  # Reads that differ only by an offset may share a ring.
        for number, use in self.stage.uses:
            task = self.stage.tasks[number]
            if use.buffer in self.stage.makers:
                if use.role == "out":
                    self._place_local(number, use)
            elif self._needs_a_ring(task, use):
                origin = self._first(number, use)
                walk = tuple(zip(use.access.strides, self.sizes(number), strict=True))
                key = (use.buffer, origin.strides, walk, use if use.role == "out" else None)
                alike[key].append((number, use))
            else:
                padding = self.residents.get(use.buffer, 0)
                self.placed[number, use] = self._in_place(number, use, padding)
        for uses in alike.values():
            self._place_transferred(uses)

    @_for_all_tilings
    def _in_place(self, number: int, use: Use, padding: int) -> Stream:
        bounds = self.stage.tasks[number].bounds
        access = padded_access(use, bounds, {use.buffer: padding}) or use.access
        return Stream(use.buffer, self.origin(number, access), access.strides)

    def _needs_a_ring(self, task: Task, use: Use) -> bool:
        """The DMA needs one end of a copy on chip, and an engine needs everything there."""
        if task.unit != Unit.DMA:
            return not is_on_chip(use.buffer, self.residents)
        if task.main.picks:  # A gather reads its table where it lies.
            return use is not task.uses[0] and not is_on_chip(use.buffer, self.residents)
        on_chip = any(is_on_chip(each.buffer, self.residents) for each in task.uses)
        return use is task.uses[0] and not on_chip

    def _place_transferred(self, uses: list[StageUse]) -> None:
        """Gives `uses` one ring if they can share a box, or else a ring for each offset."""
        number, use = uses[0]
        offsets = [self.origin(n, each.access).offset for n, each in uses]
        if len(set(offsets)) > 1 and not self._can_share_a_box(number, use, offsets):
            for offset in dict.fromkeys(offsets):
                self._place_transferred([u for u, own in zip(uses, offsets) if own == offset])
            return
        level = self._level([self._first(number, use)])
        ring = self._add_ring(uses[0], "out" if use.role == "out" else "in", level, offsets)
        self.placed |= {each: ring.stream(which) for which, each in enumerate(uses)}

    def _can_share_a_box(self, number: int, use: Use, offsets: list[int]) -> bool:
        """One box must be smaller than separate ones, and its corners must lie in the buffer."""
        sizes = self.sizes(number)
        shaping = self._shaping_sizes(number, self._asked(number, use).reuse_at)
        box = TileBox.of(use.access.strides, shaping, offsets)
        alone = TileBox.of(use.access.strides, sizes, offsets[:1]).volume(sizes)
        lows, extents = box.bounds(self.sizes(number, self.bounds))
        low, high = Access(offsets[0] + dot(box.strides, lows), box.strides).span(extents)
        inside = low >= 0 and high < use.buffer.size
        return inside and box.volume(sizes) < alone * len(set(offsets))

    def _place_local(self, number: int, use: Use) -> None:
        """A producer writes a tile into a slot, and each reader finds its part of it there."""
        readers = [each for each in self.stage.relations if each[1].buffer is use.buffer]
        ring = self._add_ring((number, use), "local", self.levels[number], reader=readers[0])
        written = self.placed[number, use] = ring.stream()
        whole = Access(written.origin.offset, written.strides)
        for reader in readers:
            self.placed[reader] = Stream(ring, *self._part_read(number, whole, reader))

    @_for_all_tilings
    def _part_read(
        self, number: int, whole: Access, reader: StageUse
    ) -> tuple[Access, tuple[int, ...]]:
        # If one slot held the whole result, the current tile would start at `corner`.
        corner = self.origin(number, Access(0, whole.strides))
        access = whole.through(self.stage.relations[reader], len(self.ranges[reader[0]]))
        first = self.origin(reader[0], access)
        return Access(0, (1, -1)).through([first, corner], len(self.bounds)), access.strides

    def _place_partials(self) -> None:
        """A reduction's tiles accumulate in its result, or in a ring if that is handed over."""
        root, last = self.stage.root, len(self.stage.tasks) - 1
        if len(root.parts) == 1:
            for sums, use in zip(root.partials, root.writes, strict=True):
                self.partials[sums] = self.placed[last, use]
        else:
            (use,) = root.variants[True, False].writes
            level = len(self.loops) if self.unfinished else 0
            self.partials[use.buffer] = self._add_ring((last, use), "local", level).stream()

    def _add_ring(
        self,
        owner: StageUse,
        role: RingRole,
        level: int,
        offsets: Sequence[int] = (0,),
        reader: StageUse | None = None,
    ) -> TileRing:
        """The rows are padded to suit the streamer of `reader`, by default the owner's own."""
        number, use = owner
        label, origin = self.stage.tasks[number].label(use), self._first(number, use)
        asked, outer = self._asked(number, use), tuple(self.loops[:level])
        sizes = tuple(n if step else 1 for n, step in zip(self.sizes(number), use.access.strides))
        slot = partial(self._slot, owner, reader or owner, sizes, tuple(offsets))
        slides = asked.reuse_at is not None and role == "in" and not use.buffer.is_constant
        slides = slides and not self.stage.root.limits
        shaping = self._shaping_sizes(number, asked.reuse_at) if slides else sizes
        box, layout, size, padding, known = slot(asked.transpose, asked.padding, shaping)
        counted, kept = self._kept(owner, role, asked, outer, origin)
        slide = self._slide(number, box, origin, asked.reuse_at or 0) if slides else None
        # One engine runs its jobs in order, so a second buffer between them would gain nothing.
        units = (self.stage.tasks[n].unit for n, u in self.stage.uses if u.buffer is use.buffer)
        one_engine = role == "local" and len(set(units)) == 1
        wanted = asked.buffers or (1 if one_engine else self.tiling.buffers)
        buffers = min(wanted, prod(self.trips[loop] for loop in counted) // kept)
        slots, line, reuse = buffers * kept, None, asked.reuse and counted != outer
        if slide and slide.loop in outer:
            tiles = asked.buffers or min(MOST_BUFFERS, LINE_TILES * (slide.shared + 1))
            buffers, inside = min(tiles, self.trips[slide.loop]), outer.index(slide.loop) + 1
            turns = tuple(loop for loop in outer[inside:] if origin.strides[loop])
            longer = slide.dim, (buffers - 1) * slide.advance
            _, layout, size, padding, known = slot(asked.transpose, asked.padding, shaping, longer)
            line = Line(slide, buffers, turns, layout.strides[slide.dim] == max(layout.strides))
            counted, slots = (*outer[:inside], *turns), prod(self.trips[loop] for loop in turns)
        at = slide.loop if slide else None, asked.buffer_at
        ring = TileRing(
            label=label,
            role=role,
            buffer=use.buffer,
            task=number,
            box=box,
            origin=origin,
            layout=layout,
            size=size,
            level=level,
            counted=counted,
            slots=slots,
            buffering=Buffering(buffers, reuse, asked.transpose, padding, *at),
            known=known,
            line=line,
        )
        self.rings.append(ring)
        return ring

    def _gaps(self, owner: StageUse) -> int:
        """A shuffle's source is loaded with its gaps, if a beat still has 4 of its elements."""
        task, use = self.stage.tasks[owner[0]], owner[1]
        shuffled = task.unit == Unit.DMA and task.main.nest.is_copy and use.buffer.data is None
        return self.npu.dma.lanes // use.buffer.item if shuffled else 0

    def _kept(
        self,
        owner: StageUse,
        role: RingRole,
        asked: Buffering,
        outer: tuple[int, ...],
        origin: Access,
    ) -> tuple[tuple[int, ...], int]:
        """The loops that move a ring on, and how many tiles each of its buffers holds."""
        root, order = self.stage.root, self.tiling.order
        if role == "in":
            if asked.reuse or asked.buffer_at is None:
                return self._reused(outer, origin) if asked.reuse else (outer, 1)
            around = sum(order.index(loop) <= order.index(asked.buffer_at) for loop in outer)
            moving, kept = self._reused(outer[around:], origin)
            return outer[:around] + moving, kept
        if self.stage.tasks[owner[0]] is not root or not (inner := self.unfinished):
            return outer, 1
        sums = prod(self.trips[loop] for loop in inner)
        if role == "local":
            return inner, sums
        parallel = tuple(loop for loop in outer if loop not in root.reduced)
        return parallel, sums if len(root.parts) == 1 else 1

    def _reused(self, outer: tuple[int, ...], origin: Access) -> tuple[tuple[int, ...], int]:
        """The loops that bring new tiles, and how many tiles must be kept to load each only once.

        In a matmul with the tile loops (i, j), `b[k, j]` moves only in j. Each step of i needs the
        same tiles again, so one is kept for each step of j.
        """
        moving = tuple(loop for loop in outer if origin.strides[loop])
        first_still = next((n for n, loop in enumerate(outer) if loop not in moving), len(outer))
        return moving, prod(self.trips[loop] for loop in outer[first_still:] if loop in moving)

    @_for_all_tilings
    def _slot(
        self,
        owner: StageUse,
        reader: StageUse,
        sizes: tuple[int, ...],
        offsets: tuple[int, ...],
        transpose: bool,
        asked_padding: int | None,
        shaping: tuple[int, ...],
        longer: tuple[int, int] | None = None,
    ) -> tuple[TileBox, Access, int, int, dict[object, Any]]:
        """A box, its layout in a slot, the slot's elements, the bytes that pad a row, a cache.

        A line buffer is `longer` than the box: along a dimension, by so many positions.
        """
        number, use = owner
        task, array, item = self.stage.tasks[number], self.stage.arrays[number], use.buffer.item
        box = TileBox.of(use.access.strides, shaping, offsets, self._gaps(owner))
        finest_first = list(range(len(box.strides)))
        if use.buffer.data is not None or transpose:
            finest_first = packed_order(task, use, array, box, self.npu)
        row_dim, streamers = self._row_dimension(owner, reader, box)
        lows, extents = box.bounds(sizes)
        if longer:
            extents[longer[0]] += longer[1]
        pitches, size, padding = [0] * len(extents), 1, asked_padding or 0
        for dim in finest_first:
            if dim == row_dim and size > 1:  # The finer dimensions make up one row.
                if asked_padding is None:
                    padding = item * best_padding(streamers, size, item, self.npu)
                size += ceil_div(padding, item)
            pitches[dim], size = size, size * extents[dim]
        word = self.npu.scratchpad.word_bytes // item
        return box, Access(-dot(pitches, lows), tuple(pitches)), aligned(size, word), padding, {}

    def _row_dimension(
        self, owner: StageUse, reader: StageUse, box: TileBox
    ) -> tuple[int | None, list[Rows]]:
        """The dimension of the owner's box along which the reader's rows lie, and those rows."""
        number, use = reader
        rows = rows_of(self.stage.tasks[number], use, self.stage.arrays[number], self.npu)
        if rows is None:
            return None, []
        if reader == owner:
            dim, step = box.steps[rows.loop]
        else:
            steps = [index.strides[rows.loop] for index in self.stage.relations[reader]]
            owners_loop = next((n for n, step in enumerate(steps) if step), 0)
            dim, step = box.steps[owners_loop][0], steps[owners_loop]
        return dim, [rows._replace(step=step)]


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


def packed_order(task: Task, use: Use, array: Array, box: TileBox, npu: Npu) -> list[int]:
    """The box's dimensions as a job reads them: the streamer's columns, then the reductions."""
    columns = array.loop(port_of(task, use, array, npu).column_axis)
    loops = [] if columns is None else [columns]
    if task.unit == Unit.MATRIX:
        loops += sorted(task.reduced, reverse=True)
    first = [box.steps[loop][0] for loop in loops if box.steps[loop][1]]
    return list(dict.fromkeys([*first, *range(len(box.strides))]))
