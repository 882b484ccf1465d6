"""Takes a float's bits apart into fixed-point numbers, and puts a result together."""

from npu_compile.kernel.formats import Format
from npu_compile.kernel.math.fixed import Fixed, Number


class Parts:
    """A finite float is `significand * 2**exponent`, with a significand below 2."""

    def __init__(self, bits: Fixed, form: Format) -> None:
        self.width, self.precision, self.bias = form.width, form.precision, form.bias
        self.one, self.infinity, self.nan = form.one, form.infinity, form.nan
        stored = form.fraction
        self.bits, self.size = bits, bits.field(0, self.width - 1)
        self.negative = bits.field(self.width - 1, 1)
        biased = bits.field(stored, form.exponent)
        subnormal = biased.equals(0)
        self.is_zero, self.is_nan = self.size.equals(0), self.size > self.infinity
        self.is_infinite = self.size.equals(self.infinity)
        self.exponent = subnormal.choose(1, biased) - self.bias
        self.significand = subnormal.choose(0, 1) + bits.field(0, stored).times_two_to(-stored)

    def in_fixed_point(self, significand: Fixed, below: int, point: int) -> Fixed:
        """`significand * 2**exponent`, where the exponent is less than `below`."""
        return significand.times_two_to(below - 1).at(point) >> below - 1 - self.exponent

    def rounded(self, value: Fixed, exponent: Number, least: int | None = None) -> Fixed:
        """
        Gives the bits of the float nearest to `value * 2**exponent`.

        `value` is at least `2**least` (if given; else more than 0) unless the result is subnormal.
        """
        top = value.high.bit_length()
        most = top - 1 if least is None else top - 1 - value.point - least
        zeros = (value >> top - most).leading_zeros(most)
        room = value.constant(top - 2 - value.point + self.bias) + exponent
        left = zeros.at_most(room)  # A subnormal result stops short, or goes to the right.
        kept = value.times_two_to(value.point + most).at(self.precision + 1 - top)
        halves = (kept >> most - left).field(0, self.precision + 1)
        return ((((room - left) << self.precision) + halves + 1) >> 1).at_most(self.infinity)

    def signed(self, size: Fixed, negative: Fixed) -> Fixed:
        return size.field(0, self.width - 1) + (negative << self.width - 1)


def normalised(value: Fixed, exponent: Fixed) -> tuple[Fixed, Fixed]:
    """Writes the number as `(1 + fraction) * 2**exponent`, and gives those two."""
    top = value.high.bit_length()
    zeros = (value >> 1).leading_zeros(top - 1)
    fraction = (value << zeros).field(0, top - 1).times_two_to(1 - top)
    return fraction, exponent + (top - 1 - value.point) - zeros
