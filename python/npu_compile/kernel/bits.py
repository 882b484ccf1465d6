"""Wiring: vectors of bits, each a constant or one bit of a numbered source, perhaps inverted.

Casts, shifts by constants, masks and negations are all just wiring, and cost no unit.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

# A bit is an int that packs (source + 1, index, inverted), so ZERO and ONE belong to source -1, and
# `bit ^ 1` is always its inverse. A vector has its least significant bit first.
Bits = tuple[int, ...]

ZERO, ONE = 0, 1
CONSTANT = -1
_INDEX_BITS = 12
MOST_BITS = 1 << _INDEX_BITS
WIDEST = 256  # No type inside a PE has more bits.


def bit_of(source: int, index: int) -> int:
    return ((source + 1) << _INDEX_BITS | index) << 1


def source_of(bit: int) -> int:
    return (bit >> (_INDEX_BITS + 1)) - 1


def index_of(bit: int) -> int:
    return (bit >> 1) & (MOST_BITS - 1)


def ones(width: int) -> int:
    return (1 << width) - 1


def wire(source: int, width: int) -> Bits:
    first = bit_of(source, 0)
    return tuple(range(first, first + 2 * width, 2))


def as_signed(bits: int, width: int) -> int:
    return bits - ((bits >> (width - 1)) << width)


def signed_width(value: int) -> int:
    return max(value, ~value).bit_length() + 1


@lru_cache(maxsize=1 << 10)
def literal(value: int, width: int | None = None) -> Bits:
    return tuple(value >> i & 1 for i in range(signed_width(value) if width is None else width))


def value_of(bits: Sequence[int]) -> int | None:
    """The signed value of bits that are all constant."""
    if max(bits) > ONE:
        return None
    return as_signed(sum(bit << i for i, bit in enumerate(bits)), len(bits))


def bounds(bits: Bits) -> tuple[int, int]:
    """The least and the greatest signed value that the constant bits leave possible."""
    *body, sign = bits
    low = sum(1 << i for i, bit in enumerate(body) if bit == ONE)
    high = sum(1 << i for i, bit in enumerate(body) if bit != ZERO)
    return low - ((sign != ZERO) << len(body)), high - ((sign == ONE) << len(body))


def inverted(bits: Bits) -> Bits:
    return tuple(bit ^ 1 for bit in bits)


def resized(bits: Bits, width: int) -> Bits:
    """Cuts `bits`, or extends them by the sign."""
    return bits[:width] + bits[-1:] * (width - len(bits))


def trimmed(bits: Bits) -> Bits:
    """The shortest vector with the same signed value."""
    length = len(bits)
    while length > 1 and bits[length - 1] == bits[length - 2]:
        length -= 1
    return bits[:length]


def unsigned(bits: Bits) -> Bits:
    """The shortest vector whose signed value is the unsigned value of `bits`."""
    return trimmed((*bits, ZERO))


def sources(bits: Sequence[int]) -> list[int]:
    return sorted({source_of(bit) for bit in bits if bit > ONE})


def renumbered(bits: Bits, number: Callable[[int], int]) -> Bits:
    """The same wiring from other sources."""
    return tuple(
        bit if bit <= ONE else bit_of(number(source_of(bit)), index_of(bit)) | bit & 1
        for bit in bits
    )


def rewired(bits: Bits, values: Mapping[int, Bits] | Sequence[Bits]) -> Bits:
    """The same wiring, with other wiring in the place of each source."""
    return tuple(
        bit if bit <= ONE else values[source_of(bit)][index_of(bit)] ^ bit & 1 for bit in bits
    )


class Run(NamedTuple):
    """A stretch of a vector: constants, consecutive bits of one source, or one bit repeated."""

    position: int
    bits: Bits

    @property
    def source(self) -> int:
        return source_of(self.bits[0])

    @property
    def low(self) -> int:
        return index_of(self.bits[0])

    @property
    def inverts(self) -> bool:
        return bool(self.bits[0] & 1)

    @property
    def repeats(self) -> bool:
        return len(self.bits) > 1 and self.bits[0] == self.bits[1]

    @property
    def pattern(self) -> int:
        """The unsigned value of a run of constants."""
        return sum(bit << i for i, bit in enumerate(self.bits))


def runs(bits: Bits) -> Iterator[Run]:
    start = 0
    while start < len(bits):
        end = start + 1
        if bits[start] <= ONE:
            while end < len(bits) and bits[end] <= ONE:
                end += 1
        elif end < len(bits) and (step := bits[end] - bits[start]) in (0, 2):
            while end < len(bits) and bits[end] - bits[end - 1] == step:
                end += 1
        yield Run(start, bits[start:end])
        start = end


def signed_digits(value: int) -> list[tuple[int, int]]:
    """The fewest (position, 1 or -1) whose powers of two sum to `value`."""
    digits = []
    position = 0
    while value:
        if value & 1:
            digit = 1 if value == 3 else 2 - (value & 3)  # 2 + 1 is as short as 4 - 1
            digits.append((position, digit))
            value -= digit
        value >>= 1
        position += 1
    return digits
