"""Softmax and the normalisations, from integers of 32 bits to bytes.

Each row's statistics are few beside its elements, so they take many small steps. No body has more
than one product, and the only table is the same for every softmax.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.fixed import fixed_point
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.reductions import largest, reduced
from npu_compile.importers.lower.rescale import (
    I32,
    I64,
    left,
    rescaled,
    right,
    rounded_once,
    saturated,
)
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import element
from npu_compile.importers.lower.tensors import Tensor, elementwise
from npu_compile.importers.network import Kind

SCORE_UNIT = math.log(2) / 256  # So many steps of a score double its exponential.
LARGEST_SCORE = 2**27  # This is in steps, before any mask.
HIDDEN = -(2**29)  # A mask adds these steps to a score that must not count,
LARGEST_MASK = 2**14  # which it does for any real number below minus this.
LARGEST_TERM = 2**29  # A normalisation takes no larger integers.
_FRACTION = 20  # Its gains and offsets have so many bits below a step of the result.
_ZERO = Tensor.constant(0, I32)


def _leading_zeros(x: Scalar) -> Scalar:
    return x.apply(None, "math.ctlz")


def _product(a: Scalar, b: Scalar, shift: Scalar | int) -> Scalar:
    return right(a.to(I64) * b, shift).to(I32)


def _polynomial(t: Tensor, function: Callable[[Array], Array], reach: float, degree: int) -> Tensor:
    """Approximates `function(t / 2**30)` for arguments within `reach` of 0, by Horner's rule."""
    fit = Chebyshev.interpolate(function, degree, [-reach, reach]).convert(kind=Polynomial)
    value, *others = (Tensor.constant(round(each), I32) for each in fit.coef[::-1])
    for other in others:
        value = elementwise(lambda t, value, c: _product(t, value, 30) + c, t, value, other)
    return value


def _mask(result: Kind, x: Tensor) -> Tensor:
    """Floats become steps of a score, from their bits alone."""
    top = 126 + LARGEST_MASK.bit_length()
    fixed = elementwise(lambda x: fixed_point(x, top), x)
    steps = rescaled(fixed, 2.0 ** (top - 150) / SCORE_UNIT, I32)
    least = Tensor.constant(round(-LARGEST_MASK / SCORE_UNIT) + 2, I32)
    return elementwise(lambda x, least: x.compare("gt", least).select(x, HIDDEN), steps, least)


def _softmax(
    result: Kind, x: Tensor, *, axis: int, safe: bool, scale: float, zero: int, scores: str = ""
) -> Tensor:
    """With `safe`, a row that is all hidden gives zeros. `scores` is only for the check.

    A score that is `gap` steps below the largest has the power `2**(-gap / 256)`. The low byte of
    the gap is looked up, and the rest is a shift.
    """
    axes, spare = [axis], max((x.shape[axis] - 1).bit_length(), 1)
    one = 2 ** (30 - spare)
    table = Tensor.constant(np.rint(one * np.exp2(-np.arange(256) / 256)), I32).stored()

    def parts(score: Scalar, top: Scalar) -> tuple[Scalar, Scalar]:
        gap = top - score
        return element(table, I32, gap & gap.like(255)), right(gap, 8).min(31)

    def add(score: Scalar, top: Scalar, sum: Scalar) -> Scalar:
        return sum + right(*parts(score, top))

    tops = largest(x, axes, HIDDEN // 2 if safe else None)
    sums = reduced(x, axes, _ZERO, add, tops)
    # A sum is 1.5 + t, times a power of two. Its inverse is stored with `shift` more bits.
    fraction, exponent = math.frexp(1 / scale)
    t = elementwise(lambda sum: left(sum, _leading_zeros(sum) - 1) - 3 * 2**29, sums)
    inverses = _polynomial(t, lambda t: 2**30 * fraction / (1.5 + t), 0.5, 4)
    inverses = elementwise(
        lambda inverse, sum: right(inverse, (-_leading_zeros(sum) + spare + 1).max(0)),
        inverses,
        sums,
    )
    shift = 60 - spare - exponent

    def share(score: Scalar, top: Scalar, inverse: Scalar) -> Scalar:
        power, halvings = parts(score, top)
        steps = rounded_once(power, inverse, (halvings + shift).min(62))
        return saturated(steps, result.dtype, zero)

    return elementwise(share, x, tops, inverses)


def _unit_length(x: Tensor, axes: Sequence[int], epsilon: float, centre: bool) -> Tensor:
    """Each row, less its mean if `centre`, scaled to the length 2**16.5.

    No scale suits all rows, since a model's sums are far below what they could be. So each row's
    squares are shifted by as much as its largest element needs.
    """
    count = math.prod(x.shape[axis] for axis in axes)
    spare = 2 * math.ceil(math.log(count, 4))
    means = []
    if centre:
        lost = max((count - 1).bit_length() - 1, 1)
        sums = reduced(x, axes, _ZERO, lambda x, sum: sum + right(x + 2 ** (lost - 1), lost))
        means = [rescaled(sums, 2**lost / count, I32)]

    def centred(body: Callable[..., Scalar]) -> Callable[..., Scalar]:
        return (lambda x, mean, *others: body(x - mean, *others)) if centre else body

    least = max(math.ceil(math.sqrt(epsilon)), 2 ** (15 - spare // 2))
    farthest = centred(lambda d, most: most.max(d.apply(None, "math.absi")))
    reaches = reduced(x, axes, Tensor.constant(least, I32), farthest, *means)
    shifts = elementwise(lambda reach: left(-_leading_zeros(reach) + 17 + spare // 2, 1), reaches)
    least_shift = 2 * least.bit_length() + spare - 30
    start = round(count * epsilon / 2**least_shift)
    add_square = centred(lambda d, shift, sum: sum + rounded_once(d, d, shift))
    squares = reduced(x, axes, _ZERO, add_square, *means, shifts)
    squares = elementwise(
        lambda sum, shift, start: (sum + right(start, (shift - least_shift).min(31))).max(1),
        squares,
        shifts,
        Tensor.constant(start, I32),
    )
    # Those are 1.25 + t, times a power of four.
    gaps = elementwise(lambda sum: (_leading_zeros(sum) - 1) & sum.like(30), squares)
    t = elementwise(lambda sum, gap: left(sum, gap) - 5 * 2**28, squares, gaps)
    roots = _polynomial(t, lambda t: 2**30 / np.sqrt(2.5 + 2 * t), 0.75, 6)
    shifts = elementwise(lambda shift, gap: right(shift - gap, 1) + 28, shifts, gaps)
    return elementwise(centred(_product), x, *means, roots, shifts)


def _normalise(
    result: Kind,
    x: Tensor,
    gains: Tensor,
    offsets: Tensor,
    *,
    axis: int,
    epsilon: float,
    centre: bool,
) -> Tensor:
    """`epsilon` is in squared steps of `x`. The gains and offsets are in steps of the result.

    A gain is for a row of length 1, and an offset includes the zero point.
    """
    unit = _unit_length(x, range(axis, x.rank), epsilon, centre)
    row = x.shape[axis:]
    factors = np.broadcast_to(np.rint(gains.array * 2 ** (_FRACTION - 16.5)), row)
    addends = np.broadcast_to(np.rint((offsets.array + 0.5) * 2**_FRACTION), row)

    def body(x: Scalar, factor: Scalar, addend: Scalar) -> Scalar:
        return saturated(right(x.to(I64) * factor + addend, _FRACTION).to(I32), result.dtype)

    return elementwise(body, unit, Tensor.constant(factors, I32), Tensor.constant(addends, I32))


OPERATORS: dict[str, Lowering] = {
    "ScoresFromFloat": _mask,
    "QLinearSoftmaxOfSums": _softmax,
    "QLinearNormOfSums": _normalise,
}
