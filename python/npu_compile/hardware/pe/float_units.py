"""The gates of each kind of float unit."""

from collections.abc import Callable

from npu_compile.hardware.pe.float_arithmetic import add, divide, fuse, multiply, root
from npu_compile.hardware.pe.float_fields import Exact, rounded, unpacked
from npu_compile.hardware.pe.function_units import function_unit
from npu_compile.hardware.pe.netlist import Netlist, padded, significant
from npu_compile.hardware.pe.units import Modes
from npu_compile.hardware.pe.words import (
    choose,
    equal,
    every,
    less,
    negated_if,
    shifted,
    some,
    total,
)
from npu_compile.kernel.bits import ONE, ZERO, Bits, inverted, literal, resized
from npu_compile.kernel.formats import Format
from npu_compile.kernel.math.recipes import recipe
from npu_compile.kernel.operations import FUNCTIONS, RELATIONS
from npu_compile.pe.float_units import FLOAT_MODES

_ARITHMETIC: dict[str, Callable[..., Exact]] = {
    "adder": add,
    "multiplier": multiply,
    "fma": fuse,
    "divider": divide,
    "root": root,
}


def float_unit(net: Netlist, modes: Modes, width: int, *operands: Bits) -> Bits:
    job, _, form, target = FLOAT_MODES[modes.modes[0]]
    if job == "from_int":
        return rounded(net, form, _from_integer(net, form, *operands))[:width]
    floats = [resized(bits, form.width) for bits in operands]
    if job in FUNCTIONS:
        return function_unit(net, recipe(f"math.{job}", form), *floats)[:width]
    if job == "to_int":
        return _to_integer(net, form, width, *floats)
    if job == "converter":
        return rounded(net, target, _converted(net, form, target, *floats))[:width]
    if job in _ARITHMETIC:
        return rounded(net, form, _ARITHMETIC[job](net, form, *floats))[:width]
    actions = Modes(tuple(FLOAT_MODES[mode].action for mode in modes.modes), modes.switch)
    return resized(_SWITCHED[job](net, form, actions, *floats), width)


def _below(net: Netlist, x: Bits, y: Bits) -> int:
    """Says whether x is below y, with -0 below +0. Equal bits may give either answer."""
    smaller = net.bit("xor", less(net, x[:-1], y[:-1]), x[-1])
    return choose(net, net.bit("xor", x[-1], y[-1]), x[-1], smaller)


def _comparator(net: Netlist, form: Format, mode: Modes, x: Bits, y: Bits) -> Bits:
    a, b = unpacked(net, form, x), unpacked(net, form, y)
    same = some(net, equal(net, x, y), every(net, a.zero, b.zero))
    if_less, if_equal, if_greater = (
        mode(*(action for action, holds in RELATIONS.items() if relation in holds))
        for relation in "<=>"
    )
    answer = choose(net, same, if_equal, choose(net, _below(net, x, y), if_less, if_greater))
    return (every(net, answer, a.nan ^ 1, b.nan ^ 1),)


def _minmax(net: Netlist, form: Format, mode: Modes, x: Bits, y: Bits) -> Bits:
    a, b = unpacked(net, form, x), unpacked(net, form, y)
    nan_wins = mode("minimum", "maximum")
    first = net.bit("xor", _below(net, x, y), mode("maximum", "maxnum"))
    return net.mux(choose(net, a.nan, nan_wins, choose(net, b.nan, nan_wins ^ 1, first)), x, y)


def _rounder(net: Netlist, form: Format, mode: Modes, x: Bits) -> Bits:
    """Adds to the bits below the binary point, so that they carry or not; then clears them."""
    a, magnitude, field = unpacked(net, form, x), x[:-1], x[form.fraction : -1]
    nearest, ties_away = mode("roundeven", "round"), mode("round")
    outwards = choose(net, a.sign, mode("floor"), mode("ceil"))
    *places, small = total(net, form.exponent + 1, -form.bias, [field])
    below = padded(shifted(net, "shru", (ONE,) * form.fraction, tuple(places)), len(magnitude))
    last = net.gate("and", (ZERO, *below[:-1]), inverted(below))
    tie_up = some(net, ties_away, net.any(net.gate("and", magnitude, last)))
    nudge = net.mux(nearest, (*below[1:], ZERO), net.masked(below, outwards))
    carry = every(net, nearest, below[0], tie_up)
    large = net.gate("and", net.sum([magnitude, nudge, (carry,)], len(magnitude)), inverted(below))

    net.step("small")
    from_half = equal(net, field, literal(form.bias - 1, form.exponent))
    to_one = every(net, nearest, from_half, some(net, ties_away, net.any(x[: form.fraction])))
    to_one = some(net, to_one, every(net, outwards, a.zero ^ 1))
    whole = net.mux(small, net.masked(literal(form.one, len(magnitude)), to_one), large)
    quiet = padded((ZERO,) * (form.fraction - 1) + (a.nan,), len(magnitude))
    return (*net.gate("or", whole, quiet), a.sign)


_SWITCHED: dict[str, Callable[..., Bits]] = {
    "comparator": _comparator,
    "minmax": _minmax,
    "rounder": _rounder,
}


def _converted(net: Netlist, source: Format, target: Format, x: Bits) -> Exact:
    a = unpacked(net, source, x)
    width = max(source.exponent, target.exponent) + 1
    room = total(net, width, target.bias - source.bias - 1, [a.exponent])
    return Exact(
        a.sign,
        a.significand,
        room if target.bias < source.bias else (*room[:-1], ZERO),
        reach=source.fraction if target.bias > source.bias else 0,
        nan=a.nan,
        infinite=a.special,
    )


def _from_integer(net: Netlist, form: Format, x: Bits) -> Exact:
    bits = significant(negated_if(net, x, x[-1]))
    return Exact(x[-1], bits, literal(form.bias + len(bits) - 2), reach=len(bits) - 1)


def _to_integer(net: Netlist, form: Format, width: int, x: Bits) -> Bits:
    """Gives the low `width` bits of the whole part. The significand starts just above them."""
    a, start = unpacked(net, form, x), form.bias + form.fraction + width
    distance = total(net, max(form.exponent, start.bit_length()) + 1, start, [], [a.exponent])
    size = shifted(net, "shru", (ZERO,) * width + a.significand, distance)[:width]
    return negated_if(net, size, a.sign)
