"""Brings a model of an old opset up to one that ONNX Runtime runs.

ONNX's converter does the work. It changes the meaning of the old broadcasts and of the old Resize,
so those are converted here.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from onnx import ModelProto, NodeProto, TypeProto, helper, shape_inference, version_converter

from npu_compile.importers.network import refusal
from npu_compile.importers.onnx.model import inferred_types, layer_of, opset, replace_nodes

OLDEST = 7  # ONNX Runtime starts here, and so does broadcasting as NumPy does it.


def upgraded(model: ModelProto, wanted: int, filename: str) -> ModelProto:
    """A model that the converter cannot take stays as it is, since onnx.reference may run it."""
    version = opset(model)
    if version < OLDEST:
        replace_nodes(model.graph, partial(_aligned, inferred_types(model), filename))
    if version < wanted:
        with suppress(RuntimeError, shape_inference.InferenceError):
            model = version_converter.convert_version(model, wanted)
    if version < 11 <= opset(model):
        for node in model.graph.node:
            if node.op_type == "Resize":
                _set(node, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return model


def _aligned(
    types: Mapping[str, TypeProto], filename: str, node: NodeProto
) -> list[NodeProto] | None:
    """`axis` said where the second operand starts. Appending axes of size 1 puts it there too."""
    layer = layer_of(node)
    is_placed = layer.attributes.get("broadcast") and "axis" in layer.attributes
    if not is_placed and node.op_type != "PRelu":
        return None
    if not all(n in types and types[n].tensor_type.HasField("shape") for n in node.input):
        raise refusal(filename, layer, "its ranks are unknown", "export with a later opset")
    rank, own_rank = (len(types[name].tensor_type.shape.dim) for name in node.input)
    if not is_placed and own_rank != 1:  # Only a vector of slopes has one for each channel.
        return None
    added = range(own_rank, rank - layer.attributes.get("axis", 1) % max(rank, 1))
    _set(node, axis=None)
    if not added:
        return None
    operand, node.input[1] = node.input[1], f"{node.output[0]}/aligned"
    return [helper.make_node("Unsqueeze", [operand], node.input[1:], axes=added), node]


def _set(node: NodeProto, **attributes: str | None) -> None:
    """None removes an attribute."""
    for old in [each for each in node.attribute if each.name in attributes]:
        node.attribute.remove(old)
    node.attribute.extend(helper.make_attribute(k, v) for k, v in attributes.items() if v)
