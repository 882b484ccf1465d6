"""Estimates of how long a job or a transfer keeps its unit busy."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from math import gcd, prod

from npu_compile.description import Npu
from npu_compile.software.plan.jobs import AXES, Axis, Job, Level, Port, coalesce, widths
from npu_compile.software.plan.tasks import Task


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@cache
def bank_conflicts(rows: int, pitch: int, run: int, banks: int, word: int) -> float:
    """Cycles for `rows` runs of bytes that lie `pitch` apart, averaged over their alignment."""
    starts = range(0, word, gcd(word, pitch, run))
    total = 0
    for start in starts:
        words: defaultdict[int, set[int]] = defaultdict(set)
        for row in range(rows):
            first = start + row * pitch
            for number in range(first // word, (first + run - 1) // word + 1):
                words[number % banks].add(number)
        total += max(map(len, words.values()))
    return total / len(starts)


def job_cycles(job: Job, task: Task, ports: Sequence[Port], npu: Npu, banks: bool = True) -> float:
    """Without `banks`, as if every layout were free of conflicts."""
    engine = npu.matrix if task.unit == "matrix" else npu.vector
    width = widths(task, npu)
    bounds = [level.bound for level in job.levels]
    if job.fold is not None and job.array.rows is not None:
        bounds[job.array.rows] *= bounds[job.fold]
        bounds[job.fold] = 1
    spread = {axis: job.array.loop(axis) for axis in AXES}
    extents = {axis: 1 if n is None else bounds[n] for axis, n in spread.items()}
    trips = list(bounds)
    for axis, n in spread.items():
        if n is not None:
            trips[n] = ceil_div(bounds[n], width[axis])
    beats = prod(trips)
    steps = prod(n for n, level in zip(trips, job.levels, strict=True) if level.reduced)
    blocks = beats // steps

    def pieces(axis: Axis | None, at_once: int) -> float:
        """The beats that an average block takes along an axis."""
        if axis is None:
            return 1
        whole, rest = divmod(extents[axis], width[axis])
        total = whole * ceil_div(width[axis], at_once) + ceil_div(rest, at_once)
        return total / ceil_div(extents[axis], width[axis])

    def demand(stream: int, port: Port) -> float:
        def stride(axis: Axis | None) -> int:
            n = spread[axis] if axis else None
            return 0 if n is None else job.levels[n].strides[stream]

        rows = (
            min(port.rows, extents[port.row_axis]) if port.row_axis else 1,
            stride(port.row_axis),
        )
        columns = (min(port.columns, extents[port.column_axis]), stride(port.column_axis))
        if port.transposes and rows[1] == 1 and columns[1] not in (0, 1):
            rows, columns = columns, rows
        gathered = columns[1] not in (0, 1)
        cycles: float = columns[0] if gathered else 1
        if banks and rows[0] > 1:
            run = port.item * (columns[0] if columns[1] == 1 else 1)
            word = npu.scratchpad.word_bytes
            if port.writes and abs(rows[1]) * port.item < word:
                cycles *= rows[0]
            cycles *= bank_conflicts(rows[0], rows[1] * port.item, run, npu.scratchpad.banks, word)
        if port.each_step:
            return beats * cycles / _reuse(job, trips, stream)
        down = pieces(port.row_axis, port.rows) if rows[1] else 1
        return blocks * cycles * down * pieces(port.column_axis, port.columns)

    demands = [demand(stream, port) for stream, port in enumerate(ports)]
    cycles = beats * (_waiting(job, trips, engine.latency) if engine and steps > 1 else 1)
    if task.unit == "matrix" and npu.matrix:
        drain = npu.matrix.handover if len(task.parts) > 1 else None
        rows, columns = drain or (npu.matrix.result.rows, npu.matrix.result.columns)
        cycles = max(cycles, blocks * pieces("rows", rows) * pieces("columns", columns))
        # `a` goes first at the banks, and takes a share of them from `b`.
        a, b = (
            next(n for n, p in enumerate(ports) if p.each_step and p.row_axis == axis)
            for axis in ("rows", "depth")
        )
        taken = min(extents["rows"], width["rows"]) / npu.scratchpad.banks
        demands[b] /= 1 - min(0.5, taken * min(1, demands[a] / cycles))
    return max([cycles, *demands])


def _waiting(job: Job, trips: Sequence[int], latency: int) -> float:
    """The factor by which too few accumulators in flight slow a reduction."""
    along = 1 if job.interleave is None else trips[job.interleave]
    whole, rest = divmod(along, job.count)
    return (whole * max(job.count, latency) + (max(rest, latency) if rest else 0)) / along


def _reuse(job: Job, trips: Sequence[int], stream: int) -> float:
    """For how many beats in a row a stream stands still."""

    def moves(n: int) -> bool:
        folded = n == job.array.rows and job.fold is not None
        return bool(
            job.levels[n].strides[stream] or (folded and job.levels[job.fold or 0].strides[stream])
        )

    if job.interleave is not None and trips[job.interleave] > 1:
        along = trips[job.interleave]
        return 1 if moves(job.interleave) else along / ceil_div(along, job.count)
    factor = 1
    for n, count in enumerate(trips):
        if count > 1 and moves(n):
            break
        factor *= count
    return factor


def transfer_levels(
    bounds: Sequence[int], target: Sequence[int], source: Sequence[int], npu: Npu
) -> list[Level]:
    """A contiguous run, if only of one element, and the loops around it."""
    levels = [Level(*both) for both in zip(bounds, zip(target, source, strict=True), strict=True)]
    levels = coalesce(sorted(levels, key=lambda level: abs(level.strides[0])), npu.scratchpad.bytes)
    run = next((level for level in levels if level.strides == (1, 1)), Level(1, (1, 1)))
    return [run, *(level for level in levels if level is not run)]


def levels_in_hardware(levels: Sequence[Level], npu: Npu) -> int:
    """How many of a transfer's levels one job covers. The core loops over the rest."""
    limit = 1 << npu.dma.bound_bits
    fitting = [level.bound <= limit for level in levels[1 : 1 + npu.dma.levels]]
    return 1 + (fitting.index(False) if False in fitting else len(fitting))


def transfer_cycles(levels: Sequence[Level], item: int, side: int, aligned: int, npu: Npu) -> float:
    """`side` is the stream in main memory, whose start is a multiple of `aligned` elements."""
    bus = npu.memory.bus_bits // 8
    run, rows = levels[0].bound * item, prod(level.bound for level in levels[1:])
    step = gcd(bus, aligned * item, *(level.strides[side] * item for level in levels[1:]))
    return rows * (ceil_div(run, step) * step + bus - step) / bus
