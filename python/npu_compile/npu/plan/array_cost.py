"""Estimates a whole task as one job, before it has tiles."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf, prod

from npu_compile.nest.access import Access
from npu_compile.nest.moves import SHORTEST_SHUFFLE
from npu_compile.npu.plan.job_cost import JobModel
from npu_compile.npu.plan.jobs import AXES, Array, job_options, port_of, strip_rows, widths
from npu_compile.npu.plan.layout import packed_order
from npu_compile.npu.plan.stages import Stage
from npu_compile.npu.plan.tasks import Task, Use
from npu_compile.npu.plan.tile_box import TileBox
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

PACKED_B = 0.95  # Weights are better on `b`, where packing keeps them in step with the DMA.


def fastest_of(ways: Sequence[tuple[Task, Array]], npu: Npu) -> tuple[int, float]:
    """The place of the first way with the fewest `array_cycles`, and those cycles."""
    best = inf, 0
    for least, place in sorted((_at_peak(*way, npu), place) for place, way in enumerate(ways)):
        if PACKED_B * least > best[0]:
            break
        best = min(best, (array_cycles(*ways[place], npu), place))
    return best[1], best[0]


def array_cycles(task: Task, array: Array, npu: Npu) -> float:
    """The cycles with constants packed and no bank conflicts, less a bonus for weights on `b`."""
    constants = [use for use in task.uses if use.buffer.data is not None]
    on_b = any(port_of(task, use, array, npu).row_axis == "depth" for use in constants)
    return _cycles(task, array, _packable(task, array, npu), npu) * (PACKED_B if on_b else 1)


def _packable(task: Task, array: Array, npu: Npu) -> list[Use]:
    constants = [use for use in task.uses if use.buffer.data is not None]
    return constants + shuffled_results(task, array, npu)


def shuffled_results(task: Task, array: Array, npu: Npu) -> list[Use]:
    """The lanes would write these an element a cycle, so they leave the order to the DMA."""
    if task.unit != Unit.VECTOR or array.columns is None or not npu.dma.lanes:
        return []
    return [
        use
        for use in task.writes
        if abs(use.access.strides[array.columns]) > 1
        and 1 in use.access.strides
        and use.access.elements(task.bounds) >= SHORTEST_SHUFFLE
        and not use.buffer.given_on_chip
    ]


def engine_cycles(stage: Stage, npu: Npu) -> float:
    """The cycles of the busier engine, which no tiling of the stage undercuts by much."""
    busy: defaultdict[Unit, float] = defaultdict(float)
    for task, array in zip(stage.tasks, stage.arrays, strict=True):
        for part in task.parts if task.unit != Unit.DMA else ():
            busy[part.unit] += _cycles(task, array, _packable(task, array, npu), npu)
    return max(busy.values(), default=0)


def least_cycles(task: Task, array: Array, npu: Npu) -> float:
    """The engine's cycles if the DMA may pack any operand."""
    if task.unit == Unit.DMA:
        return 0
    constants = [use for use in task.uses if use.buffer.data is not None]
    return min(_cycles(task, array, packed, npu) for packed in (constants, task.uses))


def _at_peak(task: Task, array: Array, npu: Npu) -> float:
    """The cycles if each axis that has a loop is always full."""
    width = widths(task, npu)
    return prod(task.bounds) / prod(width[axis] for axis in AXES if array.loop(axis) is not None)


def _cycles(task: Task, array: Array, packed: Sequence[Use], npu: Npu) -> float:
    accesses = (_packed(task, u, array, npu) if u in packed else u.access for u in task.uses)
    strides = [access.strides for access in accesses]
    ports = [port_of(task, use, array, npu) for use in task.uses]

    def fastest(sizes: Sequence[int]) -> float:
        jobs = job_options(task, sizes, strides, array, npu)
        return min(JobModel(job, task, ports, npu, conflicts=False).cycles() for job in jobs)

    cycles = fastest(task.bounds)
    if (most := strip_rows(task, array, npu)) and (loop := array.rows) is not None:
        # A job's strips are all alike, so it may pay to leave the last few rows to a second tile.
        whole, rest = divmod(task.bounds[loop], most)
        if whole and rest:
            tiles = (
                (*task.bounds[:loop], n, *task.bounds[loop + 1 :]) for n in (whole * most, rest)
            )
            cycles = min(cycles, sum(map(fastest, tiles)) + npu.timing.helper_job)
    return cycles


def _packed(task: Task, use: Use, array: Array, npu: Npu) -> Access:
    box = TileBox.of(use.access.strides, task.bounds, [0])
    counts = box.bounds(task.bounds)[1]
    pitches, size = [0] * len(counts), 1
    for dim in packed_order(task, use, array, box, npu):
        pitches[dim], size = size, size * counts[dim]
    return box.access(0, Access(0, tuple(pitches)))
