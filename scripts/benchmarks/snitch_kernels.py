"""The kernels of xDSL's Snitch paper as linalg on memrefs, each with its NumPy oracle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Shape = tuple[int, ...]  # () is a scalar, passed in a register
FAST = "fastmath<fast> : f64"
MULTIPLY_ADD = f"%p = arith.mulf %x0, %x1 {FAST}\n%y = arith.addf %x2, %p {FAST}"


@dataclass(frozen=True)
class Kernel:
    """A function `kernel`. Its last argument is the result."""

    shapes: tuple[Shape, ...]
    body: str
    oracle: Callable[..., np.ndarray]

    @property
    def text(self) -> str:
        arguments = ", ".join(f"%a{n}: {_type(shape)}" for n, shape in enumerate(self.shapes))
        return f"func.func public @kernel({arguments}) {{\n{self.body}\nreturn\n}}\n"


def _type(shape: Shape) -> str:
    return f"memref<{'x'.join(map(str, shape))}xf64>" if shape else "f64"


def _generic(
    loops: str, maps: str, operands: Sequence[tuple[str, Shape]], body: str, reduced: int = 0
) -> str:
    """The last `reduced` loops are reductions. `body` makes %y from %x0, %x1, ..."""
    kinds = ['"parallel"'] * (loops.count(",") + 1 - reduced) + ['"reduction"'] * reduced
    affine = ", ".join(f"affine_map<({loops}) -> ({one})>" for one in maps.split("|"))
    *ins, (out, out_shape) = operands
    names, types = ", ".join(n for n, _ in ins), ", ".join(_type(shape) for _, shape in ins)
    return f"""linalg.generic {{indexing_maps = [{affine}], iterator_types = [{", ".join(kinds)}]}}
      ins({names} : {types}) outs({out} : {_type(out_shape)}) {{
    ^bb0({", ".join(f"%x{n}: f64" for n in range(len(operands)))}):
      {body}
      linalg.yield %y : f64
    }}"""


def _arguments(shapes: Sequence[Shape]) -> list[tuple[str, Shape]]:
    return [(f"%a{n}", shape) for n, shape in enumerate(shapes)]


def _fill(scalar: str, shapes: Sequence[Shape]) -> str:
    loops = ", ".join(f"d{n}" for n in range(len(shapes[-1])))
    operands = [(scalar, ()), _arguments(shapes)[-1]]
    return _generic(loops, f"| {loops}", operands, "").replace("yield %y", "yield %x0")


def _filled(shapes: Sequence[Shape], value: float = 0.0) -> str:
    return f"%first = arith.constant {value} : f64\n{_fill('%first', shapes)}\n"


def fill(m: int, n: int) -> Kernel:
    shapes = ((), (m, n))
    return Kernel(shapes, _fill("%a0", shapes), lambda x: np.full((m, n), x))


def add(m: int, n: int) -> Kernel:
    shapes = ((m, n),) * 3
    body = f"%y = arith.addf %x0, %x1 {FAST}"
    return Kernel(shapes, _generic("i, j", "i, j | i, j | i, j", _arguments(shapes), body), np.add)


def relu(m: int, n: int) -> Kernel:
    shapes, body = ((m, n),) * 2, f"%y = arith.maximumf %x0, %zero {FAST}"
    text = _generic("i, j", "i, j | i, j", _arguments(shapes), body)
    return Kernel(shapes, f"%zero = arith.constant 0.0 : f64\n{text}", lambda x: np.maximum(x, 0))


def matmul(m: int, k: int, n: int) -> Kernel:
    shapes = ((m, k), (k, n), (m, n))
    text = _generic("i, j, k", "i, k | k, j | i, j", _arguments(shapes), MULTIPLY_ADD, reduced=1)
    return Kernel(shapes, _filled(shapes) + text, np.matmul)


def convolution(m: int, n: int) -> Kernel:
    shapes = ((1, 1, m + 2, n + 2), (1, 1, 3, 3), (1, 1, m, n))
    maps = "b, c, h + r, w + s | f, c, r, s | b, f, h, w"
    text = _generic("b, f, h, w, c, r, s", maps, _arguments(shapes), MULTIPLY_ADD, reduced=3)
    return Kernel(shapes, _filled(shapes) + text, lambda x, w: (_windows(x) * w).sum((-2, -1)))


def _pool(
    m: int, n: int, operation: str, first: float, reduce: Callable[..., np.ndarray]
) -> Kernel:
    """With stride 1, as published, on an input with one row and one column to spare."""
    shapes = ((1, 1, m + 3, n + 3), (3, 3), (1, 1, m, n))
    maps, body = "b, c, h + r, w + s | r, s | b, c, h, w", f"%y = arith.{operation} %x2, %x0 {FAST}"
    text = _filled(shapes, first) + _generic("b, c, h, w, r, s", maps, _arguments(shapes), body, 2)
    return Kernel(shapes, text, lambda x, _: reduce(_windows(x[..., :-1, :-1]), (-2, -1)))


def _windows(x: np.ndarray) -> np.ndarray:
    return sliding_window_view(x, (1, 1, 3, 3))[..., 0, 0, :, :]


# By their published names. A matmul's sizes are M, K, N.
KERNELS: dict[str, Callable[..., Kernel]] = {
    "fill": fill,
    "sum": add,
    "relu": relu,
    "matmul": matmul,
    "conv2d_d1_s1_3x3": convolution,
    "pooling_nchw_max_d1_s2_3x3": lambda m, n: _pool(m, n, "maximumf", -10000.0, np.max),
    "pooling_nchw_sum_d1_s2_3x3": lambda m, n: _pool(m, n, "addf", 0.0, np.sum),
}
