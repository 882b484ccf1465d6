"""Moves a QuantizeLinear in front of layers that only pick or clamp. That changes no result."""

from dataclasses import replace

import numpy as np

from npu_compile.importers.lower.moves import RESHAPES
from npu_compile.importers.network import Kind, Layer
from npu_compile.importers.requantise.grids import Grid, behind, written
from npu_compile.importers.rewrite import Rewriter, Rule

_KEEP_ALL = (*RESHAPES, "Transpose", "Expand", "DepthToSpace", "SpaceToDepth", "Concat")


def _before_clamp(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result, clamp = written(graph, layer), graph.sole_maker(layer.input(0), "Relu", "Clip")
    if not result or not clamp:
        return None
    lowest = 0 if clamp.meaning == "Relu" else -np.inf
    low, high = _number(graph, clamp, 1, "min", lowest), _number(graph, clamp, 2, "max", np.inf)
    if low is None or high is None:
        return None
    limits = {
        key: result.nearest(limit)
        for key, limit, end in (("min", low, -np.inf), ("max", high, np.inf))
        if result.nearest(limit) != result.nearest(end)
    }
    if not limits:
        return [replace(layer, inputs=(clamp.inputs[0], *layer.inputs[1:]), upstream=None)]
    first = _quantised(graph, layer, clamp.inputs[0], result)
    return [first, clamp.becomes("Clip", first.outputs, result.tensor, **limits)]


def _before_move(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result, move = written(graph, layer), graph.makers.get(layer.input(0))
    if not result or not move or not _only_picks(graph, move):
        return None
    count = len(move.inputs) if move.meaning == "Concat" else 1
    are_bytes = all(behind(graph, name) for name in move.inputs[:count])
    # Quantising floats before a slice would quantise what it drops too.
    if not are_bytes and (
        move.meaning == "Slice" or not graph.sole_maker(layer.input(0), move.meaning)
    ):
        return None
    parts = [_quantised(graph, layer, name, result) for name in move.inputs[:count]]
    inputs = [*(part.outputs[0] for part in parts), *move.inputs[count:]]
    attributes = dict(move.attributes)
    if move.meaning == "Pad":
        fill = _number(graph, move, 2, "value", 0)
        if fill is None:
            return None
        if len(inputs) > 2:
            inputs[2] = graph.new(np.array(result.nearest(fill)))
        else:
            attributes["value"] = result.nearest(fill)
    return [*parts, move.becomes(move.meaning, inputs, result.tensor, **attributes)]


def _only_picks(graph: Rewriter, layer: Layer) -> bool:
    """Only forms that we lower ourselves count, since torch-mlir's is made for the floats."""
    if layer.meaning in _KEEP_ALL:
        return all(0 not in graph.kinds[name].shape for name in layer.inputs if name)
    if not all(name in graph.constants for name in layer.inputs[1:] if name):
        return False
    if layer.meaning == "Slice":
        steps = graph.constants.get(layer.input(4), layer.attributes.get("steps") or [1])
        return bool(np.min(steps) > 0)
    if layer.meaning == "Resize":
        old, new = (np.array(graph.kinds[n].shape) for n in (layer.inputs[0], layer.outputs[0]))
        way = layer.attributes.get("coordinate_transformation_mode", "half_pixel")
        floors = layer.attributes.get("nearest_mode") == "floor"
        repeats = way == ("asymmetric" if floors else "half_pixel") and not (new % old).any()
        return layer.attributes.get("mode", "nearest") == "nearest" and repeats
    if layer.meaning == "Pad":
        return bool(layer.attributes.get("mode", "constant") == "constant")
    return layer.meaning == "MaxPool" and graph.has_one_result(layer)


def _quantised(graph: Rewriter, layer: Layer, name: str, result: Grid) -> Layer:
    made = graph.new(Kind(graph.kinds[name].shape, result.dtype))
    return layer.becomes(layer.meaning, [name, *layer.inputs[1:]], made)


def _number(graph: Rewriter, layer: Layer, place: int, key: str, default: float) -> float | None:
    """A constant that is either an operand or an attribute."""
    name = layer.input(place)
    value = graph.constants.get(name) if name else np.array(layer.attributes.get(key, default))
    return None if value is None or value.size != 1 or np.isnan(value) else float(value.item())


RULES: list[Rule] = [_before_clamp, _before_move]
