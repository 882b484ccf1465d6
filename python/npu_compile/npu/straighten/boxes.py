"""Parts of a loop nest, which are cut and split until comparisons and divisions are linear."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import gcd
from typing import TypeVar

from npu_compile.nest.access import Access

Found = TypeVar("Found")


class UndecidedError(Exception):
    """A value is not linear on a box. It comes closer on `parts`, which differ along `loop`."""

    def __init__(self, loop: int = 0, parts: tuple["Box", ...] = ()) -> None:
        self.loop, self.parts = loop, parts


@dataclass(frozen=True)
class Box:
    """Its loops run in the source's order. `dims` has the source's loops in terms of them."""

    bounds: tuple[int, ...]
    dims: tuple[Access, ...]

    @staticmethod
    def whole(bounds: tuple[int, ...]) -> "Box":
        return Box(bounds, tuple(Access.index(n, len(bounds)) for n in range(len(bounds))))

    def is_negative(self, value: Access) -> bool:
        """Says whether `value` is below zero at every step, or else at none."""
        low, high = value.span(self.bounds)
        if (low < 0) == (high < 0):
            return low < 0
        loop = max(value.within(self.bounds).moving(), key=lambda n: abs(value.strides[n]))
        stride = value.strides[loop]
        low, high = value.span(self._with_bound(loop, 1))
        if high - low >= abs(stride):  # The border runs across several loops, as a diagonal does.
            raise UndecidedError

        def differs(step: int) -> bool:
            return (low + step * stride < 0, high + step * stride < 0) != (low < 0, high < 0)

        raise self._cut(loop, bisect_left(range(self.bounds[loop]), True, key=differs))

    def divided(self, value: Access, divisor: int) -> tuple[Access, Access]:
        """Returns the quotient, rounded down, and the remainder."""
        if divisor <= 0:
            raise UndecidedError
        strides = value.within(self.bounds).strides
        rest = Access(value.offset % divisor, tuple(s if s % divisor else 0 for s in strides))
        low, high = rest.span(self.bounds)
        if low >= 0 and high < divisor:
            coarse = tuple(0 if s % divisor else s // divisor for s in strides)
            return Access(value.offset // divisor, coarse), rest
        periods = {n: divisor // gcd(divisor, strides[n]) for n in rest.moving()}
        loop = max(periods, key=lambda n: (self.bounds[n] > periods[n], abs(strides[n])))
        stride, period = strides[loop], periods[loop]
        room = divisor - 1 - rest.offset if stride > 0 else rest.offset
        first = room // abs(stride) + 1  # So many steps come before the first carry.
        misaligned = len(periods) == 1 and divisor % stride == 0 and first < period
        if self.bounds[loop] > period and not misaligned:
            raise self._split(loop, period)
        raise self._cut(loop, min(first, self.bounds[loop] - 1))

    def _with_bound(self, loop: int, bound: int) -> tuple[int, ...]:
        return (*self.bounds[:loop], bound, *self.bounds[loop + 1 :])

    def _cut(self, loop: int, at: int) -> UndecidedError:
        later = tuple(replace(d, offset=d.offset + at * d.strides[loop]) for d in self.dims)
        rest = Box(self._with_bound(loop, self.bounds[loop] - at), later)
        return UndecidedError(loop, (Box(self._with_bound(loop, at), self.dims), rest))

    def _split(self, loop: int, inner: int) -> UndecidedError:
        """Puts a loop of `inner` steps just inside `loop`, once no steps are left over."""
        outer, rest = divmod(self.bounds[loop], inner)
        if rest:
            return self._cut(loop, outer * inner)
        dims = (
            Access(d.offset, (*d.strides[:loop], inner * d.strides[loop], *d.strides[loop:]))
            for d in self.dims
        )
        bounds = (*self.bounds[:loop], outer, inner, *self.bounds[loop + 1 :])
        return UndecidedError(loop, (Box(bounds, tuple(dims)),))


def on_each_part(box: Box, read: Callable[[Box], Found], most: int) -> Iterator[tuple[Box, Found]]:
    """Cuts `box` for as long as `read` asks for that, into at most `most` parts, in order."""
    waiting, count = [box], 1
    while waiting:
        box = waiting.pop()
        try:
            found = read(box)
        except UndecidedError as undecided:
            count += len(undecided.parts) - 1
            if not undecided.parts or count > most:
                raise UndecidedError from None
            waiting += reversed(undecided.parts)
        else:
            yield box, found
