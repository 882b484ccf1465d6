"""Follows a kernel's control flow. Both sides of a branch run, each under its condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch_mlir import ir

from npu_compile.importers.triton.graph.effects import Address, Buffer, Effect
from npu_compile.importers.triton.graph.nodes import (
    Known,
    Node,
    apply,
    both,
    constant,
    known,
    negated,
    resized,
    select,
)
from npu_compile.importers.triton.graph.tables import lanes
from npu_compile.importers.triton.trace.context import Context, refusal
from npu_compile.importers.triton.trace.counters import Counters
from npu_compile.importers.triton.trace.loops import Form, Loops, Steps, most_steps
from npu_compile.importers.triton.trace.operations import OPERATIONS, Call, scalar, shape_of
from npu_compile.importers.triton.trace.pointers import (
    Mask,
    Pointer,
    Value,
    chosen,
    has_same_targets,
    number_of,
    with_number,
)
from npu_compile.importers.triton.ttir import place_of

MOST_UNROLLED = 64

_WRITING = ("tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.call", "cf.br", "cf.cond_br")
_REFUSED = {
    "tt.elementwise_inline_asm": "inline assembly",
    "tt.dot_scaled": "tl.dot_scaled",
    "tt.int_to_ptr": "a pointer that is made from an integer",
    "tt.ptr_to_int": "a pointer's address as an integer",
}


class _OtherArrayError(Exception):
    """A loop's pointer moves from one array to another."""


def trace(
    function: ir.Operation, arguments: Sequence[Value], grid: Sequence[int], least: Form, why: str
) -> list[Effect]:
    """The effects of a launch. The programs' order, where it matters, is the interpreter's."""
    with place_of(function):
        context = Context(_changing(function, arguments))
        _Tracer(function, grid, Loops(least, why)).launch(context, arguments)
    return context.effects


def _changing(function: ir.Operation, arguments: Sequence[Value]) -> frozenset[Buffer]:
    """The arrays whose pointers may reach anything but a load."""

    def escapes(value: ir.Value, seen: set[ir.Value]) -> bool:
        for use in value.uses if value not in seen else ():
            seen.add(value)
            op = use.owner.operation
            if op.name in _WRITING:
                return True
            around = op.parent if op.name in ("scf.yield", "scf.condition") else op
            blocks = [block for region in around.regions for block in region.blocks]
            onward = [*around.results, *(each for block in blocks for each in block.arguments)]
            if any(escapes(each, seen) for each in onward if "!tt.ptr" in str(each.type)):
                return True
        return False

    given = zip(function.regions[0].blocks[0].arguments, arguments, strict=True)
    pointers = [
        each for value, each in given if isinstance(each, Pointer) and escapes(value, set())
    ]
    return frozenset(buffer for each in pointers for buffer in each.targets)


@dataclass
class _Tracer:
    function: ir.Operation
    grid: Sequence[int]
    loops: Loops
    ids: list[Node] = field(default_factory=list)
    values: dict[ir.Value, Any] = field(default_factory=dict)

    def launch(self, context: Context, arguments: Sequence[Value], axis: int = 0) -> None:
        def body(inner: Context, step: Node, _: list[Node]) -> list[Node]:
            self.ids[axis:] = [step]
            self.launch(inner, arguments, axis + 1)
            return []

        if axis < len(self.grid):
            self.loops.counted(context, Steps(axis, constant(self.grid[axis]), body, is_grid=True))
        else:
            self.block(self.function.regions[0].blocks[0], context, arguments)

    def block(self, block: ir.Block, context: Context, arguments: Sequence[Value]) -> list[Any]:
        """Returns what the block yields, or what its function returns."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        *operations, end = (op.operation for op in block.operations)
        for op in operations:
            self.perform(op, context)
        operands = [self.values[each] for each in end.operands]
        if not len(end.successors):
            return operands
        if end.name == "cf.br":
            return self.block(end.successors[0], context, operands)
        yes, no = end.successors
        cut = 1 + len(yes.arguments)
        with place_of(end):
            return self._either(context, operands[0], (yes, operands[1:cut]), (no, operands[cut:]))

    def perform(self, op: ir.Operation, context: Context) -> None:
        operands = [self.values[each] for each in op.operands]
        with place_of(op):
            results = self._results(op, operands, context)
        results = results if isinstance(results, Sequence) else [results]
        self.values.update(zip(op.results, results, strict=True))

    def _results(self, op: ir.Operation, operands: list[Any], context: Context) -> Any:
        match op.name:
            case "tt.get_program_id":
                return self.ids[op.attributes["axis"].value]
            case "tt.get_num_programs":
                return constant(self.grid[op.attributes["axis"].value])
            case "tt.call":
                callee = _function(op.attributes["callee"].value, self.function.parent)
                return self.block(callee.regions[0].blocks[0], context, operands)
            case "scf.if":
                sides = [
                    (region.blocks[0], ()) if len(region.blocks) else None for region in op.regions
                ]
                return self._either(context, operands[0], *sides)
            case "scf.for":
                return self._for(op, operands, context)
            case "scf.while":
                return self._while(op, operands, context)
        meaning = OPERATIONS.get(
            op.name, scalar if op.name.startswith(("arith.", "math.")) else None
        )
        if meaning is None:
            raise refusal(f"{_REFUSED.get(op.name, op.name)} is not supported")
        return meaning(Call(op, operands, context, lambda given: self._pure(op, context, given)))

    def _pure(self, op: ir.Operation, context: Context, arguments: Sequence[Value]) -> list[Any]:
        inner = replace(context, effects=[], touches=[])
        results = self.block(op.regions[0].blocks[0], inner, arguments)
        if inner.effects:
            raise refusal("this function may only compute on its arguments")
        return results

    def _either(
        self, context: Context, test: Node, *sides: tuple[ir.Block, Sequence[Value]] | None
    ) -> list[Any]:
        results = []
        for side, holds in zip(sides, (test, negated(test)), strict=True):
            inner = context.under(holds)
            if side and Mask.of(inner.condition).live.data.any():
                results.append(self.block(side[0], inner, side[1]))
        if len(results) < 2:
            return results[0] if results else []
        return [chosen(test, yes, no) for yes, no in zip(*results, strict=True)]

    def _for(self, op: ir.Operation, operands: list[Any], context: Context) -> list[Any]:
        low, high, stride, *firsts = operands
        block, count = op.regions[0].blocks[0], _count(low, high, stride)

        def step(inner: Context, number: Node, carried: Sequence[Value]) -> list[Any]:
            counter = apply("addi", low, apply("muli", resized(number, low.type), stride))
            return self.block(block, inner, [counter, *carried])

        def evaluate(
            number: int, given: dict[ir.Value, Value], ops: Sequence[ir.Operation]
        ) -> None:
            counter = apply("addi", low, apply("muli", constant(number, low.type), stride))
            self.values.update({block.arguments[0]: counter, **given})
            for each in ops:
                self.perform(each, replace(context, effects=[], touches=[]))

        most = most_steps(context, count) if isinstance(count, Known) else None
        counters = Counters.of(op, self.values, most, evaluate)
        others = [n for n in range(len(firsts)) if n not in counters]

        def values(number: Node, nodes: Sequence[Node]) -> list[Value]:
            numbers = counters.at(number) | dict(zip(others, nodes, strict=True))
            return [with_number(first, numbers[n]) for n, first in enumerate(firsts)]

        def body(inner: Context, number: Node, states: list[Node]) -> list[Node]:
            nexts = step(inner, number, values(number, states))
            if not all(map(has_same_targets, firsts, nexts)):
                raise _OtherArrayError
            return [number_of(nexts[n]) for n in others]

        nodes = [number_of(firsts[n]) for n in others]
        shapes = [lanes(shape_of(op.results[n])) for n in others]
        try:
            return values(count, self.loops.counted(context, Steps(op, count, body, nodes, shapes)))
        except _OtherArrayError:
            if most is None or most > MOST_UNROLLED:
                raise _other_array() from None
        for number in map(constant, range(most)):
            runs = apply("cmpi slt", number, count)
            firsts = list(
                map(partial(chosen, runs), step(context.under(runs), number, firsts), firsts)
            )
        return firsts

    def _while(self, op: ir.Operation, operands: list[Any], context: Context) -> list[Any]:
        """The test runs once before the loop, and then at the end of each step."""
        before, after = (region.blocks[0] for region in op.regions)

        def step(inner: Context, carried: Sequence[Value]) -> list[Any]:
            return self.block(before, inner, self.block(after, inner, carried))

        more, *values = self.block(before, context, operands)
        for _ in range(MOST_UNROLLED):
            inner = context.under(more)
            if not Mask.of(inner.condition).live.data.any():
                return values
            if not isinstance(more, Known):
                break
            again, *nexts = step(inner, values)
            more, values = both(more, again), list(map(partial(chosen, more), nexts, values))

        def body(inner: Context, _: Node, states: list[Node]) -> list[Node]:
            again, *nexts = step(inner, list(map(with_number, values, states[1:])))
            if not all(map(has_same_targets, values, nexts)):
                raise _other_array()
            return [again, *map(number_of, nexts)]

        firsts = [both(context.condition, more), *map(number_of, values)]
        shapes = [[], *(lanes(shape_of(result)) for result in op.results)]
        lasts = self.loops.repeated(context, Steps(op, constant(0), body, firsts, shapes))
        return list(map(with_number, values, lasts[1:]))


def _function(name: str, module: ir.Operation) -> ir.Operation:
    functions = (op.operation for op in module.regions[0].blocks[0].operations)
    return next(each for each in functions if each.attributes["sym_name"].value == name)


def _count(low: Node, high: Node, stride: Node) -> Node:
    """A loop from `start` to `start + 64` has a known length, even if data give the start."""
    length = apply("subi", high, low)
    if not (address := Address.of(length)).terms:
        length = known(address.table)
    length, stride, zero = resized(length, "i32"), resized(stride, "i32"), constant(0)
    falls = apply("cmpi slt", stride, zero)
    length, stride = (select(falls, apply("subi", zero, x), x) for x in (length, stride))
    stride = apply("maxsi", stride, constant(1))
    rounded = apply("addi", length, apply("subi", stride, constant(1)))
    return apply("maxsi", apply("divsi", rounded, stride), zero)


def _other_array() -> Exception:
    message = "a pointer may move to another array only in a short loop of a known length"
    return refusal(message, "carry an offset, and add it to each array's pointer")
