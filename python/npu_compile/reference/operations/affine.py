"""The affine dialect, whose indices and bounds come from maps."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.operations.control import branch, counted_loop
from npu_compile.reference.operations.indices import signed
from npu_compile.reference.operations.maps import evaluator
from npu_compile.reference.operations.memrefs import combiner, identity, load, store
from npu_compile.reference.operations.parallel import points
from npu_compile.reference.operations.table import means
from npu_compile.reference.operations.vector_memory import load_or_store
from npu_compile.reference.values import Data, Value, doubts_of, index


def _applied(affine_map: ir.AffineMap) -> Callable[[Sequence[Value]], list[Value]]:
    results = evaluator(affine_map)
    return lambda given: [index(each).doubted(doubts_of(given)) for each in results(signed(given))]


def _extreme(pick: Callable[..., Any], values: Sequence[Value]) -> Value:
    return index(reduce(pick, signed(values))).doubted(doubts_of(values))


@means("affine.apply", "affine.min", "affine.max")
def _apply(_: Interpreter, op: ir.Operation) -> Run:
    results = _applied(op.attributes["map"].value)
    pick = np.maximum if op.name == "affine.max" else np.minimum
    return lambda *operands: _extreme(pick, results(operands))


@means("affine.load", "affine.store", "affine.vector_load", "affine.vector_store")
def _access(interpreter: Interpreter, op: ir.Operation) -> Run:
    indices, stores = _applied(op.attributes["map"].value), op.name.endswith("store")
    meaning = load_or_store if "vector" in op.name else store if stores else load
    plain, count = meaning(interpreter, op), 1 + stores
    return lambda *operands: plain(*operands[:count], *indices(operands[count:]))


@means("affine.if")
def _if(interpreter: Interpreter, op: ir.Operation) -> Run:
    """Python cannot look inside an integer set, but its text is nearly that of a map."""
    head, _, tail = str(op.attributes["condition"]).replace("affine_set", "").partition(" : ")
    equalities = [each.rstrip(")>").endswith("== 0") for each in tail.split(", ")]
    sides = tail.replace(" >= 0", "").replace(" == 0", "")
    results = evaluator(ir.Attribute.parse(f"affine_map{head} -> {sides}").value)
    either = branch(interpreter, op)

    def run(*operands: Value) -> Any:
        tests = (x == 0 if eq else x >= 0 for eq, x in zip(equalities, results(signed(operands))))
        return either(Value(reduce(np.logical_and, tests, np.True_), doubts_of(operands)))

    return run


@means("affine.for")
def _for(interpreter: Interpreter, op: ir.Operation) -> Run:
    lower, upper = (_applied(op.attributes[f"{end}BoundMap"].value) for end in ("lower", "upper"))
    first, second, _ = np.cumsum(list(op.attributes["operandSegmentSizes"]))
    loop = counted_loop(interpreter, op)
    step = index(op.attributes["step"].value)
    return lambda *operands: loop(
        _extreme(np.maximum, lower(operands[:first])),
        _extreme(np.minimum, upper(operands[first:second])),
        step,
        *operands[second:],
    )


@means("affine.parallel")
def _parallel(interpreter: Interpreter, op: ir.Operation) -> Run:
    body, steps = interpreter.region(op.regions[0]), [a.value for a in op.attributes["steps"]]
    maps = [op.attributes[f"{end}BoundsMap"].value for end in ("lower", "upper")]
    groups = [list(op.attributes[f"{end}BoundsGroups"]) for end in ("lower", "upper")]
    (lower, upper), split = map(evaluator, maps), maps[0].n_inputs
    kinds = zip(op.attributes["reductions"], op.results, strict=True)
    reducers = [(combiner(k.value, r.type), identity(k.value, r.type)) for k, r in kinds]
    each_point = points(interpreter, op)

    def run(*operands: Value) -> list[Value]:
        numbers = [each.number for each in operands]
        lows, highs = iter(lower(numbers[:split])), iter(upper(numbers[split:]))
        firsts = [max(islice(lows, count)) for count in groups[0]]
        limits = [min(islice(highs, count)) for count in groups[1]]
        totals = [start for _, start in reducers]
        for point in each_point(firsts, limits, steps):
            totals = [add(a, b) for (add, _), a, b in zip(reducers, totals, body(*point))]
        return totals

    return run


def _basis(op: ir.Operation, count: int) -> Callable[[Sequence[Value]], list[Data]]:
    """A function from the dynamic sizes to the sizes of all axes but the first."""
    static = list(op.attributes["static_basis"])

    def sizes(operands: Sequence[Value]) -> list[Data]:
        dynamic = iter(signed(operands))
        every = [next(dynamic) if ir.ShapedType.is_dynamic_size(n) else n for n in static]
        return every[len(every) + 1 - count :]

    return sizes


@means("affine.delinearize_index")
def _delinearize(interpreter: Interpreter, op: ir.Operation) -> Run:
    basis = _basis(op, len(op.results))

    def run(*operands: Value) -> list[Value]:
        (rest,), parts = signed(operands[:1]), list[Data]()
        for size in reversed(basis(operands[1:])):
            interpreter.forbid(size <= 0, op, "a basis is not positive")
            rest, part = np.divmod(rest, size)
            parts.insert(0, part)
        return [index(each).doubted(doubts_of(operands)) for each in (rest, *parts)]

    return run


@means("affine.linearize_index")
def _linearize(_: Interpreter, op: ir.Operation) -> Run:
    count = op.attributes["operandSegmentSizes"][0]
    basis = _basis(op, count)

    def run(*operands: Value) -> Value:
        total, *parts = signed(operands[:count])
        for part, size in zip(parts, basis(operands[count:]), strict=True):
            total = total * size + part
        return index(total).doubted(doubts_of(operands))

    return run
