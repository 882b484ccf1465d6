"""The logistic function and tanh: on floats, on 8 bits and on 16 bits."""

import math
from dataclasses import dataclass

import numpy as np
from torch_mlir import ir

from npu_compile.importers.lower.rescale import Ratio, left, right, saturated
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import each, element, tabulated
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.fixed_point import (
    LARGEST,
    doubled,
    exponential,
    halved,
    low_bits,
    magnitude,
    one_over_one_plus,
    q,
    two_over_one_plus,
)
from npu_compile.importers.tflite.operators.values import I16, I32, Value

_STEPS = 24  # The table has so many entries for each unit of its argument.


def logistic(x: Scalar) -> Scalar:
    """On floats. The exponential cannot overflow, so tiny results stay accurate."""
    power = (-x.math("absf")).math("exp")
    return x.compare("lt", 0).select(power, 1) / (power + 1)


def _samples() -> Tensor:
    """The logistic function in 16 bits, raised by half of what a chord lies below the curve."""

    def curve(offset: float) -> np.ndarray:
        return np.asarray(2**16 / (1 + np.exp(-(np.arange(255) + offset) / _STEPS)))

    sag = curve(0) - (curve(-0.5) + curve(0.5)) / 2
    return Tensor.constant([*np.round(curve(0) + sag / 2), 2**16 - 1], np.uint16)


@dataclass(frozen=True)
class Sigmoids:
    """Both functions on 16 bits, by interpolation. The results have the scale 2**-15.

    `x * multiplier / 2**shift` must be the argument in units of 1 / (3 * 4096).
    """

    table: ir.Value
    multiplier: int
    shift: int

    @staticmethod
    def for_power(power: int) -> "Sigmoids":
        """For arguments with the scale 2**power."""
        return Sigmoids(_samples().stored(), 3 << max(power + 12, 0), max(-power - 12, 0))

    @staticmethod
    def for_scale(scale: float, powers: tuple[int, ...]) -> "Sigmoids":
        """Micro takes a scale near one of these powers of two for that power."""
        if near := [power for power in powers if abs(math.log2(scale) - power) < 1e-3]:
            return Sigmoids.for_power(near[0])
        multiplier, shift = scale * 3 * 4096, 0
        while multiplier <= 32767 / 2 and shift <= 30:
            multiplier, shift = 2 * multiplier, shift + 1
        return Sigmoids(_samples().stored(), int(multiplier), shift)

    def logistic(self, x: Scalar) -> Scalar:
        is_positive, y = self._looked_up(x, 9, beyond=0x7FFF << 10)
        return right(is_positive.select(y, -y + (2**25 - 1)) + 2**9, 10).to(I16)

    def tanh(self, x: Scalar) -> Scalar:
        """tanh(x) is 2 * logistic(2x) - 1."""
        is_positive, y = self._looked_up(x, 8, beyond=0xFFFF << 8)
        return right(is_positive.select(y - 2**23, -y + (2**23 - 1)) + 2**7, 8).to(I16)

    def _looked_up(self, x: Scalar, bits: int, beyond: int) -> tuple[Scalar, Scalar]:
        x = right(x.to(I32) * self.multiplier + (1 << self.shift >> 1), self.shift)
        index = right(magnitude(x), bits)
        places = index.min(254), index.min(254) + 1
        low, high = (element(self.table, np.dtype(np.uint16), n).to(I32) for n in places)
        between = left(low, bits) + low_bits(magnitude(x), bits) * (high - low)
        return x.compare("ge", 0), index.compare("lt", 255).select(between, beyond)


def _logistic_of_q4(x: Scalar) -> Scalar:
    above = one_over_one_plus(exponential(-magnitude(x), 4))
    fraction = x.compare("gt", 0).select(above, -above + LARGEST)
    return halved(x.compare("ne", 0).select(fraction, q(1 / 2)), 23) - 128


def _tanh_of_q4(x: Scalar) -> Scalar:
    above = doubled(two_over_one_plus(exponential(-magnitude(x), 5)) - q(1, 2), 2)
    return halved(x.compare("ne", 0).select(x.compare("gt", 0).select(above, -above), 0), 24)


def quantised_sigmoid(op: Operator, x: Value) -> Tensor:
    """The result's scale is fixed by the operator."""
    is_tanh = op.kind == "TANH"
    if x.dtype == I16:
        sigmoids = Sigmoids.for_scale(x.scale, (-12, -11) if is_tanh else (-12,))
        return each(sigmoids.tanh if is_tanh else sigmoids.logistic, x)
    ratio = Ratio.of(x.scale * 2**27)
    radius = math.floor(15 * 2.0 ** (27 - ratio.exponent))  # Beyond it, a Q4 might overflow.

    def body(n: Scalar) -> Scalar:
        n = x.centred(n)
        y = (_tanh_of_q4 if is_tanh else _logistic_of_q4)(ratio.apply(n))
        y = n.compare("gt", -radius).select(n.compare("lt", radius).select(y, 127), -128)
        return saturated(y, x.dtype, 128 if x.dtype.kind == "u" else 0)

    return tabulated(body, x)
