"""Affine maps as functions of integers, or of arrays of them."""

import operator
from collections.abc import Callable, Sequence

from torch_mlir import ir

from npu_compile.reference.values import Data

_OPERATORS: dict[type, Callable[[Data, Data], Data]] = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: lambda a, b: a % _divisor(b),
    ir.AffineFloorDivExpr: lambda a, b: a // _divisor(b),
    ir.AffineCeilDivExpr: lambda a, b: -(-a // _divisor(b)),
}


def _divisor(number: Data) -> Data:
    """MLIR gives a division by zero no meaning, so any result will do."""
    return number + (number == 0)


def evaluator(affine_map: ir.AffineMap) -> Callable[[Sequence[Data]], list[Data]]:
    """A function from the dimensions, and then the symbols, to the map's results."""

    def of(expression: ir.AffineExpr) -> Callable[[Sequence[Data]], Data]:
        if isinstance(expression, ir.AffineConstantExpr):
            constant = expression.value
            return lambda _: constant
        if isinstance(expression, ir.AffineDimExpr):
            return operator.itemgetter(expression.position)
        if isinstance(expression, ir.AffineSymbolExpr):
            return operator.itemgetter(affine_map.n_dims + expression.position)
        function, left, right = _OPERATORS[type(expression)], of(expression.lhs), of(expression.rhs)
        return lambda given: function(left(given), right(given))

    results = [of(expression) for expression in affine_map.results]
    return lambda given: [result(given) for result in results]


def plain_loops(affine_map: ir.AffineMap) -> list[int | None]:
    """For each result, the dimension that it is, if it is just one."""
    return [e.position if isinstance(e, ir.AffineDimExpr) else None for e in affine_map.results]


def loops_in(expression: ir.AffineExpr) -> set[int]:
    if isinstance(expression, ir.AffineBinaryExpr):
        return loops_in(expression.lhs) | loops_in(expression.rhs)
    return {expression.position} if isinstance(expression, ir.AffineDimExpr) else set()


def loops_told_apart(affine_map: ir.AffineMap) -> set[int]:
    """The dimensions whose value some result gives away, as `7 - 2 * i` does."""

    def told(expression: ir.AffineExpr) -> set[int]:
        is_linear = isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr)
        if is_linear and isinstance(expression.rhs, ir.AffineConstantExpr):
            return told(expression.lhs)  # MLIR has already simplified a product with 0.
        return {expression.position} if isinstance(expression, ir.AffineDimExpr) else set()

    return set().union(*map(told, affine_map.results))
