"""The forms of TFLite's operators for which TensorFlow Lite Micro is no oracle, against NumPy."""

import math
from dataclasses import replace

import numpy as np
import pytest

from tflite_sweep.cases import all_cases
from tflite_sweep.judge import difference, on_host, on_micro
from tflite_sweep.moves import strided_slice
from tflite_sweep.parts import Maker, chained, ints, like, number, one
from tflite_writer import Tensor, constant

pytestmark = pytest.mark.usefixtures("mlir")

MAKE, SHAPE = Maker(2), (3, 8)
X, B, Y = (Tensor(name, SHAPE, "float32") for name in "xby")
M, N, K = (Tensor(name, SHAPE, "int32") for name in "mnk")
FLAGS, Q = Tensor("flags", SHAPE, "bool"), Tensor("q", SHAPE, "int8", 0.05, -9)
WEIGHTS = MAKE.weights(Q, (5, 8), axis=0)
HALVES = constant("halves", np.float16(MAKE.rng.standard_normal(SHAPE)))
ODD = {"n": lambda n: n % 9 * 2 - 9, "b": lambda b: abs(b) / 3 + 0.1}


def real(tensor, values):
    return (values.astype(float) - tensor.zero_point) * np.float32(tensor.scale)


def steps(tensor, values):
    limits = np.iinfo(tensor.dtype)
    return np.clip(np.round(values / tensor.scale) + tensor.zero_point, limits.min, limits.max)


def gelu(x):
    return x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5))


def local_response(x):
    squares = np.pad(x * x, [(0, 0)] * 3 + [(1, 1)])
    return x / (2 + 0.1 * (squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:])) ** 0.6


def space_to_batch(x):
    return (
        np.pad(x, [(0, 0), (1, 1), (0, 0)], constant_values=-9).reshape(3, 2, 2).transpose(1, 0, 2)
    )


def sliced(expression):
    return strided_slice(like(Q, (2, 5, 4), "q"), expression), lambda q: q[expression]


PICTURE = like(X, (1, 2, 2, 6), "x")
WIDE, OTHER = Tensor("x", SHAPE, "int16", 1e-4), Tensor("b", SHAPE, "int16", 3e-4)
CASES = {
    "gelu": (one("GELU", [X], Y, "Gelu"), gelu),
    "gelu by tanh": (
        one("GELU", [X], Y, "Gelu", Approximate=True),
        lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
    "gelu int8": (one("GELU", [Q], like(Q, SHAPE)), lambda q: steps(Q, gelu(real(Q, q)))),
    "exp int8": (one("EXP", [Q], like(Q, SHAPE)), lambda q: steps(Q, np.exp(real(Q, q)))),
    "relu to 1": (one("RELU_0_TO_1", [X], Y), lambda x: x.clip(0, 1)),
    "relu from -1": (one("RELU_N1_TO_1", [Q], like(Q, SHAPE)), lambda q: q.clip(-29, 11)),
    "sign": (one("SIGN", [X], Y), np.sign),
    "power": (one("POW", [B, X], Y, "", ODD), np.power),
    "atan2": (one("ATAN2", [X, B], Y), np.arctan2),
    "floor_div": (one("FLOOR_DIV", [M, N], K, "", ODD), np.floor_divide),
    "floor_div below a whole number": (
        one("FLOOR_DIV", [X, number(0.1, np.float32)], Y, "", {"x": np.round}),
        lambda x: np.floor(x.astype(float) / float(np.float32(0.1))),
    ),
    "floor_mod": (one("FLOOR_MOD", [M, N], K, "", ODD), np.mod),
    "xor": (one("BITWISE_XOR", [M, N], K), np.bitwise_xor),
    "shift": (one("RIGHT_SHIFT", [M, N], K, "", ODD), lambda m, n: m >> n.clip(0)),
    "greater int16": (
        one("GREATER", [WIDE, OTHER], FLAGS),
        lambda x, b: real(WIDE, x) > real(OTHER, b),
    ),
    "select": (
        one("SELECT", [like(FLAGS, (3,), "rows"), X, B], Y),
        lambda rows, x, b: np.where(rows[:, None], x, b),
    ),
    "cast to uint8": (
        one("CAST", [X], Tensor("y", SHAPE, "uint8"), "", {"x": lambda x: abs(x) * 25}),
        np.trunc,
    ),
    "product": (one("REDUCE_PROD", [X, ints(0)], like(Y, (8,)), "Reducer"), lambda x: x.prod(0)),
    "any": (
        one(
            "REDUCE_ANY", [FLAGS, ints(0)], like(FLAGS, (8,)), "Reducer", {"flags": np.logical_not}
        ),
        lambda x: x.any(0),
    ),
    "tile": (one("TILE", [Q, ints(2, 3)], like(Q, (6, 24))), lambda q: np.tile(q, (2, 3))),
    "one hot": (
        one(
            "ONE_HOT",
            [N, number(4), number(7), number(-1)],
            like(K, (3, 4, 8)),
            "OneHot",
            ODD,
            Axis=1,
        ),
        lambda n: np.where(n[:, None] == np.arange(4)[:, None], 7, -1),
    ),
    "range up to the rank": (
        chained(
            one("RANK", [like(X, (1, 1, 1), "x")], rank := like(K, (), "rank")),
            one("RANGE", [number(-4), rank, number(2)], like(K, (4,))),
        ),
        lambda _: np.arange(-4, 3, 2),
    ),
    "fake quant": (
        one("FAKE_QUANT", [X], Y, "FakeQuant", Min=-1.0, Max=6.0, NumBits=3),
        lambda x: np.floor(x.clip(-1, 6) + 0.5),
    ),
    "local response": (
        one(
            "LOCAL_RESPONSE_NORMALIZATION",
            [PICTURE],
            like(Y, PICTURE.shape),
            "LocalResponseNormalization",
            Radius=1,
            Bias=2.0,
            Alpha=0.1,
            Beta=0.6,
        ),
        local_response,
    ),
    "hybrid": (
        one("FULLY_CONNECTED", [X, WEIGHTS], like(Y, (3, 5))),
        lambda x: x @ (WEIGHTS.data.T * WEIGHTS.scale.astype(float)),
    ),
    "float16 weights": (
        chained(one("DEQUANTIZE", [HALVES], B), one("MUL", [X, B], Y)),
        lambda x: x * HALVES.data,
    ),
    "concatenation of two scales": (
        one("CONCATENATION", [replace(Q, name="x", scale=0.13, zero_point=3), Q], like(Q, (6, 8))),
        lambda x, q: np.concatenate([steps(Q, (x - 3.0) * 0.13), q]),
    ),
    "space to batch pads with the zero point": (
        one(
            "SPACE_TO_BATCH_ND",
            [like(Q, (1, 4, 2), "q"), ints(2), ints([1, 1])],
            like(Q, (2, 3, 2)),
        ),
        space_to_batch,
    ),
    "ellipsis": sliced(np.s_[..., ::-2]),
    "new axis": sliced(np.s_[1, None, 3:0:-1]),
}


@pytest.mark.parametrize("name", CASES)
def test_operator_matches_numpy(name):
    case, formula = CASES[name]
    inputs = case.sample(np.random.default_rng(0))
    ((got,),) = on_host(case.flatbuffer(), [inputs])
    want = formula(*inputs).astype(case.outputs[0].dtype)
    assert got.shape == want.shape
    assert not difference(got, want)


def test_quantised_quotients_near_zero_are_right():
    """Micro shifts by 32 bits or more for them."""
    a, b = (like(Q, (256, 127), name) for name in "ab")
    above, below = np.meshgrid(np.arange(-128, 128), np.arange(0, 127), indexing="ij")
    ((got,),) = on_host(
        one("DIV", [a, b], like(Q, a.shape)).flatbuffer(), [[np.int8(above), np.int8(below)]]
    )
    exact = np.clip(real(Q, above) / real(Q, below) / Q.scale + Q.zero_point, -128, 127)
    assert abs(got - exact).max() <= 0.51


def unsigned(tensor):
    if tensor is None or tensor.dtype != "int8":
        return tensor
    data = None if tensor.data is None else tensor.data.view(np.uint8) ^ 128
    return replace(tensor, dtype="uint8", zero_point=tensor.zero_point + 128, data=data)


@pytest.mark.parametrize(
    "start",
    ["CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "MAX_POOL_2D", "MEAN", "SOFTMAX", "LOGISTIC", "PAD"],
)
def test_uint8_is_int8_plus_128(start):
    case = next(case for name, case in all_cases().items() if name.startswith(f"{start} int8"))
    (op,), inputs = case.operators, case.sample(np.random.default_rng(0), 1 / 2)
    twin = replace(op, inputs=[*map(unsigned, op.inputs)], outputs=[*map(unsigned, op.outputs)])
    data = replace(case, operators=[twin]).flatbuffer()
    ((got,),) = on_host(data, [[x.view(np.uint8) ^ 128 for x in inputs]])
    ((want,),) = on_micro(case.flatbuffer(), [inputs])
    np.testing.assert_array_equal(got, want.view(np.uint8) ^ 128, strict=True)
