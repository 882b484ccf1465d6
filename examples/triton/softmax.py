"""A softmax with one program for each row."""

import numpy as np
import triton
import triton.language as tl

from npu_compile import Launch


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + at, mask=inside, other=float("-inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), mask=inside)


x, out = np.zeros((2, 64, 64), np.float32)
launch = Launch(softmax, grid=(64,), inputs={"x": x, "out": out, "width": 64, "BLOCK": 64})
