"""Makes a float ONNX model int8, with ONNX Runtime's quantiser."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import onnx
import onnxruntime
from onnx import helper
from onnxruntime.quantization import quantize_static

from npu_compile.importers.accuracy import MEASURED, Quantisation, measured
from npu_compile.importers.calibration import (
    Role,
    Step,
    already_quantised,
    nothing_to_quantise,
    worth_quantising,
)
from npu_compile.importers.network import Sample
from npu_compile.importers.onnx.model import check_operators, layer_of, replace_nodes
from npu_compile.importers.onnx.opsets import upgraded
from npu_compile.importers.onnx.runtime import complaint, session_of
from npu_compile.support.errors import CompileError, Location

_OPSET = 13  # It has a scale for each channel.
_ROLES = {
    name: role
    for role, names in (
        (Role.PRODUCT, "Conv ConvTranspose Gemm MatMul"),
        (Role.ARITHMETIC, "Add Sub Mul"),
        (Role.FUNCTION, "Relu Clip LeakyRelu Elu Sigmoid Tanh HardSigmoid HardSwish Gelu Mish"),
        (Role.FUNCTION, "AveragePool GlobalAveragePool ReduceMean Concat"),
        (Role.MOVE, "Reshape Flatten Squeeze Unsqueeze Transpose MaxPool Slice Split Pad Resize"),
    )
    for name in names.split()
}
_QUANTISED = ("Quantize", "Dequantize", "QLinear", "QGemm", "Integer")


def quantised(
    model: onnx.ModelProto, samples: Sequence[Sample], filename: str
) -> tuple[onnx.ModelProto, Quantisation]:
    """Activations get their range on the samples, and weights a scale for each channel."""
    if any(mark in node.op_type for node in model.graph.node for mark in _QUANTISED):
        raise already_quantised(filename)
    check_operators(model.graph, filename)
    try:
        with TemporaryDirectory(prefix="npu-compile-") as folder:
            source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            model = _simplified(upgraded(model, _OPSET, filename), source)
            if not (nodes := _chosen(model.graph)):
                raise nothing_to_quantise(filename)
            waiting = iter(samples)
            quantize_static(
                source,
                result,
                SimpleNamespace(get_next=lambda: next(waiting, None)),
                op_types_to_quantize=sorted(_ROLES),
                nodes_to_quantize=nodes,
                per_channel=True,
            )
            made = onnx.load(result)
        if not any(node.op_type == "QuantizeLinear" for node in made.graph.node):
            raise nothing_to_quantise(filename)
        return made, _errors(model, made, samples)
    except (CompileError, MemoryError, OSError):
        raise
    except Exception as failure:
        message = f"ONNX Runtime cannot quantise the model: {complaint(failure)}"
        remedy = "check that it runs on the calibration data, and gives no NaN or infinity"
        raise CompileError(message, Location(filename), remedy) from None


def _simplified(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Folds constants and BatchNorm, and leaves the result at `path` too."""
    graph = model.graph
    weights = {each.name for each in graph.initializer}
    for each in [each for each in graph.input if each.name in weights]:
        graph.input.remove(each)  # As an input, it would not count as a constant.
    model.ir_version = max(model.ir_version, 4)
    del graph.value_info[:]  # They may still hold the sizes of another batch.
    for each in graph.output:
        each.type.tensor_type.ClearField("shape")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    model = onnx.load(path)
    domains = {"", *(node.domain for node in model.graph.node)}
    for each in [each for each in model.opset_import if each.domain not in domains]:
        model.opset_import.remove(each)
    for node in model.graph.node:
        node.name = layer_of(node).name
    replace_nodes(model.graph, partial(_without_addend, {x.name for x in model.graph.initializer}))
    onnx.save(model, path)
    return model


def _without_addend(constants: set[str], node: onnx.NodeProto) -> list[onnx.NodeProto] | None:
    """A Gemm may add a mask or a residual where a bias would be. That is a layer of its own."""
    layer = layer_of(node)
    if layer.meaning != "Gemm" or layer.input(2) in ("", *constants):
        return None
    if layer.attributes.get("beta", 1) != 1:
        return None
    product = f"{node.output[0]}/product"
    return [
        helper.make_node("Gemm", node.input[:2], [product], node.name, **layer.attributes),
        helper.make_node("Add", [product, node.input[2]], node.output, f"{node.name}/add"),
    ]


def _chosen(graph: onnx.GraphProto) -> list[str]:
    """The nodes to quantise. ONNX Runtime itself passes over those that compute on integers."""
    constants = {"", *(each.name for each in graph.initializer)}
    steps = {
        node.name: Step(
            _ROLES.get(node.op_type, Role.FLOAT),
            tuple(name for name in node.input if name not in constants),
            tuple(node.output),
        )
        for node in graph.node
    }
    chosen = worth_quantising(list(steps.values()))
    return [name for name, step in steps.items() if step in chosen]


def _errors(
    model: onnx.ModelProto, made: onnx.ModelProto, samples: Sequence[Sample]
) -> Quantisation:
    nodes = made.graph.node
    makers = {name: node for node in nodes for name in node.output}
    reals = {node.input[0]: node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    layers, theirs, ours = [], [], []
    for node in nodes:
        maker = makers.get(node.input[0]) if node.op_type == "QuantizeLinear" else None
        if maker and _ROLES.get(maker.op_type) != Role.MOVE:
            layers.append(maker.name)
            theirs.append(node.input[0].removesuffix("_QuantizeLinear_Input"))
            ours.append(reals[node.output[0]])
    before, after = session_of(model, theirs), session_of(made, ours)
    runs = (zip(before.run(theirs, x), after.run(ours, x)) for x in samples[:MEASURED])
    return measured(f"onnxruntime {onnxruntime.__version__}", len(samples), layers, runs)
