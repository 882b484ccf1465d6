"""Calls, branches and loops. Where lanes disagree, each way runs with the others switched off."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, error_at
from npu_compile.reference.interpreter import Interpreter, Run, under
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import Data, Integers, Value, chosen, doubts_of, some


def _function(interpreter: Interpreter, op: ir.Operation, key: str) -> Run:
    name = op.attributes[key].value
    if not len(interpreter.symbols[name].regions[0].blocks):
        raise error_at(op, f"the host cannot run '{name}', which has no body")
    return interpreter.function(name)


@means("func.call", "llvm.call")
def _call(interpreter: Interpreter, op: ir.Operation) -> Run:
    return _function(interpreter, op, "callee")


@means("func.constant")
def _function_as_a_value(interpreter: Interpreter, op: ir.Operation) -> Run:
    function = _function(interpreter, op, "value")
    return lambda: function


@means("func.call_indirect")
def _call_indirect(_: Interpreter, __: ir.Operation) -> Run:
    return lambda function, *arguments: function(*arguments)


@means("cf.assert")
def _assert(interpreter: Interpreter, op: ir.Operation) -> Run:
    what = f"an assertion fails: {op.attributes['msg'].value}"
    test = defining_op(op.operands[0])
    if marks.CHECKS_POSITION not in op.attributes or test is None or not len(test.operands):
        return lambda holds: interpreter.forbid(holds.data == 0, op, what)
    position, bits = interpreter.slot(test.operands[0]), Integers.of(test.operands[0].type)

    def run(holds: Value) -> None:
        if some(failed := holds.data == 0):
            wrong = np.broadcast_to(bits.signed(interpreter.frame[position].data), failed.shape)
            interpreter.forbid(failed, op, f"{what}; it is {wrong[failed].flat[0]}")

    return run


@means("scf.execute_region", "memref.alloca_scope")
def _scope(interpreter: Interpreter, op: ir.Operation) -> Run:
    return interpreter.region(op.regions[0])


def _where(lanes: Data, new: Sequence[Any], old: Sequence[Any]) -> list[Any]:
    if not some(~lanes):
        return list(new)
    return [chosen(Value(lanes), a, b) for a, b in zip(new, old, strict=True)]


@means("scf.if")
def branch(interpreter: Interpreter, op: ir.Operation) -> Run:
    then, otherwise = (interpreter.region(region) for region in op.regions)

    def run(condition: Value) -> list[Any]:
        holds, taken = condition.data != 0, []
        for way, lanes in ((then, holds), (otherwise, ~holds)):
            if some(lanes & interpreter.active):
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


def is_fixed(bounds: Sequence[ir.Value]) -> bool:
    """Whether these follow from constants, shapes and the counters of loops with such bounds."""
    waiting, seen = list(bounds), set(bounds)
    while waiting:
        value = waiting.pop()
        if maker := defining_op(value):
            if maker.name.endswith((".dim", ".constant")) or maker.name == "linalg.index":
                continue
            if len(maker.regions) or not maker.name.startswith(("arith.", "affine.", "index.")):
                return False
            sources = list(maker.operands)
        else:
            loop = value.owner.owner.operation
            if loop.name not in ("scf.for", "affine.for") or value.arg_number:
                return False
            sources = bounds_of(loop)
        waiting += set(sources) - seen
        seen.update(sources)
    return True


def bounds_of(loop: ir.Operation) -> list[ir.Value]:
    carried = 0 if loop.name == "affine.parallel" else len(loop.results)
    return list(loop.operands)[: len(loop.operands) - carried]


@means("scf.for")
def counted_loop(interpreter: Interpreter, op: ir.Operation) -> Run:
    """A function of the first value, the limit, the step and the values that the loop carries."""
    body, fixed = interpreter.region(op.regions[0]), is_fixed(bounds_of(op))
    kind = Integers.of(op.regions[0].blocks[0].arguments[0].type)
    read = np.asarray if "unsignedCmp" in op.attributes else kind.signed

    def run(first: Value, limit: Value, step: Value, *initial: Any) -> list[Any]:
        # Python's integers do not overflow, even from the least i64 to the greatest.
        start, end, stride = (read(each.data).astype(object) for each in (first, limit, step))
        interpreter.forbid(stride <= 0, op, "this loop's step is not positive")
        stride = np.maximum(stride, 1, dtype=object)  # A lane that is not active may have any step.
        trips = np.asarray(-((start - end) // stride), object)
        doubts, counter, carried = doubts_of([first, limit, step]), first.data, list(initial)
        counts = np.where((trips > 0) & interpreter.active, trips, 0).ravel().tolist()
        if not fixed:
            interpreter.count_steps(op, sum(counts))
        with interpreter.only(True, doubts):
            for trip in range(max(counts)):
                if trips.ndim:
                    with interpreter.only(lanes := trips > trip):
                        carried = _where(lanes, body(Value(counter, doubts), *carried), carried)
                else:
                    carried = body(Value(counter, doubts), *carried)
                counter = kind.wrapped(counter + step.data)
        return under(doubts, carried)

    return run


@means("scf.while")
def _while(interpreter: Interpreter, op: ir.Operation) -> Run:
    before, after = (interpreter.region(region) for region in op.regions)

    def run(*initial: Any) -> list[Any]:
        more, *passed = before(*initial)
        lanes, doubts = (more.data != 0) & interpreter.active, more.doubts
        while count := int(np.count_nonzero(lanes)):
            interpreter.count_steps(op, count)
            with interpreter.only(lanes, doubts):
                more, *again = before(*after(*passed))
            passed = _where(lanes, again, passed)
            if some(more.doubts):
                doubts = doubts | np.uint32(more.doubts) * lanes
            lanes = lanes & (more.data != 0)
        return under(doubts, passed)

    return run
