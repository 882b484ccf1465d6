"""Lets a contraction scale its sums by an integer multiplier and a shift."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_compile.importers.integers import ON_INTEGERS
from npu_compile.importers.network import Layer, is_float
from npu_compile.importers.requantise.grids import grid
from npu_compile.importers.rewrite import Rewriter, Rule

_ROOM = 2**30  # The products get one half of a sum's range, and the bias the other.


def _rescale_in_integers(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning not in ON_INTEGERS.values() or "fixed_point" in layer.attributes:
        return None
    result = grid(graph, layer.outputs[0], layer.input(6), layer.input(7))
    made = result and in_fixed_point(graph, layer, result.tensor, result.scale, result.zero)
    return [made] if made else None


class _Sums(NamedTuple):
    inputs: list[str]  # These operands have a bias in integers.
    reach: float  # No input gives a real result of a greater magnitude.


def in_fixed_point(
    graph: Rewriter, layer: Layer, result: str, scale: float, zero: int, **attributes: Any
) -> Layer | None:
    """The contraction with that result, unless one of its integers could overflow."""
    sums = _sums(graph, layer)
    if not sums or not sums.reach / scale < _ROOM:
        return None
    inputs = sums.inputs
    inputs[6:8] = graph.new(np.array(scale)), graph.new(np.array(zero))
    attributes |= {**layer.attributes, "fixed_point": True}
    return layer.becomes(layer.meaning, inputs, result, **attributes)


def reach_of(graph: Rewriter, layer: Layer) -> float | None:
    """The greatest magnitude of the contraction's real result, if it has a form in integers."""
    sums = _sums(graph, layer)
    return sums.reach if sums else None


def _sums(graph: Rewriter, layer: Layer) -> _Sums | None:
    inputs = [layer.input(n) for n in range(9)]
    x, w, bias = grid(graph, *inputs[:3]), graph.kinds[inputs[3]], graph.constants.get(inputs[8])
    if not x or w.dtype.itemsize > 1 or len(w.shape) < 2:
        return None
    parameters = [graph.constants.get(name) for name in (*inputs[4:6], inputs[8]) if name]
    if any(each is None or (each.ndim > 1 and each.size > 1) for each in parameters):
        return None
    axis, terms = _channel_axis(layer, w.shape)
    along = [-1 if n == axis else 1 for n in range(len(w.shape))]
    scales = graph.constants[inputs[4]].astype(float).reshape(-1)
    w_zero = graph.constants.get(inputs[5], np.zeros(1)).astype(np.int16).reshape(along)
    weights, products = graph.constants.get(inputs[3]), terms * 255 * 255
    if weights is not None:
        others = tuple(n for n in range(weights.ndim) if n != axis)
        products = 255 * int(abs(weights - w_zero).sum(others, np.int64).max(initial=0))
    units = x.scale * scales * layer.attributes.get("alpha", 1)
    if products >= _ROOM or not (units > 0).all():
        return None
    starts = np.zeros(1) if bias is None else bias.astype(float).reshape(-1)
    if bias is not None and is_float(bias.dtype):
        starts = starts / units
        # A dead channel's weights are tiny beside its bias. They lose bits until that fits.
        coarser = np.exp2(np.ceil(np.log2(np.maximum(abs(starts) / _ROOM, 1))))
        if (coarser != 1).any():
            if weights is None or len(coarser) != w.shape[axis] or not np.isfinite(coarser).all():
                return None
            rounded = np.rint((weights - w_zero) / coarser.reshape(along)) + w_zero
            inputs[3:5] = graph.new(rounded.astype(w.dtype)), graph.new(scales * coarser)
            starts, units = starts / coarser, units * coarser
        inputs[8] = graph.new(np.rint(starts).astype(np.int32))
    return _Sums(inputs, float(((products + abs(starts)) * units).max(initial=0)))


def _channel_axis(layer: Layer, shape: tuple[int, ...]) -> tuple[int, int]:
    """The weights' axis that runs along the result's channels, and the most terms in a sum."""
    if layer.meaning == "QLinearMatMul":
        flip = layer.attributes.get("transB", 0)
        return len(shape) - 1 - flip, shape[flip - 2]
    axis = int(layer.meaning == "QLinearConvTranspose")
    return axis, prod(shape[:axis] + shape[axis + 1 :])


RULES: list[Rule] = [_rescale_in_integers]
