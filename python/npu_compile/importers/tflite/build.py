"""Builders for the layers that we lower ourselves."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor, tosa


def constant(element: ir.Type, value: float) -> ir.Value:
    return arith.constant(element, float(value) if isinstance(element, ir.FloatType) else value)


def tosa_constant(array: NDArray[Any]) -> ir.Value:
    return tosa.ConstOp(ir.DenseElementsAttr.get(array)).result


def parallel(
    shape: Sequence[int],
    element: ir.Type,
    inputs: Sequence[tuple[ir.Value, Sequence[int]]],
    body: Callable[..., ir.Value],
) -> ir.Value:
    """A tensor computed element by element. Each input comes with the loops that index it."""
    rank, output = len(shape), tensor.empty(list(shape), element)
    maps = [
        ir.AffineMap.get(rank, 0, [ir.AffineDimExpr.get(loop) for loop in loops])
        for _, loops in (*inputs, (output, range(rank)))
    ]
    values = [value for value, _ in inputs]
    op = linalg.GenericOp([output.type], values, [output], maps, ["parallel"] * rank)
    block = op.regions[0].blocks.append(*(v.type.element_type for v in (*values, output)))
    with ir.InsertionPoint(block):
        linalg.YieldOp([body(*list(block.arguments)[:-1])])
    return op.result


def elementwise(x: ir.Value, element: ir.Type, body: Callable[[ir.Value], ir.Value]) -> ir.Value:
    return parallel(x.type.shape, element, [(x, range(x.type.rank))], body)
