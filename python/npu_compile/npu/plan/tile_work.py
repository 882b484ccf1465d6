"""The job and the transfers that one tile of a layout comes to."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd, prod

from npu_compile.nest.access import Access, Level
from npu_compile.npu.plan.job_cost import JobModel, transfer_cycles, transfer_levels
from npu_compile.npu.plan.jobs import fits_the_loops, job_options, port_of
from npu_compile.npu.plan.layout import Layout, is_on_chip
from npu_compile.npu.plan.lines import Part
from npu_compile.npu.plan.moves import gathering_transfer, outward_transfer
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.tasks import Buffer, Task
from npu_compile.npu.plan.tile_box import dot

TOO_DEEP = 1e15  # A job costs this much per element if the hardware's loops cannot count it.


def best_job(
    layout: Layout, number: int, variant: Task, tile: Sequence[int]
) -> tuple[JobModel, float]:
    """The fastest job for a tile of task `number`, and its cycles."""
    npu, array = layout.npu, layout.stage.arrays[number]
    sizes = layout.sizes(number, tile)
    strides = tuple(stream.strides for stream in layout.streams(number, variant))
    key = (sizes, strides, array)
    if key not in variant.best_jobs:
        ports = [port_of(variant, use, array, npu) for use in variant.uses]
        jobs = job_options(variant, sizes, strides, array, npu)
        costs = [
            (model, model.cycles() if fits_the_loops(model.job, npu) else TOO_DEEP * prod(sizes))
            for model in (JobModel(job, variant, ports, npu) for job in jobs)
        ]
        variant.best_jobs[key] = min(costs, key=lambda both: both[1])
    return variant.best_jobs[key]


def ring_transfer(
    layout: Layout, ring: TileRing, tile: Sequence[int], part: Part = "whole"
) -> tuple[list[Level], float]:
    """The levels, with strides (target, source), and the cycles."""
    sizes = (n for n, (_, step) in zip(layout.sizes(ring.task, tile), ring.box.steps) if step)
    key = (*sizes, part, _alignment(layout, 0, ring.origin))
    if key not in ring.known:
        ring.known[key] = _ring_transfer(layout, ring, tile, part)
    found: tuple[list[Level], float] = ring.known[key]
    return found


def _ring_transfer(
    layout: Layout, ring: TileRing, tile: Sequence[int], part: Part
) -> tuple[list[Level], float]:
    _, start, extents = layout.corners(ring, tile, part)
    if ring.role == "out":
        levels = transfer_levels(extents, ring.layout.strides, ring.box.strides, layout.npu)
        turned = [replace(level, strides=level.strides[::-1]) for level in levels]
        aligned = _alignment(layout, start, ring.origin)
        return outward_transfer(turned, ring.buffer.item, aligned, layout.npu)
    if ring.buffer.data is not None:  # A constant lies in main memory as it will in its slot.
        length = dot(ring.layout.strides, [n - 1 for n in extents]) + 1
        levels, aligned = [Level(length, (1, 1))], 0
    else:
        levels = transfer_levels(extents, ring.layout.strides, ring.box.strides, layout.npu)
        aligned = _alignment(layout, start, ring.origin)
    return levels, transfer_cycles(levels, ring.buffer.item, 1, aligned, layout.npu)


def task_transfer(layout: Layout, tile: Sequence[int]) -> tuple[list[Level], float, bool]:
    """A copy's or fill's levels, with strides (target, source); its cycles; whether it goes out."""
    task, npu = layout.stage.root, layout.npu
    *sources, target = layout.streams(0, task)
    item = task.writes[0].buffer.item
    if picks := task.main.picks:
        steps = zip(*(stream.strides for stream in (target, *sources)), strict=True)
        levels = [Level(*both) for both in zip(layout.sizes(0, tile), steps, strict=True)]
        aligned = _alignment(layout, sources[0].origin.offset, sources[0].origin)
        return *gathering_transfer(levels, picks, item, aligned, npu), False
    strides = sources[0].strides if sources else target.strides
    levels = transfer_levels(layout.sizes(0, tile), target.strides, strides, npu)
    outward = isinstance(target.where, Buffer) and not is_on_chip(target.where, layout.residents)
    side, far = (1, sources[0]) if sources and not outward else (0, target)
    aligned = _alignment(layout, far.origin.offset, far.origin)
    if outward:
        return *outward_transfer(levels, item, aligned, npu), True
    return levels, transfer_cycles(levels, item, side, aligned, npu), False


def _alignment(layout: Layout, start: int, origin: Access) -> int:
    """Every tile starts at a multiple of this many elements."""
    return gcd(start, *(origin.strides[loop] * layout.tiling.tile[loop] for loop in layout.loops))
