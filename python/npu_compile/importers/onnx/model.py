"""Loads an ONNX file, with its external data, as one flat graph of operators that we know of."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx import external_data_helper, helper, inliner, numpy_helper

from npu_compile.importers.integers import QLINEAR
from npu_compile.importers.network import Layer, first_line, refusal
from npu_compile.support.errors import CompileError, Location
from npu_compile.support.files import display_name

_MICROSOFT = (*QLINEAR, "QGemm", "QuantizeLinear", "DequantizeLinear", "Gelu")
_BRANCHES = {True: "then_branch", False: "else_branch"}
_RANDOM = ("Bernoulli", "Multinomial")


def load(data: bytes, path: Path) -> onnx.ModelProto:
    where = Location(display_name(path))
    try:
        model = onnx.load_model_from_string(data)
    except Exception:  # protobuf's own class differs between its implementations
        model = None
    if model is None or not _is_whole(model):
        remedy = "check that it is an ONNX model, and that it was copied whole"
        raise CompileError("this file is damaged, or not an ONNX model", where, remedy)
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except Exception as failure:
        message = f"cannot read the model's external data: {first_line(failure)}"
        raise CompileError(message, where, "keep the file of weights beside the model") from None
    for each in (*model.opset_import, *model.graph.node):
        each.domain = "" if each.domain == "ai.onnx" else each.domain
    if model.functions:
        model = inliner.inline_local_functions(model)
    _check_operators(model.graph, where.file)
    return model


def take_branch(model: onnx.ModelProto, choice: onnx.NodeProto, taken: bool, filename: str) -> None:
    """Puts one branch of an If in its place. Exporters write one where a shape decides."""
    graph, branch = model.graph, helper.get_node_attr_value(choice, _BRANCHES[taken])
    _check_operators(branch, filename)
    pairs = zip(branch.output, choice.output, strict=True)
    links = [helper.make_node("Identity", [inner.name], [outer]) for inner, outer in pairs]
    place = list(graph.node).index(choice)
    graph.initializer.extend(branch.initializer)
    for node in reversed([*branch.node, *links]):
        graph.node.insert(place + 1, node)
    del graph.node[place]


def opset(model: onnx.ModelProto) -> int:
    return next((int(each.version) for each in model.opset_import if not each.domain), 1)


def layer_of(node: onnx.NodeProto) -> Layer:
    name = node.name or next(filter(None, node.output), node.op_type)
    operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    attributes = {each.name: _plain(helper.get_attribute_value(each)) for each in node.attribute}
    return Layer(name, operator, node.op_type, tuple(node.input), tuple(node.output), attributes)


def is_dilated(attributes: Mapping[str, Any]) -> bool:
    return any(gap > 1 for gap in attributes.get("dilations", ()))


def _is_whole(model: onnx.ModelProto) -> bool:
    """protobuf accepts a file that is cut between fields, and gives bytes for a broken string."""
    graph = model.graph
    texts = [
        text for n in graph.node for text in (n.name, n.op_type, n.domain, *n.input, *n.output)
    ]
    texts += [each.name for each in (*graph.input, *graph.output)]
    texts += [each.domain for each in model.opset_import]
    return bool(graph.output and model.opset_import) and all(isinstance(t, str) for t in texts)


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _check_operators(graph: onnx.GraphProto, filename: str) -> None:
    for node in graph.node:
        if why := _why_not(node):
            raise refusal(filename, layer_of(node), why)


def _why_not(node: onnx.NodeProto) -> str:
    if node.domain:
        known = node.domain == "com.microsoft" and node.op_type in _MICROSOFT
        return "" if known else "it is not one of ONNX's own"
    if not onnx.defs.has(node.op_type):
        return f"onnx {onnx.__version__} does not know it"
    if node.op_type.startswith("Random") or node.op_type in _RANDOM:
        return "its results are random"
    if node.op_type != "If" and any(each.HasField("g") for each in node.attribute):
        return "loops are not supported"
    flags = layer_of(node).attributes if node.op_type == "AveragePool" else {}
    if flags.get("ceil_mode") and flags.get("count_include_pad") and is_dilated(flags):
        return "ONNX and ONNX Runtime disagree on count_include_pad with ceil_mode and dilations"
    return ""
