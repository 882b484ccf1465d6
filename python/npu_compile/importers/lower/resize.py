"""Resizes. Their places are known when the model is compiled, so they need no look-ups."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.bands import Band, weighted_sum
from npu_compile.importers.lower.moves import repeated, taken
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import UnsupportedError
from npu_compile.importers.lower.tensors import Tensor, elementwise, integers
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
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Tensor:
    chosen, factors = list(axes or range(x.rank)), np.divide(result.shape, x.shape)
    if len(given := scales.array if isinstance(scales, Tensor) else scales or ()):
        factors[chosen] = given
    elif sizes and keep_aspect_ratio_policy != "stretch":
        asked = np.divide(integers(sizes), np.take(x.shape, chosen))
        factors[chosen] = asked.min() if keep_aspect_ratio_policy == "not_larger" else asked.max()
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = np.tile([0.0, 1.0], (x.rank, 1))
    if crops and roi:
        regions[chosen] = roi.array.reshape(2, -1).T
    geometry = zip(x.shape, result.shape, factors, regions)
    places = [_places(coordinate_transformation_mode, *each) for each in geometry]
    within = [np.clip(each, 0, size - 1) for each, size in zip(places, x.shape)]
    if mode == "nearest":
        x = nearest(x, [_NEAREST[nearest_mode](each) for each in within])
    elif mode.removeprefix("bi") in ("linear", "cubic") and is_float(x.dtype):
        kernel, reach = (partial(_cubic, cubic_coeff_a), 2) if "cubic" in mode else (_linear, 1)
        for axis, size in enumerate(x.shape):
            if not np.array_equal(places[axis], range(size)):
                stretch = max(1 / factors[axis], 1) if antialias else 1
                centres = (within if crops else places)[axis]
                band = _band(centres, size, kernel, reach, stretch, bool(exclude_outside))
                x = weighted_sum(x, axis, band)
    else:
        raise UnsupportedError(f"it has the mode {mode} on {x.dtype.name}")
    for axis, (each, clipped) in enumerate(zip(places, within)):
        if crops and (each != clipped).any():
            inside = Tensor.constant(each == clipped).along(axis, x.rank)
            x = elementwise(lambda inside, x: inside.select(x, extrapolation_value), inside, x)
    return x.to(result.dtype)


def _places(transformation: str, old: int, new: int, factor: float, region: Array) -> Array:
    """Where in the input each element of the result lies."""
    steps = np.arange(new, dtype=float)
    if transformation == "align_corners":
        return steps * (old - 1) / max(new - 1, 1)
    if transformation == "asymmetric" or (transformation, new) == ("pytorch_half_pixel", 1):
        return steps / factor
    if transformation in ("half_pixel", "pytorch_half_pixel"):
        return (steps + 0.5) / factor - 0.5
    if transformation == "half_pixel_symmetric":
        return np.asarray((steps + 0.5) / factor - 0.5 + (old - new / factor) / 2)
    if transformation == "tf_half_pixel_for_nn":
        return (steps + 0.5) / factor
    if transformation == "tf_crop_and_resize":
        first, last = region * (old - 1)
        return np.asarray(np.linspace(first, last, new) if new > 1 else [(first + last) / 2])
    raise UnsupportedError(f"it has the coordinates {transformation}")


def _linear(distance: Array) -> Array:
    return np.where(distance < 1, 1 - distance, 0)


def _cubic(a: float, distance: Array) -> Array:
    """This is Keys's kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _band(
    centres: Array,
    size: int,
    kernel: Callable[[Array], Array],
    reach: int,
    stretch: float,
    exclude_outside: bool,
) -> Band:
    """Antialiasing stretches the kernel. A tap beyond an edge reads the edge, or is excluded."""
    half = int(np.ceil(reach * stretch))
    taps = np.floor(centres).astype(int)[:, None] + np.arange(1 - half, half + 1)
    weights, inside = kernel(abs(taps - centres[:, None]) / stretch), np.clip(taps, 0, size - 1)
    if exclude_outside:
        weights = weights * (taps == inside)
    return Band(inside, weights / weights.sum(axis=1, keepdims=True))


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
