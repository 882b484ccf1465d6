"""Places blocks that live for known intervals in as little memory as a quick search finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Block:
    size: int
    first: int  # It is live from this time
    last: int  # up to and including this one.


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
    """Puts each block into the lowest gap. NumPy keeps this quick for thousands of blocks."""
    numbers = sorted(range(len(blocks)), key=lambda n: order(blocks[n]))
    firsts = np.array([blocks[n].first for n in numbers])
    lasts = np.array([blocks[n].last for n in numbers])
    starts, ends = np.zeros((2, len(blocks)), np.int64)
    for placed, block in enumerate(blocks[n] for n in numbers):
        live = np.flatnonzero((firsts[:placed] <= block.last) & (block.first <= lasts[:placed]))
        live = live[np.argsort(starts[live], kind="stable")]
        free = np.maximum.accumulate(np.append(0, ends[live]))  # A gap may start at each of these.
        fits = np.append(free[:-1] + block.size <= starts[live], True)
        start = int(free[fits.argmax()])
        starts[placed], ends[placed] = start, aligned(start + block.size, alignment)
    offsets = tuple(starts[np.argsort(numbers)].tolist())
    return Packing(offsets, max((at + b.size for at, b in zip(offsets, blocks)), default=0))
