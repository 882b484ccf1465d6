"""The elementwise operators of ordinary models, in forms that take few units."""

import math
from collections.abc import Callable
from functools import reduce
from operator import methodcaller
from typing import Any

import numpy as np

from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, working_type
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Body, Tensor
from npu_compile.importers.network import Kind, is_float

Lowering = Callable[..., Tensor | tuple[Tensor | None, ...]]
_FUNCTIONS = ("Sqrt", "Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Tanh", "Erf", "Floor", "Ceil")


def _exact(body: Body) -> Lowering:
    """Lowers an operator that has no attributes, in its operands' own type."""
    return lambda _, *operands: each(body, *operands)


def _comparison(relation: str) -> Lowering:
    return _exact(lambda a, b: a.compare(relation, b))


def _variadic(body: Body) -> Lowering:
    return lambda _, *operands: reduce(lambda a, b: each(body, a, b), operands)


def _formula(body: Body, **defaults: Any) -> Lowering:
    """Lowers an activation. `body` takes the attributes that `defaults` names."""

    def lower(result: Kind, x: Tensor, **attributes: Any) -> Tensor:
        if unknown := attributes.keys() - defaults:
            raise UnsupportedError(f"it has the attribute {min(unknown)}")
        wide, given = working_type(x.dtype), defaults | attributes
        return each(lambda x: body(x.to(wide), **given).to(result.dtype), x)

    return lower


def _sigmoid(x: Scalar) -> Scalar:
    return x.like(1) / ((-x).math("exp") + 1)


def _hard_sigmoid(x: Scalar, alpha: float, beta: float) -> Scalar:
    return (x * alpha + beta).max(0).min(1)


def _softplus(x: Scalar) -> Scalar:
    return x.max(0) + (-x.math("absf")).math("exp").math("log1p")


def _gelu(x: Scalar, approximate: str) -> Scalar:
    if approximate == "tanh":
        scale = math.sqrt(2 / math.pi)
        step = ((x * x * (0.044715 * scale) + scale) * x).math("tanh")
    else:
        step = (x * math.sqrt(0.5)).math("erf")
    return x * 0.5 * (step + 1)


def _leaky(x: Scalar, alpha: Scalar | float) -> Scalar:
    return x.compare("lt", 0).select(x * alpha, x)


def _elu(x: Scalar, alpha: float) -> Scalar:
    return x.compare("lt", 0).select(x.math("expm1") * alpha, x)


def _absolute(x: Scalar) -> Scalar:
    return x.apply("math.absf", "math.absi") if x.dtype.kind != "u" else x


def _is_infinite(
    _: Kind, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1
) -> Tensor:
    """Nothing equals NaN, so it stands for an end that is not looked for."""
    low, high = -np.inf if detect_negative else np.nan, np.inf if detect_positive else np.nan
    if detect_negative and detect_positive:
        return each(lambda x: x.math("absf").compare("eq", high), x)
    return each(lambda x: x.compare("eq", low if detect_negative else high), x)


def _clip(
    _: Kind, x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    for limit, body in ((min, Scalar.max), (max, Scalar.min)):
        if limit is not None:
            x = each(body, x, limit if isinstance(limit, Tensor) else Tensor.constant(limit))
    return x


def _divide(_: Kind, a: Tensor, b: Tensor) -> Tensor:
    if (inverse := exact_inverse(b)) is not None:
        return each(Scalar.__mul__, a, inverse)
    return each(Scalar.__truediv__, a, b)


def exact_inverse(divisor: Tensor) -> Tensor | None:
    """Only a power of two has an exact inverse. A rounded one could change a later Floor."""
    if not (divisor.is_constant and is_float(divisor.dtype)):
        return None
    inverse = (1 / divisor.array).astype(divisor.dtype)
    fractions, _ = np.frexp(np.stack([divisor.array, inverse]).astype(np.float64))
    return Tensor.constant(inverse) if (np.abs(fractions) == 0.5).all() else None


_POWERS: dict[float, Body] = {
    1: lambda x: x,
    2: Scalar.square,
    3: lambda x: x * x * x,
    0.5: lambda x: x.math("sqrt"),
    -0.5: lambda x: x.math("rsqrt"),
    -0.75: lambda x: x.math("rsqrt") * x.math("rsqrt").math("sqrt"),  # LRN has this by default.
}


def power(x: Scalar, exponent: float) -> Scalar:
    """Common exponents avoid `math.powf`, for which the PE has no unit."""
    if exponent in _POWERS:
        return _POWERS[exponent](x)
    return x.apply("math.powf", None, None, exponent)


def _power(result: Kind, x: Tensor, y: Tensor) -> Tensor:
    if is_float(x.dtype):
        if y.is_literal:
            return each(lambda x: power(x, y.array.item()), x).reshaped(result.shape)
        return each(lambda x, y: x.apply("math.powf", None, None, y), x, y)
    if is_float(y.dtype):
        return _power(result, x.to(np.dtype(float)), y).to(x.dtype)
    return each(lambda x, y: x.apply(None, "math.ipowi", None, y), x, y)


def _modulo(_: Kind, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    def body(a: Scalar, b: Scalar) -> Scalar:
        rest = a.apply("arith.remf", "arith.remsi", "arith.remui", b)
        if fmod or a.dtype.kind == "u":
            return rest
        wrong_side = rest.compare("ne", 0) & (rest.compare("lt", 0) ^ b.compare("lt", 0))
        return wrong_side.select(rest + b, rest)

    return each(body, a, b)


def _shift(_: Kind, x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    """An amount that is negative or too large shifts every bit out."""
    bits, unsigned = 8 * x.dtype.itemsize, np.dtype(f"u{x.dtype.itemsize}")
    names = ("arith.shli", None) if direction == "LEFT" else ("arith.shrsi", "arith.shrui")

    def body(x: Scalar, amount: Scalar) -> Scalar:
        last = x.apply(None, *names, amount.to(unsigned).min(bits - 1))
        return amount.to(unsigned).compare("ge", bits).select(last.apply(None, *names, 1), last)

    return each(body, x, amount)


def _cast(result: Kind, x: Tensor, *_: Tensor, **__: Any) -> Tensor:
    """The attributes only concern the result's type, and 8-bit floats."""
    return x.to(result.dtype)


OPERATORS: dict[str, Lowering] = {
    "Add": _exact(Scalar.__add__),
    "Sub": _exact(Scalar.__sub__),
    "Mul": _exact(Scalar.__mul__),
    "Div": _divide,
    "Mod": _modulo,
    "Pow": _power,
    "BitShift": _shift,
    "Neg": _exact(Scalar.__neg__),
    "Abs": _exact(_absolute),
    "Reciprocal": _exact(lambda x: x.like(1) / x),
    "Sum": _variadic(Scalar.__add__),
    "Max": _variadic(Scalar.max),
    "Min": _variadic(Scalar.min),
    "Clip": _clip,
    "Cast": _cast,
    "CastLike": _cast,
    "BitCast": lambda result, x, to: each(lambda x: x.bits_as(result.dtype), x),
    "Where": _exact(Scalar.select),
    "Equal": _comparison("eq"),
    "NotEqual": _comparison("ne"),
    "Less": _comparison("lt"),
    "LessOrEqual": _comparison("le"),
    "Greater": _comparison("gt"),
    "GreaterOrEqual": _comparison("ge"),
    "IsInf": _is_infinite,
    "IsNaN": _exact(lambda x: x.compare("ne", x)),
    "And": _exact(Scalar.__and__),
    "Or": _exact(Scalar.__or__),
    "Xor": _exact(Scalar.__xor__),
    "Not": _exact(lambda x: x ^ True),
    **{name: _exact(methodcaller("math", name.lower())) for name in _FUNCTIONS},
    "Round": _exact(lambda x: x.math("roundeven")),
    "Relu": _exact(lambda x: x.max(0)),
    "PRelu": _exact(_leaky),
    "LeakyRelu": _formula(_leaky, alpha=0.01),
    "Elu": _formula(_elu, alpha=1.0),
    "Sigmoid": _formula(_sigmoid),
    "Swish": _formula(lambda x, alpha: x * _sigmoid(x * alpha), alpha=1.0),
    "HardSigmoid": _formula(_hard_sigmoid, alpha=0.2, beta=0.5),
    "HardSwish": _formula(lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5)),
    "Softsign": _formula(lambda x: x / (x.math("absf") + 1)),
    "Softplus": _formula(_softplus),
    "Mish": _formula(lambda x: x * _softplus(x).math("tanh")),
    "Gelu": _formula(_gelu, approximate="none"),
}
