"""Random operands for a layer, for which its result is defined."""

from collections.abc import Sequence

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.graphs import Call
from npu_compile.importers.tflite.operators.values import Value

_LARGE = 2_000_000  # A model with so many elements in all its layers gets only one sample.
_MOST_TERMS = 256  # Micro aborts if the exponentials of a softmax add up to twice as much.


def spreads_for(calls: Sequence[Call]) -> Sequence[float]:
    """The shares of a type's range that the samples fill. Wide ones saturate many results."""
    is_large = sum(x.size for call in calls for x in call.results) > _LARGE
    return [1 / 4] if is_large else [1, 1 / 4, 1 / 32]


def draw_operands(call: Call, spread: float, rng: np.random.Generator) -> list[Array]:
    """An array for each operand that is not a constant."""
    arrays = {
        n: _drawn(x, spread, rng) for n, x in enumerate(call.operands) if x and not x.is_constant
    }
    return [np.asarray(_valid(call, n, x, rng), x.dtype, order="C") for n, x in arrays.items()]


def _drawn(x: Value, spread: float, rng: np.random.Generator) -> Array:
    if is_float(x.dtype):
        values = 8 * spread * rng.standard_normal(x.shape)
        return np.asarray(np.round(2 * values) / 2 if spread == 1 else values, x.dtype)  # Some tie.
    if x.dtype.kind == "b":
        return np.asarray(rng.random(x.shape) < 1 - spread / 2)
    limits = np.iinfo(x.dtype)
    reach = int(spread * min(limits.max - limits.min, 2**16))
    low, high = max(x.zero - reach, limits.min), min(x.zero + reach, limits.max)
    return np.asarray(rng.integers(low, high, x.shape, endpoint=True), x.dtype)


def _valid(call: Call, number: int, x: Array, rng: np.random.Generator) -> Array:
    """Moves the values of an operand into the operator's domain."""
    shapes = [np.array(each.shape if each else ()) for each in call.operands]
    zero = [each.zero if each else 0 for each in call.operands][number]
    match call.operator.kind, number:
        case "DIV" | "FLOOR_DIV" | "FLOOR_MOD", 1:
            return np.where(x == zero, zero + (1 if zero <= 0 else -1), x)
        case "LOG" | "SQRT" | "RSQRT", 0:
            return abs(x) + 2**-10 if is_float(x.dtype) else np.maximum(x, zero)
        case "CAST", 0 if is_float(x.dtype) and call.results[0].dtype.kind == "u":
            return abs(x)
        case "SOFTMAX", 0 if x.dtype == np.int8 and x.shape[-1] > _MOST_TERMS:
            return np.where(rng.random(x.shape) * x.shape[-1] < _MOST_TERMS, x, -128)
        case "BROADCAST_ARGS", _:
            return np.ones_like(x)
        case "GATHER", 1:
            return np.asarray(x % shapes[0][call.operator.options["Axis"]])
        case "GATHER_ND", 1:
            return np.asarray(x % shapes[0][: x.shape[-1]])
        case "EMBEDDING_LOOKUP", 0:
            return np.asarray(x % shapes[1][0])
        case "SLICE", 1:
            return np.asarray(x % (shapes[0] - call.results[0].shape + 1))
        case "DYNAMIC_UPDATE_SLICE", 2:
            return np.asarray(x % (shapes[0] + 2) - 1)
    return x
