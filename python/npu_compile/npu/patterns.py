"""The pattern with which DMA out reads a run that is contiguous only in main memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from npu_compile.nest.access import Level

WIDEST_ELEMENT = 4  # A lane moves so many bytes, so a wider element takes two lanes.


@dataclass(frozen=True)
class Pattern:
    """All are bytes. Element k of group g lies at `g * step + offsets[k]`."""

    element: int
    offsets: tuple[int, ...]
    step: int

    @staticmethod
    def of(run: Sequence[Level], item: int, lanes: int) -> "Pattern":
        """
        `run` has the innermost level first, with strides in elements of (target, source).

        A group holds all of the inner levels, and as many steps of the last as fit. With 8 lanes,
        3 channels that lie 100 apart give the offsets 0, 100, 200, 1, 101, 201 and a step of 2.
        """
        element = min(item, WIDEST_ELEMENT)
        *inner, last = run
        steps = min(last.bound, elements_in_a_group(item, lanes) // prod(n.bound for n in inner))
        offsets = list(range(0, item, element))
        for level, count in zip(run, [*(n.bound for n in inner), steps], strict=True):
            offsets = [n * level.strides[1] * item + at for n in range(count) for at in offsets]
        return Pattern(element, tuple(offsets), steps * last.strides[1] * item)


def elements_in_a_group(item: int, lanes: int) -> int:
    return lanes * min(item, WIDEST_ELEMENT) // item
