"""An estimate of a stage's cycles, quick enough to compare hundreds of tilings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import gcd, prod

from npu_compile.software.plan.footprint import dot
from npu_compile.software.plan.job_cost import (
    JobModel,
    levels_in_hardware,
    transfer_cycles,
    transfer_levels,
)
from npu_compile.software.plan.jobs import Job, Level, fits_the_loops, job_options, port_of
from npu_compile.software.plan.layout import Held, Layout, is_on_chip
from npu_compile.software.plan.tasks import Task
from npu_compile.software.timing import (
    CORE_PER_LEVEL,
    CORE_PER_STREAM,
    CORE_PER_TRANSFER,
    ENGINE_LATENCY,
    TRANSFER_LATENCY,
)

TOO_DEEP = 1e15  # the cost of a job that the hardware's loops cannot count


@dataclass(frozen=True)
class StageCost:
    cycles: float
    loading: float  # of those, how long DMA in is busy
    storing: float
    computing: float


def best_job(layout: Layout, number: int, phase: Task, tile: Sequence[int]) -> tuple[Job, float]:
    npu, array = layout.npu, layout.stage.arrays[number]
    sizes = layout.sizes(number, tile)
    strides = tuple(placed.strides for placed in layout.streams(number, phase))
    key = (sizes, strides, array)
    if key not in phase.jobs:
        ports = [port_of(phase, use, array, npu) for use in phase.uses]
        costs = [
            (job, JobModel(job, phase, npu).cycles(ports))
            if fits_the_loops(job, npu)
            else (job, TOO_DEEP * prod(sizes))
            for job in job_options(phase, sizes, strides, array, npu)
        ]
        phase.jobs[key] = min(costs, key=lambda both: both[1])
    return phase.jobs[key]


def held_transfer(layout: Layout, held: Held, tile: Sequence[int]) -> tuple[list[Level], float]:
    """The levels, with strides in the scratchpad and in main memory, and the cycles."""
    lows, counts = held.footprint.box(layout.sizes(held.task, tile))
    if held.buffer.data is not None:  # packed just as it is held
        length = dot(held.layout.strides, [n - 1 for n in counts]) + 1
        levels, aligned = [Level(length, (1, 1))], 0
    else:
        levels = transfer_levels(counts, held.layout.strides, held.footprint.strides, layout.npu)
        steps = (held.origin.strides[loop] * layout.tiling.tile[loop] for loop in layout.loops)
        aligned = gcd(held.origin.offset + dot(held.footprint.strides, lows), *steps)
    return levels, transfer_cycles(levels, held.buffer.item, 1, aligned, layout.npu)


def task_transfer(layout: Layout, tile: Sequence[int]) -> tuple[list[Level], float, bool]:
    """For a copy or a fill: levels (target, source), cycles, and whether it goes out."""
    task = layout.stage.root
    *sources, target = layout.streams(0, task)
    strides = sources[0].strides if sources else target.strides
    levels = transfer_levels(layout.sizes(0, tile), target.strides, strides, layout.npu)
    outward = not isinstance(target.where, Held) and not is_on_chip(target.where, layout.homes)
    far = sources[0] if sources and not outward else target
    aligned = gcd(
        far.origin.offset, *(far.origin.strides[n] * layout.tiling.tile[n] for n in layout.loops)
    )
    item = task.writes[0].buffer.item
    return (
        levels,
        transfer_cycles(levels, item, int(far is not target), aligned, layout.npu),
        outward,
    )


def stage_cost(layout: Layout, lead: float) -> StageCost:
    """`lead`: for how long DMA in was idle before the stage, and could fetch its constants."""
    npu, tile = layout.npu, layout.tiling.tile
    latency = npu.memory.latency + TRANSFER_LATENCY
    busy: Counter[str] = Counter()
    one_tile, jobs, setting_up = _add_tasks(layout, busy)
    computing = max(busy["vector"], busy["matrix"])
    first = {"constant": 0.0, "in": 0.0, "out": 0.0}
    stalls, rounds = 0.0, [0.0]
    for held in (held for held in layout.held if held.role != "local"):
        total, count = 0.0, 0
        for times, sizes in _tiles(layout, held.counted):
            levels, cycles = held_transfer(layout, held, sizes)
            total, count = total + times * cycles, count + times
            busy["core"] += times * _core_transfers(levels, layout)
        busy[held.role] += total
        first["constant" if held.buffer.data is not None else held.role] += held_transfer(
            layout, held, tile
        )[1]
        # A slot is refilled, or emptied, only after the jobs that use it.
        buffers = held.buffering.buffers or 1
        if held.slots >= count:
            turn = 0.0
        elif buffers == 1:
            turn = total / count + latency + ENGINE_LATENCY
        else:
            turn = 0.0
            rounds.append(
                (max(computing, busy["dma"]) + total + count * (latency + ENGINE_LATENCY)) / buffers
            )
        if held.role == "in" and computing:  # the core queues a load only two jobs ahead
            turn = max(turn, total / count + latency - npu.queue_depths[2] * computing / jobs)
        stalls += turn * (count - 1)
    hidden = min(lead, first["constant"])
    waits = first["in"] or first["constant"] > hidden or busy["in"]
    before = max(
        first["in"] + first["constant"] - hidden + latency * bool(waits), setting_up - lead
    )
    after = first["out"] + latency * bool(busy["out"])
    cycles = max(
        before + max(computing + stalls, *rounds, busy["core"]) + ENGINE_LATENCY + after,
        busy["in"] - hidden + latency + one_tile + after,
        before + one_tile + busy["out"] + latency * bool(busy["out"]),
    )
    return StageCost(cycles, busy["in"], busy["out"], computing)


def _add_tasks(layout: Layout, busy: Counter[str]) -> tuple[float, int, float]:
    """Adds the tasks' own work. Returns a tile's latency, the jobs, and the core's first cycles."""
    stage, npu = layout.stage, layout.npu
    whole = not any(loop in stage.root.reduced for loop in layout.loops)
    one_tile, jobs, setting_up = 0.0, 0, 0.0
    for number, task in enumerate(stage.tasks):
        if task.unit == "dma":
            for times, tile in _tiles(layout, layout.loops):
                levels, cycles, outward = task_transfer(layout, tile)
                busy["out" if outward else "in"] += times * cycles
                busy["dma"] += times * cycles
                busy["core"] += times * _core_transfers(levels, layout)
                jobs += times
            continue
        phase = task if whole or task is not stage.root else task.phases[False, True]
        engine = npu.matrix if task.unit == "matrix" else npu.vector
        drain = ENGINE_LATENCY + (engine.stages if engine else 0)
        # A job that reads what the one before it wrote cannot overlap with it.
        gap = drain if len(stage.tasks) > 1 or not whole else 1
        for times, tile in _tiles(layout, layout.loops[: layout.levels[number]]):
            job, cycles = best_job(layout, number, phase, tile)
            busy[task.unit] += times * (cycles + gap)
            if len(task.parts) > 1 and any(t.unit == "vector" for t in stage.tasks):
                busy["vector"] += times * cycles
            shape = CORE_PER_LEVEL * len(job.levels) * (len(phase.uses) + 1)
            per_tile = CORE_PER_STREAM * (len(phase.uses) + len(task.parts))
            busy["core"] += times * (per_tile + (shape if len(stage.tasks) > 1 else 0))
            jobs += times
        one_tile += best_job(layout, number, phase, layout.tiling.tile)[1] + drain
        setting_up = setting_up or shape + per_tile + CORE_PER_TRANSFER * len(layout.held)
    return one_tile, jobs, setting_up


def _core_transfers(levels: Sequence[Level], layout: Layout) -> int:
    looped = levels[levels_in_hardware(levels, layout.npu) :]
    return CORE_PER_TRANSFER * prod(level.bound for level in looped)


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
