"""Attention, in several of its forms."""

import numpy as np
import triton
import triton.language as tl

from triton_kernels.cases import blank, case, integers, normal


@triton.jit
def visit(
    total,
    weight,
    peak,
    q,
    k,
    v,
    i,
    low,
    high,
    scale,
    D: tl.constexpr,
    B: tl.constexpr,
    MASKED: tl.constexpr,
):
    d = tl.arange(0, D)
    for first in tl.range(low, high, B):
        j = tl.multiple_of(first, B) + tl.arange(0, B)
        scores = tl.dot(q, tl.load(k + j[None, :] * D + d[:, None]))
        if MASKED:
            scores = scores * scale + tl.where(i[:, None] >= j[None, :], 0, -1.0e6)
            new = tl.maximum(peak, tl.max(scores, 1))
            scores -= new[:, None]
        else:
            new = tl.maximum(peak, tl.max(scores, 1) * scale)
            scores = scores * scale - new[:, None]
        p, fade = tl.math.exp2(scores), tl.math.exp2(peak - new)
        weight = weight * fade + tl.sum(p, 1)
        total = tl.dot(
            p.to(q.dtype), tl.load(v + j[:, None] * D + d[None, :]), total * fade[:, None]
        )
        peak = new
    return total, weight, peak


@triton.jit
def two_stages(q, k, v, out, sums, length, group, scale, D: tl.constexpr, B: tl.constexpr):
    head, start = tl.program_id(1), tl.program_id(0) * B
    i, d = start + tl.arange(0, B), tl.arange(0, D)
    at = (head * length + i[:, None]) * D + d[None, :]
    k, v = k + head // group * length * D, v + head // group * length * D
    total, weight = tl.zeros((B, D), tl.float32), tl.zeros((B,), tl.float32) + 1.0
    peak, rows = tl.zeros((B,), tl.float32) - float("inf"), tl.load(q + at)
    total, weight, peak = visit(total, weight, peak, rows, k, v, i, 0, start, scale, D, B, False)
    total, weight, peak = visit(
        total, weight, peak, rows, k, v, i, start, start + B, scale, D, B, True
    )
    tl.store(sums + head * length + i, peak + tl.math.log2(weight))
    tl.store(out + at, (total / weight[:, None]).to(out.dtype.element_ty))


arrays = [normal(heads, 12, 8, dtype=np.float16) for heads in (4, 2, 2, 4)]
case("causal_in_two_stages", two_stages, (3, 4), *arrays, blank(4, 12), 12, 2, 0.5, 8, 4)


@triton.jit
def normalising(q, k, v, out, length, D: tl.constexpr, B: tl.constexpr):
    i, d = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, D)[None, :]
    rows = tl.load(q + i * D + d, i < length, 0.0)
    peak, weight = tl.full((B,), float("-inf"), tl.float32), tl.zeros((B,), tl.float32)
    total = tl.zeros((B, D), tl.float32)
    for first in range(0, length, B):
        j = first + tl.arange(0, B)
        scores = tl.dot(rows, tl.load(k + j[:, None] * D + d, j[:, None] < length, 0.0).T)
        scores = tl.where(j[None, :] < length, scores, float("-inf"))
        new = tl.maximum(tl.max(scores, 1), peak)
        kept, p = weight * tl.exp(peak - new), tl.exp(scores - new[:, None])
        weight, peak = kept + tl.sum(p, 1), new
        total *= (kept / weight)[:, None]
        total += tl.dot(
            p / weight[:, None], tl.load(v + j[:, None] * D + d, j[:, None] < length, 0.0)
        )
    tl.store(out + i * D + d, total, i < length)


case(
    "normalised_in_each_step",
    normalising,
    (4,),
    *(normal(14, 8) for _ in range(4)),
    14,
    8,
    4,
    loops=True,
)


@triton.jit
def paged(q, k, v, out, pages, lengths, most, D: tl.constexpr, PAGE: tl.constexpr):
    row, d, j = tl.program_id(0), tl.arange(0, D), tl.arange(0, PAGE)
    query, length = tl.load(q + row * D + d), tl.load(lengths + row)
    peak, weight, total = float("-inf"), 0.0, tl.zeros((D,), tl.float32)
    for n in range(tl.cdiv(length, PAGE)):
        at = (tl.load(pages + row * most + n) * PAGE + j[:, None]) * D + d[None, :]
        live = n * PAGE + j < length
        scores = tl.where(
            live, tl.sum(tl.load(k + at, live[:, None], 0.0) * query, 1), float("-inf")
        )
        new = tl.maximum(peak, tl.max(scores))
        p, fade = tl.exp(scores - new), tl.exp(peak - new)
        weight, peak = weight * fade + tl.sum(p), new
        total = total * fade + tl.sum(p[:, None] * tl.load(v + at, live[:, None], 0.0), 0)
    tl.store(out + row * D + d, total / weight)


lengths = np.array([5, 12], np.int32)
caches = normal(6, 4, 8), normal(6, 4, 8)
case("paged", paged, (2,), normal(2, 8), *caches, blank(2, 8), integers(6, 2, 3), lengths, 3, 8, 4,
     warning="length of this loop")  # fmt: skip


@triton.jit
def recurrent(x, decay, out, steps, width, BLOCK: tl.constexpr):
    col = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    state, rate = tl.zeros((BLOCK,), tl.float32), tl.sigmoid(tl.load(decay + col, col < width))
    x, out = x + (steps - 1) * width + col, out + (steps - 1) * width + col
    for _ in range(steps):
        state = state * rate + tl.load(x, col < width)
        tl.store(out, state, col < width)
        x -= width
        out -= width


case("recurrence", recurrent, (2,), normal(9, 12), normal(12), blank(9, 12), 9, 12, 8, loops=True)
