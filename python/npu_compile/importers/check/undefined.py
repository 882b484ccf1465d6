"""The results that an operator leaves open. On these, even the frameworks disagree."""

from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.check.taps import Tap
from npu_compile.importers.lower import moves, pointwise, recurrent
from npu_compile.importers.lower.fixed_rows import LARGEST_MASK
from npu_compile.importers.network import Layer, Sample, float_limits, is_float


def undefined(tap: Tap, sample: Sample, got: Array) -> Array:
    """Marks the elements of a layer's result that the check leaves out."""
    layer, want = tap.layer, sample[tap.name]
    operands = {n: sample[name] for n, name in enumerate(layer.inputs) if name in sample}
    floats = {n: x for n, x in operands.items() if is_float(x.dtype)}
    mask = _after_nan(layer, floats, want) | _after_infinity(layer, floats, got, want)
    if (scores := sample.get(layer.attributes.get("scores", ""))) is not None:
        # Where a mask hides a whole row, its softmax comes only of how floats round.
        tops = scores.max(layer.attributes["axis"], keepdims=True)
        mask = mask | ~(abs(tops) < LARGEST_MASK / 2)
    if want.dtype.kind in "iu":
        mask = mask | _open_integers(layer, operands, got, want)
    if layer.meaning.endswith("GroupQueryAttention") and 5 in operands:
        mask = mask | _past_the_end(operands[5], want)
    return np.broadcast_to(mask, want.shape)


def _past_the_end(lasts: Array, want: Array) -> Array:
    """ONNX Runtime clears a cache past the last token, unless it updates that cache in place."""
    axis = 2 if want.ndim == 4 else 1  # The result has no rows for a prompt's padding either.
    places = np.arange(want.shape[axis]).reshape(-1, 1)
    return np.asarray(places > lasts.reshape(-1, *[1] * (want.ndim - 1)))


def _after_nan(layer: Layer, floats: dict[int, Array], want: Array) -> Array:
    """Some kernels drop a NaN in a maximum. It spoils its own element, or else any."""
    mask = np.array(False)
    if layer.meaning not in (*moves.OPERATORS, "Where", "IsNaN"):
        for x in floats.values():
            is_own = layer.meaning in pointwise.OPERATORS and x.shape == want.shape
            mask = mask | (np.isnan(x) if is_own else np.isnan(x).any())
    return mask


def _after_infinity(layer: Layer, floats: dict[int, Array], got: Array, want: Array) -> Array:
    if not any(np.isinf(x).any() for x in floats.values()):
        return np.array(False)
    # These cast an operand to integers.
    if layer.meaning == "GridSample" and 1 in floats:
        return np.expand_dims(np.isinf(floats[1]).any(axis=-1), 1)
    if layer.meaning in ("DynamicQuantizeLinear", "OneHot"):
        return np.array(True)
    # For these, ONNX Runtime takes the largest float where it means no limit.
    if layer.meaning in ("Clip", "MaxPool") and is_float(want.dtype):
        return np.asarray(np.isinf(got) & (want == np.sign(got) * float_limits(want.dtype).max))
    # These take a zero point's share off the sum, which is inf - inf.
    if layer.meaning in ("NarrowMatMul", "NarrowConv"):
        return np.asarray(np.isnan(got))
    # These can meet inf - inf on their way, and then drop that NaN.
    if layer.meaning in ("LogSoftmax", *recurrent.OPERATORS):
        return np.asarray(np.isnan(got) & any(np.isposinf(x).any() for x in floats.values()))
    return np.array(False)


def _open_integers(layer: Layer, operands: dict[int, Array], got: Array, want: Array) -> Array:
    if layer.meaning in ("Cast", "CastLike") and 0 in operands and is_float(operands[0].dtype):
        return _overflows(operands[0], want.dtype)
    if layer.meaning == "Pow" and len(operands) == 2:
        return _overflows(np.float_power(*operands.values()), np.dtype(np.int32))
    if layer.meaning.startswith("Q"):  # A scale must be finite, and not 0.
        scales = [x for n, x in operands.items() if n and is_float(x.dtype)]
        return np.array(any(0 in x or np.isinf(x).any() for x in scales))
    if layer.operator == "aten.topk":  # PyTorch may pick any of several equal elements.
        axis = layer.attributes["axis"]
        ours, theirs = (np.take_along_axis(operands[0], at, axis) for at in (got, want))
        return np.asarray((ours == theirs) & (got != want))
    return np.array(False)


def _overflows(x: Array, dtype: np.dtype[Any]) -> Array:
    """Marks the floats that have no value in an integer type."""
    whole, limits = np.trunc(x.astype(float)), np.iinfo(dtype)
    return np.asarray(~((limits.min <= whole) & (whole < limits.max + 1)))
