"""The pass that turns streams, transfers and flags into calls of the runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from math import prod
from typing import ClassVar

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects import marks
from npu_compile.dialects.base import (
    defining_op,
    element_bytes,
    entry_function,
    erase_unused,
    error_at,
    walk,
)
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.lowering.runtime_calls import RuntimeCalls
from npu_compile.nest.access import Level
from npu_compile.nest.limits import as_first_part
from npu_compile.npu.execution import loops_around
from npu_compile.npu.patterns import Pattern
from npu_compile.npu.pe_settings import Settings, table_of
from npu_compile.npu.plan.emit_views import Globals
from npu_compile.npu.spread import Spread
from npu_compile.pe.datapath import Argument, Feed
from npu_compile.target.description import MatrixEngine, Npu, Streamer, VectorEngine
from npu_compile.target.registers import Queue

SNITCH_LEVELS = 4
STREAMS = ("stream.strided_read", "stream.strided_write", "stream.channel")


@dataclass(frozen=True)
class StreamToRuntime(Pass):
    """Replaces streams, transfers and flags by calls of the runtime."""

    name: ClassVar[str] = "stream-to-runtime"
    removes: ClassVar[tuple[str, ...]] = ("stream.generic", *STREAMS)
    npu: Npu

    def apply(self, module: ir.Module) -> None:
        function, runtime = entry_function(module), RuntimeCalls(module)
        if walk(function, "stream.generic"):
            with ir.InsertionPoint.at_block_begin(function.regions[0].blocks[0]):
                runtime.call("snrt_ssr_enable")
            for op in walk(function, "func.return"):
                with ir.InsertionPoint(op):
                    runtime.call("snrt_ssr_disable")
        _write_tables(module, function, runtime)
        marked = (marks.WAIT, marks.QUEUE)
        for op in [op for op in walk(function) if any(key in op.attributes for key in marked)]:
            with op.location, ir.InsertionPoint(op):
                self._lower(op, runtime)
        erase_unused(walk(function, *STREAMS))
        run_upstream(module, "cse")

    def _lower(self, op: ir.Operation, runtime: RuntimeCalls) -> None:
        if marks.WAIT in op.attributes:
            runtime.call("npu_wait", _flags(op.attributes[marks.WAIT]))
            del op.attributes[marks.WAIT]
            return
        dma = self.npu.dma
        if (op.name == "linalg.generic" and not dma.gathers) or (
            marks.SHUFFLED in op.attributes and not dma.lanes
        ):
            raise error_at(op, "this transfer was not planned for the DMA that this NPU has")
        if op.name == "stream.generic":
            queue = Queue(marks.number(op, marks.QUEUE) or 0)
            engine = {Queue.VECTOR: self.npu.vector, Queue.MATRIX: self.npu.matrix}.get(queue)
            if engine is None or any(k not in op.attributes for k in (marks.SETTINGS, marks.ARRAY)):
                raise error_at(op, "this job was not planned for an engine that this NPU has")
            stride = Spread.read(op.attributes[marks.ARRAY]).window
            window = engine.window if isinstance(engine, MatrixEngine) else None
            if stride > (window.stride if window else 0):
                raise error_at(op, "this job was planned for a window that this NPU lacks")
            EngineJob(op, queue, engine, self.npu, runtime).write()
        elif op.name == "linalg.generic":
            _write_gather(op, runtime)
        else:
            if marks.SHUFFLED in op.attributes:
                _write_pattern(op, self.npu.dma.lanes, runtime)
            _write_transfer(op, runtime)
        op.erase()


def _write_tables(module: ir.Module, function: ir.Operation, runtime: RuntimeCalls) -> None:
    """Loads a job's table before it. A later pass drops the loads that change nothing.

    That pass may move a load, so the pointers are made at the function's start.
    """
    symbols, start = Globals(module, 0), function.regions[0].blocks[0]
    pointers: dict[tuple[int, ...], ir.Value] = {}
    for op in walk(function, "stream.generic"):
        if words := table_of(op):
            if words not in pointers:
                with op.location, ir.InsertionPoint.at_block_begin(start):
                    bits = np.array(words, np.int32).view(np.uint32)
                    pointers[words] = runtime.pointer(symbols.constant(bits, "i32"))
            with op.location, ir.InsertionPoint(op):
                runtime.call("npu_table", pointers[words], len(words))


def _flags(lags: ir.Attribute) -> int:
    return sum(lag << 8 * queue for queue, lag in enumerate(lags))


def _write_waits(op: ir.Operation, runtime: RuntimeCalls) -> None:
    usual = _flags(op.attributes[marks.AFTER]) if marks.AFTER in op.attributes else 0
    if starting := marks.number(op, marks.STARTING):
        first = [
            arith.cmpi(arith.CmpIPredicate.eq, loop.induction_variable, loop.lowerBound)
            for loop in islice(loops_around(op), starting)
        ]
        if len(first) < starting or marks.AFTER_AT_START not in op.attributes:
            raise error_at(op, "this job lacks the loops or the flags of its first step")
        flags = map(runtime.number, (_flags(op.attributes[marks.AFTER_AT_START]), usual))
        runtime.call("npu_after", arith.select(reduce(arith.andi, first), *flags))
    elif usual:
        runtime.call("npu_after", usual)


def _write_transfer(op: ir.Operation, runtime: RuntimeCalls) -> None:
    """The last dimension of both ends is contiguous, unless a pattern reads the source."""
    source, target = op.operands
    item, fills = element_bytes(target.type.element_type), op.name == "linalg.fill"
    in_run = marks.number(op, marks.SHUFFLED) or 1
    dimensions, short = _dimensions(target, target if fills else source), as_first_part(target)[1]
    run, *counts = (short.get(len(dimensions) - 1 - n, d.bound) for n, d in enumerate(dimensions))
    levels = [
        (runtime.count(count), *(item * stride for stride in level.strides))
        for count, level in zip(counts[in_run - 1 :], dimensions[in_run:], strict=True)
    ]
    size = runtime.count(run, item * prod(n.bound for n in dimensions[1:in_run]))
    pointer = runtime.pointer(target)
    general = fills or len(levels) > 1 or marks.SHUFFLED in op.attributes
    for number, level in enumerate(levels if general else ()):
        runtime.call("npu_dma_level", number, *level)
    _write_manner(op, runtime)
    if fills:
        runtime.call("npu_dma_fill", pointer, size, len(levels), *runtime.halves(source, True))
    elif general:
        start = "npu_dma_shuffle" if marks.SHUFFLED in op.attributes else "npu_dma_start"
        runtime.call(start, pointer, runtime.pointer(source), size, len(levels))
    elif levels:
        count, to, away = levels[0]
        runtime.call("snrt_dma_start_2d", pointer, runtime.pointer(source), size, to, away, count)
    else:
        runtime.call("snrt_dma_start_1d", pointer, runtime.pointer(source), size)


def _write_pattern(op: ir.Operation, lanes: int, runtime: RuntimeCalls) -> None:
    source, target = op.operands
    run = _dimensions(target, source)[: marks.number(op, marks.SHUFFLED)]
    pattern = Pattern.of(run, element_bytes(target.type.element_type), lanes)
    runtime.call("npu_dma_pattern", pattern.element, len(pattern.offsets), pattern.step)
    for number, offset in enumerate(pattern.offsets):
        runtime.call("npu_dma_offset", number, offset)


def _write_gather(op: ir.Operation, runtime: RuntimeCalls) -> None:
    """Takes `target[i, j] = table[indices[i], j]`, as plan/emit_transfer.py builds it."""
    (indices, target), table = op.operands, walk(op, "memref.load")[0].operands[0]
    item = element_bytes(target.type.element_type)
    (run, picks), (_, rows) = _dimensions(target), _dimensions(table)
    index_bytes = element_bytes(indices.type.element_type)
    runtime.call("npu_dma_table", rows.bound, item * rows.strides[0], index_bytes)
    _write_manner(op, runtime)
    runtime.call(
        "npu_dma_gather",
        *(runtime.pointer(target), runtime.pointer(table), item * run.bound),
        *(item * picks.strides[0], runtime.pointer(indices), picks.bound),
    )


def _dimensions(*views: ir.Value) -> list[Level]:
    """The innermost comes first, and each has a stride for each view."""
    strides = zip(*(view.type.get_strides_and_offset()[0] for view in views), strict=True)
    return [Level(*both) for both in zip(views[0].type.shape, strides, strict=True)][::-1]


def _write_manner(op: ir.Operation, runtime: RuntimeCalls) -> None:
    if marks.URGENT in op.attributes:
        runtime.call("npu_dma_urgent", 1)
    _write_waits(op, runtime)


class EngineJob:
    """Writes the calls that set up and start one `stream.generic` on an engine."""

    def __init__(
        self,
        op: ir.Operation,
        queue: Queue,
        engine: VectorEngine | MatrixEngine,
        npu: Npu,
        runtime: RuntimeCalls,
    ) -> None:
        self.no_level, self.nibbles = npu.registers.no_level, npu.registers.nibbles
        self.op, self.queue, self.engine, self.runtime = op, queue, engine, runtime
        self.inputs, self.outputs = list(op.opview.inputs), list(op.opview.outputs)
        self.settings = Settings.read(op.attributes[marks.SETTINGS])
        self.spread = Spread.read(op.attributes[marks.ARRAY])
        self.bounds = list(op.attributes["bounds"])
        self.sizes: dict[int, ir.Value] = {}  # A stream on a part of a memref has its sizes.
        for value in (value for value in op.operands if _made_by(value, "stream.strided")):
            self.sizes |= as_first_part(value.owner.operands[0])[1]
        # Of two loops along the rows, the outer is folded into the level of the inner.
        self.folded = self.spread.rows[0] if len(self.spread.rows) == 2 else None
        # Each level of the hardware counts one of these loops, the innermost first.
        self.loops = [n for n in reversed(range(len(self.bounds))) if n != self.folded]

    def write(self) -> None:
        call, engine, settings = self.runtime.call, self.engine, self.settings
        if isinstance(engine, VectorEngine):
            readers, writers = engine.readers, engine.writers
        else:
            readers, writers = (engine.a, engine.b, engine.initial), (engine.result,)
        carried = dict(zip(self.op.attributes["accumulators"], settings.results, strict=True))
        for reader, feed in zip(readers, settings.streams, strict=True):
            if feed is not None:
                self._write_stream(reader, self._fed(feed), "snrt_ssr_read")
            if isinstance(feed, Argument) and feed.number in carried and self.queue == Queue.VECTOR:
                call("npu_ssr_feedback", reader.mover, carried[feed.number] + 1)
        for output, port in zip(self.outputs, settings.results, strict=True):
            self._write_stream(writers[port], output, "snrt_ssr_write")
        for word, value in enumerate(settings.switches):
            call("npu_switches", self.queue, word, value)
        for number, feed in enumerate(settings.registers):
            if feed is not None:
                call("npu_scalar", self.queue, number, *self.runtime.halves(self._fed(feed)))
        self._write_loops()
        if self.spread.window:
            call("npu_window", self.spread.window, self._strip_rows())
        _write_waits(self.op, self.runtime)
        call("npu_start", self.queue)

    def _fed(self, feed: Feed) -> int | ir.Value:
        return self.inputs[feed.number] if isinstance(feed, Argument) else getattr(feed, "bits", 0)

    def _strip_rows(self) -> int:
        """Counts the rows of `a` that the taps of one step slide over. One tap needs no count."""
        spread = self.spread
        if not spread.depth:
            return 0
        return int((self.bounds[spread.rows[0]] - 1) * spread.window + self.bounds[spread.depth[0]])

    def _level_bounds(self, bounds: Sequence[int]) -> list[int | ir.Value]:
        """A stream that has only the outer loops takes one step on the others."""
        found = [bounds[loop] if loop < len(bounds) else 1 for loop in self.loops]
        if self.folded is not None:
            found[self.loops.index(self.spread.rows[1])] *= bounds[self.folded]
        short = {n: self.runtime.count(size) for n, size in self.sizes.items() if n < len(bounds)}
        return [short.get(loop, bound) for loop, bound in zip(self.loops, found)] or [1]

    def _write_loops(self) -> None:
        def level(loops: Sequence[int]) -> int:
            return self.loops.index(loops[-1]) if loops else self.no_level

        spread, bounds = self.spread, self._level_bounds(self.bounds)
        for number, bound in enumerate(bounds):
            self.runtime.call("npu_loop", self.queue, number, bound)
        handed = any(_made_by(value, "stream.channel") for value in self.inputs)
        rows = spread.rows if self.queue == Queue.MATRIX or handed else spread.columns
        self.runtime.call(
            "npu_shape",
            self.queue,
            len(bounds),
            self.op.attributes["reduced"].value,
            *map(level, (rows, spread.columns, spread.depth, spread.interleave)),
            spread.count,
        )

    def _write_stream(self, streamer: Streamer, value: int | ir.Value, start: str) -> None:
        call, mover = self.runtime.call, streamer.mover
        if _made_by(value, "stream.channel"):
            call("npu_ssr_handover", mover)
            return
        if isinstance(value, int) or not _made_by(value, "stream.strided"):
            call("npu_ssr_constant", mover, *self.runtime.halves(value))
            return
        walked = value.owner.operation
        memory, own = walked.operands[0], list(walked.attributes["bounds"])
        item = element_bytes(memory.type.element_type)
        steps = [stride * item for stride in walked.attributes["strides"]]
        spread, engine = self.spread, self.engine
        if (
            spread.window
            and spread.depth
            and isinstance(engine, MatrixEngine)
            and streamer == engine.a
        ):
            steps[spread.rows[0]] = steps[spread.depth[0]]  # A strip's rows are one tap apart.
        bounds = self._level_bounds(own)
        strides = [steps[loop] if loop < len(steps) else 0 for loop in self.loops] or [0]
        near = min(len(bounds), SNITCH_LEVELS)
        call(f"snrt_ssr_loop_{near}d", mover, *bounds[:near], *strides[:near])
        for level in range(near, len(bounds)):
            call("npu_ssr_level", mover, level, bounds[level], strides[level])
        if self.folded is not None:
            inner = self.spread.rows[1]
            if skip := steps[self.folded] - own[inner] * steps[inner]:
                call("npu_ssr_fold", mover, own[inner], skip)
        # A narrower port takes an element's low bytes, which come first.
        packed = any(self.inputs[number] == value for number in self.spread.nibbles)
        call("npu_ssr_element", mover, self.nibbles if packed else min(item, streamer.bytes))
        pointer = self.runtime.pointer(memory, walked.attributes["offset"].value)
        call(start, mover, len(bounds) - 1, pointer)


def _made_by(value: int | ir.Value, prefix: str) -> bool:
    op = None if isinstance(value, int) else defining_op(value)
    return op is not None and op.name.startswith(prefix)
