"""Attention and rotary embeddings. Heads that share keys and values read them where they lie."""

from collections.abc import Sequence

import numpy as np

from npu_compile.importers.lower.moves import joined, padded, sliced
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.reductions import softmax
from npu_compile.importers.lower.scalars import Scalar, working_type
from npu_compile.importers.lower.tables import each, element
from npu_compile.importers.lower.tensors import Index, Read, Tensor, compute, elementwise, iota
from npu_compile.importers.network import Kind

_I32 = np.dtype(np.int32)
_SWAPPED = (0, 2, 1, 3)


def by_heads(x: Tensor, heads: int) -> Tensor:
    """Gives [batch, heads, positions, channels]. With three axes, the heads share the last."""
    if x.rank == 4:
        return x
    return x.reshaped([*x.shape[:2], heads, x.shape[2] // heads]).transposed(_SWAPPED)


def like(result: Kind, x: Tensor) -> Tensor:
    """This undoes `by_heads`."""
    return x if len(result.shape) == 4 else x.transposed(_SWAPPED).reshaped(result.shape)


def rotated(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None, width: int, interleaved: int
) -> Tensor:
    """Turns pairs of the first `width` channels, in one job and without moving a channel.

    A pair (a, b) becomes a * (cos, sin) + b * (-sin, cos). Both factors are windows on the three
    numbers (-sin, cos, sin), so one row of one table serves a position.
    """
    (batch, heads, length, channels), half = x.shape, width // 2
    within = -1 if interleaved else -2  # This axis steps from a pair's one channel to its other.
    cos, sin = (sliced(t, {t.rank - 1: range(half)}) for t in (cos, sin))
    shape = [*cos.shape[:-1], *([half, 1] if interleaved else [1, half])]
    table = joined([t.reshaped(shape) for t in (each(Scalar.__neg__, sin), cos, sin)], within)
    if positions:
        table = _rows(table.reshaped([table.shape[0], 3 * half]), positions)
        table = table.reshaped([*positions.shape, *([half, 3] if interleaved else [3, half])])
    b, h, s, outer, inner = ({loop: 1} for loop in range(5))
    pair: Index = {3: 2} if interleaved else inner
    reads: list[Read] = []
    for place, window in enumerate((range(1, 3), range(2))):
        start, length_read = (place, width - 1) if interleaved else (place * half, half)
        taken = range(start, start + length_read)
        reads.append((sliced(x, {3: taken}), [b, h, s, pair]))
        reads.append((sliced(table, {within % 4: window}), [b, s, outer, inner]))

    order = [*(axis for axis in x.order if axis < 3), 3, 4]
    pairs = [half, 2] if interleaved else [2, half]
    y = _merged(compute([batch, heads, length, *pairs], reads, _turned, order), 3)
    return joined([y, sliced(x, {3: range(width, channels)})], 3) if width < channels else y


def _turned(a: Scalar, first: Scalar, b: Scalar, second: Scalar) -> Scalar:
    real = working_type(a.dtype)
    return (a.to(real) * first + b.to(real) * second).to(a.dtype)


def _rotate_halves(_: Kind, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """As `rotated`, but each channel has a cosine and a sine. All layers share the two factors."""
    last, half = x.rank - 1, x.shape[-1] // 2
    sides = range(half), range(half, 2 * half)
    (cos_a, cos_b), (sin_a, sin_b) = (
        [sliced(t, {t.rank - 1: side}) for side in sides] for t in (cos, sin)
    )
    reads: list[Read] = []
    for side, parts in zip(sides, ([cos_a, sin_b], [each(Scalar.__neg__, sin_a), cos_b])):
        outer: list[Index] = [{axis: 1} for axis in range(last)]
        reads.append((sliced(x, {last: side}), [*outer, {last + 1: 1}]))
        reads.append((joined(parts, -1), [*outer[x.rank - cos.rank :], {last: half, last + 1: 1}]))
    order = [*(axis for axis in x.order if axis < last), last, last + 1]
    return _merged(compute([*x.shape[:-1], 2, half], reads, _turned, order), last)


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    """The DMA gathers them, and faults on an index that is out of range."""
    if table.is_constant and indices.is_constant:
        return Tensor.constant(table.array[indices.array])
    stored, shape = table.stored(), (*indices.shape, table.shape[1])
    places = indices.reshaped([*indices.shape, 1]), iota(shape, indices.rank)
    return elementwise(lambda *place: element(stored, table.dtype, *place), *places)


def _merged(x: Tensor, axis: int) -> Tensor:
    """Makes one axis of this and the next, which follow each other in memory too."""
    shape = [*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]]
    order = [n - (n > axis) for n in x.order if n != axis + 1]
    stored = x.transposed(x.order).reshaped([shape[n] for n in order])
    return Tensor.of(stored.data, x.dtype, order)


def _rotary_embedding(
    result: Kind,
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    rotary_embedding_dim: int = 0,
    num_heads: int = 0,
) -> Tensor:
    x = by_heads(x, num_heads)
    width = rotary_embedding_dim or x.shape[3]
    return like(result, rotated(x, cos, sin, positions, width, interleaved))


def _multiply_add(x: Scalar, y: Scalar, total: Scalar) -> Scalar:
    return total + total.like(x) * total.like(y)


def scores_of(q: Tensor, k: Tensor, scale: float | None, softcap: float = 0) -> Tensor:
    """Gives [batch, heads, queries, keys]."""
    (batch, heads, queries, channels), (_, groups, keys, _) = q.shape, k.shape
    b, g, _, s, t, d = ({loop: 1} for loop in range(6))
    reads: list[Read] = [(q, [b, {1: heads // groups, 2: 1}, s, d]), (k, [b, g, t, d])]
    zero = Tensor.constant(0, working_type(q.dtype))
    shape = batch, groups, heads // groups, queries, keys
    scores = _merged(compute(shape, reads, _multiply_add, None, [channels], zero), 1)
    factor = (channels**-0.5 if scale is None else scale) / (softcap or 1)
    scores = scores if factor == 1 else elementwise(lambda x: x * factor, scores)
    return elementwise(lambda x: x.math("tanh") * softcap, scores) if softcap else scores


def masked(scores: Tensor, mask: Tensor) -> Tensor:
    """A mask of booleans says which keys count, and one of floats is added."""
    if mask.dtype.kind == "b":
        return elementwise(lambda counts, x: counts.select(x, -np.inf), mask, scores)
    return elementwise(Scalar.__add__, scores, mask)


def in_sight(scores: Tensor, first: Tensor, behind: int, ahead: int) -> Tensor:
    """The first query is at key `first`. Each sees so many keys on either side, or -1 for all."""
    keys, queries = iota(scores.shape, 3), iota(scores.shape, 2)
    for relation, reach, sign in (("ge", behind, -1), ("le", ahead, 1)):
        if reach >= 0:
            edge = each(Scalar.__add__, queries, Tensor.constant(sign * reach, _I32))
            edge = each(Scalar.__add__, edge, first.to(_I32).along(0, 4))
            scores = masked(scores, _compared(keys, relation, edge))
    return scores


def _compared(a: Tensor, relation: str, b: Tensor) -> Tensor:
    return each(lambda a, b: a.compare(relation, b), a, b)


def mixed(result: Kind, weights: Tensor, v: Tensor) -> Tensor:
    """Each query's sum of the values. It is stored as the next product will read it."""
    (batch, heads, queries, keys), (_, groups, _, channels) = weights.shape, v.shape
    b, g, _, s, d, t = ({loop: 1} for loop in range(6))
    reads: list[Read] = [(weights, [b, {1: heads // groups, 2: 1}, s, t]), (v, [b, g, t, d])]
    shape, zero = (batch, groups, heads // groups, queries, channels), Tensor.constant(0)
    sums = compute(shape, reads, _multiply_add, [0, 3, 1, 2, 4], [keys], zero.to(weights.dtype))
    return like(result, _merged(sums, 1).to(result.dtype))


def weights_of(scores: Tensor) -> Tensor:
    """A query that sees no key gives zeros."""
    return softmax(Kind(scores.shape, scores.dtype), scores, safe=True)


def _attention(
    results: Sequence[Kind | None],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    scale: float | None = None,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    softcap: float = 0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor | None, ...]:
    q, k, v = by_heads(q, q_num_heads), by_heads(k, kv_num_heads), by_heads(v, kv_num_heads)
    first = Tensor.constant(past_keys.shape[2] if past_keys else 0, _I32)
    if past_keys and past_values:
        k, v = joined([past_keys, k], 2), joined([past_values, v], 2)
    scores = scores_of(q, k, scale, max(softcap, 0))
    if mask:
        missing = [0] * (mask.rank - 1) + [k.shape[2] - mask.shape[-1]]
        fill = False if mask.dtype.kind == "b" else -np.inf
        scores = masked(scores, padded(mask, [0] * mask.rank, missing, fill))
    if lengths:
        first = each(lambda length: length.to(_I32) - q.shape[2], lengths)
    scores = in_sight(scores, first, left_window_size, 0 if is_causal else right_window_size)
    if lengths and not is_causal:
        ends = lengths.to(_I32).along(0, 4)
        scores = masked(scores, _compared(iota(scores.shape, 3), "lt", ends))
    return mixed(results[0], weights_of(scores), v) if results[0] else None, k, v


OPERATORS: dict[str, Lowering] = {
    "RotaryEmbedding": _rotary_embedding,
    "RotateHalves": _rotate_halves,
    "Attention": _attention,
}
