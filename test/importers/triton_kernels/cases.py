from dataclasses import dataclass

import numpy as np

from npu_compile import Launch

CASES = {}


@dataclass(frozen=True)
class Case:
    launch: Launch
    loops: bool  # The import keeps a loop.
    warning: str | None


def case(name, kernel, grid, *values, loops=False, warning=None, **named):
    inputs = dict(zip(kernel.arg_names, values)) | named
    CASES[name] = Case(Launch(kernel, grid, inputs), loops or warning is not None, warning)


_RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return _RNG.standard_normal(shape).astype(dtype)


def integers(high, *shape, dtype=np.int32):
    return _RNG.integers(0, high, shape).astype(dtype)


def blank(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)
