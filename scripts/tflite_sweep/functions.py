"""The cases of elementwise operators and reductions."""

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
    ints,
    like,
    number,
    one,
)
from tflite_writer import Tensor, constant

LONG = (4, 600)  # So many random elements hold nearly every value of 8 bits.
FORMS = [
    (IMAGE, IMAGE, NONE),
    (IMAGE, (4,), RELU),
    ((2, 1, 5), (3, 1), RELU6),
    ((), (9,), RELU_N1_TO_1),
]


def _not_zero(tensor):
    return {tensor.name: lambda x: np.where(x == tensor.zero_point, x + 1, x)}


def _divisible(a, b):
    """Micro shifts by too many bits where a quantised quotient is near zero."""
    large = {a.name: lambda x: np.where(abs(x - a.zero_point) < 33, x % 30 + 95, x)}
    return _not_zero(b) | (large if a.dtype == "int8" else {})


def arithmetic(make):
    kinds = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div"}
    for kind, dtype, (left, right, activation) in product(kinds, (*REALS, "int32"), FORMS):
        a, b = make.tensor(dtype, left), make.tensor(dtype, right, "b")
        y = make.result(dtype, np.broadcast_shapes(left, right))
        domains = _divisible(a, b) if kind == "DIV" else {}
        case = one(kind, [a, b], y, kinds[kind], domains, FusedActivationFunction=activation)
        yield f"{kind} {dtype} {left} {right} {activation}", case
    for kind, dtype in product(kinds, ("int8", "int16")):
        a, y = make.tensor(dtype, LONG), make.result(dtype, LONG)
        b = replace(like(a, LONG[1:], "b"), data=make.rng.integers(61, 128, LONG[1]).astype(dtype))
        case = one(kind, [a, b], y, kinds[kind], _divisible(a, b) if kind == "DIV" else {})
        yield f"{kind} {dtype} with a constant of the same scale", case
    for dtype, count in product(("float32", "int8"), (2, 5)):
        x = make.tensor(dtype)
        terms = [like(x, IMAGE, f"x{n}") for n in range(count)]
        yield f"ADD_N {dtype} {count}", one("ADD_N", terms, make.result(dtype, reach=20))


def other_binaries(make):
    comparisons = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    wide = (*REALS, "int32", "int64")
    types = {
        **dict.fromkeys(("MAXIMUM", "MINIMUM", *comparisons[2:]), wide),
        **dict.fromkeys(comparisons[:2], (*wide, "bool")),
        **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD"), ("float32", "int32")),
        **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR"), ("bool",)),
        "SQUARED_DIFFERENCE": (*REALS, "int32"),
    }
    for kind, (left, right, _) in product(types, FORMS[::2]):
        for dtype in types[kind]:
            a, b = make.tensor(dtype, left), make.tensor(dtype, right, "b")
            y = make.result(
                "bool" if kind in comparisons else dtype, np.broadcast_shapes(left, right), 60
            )
            domains = _not_zero(b) if kind.startswith("FLOOR") else {}
            if kind in comparisons and dtype not in ("bool", "int8"):
                domains = dict.fromkeys("xb", lambda x: x // 1 % 5 - 2)
            case = one(kind, [a, b], y, "", domains)
            case.is_defined = (kind, dtype) != ("GREATER", "int16")
            yield f"{kind} {dtype} {left} {right}", case
    for dtype, shape in product(REALS, (IMAGE, (4,), ())):
        a = make.tensor(dtype)
        operands = [Tensor("condition", shape, "bool"), a, like(a, (6, 1), "b")]
        yield f"SELECT_V2 {dtype} {shape}", one("SELECT_V2", operands, like(a, IMAGE))
    for dtype, shape in product(REALS, ((1, 1, 4), IMAGE[1:])):
        alpha = make.tensor("float32" if dtype == "float32" else "int8", shape, "alpha", 0.8)
        yield (
            f"PRELU {dtype} {shape}",
            one("PRELU", [make.tensor(dtype), alpha], make.result(dtype)),
        )


def unaries(make):
    for kind in ("CEIL", "FLOOR", "ROUND", "NEG", "SQUARE", "SIN", "COS", "EXP", "LOG", "SQRT"):
        domains = {"x": lambda x: abs(x) + 0.01} if kind in ("LOG", "SQRT") else {}
        x = make.tensor("float32", LONG)
        yield f"{kind} float32", one(kind, [x], like(x, LONG), "", domains)
    x = Tensor("x", IMAGE, "bool")
    yield "LOGICAL_NOT bool", one("LOGICAL_NOT", [x], like(x, IMAGE))
    x = Tensor("x", IMAGE, "int16")
    yield "ABS int16 without a scale", one("ABS", [x], like(x, IMAGE))
    kinds = ("RELU", "RELU6", "ABS", "ELU", "HARD_SWISH", "RSQRT", "LOGISTIC", "TANH")
    for kind, dtype, reach in product(kinds, REALS, (0.4, 6, 40)):
        x, y, domains = make.tensor(dtype, LONG, reach=reach), make.result(dtype, LONG, reach), {}
        if kind == "RSQRT":
            y = make.result(dtype, LONG, 4 / reach**0.5)
            domains = {
                "x": lambda v, x=x: np.maximum(v, x.zero_point) if x.scale else abs(v) + 0.01
            }
        if kind in ("LOGISTIC", "TANH") and dtype != "float32":
            scale, zero = (2**-8, -128) if kind == "LOGISTIC" else (2**-7, 0)
            y = Tensor("y", LONG, dtype, *((scale, zero) if dtype == "int8" else (2**-15, 0)))
        if dtype != "float32" or reach == 6:
            yield f"{kind} {dtype} {reach}", one(kind, [x], y, "", domains)
    for kind, power in product(("LOGISTIC", "TANH"), (-13, -12, -11, -10)):
        x, y = Tensor("x", LONG, "int16", 2.0**power), Tensor("y", LONG, "int16", 2**-15)
        yield f"{kind} int16 of the scale 2**{power}", one(kind, [x], y)
    for dtype, alpha in product(REALS, (0.0, 0.2, 1.7, -0.3)):
        x, y = make.tensor(dtype, LONG), make.result(dtype, LONG)
        yield f"LEAKY_RELU {dtype} {alpha}", one("LEAKY_RELU", [x], y, "LeakyRelu", Alpha=alpha)


def conversions(make):
    def tensor(dtype, name):
        made = make.tensor(dtype, LONG, name)
        return replace(made, scale=make.rng.uniform(1e-4, 1e-3)) if dtype == "int32" else made

    for old, new in product((*REALS, "uint8", "int32"), repeat=2):
        kind = "DEQUANTIZE" if new == "float32" else "QUANTIZE"
        if old != "float32" or new not in ("float32", "int32"):
            yield f"{kind} {old} to {new}", one(kind, [tensor(old, "x")], tensor(new, "y"))
    x = tensor("int8", "x")
    y = Tensor("y", LONG, "uint8", x.scale, x.zero_point + 128)
    yield "QUANTIZE int8 to uint8 of the same scale", one("QUANTIZE", [x], y)
    for old, new in product((*REALS, "int32", "uint32", "bool"), repeat=2):
        x, y = Tensor("x", IMAGE, old), Tensor("y", IMAGE, new)
        domains = {"x": abs} if (old, new) == ("float32", "uint32") else {}
        yield f"CAST {old} to {new}", one("CAST", [x], y, "", domains)


def softmaxes(make):
    results = {
        "float32": ("float32",),
        "int8": ("int8", 2**-8, -128),
        "int8 to int16": ("int16", 2**-16, -32768),
        "int16": ("int16", 2**-15, 0),
    }
    forms = [
        ((40, 10), 1.0, 6),
        ((3, 4, 25), 0.3, 6),
        ((9, 2), 2.5, 40),
        ((2, 1001), 1.0, 12),
        ((5, 1), 1.0, 0.3),
        ((2, 700), 1.0, 0.1),
    ]
    for types, (shape, beta, reach) in product(results, forms):
        x, y = (
            make.tensor(types.split()[0], shape, reach=reach),
            Tensor("y", shape, *results[types]),
        )
        yield f"SOFTMAX {types} {shape} {beta}", one("SOFTMAX", [x], y, "Softmax", Beta=beta)
    for dtype, (shape, _, reach) in product(("float32", "int8"), forms):
        x = make.tensor(dtype, shape, reach=reach)
        y = Tensor("y", shape, dtype, *((1 / 16, 127) if dtype == "int8" else ()))
        yield f"LOG_SOFTMAX {dtype} {shape}", one("LOG_SOFTMAX", [x], y)
        y = Tensor("y", shape, dtype, *((1 / 128, 0) if dtype == "int8" else ()))
        yield f"L2_NORMALIZATION {dtype} {shape}", one("L2_NORMALIZATION", [x], y, "L2Norm")


def reductions(make):
    types = {
        "MEAN": REALS,
        "SUM": REALS,
        "REDUCE_MAX": REALS,
        "REDUCE_MIN": REALS,
        "REDUCE_ALL": ["bool"],
    }
    forms = [
        ((1, 2), True),
        ((1, 2), False),
        ((-1,), False),
        ((0, 2, 2), True),
        ((0, 1, 2, 3), False),
    ]
    for kind, (axes, keep) in product(types, forms):
        for dtype in types[kind]:
            x, shape = (
                make.tensor(dtype),
                np.zeros(IMAGE).sum(tuple(set(axes)), keepdims=keep).shape,
            )
            y = (
                like(x, shape)
                if "_" in kind
                else make.result(dtype, shape, 40 if kind == "SUM" else 3)
            )
            yield (
                f"{kind} {dtype} {axes} {keep}",
                one(kind, [x, ints(*axes)], y, "Reducer", KeepDims=keep),
            )
    for kind, dtype, axis in product(("Max", "Min"), REALS[:2], (1, -1)):
        x, y = make.tensor(dtype), Tensor("y", tuple(np.delete(IMAGE, axis)), "int32")
        ties = {"x": lambda x: x // 1 % 4}
        case = one(f"ARG_{kind.upper()}", [x, number(axis)], y, f"Arg{kind}", ties, OutputType=2)
        yield f"ARG_{kind.upper()} {dtype} {axis}", case
    for dtype, exclusive, reverse in product(REALS[:2], (False, True), (False, True)):
        operands = [make.tensor(dtype), constant("axis", np.array(-2 + reverse, np.int32))]
        case = one(
            "CUMSUM",
            operands,
            make.result(dtype, reach=20),
            "Cumsum",
            Exclusive=exclusive,
            Reverse=reverse,
        )
        yield f"CUMSUM {dtype} {exclusive} {reverse}", case
