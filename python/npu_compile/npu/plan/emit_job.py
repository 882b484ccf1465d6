"""Builds one job: generics whose loops are the engine's levels, on views of the scratchpad."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, memref

from npu_compile.dialects import marks
from npu_compile.dialects.base import index
from npu_compile.kernel.bodies import build_body, build_constant
from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access
from npu_compile.nest.write import Indexed, build_generic
from npu_compile.npu.plan.emit_views import Globals, Step, shortened, view
from npu_compile.npu.plan.jobs import Job
from npu_compile.npu.plan.tasks import Handover, Source, Task, TaskPart, TileStart, Unused
from npu_compile.npu.spread import Spread
from npu_compile.pe.datapath import Literal
from npu_compile.target.registers import Queue

# A viewer builds the memref of a task's use from the use's number, sizes and strides.
Viewer = Callable[[int, Sequence[int], Sequence[int]], ir.Value]


def mark(op: ir.Operation, part: TaskPart, queue: Queue, cycles: float) -> None:
    for key, attribute in part.marks.items():
        op.attributes[key] = attribute
    marks.put(op, marks.NAME, part.name)
    marks.put(op, marks.QUEUE, int(queue))
    marks.put(op, marks.CYCLES, round(cycles))


class JobWriter:
    def __init__(
        self,
        task: Task,
        job: Job,
        viewer: Viewer,
        start: Callable[[Access], Step],
        symbols: Globals,
    ) -> None:
        """`start` builds the value of a `TileStart`."""
        self.task, self.job, self.viewer, self.start = task, job, viewer, start
        self.symbols = symbols
        self.levels = job.levels[::-1]
        self.parallel = sum(not level.reduced for level in self.levels)
        self.streams = {(u.part, u.role == "out", u.number): n for n, u in enumerate(task.uses)}
        self.handover: ir.Value | None = None

    def write(self, cycles: float) -> None:
        for number, part in enumerate(self.task.parts):
            with part.location:
                op = self._generic(number, self.parallel if number else len(self.levels))
            mark(op, part, Queue[part.unit.upper()], cycles)
            op.attributes[marks.ARRAY] = self._spread(epilogue=number > 0).attribute()
            settings = part.settings
            if settings and self.job.array.swapped and number == 0:
                a, b, *rest = settings.streams
                settings = replace(settings, streams=(b, a, *rest))
            if settings and part.nibbles:
                settings = settings.renumbered(partial(_past_the_shifts, part.ins))
            if settings:
                op.attributes[marks.SETTINGS] = settings.attribute()

    def _generic(self, number: int, loops: int) -> ir.Operation:
        part = self.task.parts[number]
        nest, kernel = part.nest, part.nest.kernel

        def operand(place: int, count: int) -> ir.Value:
            key, source = (number, False, place), nest.inputs[place].source
            if isinstance(source, TileStart):
                step = self.start(nest.inputs[place].access)
                value = index(step) if isinstance(step, int) else step
                return arith.index_cast(ir.IntegerType.get_signless(32), value)
            return self._value(key, source, kernel.inputs[place].type, count)

        ins = [operand(place, loops) for place in range(part.ins)]
        if loops > self.parallel and not any(isinstance(v.type, ir.MemRefType) for v in ins):
            sizes = [level.bound for level in self.levels]  # Linalg needs bounds in a shape.
            ins[-1] = memref.AllocaOp(ir.MemRefType.get(sizes, ins[-1].type), [], []).result
        outs = [
            self._value((number, True, n), output.source, kernel.nodes[result].type, self.parallel)
            for n, (output, result) in enumerate(zip(nest.outputs, kernel.results, strict=True))
        ]
        for place, out in enumerate(outs, part.ins):
            if not isinstance(nest.inputs[place].source, Unused):
                first = operand(place, self.parallel)
                if isinstance(first.type, ir.MemRefType):
                    linalg.copy(first, outs=[out])
                else:
                    linalg.fill(first, outs=[out])
        return build_generic(
            [_indexed(value, loops) for value in ins + self._shifts(part)],
            [_indexed(value, loops) for value in outs],
            [level.reduced for level in self.levels[:loops]],
            lambda arguments: build_body(kernel, _widened(part, arguments)),
        )

    def _shifts(self, part: TaskPart) -> list[ir.Value]:
        """An input that tells the body which half of a byte it has. No streamer carries it."""
        if not part.nibbles:
            return []
        pairs = self.job.levels[0]
        assert pairs.loops == (len(part.nest.bounds) - 1,), "a byte's halves stay in one job"
        shifts = self.symbols.constant(np.array([0, 4], np.uint8), "i8")
        strides = [int(level is pairs) for level in self.levels]
        return [view(shifts, 0, [level.bound for level in self.levels], strides)]

    def _value(
        self, key: tuple[int, bool, int], source: Source, element: str, loops: int
    ) -> ir.Value:
        levels = self.levels[:loops]
        sizes = [level.bound for level in levels]
        if key in self.streams:
            stream = self.streams[key]
            return self.viewer(stream, sizes, [level.strides[stream] for level in levels])
        if isinstance(source, Handover):
            if self.handover is None:
                kind = ir.MemRefType.get(sizes, ir.Type.parse(element))
                self.handover = memref.AllocaOp(kind, [], []).result
                marks.put(self.handover.owner.operation, marks.HANDOVER, ir.UnitAttr.get())
                self.handover = shortened(self.handover, sizes)
            return self.handover
        if isinstance(source, Literal):
            return build_constant(Constant(element, source.bits))
        # The body may still name an input that cannot change its result, so poison would spread.
        return build_constant(Constant(element, 0)) if isinstance(source, Unused) else source

    def _spread(self, epilogue: bool) -> Spread:
        def loops(*levels: int | None) -> tuple[int, ...]:
            return tuple(len(self.levels) - 1 - level for level in levels if level is not None)

        job = self.job
        depth = loops(None if epilogue else job.array.depth)
        window = 0 if epilogue else job.stride
        rows, columns = loops(job.fold, job.array.rows), loops(job.array.columns)
        spread = Spread(rows, columns, depth, loops(job.interleave), job.count, window)
        return spread if epilogue else replace(spread, nibbles=self.task.main.nibbles)


def _past_the_shifts(ins: int, argument: int) -> int:
    return argument + (argument >= ins)


def _widened(part: TaskPart, arguments: Sequence[ir.Value]) -> list[ir.Value]:
    """Gives the kernel's arguments, with a half of each packed byte."""
    found = list(arguments)
    if part.nibbles:
        shift, nibble = found.pop(part.ins), ir.IntegerType.get_signless(4)
        for number in part.nibbles:
            found[number] = arith.trunci(nibble, arith.shrui(found[number], shift))
    return found


def _indexed(value: ir.Value, loops: int) -> Indexed:
    rank = value.type.rank if isinstance(value.type, ir.MemRefType) else 0
    return value, [Access.index(loop, loops) for loop in range(rank)]
