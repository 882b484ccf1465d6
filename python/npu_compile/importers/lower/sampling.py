"""GridSample: interpolation at places that are data."""

from functools import reduce
from itertools import product

import numpy as np

from npu_compile.importers.lower.indexing import looked_up
from npu_compile.importers.lower.moves import sliced
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, working_type
from npu_compile.importers.lower.tensors import Body, Tensor, elementwise, iota
from npu_compile.importers.network import Kind, is_float

_CUBIC = -0.75  # This is the coefficient of Keys's kernel in both frameworks.


def _near(distance: Scalar) -> Scalar:
    return (distance * (_CUBIC + 2) - (_CUBIC + 3)) * distance * distance + 1


def _far(distance: Scalar) -> Scalar:
    return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC


# For each mode, the pixels around a place, by their offsets. A weight follows from the fraction.
_TAPS: dict[str, dict[int, Body]] = {
    "nearest": {0: lambda f: f.like(1)},
    "linear": {0: lambda f: -f + 1, 1: lambda f: f},
    "cubic": {
        -1: lambda f: _far(f + 1),
        0: _near,
        1: lambda f: _near(-f + 1),
        2: lambda f: _far(-f + 2),
    },
}


def _grid_sample(
    result: Kind,
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
    reflects_first: bool = False,
) -> Tensor:
    """ONNX rounds a place and then reflects it. PyTorch reflects first, which shows at ties."""
    mode, wide = mode.removeprefix("bi"), working_type(grid.dtype)
    if mode != "nearest" and not is_float(x.dtype):
        raise UnsupportedError(f"it interpolates {x.dtype.name}")

    def taps(number: int, size: int) -> list[tuple[Tensor, Tensor]]:
        """Gives the index and the weight of each tap along one axis. The grid lists x first."""

        def reflected(place: Scalar) -> Scalar:
            period = max(2 * (size - align_corners), 1)
            place = place - (place / period).math("floor") * period
            return place.min(-place + (period - 1 + align_corners))

        def in_pixels(unit: Scalar) -> Scalar:
            unit = unit.to(wide) + 1
            place = unit * 0.5 * (size - 1) if align_corners else (unit * size - 1) * 0.5
            if padding_mode == "border" and mode != "cubic":
                return place.max(0).min(size - 1)
            return reflected(place) if reflects_first and padding_mode == "reflection" else place

        def index(pixel: Scalar) -> Scalar:
            pixel = reflected(pixel) if padding_mode == "reflection" else pixel
            pixel = pixel.apply("arith.maxnumf", None, None, 0)  # It also replaces a NaN.
            return pixel.min(size - 1).to(np.int32)

        def tap(offset: int, weigh: Body) -> tuple[Tensor, Tensor]:
            def weight(place: Scalar, base: Scalar) -> Scalar:
                if padding_mode != "zeros":
                    return weigh(place - base)
                outside = base.compare("lt", -offset) | base.compare("ge", size - offset)
                return outside.select(base.like(0), weigh(place - base))

            return elementwise(lambda n: index(n + offset), bases), elementwise(
                weight, places, bases
            )

        column = x.rank - 3 - number
        units = sliced(grid, {grid.rank - 1: range(column, column + 1)})
        places = elementwise(in_pixels, units.reshaped([grid.shape[0], 1, *grid.shape[1:-1]]))
        bases = elementwise(lambda n: n.math("roundeven" if mode == "nearest" else "floor"), places)
        return [tap(offset, weigh) for offset, weigh in _TAPS[mode].items()]

    def term(pixel: Scalar, *weights: Scalar) -> Scalar:
        weight = reduce(Scalar.__mul__, weights)
        if mode != "nearest":
            pixel = pixel.to(working_type(x.dtype)) * weight
        return weight.compare("ne", 0).select(pixel, 0)

    terms, planes = [], [iota(result.shape, 0), iota(result.shape, 1)]
    for corner in product(*(taps(number, size) for number, size in enumerate(x.shape[2:]))):
        indices, weights = zip(*corner)
        terms.append(elementwise(term, looked_up(x, [*planes, *indices]), *weights))
    return reduce(lambda a, b: elementwise(Scalar.__add__, a, b), terms).to(result.dtype)


OPERATORS: dict[str, Lowering] = {"GridSample": _grid_sample}
