"""Rules that leave less to compute: BatchNorm goes into the weights of the layer before it."""

from itertools import accumulate

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.reductions import EPSILON, batch_norm_terms
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import Layer
from npu_compile.importers.rewrite import Rewriter, Rule
from npu_compile.importers.weights.tracing import grid_of


def _split_as_slices(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning != "Split":
        return None
    axis = layer.attributes.get("axis", 0)
    ends = list(accumulate((graph.kinds[name].shape[axis] for name in layer.outputs), initial=0))
    return [
        layer.becomes("Slice", layer.inputs[:1], name, starts=[start], ends=[end], axes=[axis])
        for name, start, end in zip(layer.outputs, ends, ends[1:])
    ]


def _bias_into_product(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """Exporters write a dense layer as MatMul and Add."""
    if layer.meaning != "Add" or layer.attributes:
        return None
    total, bias = sorted(layer.inputs, key=lambda name: name in graph.constants)
    product = graph.sole_maker(total, "MatMul")
    if not product or bias not in graph.constants:
        return None
    matrices = all(len(graph.kinds[name].shape) == 2 for name in product.inputs)
    if not matrices or graph.kinds[total] != graph.kinds[layer.outputs[0]]:
        return None
    return [product.becomes("Gemm", [*product.inputs, bias], layer.outputs[0])]


def _batch_norm_into_weights(graph: Rewriter, norm: Layer) -> list[Layer] | None:
    if norm.meaning != "BatchNormalization" or not _only_scales(graph, norm):
        return None
    before = graph.sole_maker(norm.inputs[0], "Conv", "ConvTranspose", "Gemm", "MatMul")
    if not before or not all(name in graph.constants for name in before.inputs[1:] if name):
        return None
    if grid_of(graph, before.inputs[1]):  # Small weights would no longer be small.
        return None
    weights, attributes = graph.constants[before.inputs[1]], dict(before.attributes)
    is_dense = len(graph.kinds[norm.inputs[0]].shape) == weights.ndim == 2
    if not (is_dense or before.meaning.startswith("Conv")):
        return None
    parameters = [Tensor.constant(graph.constants[name]) for name in norm.inputs[1:]]
    terms = batch_norm_terms(parameters, norm.attributes.get("epsilon", EPSILON))
    factor, offset = (term.array for term in terms)
    bias = graph.constants.get(before.input(2), np.zeros(1)) * attributes.pop("beta", 1)
    folded = _scaled_filters(before, weights, factor), bias * factor + offset
    inputs = [before.inputs[0], *(graph.new(array.astype(weights.dtype)) for array in folded)]
    meaning = "Gemm" if before.meaning == "MatMul" else before.meaning
    return [before.becomes(meaning, inputs, norm.outputs[0], **attributes)]


def _only_scales(graph: Rewriter, norm: Layer) -> bool:
    """In training, BatchNorm also takes statistics from the batch."""
    flags = norm.attributes
    trains = flags.get("training_mode") or not flags.get("is_test", 1)
    fixed = all(name in graph.constants for name in norm.inputs[1:])
    return fixed and not trains and graph.has_one_result(norm) and bool(flags.get("spatial", 1))


def _scaled_filters(layer: Layer, weights: Array, factor: Array) -> Array:
    if layer.meaning == "ConvTranspose":
        groups = layer.attributes.get("group", 1)
        grouped = weights.reshape(groups, -1, weights.shape[1], weights[0, 0].size)
        return np.asarray(grouped * factor.reshape(groups, 1, -1, 1)).reshape(weights.shape)
    filters_first = layer.meaning == "Conv" or layer.attributes.get("transB")
    return np.asarray((weights.T * factor).T if filters_first else weights * factor)


RULES: list[Rule] = [_split_as_slices, _bias_into_product, _batch_norm_into_weights]
