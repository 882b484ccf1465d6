"""ONNX Runtime's own operators for transformers, which its optimiser and model builder write."""

from collections.abc import Sequence

import numpy as np

from npu_compile.importers.lower import pointwise, reductions
from npu_compile.importers.lower.attention import (
    by_heads,
    in_sight,
    like,
    masked,
    mixed,
    rotated,
    scores_of,
    weights_of,
)
from npu_compile.importers.lower.indexing import OPERATORS as INDEXING
from npu_compile.importers.lower.moves import joined, padded, sliced
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Tensor, iota
from npu_compile.importers.network import Kind

PREFIX = "Microsoft"  # Some have the name of another operator of ONNX's.
Results = Sequence[Kind | None]


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return each(Scalar.__add__, x, bias) if bias else x


def _counting_from(first: Tensor, shape: Sequence[int]) -> Tensor:
    """The positions of each batch's new tokens."""
    return each(Scalar.__add__, first.along(0, 2), iota(shape, 1))


def _rotary_embedding(
    result: Kind,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
    is_packed_batching: int = 0,
) -> Tensor:
    if is_packed_batching or scale != 1:
        raise UnsupportedError("it has packed batches, or a scale")
    x = by_heads(x, num_heads or x.shape[2] // (2 * cos.shape[1]))
    if positions.rank < 2:
        positions = _counting_from(positions, (1, x.shape[2]))
    width = rotary_embedding_dim or x.shape[3]
    return like(result, rotated(x, cos, sin, positions, width, interleaved))


def _grouped_attention(
    results: Results,
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_keys: Tensor | None,
    past_values: Tensor | None,
    lasts: Tensor,
    _total: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
) -> tuple[Tensor | None, ...]:
    """`lasts` has the position of each batch's last token. The caches keep what lies past that."""
    if any(others) or smooth_softmax > 0:
        raise UnsupportedError("it has a smooth softmax, sinks or a quantised cache")
    if k is None or v is None:
        packed, end = by_heads(q, num_heads + 2 * kv_num_heads), num_heads + kv_num_heads
        parts = range(num_heads), range(num_heads, end), range(end, end + kv_num_heads)
        q, k, v = (sliced(packed, {1: part}) for part in parts)
    q, k, v = by_heads(q, num_heads), by_heads(k, kv_num_heads), by_heads(v, kv_num_heads)
    count = q.shape[2]
    first = each(
        lambda n: (n + (1 - count)).max(0) if count > 1 else n, lasts.reshaped([lasts.size])
    )
    if do_rotary and cos and sin:
        places = positions or _counting_from(first, (1, count))
        q, k = (rotated(x, cos, sin, places, 2 * cos.shape[1], rotary_interleaved) for x in (q, k))
    if past_keys and past_values:
        room = next((x.shape[2] for x in results[1:3] if x), past_keys.shape[2])
        k, v = (_written(*pair, first, room) for pair in ((past_keys, k), (past_values, v)))
    scores = scores_of(q, k, scale or None, softcap)
    if bias:
        scores = masked(scores, padded(bias, [0] * 4, [0, 0, 0, k.shape[2] - bias.shape[3]], 0))
    scores = in_sight(scores, first, max(local_window_size - 1, -1), 0)
    return mixed(results[0], weights_of(scores), v) if results[0] else None, k, v


def _written(cache: Tensor, new: Tensor, first: Tensor, room: int) -> Tensor:
    cache = padded(cache, [0] * 4, [0, 0, room - cache.shape[2], 0], 0)
    written = INDEXING["TensorScatter"](Kind(cache.shape, cache.dtype), cache, new, first)
    assert isinstance(written, Tensor)
    return written


def _attention(
    results: Results,
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    bias: Tensor | None = None,
    counted: Tensor | None = None,
    added: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = -10_000,
) -> tuple[Tensor | None, ...]:
    if (
        k is None
        or v is None
        or any(others)
        or (counted and counted.rank == 1 < counted.size / q.shape[0])
    ):
        raise UnsupportedError("it has packed operands, or a cache that it updates in place")
    if bias:
        ends = np.cumsum([0, q.shape[2], q.shape[2], bias.size - 2 * q.shape[2]]).tolist()
        parts = (sliced(bias, {0: range(*ends[n : n + 2])}) for n in range(3))
        q, k, v = (_plus(x, part if x.rank == 3 else None) for x, part in zip((q, k, v), parts))
    q, k, v = (by_heads(x, num_heads) for x in (q, k, v))
    if past_keys and past_values:
        k, v = joined([past_keys, k], 2), joined([past_values, v], 2)
    scores = scores_of(q, k, scale or None)
    scores = masked(scores, added) if added else scores
    if counted:
        if counted.rank == 1:  # These are the lengths.
            pair = iota(scores.shape, 3), counted.along(0, 4)
            counted = each(lambda key, length: key.compare("lt", length), *pair)
        else:
            counted = counted.reshaped([counted.shape[0], 1, *[1, *counted.shape[1:]][-2:]])
            counted = each(lambda x: x.compare("gt", 0), counted)
        low = Tensor.constant(mask_filter_value, scores.dtype)
        scores = masked(
            scores, each(lambda counts, low: counts.select(low.like(0), low), counted, low)
        )
    if unidirectional:
        scores = in_sight(scores, Tensor.constant(past_keys.shape[2] if past_keys else 0), -1, 0)
    return mixed(results[0], weights_of(scores), v) if results[0] else None, k, v


def _norm_of_a_sum(norm: str, has_offset: bool) -> Lowering:
    def lower(
        _: Results,
        x: Tensor,
        skip: Tensor,
        scale: Tensor,
        *more: Tensor | None,
        epsilon: float = 1e-12,
    ) -> tuple[Tensor | None, ...]:
        offset, bias = [*([] if has_offset else [None]), *more, None, None][:2]
        x = _plus(_plus(x, skip), bias)
        y = reductions.OPERATORS[norm](Kind(x.shape, x.dtype), x, scale, offset, epsilon=epsilon)
        assert isinstance(y, Tensor)
        return y, None, None, x

    return lower


def _biased(activation: str, **fixed: object) -> Lowering:
    lower = pointwise.OPERATORS[activation]
    return lambda result, x, bias=None, **given: lower(result, _plus(x, bias), **fixed | given)


WITH_EVERY_KIND: dict[str, Lowering] = {
    f"{PREFIX}GroupQueryAttention": _grouped_attention,
    f"{PREFIX}MultiHeadAttention": _attention,
    f"{PREFIX}SkipLayerNormalization": _norm_of_a_sum("LayerNormalization", True),
    f"{PREFIX}SkipSimplifiedLayerNormalization": _norm_of_a_sum("RMSNormalization", False),
}
OPERATORS: dict[str, Lowering] = {
    **WITH_EVERY_KIND,
    f"{PREFIX}RotaryEmbedding": _rotary_embedding,
    f"{PREFIX}BiasGelu": _biased("Gelu"),
    f"{PREFIX}FastGelu": _biased("Gelu", approximate="tanh"),
    f"{PREFIX}QuickGelu": _biased("Swish", alpha=1.702),
}
