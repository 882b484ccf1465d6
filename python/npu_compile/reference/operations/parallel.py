"""Parallel loops, which run one iteration after another."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod

from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.operations.control import bounds_of, is_fixed
from npu_compile.reference.operations.indices import mixed
from npu_compile.reference.operations.table import means
from npu_compile.reference.operations.tensors import insert_slice
from npu_compile.reference.values import Value, index


def points(interpreter: Interpreter, op: ir.Operation) -> Callable[..., Iterator[list[Value]]]:
    """A function from a loop's first values, limits and steps to each iteration's indices."""
    fixed = is_fixed(bounds_of(op))

    def each(*bounds: Sequence[int]) -> Iterator[list[Value]]:
        interpreter.forbid(min(bounds[2], default=1) <= 0, op, "this loop's step is not positive")
        axes = list(zip(*bounds, strict=True))
        if not fixed:
            interpreter.count_steps(op, prod(max(0, -((a - b) // step)) for a, b, step in axes))
        return (list(map(index, point)) for point in product(*(range(*axis) for axis in axes)))

    return each


@means("scf.parallel")
def _parallel(interpreter: Interpreter, op: ir.Operation) -> Run:
    block = op.regions[0].blocks[0]
    body, rank = interpreter.region(op.regions[0]), len(block.arguments)
    each_point = points(interpreter, op)
    reducers = [interpreter.region(region) for region in block.operations[-1].regions]

    def run(*operands: Value) -> list[Value]:
        bounds, totals = [each.number for each in operands[: 3 * rank]], list(operands[3 * rank :])
        for point in each_point(bounds[:rank], bounds[rank : 2 * rank], bounds[2 * rank :]):
            totals = [add(a, b)[0] for add, a, b in zip(reducers, totals, body(*point))]
        return totals

    return run


@means("scf.forall")
def _forall(interpreter: Interpreter, op: ir.Operation) -> Run:
    body, each_point = interpreter.region(op.regions[0]), points(interpreter, op)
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
        for point in each_point(*bounds):
            body(*point, *results)
            for number, insert, slots in inserts:
                part, _, *where = (interpreter.frame[slot] for slot in slots)
                results[number] = insert(part, results[number], *where)
        return results

    return run
