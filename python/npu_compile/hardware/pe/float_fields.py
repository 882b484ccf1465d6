"""How every float unit begins and ends: a float taken apart, and a result rounded and packed."""

from typing import NamedTuple

from npu_compile.hardware.pe.netlist import Netlist
from npu_compile.hardware.pe.words import aligned, every, jammed, normalised, some, total
from npu_compile.kernel.bits import ZERO, Bits, inverted, literal
from npu_compile.kernel.formats import Format


class Fields(NamedTuple):
    """The parts of a float. Those that a unit does not read take no gates."""

    sign: int
    exponent: Bits  # It is biased, and a subnormal's is 1.
    significand: Bits
    zero: int
    special: int  # The value is infinite or a NaN.
    nan: int
    unit: int  # The value is 1.0 or -1.0.


def unpacked(net: Netlist, form: Format, bits: Bits) -> Fields:
    fraction, exponent = bits[: form.fraction], bits[form.fraction : -1]
    normal, special = net.any(exponent), net.any(inverted(exponent)) ^ 1
    whole = net.any(fraction) ^ 1
    unbiased = net.any(net.gate("xor", exponent, literal(form.bias, form.exponent))) ^ 1
    return Fields(
        sign=bits[-1],
        exponent=(some(net, exponent[0], normal ^ 1), *exponent[1:]),
        significand=(*fraction, normal),
        zero=every(net, whole, normal ^ 1),
        special=special,
        nan=every(net, special, whole ^ 1),
        unit=every(net, whole, unbiased),
    )


class Exact(NamedTuple):
    """A result before it is rounded."""

    sign: int
    bits: Bits  # The lowest may be a sticky bit.
    room: Bits  # This signed number is the top bit's biased exponent, less one.
    reach: int = 0  # A result other than zero has at most so many leading zeros.
    nan: int = ZERO
    infinite: int = ZERO  # A NaN overrides this.
    zero: int = ZERO  # The result is zero, whatever `bits` hold.
    unchanged: int = ZERO  # The result is an operand, so a NaN keeps its bits.


def rounded(net: Netlist, form: Format, exact: Exact) -> Bits:
    """Rounds to nearest, with ties to even."""
    kept, room, tiny = form.precision + 1, exact.room[:-1], exact.room[-1]
    net.step("normalise")
    bits, distance = normalised(net, exact.bits, exact.reach, kept, room)
    if tiny:
        net.step("subnormal")
        sticky, *upper = jammed(net, exact.bits, kept - 1)
        lost, *upper = aligned(net, tuple(upper), inverted(room))  # -room is ~room + 1
        bits = net.mux(tiny, (some(net, sticky, lost), *upper, ZERO), bits)
    net.step("round")
    sticky, half, *fraction, normal = bits
    width = max(len(room), form.exponent) + 1
    exponent = net.masked(total(net, width, 1, [room], [distance]), normal)
    field, excess = exponent[: form.exponent], exponent[form.exponent :]
    up = every(net, half, some(net, sticky, fraction[0]))
    magnitude = net.sum([(*fraction, *field), (up,)], form.width - 1)  # It may carry into infinity.
    net.step("pack")
    overflows = some(net, net.any(excess), net.any(inverted(field)) ^ 1)
    overflows = every(net, overflows, exact.zero ^ 1)
    nan = every(net, exact.nan, exact.unchanged ^ 1)
    special = every(net, some(net, exact.nan, exact.infinite, overflows), exact.unchanged ^ 1)
    magnitude = net.masked(magnitude, some(net, special, exact.zero) ^ 1)
    flags = (ZERO,) * (form.fraction - 1) + (nan,) + (special,) * form.exponent
    return (*net.gate("or", magnitude, flags), every(net, exact.sign, nan ^ 1))
