"""CUDA's libdevice, as operations of MLIR's math dialect."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from npu_compile.dialects.elements import Element
from npu_compile.importers.triton.graph.arithmetic import is_float
from npu_compile.importers.triton.graph.nodes import (
    Known,
    Node,
    apply,
    constant,
    resized,
    retyped,
    select,
    uniform,
)
from npu_compile.importers.triton.trace.context import refusal

_SAME = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1"
    " floor fma log log10 log1p log2 round rsqrt sin sinh sqrt tan tanh trunc"
)
_OPERATIONS = {name: f"math.{name}" for name in _SAME.split()} | {
    "fabs": "math.absf", "abs": "math.absi", "llabs": "math.absi",
    "rint": "math.roundeven", "nearbyint": "math.roundeven", "fmod": "remf", "fdivide": "divf",
    "clz": "math.ctlz", "clzll": "math.ctlz", "popc": "math.ctpop", "popcll": "math.ctpop",
    "frsqrt": "math.rsqrt", "fsqrt": "math.sqrt", "dsqrt": "math.sqrt",
    **{f"{size}{name}": f"{name}f" for size in "fd" for name in ("add", "sub", "mul", "div")},
}  # fmt: skip
_ROUNDINGS = {"rn": "math.roundeven", "rz": "math.trunc", "rd": "math.floor", "ru": "math.ceil"}


def _times(x: Node, factor: float) -> Node:
    return apply("mulf", x, constant(factor, x.type))


def _inverse(x: Node) -> Node:
    return apply("divf", constant(1, x.type), x)


def _norm(*parts: Node) -> Node:
    """It works on shares of the largest part, so that no square overflows."""
    largest = constant(0, parts[0].type)
    scale: Node = largest
    for part in parts:
        scale = apply("maximumf", scale, apply("math.absf", part))
    total: Node = largest
    for share in (apply("divf", part, scale) for part in parts):
        total = apply("addf", total, apply("mulf", share, share))
    is_plain = apply("andi", apply("cmpf ogt", scale, largest), _is_finite(scale))
    return select(is_plain, apply("mulf", scale, apply("math.sqrt", total)), scale)


def _is_finite(x: Node) -> Node:
    return apply("cmpf olt", apply("math.absf", x), constant(math.inf, x.type))


def _has_sign(x: Node) -> Node:
    kind = f"i{Element(x.type).bits}"
    return apply("cmpi slt", retyped(x, kind), constant(0, kind))


def _scaled(x: Node, power: Node) -> Node:
    """Two halves of the power, since 2**power alone may overflow."""
    half = apply("divsi", power, constant(2))
    for part in (half, apply("subi", power, half)):
        x = apply("mulf", x, apply("math.exp2", apply("sitofp", part, kind=x.type)))
    return x


def _power(x: Node, exponent: Node) -> Node:
    """The lanes have no unit for a power, but most are small products or have a known base."""
    if (number := uniform(exponent)) in range(-8, 9) and number:
        product = reduce(partial(apply, "mulf"), [x] * abs(int(number)))
        return product if number > 0 else _inverse(product)
    if 0 < (base := uniform(x) or 0) < math.inf and base != 1 and not isinstance(exponent, Known):
        return apply("math.exp2", _times(exponent, math.log2(base)))
    return apply("math.powf", x, exponent)


def _clamped(x: Node) -> Node:
    return apply("minnumf", apply("maxnumf", x, constant(0, x.type)), constant(1, x.type))


def high_half(a: Node, b: Node, extend: str = "extui") -> Node:
    bits = Element(a.type).bits
    a, b, wide = apply(extend, a, kind=f"i{2 * bits}"), apply(extend, b, kind=f"i{2 * bits}"), a
    if bits > 32:
        raise refusal("the high half of a 64-bit product is not supported")
    return resized(apply("shrui", apply("muli", a, b), constant(bits, a.type)), wide.type)


_FORMULAS: dict[str, Callable[..., Node]] = {
    "exp10": lambda x: apply("math.exp2", _times(x, math.log2(10))),
    "sinpi": lambda x: apply("math.sin", _times(x, math.pi)),
    "cospi": lambda x: apply("math.cos", _times(x, math.pi)),
    "normcdf": lambda x: _times(apply("math.erfc", _times(x, -(0.5**0.5))), 0.5),
    "rcbrt": lambda x: _inverse(apply("math.cbrt", x)),
    "powi": lambda x, n: _power(x, apply("sitofp", n, kind=x.type)),
    "pow": _power,
    "fdim": lambda a, b: apply("maximumf", apply("subf", a, b), constant(0, a.type)),
    "llrint": lambda x: apply("fptosi", apply("math.roundeven", x), kind="i64"),
    "llround": lambda x: apply("fptosi", apply("math.round", x), kind="i64"),
    "mulhi": lambda a, b: high_half(a, b, "extsi"),
    "umulhi": high_half,
    "saturate": _clamped,
    **dict.fromkeys(("frcp", "drcp"), _inverse),
    **dict.fromkeys(("ldexp", "scalbn"), _scaled),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: _inverse(_norm(*parts))),
    **dict.fromkeys(("finite", "isfinite"), _is_finite),
    "isnan": lambda x: apply("cmpf uno", x, x),
    "isinf": lambda x: apply("cmpf oeq", apply("math.absf", x), constant(math.inf, x.type)),
    "signbit": _has_sign,
}


def call(symbol: str, operands: Sequence[Node], kind: str) -> Node:
    """Symbols look like __nv_tanhf, __nv_fast_expf and __nv_float2int_rn."""
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    if "_as_" in name:
        return retyped(operands[0], kind)
    if cast := re.fullmatch(r"(float|double|u?int|u?ll)2(float|double|u?int|u?ll)_(r.)", name):
        (x,), (source, target, mode) = operands, cast.groups()
        if not is_float(kind):
            op = "fptoui" if target[0] == "u" else "fptosi"
            return apply(op, apply(_ROUNDINGS[mode], x), kind=kind)
        if mode == "rn" and not is_float(x.type):
            return apply("uitofp" if source[0] == "u" else "sitofp", x, kind=kind)
        if mode == "rn":
            return resized(x, kind)
    name = name.removesuffix("_rn")
    for stem in (name, name.removesuffix("f"), name.removesuffix("d")):
        if stem in _OPERATIONS:
            return resized(apply(_OPERATIONS[stem], *operands), kind)
        if stem in _FORMULAS:
            result = _FORMULAS[stem](*operands)
            return apply("extui", result, kind=kind) if result.type == "i1" else result
    remedy = "write it with the other functions of libdevice or triton.language"
    raise refusal(f"the library function {symbol} is not supported", remedy)
