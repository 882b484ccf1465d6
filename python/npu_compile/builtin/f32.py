"""Specimens of the layers of float networks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg

from npu_compile.builtin.arithmetic import LOGIC, comparison
from npu_compile.builtin.specimens import (
    LONG_ROWS,
    ROWS,
    Specimens,
    given,
    moves,
    nibbles,
    onnx,
    place_of_extreme,
    product,
    tflite,
    weights,
)
from npu_compile.importers.lower.narrow import half_of
from npu_compile.importers.lower.reductions import largest, smallest
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tensors import Tensor, elementwise
from npu_compile.importers.narrow import Narrow
from npu_compile.importers.network import Kind
from npu_compile.importers.tflite.operators.values import F32, I32, I64
from npu_compile.importers.tflite.operators.windows import filled
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic

IMAGE = (1, 8, 16, 16)
_OF_ONE = (
    *("Neg", "Abs", "Reciprocal", "Sqrt", "Rsqrt", "Exp", "Tanh", "Erf"),
    *("Relu", "LeakyRelu", "Sigmoid", "Swish", "HardSigmoid", "HardSwish", "Gelu"),
)
_OF_TWO = ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu")


def specimens() -> Specimens:
    yield from _contractions()
    yield from _small_weights()
    yield from _elementwise()
    yield from _reductions()
    yield from _integers()
    yield from moves(F32, I32)
    yield from moves(F32, I64)


def _x() -> Tensor:
    return given(F32)


def _row() -> Tensor:
    return weights(F32, ROWS[1:])


def _contractions() -> Specimens:
    def conv(group: int = 1) -> Tensor:
        filters = weights(F32, (8, 8 // group, 3, 3))
        return onnx("Conv", given(F32, IMAGE), filters, pads=[1] * 4, group=group)

    yield "conv_relu6", onnx("Clip", conv(), min=0.0, max=6.0)
    yield "conv_add_relu", onnx("Relu", onnx("Add", conv(), given(F32, IMAGE)))
    yield "depthwise", conv(group=8)
    # Narrow weights are converted in the array, or beforehand if their scale changes along the sum.
    kinds: dict[str, Callable[[], Tensor]] = {"int8": lambda: given(np.int8), "int4": nibbles}
    for name, narrow in kinds.items():
        yield f"product_{name}", product(_x(), narrow(), F32)
        yield f"scaled_{name}", elementwise(lambda w, scale: scale.like(w) * scale, narrow(), _x())
        operands = narrow(), _x(), Tensor.constant(3, np.int8)
        yield f"dequantise_{name}", onnx("DequantizeLinear", *operands, result=Kind(ROWS, F32))


def _small_weights() -> Specimens:
    """The lanes scale the sums of blocks, and unpack an embedding."""
    digits, scales = weights(np.int8, (ROWS[1], 8)).array, weights(F32, (2, 8)).array
    for name, zeros in (("blocks", None), ("blocks_with_zeros", scales.astype(np.int8))):
        narrow = Narrow(digits, ROWS[1] // 2, scales=scales, zeros=zeros)
        yield name, onnx("NarrowMatMul", _x(), result=Kind((ROWS[0], 8), F32), weights=narrow)
    yield "half_of_a_byte", elementwise(half_of, given(np.int8), given(np.int8))


def _elementwise() -> Specimens:
    for operator in _OF_ONE:
        yield operator.lower(), onnx(operator, _x())
    for operator in _OF_TWO:
        yield operator.lower(), onnx(operator, _x(), _x())
    for relation in ("lt", "le", "eq", "ne"):
        yield relation, elementwise(comparison(relation), _x(), _x())
    yield "select", onnx("Where", given(bool), _x(), _x())
    yield "gelu_tanh", onnx("Gelu", _x(), approximate="tanh")
    yield "logistic", tflite("LOGISTIC", _x())
    gate = _x()
    yield "gated_silu", onnx("Mul", onnx("Mul", gate, onnx("Sigmoid", gate)), _x())
    yield "scale_and_shift", elementwise(lambda x, a, b: x * a + b, _x(), _row(), _x())
    yield "rotary", elementwise(lambda x, cos, y, sin: x * cos + y * sin, _x(), _x(), _x(), _x())


def _reductions() -> Specimens:
    yield "softmax", onnx("Softmax", _x())
    yield "layer_norm", onnx("LayerNormalization", _x(), _row(), _row())
    yield "rms_norm", onnx("RMSNormalization", _x(), _row())
    for operator in ("MaxPool", "AveragePool"):
        yield operator.lower(), onnx(operator, given(F32, IMAGE), kernel_shape=[3, 3], pads=[1] * 4)
    yield "largest", largest(_x(), [1])
    yield "smallest", smallest(_x(), [1])
    yield "arg_max", place_of_extreme("ARG_MAX", F32)
    yield "arg_max_int64", _argmax_as_upstream(given(F32, LONG_ROWS))
    yield "arg_max_first_nan", _argmax_as_jax(given(F32, LONG_ROWS))


def _integers() -> Specimens:
    """Transformers compute positions and masks with these."""
    for dtype in (I32, I64):
        for name, body in (("add", Scalar.__add__), ("sub", Scalar.__sub__)):
            yield f"{name}_{dtype}", elementwise(body, given(dtype), given(dtype))
        for name in ("lt", "le", "eq", "ne"):
            yield f"{name}_{dtype}", elementwise(comparison(name), given(dtype), given(dtype))
    for dtype in (np.dtype(bool), I32, I64):
        yield f"{dtype}_to_f32", given(dtype).to(F32)
    for name, body in LOGIC.items():
        yield f"{name}_bool", elementwise(body, given(bool), given(bool))
    yield "not_bool", onnx("Not", given(bool))


def _argmax_as_jax(x: Tensor) -> Tensor:
    """The first NaN wins. Its body has this form once it is straightened."""
    return _argmax(x, I32, _first_nan_wins)


def _first_nan_wins(new: Scalar, best: Scalar) -> tuple[Scalar, Scalar]:
    tests = ("UGT", new), ("ORD", best)
    wins, is_number = (
        Scalar(arith.cmpf(arith.CmpFPredicate[name], x.value, best.value), np.dtype(bool))
        for name, x in tests
    )
    wins &= is_number
    return wins.select(new, best), wins


def _argmax_as_upstream(x: Tensor) -> Tensor:
    """ONNX's and PyTorch's comes from torch-mlir, with an index of 64 bits."""
    return _argmax(x, I64, lambda new, best: (new.max(best), new.compare("gt", best)))


def _argmax(
    x: Tensor, index: np.dtype[Any], step: Callable[[Scalar, Scalar], tuple[Scalar, Scalar]]
) -> Tensor:
    """`step` gives the best value so far, and whether the new one has won."""
    loops = [Access.index(loop, 2) for loop in range(2)]

    def body(arguments: list[ir.Value]) -> list[ir.Value]:
        new, best, place = map(Scalar, arguments, (F32, F32, index))
        here = Scalar(arith.index_cast(place.value.type, linalg.IndexOp(1).result), index)
        value, wins = step(new, best)
        return [value.value, wins.select(here, place).value]

    firsts = Scalar.constant(-np.inf, F32), Scalar.constant(0, index)
    outs = [(filled(x.shape[:1], first.value), loops[:1]) for first in firsts]
    return Tensor.of(
        build_generic([(x.stored(), loops)], outs, [False, True], body).results[1], index
    )
