"""Finds the masks of a quantised attention's scores, and makes them integers that are added."""

from typing import NamedTuple

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.fixed_rows import HIDDEN, LARGEST_MASK, SCORE_UNIT
from npu_compile.importers.lower.rescale import I32
from npu_compile.importers.network import Kind, Layer
from npu_compile.importers.requantise.sums import Sums
from npu_compile.importers.rewrite import Rewriter

_ELEMENTWISE = ("Add", "Sub", "Mul", "Cast", "Where", "Not", "And", "Or", "Equal", "NotEqual")


class Choice(NamedTuple):
    """A mask that has one constant where a condition holds, and another elsewhere."""

    condition: str
    yes: Array
    no: Array


Mask = Choice | str  # A name stands for any tensor of floats.


def without_masks(sums: Sums, name: str) -> tuple[str, list[Mask]]:
    """Splits scores into a sum of bounded terms, and what is added to that or put in its place."""
    graph = sums.graph

    def is_hiding(term: str) -> bool:
        return term in graph.constants and bool((graph.constants[term] <= -LARGEST_MASK).all())

    def is_mask(term: str) -> bool:
        reach = sums.reach(without_masks(sums, term)[0])
        return reach is None or (term in graph.constants and reach >= LARGEST_MASK)

    if layer := graph.maker(name, "Where"):
        condition, *sides = layer.inputs
        if len(shown := [side for side in sides if not is_hiding(side)]) == 1:
            scores, masks = without_masks(sums, shown[0])
            values = (np.array(-np.inf if is_hiding(side) else 0) for side in sides)
            if scores not in graph.constants:
                return scores, [*masks, Choice(condition, *values)]
    if (layer := graph.maker(name, "Add")) and not layer.attributes:
        kinds = {term: is_mask(term) for term in layer.inputs}
        term, mask = sorted(layer.inputs, key=kinds.__getitem__)
        if kinds[mask] and not kinds[term]:
            scores, masks = without_masks(sums, term)
            return scores, [*masks, mask]
    return name, []


def mask_in_steps(graph: Rewriter, reader: Layer, mask: Mask, layers: list[Layer]) -> str:
    """Appends the layers that compute the mask. It is no larger than it must be to broadcast."""
    if isinstance(mask, str):
        mask = _narrowed(graph, mask, layers)
        if mask in graph.constants:
            return graph.new(_steps(graph.constants[mask]))
        where = next((each for each in layers if mask in each.outputs), graph.makers.get(mask))
        sides = where.inputs[1:] if where and where.meaning == "Where" else ()
        if not (where and sides and all(side in graph.constants for side in sides)):
            made = graph.new(Kind(graph.kinds[mask].shape, I32))
            layers.append(reader.becomes("ScoresFromFloat", [mask], made))
            return made
        mask = Choice(where.inputs[0], *(graph.constants[side] for side in sides))
    if mask.condition in graph.constants:
        return graph.new(_steps(np.where(graph.constants[mask.condition], mask.yes, mask.no)))
    inputs = [_narrowed(graph, mask.condition, layers), *(graph.new(_steps(x)) for x in mask[1:])]
    made = graph.new(Kind(_broadcast(graph, inputs), I32))
    layers.append(reader.becomes("Where", inputs, made))
    return made


def _steps(reals: Array) -> Array:
    steps = np.rint(np.minimum(reals.astype(float), LARGEST_MASK) / SCORE_UNIT)
    return np.where(reals > -LARGEST_MASK, steps, HIDDEN).astype(I32)


def _narrowed(graph: Rewriter, name: str, layers: list[Layer]) -> str:
    """Exporters repeat a mask for every query before they compute on it. This leaves that out."""
    if name in graph.constants:
        value = graph.constants[name]
        is_uniform = value.size > 1 and (value == value.flat[0]).all()
        return graph.new(np.array(value.flat[0])) if is_uniform else name
    if layer := graph.maker(name, "Expand"):
        return _narrowed(graph, layer.inputs[0], layers)
    if not (layer := graph.maker(name, *_ELEMENTWISE)):
        return name
    inputs = [_narrowed(graph, each, layers) for each in layer.inputs]
    if inputs == list(layer.inputs):
        return name
    made = graph.new(Kind(_broadcast(graph, inputs), graph.kinds[name].dtype))
    layers.append(layer.becomes(layer.meaning, inputs, made, **layer.attributes))
    return made


def _broadcast(graph: Rewriter, names: list[str]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(graph.kinds[name].shape for name in names))
