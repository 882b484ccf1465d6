"""libdevice in NumPy, for the interpreter. It shares nothing with the import's own table."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

Function = Callable[..., Any]


def _away(x: Any) -> Any:
    return np.trunc(x + np.copysign(0.5, x))


def _norm(*parts: Any) -> Any:
    return reduce(np.hypot, parts)


def _count(count: Callable[[int, int], int]) -> Function:
    return lambda x: np.vectorize(count)(x.view(f"u{x.itemsize}").astype(object), 8 * x.itemsize)


_FUNCTIONS: dict[str, Function] = {
    "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc), "round": _away,
    "normcdf": np.vectorize(lambda x: math.erfc(-x / 2**0.5) / 2), "llround": _away,
    "llrint": np.rint, "nearbyint": np.rint, "llabs": np.abs, "powi": np.power,
    "rsqrt": lambda x: x**-0.5, "rcbrt": lambda x: 1 / np.cbrt(x), "rcp": np.reciprocal,
    "exp10": lambda x: 10**x, "fma": lambda a, b, c: a * b + c, "scalbn": np.ldexp,
    "sinpi": lambda x: np.sin(np.pi * x), "cospi": lambda x: np.cos(np.pi * x),
    "sub": np.subtract, "mul": np.multiply, "div": np.divide, "finite": np.isfinite,
    "fdim": lambda a, b: np.maximum(a - b, 0), "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "norm3d": _norm, "norm4d": _norm,
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: 1 / _norm(*parts)),
    **dict.fromkeys(("clz", "clzll"), _count(lambda x, bits: bits - x.bit_length())),
    **dict.fromkeys(("popc", "popcll"), _count(lambda x, _: x.bit_count())),
    "mulhi": lambda a, b: a.astype(np.int64) * b >> 32,
    "umulhi": lambda a, b: a.astype(np.uint64) * b >> np.uint64(32),
}  # fmt: skip
_ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}


def library_function(symbol: str, result: np.dtype[Any]) -> Function:
    name = re.sub(r"^__nv_(fast_)?", "", symbol)
    if "_as_" in name:
        return lambda x: x.view(result)
    if re.search(r"[a-z]2[a-z]+_r.$", name):
        return np.asarray if result.kind == "f" else _ROUNDINGS[name[-2:]]
    name = name.removesuffix("_rn")
    for stem in (name, name[:-1], name[1:], name[1:-1]):
        if function := _FUNCTIONS.get(stem) or getattr(np, stem, None):
            return lambda *given: function(
                *(x.astype(float) if x.dtype.kind == "f" else x for x in given)
            )
    raise NotImplementedError(symbol)
