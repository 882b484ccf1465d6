"""Sliding windows, and the pools that reduce them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.bands import Band, largest_within, weighted_sum
from npu_compile.importers.lower.moves import padded
from npu_compile.importers.lower.pointwise import Lowering, power
from npu_compile.importers.lower.reductions import extremes
from npu_compile.importers.lower.scalars import working_type
from npu_compile.importers.lower.tensors import Body, Index, Tensor, compute, elementwise
from npu_compile.importers.network import Kind


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int  # The input has so many elements.
    steps: int  # The result has so many elements.
    taps: int
    stride: int
    dilation: int
    before: int  # The model declares this padding.
    after: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input."""
        reach = (self.steps - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return reach - self.before - self.size

    def index(self, step_loop: int, tap_loop: int) -> Index:
        return {step_loop: self.stride, tap_loop: self.dilation}

    def counts(self, with_padding: bool) -> Array:
        """How many elements each window holds."""
        starts = np.arange(self.steps)[:, None] * self.stride - self.before
        places = starts + np.arange(self.taps) * self.dilation
        low, high = (-self.before, self.size + self.after) if with_padding else (0, self.size)
        return np.asarray(((low <= places) & (places < high)).sum(axis=1))


def slides(
    result: Sequence[int],
    x: Sequence[int],
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,  # The result's shape already reflects this.
) -> list[Slide]:
    found = []
    for axis, taps in enumerate(kernel_shape):
        stride, dilation = (given[axis] if given else 1 for given in (strides, dilations))
        geometry = x[2 + axis], result[2 + axis], taps, stride, dilation
        before, after = pads[axis :: len(kernel_shape)] if pads else (0, 0)
        if auto_pad.startswith("SAME"):
            both = max(Slide(*geometry, 0, 0).overhang, 0)
            before = (both + (auto_pad == "SAME_LOWER")) // 2
            after = both - before
        found.append(Slide(*geometry, before, after))
    return found


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def with_borders(x: Tensor, window: Sequence[Slide], fill: Any) -> Tensor:
    before, after = [s.before for s in window], [max(s.overhang, 0) for s in window]
    return padded(x, [0, 0, *before], [0, 0, *after], fill)


def _pooled(x: Tensor, window: Sequence[Slide], start: Tensor, body: Body) -> Tensor:
    """Large windows that overlap take far fewer steps one axis at a time."""

    def along(x: Tensor, part: Sequence[Slide]) -> Tensor:
        indices = [{0: 1}, {1: 1}, *(s.index(2 + n, x.rank + n) for n, s in enumerate(part))]
        read = with_borders(x, part, start.array.item()), indices
        shape = [*x.shape[:2], *(s.steps for s in part)]
        return compute(shape, [read], body, x.order, [s.taps for s in part], start)

    def work(part: Sequence[Slide]) -> int:
        return prod(s.steps * s.taps for s in part)

    done, waiting = [_still(s.steps) for s in window], [_still(s.size) for s in window]
    apart = [[*done[:n], s, *waiting[n + 1 :]] for n, s in enumerate(window)]
    return reduce(along, apart if 2 * sum(map(work, apart)) < work(window) else [window], x)


def _still(size: int) -> Slide:
    return Slide(size, size, 1, 1, 1, 0, 0)


def _max_pool(result: Kind, x: Tensor, *, storage_order: int = 0, **geometry: Any) -> Tensor:
    lowest = Tensor.constant(extremes(x.dtype)[0], x.dtype)
    window = slides(result.shape, x.shape, **geometry)
    return _pooled(x, window, lowest, lambda x, best: best.max(x))


def _average_pool(
    result: Kind, x: Tensor, *, count_include_pad: int = 0, **geometry: Any
) -> Tensor:
    window, wide = slides(result.shape, x.shape, **geometry), working_type(x.dtype)
    sums = _pooled(x, window, Tensor.constant(0, wide), lambda x, sum: sum + x)
    counts = reduce(np.multiply.outer, [s.counts(bool(count_include_pad)) for s in window])
    shares = Tensor.constant(1 / (counts if np.ptp(counts) else counts.max()), wide)
    return elementwise(lambda sum, share: (sum * share).to(result.dtype), sums, shares)


def _adaptive(reduce_band: Callable[[Tensor, int, Band], Tensor]) -> Lowering:
    """PyTorch's adaptive pools: when 5 elements become 3, the windows are 0:2, 1:4 and 3:5."""

    def lower(result: Kind, x: Tensor) -> Tensor:
        for axis, (old, new) in enumerate(zip(x.shape, result.shape)):
            if old != new:
                steps = np.arange(new)[:, None]
                starts, ends = steps * old // new, -(-(steps + 1) * old // new)
                places = starts + np.arange((ends - starts).max())
                x = reduce_band(x, axis, Band(places, (places < ends) / (ends - starts)))
        return x.to(result.dtype)

    return lower


def _lp_pool(result: Kind, x: Tensor, *, p: float = 2, **geometry: Any) -> Tensor:
    wide = working_type(x.dtype)
    terms = elementwise(lambda x: power(x.to(wide).math("absf"), p), x)
    window = slides(result.shape, x.shape, **geometry)
    sums = _pooled(terms, window, Tensor.constant(0, wide), lambda x, sum: sum + x)
    return elementwise(lambda sum: power(sum, 1 / p).to(result.dtype), sums)


def _local_response(
    result: Kind, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Tensor:
    """The window of LRN slides along the channels."""
    wide, others = working_type(x.dtype), [0] * (x.rank - 2)
    squares = elementwise(lambda x: power(x.to(wide), 2), x)
    squares = padded(squares, [0, (size - 1) // 2, *others], [0, size // 2, *others], 0)
    read = squares, [{axis: 1, x.rank: int(axis == 1)} for axis in range(x.rank)]
    sums = compute(x.shape, [read], lambda x, n: n + x, x.order, [size], Tensor.constant(0, wide))
    factors = elementwise(lambda sum: power(sum * (alpha / size) + bias, -beta), sums)
    return elementwise(lambda x, factor: (factor * x).to(result.dtype), x, factors)


OPERATORS: dict[str, Lowering] = {
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "AdaptiveAveragePool": _adaptive(weighted_sum),
    "AdaptiveMaxPool": _adaptive(largest_within),
    "LpPool": _lp_pool,
    "LRN": _local_response,
}
