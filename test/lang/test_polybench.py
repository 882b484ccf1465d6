"""PolyBench's kernels compile to what they give as Python, and that is their mathematics."""

import numpy as np
import pytest

from benchmarks import polybench
from helpers.loops import assert_same, check_on_the_host

with pytest.MonkeyPatch.context() as patch:
    patch.setenv("POLYBENCH_SIZE", "6")
    KERNELS = polybench.kernels()


def toeplitz(r):
    places = np.arange(len(r))
    return np.concatenate([[1], r])[abs(places[:, None] - places)]


def shortest(path):
    for _ in path:
        path = np.minimum(path, (path[:, :, None] + path[None]).min(1))
    return path


def symmetric(a):
    return np.tril(a) + np.tril(a, -1).T


MATHEMATICS = {
    "covariance": lambda x: np.cov(x.T),
    "correlation": lambda x: np.corrcoef(x.T),
    "gemm": lambda p, q, a, b, c: p * a @ b + q * c,
    "symm": lambda p, q, a, b, c: p * symmetric(a) @ b + q * c,
    "syrk": lambda p, q, a, c: np.tril(p * a @ a.T + q * c) + np.triu(c, 1),
    "syr2k": lambda p, q, a, b, c: np.tril(p * (a @ b.T + b @ a.T) + q * c) + np.triu(c, 1),
    "trmm": lambda p, a, b: p * (b + np.tril(a, -1).T @ b),
    "atax": lambda a, x: a.T @ a @ x,
    "doitgen": lambda a, x: a @ x,
    "cholesky": lambda a: np.linalg.cholesky(a) + np.triu(a, 1),
    "durbin": lambda r: np.linalg.solve(toeplitz(r), -r),
    "gramschmidt": lambda a: (qr := np.linalg.qr(a)).Q * np.sign(np.diag(qr.R)),
    "ludcmp": np.linalg.solve,
    "trisolv": lambda a, b: np.linalg.solve(np.tril(a), b),
    "floyd_warshall": shortest,
}


def test_all_are_there():
    assert len(KERNELS) == 30


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_right(name):
    inputs = polybench.inputs_for(kernel := KERNELS[name])
    check_on_the_host(kernel, inputs)
    if name in MATHEMATICS:
        first = polybench.outputs_of(kernel, inputs)[0]
        assert_same([first], [MATHEMATICS[name](*inputs)], tolerance=1e-4)
