"""Reductions, softmax and the normalisations. None computes in more than 32 bits unless asked."""

from collections.abc import Callable, Sequence
from math import isqrt, prod
from typing import Any

import numpy as np

from npu_compile.importers.lower.moves import Integers
from npu_compile.importers.lower.pointwise import Lowering, power
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, working_type
from npu_compile.importers.lower.tensors import (
    Body,
    Tensor,
    compute,
    elementwise,
    folded,
    integers,
)
from npu_compile.importers.network import Kind, float_limits, is_float

Axes = Sequence[int]
EPSILON = 1e-5
_FEW_ROWS = 2  # More rows hide each other's waits.
_SHORTEST_PART = 24


def extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if is_float(dtype):
        return -np.inf, np.inf
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def reduced(x: Tensor, axes: Axes, start: Tensor, body: Body, *others: Tensor) -> Tensor:
    """The axes stay, with size 1. `body` takes an element, the `others` and the accumulator."""
    inner = [axis for axis in x.order if axis in axes]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    indices = [{x.rank + inner.index(a) if a in axes else a: 1} for a in range(x.rank)]
    reads = [(each, indices) for each in (x, *others)]
    return compute(shape, reads, body, x.order, [x.shape[a] for a in inner], start)


def _in_parts(x: Tensor, axes: Axes, term: Body) -> Tensor:
    """Each addition waits for the last, so a few long rows are first summed to short ones."""
    length = x.shape[-1]
    width = max(n for n in range(1, isqrt(8 * length) + 1) if length % n == 0)
    if list(axes) != [x.rank - 1] or x.size > _FEW_ROWS * length or width < _SHORTEST_PART:
        return total(x, axes, term)
    parts = total(x.reshaped([x.size // length, length // width, width]), [1], term)
    return total(parts, [2]).reshaped([*x.shape[:-1], 1])


def total(x: Tensor, axes: Axes, term: Body = lambda x: x, start: float = 0) -> Tensor:
    first = Tensor.constant(start, working_type(x.dtype))
    return reduced(x, axes, first, lambda x, sum: sum + term(sum.like(x)))


def largest(x: Tensor, axes: Axes, start: Any = None) -> Tensor:
    first = Tensor.constant(extremes(x.dtype)[0] if start is None else start, x.dtype)
    return reduced(x, axes, first, lambda x, best: best.max(x))


def smallest(x: Tensor, axes: Axes, start: Any = None) -> Tensor:
    first = Tensor.constant(extremes(x.dtype)[1] if start is None else start, x.dtype)
    return reduced(x, axes, first, lambda x, best: best.min(x))


def _mean(x: Tensor, axes: Axes, term: Body = lambda x: x, in_parts: bool = False) -> Tensor:
    count = prod(x.shape[axis] for axis in axes)
    share: Body = (lambda n: n * (1 / count)) if is_float(x.dtype) else (lambda n: n / count)
    return elementwise(share, (_in_parts if in_parts else total)(x, axes, term))


def _variance(result: Kind, x: Tensor, *, axes: Axes | None, correction: float) -> Tensor:
    chosen = [axis % x.rank for axis in axes or range(x.rank)]
    share = np.divide(1, max(prod(x.shape[axis] for axis in chosen) - correction, 0))
    squares = total(_centred(x, chosen), chosen, Scalar.square)
    return elementwise(lambda n: (n * share).to(result.dtype), squares).reshaped(result.shape)


def _centred(x: Tensor, axes: Axes, in_parts: bool = False) -> Tensor:
    return elementwise(lambda x, mean: mean.like(x) - mean, x, _mean(x, axes, in_parts=in_parts))


def _product(x: Tensor, axes: Axes) -> Tensor:
    return reduced(x, axes, Tensor.constant(1, working_type(x.dtype)), lambda x, acc: acc * x)


def _apply(function: str, x: Tensor) -> Tensor:
    return elementwise(lambda x: x.math(function), x)


def _below_largest(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """Gives `x - top` and `top`, so that exponentials cannot overflow. `top` is never -inf."""
    top = largest(x, axes, float_limits(x.dtype).min)
    return elementwise(lambda x, top: x.to(working_type(x.dtype)) - top, x, top), top


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    def body(sum: Scalar, top: Scalar) -> Scalar:
        return top.compare("eq", np.inf).select(sum.like(top), sum.math("log") + top)

    shifted, top = _below_largest(x if is_float(x.dtype) else x.to(np.dtype(float)), axes)
    return elementwise(body, total(_apply("exp", shifted), axes), top)


def _reduction(compute: Callable[..., Tensor]) -> Lowering:
    def lower(
        result: Kind,
        x: Tensor,
        axes: Integers | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
        **more: bool,
    ) -> Tensor:
        chosen = [axis % x.rank for axis in integers(axes or [])]
        everything = [] if noop_with_empty_axes else list(range(x.rank))
        return compute(x, chosen or everything, **more).to(result.dtype).reshaped(result.shape)

    return lower


def _global(compute: Callable[[Tensor, Axes], Tensor]) -> Lowering:
    return lambda result, x: compute(x, range(2, x.rank)).to(result.dtype)


def _running(combine: Body, neutral: float) -> Lowering:
    """Each element is a reduction of its own, and a triangular table says which terms count."""

    def lower(
        result: Kind, x: Tensor, axis: Tensor | int = 0, *, exclusive: int = 0, reverse: int = 0
    ) -> Tensor:
        def body(counts: Scalar, x: Scalar, so_far: Scalar) -> Scalar:
            return combine(so_far, so_far.like(counts.select(x, neutral)))

        along = (axis.array.item() if isinstance(axis, Tensor) else axis) % x.rank
        counts = np.tri(x.shape[along], k=-exclusive, dtype=bool)
        table = Tensor.constant(counts.T if reverse else counts), [{along: 1}, {x.rank: 1}]
        terms = x, [{x.rank if n == along else n: 1} for n in range(x.rank)]
        start = Tensor.constant(neutral, working_type(x.dtype))
        return compute(x.shape, [table, terms], body, x.order, [len(counts)], start).to(
            result.dtype
        )

    return lower


def _log_add_exp(a: Scalar, b: Scalar) -> Scalar:
    top = a.max(b)
    is_infinite = top.math("absf").compare("eq", np.inf)
    return is_infinite.select(top, top + (a.min(b) - top).math("exp").math("log1p"))


def _softmax_axes(x: Tensor, axis: int, flattens: bool) -> Axes:
    """Before opset 13, softmax flattened all the axes from `axis` on."""
    return range(axis % x.rank, x.rank) if flattens else [axis % x.rank]


def softmax(
    result: Kind, x: Tensor, *, axis: int = -1, flattens: bool = False, safe: bool = False
) -> Tensor:
    """With `safe`, as in PyTorch's attention, a row that is all masked gives zeros."""
    axes = _softmax_axes(x, axis, flattens)
    powers = _apply("exp", _below_largest(x, axes)[0])
    sums = total(powers, axes, start=float(np.finfo(powers.dtype).tiny) if safe else 0)
    return elementwise(lambda power, sum: (power / sum).to(result.dtype), powers, sums)


def _log_softmax(result: Kind, x: Tensor, *, axis: int = -1, flattens: bool = False) -> Tensor:
    axes = _softmax_axes(x, axis, flattens)
    shifted, _ = _below_largest(x, axes)
    # The largest terms are 1 and summed apart, or they would swallow a log-probability near 0.
    ones = total(shifted, axes, lambda x: x.compare("eq", 0).select(x.like(1), 0), start=-1)
    rest = total(shifted, axes, lambda x: x.compare("ne", 0).select(x.math("exp"), 0))
    logs = elementwise(lambda ones, rest: (ones + rest).math("log1p"), ones, rest)
    return elementwise(lambda x, log: (x - log).to(result.dtype), shifted, logs)


def _unit_length(result: Kind, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    sums = total(x, [axis % x.rank], lambda x: power(x.math("absf"), p))
    lengths = elementwise(lambda sum: sum.compare("ne", 0).select(power(sum, 1 / p), 1), sums)
    return elementwise(lambda x, length: (length.like(x) / length).to(result.dtype), x, lengths)


def _unit_variance(
    x: Tensor, axes: Axes, epsilon: float, centre: bool = True, in_parts: bool = False
) -> Tensor:
    x = _centred(x, axes, in_parts) if centre else x
    inverse = elementwise(
        lambda mean: (mean + epsilon).math("rsqrt"), _mean(x, axes, Scalar.square, in_parts)
    )
    return elementwise(lambda x, inverse: inverse.like(x) * inverse, x, inverse)


def _affine(result: Kind, x: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    x = elementwise(Scalar.__mul__, x, scale) if scale else x
    return (elementwise(Scalar.__add__, x, bias) if bias else x).to(result.dtype)


def _last_axes_norm(centre: bool) -> Lowering:
    def lower(
        result: Kind,
        x: Tensor,
        scale: Tensor | None = None,
        bias: Tensor | None = None,
        *,
        axis: int = -1,
        epsilon: float = EPSILON,
        stash_type: int = 1,
        in_parts: bool = False,
    ) -> Tensor:
        unit = _unit_variance(x, range(axis % x.rank, x.rank), epsilon, centre, in_parts)
        return _affine(result, unit, scale, bias)

    return lower


def _group_norm(
    result: Kind,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    num_groups: int | None = None,
    epsilon: float = EPSILON,
    stash_type: int = 1,
) -> Tensor:
    batch, channels = x.shape[:2]
    groups = num_groups or channels
    grouped = x.reshaped([batch, groups, channels // groups, prod(x.shape[2:])])
    # Before opset 21, a group had one scale and one bias.
    scale, bias = (p and p.reshaped([groups, p.size // groups, 1]) for p in (scale, bias))
    return _affine(result, _unit_variance(grouped, [2, 3], epsilon), scale, bias).reshaped(x.shape)


def batch_norm_terms(
    parameters: Sequence[Tensor], epsilon: float = EPSILON
) -> tuple[Tensor, Tensor]:
    """Gives the factor and the offset with which BatchNorm is `x * factor + offset`."""
    scale, bias, mean, variance = parameters
    wide = np.dtype(float) if variance.is_constant else working_type(variance.dtype)
    spread = folded(lambda variance: variance + epsilon, variance.to(wide))
    root = Tensor.constant(np.sqrt(spread.array)) if spread.is_constant else _apply("sqrt", spread)
    factor = folded(lambda scale, root: scale / root, scale.to(wide), root)
    return factor, folded(lambda b, mean, f: b - mean * f, bias.to(wide), mean.to(wide), factor)


def _batch_norm(
    result: Kind,
    x: Tensor,
    *parameters: Tensor,
    epsilon: float = EPSILON,
    momentum: float = 0,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: int = 1,
) -> Tensor:
    if training_mode or not (spatial and is_test):
        raise UnsupportedError("it takes its statistics from the batch")
    wide, terms = working_type(x.dtype), batch_norm_terms(parameters, epsilon)
    factor, offset = (term.to(wide).along(1, x.rank) for term in terms)
    return _affine(result, x.to(wide), factor, offset)


OPERATORS: dict[str, Lowering] = {
    "ReduceSum": _reduction(total),
    "ReduceMean": _reduction(_mean),
    "ReduceMax": _reduction(largest),
    "ReduceMin": _reduction(smallest),
    "ReduceProd": _reduction(_product),
    "ReduceSumSquare": _reduction(lambda x, axes: total(x, axes, Scalar.square)),
    "ReduceL2": _reduction(lambda x, axes: _apply("sqrt", total(x, axes, Scalar.square))),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
    "ReduceVariance": _variance,
    "GlobalAveragePool": _global(_mean),
    "GlobalMaxPool": _global(largest),
    "CumSum": _running(Scalar.__add__, 0),
    "CumProd": _running(Scalar.__mul__, 1),
    "LogCumSumExp": _running(_log_add_exp, -np.inf),
    "Softmax": softmax,
    "LogSoftmax": _log_softmax,
    "LayerNormalization": _last_axes_norm(centre=True),
    "RMSNormalization": _last_axes_norm(centre=False),
    "LpNormalization": _unit_length,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "BatchNormalization": _batch_norm,
}
