"""Builds a planned stage: tile loops, the transfers in them, and the jobs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, product
from math import ceil, prod

import numpy as np
from numpy.lib.stride_tricks import as_strided
from torch_mlir import ir
from torch_mlir.dialects import arith, memref, scf

from npu_compile.dialects import marks
from npu_compile.dialects.base import index
from npu_compile.kernel.bodies import build_constant
from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access, Level
from npu_compile.nest.tables import Bits
from npu_compile.npu.plan.emit_job import JobWriter, mark
from npu_compile.npu.plan.emit_transfer import build_transfer
from npu_compile.npu.plan.emit_views import Globals, Step, Sum, build_sum, start_of, view
from npu_compile.npu.plan.job_cost import levels_in_hardware
from npu_compile.npu.plan.jobs import Job
from npu_compile.npu.plan.lines import Line, Part
from npu_compile.npu.plan.memory import Addresses, padded_bytes
from npu_compile.npu.plan.prefetch import EarlyLoad
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.tasks import Buffer, TaskPart
from npu_compile.npu.plan.tile_box import dot
from npu_compile.npu.plan.tile_search import StagePlan
from npu_compile.npu.plan.tile_work import best_job, ring_transfer, task_transfer
from npu_compile.support.units import Unit
from npu_compile.target.registers import Queue

WIDEST_BUS = 128  # A run is cut at multiples of so many elements, which are whole beats.
End = tuple[ir.Value, list[Sum]]  # An end of a transfer is a base and the terms of its offset.


@dataclass(frozen=True)
class Tile:
    """The tile for which code is being built, as far as the open tile loops decide it."""

    sizes: tuple[int, ...]
    steps: dict[int, Step] = field(default_factory=dict)
    first: bool = True  # It is the first tile of its reduction.
    last: bool = True


class StageWriter:
    def __init__(self, plan: StagePlan, addresses: Addresses, symbols: Globals) -> None:
        self.layout, self.stage = plan.layout, plan.layout.stage
        self.cost, self.symbols, self.addresses = plan.cost, symbols, addresses
        self.stored: dict[Buffer | TileRing, str] = {}  # These globals hold its constants.
        self.is_early = True  # Until the stage starts, its loads must not take banks from others.
        self.loaded: dict[TileRing, int] = {}  # So many first tiles have been queued early.
        self.bases: dict[Buffer | TileRing, tuple[ir.Value, Step]] = {}
        self.packed: dict[TileRing, ir.Value] = {}

    def write(self) -> None:
        direct = [p.where for p in self.layout.placed.values() if isinstance(p.where, Buffer)]
        self._open(self.layout.rings, direct)
        self.is_early = False
        self._write_tiles()

    def _write_tiles(self) -> None:
        self._write_level(0, Tile(self.layout.tiling.tile))

    def write_early(self, load: EarlyLoad) -> None:
        """Writes a part of a load ahead of the stage, which then leaves that load out."""
        layout, ring = self.layout, load.ring
        self._open([ring], [])
        self.loaded[ring] = load.tile + 1
        places = np.unravel_index(load.tile, [layout.trips[loop] for loop in ring.counted])
        steps, sizes = dict(zip(ring.counted, map(int, places))), list(layout.tiling.tile)
        for loop, step in steps.items():
            sizes[loop] = min(sizes[loop], layout.bounds[loop] - step * sizes[loop])
        self._move(ring, Tile(tuple(sizes), dict(steps)), load.part)

    def _open(self, rings: Sequence[TileRing], direct: list[Buffer]) -> None:
        """Builds the memrefs of these rings, of what they carry, and of the `direct` buffers."""
        symbols, addresses = self.symbols, self.addresses
        for ring in rings:
            size, element = ring.slots * ring.size, ring.buffer.element
            self.bases[ring] = symbols.scratchpad(addresses[ring], size, element), 0
            if ring.buffer.data is not None:
                if ring not in self.stored:
                    self.stored[ring] = symbols.store(self._packed(ring, ring.buffer.data), element)
                self.packed[ring] = symbols.get(self.stored[ring])
        moved = [r.buffer for r in rings if r.role != "local" and r not in self.packed]
        for buffer in dict.fromkeys(direct + moved):
            if buffer in self.layout.residents:
                size = padded_bytes(buffer, self.layout.residents[buffer]) // buffer.item
                self.bases[buffer] = symbols.scratchpad(addresses[buffer], size, buffer.element), 0
                continue
            if buffer.shared is not None:
                if buffer not in self.stored:
                    self.stored[buffer] = symbols.store(buffer.shared, buffer.element)
                self.bases[buffer] = symbols.get(self.stored[buffer]), 0
                continue
            if buffer.value is None:
                kind = ir.MemRefType.get([buffer.size], ir.Type.parse(buffer.element))
                buffer.value = memref.AllocOp(kind, [], []).result
            self.bases[buffer] = start_of(buffer.value)

    def _write_level(self, level: int, tile: Tile, early: bool | None = None) -> None:
        """With `early`, it writes only the tasks that are a tile ahead, or only the others."""
        layout = self.layout
        here = [ring for ring in layout.rings if ring.level == level]
        tasks = [number for number, own in enumerate(layout.levels) if own == level]
        if early is not None:
            here = [ring for ring in here if (ring in layout.rings_of(layout.ahead)) == early]
            tasks = [number for number in tasks if (number in layout.ahead) == early]
        # Constants depend on nothing, so they must not queue behind a load that waits.
        for ring in sorted(here, key=lambda ring: not ring.buffer.is_constant):
            if ring.role == "in":
                self._load(ring, tile)
        for number in tasks:
            self._run(number, tile)
        if level == len(layout.loops) - 1 and layout.ahead:
            self._write_skewed(level, tile)
        elif level < len(layout.loops):
            self._write_loop(level, tile)
        for ring in here:
            if ring.role == "out" and tile.last:
                self._move(ring, tile)

    def _write_loop(self, level: int, tile: Tile) -> None:
        for steps, inner in self._uniform_steps(self.layout.loops[level], tile):
            _repeat(steps, partial(self._write_step, level, inner))

    # These four give a tile's work as it was planned. emit_limited.py shortens it.
    def _fitted(self, job: Job, tile: Tile) -> Job:
        return job

    def _ring_levels(self, ring: TileRing, tile: Tile, levels: list[Level]) -> list[Level]:
        return levels

    def _task_levels(self, tile: Tile, levels: list[Level]) -> list[Level]:
        return levels

    def _loop_on_the_core(self, bound: int, body: Callable[[Step], None]) -> None:
        _repeat(range(bound), body)

    def _write_skewed(self, level: int, tile: Tile) -> None:
        """Queues each tile's contractions before the last tile's other jobs, at whose full queue
        the core would stop and leave the array idle."""

        def both(now: Tile, before: Tile, step: Step) -> None:
            self._write_step(level, now, step, early=True)
            self._write_step(level, before, build_sum(Sum(-1, [(1, step)])), early=False)

        before = None
        for steps, now in self._uniform_steps(self.layout.loops[level], tile):
            if before is None:
                self._write_step(level, now, steps[0], early=True)
            else:
                both(now, before, steps[0])
            if len(steps) > 1:
                _repeat(steps[1:], partial(both, now, now))
            before = now
        self._write_step(level, now, steps[-1], early=False)

    def _write_step(self, level: int, tile: Tile, step: Step, early: bool | None = None) -> None:
        steps = tile.steps | {self.layout.loops[level]: step}
        self._write_level(level + 1, replace(tile, steps=steps), early)

    def _uniform_steps(self, loop: int, tile: Tile) -> Iterator[tuple[range, Tile]]:
        """Cuts a tile loop where its code changes: at a short tile, and at a reduction's ends."""
        root, trips = self.stage.root, self.layout.trips[loop]
        rest, reduced = root.bounds[loop] % tile.sizes[loop], loop in root.reduced
        cuts = {0, trips}
        if reduced and tile.first:
            cuts.add(1)
        ends_apart = len(root.parts) > 1 or self.layout.unfinished
        if rest or (reduced and tile.last and ends_apart):
            cuts.add(trips - 1)
        for start, stop in pairwise(sorted(cuts)):
            sizes = list(tile.sizes)
            sizes[loop] = rest if rest and stop == trips else sizes[loop]
            first = tile.first and not (reduced and start > 0)
            last = tile.last and not (reduced and stop < trips)
            yield range(start, stop), Tile(tuple(sizes), tile.steps, first, last)

    def _load(self, ring: TileRing, tile: Tile) -> None:
        """A reused tile is loaded only in the first step of the loops that do not move it."""
        still = [(1, step) for loop, step in tile.steps.items() if loop not in ring.counted]
        move: Callable[[], None] = partial(self._move, ring, tile)
        if ring.line:
            move = partial(self._load_line, ring, ring.line, tile)
        if early := self.loaded.get(ring):
            if early == prod(self.layout.trips[loop] for loop in ring.counted):
                return
            move = partial(_only_if, build_sum(self._count(ring.counted, tile)), "sge", early, move)
        _only_if(build_sum(Sum(0, still)), "eq", 0, move)

    def _load_line(self, ring: TileRing, line: Line, tile: Tile) -> None:
        """Only the first tile of a line buffer loads its halo."""
        before = build_sum(self._in_line(line, tile))
        _only_if(before, "eq", 0, partial(self._move, ring, tile))
        _only_if(before, "sge", 1, partial(self._move, ring, tile, moved="new"))

    def _in_line(self, line: Line, tile: Tile) -> Sum:
        """How many tiles lie before this one in its line buffer."""
        loop = line.slide.loop
        wraps = line.tiles < self.layout.trips[loop]
        return Sum(0, [(1, tile.steps[loop])], line.tiles if wraps else None)

    def _move(
        self, ring: TileRing, tile: Tile, share: tuple[float, float] = (0, 1), moved: Part = "whole"
    ) -> None:
        levels, cycles = ring_transfer(self.layout, ring, tile.sizes, moved)
        levels = self._ring_levels(ring, tile, levels)
        in_slot, in_buffer, _ = self.layout.corners(ring, tile.sizes, moved)
        near = self._end(ring, Access.fixed(in_slot, len(tile.sizes)), tile)
        if ring in self.packed:
            number = self._count(self._moving(ring), tile)
            far = self.packed[ring], [Sum(in_slot), replace(number, scale=ring.size)]
        else:
            far = self._end(ring.buffer, replace(ring.origin, offset=in_buffer), tile)
        # The transfer has the operation's name, but its marks belong to the operation alone.
        part = replace(self.stage.tasks[ring.task].main, marks={})
        if ring.role == "in":
            *inner, outer = levels
            unit = 1 if inner else WIDEST_BUS
            start, stop = (min(outer.bound, ceil(n * outer.bound / unit) * unit) for n in share)
            for (_, offset), stride in zip((near, far), outer.strides, strict=True):
                offset += [Sum(start * stride)] if start else []
            levels = levels if share == (0, 1) else [*inner, replace(outer, bound=stop - start)]
            if start < stop:
                self._transfer((near, far), levels, part, "in", cycles * (share[1] - share[0]))
        else:
            self._transfer((far, near), levels, part, "out", cycles)

    def _run(self, number: int, tile: Tile) -> None:
        task = self.stage.tasks[number]
        if task.unit == Unit.DMA:
            self._run_transfer(tile)
            return
        variant = task.variants[tile.first, tile.last] if task is self.stage.root else task
        model, cycles = best_job(self.layout, number, variant, tile.sizes)
        streams = self.layout.streams(number, variant)

        def viewer(stream: int, sizes: Sequence[int], strides: Sequence[int]) -> ir.Value:
            base, offset = self._end(streams[stream].where, streams[stream].origin, tile)
            return view(base, build_sum(*offset), sizes, strides)

        def start(access: Access) -> Step:
            return build_sum(Sum(0, self._terms(self.layout.origin(number, access), tile)))

        writer = JobWriter(variant, self._fitted(model.job, tile), viewer, start, self.symbols)
        writer.write(cycles * self.cost.job_slowdown)

    def _run_transfer(self, tile: Tile) -> None:
        task, nest = self.stage.root, self.stage.root.main.nest
        levels, cycles, outward = task_transfer(self.layout, tile.sizes)
        levels = self._task_levels(tile, levels)
        *sources, target = (
            self._end(s.where, s.origin, tile) for s in self.layout.streams(0, task)
        )
        value = nest.kernel.nodes[nest.kernel.results[0]]
        filler = None
        if isinstance(value, Constant):
            filler = build_constant(value)
        elif not sources:
            filler = nest.inputs[nest.kernel.results[0]].source
        direction = "out" if outward else "in"
        self._transfer((target, *sources), levels, task.main, direction, cycles, filler)

    def _transfer(
        self,
        ends: Sequence[End],
        levels: list[Level],
        part: TaskPart,
        direction: str,
        cycles: float,
        filler: ir.Value | None = None,
    ) -> None:
        """The target comes first. The core loops over the levels that the DMA's do not reach."""
        if len(levels) > levels_in_hardware(levels, self.layout.npu):
            *inner, outer = levels

            def one(step: Step) -> None:
                pairs = zip(ends, outer.strides, strict=False)
                moved = [(base, [*sums, Sum(0, [(n, step)])]) for (base, sums), n in pairs]
                self._transfer(moved, inner, part, direction, cycles / outer.bound, filler)

            self._loop_on_the_core(outer.bound, one)
            return
        with part.location:
            starts = [(base, build_sum(*sums)) for base, sums in ends]
            op = build_transfer(starts, levels, part.picks, filler)
        mark(op, part, Queue.DMA_IN if direction == "in" else Queue.DMA_OUT, cycles)
        marks.put(op, marks.RETRIES, round(cycles * (self.cost.dma_slowdowns[direction] - 1)))
        if direction in self.cost.urgent and not self.is_early:
            marks.put(op, marks.URGENT, ir.UnitAttr.get())

    def _end(self, where: Buffer | TileRing, origin: Access, tile: Tile) -> End:
        base, start = self.bases[where]
        offset = [Sum(origin.offset, [(1, start), *self._terms(origin, tile)])]
        if isinstance(where, TileRing) and (line := where.line):
            advance = line.slide.advance * where.layout.strides[line.slide.dim]
            offset.append(replace(self._in_line(line, tile), scale=advance))
            offset.append(replace(self._count(line.turns, tile), scale=where.size))
        elif isinstance(where, TileRing):
            turn = self._count(where.counted, tile)
            wraps = where.slots < prod(self.layout.trips[loop] for loop in where.counted)
            offset.append(replace(turn, modulus=where.slots if wraps else None, scale=where.size))
        return base, offset

    def _terms(self, origin: Access, tile: Tile) -> list[tuple[int, Step]]:
        lengths = self.layout.tiling.tile
        return [(origin.strides[loop] * lengths[loop], step) for loop, step in tile.steps.items()]

    def _count(self, loops: Sequence[int], tile: Tile) -> Sum:
        """How many steps of `loops` came before this one."""
        factors = Access.row_major([self.layout.trips[loop] for loop in loops]).strides
        return Sum(0, [(factor, tile.steps[n]) for factor, n in zip(factors, loops, strict=True)])

    def _moving(self, ring: TileRing) -> list[int]:
        return [loop for loop in self.layout.loops if ring.origin.strides[loop]]

    def _packed(self, ring: TileRing, data: Bits) -> Bits:
        """A constant's tiles one after another, each just as the scratchpad will hold it."""
        layout, loops = self.layout, self._moving(ring)
        lengths, item = layout.tiling.tile, ring.buffer.item
        tiles = list(product(*(range(layout.trips[loop]) for loop in loops)))
        image = np.zeros((len(tiles), ring.size), data.dtype)
        for slot, steps in zip(image, tiles, strict=True):
            sizes, starts = list(lengths), [0] * len(lengths)
            for loop, step in zip(loops, steps, strict=True):
                starts[loop] = step * lengths[loop]
                sizes[loop] = min(lengths[loop], layout.bounds[loop] - starts[loop])
            near, far, counts = layout.corners(ring, sizes)
            far += dot(ring.origin.strides, starts)
            source = as_strided(data[far:], counts, [n * item for n in ring.box.strides])
            as_strided(slot[near:], counts, [n * item for n in ring.layout.strides])[...] = source
        return image


def _only_if(step: Step, relation: str, number: int, body: Callable[[], None]) -> None:
    if isinstance(step, ir.Value):
        holds = arith.CmpIOp(arith.CmpIPredicate[relation], step, index(number)).result
        with ir.InsertionPoint(scf.IfOp(holds).then_block):
            body()
            scf.YieldOp([])
    elif step == number or (relation == "sge" and step > number):
        body()


def _repeat(steps: range, body: Callable[[Step], None]) -> None:
    if len(steps) == 1:
        body(steps[0])
        return
    loop = scf.ForOp(index(steps.start), index(steps.stop), index(1))
    with ir.InsertionPoint(loop.body):
        body(loop.induction_variable)
        scf.YieldOp([])
