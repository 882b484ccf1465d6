"""Reductions by one operation, in a few NumPy calls rather than one for each term."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from npu_compile.reference.interpreter import Step
from npu_compile.reference.values import Integers, Value, dtype_of, some, varies

FEW_LANES = 256  # With fewer, a NumPy call for each step of a sum would cost more than the sum.

# These give the same bits in any order.
_ASSOCIATIVE = {
    f"arith.{name}"
    for names in (
        "addi muli andi ori xori maxsi maxui minsi minui",
        "maximumf minimumf maxnumf minnumf",
    )
    for name in names.split()
}
# These cannot fail, so they may run on values that they would never have met.
_SELECTING = {
    f"arith.{name}"
    for names in (
        "cmpi cmpf select andi ori xori maxsi maxui minsi minui",
        "maximumf minimumf maxnumf minnumf",
    )
    for name in names.split()
}


def folded(step: Step, first: Value, terms: Value, lanes: int) -> Value | None:
    """The terms lie along the first axis. The result is None if there is no quick way."""
    if step.op.name in _ASSOCIATIVE:
        return _as_a_tree(step, first, terms)
    if step.op.name == "arith.addf" and lanes < FEW_LANES and first.data.dtype.kind == "f":
        return _as_a_running_sum(step, first, terms)
    return None


def summed_products(multiply: Step, *factors: Value, steps: tuple[int, ...]) -> Value | None:
    """Sums integer products over the leading axes, as a product of matrices in f64.

    That is exact while every sum stays below 2**53. Otherwise the result is None.
    """
    kind, shape = (
        Integers.of(multiply.op.result.type),
        np.broadcast_shapes(*(x.shape for x in factors)),
    )
    if kind.bits > 64 or shape[: len(steps)] != steps or any(some(x.doubts) for x in factors):
        return None
    numbers = [np.asarray(kind.signed(x.data), float) for x in factors]
    if prod(steps) * prod(float(abs(x).max()) for x in numbers) >= 2**52:
        return None
    operands: list[Any] = []
    for x in numbers:
        operands += [x.squeeze(), [axis for axis, size in enumerate(x.shape) if size > 1]]
    kept = [axis for axis in range(len(steps), len(shape)) if shape[axis] > 1]
    sums = np.asarray(np.einsum(*operands, kept, optimize=True), np.int64)
    return Value(kind.wrapped(sums.reshape(shape[len(steps) :])))


def _as_a_tree(step: Step, total: Value, terms: Value) -> Value:
    while count := len(terms.data):
        if count % 2:
            total = step.run(total, part(terms, count - 1, count))
        half = count // 2
        terms = step.run(part(terms, 0, half), part(terms, half, 2 * half))
    return total


def _as_a_running_sum(step: Step, first: Value, terms: Value) -> Value:
    """Unlike `np.sum`, `accumulate` adds in order. The first addition gathers all the doubts."""
    doubts = np.bitwise_or.reduce(terms.doubts) if varies(terms.doubts) else terms.doubts
    start = step.run(first, Value(terms.data[:1], doubts))
    lanes = start.shape[len(start.shape) - terms.data.ndim + 1 :]
    later = np.broadcast_to(terms.data[1:], (len(terms.data) - 1, *lanes))
    sums = np.add.accumulate(np.concatenate([start.data.reshape(1, *lanes), later]))
    return Value(sums[-1].reshape(start.shape), start.doubts)


def part(terms: Value, start: int, end: int) -> Value:
    return terms.moved(lambda x: x[start:end])


def only_selects(steps: Sequence[Step], yielded: Sequence[int]) -> bool:
    """Whether the steps give all results by comparing and choosing, as those of an argmax do."""
    dtypes = (dtype_of(value.type) for step in steps for value in step.op.results)
    return (
        all(step.op.name in _SELECTING for step in steps)
        and all(dtype.itemsize <= 8 and not dtype.hasobject for dtype in dtypes)
        and {slot for step in steps for slot in step.results}.issuperset(yielded)
    )


def as_rows(value: Value, count: int, lanes: tuple[int, ...]) -> Value:
    """Gives the value one axis of `count` steps before those of the lanes."""
    spare = (1,) * (len(value.shape) - len(lanes) - 1)
    return value.moved(lambda x: np.broadcast_to(x, (*spare, count, *lanes)).reshape(count, *lanes))


def rows_alike(rows: Value, row: Value) -> int:
    """Counts the first rows that have the bits and the doubts of `row`."""
    bits = f"u{rows.data.itemsize}"
    differs = (rows.data.view(bits) != row.data.view(bits)) | (rows.doubts != row.doubts)
    differs = differs.reshape(len(differs), -1).any(axis=1)
    return int(differs.argmax()) if differs.any() else len(differs)
