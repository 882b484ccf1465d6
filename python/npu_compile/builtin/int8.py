"""Specimens of the layers of int8 networks, and of plain arithmetic."""

from itertools import product
from typing import Any

import numpy as np

from npu_compile.builtin import arithmetic
from npu_compile.builtin.specimens import (
    ROWS,
    Specimens,
    declared,
    given,
    moves,
    onnx,
    tflite,
    weights,
)
from npu_compile.importers.lower.fixed import RESIDUAL_STEPS
from npu_compile.importers.lower.rescale import rescaled
from npu_compile.importers.lower.tensors import Tensor, compute
from npu_compile.importers.network import Kind
from npu_compile.importers.tflite.operators.values import Value

IMAGE, CHANNELS = (1, 16, 16, 8), 8
ACTIVATIONS = {"": 0, "_relu": 1, "_relu6": 3}  # These are TFLite's numbers for them.
# The result's scale leaves a ReLU6 both of its limits.
RESULT: dict[str, Any] = {"scale": 0.11, "zero": -9}
WINDOW: dict[str, Any] = {"StrideH": 1, "StrideW": 1}


def specimens() -> Specimens:
    yield from _contractions()
    yield from _elementwise()
    yield from _reductions()
    yield from _recurrent()
    yield from _quantised_from_floats()
    yield from _transformers()
    yield from moves(np.int8, np.int32)
    yield from arithmetic.specimens()


def _activations(shape: tuple[int, ...] = ROWS, scale: float = 0.07, dtype: Any = np.int8) -> Value:
    return declared(given(dtype, shape), scale, 5 if dtype == np.int8 else 0)


def _contractions() -> Specimens:
    """A rescale has three forms: for each channel, and by less or more than a half for all."""
    scales: dict[str, Any] = {"": np.geomspace(0.001, 0.03, CHANNELS)}
    scales |= {"_one_scale": 0.003, "_large_scale": 1.1}
    bias = weights(np.int32, [CHANNELS])
    for (form, scale), (name, activation) in product(scales.items(), ACTIVATIONS.items()):
        filters = declared(weights(np.int8, (CHANNELS, 3, 3, CHANNELS)), scale)
        options: dict[str, Any] = RESULT | WINDOW | {"FusedActivationFunction": activation}
        yield f"conv{form}{name}", tflite("CONV_2D", _activations(IMAGE), filters, bias, **options)
    filters = declared(weights(np.int8, (1, 5, 5, CHANNELS)), scales[""])
    options = RESULT | {"StrideH": 2, "StrideW": 2}
    yield "depthwise", tflite("DEPTHWISE_CONV_2D", _activations(IMAGE), filters, bias, **options)


def _elementwise() -> Specimens:
    """Only the term with the lesser scale is rescaled."""
    for name, activation in ACTIVATIONS.items():
        terms = _activations(), _activations(scale=0.05)
        yield f"add{name}", tflite("ADD", *terms, **RESULT, FusedActivationFunction=activation)
    yield "add_one_scale", tflite("ADD", _activations(), _activations(), **RESULT)
    for operator in ("SUB", "MUL", "SQUARED_DIFFERENCE"):
        terms = _activations(), _activations(scale=0.05)
        yield operator.lower(), tflite(operator, *terms, **RESULT)
    yield "requantise", tflite("QUANTIZE", _activations(scale=0.03), **RESULT)
    yield "leaky_relu", tflite("LEAKY_RELU", _activations(scale=0.03), **RESULT, Alpha=0.1)
    # Any function of a byte is this look-up, with other entries.
    yield "logistic", tflite("LOGISTIC", _activations(), scale=1 / 256, zero=-128)


def _reductions() -> Specimens:
    window: dict[str, Any] = WINDOW | {"FilterHeight": 3, "FilterWidth": 3}
    yield "max_pool", tflite("MAX_POOL_2D", _activations(IMAGE), **RESULT, **window)
    yield "max_of_a_line", _largest_of_three()
    for name, padding in (("padded_average_pool", 0), ("average_pool", 1)):
        options: dict[str, Any] = RESULT | window | {"Padding": padding}
        yield name, tflite("AVERAGE_POOL_2D", _activations(IMAGE), **options)
    yield "mean", tflite("MEAN", _activations(IMAGE), Tensor.constant([1, 2]), **RESULT)
    yield "softmax", tflite("SOFTMAX", _activations(), scale=1 / 256, zero=-128, Beta=1.0)


def _largest_of_three() -> Tensor:
    """With this body, a max pool takes a line of its window in one step."""
    reads = [(given(np.int8), [{0: 1}, {1: 1}]) for _ in range(3)]
    lowest = Tensor.constant(-128, np.int8)
    return compute(
        ROWS[:1], reads, lambda a, b, c, best: best.max(a).max(b).max(c), None, ROWS[1:], lowest
    )


def _recurrent() -> Specimens:
    """Both keep their state in 16 bits."""
    batch, units = ROWS
    matrices = [declared(weights(np.int8, (units, units)), 0.001 * n) for n in range(1, 9)]
    biases = [weights(np.int32, [units])] * 4
    state = _activations(), _activations(scale=2**-11, dtype=np.int16)
    x, none = _activations((batch, 1, units)), [None]
    operands = x, *matrices, *none * 3, *biases, *none * 2, *state
    options: dict[str, Any] = RESULT | {"FusedActivationFunction": 4, "CellClip": 10.0}
    yield "lstm", tflite("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, **options)
    filters = declared(weights(np.int16, (units, 8)), 0.001)
    # With one row, the sums over time stay in the lanes, and the array needs no wider operands.
    memory = _activations((1, units * 8), 0.002, np.int16)
    operands = _activations((1, units)), matrices[0], filters, biases[0], memory
    yield "svdf", tflite("SVDF", *operands, **RESULT, Rank=1)


def _quantised_from_floats() -> Specimens:
    """ONNX's and PyTorch's layers have TFLite's bodies, but for these. None takes a float unit."""
    bytes_, floats = (Kind(ROWS, np.dtype(dtype)) for dtype in (np.int8, np.float32))
    x = given(np.float32)
    yield "from_float", onnx("QLinearFromFloat", x, result=bytes_, scale=0.02, zero=3)
    yield (
        "to_float",
        onnx("QLinearTable", given(np.int8), weights(np.float32, [256]), result=floats),
    )
    terms, scales = (given(np.int8), given(np.int32)), (0.07, 0.0001, 0.11)
    yield "add_to_sums", onnx("QLinearAdd", *terms, scales=scales, zeros=(5, 0, -9))
    sums = rescaled(given(np.int32), np.geomspace(0.3, 30, ROWS[1]), np.dtype(np.int32))
    scales = (0.11 / RESIDUAL_STEPS, 0.07, 0.11)
    terms = sums, given(np.int8)
    yield "residual", onnx("QLinearAdd", *terms, result=bytes_, scales=scales, zeros=(0, 5, -9))


def _transformers() -> Specimens:
    """Both end in bytes, and start from a product's sums that were never rounded."""
    bytes_, words = (Kind(ROWS, np.dtype(dtype)) for dtype in (np.int8, np.int32))
    row = (1, ROWS[1])

    def sums(ratios: Any) -> Tensor:
        return rescaled(given(np.int32), ratios, words.dtype)

    residual = onnx("QLinearWiden", given(np.int8), result=words, ratio=2.0**11, zero=5)
    x = onnx("Add", sums(np.geomspace(0.01, 3, ROWS[1])), residual)
    parameters = (Tensor.constant(np.geomspace(9, 90, ROWS[1]) * n) for n in (1, -1))
    options: dict[str, Any] = {"axis": 1, "epsilon": 77.0, "centre": True}
    yield "layer_norm", onnx("QLinearNormOfSums", x, *parameters, result=bytes_, **options)
    options = {"axis": 1, "safe": False, "scale": 0.003, "zero": -128}
    x = onnx("Add", sums(0.3), given(np.int32, row))
    yield "attention", onnx("QLinearSoftmaxOfSums", x, result=bytes_, **options)
