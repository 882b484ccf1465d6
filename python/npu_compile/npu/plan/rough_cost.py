"""Estimates many tilings of a stage at once, without laying any of them out.

The estimates are hopeful: engines keep one rate, nothing meets in a bank, and no row is padded.
They take a small part of the time that stage_cost.py does, so they choose what it gets to see.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_compile.npu.plan.array_cost import least_cycles
from npu_compile.npu.plan.layout import Layout
from npu_compile.npu.plan.tasks import Label
from npu_compile.npu.plan.tiling import Tiling
from npu_compile.support.units import Unit

Numbers = NDArray[np.float64]  # The first axis is the tiling's.
Tile = Sequence[int]


class RoughCosts(NamedTuple):
    bytes: Numbers
    cycles: Numbers
    beats: Numbers  # The DMA moves this many, in and out.
    queueing: Numbers


class RoughModel:
    """Each task and each ring is a box, whose extents are linear in the tile."""

    def __init__(self, whole: Layout) -> None:
        """`whole` has the largest tile."""
        self.whole, self.npu, tasks, rings = whole, whole.npu, whole.stage.tasks, whole.rings
        self.tasks, self.rings = slice(len(tasks)), slice(len(tasks), None)
        busy = [least_cycles(*both, self.npu) for both in zip(tasks, whole.stage.arrays)]
        self.rates = np.array(busy) / [prod(task.bounds) for task in tasks]
        self.bounds = np.array(whole.bounds)
        self.ones, self.growth = _linear(self._extents, len(whole.bounds))
        starts = [[each.start for each in whole.ranges[n]] for n in range(len(tasks))]
        starts += [[ring.origin] for ring in rings]
        self.moves = np.array(
            [[any(s.strides[n] for s in each) for each in starts] for n in range(len(self.bounds))],
            bool,
        ).reshape(-1, len(starts))
        self.places = {ring.label: place for place, ring in enumerate(rings)}
        self.items = np.array([ring.buffer.item for ring in rings])
        self.loaded = np.array([ring.role == "in" for ring in rings], bool)
        self.stored = np.array([ring.role == "out" for ring in rings], bool)
        self.packed = np.array([ring.buffer.data is not None for ring in rings], bool)

    def reloaded(self, tilings: Sequence[Tiling]) -> list[tuple[Label, ...]]:
        """The inputs of each tiling whose tiles are loaded more than once, unless they are kept."""
        visits, places, _ = self._visits(tilings)
        again = (visits > places)[:, self.rings] & self.loaded
        return [tuple(compress(self.places, row)) for row in again.tolist()]

    def costs(self, tilings: Sequence[Tiling], head_start: float) -> RoughCosts:
        tiles = np.array([tiling.tile for tiling in tilings])
        trips = -(-self.bounds // tiles)
        buffers, reuse = self._buffering(tilings)
        visits, distinct, kept = self._visits(tilings)
        full, mean = self._boxes(tiles), self._boxes(self.bounds / trips)

        rings, bus = self.rings, self.npu.transfer_bytes
        transfers = np.where(reuse, distinct[:, rings], visits[:, rings])
        kept = np.where(reuse, kept[:, rings], 1)
        slot = full[:, rings].prod(2) * self.items
        size = (slot * np.minimum(buffers * kept, transfers)).sum(1)
        # A row that is shorter than the buffer's takes a beat, however short it is.
        row, longest = full[:, rings, 0], self._boxes(self.bounds[None])[:, rings, 0]
        apart = (row < longest) & ~self.packed
        per_element = np.maximum(self.items / bus, apart / row)
        beats = transfers * mean[:, rings].prod(2) * per_element
        for at, loop in self._lines(tilings):  # It loads no halos, and may hold only one tile.
            grows = self.growth[loop, rings][at[1]]
            added, extents = grows * tiles[at[0], loop], full[at[0], rings][at[1]]
            beats[at] *= np.where(grows > 0, np.minimum(1, added / extents), 1).prod()
            size[at[0]] -= slot[at] * (min(buffers[at] * kept[at], transfers[at]) - 1)
        first = full[:, rings].prod(2) * per_element
        loading, storing, last_store = beats @ self.loaded, beats @ self.stored, first @ self.stored
        prefetched = np.minimum(head_start, first @ self.packed)
        first_load = first @ self.loaded - prefetched

        jobs = visits[:, self.tasks]
        computing, queueing = self._jobs(jobs, mean[:, self.tasks].prod(2), trips)
        queueing += self.npu.timing.core_per_transfer * (transfers @ (self.loaded | self.stored))
        one_tile = full[:, self.tasks].prod(2) @ self.rates
        limits = [
            first_load + np.maximum(computing, queueing) + last_store,
            loading - prefetched + one_tile + last_store,
            first_load + one_tile + storing,
        ]
        return RoughCosts(size, np.max(limits, 0), loading + storing, queueing)

    def _boxes(self, tiles: Numbers) -> Numbers:
        """The extents of each box, for each tile."""
        grown = (tiles - 1) @ self.growth.reshape(len(self.bounds), self.ones.size)
        return self.ones + grown.reshape(len(tiles), *self.ones.shape)

    def _extents(self, tile: Tile) -> Numbers:
        whole = self.whole
        boxes = [list(whole.sizes(number, tile)) for number in range(len(whole.stage.tasks))]
        boxes += [whole.corners(ring, tile)[2] for ring in whole.rings]
        most = max(1, *map(len, boxes))
        return np.array([box + [1] * (most - len(box)) for box in boxes], np.float64)

    def _buffering(self, tilings: Sequence[Tiling]) -> tuple[Numbers, NDArray[np.bool]]:
        buffers = np.where(self.loaded | self.stored, [[t.buffers] for t in tilings], 1.0)
        reuse = np.zeros(buffers.shape, bool)
        for number, tiling in enumerate(tilings):
            for label, asked in tiling.buffering:
                if label in self.places:
                    at = number, self.places[label]
                    buffers[at], reuse[at] = asked.buffers or buffers[at], asked.reuse
        return buffers, reuse & self.loaded

    def _lines(self, tilings: Sequence[Tiling]) -> list[tuple[tuple[int, int], int]]:
        """Each tiling and ring with a line buffer, and the loop that it slides along."""
        return [
            ((number, self.places[label]), asked.reuse_at)
            for number, tiling in enumerate(tilings)
            for label, asked in tiling.buffering
            if asked.reuse_at is not None and label in self.places
        ]

    def _visits(self, tilings: Sequence[Tiling]) -> tuple[Numbers, ...]:
        """How often the tile loops move each box, to how many places, and how many to keep."""
        orders = np.array([tiling.order for tiling in tilings], np.int64)
        trips = -(-self.bounds // [tiling.tile for tiling in tilings])
        trips = np.take_along_axis(trips, orders, 1)[:, :, None].astype(np.float64)
        moving = self.moves[orders] & (trips > 1)
        around = np.logical_or.accumulate(moving[:, ::-1], 1)[:, ::-1]
        repeated = np.logical_or.accumulate(around & ~moving & (trips > 1), 1)
        return tuple(np.where(n, trips, 1).prod(1) for n in (around, moving, moving & repeated))

    def _jobs(self, jobs: Numbers, steps: Numbers, trips: Numbers) -> tuple[Numbers, Numbers]:
        """The cycles of the busier engine, and of the core."""
        stage, timing = self.whole.stage, self.npu.timing
        if stage.root.unit == Unit.DMA:
            return np.zeros(len(jobs)), jobs[:, 0] * timing.core_per_transfer
        split = (trips[:, sorted(stage.root.reduced)] > 1).any(1, keepdims=True)
        follows = [len(stage.tasks) > 1 and n not in stage.leading for n in range(len(stage.tasks))]
        gaps = np.where(split | np.array(follows), timing.engine_latency, timing.job_gap)
        busy = jobs * (steps * self.rates + gaps)
        units = [[part.unit for part in task.parts] for task in stage.tasks]
        engines = [busy @ [unit in each for each in units] for unit in (Unit.MATRIX, Unit.VECTOR)]
        streams = [len(task.uses) + len(task.parts) for task in stage.tasks]
        return np.maximum(*engines), jobs @ streams * timing.core_per_stream


def _linear(function: Callable[[Tile], Numbers], loops: int) -> tuple[Numbers, Numbers]:
    """Its value for a tile of one element, and what one more step of each loop adds."""
    ones = function([1] * loops)
    steps = [function([1 + (n == loop) for n in range(loops)]) - ones for loop in range(loops)]
    return ones, np.array(steps)
