"""Elementwise kernels, and those that reduce or scan rows."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.libdevice import rsqrt

from triton_kernels.cases import blank, case, integers, normal


@triton.heuristics({"EVEN": lambda a: a["x"].numel() % a["BLOCK"] == 0})
@triton.jit
def scale(x, out, n, factor, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i) if EVEN else tl.load(x + i, mask=i < n)
    tl.store(out + i, v * v + factor, mask=i < n)


case("scale", scale, (4,), normal(100), blank(100), 100, 0.5, 32)
bf16 = ml_dtypes.bfloat16
case("bf16", scale, (2,), normal(64, dtype=bf16), blank(64, dtype=bf16), 64, 0.5, 32)
case("many_elements", scale, (9,), normal(9000), blank(9000), 9000, 0.5, 1024)
case("part_of_the_output", scale, (4,), normal(100), normal(120), 100, 0.5, 32)


@triton.jit
def persistent_softmax(x, out, stride, rows, width, BLOCK: tl.constexpr):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        col = tl.arange(0, BLOCK)
        v = tl.load(x + row * stride + col, mask=col < width, other=-float("inf"))
        e = tl.exp(v - v.max(0))
        tl.store(out + row * stride + col, e / e.sum(0), mask=col < width)


case("persistent_softmax", persistent_softmax, (3,), normal(11, 20), blank(11, 20), 20, 11, 20, 32)


@triton.jit
def rms_norm(x, residual, weight, width, eps, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * width + tl.arange(0, BLOCK)
    live = tl.arange(0, BLOCK) < width
    v = tl.load(x + at, live, 0).to(tl.float32) + tl.load(residual + at, live, 0)
    tl.store(residual + at, v, live)
    v *= rsqrt(tl.sum(v * v) / width + eps)
    tl.store(x + at, v * tl.load(weight + tl.arange(0, BLOCK), live), live)


halves = [normal(*shape, dtype=np.float16) for shape in ((6, 24), (6, 24), (24,))]
case("rms_norm_in_place", rms_norm, (6,), *halves, 24, 1e-6, 32)


@triton.jit
def cross_entropy(logits, labels, losses, classes, ignored, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    label = tl.load(labels + row)
    if label == ignored:
        tl.store(losses + row, 0.0)
        return
    peak, total = float("-inf"), 0.0
    for first in range(0, classes, BLOCK):
        col = first + tl.arange(0, BLOCK)
        v = tl.load(logits + row * classes + col, mask=col < classes, other=float("-inf"))
        new = tl.maximum(peak, tl.max(v))
        total = total * tl.exp(peak - new) + tl.sum(tl.exp(v - new))
        peak = new
    tl.store(losses + row, peak + tl.log(total) - tl.load(logits + row * classes + label))


labels = np.array([3, -100, 39, 0, 7], np.int64)
case(
    "cross_entropy",
    cross_entropy,
    (5,),
    normal(5, 40),
    labels,
    blank(5),
    40,
    -100,
    16,
)


@triton.jit
def merge_moments(mean_a, m2_a, n_a, mean_b, m2_b, n_b):
    n = n_a + n_b
    share = tl.where(n == 0, 0, n_b / n)
    gap = mean_b - mean_a
    return mean_a + gap * share, m2_a + m2_b + gap * gap * n_a * share, n


@triton.jit
def welford(x, means, variances, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    mean, m2, n = (
        tl.zeros((ROWS, BLOCK), tl.float32),
        tl.zeros((ROWS, BLOCK), tl.float32),
        tl.zeros((ROWS, BLOCK), tl.float32),
    )
    for first in range(0, width, BLOCK):
        col = first + tl.arange(0, BLOCK)[None, :]
        v = tl.load(x + row[:, None] * width + col, col < width, 0.0)
        mean, m2, n = merge_moments(mean, m2, n, v, 0.0, (col < width).to(tl.float32))
    mean, m2, n = tl.reduce((mean, m2, n), 1, merge_moments)
    tl.store(means + row, mean)
    tl.store(variances + row, m2 / n)


case("welford", welford, (2,), normal(4, 10), blank(4), blank(4), 10, 2, 4)


@triton.jit
def quantise(x, q, scales, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, i < n, 0.0)
    step = tl.maximum(tl.max(tl.abs(v)), 1e-8) / 127
    tl.store(scales + tl.program_id(0), step)
    tl.store(q + i, tl.clamp(libdevice.rint(v / step), -127, 127).to(tl.int8), i < n)


case("quantise_blocks", quantise, (4,), normal(100), blank(100, dtype=np.int8), blank(4), 100, 32)


@triton.jit
def dropout(x, out, kept, n, p, seed, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    keep = tl.rand(seed, i) > p
    tl.store(out + i, tl.where(keep, tl.load(x + i, i < n) / (1 - p), 0.0), i < n)
    tl.store(kept + i, keep, i < n)


case("dropout", dropout, (2,), normal(50), blank(50), blank(50, dtype=bool), 50, 0.3, 123, 32)


@triton.jit
def functions(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    v = tl.load(x + i)
    tl.store(out + i, libdevice.tanh(v))
    tl.store(out + N + i, libdevice.pow(v, 3.0) + libdevice.saturatef(v))
    tl.store(out + 2 * N + i, libdevice.hypot(v, 3.0) + libdevice.float2int_rd(v * 4))
    tl.store(
        out + 3 * N + i, libdevice.fast_dividef(v, 3.0) + libdevice.signbit(v) + libdevice.isnan(v)
    )
    tl.store(out + 4 * N + i, v.to(tl.float16, fp_downcast_rounding="rtz"))


case("libdevice", functions, (1,), normal(16), blank(5, 16), 16)


@triton.jit
def chain(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def scans(gate, x, out, back, width, BLOCK: tl.constexpr):
    at, live = tl.program_id(0) * width + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < width
    v = tl.load(x + at, live, 0.0)
    _, states = tl.associative_scan((tl.load(gate + at, live, 1.0), v), 0, chain)
    tl.store(out + at, states, live)
    tl.store(back + at, tl.cumsum(v, 0, reverse=True), live)


case("scans", scans, (2,), normal(2, 7), normal(2, 7), blank(2, 7), blank(2, 7), 7, 8)


@triton.jit
def running_sum(x, out, width, BLOCK: tl.constexpr):
    so_far = 0
    for first in range(0, width, BLOCK):
        col = first + tl.arange(0, BLOCK)
        v = tl.load(x + tl.program_id(0) * width + col, col < width, 0)
        tl.store(out + tl.program_id(0) * width + col, so_far + tl.cumsum(v), col < width)
        so_far += tl.sum(v)


case("running_sum", running_sum, (3,), integers(99, 3, 14), integers(9, 3, 14), 14, 4, loops=True)


@triton.jit
def ranks(x, ordered, lowest, counts, N: tl.constexpr):
    i = tl.arange(0, N)
    v = tl.load(x + tl.program_id(0) * N + i)
    tl.store(ordered + tl.program_id(0) * N + i, tl.sort(v, descending=True))
    tl.store(lowest + tl.program_id(0), tl.argmin(v, 0))
    tl.atomic_add(counts + tl.arange(0, 4), tl.histogram(v % 4, 4))


case("sort", ranks, (2,), integers(9, 2, 8), integers(1, 2, 8), integers(1, 2), integers(5, 4), 8)


@triton.jit
def column_sums(dy, total, peak, rows, width, ROWS: tl.constexpr, COLS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.program_id(1) * COLS + tl.arange(0, COLS)
    v = tl.load(dy + row * width + col, (row < rows) & (col < width), 0.0)
    tl.atomic_add(total + col, tl.sum(v, 0), col < width)
    tl.atomic_max(peak, tl.max(v))


case("atomics", column_sums, (3, 2), normal(10, 12), normal(12), blank(1), 10, 12, 4, 8)


@triton.jit
def unpack(packed, scales, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    nibble = (tl.load(packed + i // 2, i < n) >> (i % 2 * 4).to(tl.uint8)) & 15
    tl.store(out + i, (nibble.to(tl.float32) - 8) * tl.load(scales + i // 16, i < n), i < n)


case("nibbles", unpack, (3,), integers(256, 40, dtype=np.uint8), normal(5), blank(80), 80, 32)
