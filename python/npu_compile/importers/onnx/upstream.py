"""Gives one ONNX node to torch-mlir's importer, as a model of its own."""

from collections.abc import Sequence
from functools import partial

import onnx
from onnx import helper, numpy_helper, version_converter
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import Kind, Upstream

_OLDEST = 22  # torch-mlir knows some operators only from this opset on.


def upstream(node: onnx.NodeProto, opset: int, results: Sequence[Kind | None]) -> Upstream:
    function = partial(_function, node, opset, results)
    return Upstream(tuple(node.input), function, "torch-onnx-to-torch-backend-pipeline", True)


def type_of(kind: Kind) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(kind.dtype), kind.shape)


def _function(
    original: onnx.NodeProto,
    opset: int,
    results: Sequence[Kind | None],
    operands: Sequence[Kind | Array | None],
    wanted: Sequence[bool],
) -> ir.Module:
    ins = ["" if x is None else f"in{n}" for n, x in enumerate(operands)]
    outs = ["" if kind is None else f"out{n}" for n, kind in enumerate(results)]
    node = helper.make_node(original.op_type, ins, outs, domain=original.domain)
    node.attribute.extend(original.attribute)
    graph = helper.make_graph([node], "layer", [], [])
    for name, x in zip(ins, operands):
        if isinstance(x, Kind):
            graph.input.append(helper.make_value_info(name, type_of(x)))
        elif x is not None:
            graph.initializer.append(numpy_helper.from_array(x, name))
    for name, kind, is_wanted in zip(outs, results, wanted):
        if kind:
            listed = graph.output if is_wanted else graph.value_info
            listed.append(helper.make_value_info(name, type_of(kind)))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    if opset < _OLDEST:
        model = onnx.shape_inference.infer_shapes(version_converter.convert_version(model, _OLDEST))
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=ir.Context.current)
    onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
    return module
