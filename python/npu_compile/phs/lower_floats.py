"""From a float operation to units and wiring."""

from npu_compile.phs.bits import ONE, ZERO, Bits, literal, trimmed, unsigned
from npu_compile.phs.float_units import INVERSES
from npu_compile.phs.formats import BF16, F32, FORMATS, Format
from npu_compile.phs.graph import GraphBuilder
from npu_compile.phs.operations import Scalar


def apply_float(builder: GraphBuilder, scalar: Scalar, typed: list[Bits], types: list[str]) -> Bits:
    """`types` are the first operand's and the result's."""
    action, a, last = scalar.mode, typed[0], typed[-1]
    if action == "from_int":
        whole = trimmed(a) if scalar.signed else unsigned(a)
        return builder.floating(f"{types[1]}.from_int", whole)
    form = FORMATS[types[0]]
    signs = {"neg": a[-1] ^ 1, "abs": ZERO, "copysign": last[-1]}
    if action in signs:
        return (*a[:-1], signs[action])
    if action in ("false", "true"):
        return (ONE if action == "true" else ZERO,)
    if action.startswith("is"):
        return (_classified(builder, action, a, form),)
    if action == "convert":
        return _converted(builder, a, form, FORMATS[types[1]])
    if action == "sub":
        action, typed = "add", [a, negated(last)]
    if action in INVERSES:
        return (builder.floating(f"{form.name}.{INVERSES[action]}", *typed)[0] ^ 1,)
    return builder.floating(f"{form.name}.{action}", *typed)


def negated(bits: Bits) -> Bits:
    return (*bits[:-1], bits[-1] ^ 1)


def _converted(builder: GraphBuilder, a: Bits, source: Format, target: Format) -> Bits:
    if (source, target) == (BF16, F32):
        return (ZERO,) * (F32.width - BF16.width) + a
    return builder.floating(f"{source.name}.to_{target.name}", a)


def _classified(builder: GraphBuilder, test: str, a: Bits, form: Format) -> int:
    """Integer comparisons of the bits with constants, which are smaller than a float unit."""
    magnitude, exponent = unsigned(a[:-1]), unsigned(a[form.fraction : -1])
    if test in ("isnan", "isinf"):
        return builder.compare("gt" if test == "isnan" else "eq", magnitude, literal(form.infinity))
    finite = builder.compare("ne", exponent, literal(form.infinity >> form.fraction))
    if test == "isfinite":
        return finite
    return builder.logic("and", (finite,), (builder.compare("ne", exponent, (ZERO,)),))[0]
