"""Adds two vectors whose length is no multiple of the block."""

import numpy as np
import triton
import triton.language as tl

from npu_compile import Launch


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    total = tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside)
    tl.store(out + at, total, mask=inside)


x, y, out = np.zeros((3, 1000), np.float32)
launch = Launch(add, grid=(4,), inputs={"x": x, "y": y, "out": out, "n": 1000, "BLOCK": 256})
