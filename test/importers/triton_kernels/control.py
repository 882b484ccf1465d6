"""Kernels whose programs depend on each other, or whose loops depend on data."""

import numpy as np
import triton
import triton.language as tl

from triton_kernels.cases import blank, case, integers, normal


@triton.jit
def locked(x, total, lock, width, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    v = tl.load(x + tl.program_id(0) * width + col, col < width)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(lock + 1) == 0:
        tl.atomic_xchg(lock + 1, 1)
    else:
        v += tl.load(total + col, col < width)
    tl.store(total + col, v, col < width)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


case("lock", locked, (3,), normal(3, 6), normal(6), integers(1, 2), 6, 8, warning="one at a time")


@triton.jit
def relay(x, n, BLOCK: tl.constexpr):
    i = (tl.program_id(0) + 1) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + tl.load(x + i - BLOCK, i < n), i < n)


case("programs_in_order", relay, (4,), normal(37), 37, 8, warning="same elements of 'x'")


@triton.jit
def sparse(starts, columns, values, x, out, BLOCK: tl.constexpr):
    low, high = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    total = 0.0
    for first in range(low, high, BLOCK):
        i = first + tl.arange(0, BLOCK)
        total += tl.sum(
            tl.load(values + i, i < high, 0.0) * tl.load(x + tl.load(columns + i, i < high, 0))
        )
    tl.store(out + tl.program_id(0), total)


starts = np.array([0, 5, 5, 11], np.int32)
case(
    "sparse",
    sparse,
    (3,),
    starts,
    integers(7, 11),
    normal(11),
    normal(7),
    blank(3),
    4,
    warning="length of this loop",
)


@triton.jit
def segments(x, out, starts, BLOCK: tl.constexpr):
    low, high = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    i = low + tl.arange(0, BLOCK)
    v = tl.load(x + i, i < high, 0.0)
    tl.store(out + i, v - tl.sum(v), i < high)


case(
    "segments", segments, (3,), normal(11), normal(11), starts, 16, warning="where this load starts"
)


@triton.jit
def collatz(x, out, N: tl.constexpr):
    v = tl.load(x + tl.program_id(0) * N + tl.arange(0, N)) + 1
    steps = tl.zeros((N,), tl.int32)
    while tl.max(v) > 1:
        steps += (v > 1).to(tl.int32)
        v = tl.where(v == 1, 1, tl.where(v % 2 == 0, v // 2, 3 * v + 1))
    tl.store(out + tl.program_id(0) * N + tl.arange(0, N), steps)


case("while", collatz, (2,), integers(6, 8), integers(1, 8), 4, warning="length of this loop")


@triton.jit
def folded_back(n):
    if n > 3:
        return 7 - n
    return n


@triton.jit
def ping_pong(a, b, steps, N: tl.constexpr):
    i, width = tl.arange(0, N), 1
    for step in range(steps, 0, -1):
        tl.store(b + i, tl.load(a + i) + tl.load(a + i - width, i >= width, 0) * folded_back(step))
        a, b = b, a
        width *= 2


case("ping_pong", ping_pong, (1,), integers(9, 16), integers(9, 16), 4, 16)


@triton.jit
def substitute(a, x, n, N: tl.constexpr):
    j = tl.arange(0, N)
    for i in range(1, n):
        row = tl.load(a + i * n + j, j < i, 0.0)
        tl.store(x + i, tl.load(x + i) - 0.1 * tl.sum(row * tl.load(x + j, j < i, 0.0)))


case("substitution", substitute, (1,), normal(20, 20), normal(20), 20, 32, loops=True)
