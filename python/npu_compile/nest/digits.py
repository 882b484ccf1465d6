"""One axis of a tensor, told by the elements' flat places, so that a reshape keeps it."""

from collections.abc import Sequence
from typing import NamedTuple

from npu_compile.nest.access import Access


class Digit(NamedTuple):
    """The element at the flat place `p` has the index `p // stride % extent`."""

    stride: int
    extent: int

    def loop_in(self, access: Access, bounds: Sequence[int]) -> int | None:
        """The loop whose step is this index of each element that the access touches."""
        steps = zip(access.within(bounds).strides, bounds, strict=True)
        loop = next((n for n, step in enumerate(steps) if step == self), None)
        if loop is None:
            return None
        period = self.stride * self.extent
        finer = [0 if n == loop else stride % period for n, stride in enumerate(access.strides)]
        _, reach = Access(access.offset % period, tuple(finer)).span(bounds)
        return loop if reach < self.stride else None

    @staticmethod
    def of(access: Access, bounds: Sequence[int], loop: int) -> "Digit | None":
        """The index that follows the loop, if there is one."""
        digit = Digit(access.strides[loop], bounds[loop])
        return digit if digit.stride > 0 and digit.loop_in(access, bounds) == loop else None
