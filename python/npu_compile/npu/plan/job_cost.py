"""Estimates of how long a job or a transfer keeps its unit busy."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product, takewhile
from math import gcd, prod

from npu_compile.nest.access import Level, coalesce
from npu_compile.npu.plan.jobs import AXES, Axis, Job, StreamerPort, widths
from npu_compile.npu.plan.tasks import Task
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@cache
def bank_conflicts(
    rows: int, pitch: int, run: int, banks: int, word: int, fold: tuple[int, int] = (1, 0)
) -> float:
    """
    Average cycles for `rows` runs of bytes that lie `pitch` apart.

    `fold` is a count of rows, and the bytes that are skipped after so many.
    """
    count, skip = fold
    cases = list(product(range(0, word, gcd(word, pitch, run)), range(0, count, gcd(count, rows))))
    total = 0
    for start, top in cases:
        words: defaultdict[int, set[int]] = defaultdict(set)
        for row in range(top, top + rows):
            first = start + row * pitch + row // count * skip
            for number in range(first // word, (first + run - 1) // word + 1):
                words[number % banks].add(number)
        total += max(map(len, words.values()))
    return total / len(cases)


class JobModel:
    """A job takes as long as the busiest of its PEs and its streamers."""

    def __init__(self, job: Job, task: Task, npu: Npu, banks: bool = True) -> None:
        """Without `banks`, as if every layout were free of conflicts."""
        self.job, self.task, self.npu, self.banks = job, task, npu, banks
        self.width = widths(task, npu)
        self.spread = {axis: job.array.loop(axis) for axis in AXES}
        bounds = [level.bound for level in job.levels]
        if job.fold is not None and job.array.rows is not None:
            bounds[job.array.rows] *= bounds[job.fold]
            bounds[job.fold] = 1
        self.extent = {axis: 1 if n is None else bounds[n] for axis, n in self.spread.items()}
        self.trips = bounds
        for axis, n in self.spread.items():
            if n is not None:
                self.trips[n] = ceil_div(bounds[n], self.width[axis])
        self.beats = prod(self.trips)
        self.blocks = prod(
            n for n, level in zip(self.trips, job.levels, strict=True) if not level.reduced
        )

    def cycles(self, ports: Sequence[StreamerPort]) -> float:
        matrix = self.npu.matrix if self.task.unit == Unit.MATRIX else None
        engine = matrix or self.npu.vector
        cycles: float = self.beats
        if engine and self.beats > self.blocks:
            cycles *= self._waiting(engine.latency)
        demands = [self._demand(stream, port) for stream, port in enumerate(ports)]
        if matrix:
            handed = matrix.handover if len(self.task.parts) > 1 else None
            rows, columns = handed or (matrix.result.rows, matrix.result.columns)
            drain = self.blocks * self._pieces("rows", rows) * self._pieces("columns", columns)
            slowdown = 1 if self._leaves_banks_free(ports) else self.npu.timing.drain_slowdown
            stores = (demands[n] for n, port in enumerate(ports) if port.writes and not handed)
            cycles = max(cycles, drain, slowdown * max(stores, default=0))
            cycles = max(cycles, self._shared_banks(ports, demands))
            for demand in (demands[n] for n, port in enumerate(ports) if port.starts):
                if self.job.count > 1:  # interleaved blocks start together, but load one by one
                    cycles += max(0, demand - self.blocks) / 2
                cycles = max(
                    cycles, 2 * demand if demand > self.blocks or drain <= self.blocks else 0
                )
        return max([cycles, *demands])

    def pressure(self, ports: Sequence[StreamerPort], cycles: float) -> tuple[float, float]:
        """The words that it uses in a cycle, and how little slack it has for the DMA (0 to 1)."""
        words, exposed, bus = 0.0, 0.0, self.npu.memory.bus_bits // 8
        for stream, port in enumerate(ports):
            rows = min(port.rows, self.extent[port.row_axis]) if port.row_axis else 1
            columns = min(port.columns, self.extent[port.column_axis])
            contiguous = self._stride(stream, port.column_axis) == 1
            run = columns * port.item if contiguous else port.item
            compact = rows == 1 or abs(self._stride(stream, port.row_axis)) <= 2 * columns
            rate = min(1, self._demand(stream, port) / cycles)
            width = rows * ceil_div(run, self.npu.scratchpad.word_bytes)
            words += rate * width * (self.npu.timing.in_step if compact else 1)
            if not (compact and rows * run == bus):  # those fall into step with the DMA
                exposed = max(exposed, 2 * rate - 1)
        return (
            (self.npu.timing.in_step * words, 0)
            if self._leaves_banks_free(ports)
            else (words, exposed)
        )

    def _leaves_banks_free(self, ports: Sequence[StreamerPort]) -> bool:
        """Whether `a` takes few banks, and `b`, which then runs at full rate, reads in runs."""
        if self.task.unit != Unit.MATRIX:
            return False
        a, b = _operands(ports)
        taken = ports[a].rows * self._demand(a, ports[a]) / self.beats
        in_runs = abs(self._stride(b, "depth")) <= 2 * ports[b].columns
        return in_runs and taken <= self.npu.timing.few_banks * self.npu.scratchpad.banks

    def _shared_banks(self, ports: Sequence[StreamerPort], demands: Sequence[float]) -> float:
        """`a` goes first at the banks, so `b` keeps up only while it is read at a lower rate."""
        if self._leaves_banks_free(ports):
            return self.beats
        a, b = _operands(ports)
        rows = min(self.extent["rows"], self.width["rows"])
        taken = min(0.5, self.npu.timing.lost_to_a * rows / self.npu.scratchpad.banks)
        job, alone = self.job, 0.0
        if job.interleave is not None and self.trips[job.interleave] % job.count == 1:
            alone = self.beats / self.trips[job.interleave]  # the beats with nothing to pair with
        slowed = demands[b] / (1 - taken * min(1, demands[a] / self.beats))
        return max(slowed, self.beats + alone * taken / (1 - taken))

    def _waiting(self, latency: int) -> float:
        """The factor by which too few accumulators in flight slow a reduction."""
        job = self.job
        along = 1 if job.interleave is None else self.trips[job.interleave]
        whole, rest = divmod(along, job.count)
        return (whole * max(job.count, latency) + (max(rest, latency) if rest else 0)) / along

    def _pieces(self, axis: Axis | None, at_once: int) -> float:
        """The beats that an average block takes along an axis."""
        if axis is None:
            return 1
        whole, rest = divmod(self.extent[axis], self.width[axis])
        total = whole * ceil_div(self.width[axis], at_once) + ceil_div(rest, at_once)
        return total / ceil_div(self.extent[axis], self.width[axis])

    def _stride(self, stream: int, axis: Axis | None) -> int:
        level = self.spread[axis] if axis else None
        return 0 if level is None else self.job.levels[level].strides[stream]

    def _skip(self, stream: int) -> int:
        """The elements that a stream jumps where the folded loop takes over."""
        job = self.job
        if job.fold is None or job.array.rows is None:
            return 0
        rows = job.levels[job.array.rows]
        return job.levels[job.fold].strides[stream] - rows.bound * rows.strides[stream]

    def _demand(self, stream: int, port: StreamerPort) -> float:
        """The cycles for which a streamer is busy."""
        pitch, step = self._stride(stream, port.row_axis), self._stride(stream, port.column_axis)
        rows = min(port.rows, self.extent[port.row_axis]) if port.row_axis else 1
        columns = min(port.columns, self.extent[port.column_axis])
        skip = self._skip(stream) if port.row_axis == "rows" else 0
        if port.transposes and pitch == 1 and step not in (0, 1) and not skip:
            rows, pitch, columns, step = columns, step, rows, pitch
        cycles: float = 1 if step in (0, 1) else columns
        if self.banks and rows > 1:
            word = self.npu.scratchpad.word_bytes
            if port.writes and abs(pitch) * port.item < word:
                cycles *= rows
            run = port.item * (columns if step == 1 else 1)
            count = self.job.levels[self.job.array.rows or 0].bound if skip else 1
            fold = (min(count, 4 * rows), skip * port.item)
            ways = bank_conflicts(rows, pitch * port.item, run, port.taps, word, fold)
            cycles *= 1 + (ways - 1) * (self.npu.timing.lasting_conflicts if port.each_step else 1)
        if port.each_step:
            return self.beats * cycles / self._reuse(stream)
        down = self._pieces(port.row_axis, port.rows) if pitch or skip else 1
        return self.blocks * cycles * down * self._pieces(port.column_axis, port.columns)

    def _reuse(self, stream: int) -> float:
        """For how many beats in a row a stream stands still."""
        job = self.job

        def moves(n: int) -> bool:
            return bool(
                job.levels[n].strides[stream] or (n == job.array.rows and self._skip(stream))
            )

        if job.interleave is not None and (along := self.trips[job.interleave]) > 1:
            return 1 if moves(job.interleave) else along / ceil_div(along, job.count)
        still = takewhile(lambda n: self.trips[n] == 1 or not moves(n), range(len(self.trips)))
        return prod(self.trips[n] for n in still)


def _operands(ports: Sequence[StreamerPort]) -> list[int]:
    """The streams of the matrix engine's `a` and `b`."""
    steady = [n for n, port in enumerate(ports) if port.each_step]
    return sorted(steady, key=lambda n: ports[n].row_axis != "rows")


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
