"""Builds a stage whose loops stop at sizes that only the run knows.

With tiles of 256 and a size of 600, the tile loop takes three steps. Their jobs and transfers get
the bounds 256, 256 and 88 in their registers, and nothing beyond the size is read or written.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from torch_mlir import ir
from torch_mlir.dialects import arith, scf

from npu_compile.dialects.base import index
from npu_compile.nest.access import Access, Level
from npu_compile.npu.plan.emit import StageWriter, Tile
from npu_compile.npu.plan.emit_views import Extent, Globals, Step, Sum, build_sum
from npu_compile.npu.plan.job_cost import transfer_levels
from npu_compile.npu.plan.jobs import Job
from npu_compile.npu.plan.limited import may_be_empty
from npu_compile.npu.plan.memory import Addresses
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.tile_search import StagePlan


def writer_of(plan: StagePlan, addresses: Addresses, symbols: Globals) -> StageWriter:
    kind = LimitedStageWriter if plan.layout.stage.root.limits else StageWriter
    return kind(plan, addresses, symbols)


class LimitedStageWriter(StageWriter):
    """Every tile has the code of a whole one, and works out its own sizes."""

    def _write_tiles(self) -> None:
        root, write = self.stage.root, super()._write_tiles
        assert len(self.stage.tasks) == 1, "`with_producer` joins no limited task"
        sizes = [size for loop, size in root.limits.items() if may_be_empty(root, [loop])]
        if sizes:  # A bound of 0 is a fault on some NPUs, and would keep a ring from being filled.
            _repeat_until(range(1), reduce(arith.minsi, sizes), lambda _: write())
        else:
            write()

    def _write_loop(self, level: int, tile: Tile) -> None:
        loop, root = self.layout.loops[level], self.stage.root
        if loop not in root.limits:
            super()._write_loop(level, tile)
            return
        steps, length = range(self.layout.trips[loop]), tile.sizes[loop]
        if loop in root.reduced:  # With no epilogue, the last tile is like any after the first.
            self._write_step(level, tile, steps[0])
            steps, tile = steps[1:], replace(tile, first=False)
        # The size is at least 1 here.
        last = arith.divui(arith.subi(root.limits[loop], index(1)), index(length))
        _repeat_until(steps, arith.addi(last, index(1)), partial(self._write_step, level, tile))

    def _sizes(self, tile: Tile) -> dict[int, ir.Value]:
        """The steps that each limited loop takes in the tile, or in the first if none is open."""
        found = {}
        for loop, size in self.stage.root.limits.items():
            length = self.layout.tiling.tile[loop]
            left = build_sum(Sum(0, [(1, size), (-length, tile.steps.get(loop, 0))]))
            found[loop] = arith.minsi(left, index(length))
        return found

    def _terms(self, origin: Access, tile: Tile) -> list[tuple[int, Step]]:
        starts = self.stage.root.main.starts.items()
        return [*super()._terms(origin, tile), *((origin.strides[n], at) for n, at in starts)]

    def _fitted(self, job: Job, tile: Tile) -> Job:
        sizes = self._sizes(tile)
        levels = (
            replace(level, bound=Extent(level.bound, sizes[level.loops[0]]))
            if level.loops[0] in sizes
            else level
            for level in job.levels
        )
        return replace(job, levels=tuple(levels))

    def _ring_levels(self, ring: TileRing, tile: Tile, levels: list[Level]) -> list[Level]:
        extents = self.layout.corners(ring, tile.sizes)[2]
        missing: dict[int, list[Sum]] = {}  # A dimension of the box is so much shorter.
        for loop, size in self._sizes(tile).items():
            dim, step = ring.box.steps[loop]
            if step:
                missing.setdefault(dim, []).append(Sum(-step * tile.sizes[loop], [(step, size)]))
        if not missing:
            return levels
        sizes = {dim: build_sum(Sum(extents[dim]), *sums) for dim, sums in missing.items()}
        ends = ring.layout.strides, ring.box.strides
        return self._levels(extents, sizes, *(ends if ring.role == "in" else ends[::-1]))

    def _task_levels(self, tile: Tile, levels: list[Level]) -> list[Level]:
        *sources, target = self.layout.streams(0, self.stage.root)
        source = sources[0] if sources else target
        return self._levels(tile.sizes, self._sizes(tile), target.strides, source.strides)

    def _levels(
        self,
        bounds: Sequence[int],
        sizes: Mapping[int, ir.Value],
        target: Sequence[int],
        source: Sequence[int],
    ) -> list[Level]:
        """As `transfer_levels`, with a level of its own for each dimension that has a size."""
        static = [1 if dim in sizes else bound for dim, bound in enumerate(bounds)]
        run, *outer = transfer_levels(static, target, source, self.layout.npu)
        inner = []
        for dim, size in sizes.items():
            level = Level(Extent(bounds[dim], size), (target[dim], source[dim]))
            if bounds[dim] == 1:
                continue
            if not isinstance(run.bound, Extent) and level.strides == (run.bound, run.bound):
                whole = build_sum(Sum(0, [(run.bound, size)]))
                run = replace(run, bound=Extent(run.bound * bounds[dim], whole))
            else:
                inner.append(level)
        return [run, *inner, *outer]

    def _loop_on_the_core(self, bound: int, body: Callable[[Step], None]) -> None:
        if isinstance(bound, Extent):
            _repeat_until(range(bound), bound.size, body)
        else:
            super()._loop_on_the_core(bound, body)


def _repeat_until(steps: range, end: ir.Value, body: Callable[[Step], None]) -> None:
    """Takes those of the steps that are below `end`. The flags need to know the most there are."""
    loop = scf.ForOp(index(steps.start), arith.minsi(end, index(steps.stop)), index(1))
    with ir.InsertionPoint(loop.body):
        body(loop.induction_variable)
        scf.YieldOp([])
