"""One matrix product with two schedules, which make two different NPUs."""

from npu_compile.lang import Schedule, f32, grid, kernel, zeros

N = 64


@kernel
def gemm(a: f32[N, N], b: f32[N, N]):
    c = zeros(f32[N, N])
    for i, j, k in grid(N, N, N):
        c[i, j] += a[i, k] * b[k, j]
    return c


# Rows of `c` stay on chip while scaled rows of `b` are added to them, in four lanes.
row_wise = Schedule(gemm)
row_wise.c.tile(i=4, k=16).reorder("k", "j").buffer_at("c", "i", buffers=2).unroll(j=4)

# The PE at (i, j) does step k in cycle i + j + k.
systolic = Schedule(gemm)
systolic.c.space_time(space={"i": 4, "j": 4}, time=(1, 1, 1))
