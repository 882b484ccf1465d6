"""The IEEE 754 formats that a PE computes in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    name: str  # MLIR prints the type so.
    exponent: int  # This and `fraction` are numbers of bits.
    fraction: int

    @property
    def width(self) -> int:
        return 1 + self.exponent + self.fraction

    @property
    def precision(self) -> int:
        return self.fraction + 1

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def integer_bits(self) -> int:
        """The width of a signed integer that holds any finite value."""
        return self.bias + 2

    # The properties below give the bits of some values.

    @property
    def one(self) -> int:
        return self.bias << self.fraction

    @property
    def infinity(self) -> int:
        return (1 << self.exponent) - 1 << self.fraction

    @property
    def nan(self) -> int:
        return self.infinity | 1 << self.fraction - 1

    @property
    def sign(self) -> int:
        """The sign's mask, which is also -0.0."""
        return 1 << self.width - 1


F16, BF16 = Format("f16", 5, 10), Format("bf16", 8, 7)
F32, F64 = Format("f32", 8, 23), Format("f64", 11, 52)
FORMATS = {each.name: each for each in (F16, BF16, F32, F64)}
