"""Places blocks that live for known intervals in as little memory as a quick search finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    size: int
    first: int  # It is live from this time
    last: int  # up to and including this one.

    def meets(self, other: "Block") -> bool:
        return self.first <= other.last and other.first <= self.last


@dataclass(frozen=True)
class Packing:
    offsets: tuple[int, ...]
    size: int


# The problem is NP-hard, and each of these greedy orders is the best on some networks.
ORDERS: tuple[Callable[[Block], int], ...] = (
    lambda block: -block.size,
    lambda block: -block.size * (block.last - block.first + 1),
    lambda block: block.first,
)


def pack(blocks: Sequence[Block], alignment: int) -> Packing:
    """Gives each block an aligned offset, so that blocks that are live together never overlap."""
    return min((_first_fit(blocks, alignment, order) for order in ORDERS), key=lambda p: p.size)


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def _first_fit(blocks: Sequence[Block], alignment: int, order: Callable[[Block], int]) -> Packing:
    offsets: dict[int, int] = {}
    for number in sorted(range(len(blocks)), key=lambda n: order(blocks[n])):
        block, offset = blocks[number], 0
        taken = [(at, at + blocks[n].size) for n, at in offsets.items() if block.meets(blocks[n])]
        for start, end in sorted(taken):
            if offset + block.size <= start:
                break
            offset = max(offset, aligned(end, alignment))
        offsets[number] = offset
    size = max((at + blocks[n].size for n, at in offsets.items()), default=0)
    return Packing(tuple(offsets[n] for n in range(len(blocks))), size)
