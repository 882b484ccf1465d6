"""A 3 x 3 convolution, a row at a time. A line buffer keeps the two rows that the next needs."""

from npu_compile.lang import Schedule, grid, i32, kernel, zeros

N = 64


@kernel
def convolution(image: i32[N + 2, N + 2], taps: i32[3, 3]):
    out = zeros(i32[N, N])
    for y, x, r, c in grid(N, N, 3, 3):
        out[y, x] += image[y + r, x + c] * taps[r, c]
    return out


line_buffer = Schedule(convolution)
line_buffer.out.tile(y=1).reuse_at("image", "y")
