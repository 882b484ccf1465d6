"""Flash attention: each program takes a block of queries through all blocks of keys.

As in the kernel that Qualcomm's talk on Hexagon-MLIR shows, it uses block pointers, a running
maximum, and powers of two.
"""

import math

import numpy as np
import triton
import triton.language as tl

from npu_compile import Launch


@triton.jit
def rows_of(matrix, first, TOKENS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    head = matrix + tl.program_id(1) * TOKENS * WIDTH
    return tl.make_block_ptr(head, (TOKENS, WIDTH), (WIDTH, 1), (first, 0), (BLOCK, WIDTH), (1, 0))


@triton.jit
def flash_attention(
    q, k, v, out, scale, TOKENS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    first = tl.program_id(0) * BLOCK
    queries = tl.load(rows_of(q, first, TOKENS, WIDTH, BLOCK))
    keys, values = rows_of(k, 0, TOKENS, WIDTH, BLOCK), rows_of(v, 0, TOKENS, WIDTH, BLOCK)
    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    weight = tl.zeros((BLOCK,), tl.float32)
    mixed = tl.zeros((BLOCK, WIDTH), tl.float32)
    for _ in range(TOKENS // BLOCK):
        scores = tl.dot(queries, tl.load(keys).T) * scale
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        weight = weight * fade + tl.sum(powers, 1)
        mixed = tl.dot(powers, tl.load(values), mixed * fade[:, None])
        peak = higher
        keys, values = keys.advance((BLOCK, 0)), values.advance((BLOCK, 0))
    tl.store(rows_of(out, first, TOKENS, WIDTH, BLOCK), mixed / weight[:, None])


HEADS, TOKENS, WIDTH, BLOCK = 1, 64, 32, 16
arrays = {name: np.zeros((HEADS, TOKENS, WIDTH), np.float32) for name in ("q", "k", "v", "out")}
numbers = {
    "scale": math.log2(math.e) / WIDTH**0.5,
    "TOKENS": TOKENS,
    "WIDTH": WIDTH,
    "BLOCK": BLOCK,
}
launch = Launch(flash_attention, grid=(TOKENS // BLOCK, HEADS), inputs=arrays | numbers)
