"""Writes a C program against the runtime, and works out with NumPy what it must do.

The model knows what a job means but not how the hardware walks it: shapes, interleaving and
flags have no effect on it. Flags are placed from the bytes that jobs touch, and no more than that.
"""

from dataclasses import dataclass, field

import numpy as np

from npu_compile.kernel.evaluate import evaluate
from npu_compile.pe.datapath import Argument
from npu_compile.simulation.machine import Conditions, simulate
from npu_compile.simulation.model.machine import ModelledMachine
from npu_compile.support import memory_map
from npu_compile.target.generations.second import REGISTERS
from npu_compile.target.register_files import runtime_files
from npu_compile.target.registers import Queue
from npu_compile.toolchain import libraries, zig

MAIN_BYTES = 1 << 18
NO_LEVEL = REGISTERS.no_level
HANDOVER = "handover"


@dataclass(frozen=True)
class Shape:
    bounds: tuple
    reduced: int = 0
    row: int = 0
    column: int = 0
    depth: int = NO_LEVEL
    interleaved: int = NO_LEVEL
    interleave: int = 1

    @property
    def outer_bounds(self):
        return (1,) * self.reduced + self.bounds[self.reduced :]


@dataclass(frozen=True)
class Stream:
    pointer: int
    size: int
    strides: tuple
    fold: tuple = (0, 0)

    def bytes(self, bounds, row_level):
        """Every element's byte addresses, in the order of the loops."""
        addresses = np.array([self.pointer])
        for level, (bound, stride) in enumerate(zip(bounds, self.strides, strict=True)):
            offsets = np.arange(bound) * stride
            if level == row_level and self.fold[0]:
                offsets += np.arange(bound) // self.fold[0] * self.fold[1]
            addresses = (offsets[:, None] + addresses).ravel()
        return addresses[:, None] + np.arange(self.size)


@dataclass
class Job:
    unit: Queue
    reads: list = field(default_factory=list)
    writes: list = field(default_factory=list)


class Program:
    """Addresses count through the scratchpad, and then on through an array in main memory."""

    def __init__(self, design, seed=0):
        self.design, self.npu = design, design.npu
        self.main = self.npu.scratchpad.bytes
        size = self.main + MAIN_BYTES
        self.initial = np.random.default_rng(seed).integers(0, 256, size, np.uint8)
        self.memory = self.initial.copy()
        self.lines, self.settings = [], {}
        self.queued = [0] * len(Queue)
        self.read_by, self.written_by = np.zeros((2, len(Queue), size), np.int32)
        self.engine_jobs = self.dma_bytes = 0

    def call(self, name, *arguments):
        words = (a if isinstance(a, str) else f"{int(a) % 2**32}u" for a in arguments)
        self.lines.append(f"{name}({', '.join(words)});")

    def set(self, name, keys, *values):
        """Calls for a register that persists, if it changes."""
        if self.settings.get((name, keys)) != values:
            self.settings[name, keys] = values
            self.call(name, *keys, *values)

    def pointer(self, address):
        if address >= self.main:
            return f"memory + {address - self.main}"
        return f"(char *){memory_map.SCRATCHPAD + address}"

    def copy(self, destination, source, size, levels=(), urgent=False):
        """Each level is (count, destination stride, source stride). Bytes as `source` fill."""
        job = Job(Queue.DMA_OUT if destination >= self.main else Queue.DMA_IN)
        counts, *strides = zip((size, 1, 1), *levels, strict=True)
        job.writes.append(Stream(destination, 1, strides[0]).bytes(counts, NO_LEVEL))
        if isinstance(source, bytes):
            values = np.frombuffer(source, np.uint8)[job.writes[0] % 8]
        else:
            job.reads.append(Stream(source, 1, strides[1]).bytes(counts, NO_LEVEL))
            values = self.memory[job.reads[0]]
            self.dma_bytes += values.size
        self.memory[job.writes[0]] = values
        for number, level in enumerate(levels):
            self.set("npu_dma_level", (number,), *level)
        if urgent:
            self.call("npu_dma_urgent", 1)
        self._order(job)
        if isinstance(source, bytes):
            halves = np.frombuffer(source, np.uint32)
            self.call("npu_dma_fill", self.pointer(destination), size, len(levels), *halves)
        else:
            ends = self.pointer(destination), self.pointer(source)
            self.call("npu_dma_start", *ends, size, len(levels))

    def shuffle(self, destination, source, count, element, offsets, step, levels=()):
        """Each run has `count` elements, which are read in groups at `offsets`."""
        job = Job(Queue.DMA_OUT)
        counts, *strides = zip((1, 0, 0), *levels, strict=True)
        to, away = (
            Stream(start, 1, each).bytes(counts, NO_LEVEL)
            for start, each in zip((destination, source), strides, strict=True)
        )
        group, member = np.divmod(np.arange(count), len(offsets))
        read = (group * step + np.array(offsets)[member])[:, None] + np.arange(element)
        job.reads.append(away + read.ravel())
        job.writes.append(to + np.arange(read.size))
        self.memory[job.writes[0]] = self.memory[job.reads[0]]
        self.dma_bytes += job.writes[0].size
        self.set("npu_dma_pattern", (), element, len(offsets), step)
        for number, offset in enumerate(offsets):
            self.set("npu_dma_offset", (number,), offset)
        for number, level in enumerate(levels):
            self.set("npu_dma_level", (number,), *level)
        self._order(job)
        ends = self.pointer(destination), self.pointer(source)
        self.call("npu_dma_shuffle", *ends, read.size, len(levels))

    def put(self, address, array):
        """Gives untouched main memory its first contents."""
        data = array.view(np.uint8).ravel()
        self.initial[address : address + data.size] = data
        self.memory[address : address + data.size] = data

    def gather(self, destination, stride, table, shape, size, indices, count, index_bytes):
        """`shape` is the table's rows, and their stride."""
        job, listed = Job(Queue.DMA_IN), indices + np.arange(count * index_bytes)
        rows = self.memory[listed].view(f"<i{index_bytes}").astype(np.int64)
        job.reads += [listed, table + rows[:, None] * shape[1] + np.arange(size)]
        job.writes.append(destination + np.arange(count)[:, None] * stride + np.arange(size))
        self.memory[job.writes[0]] = self.memory[job.reads[1]]
        self.dma_bytes += count * size
        self.set("npu_dma_table", (), *shape, index_bytes)
        self.settings["npu_dma_level", (0,)] = count, stride, 0
        self._order(job)
        ends = self.pointer(destination), self.pointer(table)
        self.call("npu_dma_gather", *ends, size, stride, self.pointer(indices), count)

    def vector(self, name, shape, inputs, outputs, handed=None):
        """An input is a Stream, a constant or HANDOVER. In a reduction, input 0 accumulates."""
        engine, job = self.npu.vector, Job(Queue.VECTOR)
        body = _supported(engine.datapath, name)
        values, mapping = list(inputs), body.mapping
        for reader, feed in zip(engine.readers, mapping.streams, strict=True):
            if isinstance(feed, Argument):
                accumulates = shape.reduced and feed.number == 0
                bounds = shape.outer_bounds if accumulates else shape.bounds
                read = self._read(job, reader, inputs[feed.number], bounds, shape.row)
                values[feed.number] = handed if read is HANDOVER else read
                if accumulates:
                    self.call("npu_ssr_feedback", reader.mover, mapping.results[0] + 1)
        self._settings(job.unit, [(engine.datapath, mapping, inputs)])
        results = _reduce(shape, body.kernel, values)
        for port, stream, result in zip(mapping.results, outputs, results, strict=True):
            if stream:
                self._write(job, engine.writers[port], stream, shape, result)
        self._start(job, shape)

    def matrix(self, names, shape, a, b, initial, result, scalar=3):
        """`names` are those of the combine and the reduce. Returns the results."""
        engine, job = self.npu.matrix, Job(Queue.MATRIX)
        parts = engine.combine, engine.reduce
        combine, reduce = map(_supported, parts, names)
        a = self._read(job, engine.a, a, shape.bounds, shape.row)
        b = self._read(job, engine.b, b, shape.bounds, NO_LEVEL)
        first = self._read(job, engine.initial, initial, shape.outer_bounds, shape.row)
        mappings = combine.mapping, reduce.mapping
        self._settings(
            job.unit, [(*pair, [scalar] * 3) for pair in zip(parts, mappings, strict=True)]
        )
        (elements,) = _evaluate(combine.kernel, [a, b, scalar])
        (sums,) = _reduce(shape, reduce.kernel, [first, elements, scalar])
        if result == HANDOVER:
            self.call("npu_ssr_handover", engine.result.mover)
        else:
            self._write(job, engine.result, result, shape, sums)
        self._start(job, shape)
        return sums

    def wait(self):
        self.call("npu_wait", 0x01010101)

    def run(self, folder, stress=False, seed=0):
        """Checks all of main memory and the counters, on the RTL and on the fast model."""
        self.wait()
        source = "\n".join(self.lines)
        run = run_c(self.design, folder, source, self.initial[self.main :], stress, seed)
        modelled = run_on_model(self.design, folder, self.initial[self.main :])
        for each in (run, modelled):
            got = np.frombuffer(each.dumps["memory"], np.uint8)
            np.testing.assert_array_equal(got, self.memory[self.main :])
            assert each.counters["jobs"] == self.engine_jobs
            assert each.counters["dma_bytes"] == self.dma_bytes
        assert stress or abs(modelled.cycles - run.cycles) <= 0.05 * run.cycles
        return run

    def _arm(self, streamer, stream, bounds, function):
        levels = max((level for level, n in enumerate(bounds) if n > 1), default=0) + 1
        for level in range(levels):
            self.set("npu_ssr_level", (streamer.mover, level), bounds[level], stream.strides[level])
        self.set("npu_ssr_element", (streamer.mover,), stream.size)
        if stream.fold[0]:
            self.call("npu_ssr_fold", streamer.mover, *stream.fold)
        self.call(function, streamer.mover, levels - 1, self.pointer(stream.pointer))

    def _read(self, job, streamer, source, bounds, row_level):
        if source == HANDOVER:
            self.call("npu_ssr_handover", streamer.mover)
            return HANDOVER
        if isinstance(source, int):
            self.call("npu_ssr_constant", streamer.mover, source, source >> 32)
            return np.full(np.prod(bounds), source, np.uint64)
        self._arm(streamer, source, bounds, "snrt_ssr_read")
        job.reads.append(source.bytes(bounds, row_level))
        return self.memory[job.reads[-1]].view(f"<u{source.size}").ravel()

    def _write(self, job, streamer, stream, shape, values):
        self._arm(streamer, stream, shape.outer_bounds, "snrt_ssr_write")
        job.writes.append(stream.bytes(shape.outer_bounds, shape.row))
        stored = values.astype(f"<u{stream.size}").view(np.uint8)
        self.memory[job.writes[-1]] = stored.reshape(-1, stream.size)

    def _settings(self, unit, parts):
        switches = bits = index = 0
        for datapath, mapping, inputs in parts:
            switches |= datapath.switch_value(mapping) << bits
            bits += datapath.switch_bits
            for feed in mapping.registers:
                if feed is not None:
                    value = inputs[feed.number] if isinstance(feed, Argument) else feed.bits
                    self.set("npu_scalar", (unit, index), value, value >> 32)
                index += 1
        for low in range(0, bits, 32):
            self.set("npu_switches", (unit, low // 32), switches >> low)

    def _start(self, job, shape):
        for level, bound in enumerate(shape.bounds):
            self.set("npu_loop", (job.unit, level), bound)
        axes = shape.row, shape.column, shape.depth, shape.interleaved
        self.set(
            "npu_shape", (job.unit,), len(shape.bounds), shape.reduced, *axes, shape.interleave
        )
        self._order(job)
        self.call("npu_start", job.unit)
        self.engine_jobs += 1

    def _order(self, job):
        """On its own unit, a job waits only for writes that it reads."""
        flags = 0
        for unit in Queue:
            latest = [self.written_by[unit, each].max() for each in job.reads]
            if unit != job.unit:
                for marks in (self.read_by, self.written_by):
                    latest += [marks[unit, each].max() for each in job.writes]
            if number := int(max(latest, default=0)):
                flags |= min(255, self.queued[unit] - number + 1) << 8 * unit
        if flags:
            self.call("npu_after", flags)
        self.queued[job.unit] += 1
        self.latest = job
        for marks, touched in ((self.read_by, job.reads), (self.written_by, job.writes)):
            for each in touched:
                marks[job.unit, each] = self.queued[job.unit]


def run_c(design, folder, body, memory=b"", stress=False, seed=0):
    """Runs `body` as the timed part of main, beside `char memory[]`, and dumps that."""
    build_c(design, folder, body)
    ports = {"memory": bytes(memory)}, {"memory": MAIN_BYTES}
    conditions = Conditions(seed=seed, stress=stress)
    return simulate(folder / "main.elf", design.hw, _memory(design), *ports, conditions)


def run_on_model(design, folder, memory=b""):
    """Runs what `build_c` left in the folder."""
    machine = ModelledMachine(folder / "main.elf", design.hw, _memory(design))
    return machine.simulate({"memory": bytes(memory)}, {"memory": MAIN_BYTES}, Conditions())


def _memory(design):
    return design.npu.memory.model_copy(update={"mib": 1})


def build_c(design, folder, body):
    files = runtime_files(design.npu)
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "main.c").write_text(
        "\n".join([
            *(f'#include "{name}"' for name in files if name[-1] == "c"),
            '#include "test_bench.h"',
            '_Alignas(4096) __attribute__((section(".bss.npu_buffers")))',
            f"char memory[{MAIN_BYTES}];",
            "int main(void) {",
            "snrt_ssr_enable();",
            "TEST_BENCH_WRITE(TEST_BENCH_CALL, 0);",
            body,
            "TEST_BENCH_WRITE(TEST_BENCH_RETURN, 0);",
            "return 0;",
            "}",
        ])
    )  # fmt: skip
    flags = "-std=c11", "-Wall", "-Wextra", "-Werror", "-O1", "-mllvm", "-inline-threshold=500"
    zig.clang("-c", *flags, *libraries.TEST_BENCH_FLAGS, "main.c", cwd=folder)
    zig.link(
        f"--defsym=__memory={memory_map.MAIN_MEMORY:#x}",
        *("--nmagic", "-T", libraries.CORE / "link.ld", libraries.basics() / "start.o"),
        *("main.o", "-o", "main.elf"),
        cwd=folder,
    )


def _supported(datapath, name):
    return next(each for each in datapath.kernels if each.name == name)


def _evaluate(kernel, values):
    return evaluate(kernel, [np.asarray(v, np.uint64) for v in values[: len(kernel.inputs)]])


def _reduce(shape, kernel, values):
    """Runs the reduction's steps in order, with result 0 fed back to input 0."""
    steps, outputs = int(np.prod(shape.bounds[: shape.reduced])), np.prod(shape.outer_bounds)
    results = values[:1]
    for step in range(steps):
        others = [v if np.ndim(v) == 0 else v[step::steps] for v in values[1:]]
        results = _evaluate(kernel, [results[0], *others])
    return [np.broadcast_to(result, outputs) for result in results]
