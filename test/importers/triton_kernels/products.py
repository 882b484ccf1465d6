"""Matrix products and convolutions."""

import numpy as np
import triton
import triton.language as tl

from triton_kernels.cases import blank, case, integers, normal


@triton.autotune(
    [
        triton.Config({"BM": 8, "BN": 8, "BK": 8}, num_warps=2),
        triton.Config({"BM": 16, "BN": 8, "BK": 4}),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def block_pointers(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.swizzle2d(
        tl.program_id(0), tl.program_id(1), tl.num_programs(0), tl.num_programs(1), 2
    )
    left = tl.make_block_ptr(a, (M, K), (K, 1), (m * BM, 0), (BM, BK), (1, 0))
    right = tl.make_block_ptr(b, (K, N), (N, 1), (0, n * BN), (BK, BN), (1, 0))
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        p = tl.load(left, boundary_check=(0, 1), padding_option="zero")
        total += tl.dot(p, tl.load(right, boundary_check=(0, 1), padding_option="zero"))
        left, right = tl.advance(left, (0, BK)), tl.advance(right, (BK, 0))
    out = tl.make_block_ptr(c, (M, N), (N, 1), (m * BM, n * BN), (BM, BN), (1, 0))
    tl.store(out, total.to(c.dtype.element_ty), boundary_check=(0, 1))


def tiles(meta):
    return triton.cdiv(meta["M"], meta["BM"]), triton.cdiv(meta["N"], meta["BN"])


halves = [normal(*shape, dtype=np.float16) for shape in ((20, 18), (18, 12), (20, 12))]
case("block_pointers", block_pointers, tiles, *halves, 20, 12, 18)


@triton.jit
def persistent(a, b, c, M, N, K, B: tl.constexpr, WORKERS: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [B, B])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [B, B])
    out = tl.make_tensor_descriptor(c, [M, N], [N, 1], [B, B])
    across = tl.cdiv(N, B)
    for tile in tl.range(tl.program_id(0), tl.cdiv(M, B) * across, WORKERS, flatten=True):
        m, n = tile // across * B, tile % across * B
        total = tl.zeros((B, B), tl.float32)
        for k in range(tl.cdiv(K, B)):
            total = tl.dot(left.load([m, k * B]), right.load([n, k * B]).T, total)
        out.store([m, n], total)


case(
    "descriptors", persistent, (4,), normal(20, 12), normal(24, 12), blank(20, 24), 20, 24, 12, 8, 4
)


@triton.jit
def split_k(a, b, c, N, K, B: tl.constexpr, SPLIT: tl.constexpr):
    m, n = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    k = tl.program_id(1) * B + tl.arange(0, B)
    for _ in range(tl.cdiv(K, B * SPLIT)):
        p = tl.load(a + m * K + k[None, :], k[None, :] < K, 0.0)
        total += tl.dot(p, tl.load(b + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0.0))
        k += B * SPLIT
    tl.atomic_add(c + m * N + n, total, n < N)


case("split_k", split_k, (2, 2), normal(16, 40), normal(40, 6), normal(16, 6), 6, 40, 8, 2)


@triton.jit
def matvec(w, x, out, rows, K, ROWS: tl.constexpr, BK: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total, first = tl.zeros((ROWS, BK), tl.float32), 0
    while first < K:
        k = first + tl.arange(0, BK)
        live = (r[:, None] < rows) & (k < K)
        total += tl.load(w + r[:, None] * K + k, live, 0.0) * tl.load(x + k, k < K, 0.0)
        first += BK
    tl.store(out + r, tl.sum(total, 1), r < rows)


case("matvec_while", matvec, (3,), normal(10, 20), normal(20), blank(10), 10, 20, 4, 8)


@triton.jit
def convolve(x, w, out, batch, H, W, C, F, B: tl.constexpr):
    pixel, f = tl.program_id(0) * B + tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    n, y, z = pixel // (H * W), pixel // W % H, pixel % W
    c, total = tl.arange(0, B), tl.zeros((B, B), tl.float32)
    for tap in range(9):
        r, s = y + tap // 3 - 1, z + tap % 3 - 1
        live = (n < batch) & (r >= 0) & (r < H) & (s >= 0) & (s < W) & (c[None, :] < C)
        patch = tl.load(x + ((n * H + r) * W + s) * C + c[None, :], live, 0.0)
        taps = tl.load(w + (tap * C + c[:, None]) * F + f, (c[:, None] < C) & (f < F), 0.0)
        total += tl.dot(patch, taps)
    tl.store(out + pixel * F + f, total, (n < batch) & (f < F))


case(
    "convolution",
    convolve,
    (8,),
    normal(2, 5, 6, 3),
    normal(3, 3, 3, 4),
    blank(2, 5, 6, 4),
    2,
    5,
    6,
    3,
    4,
    8,
)


@triton.jit
def experts(x, w, out, tokens, chosen, count, K, B: tl.constexpr):
    i = tl.arange(0, B)
    token = tl.load(tokens + tl.program_id(0) * B + i)[:, None]
    left = x + token * K + i[None, :]
    right = w + tl.load(chosen + tl.program_id(0)) * K * B + i[:, None] * B + i[None, :]
    total = tl.zeros((B, B), tl.float32)
    for _ in range(K // B):
        total += tl.dot(tl.load(left, token < count, 0.0), tl.load(right))
        left += B
        right += B * B
    tl.store(out + token * B + i[None, :], total, token < count)


tokens = np.array([0, 3, 4, 6, 1, 2, 5, 6], np.int32)
case(
    "experts",
    experts,
    (2,),
    normal(6, 8),
    normal(3, 8, 4),
    blank(6, 4),
    tokens,
    integers(3, 2),
    6,
    8,
    4,
    loops=True,
)


@triton.jit
def four_bits(x, packed, scales, out, K, B: tl.constexpr):
    i, j = tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for first in range(0, K, B):
        k = first + i
        w = (tl.load(packed + k // 8 * B + j) >> k % 8 * 4) & 15
        w = (w - 8) * tl.load(scales + k // 16 * B + j)
        total += tl.dot(tl.load(x + i * K + first + j), w)
    tl.store(out + i * B + j, total)


case(
    "four_bits",
    four_bits,
    (1,),
    normal(8, 32),
    integers(2**31, 4, 8),
    normal(2, 8),
    blank(8, 8),
    32,
    8,
)
