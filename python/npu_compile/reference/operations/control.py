"""Calls, branches and loops. Where lanes disagree, each way runs with the others switched off."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import defining_op, error_at
from npu_compile.reference.interpreter import Interpreter, Run, under
from npu_compile.reference.operations.table import doubts_of, means, mixed
from npu_compile.reference.operations.tensors import insert_slice
from npu_compile.reference.values import Data, Integers, Value, chosen, index


@means("func.call")
def _call(interpreter: Interpreter, op: ir.Operation) -> Run:
    name = op.attributes["callee"].value
    if interpreter.symbols[name].is_external:
        raise error_at(op, f"the host cannot run '{name}', which has no body")
    return interpreter.function(name)


@means("cf.assert")
def _assert(interpreter: Interpreter, op: ir.Operation) -> Run:
    what = f"an assertion fails: {op.attributes['msg'].value}"
    return lambda holds: interpreter.forbid(holds.data == 0, op, what)


@means("scf.execute_region", "memref.alloca_scope")
def _scope(interpreter: Interpreter, op: ir.Operation) -> Run:
    return interpreter.region(op.regions[0])


def _where(lanes: Data, new: Sequence[Any], old: Sequence[Any]) -> list[Any]:
    if np.all(lanes):
        return list(new)
    return [chosen(Value(lanes), a, b) for a, b in zip(new, old, strict=True)]


@means("scf.if")
def branch(interpreter: Interpreter, op: ir.Operation) -> Run:
    then, otherwise = (interpreter.region(region) for region in op.regions)

    def run(condition: Value) -> list[Any]:
        holds, taken = condition.data != 0, []
        for way, lanes in ((then, holds), (otherwise, ~holds)):
            if np.any(lanes):
                with interpreter.only(lanes, condition.doubts):
                    taken.append(way())
        results = _where(holds, *taken) if taken[1:] else taken[0]
        return under(condition.doubts, results)

    return run


@means("scf.index_switch")
def _switch(interpreter: Interpreter, op: ir.Operation) -> Run:
    default, *ways = (interpreter.region(region) for region in op.regions)
    cases = dict(zip(op.attributes["cases"], ways, strict=True))

    def run(flag: Value) -> list[Any]:
        with interpreter.only(True, flag.doubts):
            return under(flag.doubts, cases.get(flag.number, default)())

    return run


def counted_loop(interpreter: Interpreter, op: ir.Operation, bounds: Sequence[ir.Value]) -> Run:
    """A function of the first value, the limit, the step and the values that the loop carries."""
    body = interpreter.region(op.regions[0])
    kind = Integers.of(op.regions[0].blocks[0].arguments[0].type)
    read = np.asarray if "unsignedCmp" in op.attributes else kind.signed
    is_fixed = all((maker := defining_op(v)) and maker.name.endswith(".constant") for v in bounds)

    def run(first: Value, limit: Value, step: Value, *initial: Any) -> list[Any]:
        start, end, stride = (read(each.data).astype(object) for each in (first, limit, step))
        interpreter.forbid(stride <= 0, op, "this loop's step is not positive")
        trips = np.asarray(-((start - end) // np.maximum(stride, 1)) * interpreter.active, object)
        if not is_fixed:
            interpreter.count_steps(op, np.sum(np.maximum(trips, 0)))
        doubts, counter, carried = doubts_of([first, limit, step]), first.data, list(initial)
        for trip in range(np.max(trips)):
            lanes = trips > trip
            with interpreter.only(lanes, doubts):
                carried = _where(lanes, body(Value(counter, doubts), *carried), carried)
            counter = kind.wrapped(counter + step.data)
        return under(doubts, carried)

    return run


@means("scf.for")
def _for(interpreter: Interpreter, op: ir.Operation) -> Run:
    return counted_loop(interpreter, op, list(op.operands)[:3])


@means("scf.while")
def _while(interpreter: Interpreter, op: ir.Operation) -> Run:
    before, after = (interpreter.region(region) for region in op.regions)

    def run(*initial: Any) -> list[Any]:
        more, *passed = before(*initial)
        lanes, doubts = (more.data != 0) & interpreter.active, more.doubts
        while np.any(lanes):
            interpreter.count_steps(op, int(np.sum(lanes)))
            with interpreter.only(lanes, doubts):
                more, *again = before(*after(*passed))
            passed = _where(lanes, again, passed)
            doubts = doubts | np.uint32(more.doubts) * lanes
            lanes = lanes & (more.data != 0)
        return under(doubts, passed)

    return run


def points(firsts: Sequence[int], limits: Sequence[int], steps: Sequence[int]) -> Any:
    """The indices of each iteration of a parallel loop, in row-major order."""
    ranges = (range(*bounds) for bounds in zip(firsts, limits, steps, strict=True))
    return ([index(number) for number in point] for point in product(*ranges))


@means("scf.parallel")
def _parallel(interpreter: Interpreter, op: ir.Operation) -> Run:
    block = op.regions[0].blocks[0]
    body, rank = interpreter.region(op.regions[0]), len(block.arguments)
    reducers = [interpreter.region(region) for region in block.operations[-1].regions]

    def run(*operands: Value) -> list[Value]:
        bounds, totals = [each.number for each in operands[: 3 * rank]], list(operands[3 * rank :])
        for point in points(bounds[:rank], bounds[rank : 2 * rank], bounds[2 * rank :]):
            totals = [add(a, b)[0] for add, a, b in zip(reducers, totals, body(*point))]
        return totals

    return run


@means("scf.forall")
def _forall(interpreter: Interpreter, op: ir.Operation) -> Run:
    body = interpreter.region(op.regions[0])
    block = op.regions[0].blocks[0]
    static = [list(op.attributes[f"static{name}"]) for name in ("LowerBound", "UpperBound", "Step")]
    shared = list(block.arguments)[len(static[0]) :]
    inserts: list[tuple[int, Callable[..., Value], list[int]]] = [
        (
            shared.index(each.operands[1]),
            insert_slice(interpreter, each.operation),
            [interpreter.slot(value) for value in each.operands],
        )
        for each in block.operations[-1].regions[0].blocks[0].operations
    ]

    def run(*operands: Value) -> list[Value]:
        rest = iter(operands)
        bounds, results = [mixed(each, rest) for each in static], list(rest)
        for point in points(*bounds):
            body(*point, *results)
            for number, insert, slots in inserts:
                part, _, *where = (interpreter.frame[slot] for slot in slots)
                results[number] = insert(part, results[number], *where)
        return results

    return run
