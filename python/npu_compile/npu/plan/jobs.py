"""Lists the ways in which one tile of a task can run on an engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from npu_compile.kernel.queries import reduction_identity
from npu_compile.nest.access import Level, coalesce
from npu_compile.nest.contraction import separate
from npu_compile.npu.plan.tasks import Task, Use
from npu_compile.npu.plan.windows import in_strips, most_rows, sliding, taps_at_once
from npu_compile.pe.datapath import Argument
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

Axis = Literal["rows", "columns", "depth"]
AXES: tuple[Axis, ...] = ("rows", "columns", "depth")


@dataclass(frozen=True)
class Array:
    """The loop that each axis of the engine unrolls. The vector engine's lanes are its columns."""

    rows: int | None = None
    columns: int | None = None
    depth: int | None = None
    swapped: bool = False  # The matrix engine's a and b change places.
    window: bool = False  # Each column has its own channel of a, as windows.py explains.

    def loop(self, axis: Axis | None) -> int | None:
        return getattr(self, axis) if axis else None


@dataclass(frozen=True)
class StreamerPort:
    """The streamer that serves a use: what it moves in one cycle."""

    row_axis: Axis | None
    rows: int
    column_axis: Axis
    columns: int
    item: int
    taps: int  # The words of two rows conflict if they are equal modulo this.
    each_step: bool = False  # It moves in every step of a reduction, not once for each result.
    transposes: bool = False
    writes: bool = False
    starts: bool = False  # It loads the matrix engine's accumulators.


@dataclass(frozen=True)
class Job:
    """One start of an engine: the levels that it counts, and which are spread over the array."""

    levels: tuple[Level, ...]  # The innermost comes first, and reductions come before the rest.
    array: Array  # Its numbers are levels, not loops.
    fold: int | None = None  # This level continues the rows.
    interleave: int | None = None  # Steps of this level are in flight together,
    count: int = 1  # each with one of so many accumulators.
    stride: int = 0  # In a window, neighbouring rows start so many taps apart.


def widths(task: Task, npu: Npu) -> dict[Axis, int]:
    if task.unit == Unit.MATRIX and npu.matrix:
        return dict(zip(AXES, npu.matrix.shape, strict=True))
    lanes = npu.vector.lanes if npu.vector and task.unit == Unit.VECTOR else 1
    return {"rows": 1, "columns": lanes, "depth": 1}


def may_reorder(task: Task) -> bool:
    parts = separate(task.main.nest)
    return parts is not None and reduction_identity(parts.reduce) is not None


def sides(task: Task, swapped: bool) -> tuple[int, int]:
    """Returns the inputs that the matrix engine's a and b streamers carry."""
    feeds = task.main.settings.streams if task.main.settings else ()
    a, b = (feed.number for feed in feeds[:2] if isinstance(feed, Argument))
    return (b, a) if swapped else (a, b)


def arrays(task: Task, npu: Npu) -> list[Array]:
    """Lists every way to lay the task's loops on its engine."""
    nest, settings = task.main.nest, task.main.settings
    parallel = [loop for loop in nest.parallel if nest.bounds[loop] > 1][::-1]
    if task.unit != Unit.MATRIX:
        return [Array(columns=loop) for loop in parallel if task.unit == Unit.VECTOR] or [Array()]
    summed = [loop for loop in sorted(nest.reduced, reverse=True) if nest.bounds[loop] > 1]
    if not may_reorder(task):  # A tree along K would change the order of the sum.
        summed = [] if npu.matrix and npu.matrix.reorders else summed[:1]
    if task.main.nibbles:  # The halves of a byte are read one after the other.
        summed = [loop for loop in summed if loop != len(nest.bounds) - 1]
    depths: list[int | None] = [*summed]
    found = []
    for swapped in (False, True) if settings and settings.symmetric else (False,):
        a, b = (nest.inputs[number].access.strides for number in sides(task, swapped))
        rows = [loop for loop in parallel if not b[loop]]
        columns = [loop for loop in parallel if not a[loop]]
        choices = product([*rows, None], [*columns, None], depths or [None])
        found += [Array(m, n, k, swapped) for m, n, k in choices if m is None or m != n]
        if npu.matrix and npu.matrix.window and not task.limits:
            channels = [loop for loop in parallel if a[loop] == 1 and b[loop]]
            choices = product(rows, channels, [*summed, None])
            found += [Array(m, n, k, swapped, window=True) for m, n, k in choices]
    return [a for a in found if not a.window or a.depth is None or strip_rows(task, a, npu)]


def strip_rows(task: Task, array: Array, npu: Npu) -> int | None:
    """Counts the results that one strip can give, if taps slide along the array's rows."""
    if not (npu.matrix and array.window) or array.rows is None or array.depth is None:
        return None
    a = task.main.nest.inputs[sides(task, array.swapped)[0]].access.strides
    taps = taps_at_once(npu.matrix, task.bounds[array.depth])
    steps = sliding(npu.matrix, a[array.rows], a[array.depth])
    return most_rows(npu.matrix, taps, steps[0]) * steps[1] if steps and taps > 1 else None


def port_of(task: Task, use: Use, array: Array, npu: Npu) -> StreamerPort:
    item, writes, matrix = use.buffer.item, use.role == "out", npu.matrix
    taps, a_taps = npu.scratchpad.taps, npu.scratchpad.a_taps
    if task.unit != Unit.MATRIX or matrix is None:
        lanes = widths(task, npu)["columns"]
        return StreamerPort(None, 1, "columns", lanes, item, taps, use.role == "in", writes=writes)
    m, n, k = matrix.shape
    if use.part > 0 and matrix.handover:
        rows, columns = matrix.handover
        return StreamerPort("rows", rows, "columns", columns, item, taps, writes=writes)
    if use.role != "in":
        streamer = matrix.result if writes else matrix.initial
        rows, columns = streamer.rows, streamer.columns
        return StreamerPort(
            "rows", rows, "columns", columns, item, taps, writes=writes, starts=not writes
        )
    if use.number == sides(task, array.swapped)[0]:
        axis: Axis = "columns" if array.window else "depth"
        return StreamerPort("rows", m, axis, k, item, a_taps, True, matrix.transposes[0])
    return StreamerPort("depth", k, "columns", n, item, taps, True, matrix.transposes[1])


def job_options(
    task: Task, sizes: Sequence[int], strides: Sequence[Sequence[int]], array: Array, npu: Npu
) -> list[Job]:
    """Lists the ways to run a tile whose streams have `strides`."""
    loops = [*sorted(task.reduced, reverse=True), *_parallel_loops(task, npu)]
    limit = 1 << npu.loops.bound_bits
    levels = [Level(sizes[n], tuple(s[n] for s in strides), (n,), n in task.reduced) for n in loops]
    levels = coalesce(levels, limit, in_order=True, apart=task.limits)

    def level_of(loop: int | None) -> int | None:
        return next((n for n, level in enumerate(levels) if loop in level.loops), None)

    rows, columns, depth = (level_of(array.loop(axis)) for axis in AXES)
    plain = Job(
        tuple(levels), Array(None if rows == columns else rows, columns, depth, array.swapped)
    )
    if array.window and npu.matrix and columns is not None:
        fed = (0, "in", sides(task, array.swapped)[0])
        a = [(use.part, str(use.role), use.number) for use in task.uses].index(fed)
        rows = plain.array.rows
        if array.rows is not None and sizes[array.rows] == 1 and depth is not None:
            # A strip with one result still takes a line of taps in one step.
            steps = [levels[depth].strides[a] * (n == a) for n in range(len(strides))]
            rows, levels = len(levels), [*levels, Level(1, tuple(steps), (array.rows,))]
        cut = in_strips(levels, (rows, columns, depth), a, npu.matrix)
        spread = Array(cut.rows, cut.columns, cut.depth, array.swapped, window=True)
        plain, levels = Job(cut.levels, spread, stride=cut.stride), list(cut.levels)
    jobs = [plain, *_folded(plain, task, npu)]
    engine = npu.matrix if task.unit == Unit.MATRIX else npu.vector
    if engine is None or engine.interleave == 1 or not any(level.reduced for level in levels):
        return jobs
    return jobs + [
        replace(job, interleave=n, count=engine.interleave)
        for job in jobs
        for n, level in enumerate(levels)
        if not level.reduced and n != job.fold
    ]


def _parallel_loops(task: Task, npu: Npu) -> list[int]:
    """The innermost comes first. Results are written in order, unless they are handed over.

    Then the loops over channels go last: a bias or a scale that stands still takes no bank. The
    first generation loses more by the scattered writes than it gains.
    """
    written = task.parts[-1].nest.outputs[0].access.strides
    channels_last = len(task.parts) > 1 and npu.generation > 1
    once_a_block = [u for u in task.reads if u.part or u.role == "init"] if channels_last else []

    def moving(loop: int) -> int:
        return sum(use.access.strides[loop] != 0 for use in once_a_block)

    return sorted(task.main.nest.parallel, key=lambda loop: (moving(loop), abs(written[loop])))


def fits_the_loops(job: Job, npu: Npu) -> bool:
    counted = all(level.bound <= 1 << npu.loops.bound_bits for level in job.levels)
    return counted and len(job.levels) - (job.fold is not None) <= npu.loops.levels


def _folded(job: Job, task: Task, npu: Npu) -> list[Job]:
    """Rows that do not fill the array can run on into another loop that `b` stands still on."""
    rows, limit = job.array.rows, 1 << npu.loops.bound_bits
    if task.limits or rows is None or job.levels[rows].bound % widths(task, npu)["rows"] == 0:
        return []
    if job.array.window and job.array.depth is not None:  # Taps slide along one line only.
        return []
    b = task.main.nest.inputs[sides(task, job.array.swapped)[1]].access
    return [
        replace(job, fold=n)
        for n, level in enumerate(job.levels)
        if n not in (rows, job.array.columns)
        and not level.reduced
        and not any(b.strides[loop] for loop in level.loops)
        and level.bound * job.levels[rows].bound < limit
    ]
