"""Kernels whose interest lies in their addresses and masks."""

import numpy as np
import triton
import triton.language as tl

from triton_kernels.cases import blank, case, integers, normal


@triton.jit
def transpose(x, out, rows, cols, x_row, x_col, BLOCK: tl.constexpr):
    r = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    live = (r[:, None] < rows) & (c[None, :] < cols)
    tile = tl.load(x + r[:, None] * x_row + c[None, :] * x_col, live)
    tl.store(out + c[:, None] * rows + r[None, :], tile.T, live.T)


case("transpose", transpose, (2, 3), normal(12, 20), blank(20, 12), 12, 20, 20, 1, 8)
case("column_major", transpose, (2, 3), normal(20, 12).T, blank(20, 12), 12, 20, 1, 12, 8)
case("rows_with_gaps", transpose, (2, 3), normal(12, 24)[:, :20], blank(20, 12), 12, 20, 24, 1, 8)


@triton.jit
def stencil(x, out, height, width, BLOCK: tl.constexpr):
    y, col = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at, live = x + y * width + col, col < width
    v = tl.load(at - 1, live & (col >= 1), 0.0) + tl.load(at + 1, col + 1 < width, 0.0)
    v += tl.load(at - width, live & (y > 0), 0.0) + tl.load(
        at + width, live & (y < height - 1), 0.0
    )
    tl.store(out + y * width + col, v - 4 * tl.load(at, live), live)


case("stencil", stencil, (6, 2), normal(6, 13), blank(6, 13), 6, 13, 8)


@triton.jit
def shifts(x, out, n, by, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    rolled, flipped = tl.load(x + (i + by) % n), tl.load(x + n - 1 - i, i < n)
    tl.store(
        out + i, rolled + 2 * flipped + tl.load(x + tl.minimum(tl.maximum(i - 2, 0), n - 9)), i < n
    )


case("roll_flip_clamp", shifts, (4,), normal(50), blank(50), 50, 7, 16)


@triton.jit
def pool(x, out, n, C: tl.constexpr, H: tl.constexpr, W: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    ox, oy, c = i % (W // 2), i // (W // 2) % (H // 2), i // (W // 2 * (H // 2))
    best = tl.full((BLOCK,), float("-inf"), tl.float32)
    for r in range(3):
        for s in tl.static_range(3):
            y, z = 2 * oy + r - 1, 2 * ox + s - 1
            live = (i < n) & (y >= 0) & (y < H) & (z >= 0) & (z < W)
            best = tl.maximum(best, tl.load(x + (c * H + y) * W + z, live, float("-inf")))
    tl.store(out + i, best, i < n)


case("max_pool", pool, (3,), normal(3, 6, 10), blank(3, 3, 5), 45, 3, 6, 10, 16)


@triton.jit
def rotary(q, cos, sin, heads, D: tl.constexpr, HEADS: tl.constexpr, INTERLEAVED: tl.constexpr):
    token, h, d = tl.program_id(0), tl.arange(0, HEADS)[:, None], tl.arange(0, D // 2)[None, :]
    c, s = tl.load(cos + token * (D // 2) + d), tl.load(sin + token * (D // 2) + d)
    row = q + (token * heads + h) * D
    if INTERLEAVED:
        pairs = tl.load(row + tl.arange(0, D)[None, :], h < heads).reshape(HEADS, D // 2, 2)
        a, b = tl.split(pairs)
        tl.store(
            row + tl.arange(0, D)[None, :], tl.interleave(a * c - b * s, b * c + a * s), h < heads
        )
    else:
        a, b = tl.load(row + d, h < heads), tl.load(row + D // 2 + d, h < heads)
        tl.store(row + d, a * c - b * s, h < heads)
        tl.store(row + D // 2 + d, b * c + a * s, h < heads)


for mode in (False, True):
    case(f"rotary_{mode}", rotary, (5,), normal(5, 3, 8), normal(5, 4), normal(5, 4), 3, 8, 4, mode)


@triton.jit
def concatenate(pair, out, split, N: tl.constexpr):
    row = tl.program_id(0)
    source = pair[0] + row * N if row < split else pair[1] + (row - split) * N
    tl.store(out + row * N + tl.arange(0, N), tl.load(source + tl.arange(0, N)))


case("either_array", concatenate, (5,), (normal(2, 8), normal(3, 8)), blank(5, 8), 2, 8)


@triton.jit
def lower_triangle(x, out, n, BLOCK: tl.constexpr):
    r = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    live = (r < n) & (c < n) & (c <= r)
    tl.store(out + r * n + c, tl.load(x + r * n + c, live) + 1, live)


case("triangle", lower_triangle, (3, 3), normal(40, 40), normal(40, 40), 40, 16)


@triton.jit
def to_cache(new, cache, slots, width, BLOCK: tl.constexpr):
    slot, col = tl.load(slots + tl.program_id(0)), tl.arange(0, BLOCK)
    if slot < 0:
        return
    row = tl.load(new + tl.program_id(0) * width + col, col < width)
    tl.store(cache + slot * width + col, row, col < width)


slots = np.array([5, -1, 0, 2], np.int64)
case("cache", to_cache, (4,), normal(4, 12), normal(6, 12), slots, 12, 16, loops=True)


@triton.jit
def scatter_add(ids, rows, table, count, ROWS: tl.constexpr, D: tl.constexpr):
    r, d = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, D)[None, :]
    at = table + tl.load(ids + r, r < count) * D + d
    tl.atomic_add(at, tl.load(rows + r * D + d, r < count), r < count)


case(
    "scatter_rows",
    scatter_add,
    (2,),
    integers(3, 7),
    normal(7, 8),
    normal(3, 8),
    7,
    4,
    8,
    loops=True,
)


@triton.jit
def bag(ids, table, out, length, D: tl.constexpr):
    total = tl.zeros((D,), tl.float32)
    for n in range(length):
        total += tl.load(table + tl.load(ids + tl.program_id(0) * length + n) * D + tl.arange(0, D))
    tl.store(out + tl.program_id(0) * D + tl.arange(0, D), total)


case("embedding_bag", bag, (3,), integers(9, 3, 5), normal(9, 8), blank(3, 8), 5, 8)


@triton.jit
def compact(x, out, count, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, i < n, 0.0)
    place = tl.atomic_add(count + i * 0, 1, v > 0)
    tl.store(out + place, v, v > 0)


case("compact", compact, (2,), normal(13), blank(13), integers(1, 1), 13, 8, warning="one element")


@triton.jit
def pick(x, picks, out, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + at, tl.gather(tl.flip(tl.load(x + at), 0), tl.load(picks + at), 0))


case("gather_in_a_block", pick, (2,), normal(2, 8), integers(8, 2, 8), blank(2, 8), 8)
