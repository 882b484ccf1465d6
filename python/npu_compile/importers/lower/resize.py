"""Resizes that need no look-ups: repetition, and linear interpolation as a product."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.moves import repeated, taken
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, working_type
from npu_compile.importers.lower.tensors import Tensor, weighed
from npu_compile.importers.network import Kind, is_float


def _resize(
    result: Kind,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | Sequence[float] | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: Sequence[int] | None = None,
    antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
    **_: float,  # these concern only cubic interpolation and cropping
) -> Tensor:
    if antialias or keep_aspect_ratio_policy != "stretch":
        raise UnsupportedError("it antialiases, or keeps the aspect ratio")
    factors = np.divide(result.shape, x.shape)
    if len(given := scales.array if isinstance(scales, Tensor) else scales or ()):
        factors[list(axes or range(x.rank))] = given
    places = [
        _places(coordinate_transformation_mode, *each)
        for each in zip(x.shape, result.shape, factors)
    ]
    if mode == "nearest":
        return nearest(x, [_NEAREST[nearest_mode](each) for each in places])
    if mode not in ("linear", "bilinear") or not is_float(x.dtype):
        raise UnsupportedError(f"it has the mode {mode} on {x.dtype.name}")
    for axis, each in enumerate(places):
        if not np.array_equal(each, range(x.shape[axis])):
            weights = np.maximum(1 - abs(each[:, None] - np.arange(x.shape[axis])), 0)
            x = weighed(x, axis, Tensor.constant(weights, working_type(x.dtype)), Scalar.__mul__)
    return x.to(result.dtype)


def _places(transformation: str, old: int, new: int, factor: float) -> Array:
    """Where in the input each element of the result lies."""
    steps = np.arange(new, dtype=float)
    if transformation == "align_corners":
        places = steps * (old - 1) / max(new - 1, 1)
    elif transformation == "asymmetric" or (transformation, new) == ("pytorch_half_pixel", 1):
        places = steps / factor
    elif transformation in ("half_pixel", "pytorch_half_pixel"):
        places = (steps + 0.5) / factor - 0.5
    else:
        raise UnsupportedError(f"it has the coordinates {transformation}")
    return np.clip(places, 0, old - 1)


_NEAREST: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


def nearest(x: Tensor, indices: Sequence[Array]) -> Tensor:
    counts = [len(each) // size for each, size in zip(indices, x.shape)]
    for axis, (each, size) in enumerate(zip(indices, x.shape)):
        if not np.array_equal(each, np.repeat(range(size), counts[axis])):
            x, counts[axis] = taken(x, axis, each.astype(int).tolist()), 1
    return repeated(x, counts)


def _upsample(result: Kind, x: Tensor, scales: Any = None, *, mode: str = "nearest") -> Tensor:
    """Resize had this meaning before opset 11."""
    old: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(result, x, None, scales, mode=mode, **old)


OPERATORS: dict[str, Lowering] = {"Resize": _resize, "Upsample": _upsample}
