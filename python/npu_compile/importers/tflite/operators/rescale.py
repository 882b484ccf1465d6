"""Stores a result in its declared scale, and applies fused activations."""

import math
from typing import Any

import numpy as np

from npu_compile.importers.lower.rescale import (
    Ratio,
    round_away,
    saturated,
)
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operand, Operator
from npu_compile.importers.tflite.operators.values import Value

Limits = tuple[float, float]
RELU, RELU_N1_TO_1, RELU6 = (0.0, math.inf), (-1.0, 1.0), (0.0, 6.0)

# Both of TFLite's interpreters ignore the other fused activations, TANH and SIGN_BIT.
_FUSED = {1: RELU, 2: RELU_N1_TO_1, 3: RELU6}


def stored_as(x: Scalar, result: Operand) -> Scalar:
    return saturated(x, result.dtype, result.zero)


def requantised(x: Value, ratio: Any, result: Operand) -> Tensor:
    return each(lambda n: stored_as(Ratio.of(ratio).apply(x.centred(n)), result), x)


def clamped(x: Tensor, limits: Limits, declared: Operand) -> Tensor:
    """The limits are real numbers. Nothing is built for one that the type already keeps."""
    low, high = limits
    lowest, highest = -math.inf, math.inf
    if not is_float(x.dtype):
        lowest, highest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        steps = round_away(np.array(limits, np.float32) / np.float32(declared.scale or 1))
        low, high = (int(min(max(n + declared.zero, lowest), highest)) for n in steps.tolist())
    if (low, high) == (lowest, highest):
        return x
    if high == highest:
        return each(lambda x: x.max(low), x)
    return each(lambda x: x.min(high).max(low) if is_float(x.dtype) else x.max(low).min(high), x)


def activated(x: Tensor, op: Operator) -> Tensor:
    limits = _FUSED.get(op.options["FusedActivationFunction"])
    return clamped(x, limits, op.output) if limits else x
