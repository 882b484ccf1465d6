"""Estimates how long a job or a transfer keeps its unit busy.

A beat is one step of the array, or what a streamer moves for it. A block is the results that the
array holds at once, so a reduction spends several beats on each block. `Timing` has the constants.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import takewhile
from math import gcd, prod
from typing import NamedTuple

from npu_compile.nest.access import Level, coalesce
from npu_compile.npu.plan.banks import bank_conflicts
from npu_compile.npu.plan.jobs import AXES, Axis, Job, StreamerPort, widths
from npu_compile.npu.plan.tasks import Task
from npu_compile.support.units import Unit
from npu_compile.target.description import MatrixEngine, Npu


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


class _Load(NamedTuple):
    cycles: float  # An npu_reader or an npu_writer is busy for so long.
    words: float  # It takes so many from the banks, or gives them so many.


class JobModel:
    """A job takes as long as the busiest part of its engine. A stream is an index into `ports`."""

    def __init__(
        self, job: Job, task: Task, ports: Sequence[StreamerPort], npu: Npu, conflicts: bool = True
    ) -> None:
        """Without `conflicts`, the streamers and their rows are taken never to meet in a bank."""
        self.job, self.task, self.ports, self.npu, self.conflicts = job, task, ports, npu, conflicts
        self.width = widths(task, npu)
        self.unrolled = {axis: job.array.loop(axis) for axis in AXES}
        bounds = [level.bound for level in job.levels]
        if job.fold is not None and job.array.rows is not None:
            bounds[job.array.rows] *= bounds[job.fold]
            bounds[job.fold] = 1
        self.extent = {axis: 1 if n is None else bounds[n] for axis, n in self.unrolled.items()}
        self.trips = bounds
        for axis, n in self.unrolled.items():
            if n is not None:
                self.trips[n] = ceil_div(bounds[n], self.width[axis])
        self.beats = prod(self.trips)
        self.blocks = prod(n for n, level in zip(self.trips, job.levels) if not level.reduced)
        loads = [self._streamer_load(stream) for stream in range(len(ports))]
        self.busy, self.words = [each.cycles for each in loads], [each.words for each in loads]

    def cycles(self) -> float:
        matrix = self.npu.matrix if self.task.unit == Unit.MATRIX else None
        engine = matrix or self.npu.vector
        cycles: float = self.beats
        if engine and self.beats > self.blocks:
            cycles *= self._accumulator_slowdown(engine.latency)
        return max([self._matrix_cycles(matrix, cycles) if matrix else cycles, *self.busy])

    def _matrix_cycles(self, matrix: MatrixEngine, computing: float) -> float:
        """The array also waits for the parts around it in npu_matrix_engine.sv."""
        # npu_matrix_drain takes a block out a row a cycle, or in pieces that fit the lanes.
        handover = matrix.handover if len(self.task.parts) > 1 else None
        rows, columns = handover or (matrix.result.rows, matrix.result.columns)
        draining = self.blocks * self._pieces("rows", rows) * self._pieces("columns", columns)
        # The result's streamer gives way to `a` and `b` at the banks.
        streamers = list(zip(self.ports, self.busy, strict=True))
        storing = max((busy for port, busy in streamers if port.writes and not handover), default=0)
        storing *= 1 if self._leaves_banks_free else self.npu.timing.drain_slowdown
        cycles = max(computing, draining, storing, self._operand_cycles(), self._bank_cycles())
        # Each block gets its first values a row a cycle, or equal rows at once.
        for loading in (busy for port, busy in streamers if port.starts):
            if matrix.entries and not matrix.entries[0]:  # They are added as it drains.
                return max(cycles, loading)
            if self.job.count > 1:  # Interleaved blocks start together, but load one by one.
                cycles += max(0, loading - self.blocks) / 2
            # Its streamer's FIFO of two beats cannot sustain a beat a cycle, and counts as half
            # rate. That is hidden if a block takes one beat to load but longer to drain.
            if loading > self.blocks or draining <= self.blocks:
                cycles = max(cycles, 2 * loading)
        return cycles

    def _bank_cycles(self) -> float:
        """With few banks, their words limit the job. What is read once a block mostly repeats."""
        moved = zip(self.ports, self.words, strict=True)
        words = sum(count for port, count in moved if port.each_step or port.writes)
        return words / (self.npu.timing.banks_in_use * self.npu.scratchpad.banks)

    def _operand_cycles(self) -> float:
        """The scratchpad's arbiter serves `a` first, so `b` loses a share of its requests."""
        if self._leaves_banks_free or not self.conflicts:
            return self.beats
        a, b = self._a_and_b
        rows = min(self.extent["rows"], self.width["rows"])
        lost = min(0.5, self.npu.timing.lost_to_a * rows / self.npu.scratchpad.banks)
        slowed = self.busy[b] / (1 - lost * min(1, self.busy[a] / self.beats))
        # Interleaved blocks share an operand's beat, but a block that is left over has no partner.
        job, unpaired = self.job, 0.0
        if job.interleave is not None and self.trips[job.interleave] % job.count == 1:
            unpaired = self.beats / self.trips[job.interleave]
        return max(slowed, self.beats + unpaired * lost / (1 - lost))

    @cached_property
    def _leaves_banks_free(self) -> bool:
        """Whether `a` takes few banks and `b` reads neighbouring words, so they rarely meet."""
        if self.task.unit != Unit.MATRIX:
            return False
        a, b = self._a_and_b
        taken = self.ports[a].rows * self.busy[a] / self.beats
        compact = abs(self._stride(b, "depth")) <= 2 * self.ports[b].columns
        return compact and taken <= self.npu.timing.few_banks * self.npu.scratchpad.banks

    @cached_property
    def _a_and_b(self) -> list[int]:
        operands = [n for n, port in enumerate(self.ports) if port.each_step]
        return sorted(operands, key=lambda n: self.ports[n].row_axis != "rows")

    def _accumulator_slowdown(self, latency: int) -> float:
        """An accumulator is free again after `latency` cycles, so fewer in flight leave gaps."""
        job = self.job
        along = 1 if job.interleave is None else self.trips[job.interleave]
        whole, rest = divmod(along, job.count)
        return (whole * max(job.count, latency) + (max(rest, latency) if rest else 0)) / along

    def bank_pressure(self, cycles: float) -> tuple[float, float]:
        """How the job and the DMA hinder each other at the banks.

        The first figure is the words a cycle that a DMA beat can meet. The second, from 0 to 1, is
        the share of lost words that the job cannot make up: none below half of a streamer's rate.
        """
        words, exposed, timing = 0.0, 0.0, self.npu.timing
        for stream, port in enumerate(self.ports):
            rows, columns = self._beat_shape(port)
            length = port.item * (columns if self._stride(stream, port.column_axis) == 1 else 1)
            compact = rows == 1 or abs(self._stride(stream, port.row_axis)) <= 2 * columns
            rate = min(1, self.busy[stream] / cycles)
            width = rows * ceil_div(length, self.npu.scratchpad.word_bytes)
            words += rate * width * (timing.in_step if compact else 1)
            # A compact stream as wide as the bus meets the DMA once, and then follows behind it.
            if not (compact and rows * length == self.npu.transfer_bytes):
                exposed = max(exposed, 2 * rate - 1)
        return (timing.in_step * words, 0) if self._leaves_banks_free else (words, exposed)

    def _streamer_load(self, stream: int) -> _Load:
        port, word = self.ports[stream], self.npu.scratchpad.word_bytes
        pitch, step = self._stride(stream, port.row_axis), self._stride(stream, port.column_axis)
        rows, columns = self._beat_shape(port)
        if self._reads_strips(port):
            pitch //= self.job.stride
        skip = self._skip(stream) if port.row_axis == "rows" else 0
        if port.transposes and pitch == 1 and step not in (0, 1) and not skip:
            rows, pitch, columns, step = columns, step, rows, pitch
        # A row takes one access if it is contiguous, and otherwise one for each element.
        accesses = 1 if step in (0, 1) else columns
        beat, words = float(accesses), 0.0
        if self.conflicts:
            if port.writes and abs(pitch) * port.item < word:  # Rows take turns to write a word.
                beat *= rows
            length = port.item * (columns if step == 1 else 1)
            count = self.job.levels[self.job.array.rows or 0].bound if skip else 1
            fold = (min(count, 4 * rows), skip * port.item)
            on_taps = partial(bank_conflicts, rows, pitch * port.item, length, word=word, fold=fold)
            words = accesses * on_taps(taps=1)
            if rows > 1:
                lasting = self.npu.timing.lasting_conflicts if port.each_step else 1
                beat *= 1 + (on_taps(taps=port.taps) - 1) * lasting
        if port.each_step:
            repeats = self._repeats(stream)
            return _Load(self.beats * beat / repeats, self.beats * words / repeats)
        down = self._pieces(port.row_axis, port.rows) if pitch or skip else 1
        along = self._pieces(port.column_axis, port.columns)
        return _Load(self.blocks * beat * down * along, self.blocks * words * down * along)

    def _repeats(self, stream: int) -> float:
        """For how many beats in a row a stream has the same addresses, which it reads only once."""
        job = self.job

        def moves(n: int) -> bool:
            folded = n == job.array.rows and self._skip(stream)
            return bool(job.levels[n].strides[stream] or folded)

        if job.interleave is not None and (along := self.trips[job.interleave]) > 1:
            return 1 if moves(job.interleave) else along / ceil_div(along, job.count)
        still = takewhile(lambda n: self.trips[n] == 1 or not moves(n), range(len(self.trips)))
        return prod(self.trips[n] for n in still)

    def _beat_shape(self, port: StreamerPort) -> tuple[int, int]:
        rows = min(port.rows, self.extent[port.row_axis]) if port.row_axis else 1
        if self._reads_strips(port):
            rows = (rows - 1) * self.job.stride + self.extent["depth"]
        return rows, min(port.columns, self.extent[port.column_axis])

    def _reads_strips(self, port: StreamerPort) -> bool:
        return bool(self.job.stride) and port.each_step and port.row_axis == "rows"

    def _pieces(self, axis: Axis | None, at_once: int) -> float:
        """The cycles that an average block takes along an axis, at `at_once` elements a cycle."""
        if axis is None:
            return 1
        whole, rest = divmod(self.extent[axis], self.width[axis])
        total = whole * ceil_div(self.width[axis], at_once) + ceil_div(rest, at_once)
        return total / ceil_div(self.extent[axis], self.width[axis])

    def _stride(self, stream: int, axis: Axis | None) -> int:
        level = self.unrolled[axis] if axis else None
        return 0 if level is None else self.job.levels[level].strides[stream]

    def _skip(self, stream: int) -> int:
        """The elements that a stream jumps where the array's rows go on into the folded loop."""
        job = self.job
        if job.fold is None or job.array.rows is None:
            return 0
        rows = job.levels[job.array.rows]
        return job.levels[job.fold].strides[stream] - rows.bound * rows.strides[stream]


@dataclass(frozen=True)
class ShuffledRun(Level):
    """A first level that is contiguous only in the target. A pattern reads its `parts`."""

    parts: tuple[Level, ...] = ()


@dataclass(frozen=True)
class GatheredRun(Level):
    """A first level that the DMA repeats for the `rows` that its indices pick."""

    rows: Level = field(kw_only=True)


def transfer_levels(
    bounds: Sequence[int], target: Sequence[int], source: Sequence[int], npu: Npu
) -> list[Level]:
    """The first level is contiguous at both ends, if only for one element; the rest repeat it."""
    levels = [Level(*both) for both in zip(bounds, zip(target, source, strict=True), strict=True)]
    levels = coalesce(sorted(levels, key=lambda level: abs(level.strides[0])), npu.scratchpad.bytes)
    run = next((level for level in levels if level.strides == (1, 1)), Level(1, (1, 1)))
    return [run, *(level for level in levels if level is not run)]


def levels_in_hardware(levels: Sequence[Level], npu: Npu) -> int:
    """How many of a transfer's levels one job covers. The core loops over the rest."""
    if isinstance(levels[0], GatheredRun):
        return 1
    limit = 1 << npu.dma.bound_bits
    fitting = [level.bound <= limit for level in levels[1 : 1 + npu.dma.levels]]
    return 1 + (fitting.index(False) if False in fitting else len(fitting))


def transfer_cycles(levels: Sequence[Level], item: int, side: int, aligned: int, npu: Npu) -> float:
    """The beats on the bus, counting those that a misaligned row fills only partly.

    `side` is the end in main memory, whose start is a multiple of `aligned` elements.
    """
    bus = npu.transfer_bytes
    run, rows = levels[0].bound * item, prod(level.bound for level in levels[1:])
    step = gcd(bus, aligned * item, *(level.strides[side] * item for level in levels[1:]))
    return rows * (ceil_div(run, step) * step + bus - step) / bus
