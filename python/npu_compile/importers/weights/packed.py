"""Rules for ONNX Runtime's operators on packed weights, which say the same in ONNX's terms."""

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import Layer, refusal
from npu_compile.importers.rewrite import Rewriter, Rule


def _unpacked(data: Array, bits: int, length: int) -> Array:
    """Each byte along the last axis holds several digits, with the first in its lowest bits."""
    digits = data[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return np.asarray(digits).reshape(*data.shape[:-1], -1)[..., :length]


def _dequantised(
    graph: Rewriter, layer: Layer, digits: Array, scales: Array, zeros: Array, axis: int, block: int
) -> Layer:
    def spread(x: Array) -> Array:
        return x.astype(np.float32).repeat(block, axis)[tuple(map(slice, digits.shape))]

    values = graph.new(((digits - spread(zeros)) * spread(scales)).astype(scales.dtype))
    inputs = [graph.new(each) for each in (digits, scales, zeros)]
    return layer.becomes("DequantizeLinear", inputs, values, axis=axis, block_size=block)


def _constants(graph: Rewriter, layer: Layer, *places: int) -> list[Array | None]:
    names = [layer.input(place) for place in places]
    if any(name and name not in graph.constants for name in names):
        raise refusal(graph.network.filename, layer, "its weights are computed at run time")
    return [graph.constants.get(name) for name in names]


def _product(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning != "MatMulNBits":
        return None
    data, scales, zeros, groups = _constants(graph, layer, 1, 2, 3, 4)
    assert data is not None and scales is not None
    length, count, block = (layer.attributes[key] for key in ("K", "N", "block_size"))
    bits, scales = layer.attributes.get("bits", 4), scales.reshape(count, -1)
    if zeros is None:
        zeros = np.full(scales.shape, 1 << bits - 1, np.uint8)
    elif zeros.dtype == np.uint8:
        zeros = _unpacked(zeros.reshape(count, -1), bits, scales.shape[1])
    zeros = zeros.reshape(scales.shape)
    if groups is not None:  # Each row of the weights names its own block.
        scales, zeros, block = scales[:, groups[:length]], zeros[:, groups[:length]], 1
    digits = _unpacked(data.reshape(count, -1), bits, length)
    weights = _dequantised(graph, layer, digits, scales, zeros, 1, block)
    inputs = [layer.inputs[0], weights.outputs[0], layer.input(5)]
    return [weights, layer.becomes("Gemm", inputs, layer.outputs[0], transB=1)]


def _gather(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning != "GatherBlockQuantized":
        return None
    digits, scales, zeros = _constants(graph, layer, 0, 2, 3)
    assert digits is not None and scales is not None
    flags = {"gather_axis": 0, "quantize_axis": 1, "block_size": 128, "bits": 4, **layer.attributes}
    bits, middle = flags["bits"], 0
    if digits.dtype == np.uint8:
        digits, middle = _unpacked(digits, bits, digits.shape[-1] * 8 // bits), 1 << bits - 1
        zeros = None if zeros is None else _unpacked(zeros, bits, scales.shape[-1])
    zeros = np.full(scales.shape, middle) if zeros is None else zeros
    digits = digits if digits.dtype == np.uint8 else digits.astype(np.int8)
    axis = flags["quantize_axis"] % digits.ndim
    table = _dequantised(graph, layer, digits, scales, zeros, axis, flags["block_size"])
    inputs = [table.outputs[0], layer.inputs[1]]
    return [table, layer.becomes("Gather", inputs, layer.outputs[0], axis=flags["gather_axis"])]


RULES: list[Rule] = [_product, _gather]
