"""Chooses a stage's tiles, loop order and buffers, within what a schedule has fixed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import permutations
from math import prod
from random import Random
from typing import Any, NamedTuple

import numpy as np

from npu_compile.npu.plan.array_cost import engine_cycles
from npu_compile.npu.plan.chains import is_fill
from npu_compile.npu.plan.job_cost import ceil_div
from npu_compile.npu.plan.jobs import (
    AXES,
    may_reorder,
    strip_rows,
    widths,
)
from npu_compile.npu.plan.layout import Layout, Residents
from npu_compile.npu.plan.lines import Slide
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.rough_cost import RoughModel
from npu_compile.npu.plan.stage_cost import StageCost, StageModel
from npu_compile.npu.plan.stages import Stage
from npu_compile.npu.plan.tasks import Label
from npu_compile.npu.plan.tile_work import TOO_DEEP
from npu_compile.npu.plan.tiling import Buffering, Tiling
from npu_compile.npu.plan.trials import Notebook, Trials
from npu_compile.npu.schedule import MOST_BUFFERS
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

# Among tilings that are about as fast, these prefer less traffic, fewer jobs and less room.
TRAFFIC_WEIGHT = 0.05
QUEUEING_WEIGHT = 0.2
BYTE_WEIGHT = 0.0005
TOO_LARGE = 1e12  # A plan with such a score cannot run.
GOOD_ENOUGH = 1.03  # The search stops within this factor of the engines' own cycles.
CYCLES_PER_SAMPLE = 40  # A stage gets a search in proportion to its length.
MOST_SAMPLES = 800
RESTARTS = 3  # The search starts again from so many samples.
DOUBT = 0.95  # Rough estimates that have proved too high are corrected, and lowered by this too.
LEAST_HALO = 1 / 32  # A line buffer is tried if the halo is this much of what a tile adds.
PATIENCE = 16  # The search gives up on a list of tilings after so many that brought nothing.


@dataclass(frozen=True)
class Pins:
    """What a schedule fixes of a stage."""

    tile: dict[int, int] = field(default_factory=dict)
    order: tuple[int, ...] | None = None
    compute_at: tuple[tuple[int, int], ...] = ()
    buffering: dict[Label, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class StagePlan:
    layout: Layout
    cost: StageCost
    score: float

    @property
    def works(self) -> bool:
        return self.score < TOO_LARGE


class _Scored(NamedTuple):
    tiling: Tiling
    score: float


def _score(size: int, cost: StageCost | None) -> float:
    """A tiling that does not fit has no cost, and is worse than any that does."""
    if cost is None:
        return TOO_DEEP**2 * size
    traffic = cost.loading + cost.storing + QUEUEING_WEIGHT / TRAFFIC_WEIGHT * cost.queueing
    return cost.cycles + TRAFFIC_WEIGHT * traffic + BYTE_WEIGHT * size


class TileSearch:
    """A local search: it changes one choice at a time for as long as that lowers the score.

    It starts from the largest tile. Unless that ends near the engines' peak, it starts again from
    the best three of a sample of tilings. A tiling that is too large scores by its bytes, so the
    search also finds its way from there to one that fits. Only tilings whose rough estimate could
    win are laid out and costed.
    """

    def __init__(
        self,
        stage: Stage,
        residents: Residents,
        npu: Npu,
        pins: Pins,
        room: int,
        head_start: float,
        notebook: Notebook,
    ) -> None:
        self.stage, self.npu, self.pins = stage, npu, pins
        self.room, self.head_start = room, head_start
        self.trials = Trials(stage, residents, npu, notebook)
        self.scored: dict[Tiling, _Scored] = {}
        root = stage.root
        self.in_order = [] if may_reorder(root) else sorted(root.reduced)
        width = widths(root, npu)
        self.granules = [1] * len(root.bounds)  # Tiles fill the array at multiples of these.
        for axis in AXES:
            if (loop := stage.arrays[-1].loop(axis)) is not None:
                self.granules[loop] = width[axis]
        array = stage.arrays[-1]
        if stage.leading and npu.matrix and array.columns is not None:
            # Lanes that are half full cost less than weights that do not fit.
            self.granules[array.columns] = min(width["columns"], npu.matrix.shape[1])
        self.strips = array.rows if (most := strip_rows(root, array, npu)) else None
        if self.strips is not None and most:
            self.granules[self.strips] = most
        self.free = [n for n, bound in enumerate(root.bounds) if bound > 1 and n not in pins.tile]
        self.sizes = {loop: self._sizes(loop) for loop in self.free}

    def best(self, quick: bool = False) -> StagePlan:
        """A `quick` search takes no samples."""
        asked = repr(self.pins), self.head_start, quick
        tiling = self.trials.winner(asked, self.room, lambda: self._search(quick))
        layout = self.trials.layout(tiling)
        layout = self._with_long_lines(layout)
        fits = layout.bytes <= self.room
        cost = StageModel(layout, self.head_start).cost() if fits else None
        return StagePlan(layout, cost or StageCost(), _score(layout.bytes, cost))

    def _with_long_lines(self, layout: Layout) -> Layout:
        """A line buffer that the schedule asks for grows while that saves halos, and it fits."""
        for label, pinned in self.pins.buffering.items():
            while "reuse_at" in pinned and "buffers" not in pinned:
                line = next((ring.line for ring in layout.rings if ring.label == label), None)
                if not line or line.tiles >= min(MOST_BUFFERS, layout.trips[line.slide.loop]):
                    break
                tiles = min(MOST_BUFFERS, ceil_div(5 * line.tiles, 4))
                longer = self.trials.layout(_changed(layout.tiling, label, buffers=tiles))
                if longer.bytes > self.room:
                    break
                layout = longer
        return layout

    @cached_property
    def _start(self) -> Tiling:
        root = self.stage.root
        written = root.parts[-1].nest.outputs[0].access.strides
        order = sorted(root.main.nest.parallel, key=lambda loop: -abs(written[loop]))
        order = list(self.pins.order or order + sorted(root.reduced))
        asked = frozenset(
            (label, Buffering(**fields)) for label, fields in self.pins.buffering.items()
        )
        whole = tuple(self.pins.tile.get(loop, bound) for loop, bound in enumerate(root.bounds))
        return Tiling(whole, tuple(order), 2, asked, self.pins.compute_at)

    @cached_property
    def _rough(self) -> RoughModel:
        return RoughModel(self.trials.layout(self._start))

    def _search(self, quick: bool) -> Tiling:
        start = self._start
        found = self._downhill(self._plan(start))
        cost, works = self._cost(found.tiling) or StageCost(), found.score < TOO_LARGE
        least = engine_cycles(self.stage, self.npu)
        if works and (is_fill(self.stage.root) or cost.cycles < GOOD_ENOUGH * least):
            return found.tiling
        count = min(MOST_SAMPLES, int(cost.cycles / CYCLES_PER_SAMPLE))
        samples = [] if quick else [*self._samples(start, count if works else MOST_SAMPLES)]
        smallest = [1 if n in self.free else size for n, size in enumerate(start.tile)]
        starts = self._best_of([*samples, *self._reusing(samples)], [], RESTARTS)
        starts += [] if works else [self._plan(self._with_tile(start, smallest))]
        return min([found, *map(self._downhill, starts)], key=lambda plan: plan.score).tiling

    def _samples(self, start: Tiling, count: int) -> Iterator[Tiling]:
        """Draws tilings whose sizes are powers of two of granules, the same ones every time."""
        root, draw = self.stage.root, Random(0)
        sizes = [[size] for size in start.tile]
        for loop in self.free:
            granule, bound = self.granules[loop], root.bounds[loop]
            doubled = (granule << n for n in range(bound.bit_length()))
            sizes[loop] += [size for size in doubled if size < bound]
            if loop in root.reduced:  # A reduction is usually best left whole.
                sizes[loop] += [bound] * (len(sizes[loop]) // 2)
        outer = [n for n in self.free if n not in root.reduced and self.pins.order is None]
        for _ in range(min(count, 4 * prod(map(len, sizes)) * max(1, len(outer)))):
            tiling = self._with_tile(start, [draw.choice(options) for options in sizes])
            first = [draw.choice(outer)] if outer else []
            order = (*first, *(loop for loop in start.order if loop not in first))
            yield replace(tiling, order=order, buffers=draw.choice((2, 3)))

    def _best_of(self, tilings: Iterable[Tiling], best: list[_Scored], count: int) -> list[_Scored]:
        """Keeps the `count` best. It tries the most promising first, and stops when none is."""
        failures = 0
        for tiling, hope in self._hopes(list(dict.fromkeys(tilings))):
            if len(best) == count and (hope >= best[-1].score or failures == PATIENCE):
                break
            if (plan := self._plan(tiling)) not in best:
                best = sorted([*best, plan], key=lambda each: each.score)[:count]
                failures += plan not in best and plan.score < TOO_LARGE
        return best

    def _hopes(self, tilings: list[Tiling]) -> list[tuple[Tiling, float]]:
        """The scores that the tilings might reach, the lowest first."""
        if not tilings:
            return []
        size, cycles, beats, queueing = self._rough.costs(tilings, self.head_start)
        scores = cycles + TRAFFIC_WEIGHT * beats + QUEUEING_WEIGHT * queueing + BYTE_WEIGHT * size
        hopes = list(zip(tilings, np.where(size <= self.room, scores, TOO_DEEP**2 * size).tolist()))
        # If the first is known to beat its estimate, the others may do so too.
        known = self.scored.get(tilings[0])
        trust = DOUBT * known.score / hopes[0][1] if known and known.score < hopes[0][1] else 1
        return sorted(((tiling, trust * hope) for tiling, hope in hopes), key=lambda both: both[1])

    def _reusing(self, tilings: Sequence[Tiling]) -> Iterator[Tiling]:
        """The tilings, with reuse for every input that would be loaded more than once."""

        @cache
        def reusing(labels: tuple[Label, ...]) -> Tiling:
            return self._toggled(reusing(labels[1:]), labels[0], "reuse") if labels else self._start

        for tiling, labels in zip(tilings, self._rough.reloaded(tilings) if tilings else ()):
            if labels:
                yield replace(tiling, buffering=reusing(labels).buffering)

    def _cost(self, tiling: Tiling) -> StageCost | None:
        fits = self.trials.bytes(tiling) <= self.room
        return self.trials.cost(tiling, self.head_start) if fits else None

    def _plan(self, tiling: Tiling) -> _Scored:
        if (plan := self.scored.get(tiling)) is None:
            score = _score(self.trials.bytes(tiling), self._cost(tiling))
            plan = self.scored[tiling] = _Scored(tiling, score)
        return plan

    def _downhill(self, plan: _Scored) -> _Scored:
        kinds = self._resized, self._rearranged, self._rebalanced, self._with_lines, self._narrowed
        while True:
            for moves in kinds:
                (better,) = self._best_of([plan.tiling, *moves(plan)], [plan], 1)
                if better.score < plan.score:
                    plan = better
                    break
            else:
                return plan

    def _sizes(self, loop: int) -> list[int]:
        """The sizes to try: 1, 2, 3, 4, 6, 8, 12... granules, and even splits of the loop."""
        bound, granule = self.stage.root.bounds[loop], self.granules[loop]
        blocks = ceil_div(bound, granule)
        counts = {factor << n for factor in (1, 3) for n in range(blocks.bit_length())}
        counts |= {ceil_div(blocks, parts) for parts in (2, 3, 4)}
        counts |= {blocks - 1} if loop == self.strips and blocks > 1 else set()
        return sorted({1, bound, *(n * granule for n in counts if n < blocks)})

    def _neighbours(self, loop: int, size: int) -> tuple[int, int]:
        """About half and about twice `size`."""
        sizes = self.sizes[loop]
        smaller = max(
            (n for n in sizes if 2 * n <= size + self.granules[loop] and n < size), default=size
        )
        return smaller, min((n for n in sizes if n >= 2 * size), default=sizes[-1])

    def _with_tile(self, tiling: Tiling, tile: list[int]) -> Tiling:
        """A reduction that must keep its order takes one step at a time outside a tiled loop."""
        bounds = self.stage.root.bounds
        for place, loop in enumerate(self.in_order):
            if any(tile[inner] < bounds[inner] for inner in self.in_order[place + 1 :]):
                tile[loop] = 1
        return Tiling(
            tuple(tile), tiling.order, tiling.buffers, tiling.buffering, tiling.compute_at
        )

    def _resized(self, plan: _Scored) -> Iterator[Tiling]:
        """The moves that change the tile along one loop."""
        tiling = plan.tiling
        for loop in self.free:
            sizes = self.sizes[loop]
            place = sum(size < tiling.tile[loop] for size in sizes)
            near = {*sizes[max(0, place - 2) : place + 3], sizes[-1], sizes[place // 2]}
            for size in sorted(near):
                yield self._with_tile(tiling, [*tiling.tile[:loop], size, *tiling.tile[loop + 1 :]])
        if plan.score >= TOO_LARGE:
            yield replace(tiling, buffers=1)

    def _narrowed(self, plan: _Scored) -> Iterator[Tiling]:
        """In a tile that is one block wide, the rows of `b` share words. That pays if the banks are
        few, but no step towards it does."""
        loop, matrix = self.stage.arrays[-1].columns, self.npu.matrix
        if not matrix or self.stage.root.unit != Unit.MATRIX or loop not in self.free:
            return
        if self.npu.scratchpad.banks < matrix.a.rows + matrix.b.rows:
            for tile in map(list, (plan.tiling.tile, self._start.tile)):
                tile[loop] = min(self.granules[loop], self.stage.root.bounds[loop])
                yield self._with_tile(plan.tiling, tile)

    def _with_lines(self, plan: _Scored) -> Iterator[Tiling]:
        """The moves that give an input a line buffer, or change its length."""
        tiling = plan.tiling
        layout = self.trials.layout(tiling)
        for ring in layout.rings:
            pinned = self.pins.buffering.get(ring.label, {})
            if ring.role != "in" or ring.buffer.is_constant or "buffers" in pinned:
                continue
            if line := ring.line:
                for tiles in (max(2, line.tiles // 2), min(MOST_BUFFERS, 2 * line.tiles)):
                    yield _changed(tiling, ring.label, buffers=tiles)
                if "reuse_at" not in pinned:
                    yield _changed(tiling, ring.label, buffers=None, reuse_at=None)
            elif not pinned.keys() & {"reuse", "reuse_at", "buffer_at"}:
                for slide in layout.slides(ring):
                    if slide.halo >= LEAST_HALO * slide.advance:
                        yield from self._sliding(tiling, ring.label, slide)

    def _sliding(self, tiling: Tiling, label: Label, slide: Slide) -> Iterator[Tiling]:
        """A line buffer takes least room along the innermost loop, and lets tiles be shorter."""
        loop, reduced = slide.loop, self.stage.root.reduced
        if self.pins.order is None and loop not in reduced:
            order = sorted(tiling.order, key=lambda n: (n in reduced, n == loop))
            tiling = replace(tiling, order=tuple(order))
        tile = list(tiling.tile)
        for halvings in range(3 if loop in self.free else 1):
            shorter = self._with_tile(tiling, list(tile))
            for tiles in (slide.shared + 2, 2 * slide.shared + 4):
                count = min(MOST_BUFFERS, tiles << halvings)
                yield _changed(shorter, label, reuse=False, reuse_at=loop, buffers=count)
            tile[loop] = self._neighbours(loop, tile[loop])[0] if loop in self.free else tile[loop]

    def _rebalanced(self, plan: _Scored) -> Iterator[Tiling]:
        """The moves that halve the tile along one loop, and spend the room on something else."""
        tiling = plan.tiling
        for shrunk, grown in permutations(self.free, 2):
            tile = list(tiling.tile)
            tile[shrunk] = self._neighbours(shrunk, tile[shrunk])[0]
            tile[grown] = self._neighbours(grown, tile[grown])[1]
            yield self._with_tile(tiling, tile)
        for loop in self.free:
            tile = list(tiling.tile)
            tile[loop] = self._neighbours(loop, tile[loop])[0]
            yield replace(self._with_tile(tiling, tile), buffers=min(3, tiling.buffers + 1))

    def _rearranged(self, plan: _Scored) -> Iterator[Tiling]:
        """The moves that keep the tile: buffers, the outermost loop, reuse and transposition."""
        tiling = plan.tiling
        layout = self.trials.layout(tiling)
        yield from (replace(tiling, buffers=count) for count in (1, 2, 3))
        parallel = [loop for loop in layout.loops if loop not in self.stage.root.reduced]
        orders = [tiling.order]
        if self.pins.order is None:
            orders += [(loop, *(n for n in tiling.order if n != loop)) for loop in parallel[1:]]
        for order in orders:
            reordered = replace(tiling, order=order)
            yield reordered
            for ring in layout.rings:
                if ring.role == "in" and any(not ring.origin.strides[n] for n in layout.loops):
                    yield self._toggled(reordered, ring.label, "reuse")
        for ring in layout.rings:
            if ring.role != "local" and ring.buffer.data is None and len(ring.box.strides) > 1:
                yield self._toggled(tiling, ring.label, "transpose")
                yield from self._padded(tiling, ring)

    def _padded(self, tiling: Tiling, ring: TileRing) -> Iterator[Tiling]:
        """A shuffle may read a few words of each row at once, or wait for short rows to load."""
        shuffles = self.npu.dma.lanes and self.stage.root.unit == Unit.DMA
        if shuffles and "padding" not in self.pins.buffering.get(ring.label, {}):
            now = ring.buffering.padding or 0
            for padding in (0, *(now + n * self.npu.scratchpad.word_bytes for n in (1, 2, 4))):
                yield _changed(tiling, ring.label, padding=padding)

    def _toggled(self, tiling: Tiling, label: Label, key: str) -> Tiling:
        pinned = self.pins.buffering.get(label, {})
        if key in pinned or (key == "reuse" and pinned.get("buffers", 1) > 1):
            return tiling
        now = dict(tiling.buffering).get(label, Buffering())
        if key == "reuse" and (now.reuse_at is not None or now.buffer_at is not None):
            return tiling
        return _changed(tiling, label, **{key: not getattr(now, key)})


def _changed(tiling: Tiling, label: Label, **keys: Any) -> Tiling:
    asked = dict(tiling.buffering)
    asked[label] = replace(asked.get(label, Buffering()), **keys)
    return replace(tiling, buffering=frozenset(asked.items()))
