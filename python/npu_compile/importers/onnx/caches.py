"""Gives ONNX Runtime's GroupQueryAttention the one form in which its shapes are static."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# These operands are the keys' cache, each batch's last position, and the longest sequence's length.
_PAST, _LASTS, _TOTAL = 3, 5, 6


def pin_total_lengths(graph: onnx.GraphProto) -> None:
    """A total past the cache's length would grow it. One that is data becomes that length."""
    varying = {each.name for each in graph.input} - {each.name for each in graph.initializer}
    nodes = []
    for node in graph.node:
        is_grouped = node.op_type == "GroupQueryAttention" and len(node.input) > _TOTAL
        if is_grouped and node.input[_TOTAL] in varying and node.input[_PAST]:
            nodes += _pinned(graph, node)
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(node.input):
            varying.update(filter(None, node.output))
        nodes.append(node)
    if len(nodes) > len(graph.node):
        del graph.node[:]
        graph.node.extend(nodes)


def _pinned(graph: onnx.GraphProto, node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The total no longer marks a first prompt, so a prompt's padding must count as tokens."""
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: int) -> str:
        name = f"{node.output[0]}/lengths.{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def number(value: int) -> str:
        name = f"{node.output[0]}/lengths/{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.int32), name))
        return name

    def size(name: str, axis: int) -> str:
        return add(
            "Gather", add("Cast", add("Shape", name), to=onnx.TensorProto.INT32), number(axis)
        )

    node.input[_TOTAL] = size(node.input[_PAST], 2)
    node.input[_LASTS] = add(
        "Max", node.input[_LASTS], add("Sub", size(node.input[0], 1), number(1))
    )
    return nodes
