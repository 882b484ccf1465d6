"""The cases with weights or windows. Each function yields pairs of a variant's name and a case."""

from dataclasses import replace
from itertools import product

import numpy as np

from tflite_sweep.parts import (
    IMAGE,
    NONE,
    REALS,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    SIGN_BIT,
    TANH,
    VALID,
    ints,
    like,
    one,
)
from tflite_writer import Tensor

# These are the types of the input, the weights and the bias.
TYPES = [
    ("float32", "float32", "float32"), ("float32", "float32", None),
    ("int8", "int8", "int32"), ("int8", "int8", None), ("int8", "int4", "int32"),
    ("int16", "int8", "int64"), ("int16", "int8", "int32"), ("int16", "int8", None),
]  # fmt: skip

# These are the taps, the strides, the dilations, the padding and the activation.
WINDOWS = [
    ((3, 3), (1, 1), (1, 1), SAME, RELU),
    ((3, 1), (2, 2), (1, 1), SAME, NONE),
    ((2, 5), (3, 1), (1, 1), VALID, RELU6),
    ((1, 1), (2, 3), (1, 1), SAME, RELU_N1_TO_1),
    ((3, 2), (1, 2), (2, 3), SAME, NONE),
    ((4, 3), (2, 2), (1, 1), VALID, TANH),
]


def _label(*parts):
    return " ".join(str(part).replace(" ", "") for part in parts)


def _slid(window, size=IMAGE[1:3]):
    """The size of the result, and the options."""
    taps, strides, dilations, padding, activation = window
    reach = (np.array(taps) - 1) * dilations
    steps = -(-(np.array(size) - reach * (padding == VALID)) // strides)
    fields = {"StrideH": strides[0], "StrideW": strides[1], "Padding": padding}
    return steps.tolist(), fields | {"FusedActivationFunction": activation}


def _with_wide_twin(case):
    """For int16, Micro's kernel reads a bias of 32 bits as if it had 64."""
    (op,) = case.operators
    *operands, bias = op.inputs
    if (op.outputs[0].dtype, bias.dtype) != ("int16", "int32"):
        return case
    wide = replace(bias, dtype="int64", data=bias.data.astype(np.int64))
    return replace(case, twin=replace(case, operators=[replace(op, inputs=[*operands, wide])]))


def convolutions(make):
    for (dtype, held, bias), (n, window) in product(TYPES, enumerate(WINDOWS)):
        taps, _, dilations, *_ = window
        steps, fields = _slid(window)
        fields |= {"DilationHFactor": dilations[0], "DilationWFactor": dilations[1]}
        x, label = make.tensor(dtype, (1 + n % 2, *IMAGE[1:])), _label(dtype, held, bias, *window)
        y = make.result(dtype, (x.shape[0], *steps, 8))
        w = make.weights(x, (8, *taps, 2 if n == 2 else 4), held, None if n == 3 else 0)
        yield (
            f"CONV_2D {label}",
            one("CONV_2D", [x, w, make.bias(x, w, 8, bias)], y, "Conv2D", **fields),
        )
        multiplier = 1 + n % 3
        y = make.result(dtype, (x.shape[0], *steps, 4 * multiplier))
        w = make.weights(x, (1, *taps, 4 * multiplier), held, None if n == 3 else 3)
        operands = [x, w, *filter(None, [make.bias(x, w, 4 * multiplier, bias)])]
        case = one(
            "DEPTHWISE_CONV_2D",
            operands,
            y,
            "DepthwiseConv2D",
            DepthMultiplier=multiplier,
            **fields,
        )
        yield f"DEPTHWISE_CONV_2D {label}", _with_wide_twin(case)


def transposed_convolutions(make):
    types = [each for each in TYPES if each[1] != "int4"] + [("int16", "int8", "int16")]
    for (dtype, held, bias), window in product(types, WINDOWS):
        window = (*window[:2], (1, 1), *window[3:])
        steps, fields = _slid(window, (9, 10))
        x, y = make.tensor(dtype, (2, *steps, 4)), make.result(dtype, (2, 9, 10, 3))
        w = make.weights(x, (3, *window[0], 4), held, 0)
        operands = [ints(*y.shape), w, x, *filter(None, [make.bias(x, w, 3, bias)])]
        case = one("TRANSPOSE_CONV", operands, y, "TransposeConv", **fields)
        yield f"TRANSPOSE_CONV {_label(dtype, bias, *window)}", _with_wide_twin(case)


def dense_layers(make):
    forms = [((300, 20), (300, 7), None), ((2, 3, 20), (2, 3, 7), 0), ((2, 4, 10), (4, 7), None)]
    for (dtype, held, bias), (n, (shape, result, axis)) in product(TYPES, enumerate(forms)):
        x, y = make.tensor(dtype, shape), make.result(dtype, result)
        w = make.weights(x, (7, 20), held, axis)
        fields = {"KeepNumDims": len(result) > 2, "FusedActivationFunction": n}
        fields["QuantizedBiasType"] = 2 if n == 2 and bias is None else 0
        case = one(
            "FULLY_CONNECTED", [x, w, make.bias(x, w, 7, bias)], y, "FullyConnected", **fields
        )
        yield f"FULLY_CONNECTED {_label(dtype, held, bias, shape)}", case
    for dtype in ("float32", "int8"):
        x, w = make.tensor(dtype, (3, 20)), make.tensor(dtype, (7, 20), "w", 0.4)
        case = one("FULLY_CONNECTED", [x, w, None], make.result(dtype, (3, 7)), "FullyConnected")
        yield f"FULLY_CONNECTED {dtype} with computed weights", case


def matrix_products(make):
    batches = [
        ((), ()),
        ((2,), (2,)),
        ((1, 2), (1, 1)),
        ((1,), (3,)),
        ((2, 3), ()),
        ((2, 1, 2), (3, 2)),
    ]
    flips = list(product((False, True), repeat=2))
    for dtype, (left, right), (flip_a, flip_b) in product(REALS, batches, flips):
        a = make.tensor(dtype, (*left, *(3, 8)[:: -1 if flip_a else 1]))
        b = make.tensor(dtype, (*right, *(8, 5)[:: -1 if flip_b else 1]), "b", 0.6)
        y = make.result(dtype, (*np.broadcast_shapes(left, right), 3, 5))
        case = one("BATCH_MATMUL", [a, b], y, "BatchMatMul", AdjX=flip_a, AdjY=flip_b)
        yield f"BATCH_MATMUL {_label(dtype, left, right, flip_a, flip_b)}", case


def pools(make):
    kinds = [*product(("AVERAGE_POOL_2D", "MAX_POOL_2D"), REALS), ("L2_POOL_2D", "float32")]
    for (kind, dtype), window in product(kinds, [*WINDOWS, ((7, 6), (1, 1), (1, 1), VALID, NONE)]):
        window = (*window[:2], (1, 1), *window[3:])
        (steps, fields), x = _slid(window), make.tensor(dtype)
        fields |= {"FilterHeight": window[0][0], "FilterWidth": window[0][1]}
        yield (
            f"{kind} {_label(dtype, *window)}",
            one(kind, [x], like(x, (1, *steps, 4)), "Pool2D", **fields),
        )
    x, fields = make.tensor("int16", (1, 70, 70, 3)), {"StrideH": 1, "StrideW": 1, "Padding": VALID}
    case = one(
        "AVERAGE_POOL_2D",
        [x],
        like(x, (1, 1, 3, 3)),
        "Pool2D",
        FilterHeight=70,
        FilterWidth=68,
        **fields,
    )
    yield "AVERAGE_POOL_2D int16 of a large window", case


def resizes(make):
    flags = [{}, {"AlignCorners": True}, {"HalfPixelCenters": True}]
    for mode, dtype, size, fields in product(
        ("Bilinear", "NearestNeighbor"), REALS, [(14, 12), (10, 4), (1, 150)], flags
    ):
        kind, x = f"RESIZE_{mode.upper().replace('NEIGH', '_NEIGH')}", make.tensor(dtype)
        case = one(kind, [x, ints(*size)], like(x, (1, *size, 4)), f"Resize{mode}", **fields)
        yield f"{kind} {_label(dtype, size, *fields)}", case


def lstm(make, dtype, shape, time_major=False, clip=0.0, power=-11):
    x, batch, units = make.tensor(dtype, shape, reach=2), shape[int(time_major)], 5
    y = make.result(dtype, (*shape[:2], units), reach=1)
    given = [make.weights(x, (units, shape[2])) for _ in range(4)]
    recurrent = [make.weights(x, (units, units)) for _ in range(4)]
    biases = [make.bias(x, w, units, "int64" if dtype == "int16" else "int32") for w in given]
    hidden = replace(like(y, (batch, units), "hidden"), is_variable=True)
    held = ("float32", None) if dtype == "float32" else ("int16", 2.0**power)
    cells = Tensor("cells", (batch, units), *held, is_variable=True)
    operands = [x, *given, *recurrent, *[None] * 3, *biases, None, None, hidden, cells, *[None] * 4]
    fields = {"FusedActivationFunction": TANH, "CellClip": clip, "TimeMajor": time_major}
    return one("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, y, "UnidirectionalSequenceLSTM", **fields)


def recurrent_layers(make):
    forms = [
        ((1, 1, 4), False, 0.0, -15),
        ((2, 6, 4), False, 10.0, -11),
        ((6, 2, 4), True, 0.5, -12),
        ((1, 30, 3), False, 0.0, -9),
    ]
    for dtype, form in product(REALS, forms):
        yield f"UNIDIRECTIONAL_SEQUENCE_LSTM {_label(dtype, *form)}", lstm(make, dtype, *form)
    forms = [(1, 4, NONE), (2, 5, RELU), (3, 1, RELU6), (1, 3, TANH), (1, 2, SIGN_BIT)]
    for (dtype, held), (rank, length, activation) in product(
        [("float32",) * 2, ("int8",) * 2, ("int8", "int16")], forms
    ):
        x, y = make.tensor(dtype, (2, 9)), make.result(dtype, (2, 4), reach=3)
        state = replace(make.tensor(held, (2, 4 * rank * length), "state"), is_variable=True)
        features, weights = (
            make.weights(x, (4 * rank, 9)),
            make.weights(x, (4 * rank, length), held),
        )
        operands = [x, features, weights, make.bias(state, weights, 4), state]
        case = one("SVDF", operands, y, "SVDF", Rank=rank, FusedActivationFunction=activation)
        yield f"SVDF {_label(dtype, held, rank, length, activation)}", case
        # A second layer with the same variable sees the state that the first one leaves.
        again = replace(case.operators[0], outputs=[like(y, y.shape, "z")])
        if rank == 2:
            yield f"SVDF {dtype} {held} twice", replace(case, operators=[*case.operators, again])
