"""The functions that a kernel may call, as they run in Python."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npu_compile.lang.plain import Array, Number, converted, extreme, stored, typed
from npu_compile.lang.types import ArrayType, Scalar, float_for
from npu_compile.support.errors import CompileError


def grid(*sizes: int) -> Iterable[Any]:
    """The steps of nested loops from 0 to each size. The last is the innermost."""
    return range(*sizes) if len(sizes) == 1 else itertools.product(*map(range, sizes))


def full(kind: ArrayType, value: Any) -> Any:
    """A new array, all of whose elements are `value`."""
    element = array_type(kind).element
    return Array(np.full(kind.shape, stored(value, element), element.dtype), element)


def zeros(kind: ArrayType) -> Any:
    """A new array of zeros."""
    return full(kind, 0)


def array_type(kind: object) -> ArrayType:
    if not isinstance(kind, ArrayType):
        raise CompileError("a new array needs a type with a shape, as in zeros(f32[4, 8])")
    return kind


def declared(kind: Any, value: Any) -> Any:
    """What `name: kind = value` gives to `name`."""
    if isinstance(kind, ArrayType):
        return value if isinstance(value, Array) else full(kind, value)
    return kind(value) if isinstance(kind, Scalar) else value


@dataclass(frozen=True)
class MathFunction:
    """Takes one number, and gives a float of its type."""

    name: str  # MLIR's math dialect calls it this.
    compute: Callable[[Any], Any]

    def __call__(self, value: Any) -> Any:
        if not isinstance(value := typed(value), Number):
            return float(self.compute(np.float64(value)))
        kind = float_for(value.type)
        return converted(self.compute(np.float64(stored(value, kind))), kind)


_NAMES = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh asin acos atan"
MATH = {
    name: MathFunction(name, getattr(np, name))
    for name in (*_NAMES.split(), "floor", "ceil", "trunc")
}
exp, exp2, log, log2, sqrt = (MATH[name] for name in ("exp", "exp2", "log", "log2", "sqrt"))
sin, cos, tanh, floor, ceil = (MATH[name] for name in ("sin", "cos", "tanh", "floor", "ceil"))
erf = MATH["erf"] = MathFunction("erf", math.erf)
rsqrt = MathFunction("rsqrt", lambda x: 1 / np.sqrt(x))


def _ordered(pick: Callable[..., Any]) -> Callable[[float, float], float]:
    """-0 lies below +0, and a NaN wins."""
    return lambda a, b: math.nan if a != a or b != b else pick(a, b, key=_with_sign)


def _with_sign(value: float) -> tuple[float, float]:
    return value, math.copysign(1, value)


minimum, maximum = extreme(min, _ordered(min)), extreme(max, _ordered(max))


def to_int(value: Any) -> Any:
    return math.trunc(value) if isinstance(value, Number) else int(value)


def to_float(value: Any) -> Any:
    return converted(value, float_for(value.type)) if isinstance(value, Number) else float(value)


# In a kernel, these stand for Python's own, which would forget the types.
BUILTINS = {"min": minimum, "max": maximum, "int": to_int, "float": to_float}

# NumPy calls the operators among these when one of its own numbers meets a kernel's.
UFUNCS: dict[object, Callable[..., Any]] = {
    **{each.compute: each for each in MATH.values() if isinstance(each.compute, np.ufunc)},
    np.rint: MathFunction("roundeven", np.rint),
    np.minimum: minimum, np.maximum: maximum, np.absolute: abs,
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.divide: operator.truediv, np.power: operator.pow,
    np.less: operator.lt, np.less_equal: operator.le, np.equal: operator.eq,
    np.greater: operator.gt, np.greater_equal: operator.ge, np.not_equal: operator.ne,
}  # fmt: skip
