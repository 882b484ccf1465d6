"""Rules that bring a quantised model's contractions back to integers.

Such a model either wraps float operators in DequantizeLinear and QuantizeLinear (QDQ), or has
operators on integers (QLinear). Contractions end up in the second form, and the rest in the first.
"""

import logging

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.moves import RESHAPES
from npu_compile.importers.lower.reductions import extremes
from npu_compile.importers.network import Kind, Layer, is_float
from npu_compile.importers.rewrite import Rewriter, Rule

# ONNX Runtime's own operators, which its quantiser writes.
QLINEAR = tuple(
    f"QLinear{name}"
    for names in ("Add Mul Concat Where", "Sigmoid LeakyRelu Softmax AveragePool GlobalAveragePool")
    for name in names.split()
)
ON_INTEGERS = {
    "Conv": "QLinearConv",
    "ConvTranspose": "QLinearConvTranspose",
    "MatMul": "QLinearMatMul",
    "Gemm": "QLinearMatMul",
}
_DEQUANTIZE, _QUANTIZE = "DequantizeLinear", "QuantizeLinear"
_MOVES = (*RESHAPES, "Transpose", "MaxPool", "Gather")
_DYNAMIC = "quantized_decomposed.dequantize_per_tensor"  # Its scale may be computed at run time.


def _limits_as_clip(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """PyTorch may quantise to a part of a type's range."""
    if layer.meaning != _QUANTIZE or "limits" not in layer.attributes:
        return None
    attributes, whole = dict(layer.attributes), graph.new(graph.kinds[layer.outputs[0]])
    low, high = attributes.pop("limits")
    first = layer.becomes(_QUANTIZE, layer.inputs, whole, **attributes)
    return [first, layer.becomes("Clip", [whole], layer.outputs[0], min=low, max=high)]


def _qlinear_as_qdq(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning == "QGemm":
        inputs = [layer.input(n) for n in (*range(6), 7, 8, 6)]
        return [layer.becomes("QLinearMatMul", inputs, layer.outputs[0], **layer.attributes)]
    if layer.meaning not in QLINEAR:
        return None
    meaning, attributes = layer.meaning.removeprefix("QLinear"), dict(layer.attributes)
    if not attributes.get("channels_last"):
        attributes.pop("channels_last", None)
    if meaning == "Softmax":
        attributes["flattens"] = attributes.pop("opset") < 13
    names = list(layer.inputs)
    operands = [names.pop(0)] if meaning == "Where" else []
    names = names[2:] + names[:2] if meaning == "Concat" else names
    # Each operand is a tensor, a scale and a zero point. The result's scale and zero point follow.
    names += [""] * ((2 - len(names)) % 3)

    def real(name: str) -> str:
        return graph.new(Kind(graph.kinds[name].shape, np.dtype(np.float32)))

    triples = [names[n : n + 3] for n in range(0, len(names) - 2, 3)]
    parts = [layer.becomes(_DEQUANTIZE, triple, real(triple[0])) for triple in triples]
    operands += [part.outputs[0] for part in parts]
    result = real(layer.outputs[0])
    parts.append(layer.becomes(meaning, operands, result, **attributes))
    return [*parts, layer.becomes(_QUANTIZE, [result, *names[-2:]], layer.outputs[0])]


def _move_before_dequantizing(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning not in _MOVES or not graph.has_one_result(layer):
        return None
    source = graph.maker(layer.inputs[0], _DEQUANTIZE)
    if not source or not _has_positive_scales(graph, source):
        return None
    attributes, axis = dict(source.attributes), _channel_axis(graph, source)
    shape = graph.kinds[layer.outputs[0]].shape
    if axis is not None:
        if layer.meaning != "Transpose":
            return None
        permutation = layer.attributes.get("perm") or range(len(shape))[::-1]
        attributes["axis"] = permutation.index(axis)
    moved = graph.new(Kind(shape, graph.kinds[source.inputs[0]].dtype))
    by_data = layer.meaning == "Gather" and layer.inputs[1] not in graph.constants
    meaning = "GatherRows" if by_data else layer.meaning
    return [
        layer.becomes(meaning, [source.inputs[0], *layer.inputs[1:]], moved, **layer.attributes),
        source.becomes(_DEQUANTIZE, [moved, *source.inputs[1:]], layer.outputs[0], **attributes),
    ]


def cancel_round_trip(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    source = graph.maker(layer.input(0), _DEQUANTIZE)
    if layer.meaning != _QUANTIZE or not source:
        return None
    for each in (layer, source):
        if not _has_positive_scales(graph, each) or _channel_axis(graph, each) is not None:
            return None
    old, new = (
        [graph.constants.get(each.input(n), np.zeros(1)).item() for n in (1, 2)]
        for each in (source, layer)
    )
    if old != new or graph.kinds[source.inputs[0]] != graph.kinds[layer.outputs[0]]:
        return None
    return [layer.becomes("Identity", source.inputs[:1], layer.outputs[0])]


def _contract_in_integers(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    a, b = (graph.maker(layer.input(n), _DEQUANTIZE) for n in (0, 1))
    if layer.meaning not in ON_INTEGERS or not a or not b:
        return None
    attributes = dict(layer.attributes)
    beta = attributes.pop("beta", 1)
    for source, free in zip((a, b), _free_axes(graph, layer)):
        is_known = _has_positive_scales(graph, source)
        usable = (is_known or source.operator == _DYNAMIC) and not _holds_floats(graph, source)
        if not usable or _channel_axis(graph, source) not in (None, free) or beta != 1:
            if b.attributes.get("block_size") and b.outputs[0] in graph.constants:
                return None  # The rules in weights/ sum each block in integers.
            logging.getLogger(__name__).warning(
                "%s: the layer '%s' computes in floats, as its scales cannot move behind its sums",
                graph.network.filename,
                layer.name,
            )
            return None
    operands = [each.input(n) for each in (a, b) for n in range(3)]
    inputs = [*operands, "", "", _bias(graph, layer, a, b)]
    return [layer.becomes(ON_INTEGERS[layer.meaning], inputs, layer.outputs[0], **attributes)]


def _bias_into_contraction(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """Exporters write a dense layer on a stack of matrices as MatMul and Add."""
    if layer.meaning != "Add" or layer.attributes:
        return None
    total, bias = sorted(layer.inputs, key=lambda name: name in graph.constants)
    product = graph.sole_maker(total, "QLinearMatMul")
    if not product or product.input(6) or product.input(8) or bias not in graph.constants:
        return None
    shape, are_matrices = graph.kinds[total].shape, len(graph.kinds[product.inputs[3]].shape) > 1
    if not (shape and are_matrices) or graph.kinds[bias].shape != shape[-1:]:
        return None
    inputs = [*map(product.input, range(8)), bias]
    return [product.becomes(product.meaning, inputs, layer.outputs[0], **product.attributes)]


def requantise_in_contraction(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    source = graph.sole_maker(layer.input(0), *ON_INTEGERS.values())
    if layer.meaning != _QUANTIZE or not source or source.input(6):
        return None
    if _channel_axis(graph, layer) is not None:
        return None
    inputs = [*source.inputs[:6], layer.input(1), layer.input(2), source.input(8)]
    return [source.becomes(source.meaning, inputs, layer.outputs[0], **source.attributes)]


def _free_axes(graph: Rewriter, layer: Layer) -> tuple[int | None, int | None]:
    """For each operand, the axis along which its scale may vary: one that is not summed over."""
    if layer.meaning == "Conv":
        return None, 0
    if layer.meaning == "ConvTranspose":
        return None, 1 if layer.attributes.get("group", 1) == 1 else None
    a, b = (len(graph.kinds[name].shape) for name in layer.inputs[:2])
    rows, columns = (
        a - 2 + layer.attributes.get("transA", 0),
        b - 1 - layer.attributes.get("transB", 0),
    )
    return rows if a > 1 else None, columns if b > 1 else None


def _bias(graph: Rewriter, layer: Layer, a: Layer, b: Layer) -> str:
    """A bias stays an integer if it fits the sums. Else it is added as a float after them."""
    source = graph.maker(layer.input(2), _DEQUANTIZE)
    if not source or _holds_floats(graph, source):
        return layer.input(2)
    if not all(_has_positive_scales(graph, each) for each in (a, b, source)):
        return layer.input(2)
    a_scale, b_scale, scale = (graph.constants[x.inputs[1]].astype(float) for x in (a, b, source))
    is_vector = len(graph.kinds[source.inputs[0]].shape) == 1 and a_scale.size == 1
    if not is_vector or graph.constants.get(source.input(2), np.zeros(1)).any():
        return layer.input(2)
    unit = a_scale * b_scale * layer.attributes.get("alpha", 1)
    fits = np.allclose(scale, unit, 1e-6, 0) and _has_room(graph, layer, a, b, source)
    return source.inputs[0] if fits else layer.input(2)


def _has_room(graph: Rewriter, layer: Layer, a: Layer, b: Layer, bias: Layer) -> bool:
    """Whether no input can make a sum that starts from the bias overflow 32 bits.

    A dead channel has tiny weights and so a tiny scale, in which its bias nearly fills an int32.
    """

    def magnitudes(source: Layer) -> Array:
        kind, axis = graph.kinds[source.inputs[0]], _channel_axis(graph, source)
        zero = graph.constants.get(source.input(2), np.zeros(1)).astype(float)
        zero = zero.reshape([-1 if n == axis else 1 for n in range(len(kind.shape))])
        if source.inputs[0] in graph.constants:
            return np.asarray(abs(graph.constants[source.inputs[0]].astype(float) - zero))
        lowest, highest = extremes(kind.dtype)
        return np.broadcast_to(np.maximum(zero - lowest, highest - zero), kind.shape)

    weights = magnitudes(b)
    channel = 1 if layer.meaning == "ConvTranspose" else _free_axes(graph, layer)[1]
    others = tuple(axis for axis in range(weights.ndim) if axis != channel)
    products = magnitudes(a).max() * weights.sum(others)
    if products.max() >= 2**31:  # The lowering then sums in 64 bits.
        return True
    channels = max(products.size, magnitudes(bias).size)  # Groups repeat a transposed filter axis.
    return bool((np.resize(products, channels) + magnitudes(bias) < 2**31).all())


def _holds_floats(graph: Rewriter, layer: Layer) -> bool:
    return is_float(graph.kinds[layer.inputs[0]].dtype)


def _has_positive_scales(graph: Rewriter, layer: Layer) -> bool:
    """The scales must also be constants, for the whole tensor or for its channels."""
    known = all(name in graph.constants for name in layer.inputs[1:] if name)
    blocked = layer.attributes.get("block_size")
    return known and not blocked and bool((graph.constants[layer.inputs[1]] > 0).all())


def _channel_axis(graph: Rewriter, layer: Layer) -> int | None:
    if np.prod(graph.kinds[layer.inputs[1]].shape) == 1:
        return None
    return int(layer.attributes.get("axis", 1)) % len(graph.kinds[layer.inputs[0]].shape)


RULES: list[Rule] = [
    _limits_as_clip,
    _qlinear_as_qdq,
    _move_before_dequantizing,
    cancel_round_trip,
    _contract_in_integers,
    _bias_into_contraction,
    requantise_in_contraction,
]
