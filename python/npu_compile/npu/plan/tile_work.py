"""The job and the transfers that one tile of a layout comes to."""

from collections.abc import Sequence
from math import gcd, prod
from typing import cast

from npu_compile.nest.access import Level
from npu_compile.npu.plan.job_cost import JobModel, transfer_cycles, transfer_levels
from npu_compile.npu.plan.jobs import Job, fits_the_loops, job_options, port_of
from npu_compile.npu.plan.layout import Layout, TileRing, is_on_chip
from npu_compile.npu.plan.tasks import Task
from npu_compile.npu.plan.tile_box import dot

TOO_DEEP = 1e15  # the cost of a job that the hardware's loops cannot count


def best_job(layout: Layout, number: int, variant: Task, tile: Sequence[int]) -> tuple[Job, float]:
    npu, array = layout.npu, layout.stage.arrays[number]
    sizes = layout.sizes(number, tile)
    strides = tuple(placed.strides for placed in layout.streams(number, variant))
    key = (sizes, strides, array)
    if key not in variant.jobs:
        ports = [port_of(variant, use, array, npu) for use in variant.uses]
        costs = [
            (job, JobModel(job, variant, npu).cycles(ports))
            if fits_the_loops(job, npu)
            else (job, TOO_DEEP * prod(sizes))
            for job in job_options(variant, sizes, strides, array, npu)
        ]
        variant.jobs[key] = min(costs, key=lambda both: both[1])
    return cast(tuple[Job, float], variant.jobs[key])


def ring_transfer(layout: Layout, ring: TileRing, tile: Sequence[int]) -> tuple[list[Level], float]:
    """The levels, with strides in the scratchpad and in main memory, and the cycles."""
    lows, counts = ring.box.bounds(layout.sizes(ring.task, tile))
    if ring.buffer.data is not None:  # packed just as it is held
        length = dot(ring.layout.strides, [n - 1 for n in counts]) + 1
        levels, aligned = [Level(length, (1, 1))], 0
    else:
        levels = transfer_levels(counts, ring.layout.strides, ring.box.strides, layout.npu)
        steps = (ring.origin.strides[loop] * layout.tiling.tile[loop] for loop in layout.loops)
        aligned = gcd(ring.origin.offset + dot(ring.box.strides, lows), *steps)
    return levels, transfer_cycles(levels, ring.buffer.item, 1, aligned, layout.npu)


def task_transfer(layout: Layout, tile: Sequence[int]) -> tuple[list[Level], float, bool]:
    """For a copy or a fill: levels (target, source), cycles, and whether it goes out."""
    task = layout.stage.root
    *sources, target = layout.streams(0, task)
    strides = sources[0].strides if sources else target.strides
    levels = transfer_levels(layout.sizes(0, tile), target.strides, strides, layout.npu)
    outward = not isinstance(target.where, TileRing) and not is_on_chip(
        target.where, layout.residents
    )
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
