"""Takes the floats out of a softmax or a normalisation whose result is quantised."""

import math

import numpy as np

from npu_compile.importers.lower.fixed_rows import (
    LARGEST_SCORE,
    LARGEST_TERM,
    SCORE_UNIT,
)
from npu_compile.importers.lower.reductions import EPSILON
from npu_compile.importers.lower.rescale import I32
from npu_compile.importers.network import Kind, Layer
from npu_compile.importers.requantise.grids import written
from npu_compile.importers.requantise.masks import mask_in_steps, without_masks
from npu_compile.importers.requantise.sums import Sums
from npu_compile.importers.rewrite import Rewriter, Rule

# Within these limits, a result is at most one step from that of floats.
_LONGEST_ROW = 4096
_FINEST_SHARE = 2**-20
_LARGEST_GAIN, _LARGEST_OFFSET = 2**14, 2**11 - 1  # They are in steps of the result.
_MOST_MASKS = 2


def _softmax(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result, softmax = written(graph, layer), graph.maker(layer.input(0), "Softmax")
    if not result or not softmax or not _FINEST_SHARE < result.scale < 1:
        return None
    shape, sums = graph.kinds[result.tensor].shape, Sums(graph, softmax, LARGEST_SCORE)
    axis = softmax.attributes.get("axis", -1) % max(len(shape), 1)
    is_last = axis == len(shape) - 1
    if (
        not shape
        or shape[axis] > _LONGEST_ROW
        or (softmax.attributes.get("flattens") and not is_last)
    ):
        return None
    scores, masks = without_masks(sums, softmax.inputs[0])
    reach = sums.reach(scores)
    if reach is None or reach / SCORE_UNIT > LARGEST_SCORE or len(masks) > _MOST_MASKS:
        return None
    steps = [mask_in_steps(graph, softmax, mask, sums.layers) for mask in masks]
    # With a row's elements far apart, each lane has a row of its own, and no lanes need gathering.
    varying = [graph.kinds[name].shape for name in steps if name not in graph.constants]
    sums.columns_first = is_last and all(each[-2:-1] in ((), (1,)) for each in varying)
    total = sums.in_steps(scores, SCORE_UNIT)
    for mask in steps:
        masked = graph.new(
            Kind(np.broadcast_shapes(*(graph.kinds[n].shape for n in (total, mask))), I32)
        )
        sums.layers.append(softmax.becomes("Add", [total, mask], masked))
        total = masked
    if graph.kinds[total].shape != shape:
        return None
    attributes = {"axis": axis, "safe": bool(softmax.attributes.get("safe"))}
    attributes |= {"scale": result.scale, "zero": result.zero, "scores": softmax.inputs[0]}
    last = softmax.becomes("QLinearSoftmaxOfSums", [total], result.tensor, **attributes)
    return [*sums.layers, last]


def _normalisation(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result = written(graph, layer)
    norm = graph.maker(layer.input(0), "LayerNormalization", "RMSNormalization")
    if not result or not norm or norm.outputs[0] != layer.input(0):
        return None
    if not all(name in graph.constants for name in norm.inputs[1:] if name):
        return None
    shape, sums = graph.kinds[result.tensor].shape, Sums(graph, norm, LARGEST_TERM)
    axis = norm.attributes.get("axis", -1) % len(shape)
    count = math.prod(shape[axis:])
    if not sums.reach(norm.inputs[0]) or not 1 < count <= _LONGEST_ROW:
        return None
    gains, offsets = (
        graph.constants.get(norm.input(n), np.array(default)).astype(float) / result.scale
        for n, default in ((1, 1), (2, 0))
    )
    gains, offsets = gains * math.sqrt(count), offsets + result.zero
    unit = sums.finest_unit(norm.inputs[0])
    epsilon = norm.attributes.get("epsilon", EPSILON) / unit**2
    fits = abs(gains).max() < _LARGEST_GAIN and abs(offsets).max() < _LARGEST_OFFSET
    per_row = max(gains.ndim, offsets.ndim) > len(shape) - axis
    # Without an epsilon, a row of equal elements gives NaNs, which only floats have.
    if per_row or not fits or not 0 < epsilon < LARGEST_TERM**2:
        return None
    inputs = [sums.in_steps(norm.inputs[0], unit), graph.new(gains), graph.new(offsets)]
    attributes = {"axis": axis, "epsilon": epsilon, "centre": norm.meaning == "LayerNormalization"}
    return [*sums.layers, norm.becomes("QLinearNormOfSums", inputs, result.tensor, **attributes)]


RULES: list[Rule] = [_softmax, _normalisation]
