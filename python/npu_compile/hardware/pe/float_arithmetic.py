"""The five arithmetic operations of IEEE 754, for any format, up to the point of rounding."""

from npu_compile.hardware.pe.float_fields import Exact, Fields, unpacked
from npu_compile.hardware.pe.multiplier import multiply_significands
from npu_compile.hardware.pe.netlist import Netlist, padded
from npu_compile.hardware.pe.words import (
    aligned,
    choose,
    every,
    less,
    negated_if,
    normalised,
    reduced,
    some,
    total,
)
from npu_compile.kernel.bits import ONE, ZERO, Bits
from npu_compile.kernel.formats import Format


def add(net: Netlist, form: Format, x: Bits, y: Bits) -> Exact:
    net.step("order")
    swaps = less(net, x[:-1], y[:-1])
    big, small = (unpacked(net, form, net.mux(swaps, *pair)) for pair in ((y, x), (x, y)))
    subtracts = net.bit("xor", x[-1], y[-1])
    net.step("align")
    distance = net.add(big.exponent, small.exponent, ONE, form.exponent)
    addend = aligned(net, (ZERO, ZERO, *small.significand), distance)
    net.step("sum")
    augend = (ZERO, ZERO, ZERO, *big.significand)
    bits = net.add((*augend, ZERO), (*addend, ZERO), subtracts, len(addend) + 1)
    return Exact(
        _sign_of_sum(net, big.sign, subtracts, bits),
        bits,
        room=(*big.exponent, ZERO),
        reach=form.precision + 1,
        nan=some(net, big.nan, every(net, small.special, subtracts)),
        infinite=big.special,
        unchanged=every(net, small.zero, small.sign),
    )


def _sign_of_sum(net: Netlist, sign: int, subtracts: int, bits: Bits) -> int:
    """Terms that cancel leave +0."""
    return every(net, sign, some(net, subtracts ^ 1, net.any(bits)))


def multiply(net: Netlist, form: Format, x: Bits, y: Bits) -> Exact:
    return _product(net, form, unpacked(net, form, x), unpacked(net, form, y))


def _product(net: Netlist, form: Format, a: Fields, b: Fields) -> Exact:
    net.step("product")
    undefined = (every(net, p.special, q.zero) for p, q in ((a, b), (b, a)))
    return Exact(
        net.bit("xor", a.sign, b.sign),
        multiply_significands(net, a.significand, b.significand),
        room=total(net, form.exponent + 2, -form.bias, [a.exponent, b.exponent]),
        reach=form.precision,  # The product of two subnormals is too small to be shifted up.
        nan=some(net, a.nan, b.nan, *undefined),
        infinite=some(net, a.special, b.special),
        unchanged=some(net, a.unit, b.unit),
    )


def fuse(net: Netlist, form: Format, x: Bits, y: Bits, z: Bits) -> Exact:
    """The addend starts two places above the product, and moves down to where it belongs.

    If it belongs higher still, the product is too small to be more than a sticky bit.
    """
    a, b, c = (unpacked(net, form, bits) for bits in (x, y, z))
    product = _product(net, form, a, b)
    net.step("align")
    width = form.exponent + 2
    top = total(net, width, form.precision + 3 - form.bias, [a.exponent, b.exponent])
    distance = total(net, width, 0, [top], [c.exponent])
    stays = some(net, distance[-1], a.zero, b.zero)
    below = (ZERO,) * (len(product.bits) + 4)
    addend = aligned(net, (*below, *c.significand), net.masked(distance[:-1], stays ^ 1))
    net.step("sum")
    subtracts = net.bit("xor", product.sign, c.sign)
    augend = (ZERO, ZERO, ZERO, *product.bits)
    *signed, negative = net.add((*augend, ZERO), (*addend, ZERO), subtracts, len(addend) + 1)
    bits = negated_if(net, tuple(signed), negative)
    sign = _sign_of_sum(net, net.bit("xor", product.sign, negative), subtracts, bits)
    return Exact(
        choose(net, c.special, c.sign, choose(net, product.infinite, product.sign, sign)),
        (*bits, ZERO),
        room=(*net.mux(stays, padded(c.exponent, width - 1), top[:-1]), ZERO),
        reach=len(bits),
        nan=some(net, product.nan, c.nan, every(net, product.infinite, c.special, subtracts)),
        infinite=some(net, product.infinite, c.special),
        unchanged=every(net, product.unchanged, c.zero, c.sign),
    )


def divide(net: Netlist, form: Format, x: Bits, y: Bits) -> Exact:
    a, b = unpacked(net, form, x), unpacked(net, form, y)
    (rest, a_raised), (divisor, b_raised) = _full(net, form, a), _full(net, form, b)
    net.step("quotient")
    quotient: Bits = ()
    for _ in range(form.precision + 2):
        fits, rest = reduced(net, rest, (*divisor[:-1], ONE))
        quotient, rest = (fits, *quotient), (ZERO, *rest[: form.precision])
    ups, downs = [a.exponent, b_raised], [b.exponent, a_raised]
    undefined = every(net, a.zero, b.zero), every(net, a.special, b.special)
    return Exact(
        net.bit("xor", a.sign, b.sign),
        (net.any(rest), *quotient),
        room=total(net, form.exponent + 2, form.bias - 1, ups, downs),
        reach=1,
        nan=some(net, a.nan, b.nan, *undefined),
        infinite=some(net, a.special, b.zero),
        zero=b.special,
        unchanged=b.unit,
    )


def root(net: Netlist, form: Format, x: Bits) -> Exact:
    a = unpacked(net, form, x)
    significand, raised = _full(net, form, a)
    net.step("digits")
    odd, *room = total(net, form.exponent + 1, form.bias - 2, [a.exponent], [raised])
    radicand = net.mux(odd, (ZERO, *significand), (*significand, ZERO))
    radicand = (ZERO,) * len(radicand) + radicand
    digits: Bits = ()
    rest: Bits = ()
    for low in reversed(range(0, len(radicand), 2)):
        fits, rest = reduced(net, (*radicand[low : low + 2], *rest), (ONE, ZERO, *digits))
        digits = (fits, *digits)
        rest = rest[: len(digits) + 1]
    return Exact(
        a.sign,
        (net.any(rest), *digits),
        room=(*room, ZERO),
        nan=some(net, a.nan, every(net, a.sign, a.zero ^ 1)),
        infinite=a.special,
    )


def _full(net: Netlist, form: Format, number: Fields) -> tuple[Bits, Bits]:
    """The significand with a one on top, and how far it was raised."""
    net.step("raise")
    bits, distance = normalised(net, number.significand, form.fraction, form.precision)
    return bits[1:], distance
