"""An estimate of a stage's cycles, quick enough to compare hundreds of tilings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from npu_compile.nest.access import Level
from npu_compile.npu.plan.job_cost import JobModel, levels_in_hardware
from npu_compile.npu.plan.jobs import port_of
from npu_compile.npu.plan.layout import Layout, TileRing
from npu_compile.npu.plan.tasks import Task
from npu_compile.npu.plan.tile_work import best_job, ring_transfer, task_transfer
from npu_compile.support.units import Unit
from npu_compile.target.registers import Queue


@dataclass(frozen=True)
class StageCost:
    cycles: float = 0
    loading: float = 0  # beats of DMA in
    storing: float = 0
    queueing: float = 0  # cycles of the core
    urgent: tuple[str, ...] = ()  # of "in" and "out": those that go first at the banks
    # The factors by which bank conflicts slow each side.
    load_slowdown: float = 1
    store_slowdown: float = 1
    job_slowdown: float = 1


@dataclass(frozen=True)
class Traffic:
    ring: TileRing
    count: int
    beats: float  # of all its transfers
    first: float  # of the first


class StageModel:
    def __init__(self, layout: Layout, head_start: float) -> None:
        """`lead`: for how long DMA in was idle before the stage, and could fetch its constants."""
        self.layout, self.npu, self.head_start = layout, layout.npu, head_start
        self.latency = self.npu.memory.latency + self.npu.timing.transfer_latency
        self.busy: defaultdict[str, float] = defaultdict(float)
        self.jobs = 0
        self.one_tile = 0.0  # from a tile's first job to the end of its last
        self.setting_up = 0.0  # the core's cycles before the first job
        self.words = 0.0  # that the engines read and write in a cycle
        self.exposed = 0.0  # the share of their meetings with urgent beats that costs them time
        for number, task in enumerate(layout.stage.tasks):
            if task.unit == Unit.DMA:
                self._add_transfers()
            else:
                self._add_jobs(number, task)
        self.traffic = [self._traffic(ring) for ring in layout.rings if ring.role != "local"]
        self.computing = max(self.busy["vector"], self.busy["matrix"])

    def cost(self) -> StageCost:
        ways = [(), ("in",), ("out",), ("in", "out")] if self.computing else [()]
        return min(map(self._cost, ways), key=lambda cost: cost.cycles)

    def _cost(self, urgent: tuple[str, ...]) -> StageCost:
        busy, latency, scratchpad = self.busy, self.latency, self.npu.scratchpad
        beat = self.npu.memory.bus_bits / 8 / scratchpad.word_bytes / scratchpad.banks
        lost = beat * sum(busy[way] * self.npu.timing.urgent_cost[way] for way in urgent)
        computing = self.computing + lost * max(0.05, self.exposed)
        # A beat that meets the engines at any of its banks is tried again.
        tries = 1 + min(self.npu.timing.most_retries, beat * self.words)

        def slowdown(beats: float) -> float:
            return min(tries, 1 + computing * (1 - 1 / tries) / beats) if beats else 1

        slowdowns = {way: 1 if way in urgent else slowdown(busy[way]) for way in ("in", "out")}
        first: defaultdict[str, float] = defaultdict(float)
        for each in self.traffic:
            first["constant" if each.ring.buffer.data is not None else each.ring.role] += each.first
        hidden = min(self.head_start, first["constant"])
        waits = latency * (busy["in"] > hidden)
        before = max(
            first["in"] + first["constant"] - hidden + waits, self.setting_up - self.head_start
        )
        after = first["out"] + latency * bool(busy["out"])
        stalls = sum(
            self._stall(each, slowdowns[each.ring.role], computing) for each in self.traffic
        )
        rounds = (self._round(each, slowdowns, computing) for each in self.traffic)
        steady = max(computing + stalls, busy["core"], *rounds)
        cycles = max(
            before + steady + self.npu.timing.engine_latency + after,
            busy["in"] * slowdowns["in"] - hidden + latency + self.one_tile + after,
            before + self.one_tile + busy["out"] * slowdowns["out"] + latency * bool(busy["out"]),
        )
        slowed = computing / self.computing if self.computing else 1
        return StageCost(
            cycles,
            busy["in"],
            busy["out"],
            busy["core"],
            urgent,
            slowdowns["in"],
            slowdowns["out"],
            slowed,
        )

    def _stall(self, traffic: Traffic, slowdown: float, computing: float) -> float:
        """How long the engines wait for an operand's later tiles."""
        ring, one = traffic.ring, slowdown * traffic.beats / traffic.count
        waits = [0.0]
        if ring.buffering.buffers == 1 and ring.slots < traffic.count:
            waits.append(one + self.latency + self.npu.timing.engine_latency)
        if ring.role == "in" and computing:
            job, layout = computing / self.jobs, self.layout
            # The core queues a load only so many jobs ahead.
            waits.append(one + self.latency - self.npu.queue_depths[Queue.VECTOR] * job)
            if ring.buffering.reuse:  # the tiles that are kept all come in the first pass
                passes = prod(layout.trips[loop] for loop in layout.loops[: ring.level])
                waits.append(one - computing / passes)
        return max(waits) * (traffic.count - 1)

    def _round(self, traffic: Traffic, slowdowns: dict[str, float], computing: float) -> float:
        """A slot is filled, used and only then free: the stage cannot go faster than its slots."""
        ring, buffers = traffic.ring, traffic.ring.buffering.buffers or 1
        if ring.slots >= traffic.count or buffers == 1:
            return 0
        beside = [t for t in self.traffic if (t.ring.role, t.ring.level) == (ring.role, ring.level)]
        moving = slowdowns[ring.role] * sum(each.beats for each in beside)
        delays = traffic.count * (self.latency + self.npu.timing.engine_latency)
        return (
            self.npu.timing.jitter * (max(computing, self.busy["dma"]) + moving + delays) / buffers
        )

    def _traffic(self, ring: TileRing) -> Traffic:
        layout, beats, count = self.layout, 0.0, 0
        for times, sizes in _tiles(layout, ring.counted):
            levels, cycles = ring_transfer(layout, ring, sizes)
            beats, count = beats + times * cycles, count + times
            self.busy["core"] += times * _core_transfers(levels, layout)
        self.busy[ring.role] += beats
        return Traffic(ring, count, beats, ring_transfer(layout, ring, layout.tiling.tile)[1])

    def _add_transfers(self) -> None:
        for times, tile in _tiles(self.layout, self.layout.loops):
            levels, cycles, outward = task_transfer(self.layout, tile)
            self.busy["out" if outward else "in"] += times * cycles
            self.busy["dma"] += times * cycles
            self.busy["core"] += times * _core_transfers(levels, self.layout)
            self.jobs += times

    def _add_jobs(self, number: int, task: Task) -> None:
        layout, stage, npu = self.layout, self.layout.stage, self.npu
        whole = not any(loop in stage.root.reduced for loop in layout.loops)
        variant = task if whole or task is not stage.root else task.variants[False, True]
        engine = npu.matrix if task.unit == Unit.MATRIX else npu.vector
        drain = self.npu.timing.engine_latency + (engine.stages if engine else 0)
        # A job that reads what the one before it wrote cannot overlap with it.
        gap = drain if len(stage.tasks) > 1 or not whole else self.npu.timing.job_gap
        job, cycles = best_job(layout, number, variant, layout.tiling.tile)
        shape = (
            self.npu.timing.core_per_level * len(job.levels) * (len(variant.uses) + len(task.parts))
        )
        queueing = self.npu.timing.core_per_stream * (len(variant.uses) + len(task.parts))
        self.one_tile += cycles + drain
        self.setting_up = (
            self.setting_up
            or shape + queueing + self.npu.timing.core_per_transfer * len(layout.rings)
        )
        ports = [port_of(variant, use, stage.arrays[number], npu) for use in variant.uses]
        words, exposed = JobModel(job, variant, npu).pressure(ports, cycles)
        self.words, self.exposed = max(self.words, words), max(self.exposed, exposed)
        for times, tile in _tiles(layout, layout.loops[: layout.levels[number]]):
            cycles = best_job(layout, number, variant, tile)[1]
            for part in task.parts:
                self.busy[part.unit] += times * (cycles + gap)
            self.busy["core"] += times * (queueing + (shape if len(stage.tasks) > 1 else 0))
            self.jobs += times


def _core_transfers(levels: Sequence[Level], layout: Layout) -> int:
    looped = levels[levels_in_hardware(levels, layout.npu) :]
    return layout.npu.timing.core_per_transfer * prod(level.bound for level in looped)


def _tiles(layout: Layout, loops: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """Each size of tile that `loops` meet, and how often."""
    options = []
    for loop in loops:
        whole, rest = divmod(layout.bounds[loop], layout.tiling.tile[loop])
        options.append([(whole, layout.tiling.tile[loop]), *([(1, rest)] if rest else [])])
    for choice in product(*options):
        tile = list(layout.tiling.tile)
        for loop, (_, size) in zip(loops, choice, strict=True):
            tile[loop] = size
        yield prod(times for times, _ in choice), tile
