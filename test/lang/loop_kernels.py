"""Kernels of many habits. Each is listed with the loops that must run step by step."""

import math

import numpy as np

from npu_compile.lang import (
    bf16,
    boolean,
    exp,
    f16,
    f32,
    f64,
    full,
    grid,
    i4,
    i8,
    i16,
    i32,
    i64,
    kernel,
    signed,
    sqrt,
    u8,
    u16,
    u32,
    u64,
    zeros,
)

CASES = {}
N = 6
SOBEL = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
TAPS = (0.25, 0.5, 0.25)
GAMMA = (np.arange(256) ** 2 // 255).astype(np.uint8)


def case(in_order="", tolerance=0):
    def add(function):
        CASES[function.__name__] = made = kernel(function), in_order.split(), tolerance
        return made[0]

    return add


@case()
def saxpy(a: f32, x: f32[N], y: f32[N]):
    for i in range(len(x)):
        y[i] += a * x[i]


@case()
def narrow_product(a: i8[4, 5], b: u8[5, 3]):
    c = zeros(i16[4, 3])
    for i, j, k in grid(4, 3, 5):
        c[i, j] += a[i, k] * b[k, j]
    return c


@case()
def allo_gemm(a: f32[4, 5], b: f32[5, 3]) -> f32[4, 3]:
    c: f32[4, 3] = 0.0
    for i, j in grid(4, 3):
        total: f32 = 0
        for k in range(a.shape[1]):
            total += a[i][k] * b[k][j]
        c[i, j] = total
    return c


@case()
def blur(image: u16[7, 8]):
    across, down = zeros(u16[7, 6]), zeros(u16[5, 6])
    for y, x in grid(7, 6):
        across[y, x] = (image[y, x] + image[y, x + 1] + image[y, x + 2]) // 3
    for y, x in grid(5, 6):
        down[y, x] = (across[y, x] + across[y + 1, x] + across[y + 2, x]) // 3
    return down


@case()
def padded_convolution(image: i8[5, 6], taps: i8[3, 3]):
    out = zeros(i32[5, 6])
    for y, x, r, c in grid(5, 6, 3, 3):
        row, column = y + r - 1, x + c - 1
        if 0 <= row < 5 and 0 <= column < 6:
            out[y, x] += image[row, column] * taps[2 - r, 2 - c]
    return out


@case()
def clamped_sobel(image: u8[5, 6]):
    out = zeros(u8[5, 6])
    for y, x in grid(5, 6):
        total = 0
        for r in range(-1, 2):
            for c in range(-1, 2):
                total += SOBEL[r + 1][c + 1] * image[min(max(y + r, 0), 4), min(max(x + c, 0), 5)]
        out[y, x] = min(abs(total), 255)
    return out


@case()
def borders(x: f32[5, 6]):
    y = zeros(f32[5, 6])
    for i, j in grid(5, 6):
        if i == 0 or j == 0 or i == 4 or j == 5:
            y[i, j] = x[i, j]
        else:
            y[i, j] = 0.25 * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])
    return y


@case()
def differences(x: i32[N]):
    y = zeros(i32[N])
    for i in range(N):
        y[i] = (x[i + 1] if i < N - 1 else x[-1]) - (x[i - 1] if i else 0)
    return y


@case()
def fir(x: f32[8]):
    y, z = zeros(f32[6]), zeros(f32[6])
    for i in range(6):
        for k, tap in enumerate(TAPS):
            y[i] += tap * x[i + k]
        z[i] = sum(TAPS[k] * x[i + k] for k in range(3) if k != 1)
    return y, z


@case()
def max_pool(x: i8[6, 8]):
    y = full(i8[3, 4], -128)
    for i, j, r, c in grid(3, 4, 2, 2):
        y[i, j] = max(y[i, j], x[2 * i + r, 2 * j + c])
    return y


@case(tolerance=1e-6)
def softmax(x: f32[3, N]):
    y = zeros(f32[3, N])
    for i in range(3):
        top = x[i, 0]
        for j in range(1, N):
            if x[i, j] > top:
                top = x[i, j]
        total = 0.0
        for j in range(N):
            y[i, j] = exp(x[i, j] - top)
            total += y[i, j]
        for j in range(N):
            y[i, j] /= total
    return y


@case(tolerance=1e-6)
def functions(x: f32[N], n: i8[N]):
    y = zeros(f32[N])
    for i in range(N):
        y[i] = math.tanh(x[i]) + np.sin(x[i]) * sqrt(abs(x[i])) + x[i] ** 2 + n[i] / 3 + 1 / (i + 1)
    return y


@case()
def roundings(x: f32[N]):
    y = zeros(i16[4, N])
    for i in range(N):
        y[0, i], y[1, i] = int(x[i] * 9), round(x[i] * 9)
        y[2, i], y[3, i] = math.floor(x[i] * 9), x[i] * 9
    return y


@case()
def divisions(a: i32[N], b: i8[N], c: u32[N]):
    y = zeros(i64[8, N])
    for i in range(N):
        y[0, i] = a[i] // b[i] if b[i] != 0 else 0
        y[1, i] = a[i] % b[i] if b[i] else 0
        y[2, i] = a[i] // 8 + a[i] % 8
        y[3, i] = a[i] // -7 + a[i] % -7
        y[4, i] = c[i] // 7 + c[i] % 7
        y[5, i] = (i - 3) // 2 + (i - 3) % 4
        y[6, i] = (a[i] < c[i]) + 2 * (c[i] > -1)
        y[7, i] = a[i] * 2654435761 >> 16
    return y


@case()
def hashes(x: u8[3, N], seed: u32):
    y, z = zeros(u32[3]), zeros(u64[3])
    for i in range(3):
        h = seed
        for j in range(N):
            h = (h ^ x[i, j]) * 16777619
            h ^= h >> 15
        y[i], z[i] = ~h, u64(h) * 0x9E3779B97F4A7C15 >> 3
    return y, z


@case()
def odd_widths(a: i4[N], b: signed(12)[N], flags: boolean[N]):
    y, more = zeros(signed(5)[N]), zeros(boolean[N])
    for i in range(N):
        wrapped: i8 = a[i] * b[i]
        wrapped += 100
        y[i] = wrapped >> 1 if flags[i] else -a[i]
        more[i] = not flags[i] and a[i] < 0
    return y, more


@case()
def other_floats(a: f16[N], b: bf16[N], c: f64[N]):
    y, z = zeros(f16[N]), zeros(f64[N])
    for i in range(N):
        y[i] = a[i] * 0.1 + a[i] * b[i]
        z[i] = c[i] * a[i] - (0.1 if b[i] > 0 else 3)
    return y, z


@case()
def triangles(a: i32[N, N]):
    lower, sums = zeros(i32[N, N]), zeros(i32[N])
    for i in range(N):
        for j in range(i + 1):
            for k in range(N):
                lower[i, j] += a[i, k] * a[j, k]
        for j in range(i + 1, N):
            sums[i] += a[i, j]
    return lower, sums


@case()
def tiled(a: i32[7], b: i32[7]):
    for start in range(0, 7, 3):
        for i in range(start, min(start + 3, 7)):
            b[i] = a[i] + start


@case()
def moves(a: i16[4, 4]):
    turned, flat, diagonal = zeros(i16[4, 4]), zeros(i16[32]), zeros(i16[4, 4])
    for i, j in grid(4, 4):
        turned[3 - j, i] = a[i, j]
        flat[8 * i + 2 * j + 1] = a[i, j] + i * j
    for i in reversed(range(4)):
        diagonal[i, i] = a[i, (i + 1) % 4] + a[i // 2, 0]
    return turned, flat, diagonal, a[1]


@case()
def shift_in_place(a: i32[N]):
    for i in range(N - 1):
        a[i] = a[i + 1] + a[i]


@case("i")
def transpose_in_place(a: i32[4, 4]):
    for i in range(4):
        for j in range(4):
            a[i, j], a[j, i] = a[j, i], a[i, j] + 1


@case()
def look_up(image: u8[N], table: f32[256]):
    y, z = zeros(u8[N]), zeros(f32[N])
    for i, pixel in enumerate(image):
        y[i], z[i] = GAMMA[pixel], table[pixel]
    return y, z


@case("i")
def histogram(x: u8[12]):
    counts = zeros(i32[4])
    for i in range(12):
        if x[i] >= 200:
            continue
        counts[x[i] // 50] += 1
    return counts


@case("j")
def argmax(x: f32[3, N]):
    where = zeros(i32[3])
    for i in range(3):
        best, at = x[i, 0], 0
        for j in range(1, N):
            if x[i, j] > best:
                best, at = x[i, j], j
        where[i] = at
    return where


@case()
def signs(x: i8[3, N]):
    balance, count = zeros(i32[3]), 0
    for i, j in grid(3, N):
        if x[i, j] > 40:
            balance[i] += 2
        elif x[i, j] > 0:
            balance[i] += 1
        else:
            balance[i] -= x[i, j]
    for row in x:
        for value in row:
            if value % 2 == 0:
                count += 1
    return balance, count


@case("j")
def running_sums(x: i32[3, N]):
    for i in range(3):
        for j in range(1, N):
            x[i, j] += x[i, j - 1]


@case("t")
def smoothing(x: f32[N, 3]):
    y = zeros(f32[N, 3])
    for c in range(3):
        state = 0
        for t in range(N):
            state = 0.75 * state + 0.25 * x[t, c]
            y[t, c] = state
    return y


@case("i")
def polynomial_product(a: i32[4], b: i32[5]):
    c = zeros(i32[8])
    for i, j in grid(4, 5):
        c[i + j] += a[i] * b[j]
    return c


@case("t")
def diffusion(u: f32[8]):
    for t in range(3):
        new = zeros(f32[8])
        for i in range(1, 7):
            new[i] = (u[i - 1] + u[i + 1]) / 2 + t
        for i in range(1, 7):
            u[i] = new[i]


@case()
def scratch_row(a: i32[3, 4], b: i32[4, 4]):
    row = zeros(i32[4])
    for i in range(3):
        for j in range(4):
            row[j] = 0
            for k in range(4):
                row[j] += a[i, k] * b[k, j]
        for j in range(4):
            a[i, j] = row[j]


@kernel
def clip(x, low=0, high=100):
    if x < low:
        return low
    if x > high:
        return high
    return x


@kernel
def dot(a, b) -> i32:
    total = 0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@kernel
def halved(x: i32[N]):
    y = zeros(i32[N])
    for i in range(N):
        y[i] = (x[i] + x[N - 1 - i]) // 2 + i
    return y


@kernel
def add_into(target, source):
    for i in range(len(target)):
        target[i] += source[i]


@case()
def calls(a: i8[3, N], x: i32[N]):
    y = zeros(i32[3])
    for _ in range(2):
        x = halved(x)
    for i in range(3):
        y[i] = clip(dot(a[i], x) >> 24, high=50) + clip(a[i, 0])
        add_into(a[i], x)
    return y


@case()
def swapped_buffers(old: i32[N], new: i32[N]):
    for _ in range(3):
        for i in range(1, N):
            new[i] = old[i] - old[i - 1]
        old, new = new, old


@case()
def first_terms(x: i32[N], n: u8):
    total = 0
    for i in range(min(n % 8, N)):
        total += x[i]
    return total


@case("i j")
def edit_distance(a: u8[4], b: u8[5]):
    d = zeros(i32[5, 6])
    for i, j in grid(5, 6):
        if i == 0:
            d[i, j] = j
        elif j == 0:
            d[i, j] = i
        else:
            same = a[i - 1] % 3 == b[j - 1] % 3
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + (0 if same else 1))
    return d[4, 5]


@case("i")
def forward_substitution(a: f32[N, N], b: f32[N]):
    x = zeros(f32[N])
    for i in range(N):
        rest = b[i]
        for j in range(i):
            rest -= a[i, j] * x[j]
        x[i] = rest / (3 + a[i, i])
    return x


@case("n")
def durbin_flip(r: i32[N]):
    y = zeros(i32[N])
    for n in range(1, N):
        z = zeros(i32[N])
        for i in range(n):
            z[i] = y[i] + r[n] * y[n - 1 - i]
        for i in range(n):
            y[i] = z[i]
        y[n] = r[n]
    return y


@case("i+j")
def gauss_seidel(a: f32[12, 14]):
    for i, j in grid(10, 12):
        around = a[i, j + 2] + a[i + 1, j] + a[i + 1, j + 2] + a[i + 2, j] + a[i, j]
        a[i + 1, j + 1] = (around * 0.2 + a[i + 1, j + 1] * 0.3 + a[i, j + 1] * 0.1) / 1.4


@case()
def guarded_window(image: f32[2, 5, 6], taps: f32[3, 2, 3, 3]):
    out = zeros(f32[3, 5, 6])
    for o, y, x, n, r, c in grid(3, 5, 6, 2, 3, 3):
        inside = 0 <= y + r - 1 < 5 and 0 <= x + c - 1 < 6
        out[o, y, x] += (image[n, y + r - 1, x + c - 1] if inside else 0.0) * taps[o, n, r, c]
    return out


@case()
def circular(x: i16[8], h: i16[4]):
    y, z = zeros(i32[8]), zeros(i32[8])
    for i, k in grid(8, 4):
        y[i] += h[k] * x[(i - k) % 8]
        at = i + k - 1
        if at < 0:
            at = -at
        elif at > 7:
            at = 14 - at
        z[i] += h[k] * x[at]
    return y, z


@case("k")
def floyd_warshall(path: f32[12, 12]):
    for k, i, j in grid(12, 12, 12):
        path[i, j] = min(path[i, j], (path[i, k] + path[k, j]) * 0.5)


@case()
def pythons_own(a: i16[3, 4], x: f32[np.int64(4)], y: f32[4]):
    out = zeros(f32[3, 4])
    for i, j in np.ndindex(a.shape):
        out[i, j] = sum(a[i]) - max(abs(a[k, j]) for k in range(i + 1)) + min(x) * np.sqrt(2)
    for u, v in zip(x, y):
        last = u * v
    return out, last, max(i * j % 5 for i, j in grid(3, 4))
