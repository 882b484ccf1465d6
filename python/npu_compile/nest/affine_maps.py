"""Converts between MLIR's affine maps and our accesses."""

from collections.abc import Sequence

from torch_mlir import ir

from npu_compile.nest.access import Access


class NotLinearError(Exception):
    """An expression divides. If `loop` is set, splitting it by `inner` would remove that."""

    def __init__(self, loop: int | None = None, inner: int = 0) -> None:
        self.loop = loop
        self.inner = inner


def read_expression(
    expr: ir.AffineExpr,
    dims: Sequence[Access],
    bounds: Sequence[int],
    symbols: Sequence[Access] = (),
) -> Access:
    """Reads `expr` over loops of `bounds`, where its dimension `d` stands for `dims[d]`."""
    loops = len(bounds)
    if isinstance(expr, ir.AffineDimExpr):
        return dims[int(expr.position)]
    if isinstance(expr, ir.AffineSymbolExpr) and symbols:
        return symbols[int(expr.position)]
    if isinstance(expr, ir.AffineConstantExpr):
        return Access.fixed(expr.value, loops)
    if not isinstance(expr, ir.AffineBinaryExpr):
        raise NotLinearError
    left, right = (read_expression(side, dims, bounds, symbols) for side in (expr.lhs, expr.rhs))
    if isinstance(expr, ir.AffineAddExpr):
        return Access(0, (1, 1)).through([left, right], loops)
    if right.moving():
        raise NotLinearError
    if isinstance(expr, ir.AffineMulExpr):
        return Access(0, (right.offset,)).through([left], loops)
    if isinstance(expr, ir.AffineCeilDivExpr):
        left = Access(left.offset + right.offset - 1, left.strides)
    quotient, remainder = _divide(left.within(bounds), right.offset, bounds)
    return remainder if isinstance(expr, ir.AffineModExpr) else quotient


def _divide(value: Access, divisor: int, bounds: Sequence[int]) -> tuple[Access, Access]:
    """Returns the quotient and the remainder, if no step carries from one into the other."""
    if divisor <= 0:
        raise NotLinearError
    fine = tuple(stride if stride % divisor else 0 for stride in value.strides)
    remainder = Access(value.offset % divisor, fine)
    low, high = remainder.span(bounds)
    if low >= 0 and high < divisor:
        coarse = tuple(0 if stride % divisor else stride // divisor for stride in value.strides)
        return Access(value.offset // divisor, coarse), remainder
    for loop in remainder.moving():
        inner, rest = divmod(divisor, abs(fine[loop]))
        if not rest and bounds[loop] > inner and bounds[loop] % inner == 0:
            raise NotLinearError(loop, inner)
    raise NotLinearError


def write_expression(access: Access) -> ir.AffineExpr:
    expr: ir.AffineExpr = ir.AffineConstantExpr.get(0)
    for loop in access.moving():
        expr = expr + ir.AffineDimExpr.get(loop) * access.strides[loop]
    return expr + access.offset


def write_map(indices: Sequence[Access], loops: int) -> ir.AffineMap:
    return ir.AffineMap.get(loops, 0, [write_expression(index) for index in indices])
