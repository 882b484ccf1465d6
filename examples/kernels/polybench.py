"""PolyBench's 30 kernels, written from their mathematics. Compile one with --entry NAME.

None has a schedule, and the variable POLYBENCH_SIZE gives the side of their matrices. The solvers
expect matrices that suit them: scripts/benchmarks/polybench.py makes such inputs.
"""

import math
import os

from npu_compile.lang import f32, grid, i32, kernel, sqrt, u8, zeros

N = int(os.environ.get("POLYBENCH_SIZE", "32"))
M, P = N + N // 4, N - N // 4  # The sides differ, so that no transposition goes unnoticed.
CUBE, STEPS = max(4, N // 3), max(2, N // 12)


# Data mining


@kernel
def centred(data):
    """Each column less its mean."""
    mean, out = zeros(f32[N]), zeros(f32[M, N])
    for k, j in grid(M, N):
        mean[j] += data[k, j]
    for k, j in grid(M, N):
        out[k, j] = data[k, j] - mean[j] / M
    return out


@kernel
def covariance(data: f32[M, N]):
    x, cov = centred(data), zeros(f32[N, N])
    for i in range(N):
        for j in range(i, N):
            for k in range(M):
                cov[i, j] += x[k, i] * x[k, j]
            cov[i, j] /= M - 1
            cov[j, i] = cov[i, j]
    return cov


@kernel
def correlation(data: f32[M, N]):
    x, corr = centred(data), zeros(f32[N, N])
    for j in range(N):
        deviation = sqrt(sum(x[k, j] * x[k, j] for k in range(M)) / M)
        scale = math.sqrt(M) * (deviation if deviation > 0.1 else 1.0)
        for k in range(M):
            x[k, j] /= scale
    for i in range(N):
        corr[i, i] = 1
        for j in range(i + 1, N):
            for k in range(M):
                corr[i, j] += x[k, i] * x[k, j]
            corr[j, i] = corr[i, j]
    return corr


# BLAS


@kernel
def product(a, b):
    c = zeros(f32[len(a), b.shape[1]])
    for i, j, k in grid(len(a), b.shape[1], len(b)):
        c[i, j] += a[i, k] * b[k, j]
    return c


@kernel
def gemm(alpha: f32, beta: f32, a: f32[N, P], b: f32[P, M], c: f32[N, M]):
    """C = alpha A B + beta C"""
    ab = product(a, b)
    for i, j in grid(N, M):
        c[i, j] = alpha * ab[i, j] + beta * c[i, j]


@kernel
def gemver(alpha: f32, beta: f32, a: f32[N, N], u: f32[2, N], v: f32[2, N], y: f32[N], z: f32[N]):
    """A += u0 v0' + u1 v1', x = beta A' y + z, w = alpha A x"""
    x, w = zeros(f32[N]), zeros(f32[N])
    for i, j in grid(N, N):
        a[i, j] += u[0, i] * v[0, j] + u[1, i] * v[1, j]
    for i in range(N):
        x[i] = beta * sum(a[j, i] * y[j] for j in range(N)) + z[i]
    for i in range(N):
        w[i] = alpha * sum(a[i, j] * x[j] for j in range(N))
    return x, w


@kernel
def gesummv(alpha: f32, beta: f32, a: f32[N, N], b: f32[N, N], x: f32[N]):
    """y = alpha A x + beta B x"""
    y = zeros(f32[N])
    for i in range(N):
        ax, bx = 0.0, 0.0
        for j in range(N):
            ax += a[i, j] * x[j]
            bx += b[i, j] * x[j]
        y[i] = alpha * ax + beta * bx
    return y


@kernel
def symm(alpha: f32, beta: f32, a: f32[N, N], b: f32[N, M], c: f32[N, M]):
    """C = alpha A B + beta C, where A is symmetric and only its lower triangle is given"""
    whole = zeros(f32[N, N])
    for i, k in grid(N, N):
        whole[i, k] = a[i, k] if k <= i else a[k, i]
    ab = product(whole, b)
    for i, j in grid(N, M):
        c[i, j] = alpha * ab[i, j] + beta * c[i, j]


@kernel
def syrk(alpha: f32, beta: f32, a: f32[N, P], c: f32[N, N]):
    """The lower triangle of C = alpha A A' + beta C"""
    for i in range(N):
        for j in range(i + 1):
            c[i, j] = alpha * sum(a[i, k] * a[j, k] for k in range(P)) + beta * c[i, j]


@kernel
def syr2k(alpha: f32, beta: f32, a: f32[N, P], b: f32[N, P], c: f32[N, N]):
    """The lower triangle of C = alpha (A B' + B A') + beta C"""
    for i, j in grid(N, N):
        if j <= i:
            ab = sum(a[i, k] * b[j, k] for k in range(P))
            ba = sum(b[i, k] * a[j, k] for k in range(P))
            c[i, j] = alpha * (ab + ba) + beta * c[i, j]


@kernel
def trmm(alpha: f32, a: f32[N, N], b: f32[N, M]):
    """B = alpha A' B, where A is lower triangular with ones on its diagonal"""
    for i, j in grid(N, M):
        for k in range(i + 1, N):
            b[i, j] += a[k, i] * b[k, j]
        b[i, j] *= alpha


# Other linear algebra


@kernel
def two_mm(alpha: f32, beta: f32, a: f32[P, N], b: f32[N, M], c: f32[M, N], d: f32[P, N]):
    """D = alpha A B C + beta D"""
    abc = product(product(a, b), c)
    for i, j in grid(P, N):
        d[i, j] = alpha * abc[i, j] + beta * d[i, j]


@kernel
def three_mm(a: f32[P, N], b: f32[N, M], c: f32[M, P], d: f32[P, N]):
    """(A B) (C D)"""
    return product(product(a, b), product(c, d))


@kernel
def atax(a: f32[M, N], x: f32[N]):
    """A' A x"""
    y = zeros(f32[N])
    for i in range(M):
        ax = sum(a[i, j] * x[j] for j in range(N))
        for j in range(N):
            y[j] += a[i, j] * ax
    return y


@kernel
def bicg(a: f32[M, N], p: f32[N], r: f32[M]):
    """q = A p, s = A' r"""
    q, s = zeros(f32[M]), zeros(f32[N])
    for i, j in grid(M, N):
        q[i] += a[i, j] * p[j]
        s[j] += a[i, j] * r[i]
    return q, s


@kernel
def doitgen(a: f32[CUBE, CUBE, P], x: f32[P, P]):
    """Each row of A is multiplied by X, in place."""
    for r, q in grid(CUBE, CUBE):
        row = zeros(f32[P])
        for p, s in grid(P, P):
            row[p] += a[r, q, s] * x[s, p]
        for p in range(P):
            a[r, q, p] = row[p]


@kernel
def mvt(a: f32[N, N], y1: f32[N], y2: f32[N], x1: f32[N], x2: f32[N]):
    """x1 += A y1, x2 += A' y2"""
    for i, j in grid(N, N):
        x1[i] += a[i, j] * y1[j]
        x2[i] += a[j, i] * y2[j]


# Solvers


@kernel
def cholesky(a: f32[N, N]):
    """The lower triangle of A becomes L, where A = L L'."""
    for k in range(N):
        a[k, k] = sqrt(a[k, k])
        for i in range(k + 1, N):
            a[i, k] /= a[k, k]
        for i in range(k + 1, N):
            for j in range(k + 1, i + 1):
                a[i, j] -= a[i, k] * a[j, k]


@kernel
def durbin(r: f32[N]):
    """Solves T y = -r, where T is the Toeplitz matrix of 1, r[0], r[1] and so on."""
    y, alpha, beta = zeros(f32[N]), -r[0], 1.0
    y[0] = alpha
    for k in range(1, N):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + sum(r[k - 1 - i] * y[i] for i in range(k))) / beta
        z = zeros(f32[N])
        for i in range(k):
            z[i] = y[i] + alpha * y[k - 1 - i]
        for i in range(k):
            y[i] = z[i]
        y[k] = alpha
    return y


@kernel
def gramschmidt(a: f32[M, N]):
    """A = Q R, by the modified method, which uses up A."""
    q, r = zeros(f32[M, N]), zeros(f32[N, N])
    for k in range(N):
        r[k, k] = sqrt(sum(a[i, k] * a[i, k] for i in range(M)))
        for i in range(M):
            q[i, k] = a[i, k] / r[k, k]
        for j in range(k + 1, N):
            for i in range(M):
                r[k, j] += q[i, k] * a[i, j]
            for i in range(M):
                a[i, j] -= q[i, k] * r[k, j]
    return q, r


@kernel
def lu(a: f32[N, N]):
    """A becomes L and U, without pivoting. L's diagonal of ones is not stored."""
    for k in range(N):
        for i in range(k + 1, N):
            a[i, k] /= a[k, k]
            for j in range(k + 1, N):
                a[i, j] -= a[i, k] * a[k, j]


@kernel
def ludcmp(a: f32[N, N], b: f32[N]):
    """Solves A x = b through L and U."""
    lu(a)
    x = zeros(f32[N])
    for i in range(N):
        x[i] = b[i]
        for j in range(i):
            x[i] -= a[i, j] * x[j]
    for i in reversed(range(N)):
        for j in reversed(range(i + 1, N)):
            x[i] -= a[i, j] * x[j]
        x[i] /= a[i, i]
    return x


@kernel
def trisolv(lower: f32[N, N], b: f32[N]):
    """Solves L x = b."""
    x = zeros(f32[N])
    for i in range(N):
        x[i] = (b[i] - sum(lower[i, j] * x[j] for j in range(i))) / lower[i, i]
    return x


# Medley

DECAY = math.exp(-0.25)
GAIN = (1 - DECAY) ** 2 / (1 + 0.5 * DECAY - DECAY**2)


@kernel
def smoothed_and_turned(x):
    """Deriche's filter along the rows: one of second order in each direction."""
    rows, columns = x.shape
    forwards, out = zeros(f32[rows, columns]), zeros(f32[columns, rows])
    for i in range(rows):
        x1, y1, y2 = 0.0, 0.0, 0.0
        for j in range(columns):
            y = GAIN * x[i, j] - 0.75 * GAIN * DECAY * x1 + 2 * DECAY * y1 - DECAY**2 * y2
            forwards[i, j], x1, y1, y2 = y, x[i, j], y, y1
        x1, x2, y1, y2 = 0.0, 0.0, 0.0, 0.0
        for j in reversed(range(columns)):
            y = 1.25 * GAIN * DECAY * x1 - GAIN * DECAY**2 * x2 + 2 * DECAY * y1 - DECAY**2 * y2
            out[j, i], x1, x2, y1, y2 = forwards[i, j] + y, x[i, j], x1, y, y1
    return out


@kernel
def deriche(image: f32[M, N]):
    return smoothed_and_turned(smoothed_and_turned(image))


@kernel
def floyd_warshall(path: i32[N, N]):
    """The lengths of the shortest paths. No cycle is negative, so step k leaves row k and
    column k as they are, and may read them before it starts."""
    for k in range(N):
        to, onwards = zeros(i32[N]), zeros(i32[N])
        for i in range(N):
            to[i], onwards[i] = path[i, k], path[k, i]
        for i, j in grid(N, N):
            path[i, j] = min(path[i, j], to[i] + onwards[j])


@kernel
def nussinov(bases: u8[N]):
    """The most pairs that each stretch of RNA can fold into. Bases pair if they add up to 3."""
    best = zeros(i32[N, N])
    for length in range(1, N):
        for i in range(N - length):
            j = i + length
            if length > 1:
                best[i, j] = best[i + 1, j - 1] + (bases[i] + bases[j] == 3)
            for k in range(i, j):
                best[i, j] = max(best[i, j], best[i, k] + best[k + 1, j])
    return best


# Stencils


@kernel
def implicit_sweep(source, target, along, across):
    """Solves a tridiagonal system for each line, with ones at both ends. It transposes."""
    p, q = zeros(f32[N, N]), zeros(f32[N, N])
    for i in range(1, N - 1):
        q[i, 0] = target[0, i] = target[N - 1, i] = 1
        for j in range(1, N - 1):
            known = across * (source[i - 1, j] + source[i + 1, j]) + (1 - 2 * across) * source[i, j]
            pivot = 1 + 2 * along - along * p[i, j - 1]
            p[i, j] = along / pivot
            q[i, j] = (known + along * q[i, j - 1]) / pivot
        for j in range(N - 2, 0, -1):
            target[j, i] = p[i, j] * target[j + 1, i] + q[i, j]


@kernel
def adi(u: f32[N, N]):
    """Heat diffusion by Peaceman and Rachford's alternating directions."""
    v = zeros(f32[N, N])
    for _ in range(STEPS):
        implicit_sweep(u, v, 0.5, 0.25)
        implicit_sweep(v, u, 0.25, 0.5)


@kernel
def fdtd_2d(source: f32[STEPS], ex: f32[N, M], ey: f32[N, M], hz: f32[N, M]):
    """Yee's scheme for a transverse electric field."""
    for t in range(STEPS):
        for i, j in grid(N, M):
            if i == 0:
                ey[i, j] = source[t]
            else:
                ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
            if j > 0:
                ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])
        for i, j in grid(N - 1, M - 1):
            hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


@kernel
def heat_step(a, b):
    for i in range(1, CUBE - 1):
        for j in range(1, CUBE - 1):
            for k in range(1, CUBE - 1):
                around = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
                around += a[i, j, k - 1] + a[i, j, k + 1]
                b[i, j, k] = 0.25 * a[i, j, k] + 0.125 * around


@kernel
def heat_3d(a: f32[CUBE, CUBE, CUBE], b: f32[CUBE, CUBE, CUBE]):
    for _ in range(STEPS):
        heat_step(a, b)
        heat_step(b, a)


@kernel
def jacobi_1d(a: f32[N * N], b: f32[N * N]):
    for _ in range(STEPS):
        for old, new in ((a, b), (b, a)):
            for i in range(1, N * N - 1):
                new[i] = (old[i - 1] + old[i] + old[i + 1]) * (1 / 3)


@kernel
def jacobi_2d(a: f32[N, N], b: f32[N, N]):
    for _ in range(STEPS):
        for old, new in ((a, b), (b, a)):
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
                    new[i, j] = 0.2 * (old[i, j] + around)


@kernel
def seidel_2d(a: f32[N, N]):
    """Each point becomes the mean of its nine, of which four are already new."""
    for _ in range(STEPS):
        for i in range(1, N - 1):
            for j in range(1, N - 1):
                a[i, j] = sum(a[i + r, j + c] for r in (-1, 0, 1) for c in (-1, 0, 1)) / 9
