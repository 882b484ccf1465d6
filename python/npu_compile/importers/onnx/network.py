"""From an ONNX file to a network with samples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from npu_compile.dialects.elements import Array
from npu_compile.frontend.shapes import Shapes
from npu_compile.importers.calibration import Calibration, calls
from npu_compile.importers.check.samples import RejectedError
from npu_compile.importers.inputs import Declared, input_shapes, port_element
from npu_compile.importers.network import Kind, Layer, Network, Sample, refusal
from npu_compile.importers.onnx.bodies import expand_functions, resolve_control_flow
from npu_compile.importers.onnx.caches import pin_total_lengths
from npu_compile.importers.onnx.model import CONTROL_FLOW, check_operators, layer_of, load, opset
from npu_compile.importers.onnx.opsets import OLDEST, upgraded
from npu_compile.importers.onnx.qonnx import without_quantisers
from npu_compile.importers.onnx.runtime import rerun, samples_of
from npu_compile.importers.onnx.upstream import type_of, upstream
from npu_compile.support.files import display_name
from npu_compile.toolchain import tools

_OF_SHAPES = ("Shape", "Size", "EyeLike")  # They read no element of their operand.
_LONGEST_SHAPE = 64
# In any other operator, the values of the first operand do not bear on the result's shape.
_SIZED_BY_DATA = (
    *("ConstantOfShape", "NonMaxSuppression", "NonZero", "Range", "Unique"),
    *("ImageDecoder", "StringNormalizer", "StringSplit"),
    *("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"),
)


def read_network(
    data: bytes, path: Path, shapes: Shapes, calibration: Sequence[Calibration] | None = None
) -> Network:
    tools.record("onnx", onnx.__version__)
    filename, model = display_name(path), load(data, path)
    inputs = _pin_inputs(model.graph, shapes, filename)
    model, quantisation = upgraded(without_quantisers(model, filename), OLDEST, filename), None
    example = None
    pin_total_lengths(model.graph)
    if calibration is not None:
        from npu_compile.importers.onnx.quantiser import quantised

        typical = calls(calibration, inputs, filename)
        (model, quantisation), example = quantised(model, typical, filename), typical[0]
    while True:  # Only samples show which branch an If takes, and how many steps a Scan has.
        expand_functions(model)
        check_operators(model.graph, filename)
        try:
            framework, samples = samples_of(model, inputs, example)
        except RejectedError as rejection:
            raise rejection.refusal(filename, "ONNX Runtime") from None
        constants = _constants(model.graph, samples[0])
        if not resolve_control_flow(model, samples[0], constants, filename):
            break
    outputs = [each.name for each in model.graph.output]
    network = Network(
        filename, framework, list(inputs), outputs, [], constants, samples, quantisation
    )
    network.rerun = partial(rerun, model)
    network.layers = [_layer(network, model, node) for node in model.graph.node]
    for node in model.graph.node:
        if _may_vary_in_shape(network, node) and not _has_static_results(network, model, node):
            raise refusal(filename, layer_of(node), "its result's shape depends on the data")
    return network


def _pin_inputs(graph: onnx.GraphProto, shapes: Shapes, filename: str) -> dict[str, Kind]:
    """Old exporters list the weights among the inputs."""
    weights = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in weights]
    dtypes, declared = [], []
    for each in inputs:
        kind = each.type.tensor_type
        dtypes.append(np.dtype(helper.tensor_dtype_to_np_dtype(kind.elem_type or 8)))
        sizes = [d.dim_value if d.dim_value > 0 else _symbol(d) for d in kind.shape.dim]
        element = port_element(each.name, dtypes[-1] if kind.elem_type else None, filename)
        declared.append(Declared([each.name], sizes if kind.HasField("shape") else None, element))
    kinds = list(map(Kind, input_shapes(declared, shapes, filename), dtypes))
    for each, kind in zip(inputs, kinds):
        each.type.CopyFrom(type_of(kind))
    return {each.name: kind for each, kind in zip(inputs, kinds)}


def _symbol(size: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if size.HasField("dim_value"):
        return int(size.dim_value)
    return size.dim_param if size.dim_param not in ("", "?", "None") else None


def _constants(graph: onnx.GraphProto, sample: Sample) -> dict[str, Array]:
    found = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    fixed = {"", *found, *(x.name for x in graph.input if not np.size(sample.get(x.name, 0)))}
    for node in graph.node:
        follows = node.op_type not in CONTROL_FLOW and fixed.issuperset(node.input)
        if follows or node.op_type in _OF_SHAPES:
            fixed.update(node.output)
    return found | {name: sample[name] for name in sample.keys() & fixed}


def _layer(network: Network, model: onnx.ModelProto, node: onnx.NodeProto) -> Layer:
    layer, version = layer_of(node), opset(model)
    attributes = {key: value for key, value in layer.attributes.items() if key != "consumed_inputs"}
    if layer.meaning in ("Softmax", "LogSoftmax") and version < 13:
        attributes = {"axis": 1, "flattens": True} | attributes
    if layer.meaning == "Resize" and version < 11:
        layer = replace(layer, meaning="Upsample")
    training = layer.input(2) if layer.meaning == "Dropout" else ""
    if training and np.any(network.constants.get(training, True)):
        raise refusal(network.filename, layer, "its results are random in training")
    results = [network.kinds.get(name) for name in node.output]
    other = None if node.domain else upstream(node, version, results)
    return replace(layer, attributes=attributes, upstream=other)


def _may_vary_in_shape(network: Network, node: onnx.NodeProto) -> bool:
    """The samples show the shapes, but not that every input gives the same."""
    names = [name for name in node.input if name]
    sizing = names if node.op_type in _SIZED_BY_DATA else names[1:]
    are_tensors = all(name in network.kinds for name in names)
    is_standard = not node.domain and onnx.defs.has(node.op_type)
    return are_tensors and is_standard and any(n not in network.constants for n in sizing)


def _has_static_results(network: Network, model: onnx.ModelProto, node: onnx.NodeProto) -> bool:
    types = {name: type_of(network.kinds[name]) for name in node.input if name}
    known = {name: network.constants[name] for name in types.keys() & network.constants.keys()}
    data = {n: numpy_helper.from_array(x) for n, x in known.items() if x.size <= _LONGEST_SHAPE}
    schema = onnx.defs.get_schema(node.op_type, opset(model))
    results = shape_inference.infer_node_outputs(schema, node, types, data, model.opset_import)
    kinds = [result.tensor_type for result in results.values()]
    sizes = [size for kind in kinds for size in kind.shape.dim]
    return all(k.HasField("shape") for k in kinds) and all(s.HasField("dim_value") for s in sizes)
