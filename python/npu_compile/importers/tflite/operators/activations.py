"""The elementwise functions of one operand, and PRELU."""

import math
from collections.abc import Callable

import numpy as np

from npu_compile.importers.lower.rescale import Ratio, left, right, round_away, saturated
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import each, every_value, tabulated, through_table
from npu_compile.importers.lower.tensors import Body, Tensor
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.conversions import through_floats
from npu_compile.importers.tflite.operators.fixed_point import (
    halved,
    inverse_root,
    magnitude,
    times_power,
)
from npu_compile.importers.tflite.operators.rescale import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    Limits,
    clamped,
    requantised,
    stored_as,
)
from npu_compile.importers.tflite.operators.sigmoids import logistic, quantised_sigmoid
from npu_compile.importers.tflite.operators.values import F32, I16, I32, Lowering, Value

Quantised = Callable[[Operator, Value], Tensor]


def _function(
    body: Body, on_int8: Quantised | None = None, on_int16: Quantised | None = None
) -> Lowering:
    """Where Micro has no arithmetic of its own for a quantised type, that goes through floats."""

    def lower(op: Operator, x: Value) -> Tensor:
        if not x.is_quantised:
            return each(body, x)
        special = on_int8 if x.dtype.itemsize == 1 else on_int16
        return special(op, x) if special else through_floats(body, x, op.output)

    return lower


def _math(name: str) -> Body:
    return lambda x: x.math(name)


def _clamp(limits: Limits) -> Lowering:
    def lower(op: Operator, x: Value) -> Tensor:
        if x.is_quantised and (x.scale, x.zero) != (op.output.scale, op.output.zero):
            return clamped(requantised(x, x.scale / op.output.scale, op.output), limits, op.output)
        return clamped(x, limits, op.output)

    return lower


def _relu6(_: Operator, x: Value) -> Tensor:
    """Micro keeps the input's scale here, whatever the result's is."""
    return clamped(x, RELU6, x.operand)


def _leaky_relu(op: Operator, x: Value) -> Tensor:
    alpha = op.options["Alpha"]
    if not x.is_quantised:
        return each(lambda x: x.compare("ge", 0).select(x, x * alpha), x)
    above, below = (Ratio.of(x.scale * a / op.output.scale) for a in (1, abs(alpha)))

    def body(n: Scalar) -> Scalar:
        n = x.centred(n)
        leak = -below.apply(n) if alpha < 0 else below.apply(n)
        if above.multiplier and 0 <= alpha <= 1:  # The leak is then the lesser on the right side.
            return stored_as(above.apply(n).max(leak), op.output)
        return stored_as(n.compare("ge", 0).select(above.apply(n), leak), op.output)

    return each(body, x)


def _prelu(op: Operator, x: Value, alpha: Value) -> Tensor:
    if not x.is_quantised:
        return each(lambda x, alpha: x.compare("ge", 0).select(x, x * alpha), x, alpha)
    above, below = (Ratio.of(x.scale * a / op.output.scale) for a in (1, alpha.scale))

    def body(n: Scalar, slope: Scalar) -> Scalar:
        n = x.centred(n)
        leak = stored_as(below.apply(n * alpha.centred(slope)), op.output)
        return n.compare("ge", 0).select(stored_as(above.apply(n), op.output), leak)

    return each(body, x, alpha)


def _quantised_abs(op: Operator, x: Value) -> Tensor:
    ratio = Ratio.of(x.scale / op.output.scale)
    return each(lambda n: stored_as(ratio.apply(magnitude(x.centred(n))), op.output), x)


def _quantised_rsqrt(op: Operator, x: Value) -> Tensor:
    """The root has 20 more bits on its way. Zero gives the largest result."""
    ratio = Ratio.of(1 / (np.sqrt(x.scale) * op.output.scale))

    def body(n: Scalar, multiplier: Scalar, exponent: Scalar) -> Scalar:
        root = times_power(n.like(1), multiplier, exponent + 20)
        y = stored_as(times_power(root, ratio.multiplier, n.like(ratio.exponent - 20)), op.output)
        return n.compare("gt", 0).select(y, np.iinfo(y.dtype).max)

    has_table = x.dtype.itemsize == 1
    values = each(x.centred, every_value(x) if has_table else x)
    results = each(body, values, *inverse_root(values))
    return through_table(x, results) if has_table else results


def _quantised_hard_swish(op: Operator, x: Value) -> Tensor:
    """x times a ramp from 0 at -3 to 1 at 3. Micro computes both as fractions of 16 bits."""
    fine = x.scale / 128
    to_output, to_ramp = Ratio.of(fine / op.output.scale), Ratio.of(fine / (3 / 32768))

    def times(a: Scalar, ratio: Ratio) -> Scalar:
        return right(a * ratio.in_16_bits + 2**14, 15)

    def doubled(a: Scalar, count: int) -> Scalar:
        return saturated(left(a, min(max(count, 0), 16)), I16).to(I32)

    def body(n: Scalar) -> Scalar:
        n = left(x.centred(n), 7)
        ramp = times(doubled(n, to_ramp.exponent - 1), to_ramp)
        ramp = doubled(ramp, 1) if to_ramp.exponent > 0 else halved(ramp, -to_ramp.exponent)
        y = right(ramp + 2**15, 1) * times(n, to_output) / 2**15
        exponent = to_output.exponent
        return stored_as(doubled(y, exponent) if exponent > 0 else halved(y, -exponent), op.output)

    return tabulated(body, x)


def _quantised_elu(op: Operator, x: Value) -> Tensor:
    """The table is computed in f32, step by step as Micro does."""
    real = np.float32(x.scale) * (every_value(x).array.astype(F32) - x.zero)
    real = np.where(real < 0, np.exp(real.astype(float)).astype(F32) - 1, real)
    steps, limits = (
        round_away(real * (1 / np.float32(op.output.scale))) + op.output.zero,
        np.iinfo(x.dtype),
    )
    return through_table(x, Tensor.constant(np.clip(steps, limits.min, limits.max), x.dtype))


def _gelu(op: Operator, x: Value) -> Tensor:
    def body(x: Scalar) -> Scalar:
        if op.options["Approximate"]:
            step = ((x * x * 0.044715 + 1) * x * math.sqrt(2 / math.pi)).math("tanh")
        else:
            step = (x * math.sqrt(0.5)).math("erf")
        return x * 0.5 * (step + 1)

    return through_floats(body, x, op.output) if x.is_quantised else each(body, x)


def _absolute(x: Scalar) -> Scalar:
    return x.math("absf") if is_float(x.dtype) else magnitude(x)


def _sign(x: Scalar) -> Scalar:
    return x.compare("gt", 0).select(x.like(1), x.compare("lt", 0).select(x.like(-1), 0))


OPERATORS: dict[str, Lowering] = {
    "RELU": _clamp(RELU),
    "RELU_N1_TO_1": _clamp(RELU_N1_TO_1),
    "RELU_0_TO_1": _clamp((0, 1)),
    "RELU6": _relu6,
    "LEAKY_RELU": _leaky_relu,
    "PRELU": _prelu,
    "GELU": _gelu,
    "ELU": _function(lambda x: x.compare("lt", 0).select(x.math("expm1"), x), _quantised_elu),
    "HARD_SWISH": _function(lambda x: x * (x + 3).min(6).max(0) * (1 / 6), _quantised_hard_swish),
    "LOGISTIC": _function(logistic, quantised_sigmoid, quantised_sigmoid),
    "TANH": _function(_math("tanh"), quantised_sigmoid, quantised_sigmoid),
    "ABS": _function(_absolute, _quantised_abs, _quantised_abs),
    "RSQRT": _function(_math("rsqrt"), _quantised_rsqrt, _quantised_rsqrt),
    "NEG": _function(Scalar.__neg__),
    "SIGN": _function(_sign),
    "SQUARE": _function(lambda x: x * x),
    "ROUND": _function(_math("roundeven")),
    **{
        name.upper(): _function(_math(name))
        for name in ("ceil", "floor", "sqrt", "exp", "log", "sin", "cos")
    },
}
