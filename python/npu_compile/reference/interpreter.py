"""Runs the functions, regions and blocks of a module.

Reading IR from Python is slow, so each operation is read once: its meaning, from the table that
`operations/` fills, looks at the attributes and types and returns a function of the operands.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import source_location, walk
from npu_compile.reference.buffers import Buffer
from npu_compile.reference.values import LOOSE, Data, Doubts, Integers, Value, some
from npu_compile.support.errors import CompileError, Location

# It takes the operands, and returns one result, a list of them, or None.
Run = Callable[..., Any]
Meaning = Callable[["Interpreter", ir.Operation], Run | None]

_CAUSES = 32 - len(LOOSE)


class UndefinedError(CompileError):
    """The source has no meaning on these inputs."""


@dataclass(frozen=True)
class Cause:
    """Why some elements are undefined."""

    what: str
    location: Location | None
    unwritten: bool = False  # Other inputs would not help.


class Step(NamedTuple):
    op: ir.Operation
    run: Run
    operands: list[int]  # These and the rest are slots of the frame.
    results: list[int]
    reads: set[int]  # These include what its regions use from outside.
    dead: list[int]  # No later step needs these tensors.


class Block(NamedTuple):
    arguments: list[int]
    steps: list[Step]
    end: ir.Operation
    yielded: list[int]


class Interpreter:
    def __init__(self, module: ir.Module, meaning: Meaning, fast_math: bool) -> None:
        self.symbols, self.fast_math = ir.SymbolTable(module.operation), fast_math
        self._meaning = meaning
        self._slots: dict[ir.Value, int] = {}
        self._functions: dict[str, Run] = {}
        self.reset(None)

    def reset(self, most_steps: int | None) -> None:
        """Starts a run, in which each loop whose length depends on data may take `most_steps`."""
        self.frame: dict[int, Any] = {}
        self.globals: dict[str, Buffer] = {}
        self.causes: dict[Cause, int] = {}
        self.active: Data = True  # These lanes take the branch that is running.
        self.control: Doubts = 0  # The conditions that led here have these doubts.
        self._most_steps = most_steps
        self._steps: dict[object, int] = {}

    def slot(self, value: ir.Value) -> int:
        return self._slots.setdefault(value, len(self._slots))

    def function(self, name: str) -> Run:
        def call(*arguments: Any) -> Any:
            caller, self.frame = self.frame, {}
            results = body(*arguments)
            self.frame = caller
            return results

        if name not in self._functions:
            self._functions[name] = call  # The body may call the function again.
            body = self.region(self.symbols[name].operation.regions[0])
        return self._functions[name]

    def region(self, region: ir.Region) -> Run:
        """A function from the region's arguments to the list of values that it yields."""
        numbers = {block: number for number, block in enumerate(region.blocks)}
        blocks = [self.block(block) for block in region.blocks]
        jumps = [_jump(block.end, numbers) for block in blocks]
        if not any(jumps):
            return partial(self._run_block, blocks[0]) if blocks else list

        def run(*arguments: Any) -> list[Any]:
            number, values, doubts = 0, list(arguments), 0
            while True:
                block, jump = blocks[number], jumps[number]
                with self.only(True, doubts):
                    values = self._run_block(block, *values)
                if jump is None:
                    return under(doubts, values)
                self.count_steps(block.end, 1)
                number, values, unsure = jump(values)
                doubts |= unsure

        return run

    def _run_block(self, block: Block, *arguments: Any) -> list[Any]:
        frame = self.frame
        frame.update(zip(block.arguments, arguments))
        self.perform(block.steps)
        return [frame[slot] for slot in block.yielded]

    def block(self, block: ir.Block) -> Block:
        *ops, end = (op.operation for op in block.operations)
        yielded = [self.slot(value) for value in end.operands]
        steps = [step for op in ops if (step := self._step(op))]
        if end.name.endswith(".unreachable"):
            stop = partial(self.forbid, True, end, "a place that is marked unreachable is reached")
            steps.append(Step(end, stop, [], [], set(), []))
        live = self._reads(end)
        tensors = {self.slot(v) for op in ops for v in op.results if _is_tensor(v)}
        for step in reversed(steps) if len(block.region.blocks) == 1 else ():
            step.dead.extend((step.reads | set(step.results)) & tensors - live)
            live |= step.reads
        return Block([self.slot(value) for value in block.arguments], steps, end, yielded)

    def perform(self, steps: Sequence[Step]) -> None:
        frame = self.frame
        for _, run, operands, results, _, dead in steps:
            made = run(*[frame[slot] for slot in operands])
            if isinstance(made, list):
                frame.update(zip(results, made, strict=True))
            elif results:
                frame[results[0]] = made
            for slot in dead:
                del frame[slot]

    @contextmanager
    def only(self, lanes: Data, doubts: Doubts = 0) -> Iterator[None]:
        """What runs inside runs under a condition, so it cannot fail in the other lanes.

        Callers see to it that some lane stays active.
        """
        before = self.active, self.control
        self.active, self.control = self.active & lanes, self.control | doubts
        yield
        self.active, self.control = before

    def deliver(self, value: Value, target: Value | Buffer) -> Value:
        """Makes the value the result of an operation whose destination is a tensor or a memref."""
        if isinstance(target, Buffer):
            target.write(target.places(), value.doubted(self.control))
        return value

    def undefined(self, where: Data, cause: Cause) -> Doubts:
        """The doubts of a result that the source leaves undefined `where`."""
        if not some(where):
            return 0
        bit = self.causes.setdefault(cause, 1 << len(LOOSE) + min(len(self.causes), _CAUSES - 1))
        return bit if np.all(where) else where * np.uint32(bit)

    def forbid(self, where: Data, op: ir.Operation, what: str) -> None:
        """Ends the run if the whole program is undefined in an active lane."""
        if some(where & self.active):
            remedy = "give inputs on which the program is defined"
            raise UndefinedError(f"on these inputs, {what}", source_location(op.location), remedy)

    def count_steps(self, loop: ir.Operation, steps: int) -> None:
        if self._most_steps is not None:
            self._steps[loop] = self._steps.get(loop, 0) + steps
            if self._steps[loop] > self._most_steps:
                self.forbid(True, loop, "this loop does not end in time")

    def _step(self, op: ir.Operation) -> Step | None:
        if (run := self._meaning(self, op)) is None:
            return None
        operands, results = ([self.slot(v) for v in each] for each in (op.operands, op.results))
        return Step(op, run, operands, results, self._reads(op), [])

    def _reads(self, op: ir.Operation) -> set[int]:
        ops = walk(op) if len(op.regions) else [op]
        return {self.slot(value) for inner in ops for value in inner.operands}


def _is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _jump(
    end: ir.Operation, numbers: Mapping[ir.Block, int]
) -> Callable[[list[Value]], tuple[int, list[Value], Doubts]] | None:
    """A function from a branch's operands to the next block, its arguments and the doubts."""
    targets = [numbers[block] for block in end.successors]
    if not targets:
        return None
    if end.name.endswith(".br"):
        return lambda operands: (targets[0], operands, 0)
    # The first operand decides, and the first target is taken if no case has its value.
    cases = [0]
    if end.name.endswith(".switch"):
        cases = list(end.attributes["case_values"]) if targets[1:] else []
    cases = [case & Integers.of(end.operands[0].type).ones for case in cases]
    starts = np.cumsum([1, *(len(block.arguments) for block in end.successors)]).tolist()

    def jump(operands: list[Value]) -> tuple[int, list[Value], Doubts]:
        flag = int(operands[0].data)
        way = cases.index(flag) + 1 if flag in cases else 0
        passed = operands[starts[way] : starts[way + 1]]
        return targets[way], passed, operands[0].doubts

    return jump


def under(doubts: Doubts, results: Sequence[Any]) -> list[Any]:
    """The results of a branch or a loop are no surer than its condition or its bounds."""
    return [each.doubted(doubts) if isinstance(each, Value) else each for each in results]
