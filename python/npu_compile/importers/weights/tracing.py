"""Finds the small integers that a float tensor was made of, by following its layers back."""

from dataclasses import dataclass, replace

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.moves import RESHAPES
from npu_compile.importers.narrow import Grid
from npu_compile.importers.network import Layer, is_float
from npu_compile.importers.rewrite import Rewriter

_DIGITS = ("int8", "uint8", "int4", "uint4", "int2", "uint2")


def grid_of(graph: Rewriter, name: str) -> Grid | None:
    """Gives a tensor that follows from constants as digits, zeros and scales, if it has any."""
    if name in graph.constants and graph.kinds[name].dtype.name in _DIGITS:
        return Grid.of(graph.constants[name])
    layer = graph.makers.get(name)
    if layer is None or layer.meaning not in _STEPS or name != layer.outputs[0]:
        return None
    if layer.meaning in (*RESHAPES, "Transpose") or name in graph.constants:
        return _STEPS[layer.meaning](graph, layer)
    return _dequantised(graph, layer) if layer.meaning == "DequantizeLinear" else None


def _reshaped(graph: Rewriter, layer: Layer) -> Grid | None:
    grid, shape = grid_of(graph, layer.inputs[0]), graph.kinds[layer.outputs[0]].shape
    return grid and grid.moved(lambda x: x.reshape(shape))


def _transposed(graph: Rewriter, layer: Layer) -> Grid | None:
    grid = grid_of(graph, layer.inputs[0])
    return grid and grid.transposed(tuple(layer.attributes.get("perm", ())) or None)


def _converted(graph: Rewriter, layer: Layer) -> Grid | None:
    """A product that was rounded to 16 bits and is widened again lies on no grid."""
    old, new = (graph.kinds[name].dtype for name in (layer.inputs[0], layer.outputs[0]))
    keeps = not is_float(old) and new.kind == "i" and new.itemsize > old.itemsize
    if is_float(new):
        keeps = not is_float(old) or new.itemsize <= old.itemsize
    return grid_of(graph, layer.inputs[0]) if keeps else None


def _dequantised(graph: Rewriter, layer: Layer) -> Grid | None:
    known = all(name in graph.constants for name in layer.inputs[1:] if name)
    grid = grid_of(graph, layer.inputs[0]) if known else None
    if grid is None:
        return None
    shape, block = grid.digits.shape, layer.attributes.get("block_size", 0)
    axis = layer.attributes.get("axis", 1) % max(len(shape), 1)

    def spread(x: Array) -> Array:
        if (x == x.flat[0]).all():
            return np.full([1] * len(shape), x.flat[0])
        if block:
            return x.repeat(block, axis)[tuple(map(slice, shape))]
        return x.reshape([-1 if n == axis else 1 for n in range(len(shape))])

    zeros = graph.constants.get(layer.input(2), np.zeros(1)).astype(np.float32)
    return Grid(grid.digits, spread(zeros), spread(graph.constants[layer.inputs[1]]))


def _with_a_constant(graph: Rewriter, layer: Layer) -> Grid | None:
    """Subtracting comes before scaling, as it does in every quantiser."""
    shape = graph.kinds[layer.outputs[0]].shape
    pairs = [layer.inputs, layer.inputs[::-1]][: 2 if layer.meaning == "Mul" else 1]
    for name, other in pairs:
        is_whole = graph.kinds[name].shape == shape and other in graph.constants
        if is_whole and (grid := grid_of(graph, name) or _whole_numbers(graph, name)):
            x = graph.constants[other]
            x = x.reshape([1] * (len(shape) - x.ndim) + list(x.shape))
            if not (grid.scales == 1).all():
                return replace(grid, scales=grid.scales * x) if layer.meaning == "Mul" else None
            if layer.meaning == "Mul":
                return replace(grid, scales=x) if is_float(x.dtype) else None
            return replace(grid, zeros=grid.zeros + x.astype(np.float32))
    return None


def _whole_numbers(graph: Rewriter, name: str) -> Grid | None:
    """PyTorch converts the integers by itself if they meet a float."""
    x = graph.constants.get(name)
    return Grid.of(x) if x is not None and np.array_equal(x.astype(np.int8), x) else None


_STEPS = {
    **dict.fromkeys(RESHAPES, _reshaped),
    "Transpose": _transposed,
    "Cast": _converted,
    "DequantizeLinear": _dequantised,
    "Sub": _with_a_constant,
    "Mul": _with_a_constant,
}


@dataclass(frozen=True)
class Rows:
    """An activation of bytes with a scale and a zero point for each row, or for all."""

    digits: str
    scale: str
    zero: str = ""


def rows_of(graph: Rewriter, name: str) -> Rows | None:
    """Sees through DequantizeLinear, and through torchao's `(float(x) - float(zero)) * scale`."""

    def source(name: str) -> str:
        while layer := graph.maker(name, "Cast", *RESHAPES):
            name = layer.inputs[0]
            if graph.kinds[name].dtype.itemsize == 1:
                break
        return name

    length = graph.kinds[name].shape[-1]
    while layer := graph.maker(name, *RESHAPES):
        name = layer.inputs[0]
    if layer := graph.maker(name, "DequantizeLinear"):
        found = Rows(*layer.inputs)
        if np.prod(graph.kinds[found.scale].shape) > 1:
            return None
    elif layer := graph.maker(name, "Mul"):
        centred = graph.maker(layer.inputs[0], "Sub")
        cast, zero = centred.inputs if centred else (layer.inputs[0], "")
        if not (converted := graph.maker(cast, "Cast")):
            return None
        found = Rows(converted.inputs[0], layer.inputs[1], zero and source(zero))
        if zero and graph.kinds[zero].shape != graph.kinds[found.scale].shape:
            return None
    else:
        return None
    shape, scale = graph.kinds[name].shape, graph.kinds[found.scale].shape
    by_row = np.prod(scale) == 1 or scale == (*shape[:-1], 1)
    are_bytes = all(
        graph.kinds[n].dtype.name in _DIGITS[:2] for n in (found.digits, found.zero) if n
    )
    fits = graph.kinds[found.digits].shape == shape and shape[-1:] == (length,)
    return found if by_row and are_bytes and fits else None
