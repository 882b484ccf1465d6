"""Lowers a float operation to units and wiring.

Some operations can be done, bit for bit, by other units than their own. Which are taken depends on
the kinds of unit on offer: those of a PE that exists, or those that other kernels need anyway.
"""

from collections.abc import Collection

import numpy as np

from npu_compile.kernel.bits import ONE, ZERO, Bits, literal, ones, trimmed, unsigned, value_of
from npu_compile.kernel.evaluate import compute_floats
from npu_compile.kernel.formats import BF16, F32, FORMATS, Format
from npu_compile.kernel.kernel import Kernel, Operation
from npu_compile.kernel.operations import FLOAT_OPERATIONS, INVERSES, Scalar, spelling
from npu_compile.pe.float_units import EXTREMES, FLOAT_MODES
from npu_compile.pe.unit_graph import GraphBuilder

# A wider format gives the same result: it is exact, or has over twice the bits, so that rounding
# twice does no harm. That does not hold for a fused multiply-add or a math function.
WIDENABLE = ("adder", "multiplier", "divider", "root", "comparator", "minmax", "rounder", "to_int")


class FloatLowering:
    def __init__(self, builder: GraphBuilder, offered: Collection[str]) -> None:
        self.builder, self.offered = builder, offered

    def apply(self, scalar: Scalar, typed: list[Bits], given: str, result: str) -> Bits:
        action, a, last = scalar.mode, typed[0], typed[-1]
        if action == "from_int":
            whole = trimmed(a) if scalar.signed else unsigned(a)
            return self.builder.floating(f"{result}.from_int", whole)
        form = FORMATS[given]
        signs = {"neg": a[-1] ^ 1, "abs": ZERO, "copysign": last[-1]}
        if action in signs:
            return (*a[:-1], signs[action])
        if action in ("false", "true"):
            return (ONE if action == "true" else ZERO,)
        if action.startswith("is"):
            return (self._classified(action, a, form),)
        if action == "convert":
            return self._converted(a, form, FORMATS[result])
        if action == "sub":
            return self._unit("add", form, a, (*last[:-1], last[-1] ^ 1))
        if action == "div" and self.builder.folding and (factor := _reciprocal(last, form)):
            return self._unit("mul", form, a, factor)
        if action in EXTREMES and (chosen := self._limited(action, form, a, last)):
            return chosen
        return self._unit(action, form, *typed)

    def extreme(self, select: Operation, kernel: Kernel, typed: list[Bits]) -> Bits | None:
        """A choice between a value and a constant, such as a ReLU, as a minimum or maximum.

        That unit must be of the value's own format, since a choice keeps the bits of a NaN.
        """
        test, choices = kernel.nodes[select.operands[0]], select.operands[1:]
        if not isinstance(test, Operation) or test.name != "arith.cmpf":
            return None
        limits = [value_of((*bits, ZERO)) for bits in typed[1:]]
        if test.operands not in (choices, choices[::-1]) or limits.count(None) != 1:
            return None
        form, order = FORMATS[select.type], (test.operands != choices, limits[1] is None)
        if self.builder.folding and (not self.offered or self._has(form, "minmax")):
            for action in EXTREMES:
                if _is_extreme(action, spelling(test), limits[0] or limits[1] or 0, form, *order):
                    return self.builder.floating(f"{form.name}.{action}", *typed[1:])
        return None

    def _unit(self, action: str, form: Format, *operands: Bits) -> Bits:
        if action in INVERSES:
            return (self._unit(INVERSES[action], form, *operands)[0] ^ 1,)
        mode = FLOAT_MODES[f"{form.name}.{action}"]
        wider = (each for each in FORMATS.values() if each == form or each.width > form.width)
        offers = (each for each in wider if self._has(each, mode.job))
        wide = next(offers, form) if mode.job in WIDENABLE else form
        widened = (self._converted(each, form, wide) for each in operands)
        made = self.builder.floating(f"{wide.name}.{action}", *widened)
        return self._converted(made, wide, form) if mode.types[1] == form.name else made

    def _has(self, form: Format, job: str) -> bool:
        return f"{form.name}_{job}" in self.offered

    def _converted(self, a: Bits, source: Format, target: Format) -> Bits:
        if source == target or (source, target) == (BF16, F32):
            return (ZERO,) * (target.width - source.width) + a
        made = self.builder.floating(f"{source.name}.to_{target.name}", a)
        # A widened float ends in zeros, which make a multiplier smaller.
        zeros = target.fraction - source.fraction if target.width > source.width else 0
        return (ZERO,) * zeros + made[zeros:]

    def _limited(self, action: str, form: Format, a: Bits, b: Bits) -> Bits | None:
        """An extreme of a value and a constant as a choice, if there is only a comparator."""
        x, limit = (a, b) if value_of(a) is None else (b, a)
        bits = value_of((*limit, ZERO))
        if bits is None or self._has(form, "minmax") or not self._has(form, "comparator"):
            return None
        for predicate in ("ugt", "ult", "ogt", "olt", "uge", "ule", "oge", "ole"):
            if _is_extreme(action, f"arith.cmpf {predicate}", bits, form):
                return self.builder.select(self._unit(predicate, form, x, limit)[0], x, limit)
        return None

    def _classified(self, test: str, a: Bits, form: Format) -> int:
        """Integer comparisons of the bits with constants, which are smaller than a float unit."""
        compare = self.builder.compare
        magnitude, exponent = unsigned(a[:-1]), unsigned(a[form.fraction : -1])
        if test in ("isnan", "isinf"):
            return compare("gt" if test == "isnan" else "eq", magnitude, literal(form.infinity))
        finite = compare("ne", exponent, literal(form.infinity >> form.fraction))
        if test == "isfinite":
            return finite
        return self.builder.logic("and", (finite,), (compare("ne", exponent, (ZERO,)),))[0]


def _reciprocal(divisor: Bits, form: Format) -> Bits | None:
    """Inverts a constant power of two, if both it and its inverse are normal numbers."""
    exponent = value_of((*divisor[form.fraction : -1], ZERO))
    if any(divisor[: form.fraction]) or exponent is None or not 0 < exponent < 2 * form.bias:
        return None
    return (*literal(2 * form.bias - exponent << form.fraction, form.width - 1), divisor[-1])


def _is_extreme(
    extreme: str, test: str, limit: int, form: Format, mirrored: bool = False, first: bool = False
) -> bool:
    """Whether `test(x, limit) ? x : limit` is that extreme for every x: the infinities stand for
    all that is less or greater. With `first`, the limit comes first; with `mirrored`, the test
    takes the two the other way round from the choice."""
    x = np.array([0, form.sign, form.infinity, form.sign | form.infinity, form.nan, limit], "u8")
    pair = [x, np.full_like(x, limit)][:: -1 if first else 1]
    holds = compute_floats(FLOAT_OPERATIONS[test], pair[:: -1 if mirrored else 1], form.name, "i1")
    wanted = compute_floats(FLOAT_OPERATIONS[f"arith.{extreme}f"], pair, form.name, form.name)
    is_number = limit & ones(form.width - 1) <= form.infinity
    return is_number and np.array_equal(np.where(holds, *pair), wanted)
