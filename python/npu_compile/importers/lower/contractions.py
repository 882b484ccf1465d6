"""Matrix products and convolutions, on floats and on integers with zero points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npu_compile.importers.lower.moves import padded, taken
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import Scalar, working_type
from npu_compile.importers.lower.tensors import Body, Index, Read, Tensor, compute, folded
from npu_compile.importers.lower.windows import channels_last, slides, with_borders
from npu_compile.importers.network import Kind


@dataclass(frozen=True)
class Factor:
    """An operand of a product, whose value is `tensor - zero`."""

    tensor: Tensor
    zero: int = 0


def matrix_product(a: Factor, b: Factor, start: Tensor, order: Sequence[int] = ()) -> Tensor:
    """The operands are stacks of matrices, which broadcast. The sums have the type of `start`.

    With an `order` for the result, the operands are read as they lie. An array of bytes does that
    at full rate, whichever axis of a matrix is contiguous.
    """
    x, y = (
        each if order and each.order[-1] >= each.rank - 2 else each.laid_out()
        for each in (a.tensor, b.tensor)
    )
    shape = (*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1])
    m, n, k = range(len(shape) - 2, len(shape) + 1)

    def indices(operand: Tensor, *last: int) -> list[Index]:
        return [{loop: 1} for loop in (*range(len(shape) - operand.rank, m), *last)]

    reads = [(x, indices(x, m, k)), (y, indices(y, k, n))]
    return compute(shape, reads, _multiply_add(a, b), order or None, x.shape[-1:], start)


def convolution(
    shape: Sequence[int], a: Factor, b: Factor, start: Tensor, *, group: int = 1, **geometry: Any
) -> Tensor:
    """`start` has one value, or one for each filter. The result has its channels last."""
    x, w = a.tensor, b.tensor
    geometry["kernel_shape"] = w.shape[2:]
    window = slides(shape, x.shape, **geometry)
    x = with_borders(x.laid_out(channels_last(x.rank)), window, a.zero)
    # The loops: the batch, the positions, the group and its filters; the taps and the channels.
    filters, channels = w.shape[0] // group, w.shape[1]
    g, f, first_tap = range(len(window) + 1, len(window) + 4)
    c, taps = first_tap + len(window), range(first_tap, first_tap + len(window))
    places = [s.index(1 + axis, taps[axis]) for axis, s in enumerate(window)]
    reads: list[Read] = [
        (x, [{0: 1}, {g: channels, c: 1}, *places]),
        (w.reshaped([group, filters, *w.shape[1:]]), [{loop: 1} for loop in (g, f, c, *taps)]),
    ]
    start = start.reshaped([group, filters] if start.size > 1 else [])
    bounds, inner = [shape[0], *shape[2:], group, filters], [*w.shape[2:], channels]
    sums = compute(bounds, reads, _multiply_add(a, b), None, inner, start)
    order = channels_last(len(shape))
    return Tensor.of(sums.reshaped([shape[axis] for axis in order]).data, sums.dtype, order)


def transposed_convolution(
    shape: Sequence[int],
    a: Factor,
    b: Factor,
    start: Tensor,
    *,
    group: int = 1,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    kernel_shape: Sequence[int] | None = None,
) -> Tensor:
    """It spreads the input out with zeros, and convolves that with the mirrored weights."""
    sizes, taps = np.array(a.tensor.shape[2:]), np.array(b.tensor.shape[2:])
    steps, gaps = (np.array(given or [1] * len(sizes)) for given in (strides, dilations))
    reach, cut = (taps - 1) * gaps, np.array(pads or [0] * len(sizes))[: len(sizes)]
    if output_shape or auto_pad.startswith("SAME"):
        whole = (sizes - 1) * steps + reach + 1 + np.array(output_padding or 0)
        cut = (np.maximum(whole - shape[2:], 0) + (auto_pad != "SAME_UPPER")) // 2
    before, after = reach - cut, shape[2:] + cut - sizes * steps
    x = _spread(a, steps.tolist())
    x = padded(x, [0, 0, *before.tolist()], [0, 0, *after.tolist()], a.zero)
    factors = Factor(x, a.zero), Factor(_mirrored(b.tensor, group), b.zero)
    return convolution(shape, *factors, start, group=group, dilations=dilations)


def as_matrices(a: Tensor, b: Tensor, flip_a: int = 0, flip_b: int = 0) -> tuple[Tensor, Tensor]:
    """A vector stands for one row of `a`, or for one column of `b`."""

    def matrices(x: Tensor, axis: int, flip: int) -> Tensor:
        if x.rank == 1:
            return x.along(axis, 2)
        return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2]) if flip else x

    return matrices(a, 1, flip_a), matrices(b, 0, flip_b)


def _multiply_add(a: Factor, b: Factor) -> Body:
    def body(x: Scalar, y: Scalar, sum: Scalar) -> Scalar:
        x, y = (sum.like(v) - f.zero if f.zero else sum.like(v) for v, f in ((x, a), (y, b)))
        return sum + x * y

    return body


def _first_values(result: Kind, bias: Tensor | None) -> Tensor:
    return (bias or Tensor.constant(0)).to(working_type(result.dtype))


def _gemm(
    result: Kind,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> Tensor:
    a, b = as_matrices(a, b, transA, transB)
    start = _first_values(result, _scaled(c, beta) if c and beta else None)
    sums = matrix_product(Factor(a), Factor(_scaled(b, alpha)), start)
    return sums.to(result.dtype).reshaped(result.shape)


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else folded(lambda x: x * factor, x.to(working_type(x.dtype)))


def _on_floats(convolve: Callable[..., Tensor]) -> Lowering:
    def lower(result: Kind, x: Tensor, w: Tensor, b: Tensor | None = None, **more: Any) -> Tensor:
        start = _first_values(result, b)
        return convolve(result.shape, Factor(x), Factor(w), start, **more).to(result.dtype)

    return lower


def _spread(a: Factor, steps: Sequence[int]) -> Tensor:
    """Puts `step - 1` zeros behind each element."""
    x, order = a.tensor, channels_last(a.tensor.rank)
    batch, channels, *sizes = x.shape
    apart = x.transposed(order).reshaped([batch, *(n for s in sizes for n in (s, 1)), channels])
    zeros = [0, *(n for step in steps for n in (0, step - 1)), 0]
    spread = padded(apart, [0] * len(zeros), zeros, a.zero)
    wide = [batch, *(size * step for size, step in zip(sizes, steps)), channels]
    return Tensor.of(spread.reshaped(wide).stored(), x.dtype, order)


def _mirrored(w: Tensor, group: int) -> Tensor:
    inputs, filters, *taps = w.shape
    for axis, size in enumerate(taps, 2):
        w = taken(w, axis, range(size)[::-1])
    grouped = w.reshaped([group, inputs // group, filters, *taps])
    swapped = grouped.transposed([0, 2, 1, *range(3, grouped.rank)])
    return swapped.reshaped([group * filters, inputs // group, *taps])


OPERATORS: dict[str, Lowering] = {
    "MatMul": _gemm,
    "Gemm": _gemm,
    "Conv": _on_floats(convolution),
    "ConvTranspose": _on_floats(transposed_convolution),
}
