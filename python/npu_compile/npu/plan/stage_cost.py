"""Estimates a stage's cycles, quickly enough to compare hundreds of tilings.

The core, the engines and the two directions of the DMA work at the same time, so a stage lasts as
long as the busiest of them, plus the time to load the first tile and to store the last.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

from npu_compile.fusion.lookups import CORE_PER_WORD
from npu_compile.nest.access import Level
from npu_compile.npu.plan.job_cost import ceil_div, levels_in_hardware
from npu_compile.npu.plan.layout import Layout
from npu_compile.npu.plan.lines import PARTS
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.tasks import Task
from npu_compile.npu.plan.tile_work import best_job, ring_transfer, task_transfer
from npu_compile.support.units import Unit
from npu_compile.target.registers import Queue

DIRECTIONS = ("in", "out")
MOST_LOST = 0.6  # The lanes lose at most this share of their cycles to the array.
LEAST_EXPOSED = 0.05  # An urgent transfer always costs the engines something.


@dataclass(frozen=True)
class StageCost:
    cycles: float = 0
    loading: float = 0  # DMA in moves this many beats.
    storing: float = 0  # DMA out moves this many.
    queueing: float = 0  # The core is busy for this many cycles.
    urgent: tuple[str, ...] = ()  # These directions of the DMA go first at the banks.
    # Conflicts between the DMA and the engines slow each direction, and the jobs, by these factors.
    dma_slowdowns: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(DIRECTIONS, 1))
    job_slowdown: float = 1


@dataclass(frozen=True)
class Traffic:
    ring: TileRing
    transfers: int
    beats: float
    first_beats: float  # The first transfer has this many.


class StageModel:
    def __init__(self, layout: Layout, head_start: float) -> None:
        """DMA in was idle for `head_start` cycles before the stage, and could fetch constants."""
        self.layout, self.npu, self.timing = layout, layout.npu, layout.npu.timing
        self.head_start = head_start
        self.latency = self.npu.memory.latency + self.timing.transfer_latency
        self.busy: defaultdict[str, float] = defaultdict(float)  # A key is a unit or a direction.
        self.jobs = 0
        self.one_by_one = 0.0  # All jobs take this long, one after another.
        self.one_tile = 0.0  # The jobs of one tile take this long, one after another.
        self.ahead = layout.ahead
        self.one_tile_ahead = 0.0  # The tasks that are a tile ahead take this much of it.
        self.setting_up = 0.0  # The core takes this long to start the first job.
        self.words = self.exposed = 0.0  # These are the worst `bank_pressure` of any task.
        self.array_words = 0.0  # The tasks that are a tile ahead take so many words a cycle.
        for number, task in enumerate(layout.stage.tasks):
            if task.unit == Unit.DMA:
                self._add_transfers()
            else:
                self._add_jobs(number, task)
        self.traffic = [self._traffic(ring) for ring in layout.rings if ring.role != "local"]
        self.computing = self._engines()
        self.first: defaultdict[str, float] = defaultdict(float)  # The first tiles have such beats.
        for each in self.traffic:
            constant = each.ring.buffer.data is not None
            self.first["constant" if constant else each.ring.role] += each.first_beats
        self.useful_start = max(self.first["constant"], self.setting_up)

    def _engines(self) -> float:
        """The cycles of both engines, as far as they do not overlap."""
        stage, lanes, array = self.layout.stage, self.busy[Unit.VECTOR], self.busy[Unit.MATRIX]
        if self.ahead:  # The lanes come last at the banks, so they are slower while the array runs.
            lost = min(MOST_LOST, 2 * self.array_words / self.npu.scratchpad.banks)
            return max(array, lanes + lost * min(array, lanes / (1 - lost)))
        in_turns = stage.leading or any(len(task.parts) > 1 for task in stage.tasks)
        return self.one_by_one if in_turns else max(lanes, array)

    def cost(self) -> StageCost:
        """The cost with the best choice of urgent directions."""
        choices = [(), ("in",), ("out",), DIRECTIONS] if self.computing else [()]
        return min(map(self._cost, choices), key=lambda cost: cost.cycles)

    def _cost(self, urgent: tuple[str, ...]) -> StageCost:
        busy, latency, first = self.busy, self.latency, self.first
        computing, slowdowns = self._sharing_the_banks(urgent)
        prefetched = min(self.head_start, first["constant"])
        first_load = first["in"] + first["constant"] - prefetched
        first_load += latency * (busy["in"] > prefetched)
        before = max(first_load, self.setting_up - self.head_start)
        store_latency = latency * bool(busy["out"])
        after = first["out"] + store_latency
        stalls = sum(self._stall(t, slowdowns[t.ring.role], computing) for t in self.traffic)
        rings = (self._ring_cycles(t, slowdowns[t.ring.role], computing) for t in self.traffic)
        steady = max(max(computing, busy[Unit.DMA]) + stalls, busy[Unit.CORE], *rings)
        # One engine idles during the other's first or last tile.
        steady += min(self.one_tile_ahead, self.one_tile - self.one_tile_ahead)
        # The limit is the engines and the core, or else DMA in, or else DMA out.
        cycles = max(
            before + steady + self.timing.engine_latency + after,
            busy["in"] * slowdowns["in"] - prefetched + latency + self.one_tile + after,
            before + self.one_tile + busy["out"] * slowdowns["out"] + store_latency,
        )
        slowed = computing / self.computing if self.computing else 1
        return StageCost(cycles, busy["in"], busy["out"], busy["core"], urgent, slowdowns, slowed)

    def _sharing_the_banks(self, urgent: tuple[str, ...]) -> tuple[float, dict[str, float]]:
        """The engines' cycles and the DMA's slowdowns, as npu_scratchpad.sv arbitrates.

        An urgent beat takes its banks from the engines. Any other beat is tried again if an engine
        has one of its banks, which can happen only while the engines run.
        """
        busy, scratchpad = self.busy, self.npu.scratchpad
        bank_share = self.npu.transfer_bytes / scratchpad.word_bytes / scratchpad.banks
        lost = bank_share * sum(busy[each] * self.timing.urgent_cost[each] for each in urgent)
        computing = self.computing + lost * max(LEAST_EXPOSED, self.exposed)
        tries = 1 + min(self.timing.most_retries, bank_share * self.words)

        def slowdown(beats: float) -> float:
            return min(tries, 1 + computing * (1 - 1 / tries) / beats) if beats else 1

        return computing, {
            each: 1 if each in urgent else slowdown(busy[each]) for each in DIRECTIONS
        }

    def _stall(self, traffic: Traffic, slowdown: float, computing: float) -> float:
        """How long the engines wait for an operand's tiles after the first."""
        ring, transfer = traffic.ring, slowdown * traffic.beats / traffic.transfers
        waits = [0.0]
        # With a single buffer, a transfer cannot overlap the job that uses it.
        if ring.depth == 1 and ring.held < traffic.transfers:
            done = self.latency if self.busy[Unit.DMA] else self.timing.engine_latency
            waits.append(transfer + self.latency + done)
        if ring.role == "in" and computing:
            job, layout = computing / self.jobs, self.layout
            # The core stops at a full queue, so it queues a load only so many jobs ahead.
            waits.append(transfer + self.latency - self.npu.queue_depths[Queue.VECTOR] * job)
            if ring.buffering.reuse:  # The tiles that are kept all arrive in the first pass.
                steps = prod(layout.trips[loop] for loop in layout.loops[: ring.level])
                waits.append(transfer - computing / steps)
        return max(waits) * (traffic.transfers - 1)

    def _ring_cycles(self, traffic: Traffic, slowdown: float, computing: float) -> float:
        """A slot is filled, used and only then free, so n buffers overlap at most n such turns."""
        ring, buffers = traffic.ring, traffic.ring.depth
        if ring.held >= traffic.transfers or buffers == 1:
            return 0
        beside = [t for t in self.traffic if (t.ring.role, t.ring.level) == (ring.role, ring.level)]
        moving = slowdown * sum(each.beats for each in beside)
        delays = traffic.transfers * (self.latency + self.timing.engine_latency)
        return (
            self.timing.jitter * (max(computing, self.busy[Unit.DMA]) + moving + delays) / buffers
        )

    def _traffic(self, ring: TileRing) -> Traffic:
        layout, beats, count = self.layout, 0.0, 0
        for times, sizes in _tiles(layout, ring.counted):
            levels, cycles = ring_transfer(layout, ring, sizes, "new" if ring.line else "whole")
            beats, count = beats + times * cycles, count + times
            self.busy[Unit.CORE] += times * _core_cycles(levels, layout)
        if line := ring.line:
            starts = ceil_div(layout.trips[line.slide.loop], line.tiles)
            for times, sizes in _tiles(layout, [n for n in ring.counted if n != line.slide.loop]):
                whole, new = (ring_transfer(layout, ring, sizes, each)[1] for each in PARTS)
                beats += starts * times * (whole - new)
        self.busy[ring.role] += beats
        return Traffic(ring, count, beats, ring_transfer(layout, ring, layout.tiling.tile)[1])

    def _add_transfers(self) -> None:
        for times, tile in _tiles(self.layout, self.layout.loops):
            levels, cycles, outward = task_transfer(self.layout, tile)
            self.busy["out" if outward else "in"] += times * cycles
            self.busy[Unit.DMA] += times * cycles
            self.busy[Unit.CORE] += times * _core_cycles(levels, self.layout)
            self.jobs += times

    def _add_jobs(self, number: int, task: Task) -> None:
        layout, stage, timing = self.layout, self.layout.stage, self.timing
        split_reduction = any(loop in stage.root.reduced for loop in layout.loops)
        variant = task.variants[False, True] if split_reduction and task is stage.root else task
        engine = self.npu.matrix if task.unit == Unit.MATRIX else self.npu.vector
        latency = timing.engine_latency + (engine.stages if engine else 0)
        # A job that reads what the one before it wrote cannot overlap with it.
        waits = (len(stage.tasks) > 1 or split_reduction) and number not in self.ahead
        gap = latency if waits else timing.job_gap
        if len(stage.tables) > 1:  # Tasks that take turns load their tables for each tile.
            gap += CORE_PER_WORD * sum(len(p.settings.table) for p in task.parts if p.settings)
        model, cycles = best_job(layout, number, variant, layout.tiling.tile)
        # The core writes the registers of each stream, and of each engine's own loops.
        streams = len(variant.uses) + len(task.parts)
        shaping = timing.core_per_level * len(model.job.levels) * streams
        queueing = timing.core_per_stream * streams
        self.one_tile += cycles + latency
        self.one_tile_ahead += cycles + latency if number in self.ahead else 0
        if not self.setting_up:
            self.setting_up = shaping + queueing + timing.core_per_transfer * len(layout.rings)
        words, exposed = model.bank_pressure(cycles)
        self.words, self.exposed = max(self.words, words), max(self.exposed, exposed)
        self.array_words = max(self.array_words, words * (number in self.ahead))
        for times, tile in _tiles(layout, layout.loops[: layout.levels[number]]):
            cycles = best_job(layout, number, variant, tile)[1]
            self.one_by_one += times * (cycles + gap)
            for part in task.parts:
                self.busy[part.unit] += times * (cycles + gap)
            # Tasks that take turns overwrite each other's shapes.
            self.busy[Unit.CORE] += times * (queueing + (shaping if len(stage.tasks) > 1 else 0))
            self.jobs += times


def _core_cycles(levels: Sequence[Level], layout: Layout) -> int:
    """The core queues one transfer for each step of the levels that the DMA lacks."""
    looped = levels[levels_in_hardware(levels, layout.npu) :]
    return layout.npu.timing.core_per_transfer * prod(level.bound for level in looped)


def _tiles(layout: Layout, loops: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """How often `loops` meet each size of tile: the last tile of a loop may be short."""
    options = []
    for loop in loops:
        whole, rest = divmod(layout.bounds[loop], layout.tiling.tile[loop])
        options.append([(whole, layout.tiling.tile[loop]), *([(1, rest)] if rest else [])])
    for choice in product(*options):
        tile = list(layout.tiling.tile)
        for loop, (_, size) in zip(loops, choice, strict=True):
            tile[loop] = size
        yield prod(times for times, _ in choice), tile
