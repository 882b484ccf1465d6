"""Halide's blur: two passes of three taps. The first is computed for each tile of the second."""

from npu_compile.lang import Schedule, grid, kernel, u16, zeros

H, W = 64, 128


@kernel
def blur(image: u16[H + 2, W + 2]):
    across, down = zeros(u16[H + 2, W]), zeros(u16[H, W])
    for y, x in grid(H + 2, W):
        across[y, x] = (image[y, x] + image[y, x + 1] + image[y, x + 2]) // 3
    for y, x in grid(H, W):
        down[y, x] = (across[y, x] + across[y + 1, x] + across[y + 2, x]) // 3
    return down


tiled = Schedule(blur)
tiled.down.tile(y=16, x=64)
tiled.across.compute_at(tiled.down, "x")
