"""Scalar operations in NumPy, for the values that are known at compile time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array, Element
from npu_compile.importers.triton.graph.tables import bits
from npu_compile.kernel.operations import INVERSES, RELATIONS

Function = Callable[..., Any]

_ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


def dtype_of(kind: str) -> np.dtype[Any]:
    return Element(kind).dtype


def is_float(kind: str) -> bool:
    return "f" in kind


def _signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == bool else x


def _on(read: Function, function: Function) -> Function:
    return lambda *operands: function(*map(read, operands))


def _double(x: Array) -> Array:
    return x.astype(np.float64)


def _compare_floats(predicate: str) -> Function:
    holds = RELATIONS[INVERSES.get(predicate, predicate)]
    tests = {"<": np.less, "=": np.equal, ">": np.greater}
    return lambda a, b: np.any([tests[each](a, b) for each in holds], 0) ^ (predicate in INVERSES)


_SIGNED: dict[str, Function] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "minsi": np.minimum,
    "maxsi": np.maximum, "remsi": np.fmod, "divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "shli": np.left_shift, "shrsi": np.right_shift, "extsi": np.asarray, "sitofp": _double,
    "cmpi eq": np.equal, "cmpi ne": np.not_equal,
    **{f"cmpi s{name}": order for name, order in _ORDERS.items()},
}  # fmt: skip
_UNSIGNED: dict[str, Function] = {
    "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor, "minui": np.minimum,
    "maxui": np.maximum, "divui": np.floor_divide, "remui": np.mod, "shrui": np.right_shift,
    "extui": np.asarray, "trunci": np.asarray, "uitofp": _double,
    **{f"cmpi u{name}": order for name, order in _ORDERS.items()},
}  # fmt: skip
_FLOATS: dict[str, Function] = {
    "arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply,
    "arith.divf": np.divide, "arith.remf": np.fmod, "arith.negf": np.negative,
    "arith.maxnumf": np.fmax, "arith.minnumf": np.fmin, "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum, "arith.extf": np.asarray, "arith.truncf": np.asarray,
    "arith.fptosi": np.trunc, "arith.fptoui": np.trunc, "math.absf": np.abs, "math.powf": np.power,
    "math.roundeven": np.rint, "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.fma": lambda a, b, c: a * b + c,
    **{f"math.{name}": getattr(np, name) for name in
       ("floor", "ceil", "trunc", "sqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tanh")},
    **{f"arith.cmpf {name}": _compare_floats(name) for name in (*RELATIONS, *INVERSES)},
}  # fmt: skip
_FUNCTIONS: dict[str, Function] = {
    **{f"arith.{name}": _on(_signed, each) for name, each in _SIGNED.items()},
    **{f"arith.{name}": _on(bits, each) for name, each in _UNSIGNED.items()},
    **{name: _on(_double, each) for name, each in _FLOATS.items()},
    "arith.select": np.where,
    "math.absi": np.abs,
}


def evaluator(op: str, kind: str) -> Function | None:
    """The operation with a result of this type, or None if only a run can compute it."""
    dtype = dtype_of(kind)
    if op == "arith.bitcast":
        return lambda x: x.view(dtype)
    if (function := _FUNCTIONS.get(op)) is None:
        return None

    def evaluate(*operands: Array) -> Array:
        with np.errstate(all="ignore"):
            result = np.asarray(function(*operands))
            if kind == "i1":
                return np.asarray(result.astype(np.int8) & 1 != 0)
            if op == "arith.fptoui":
                result = result.astype(np.uint64)
            return result.astype(dtype, copy=False)

    return evaluate


def identities(op: str, kind: str) -> tuple[Any, ...]:
    """The values that an associative operation ignores. Any other operation has none."""
    if is_float(kind):
        floats = {"addf": (0,), "mulf": (1,), "maximumf": (-np.inf,), "minimumf": (np.inf,)}
        floats |= {"maxnumf": (np.nan, -np.inf), "minnumf": (np.nan, np.inf)}  # type: ignore[dict-item]
        return floats.get(op.removeprefix("arith."), ())
    least, most = (-1, 0) if kind == "i1" else Element(kind).range
    integers = {"addi": 0, "ori": 0, "xori": 0, "maxui": 0, "muli": 1, "andi": -1, "minui": -1}
    found = (integers | {"maxsi": least, "minsi": most}).get(op.removeprefix("arith."))
    return () if found is None else (found,)


def is_identity(op: str, kind: str, values: Array) -> Array:
    found = np.zeros(values.shape, bool)
    for each in identities(op, kind):
        found |= np.isnan(values) if each != each else values == np.array(each).astype(values.dtype)
    return found
