"""Builds the `snitch.streaming` of a plan."""

from collections.abc import Sequence

from torch_mlir import ir

from npu_compile.dialects import snitch
from npu_compile.dialects.base import defining_op
from npu_compile.kernel.bodies import build_constant, constant_of
from npu_compile.kernel.kernel import Constant
from npu_compile.nest.read import is_shaped
from npu_compile.snitch.fpu import MOVE, double
from npu_compile.snitch.jobs import build_fpu
from npu_compile.snitch.plan import Close, CountedLoop, Item, JobPlan, Open, Start, Steps
from npu_compile.snitch.scratchpad import WORD
from npu_compile.snitch.step import LOAD, STORE

_IDENTITIES = {"fadd.d": double(-0.0), "fmul.d": double(1.0)}


class RegionBuilder:
    """The constructor builds the plan's constants, so they are ready before the streams start."""

    def __init__(self, plan: JobPlan) -> None:
        self.plan, self.step = plan, plan.step
        self.constants: dict[Constant, ir.Value] = {}
        self.fixed = {
            number: self._constant(node)
            for number, node in enumerate(plan.step.kernel.nodes)
            if isinstance(node, Constant)
        }
        for number, operand in enumerate(plan.job.inputs):
            if not is_shaped(operand.source):
                known = constant_of(defining_op(operand.source))
                self.fixed[number] = self._constant(known) if known else operand.source
        self.identity = self._identity() if plan.job.reduced and plan.ways > 1 else None
        self.cursors: dict[int, ir.Value] = {}
        # Each cursor has advanced by so many elements within this step of the enclosing loops.
        self.moved = dict.fromkeys(plan.cursors, 0)
        self.carried: dict[tuple[int, int, int], ir.Value] = {}  # The key is (way, lane, output).

    def _constant(self, constant: Constant) -> ir.Value:
        if constant not in self.constants:
            self.constants[constant] = build_constant(constant)
        return self.constants[constant]

    def _identity(self) -> ir.Value:
        """The first value of every partial result but the first, which changes no total."""
        first = self.fixed.get(self.step.accumulators[0])
        if self.step.combiner not in _IDENTITIES:  # fmax.d and fmin.d ignore repeats and NaNs.
            return first if first is not None else self._constant(double(float("nan")))
        zero = self.constants.get(double(0.0))
        if self.step.combiner == "fadd.d" and first is not None and zero is not None:
            return first if first == zero else self._constant(_IDENTITIES["fadd.d"])
        return self._constant(_IDENTITIES[self.step.combiner])

    def build(self, pointers: Sequence[ir.Value]) -> ir.Operation:
        """`pointers` are where the plan's cursors start."""
        region = snitch.StreamingOp(list(pointers))
        block = region.body.blocks.append(*(pointer.type for pointer in pointers))
        self.cursors = dict(zip(self.plan.cursors, block.arguments, strict=True))
        with ir.InsertionPoint(block):
            self._items(self.plan.program)
            snitch.YieldOp([])
        return region.operation

    def _items(self, items: Sequence[Item]) -> None:
        for item in items:
            match item:
                case CountedLoop():
                    self._loop(item)
                case Steps():
                    self._steps(item)
                case Open():
                    self._open(item)
                case Close():
                    self._close(item)
                case Start(mover):
                    number, levels = self.step.movers[mover], self.plan.patterns[mover].levels
                    writes = number >= len(self.plan.job.inputs)
                    snitch.StartOp(self.cursors[number], mover, len(levels), write=writes)

    def _loop(self, item: CountedLoop) -> None:
        keys, first = list(self.carried), list(self.carried.values())
        kinds, before = [value.type for value in first], dict(self.moved)
        loop = snitch.LoopOp(kinds, first, item.count, frep=item.frep)
        block = loop.body.blocks.append(*kinds)
        self.carried = dict(zip(keys, block.arguments, strict=True))
        with ir.InsertionPoint(block):
            self._items(item.body)
            for (number, cursor), stride in zip(self.cursors.items(), item.strides, strict=True):
                if distance := before[number] + stride - self.moved[number]:
                    snitch.AdvanceOp(cursor, WORD * distance)
                self.moved[number] = before[number] + item.count * stride
            snitch.YieldOp([self.carried[key] for key in keys])
        self.carried = dict(zip(keys, loop.results, strict=True))

    def _steps(self, item: Steps) -> None:
        """Builds each instruction for every way and lane before it builds the next."""
        step, results = self.step, self.step.kernel.results
        copies = [(way, lane) for way in range(item.count) for lane in range(self.plan.lanes)]
        values = {
            copy: self.fixed | {n: self.carried[*copy, k] for k, n in enumerate(step.accumulators)}
            for copy in copies
        }
        for number, op in step.instructions.items():
            output = results.index(number) if number in results else -1
            target = len(self.plan.job.inputs) + output
            pushes = output >= 0 and target in step.movers
            if step.accumulators:
                pushes = pushes and item.final and step.writes_directly(output)
            for (way, lane), known in values.items():
                if op.name == LOAD:
                    known[number] = self._load(op.operands[0], item.first + way, lane)
                elif op.name == STORE:
                    self._store(known[op.operands[0]], target, item.first + way, lane)
                else:
                    popped = {n: self._pop(n) for n in dict.fromkeys(op.operands) if n not in known}
                    operands = [popped[n] if n in popped else known[n] for n in op.operands]
                    known[number] = build_fpu(op.name, operands)
                if pushes:
                    snitch.PushOp(known[number], step.movers.index(target))
        for copy, known in values.items() if step.accumulators else ():
            self.carried |= {(*copy, k): known[result] for k, result in enumerate(results)}

    def _open(self, item: Open) -> None:
        for way in range(self.plan.ways):
            for lane in range(self.plan.lanes):
                for output, number in enumerate(self.step.accumulators):
                    if way == 0 and number in self.cursors:
                        value = self._load(number, 0, lane)
                    else:
                        value = self.identity if way else self.fixed[number]
                        value = build_fpu(MOVE, [value]) if item.copies else value
                    self.carried[way, lane, output] = value

    def _close(self, item: Close) -> None:
        lanes, combiner = range(self.plan.lanes), self.step.combiner or MOVE
        for output in range(len(self.step.accumulators)):
            if output in item.written:
                continue
            target = len(self.plan.job.inputs) + output
            ways = [
                [self.carried[w, lane, output] for lane in lanes] for w in range(self.plan.ways)
            ]
            # The last instruction of each lane is the one that names the stream.
            while len(ways) > (2 if target in self.step.movers else 1):
                ways = [*ways[2:], [build_fpu(combiner, list(pair)) for pair in zip(*ways[:2])]]
            for lane, last in enumerate(zip(*ways)):
                if target in self.step.movers:
                    value = build_fpu(combiner if len(last) > 1 else MOVE, list(last))
                    snitch.PushOp(value, self.step.movers.index(target))
                else:
                    self._store(last[0], target, 0, lane)
        self.carried = {}

    def _pop(self, number: int) -> ir.Value:
        return snitch.PopOp(ir.F64Type.get(), self.step.movers.index(number)).result

    def _load(self, number: int, step: int, lane: int) -> ir.Value:
        offset = self._offset(number, step, lane)
        return snitch.LoadOp(ir.F64Type.get(), self.cursors[number], offset).result

    def _store(self, value: ir.Value, number: int, step: int, lane: int) -> None:
        snitch.StoreOp(value, self.cursors[number], self._offset(number, step, lane))

    def _offset(self, number: int, step: int, lane: int) -> int:
        along = self.plan.innermost.strides[list(self.cursors).index(number)]
        across = self.plan.operands[number].access.strides[-1]
        return WORD * (step * along + lane * across - self.moved[number])
