"""Loads an ONNX file, with its external data, and reads and edits its graph."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from math import prod
from pathlib import Path
from typing import Any

import onnx
from onnx import external_data_helper, helper, inliner, numpy_helper, shape_inference

from npu_compile.importers.integers import QLINEAR
from npu_compile.importers.lower import microsoft
from npu_compile.importers.network import Layer, first_line, refusal
from npu_compile.support import limits
from npu_compile.support.errors import CompileError, Location
from npu_compile.support.files import display_name

_MICROSOFT = (
    *QLINEAR,
    "QGemm",
    "QuantizeLinear",
    "DequantizeLinear",
    "Gelu",
    "MatMulNBits",
    "GatherBlockQuantized",
)
_RMS_NORM = "SimplifiedLayerNormalization"  # ONNX Runtime has it in ONNX's own domain.
CONTROL_FLOW = ("If", "Scan")
_RANDOM = ("Bernoulli", "Multinomial")


def load(data: bytes, path: Path) -> onnx.ModelProto:
    where = Location(display_name(path))
    try:
        model = onnx.load_model_from_string(data)
    except Exception:  # The class differs between protobuf's implementations.
        model = None
    if model is None or not _is_whole(model):
        remedy = "check that it is an ONNX model, and that it was copied whole"
        raise CompileError("this file is damaged, or not an ONNX model", where, remedy)
    limits.WEIGHT_BYTES.check(sum(map(_external_bytes, model.graph.initializer)), where)
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
    except Exception as failure:
        message = f"cannot read the model's external data: {first_line(failure)}"
        raise CompileError(message, where, "keep the file of weights beside the model") from None
    for each in (*model.opset_import, *model.graph.node):
        each.domain = "" if each.domain == "ai.onnx" else each.domain
    if model.functions:
        model = inliner.inline_local_functions(model)
    return model


def _external_bytes(tensor: onnx.TensorProto) -> int:
    is_external = external_data_helper.uses_external_data(tensor)
    if not is_external or tensor.data_type not in helper.get_all_tensor_dtypes():
        return 0
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    return int(prod(tensor.dims) * dtype.itemsize) // (2 if "int4" in dtype.name else 1)


def replace_nodes(
    graph: onnx.GraphProto, rule: Callable[[onnx.NodeProto], Sequence[onnx.NodeProto] | None]
) -> bool:
    """`rule` gives the nodes that replace one, or None to keep it. Returns whether it gave any."""
    replacements = [(node, rule(node)) for node in graph.node]
    if not any(parts for _, parts in replacements):
        return False
    nodes = [copy(part) for node, parts in replacements for part in parts or [node]]
    del graph.node[:]
    graph.node.extend(nodes)
    return True


def inferred_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """The types that follow from the inputs. Those in the file may be for another batch."""
    bare = copy(model)
    del bare.graph.output[:], bare.graph.value_info[:]
    graph = shape_inference.infer_shapes(bare, data_prop=True).graph
    types = {x.name: helper.make_tensor_type_proto(x.data_type, x.dims) for x in graph.initializer}
    known = (x for x in (*graph.input, *graph.value_info) if x.type.tensor_type.elem_type)
    return {x.name: x.type for x in known} | types


def opset(model: onnx.ModelProto) -> int:
    return next((int(each.version) for each in model.opset_import if not each.domain), 1)


def layer_of(node: onnx.NodeProto) -> Layer:
    name = node.name or next(filter(None, node.output), node.op_type)
    operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    attributes = {each.name: _plain(helper.get_attribute_value(each)) for each in node.attribute}
    meaning = "RMSNormalization" if node.op_type == _RMS_NORM else node.op_type
    if node.domain and microsoft.PREFIX + meaning in microsoft.OPERATORS:
        meaning = microsoft.PREFIX + meaning
    return Layer(name, operator, meaning, tuple(node.input), tuple(node.output), attributes)


def check_operators(graph: onnx.GraphProto, filename: str) -> None:
    for node in graph.node:
        if why := _why_not(node):
            raise refusal(filename, layer_of(node), why)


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
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _why_not(node: onnx.NodeProto) -> str:
    if node.op_type == _RMS_NORM:
        return ""
    if node.domain:
        known = node.op_type in _MICROSOFT or microsoft.PREFIX + node.op_type in microsoft.OPERATORS
        known &= node.domain == "com.microsoft"
        if onnx.defs.has(node.op_type, node.domain):
            return f"the operators of {node.domain} are not supported"
        return "" if known else "it is not one of ONNX's own"
    if not onnx.defs.has(node.op_type):
        return f"onnx {onnx.__version__} does not know it"
    if node.op_type.startswith("Random") or node.op_type in _RANDOM:
        return "its results are random"
    if node.op_type not in CONTROL_FLOW and any(each.HasField("g") for each in node.attribute):
        return "loops are not supported"
    flags = layer_of(node).attributes if node.op_type == "AveragePool" else {}
    if flags.get("ceil_mode") and flags.get("count_include_pad") and is_dilated(flags):
        return "ONNX and ONNX Runtime disagree on count_include_pad with ceil_mode and dilations"
    return ""
