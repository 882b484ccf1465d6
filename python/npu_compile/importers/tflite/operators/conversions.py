"""The operators that change a tensor's type."""

import numpy as np
from torch_mlir.dialects import arith

from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.importers.lower.tables import each, tabulated
from npu_compile.importers.lower.tensors import Body, Tensor
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operand, Operator
from npu_compile.importers.tflite.operators.rescale import requantised
from npu_compile.importers.tflite.operators.values import F32, Lowering, Value


def quantised(x: Scalar, result: Operand) -> Scalar:
    """It saturates, and a half rounds away from zero."""
    if result.scales.size != 1 or result.dtype.itemsize > 2:
        raise UnsupportedError("its result must have one scale, and at most 16 bits")
    limits = np.iinfo(result.dtype)
    steps = (x.to(F32) / result.scale).math("round") + result.zero
    steps = steps.apply("arith.maxnumf", None, None, limits.min)
    steps = steps.apply("arith.minnumf", None, None, limits.max)
    convert = arith.fptoui if result.dtype.kind == "u" else arith.fptosi
    return Scalar(convert(element_type(result.dtype), steps.value), result.dtype)


def dequantised(x: Value) -> Tensor:
    if is_float(x.dtype):
        return x.to(F32)
    if not x.is_quantised:
        raise UnsupportedError(f"'{x.operand.name}' has no scale")
    zeros = x.operand.zeros if x.operand.zeros.any() else [0]
    zero, scale = (Tensor.constant(values, F32) for values in (zeros, x.operand.scales))
    zero, scale = (
        p.along(x.operand.axis, x.rank) if p.size > 1 else p.reshaped([]) for p in (zero, scale)
    )
    return each(lambda x, zero, scale: (x.to(F32) - zero) * scale, x, zero, scale)


def through_floats(body: Body, x: Value, result: Operand) -> Tensor:
    """A function of floats, on a quantised tensor."""
    return tabulated(lambda n: quantised(body(x.centred(n).to(F32) * x.scale), result), x)


def _quantize(op: Operator, x: Value) -> Tensor:
    if is_float(x.dtype):
        return each(lambda x: quantised(x, op.output), x)
    return requantised(x, x.scale / op.output.scale, op.output)


def _fake_quant(op: Operator, x: Value) -> Tensor:
    """The range is first moved so that zero lies on a step."""
    low, high = np.float32(op.options["Min"]), np.float32(op.options["Max"])
    steps = 2 ** op.options["NumBits"] - 1 - op.options["NarrowRange"]
    scale = (high - low) / np.float32(steps)
    zero = np.float32(np.clip(np.floor(-low / scale + 0.5), 0, steps))
    first, last, step = float(-zero * scale), float((steps - zero) * scale), float(scale)
    return each(
        lambda x: ((x.max(first).min(last) - first) * (1 / step)).math("round") * step + first, x
    )


OPERATORS: dict[str, Lowering] = {
    "QUANTIZE": _quantize,
    "DEQUANTIZE": lambda _, x: dequantised(x),
    "FAKE_QUANT": _fake_quant,
    "CAST": lambda op, x: x.to(op.output.dtype),
}
