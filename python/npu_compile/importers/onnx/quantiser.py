"""Makes a float ONNX model int8, with ONNX Runtime's quantiser."""

import re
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
from npu_compile.importers.calibration import already_quantised, nothing_to_quantise
from npu_compile.importers.choice import Role
from npu_compile.importers.network import Sample
from npu_compile.importers.onnx.model import check_operators, layer_of, opset, replace_nodes
from npu_compile.importers.onnx.opsets import upgraded
from npu_compile.importers.onnx.plan import ROLES, Plan
from npu_compile.importers.onnx.runtime import complaint, session_of
from npu_compile.support.errors import CompileError, Location

_OPSET = 13  # It has a scale for each channel.
_FUSING = 20  # It has LayerNormalization and Gelu, which ONNX Runtime makes of their formulas.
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
            model = _simplified(_in_a_new_opset(model, source, filename), source)
            plan = Plan(model.graph)
            if not plan.nodes:
                raise nothing_to_quantise(filename)
            model.graph.node.extend(plan.probes)
            onnx.save(model, source)
            waiting = iter(samples)
            quantize_static(
                source,
                result,
                SimpleNamespace(get_next=lambda: next(waiting, None)),
                op_types_to_quantize=sorted(ROLES),
                nodes_to_quantize=plan.nodes,
                per_channel=True,
                extra_options={
                    "TensorQuantOverrides": {name: [{"symmetric": True}] for name in plan.centred},
                    "OpTypesToExcludeOutputQuantization": ["Identity"],
                },
            )
            made = onnx.load(result)
        plan.finish(made.graph)
        if not any(node.op_type == "QuantizeLinear" for node in made.graph.node):
            raise nothing_to_quantise(filename)
        return made, _errors(model, made, samples)
    except (CompileError, MemoryError, OSError):
        raise
    except Exception as failure:
        message = f"ONNX Runtime cannot quantise the model: {complaint(failure)}"
        remedy = "check that it runs on the calibration data, and gives no NaN or infinity"
        raise CompileError(message, Location(filename), remedy) from None


def _in_a_new_opset(model: onnx.ModelProto, path: Path, filename: str) -> onnx.ModelProto:
    operators = {node.op_type for node in model.graph.node}
    if "Softmax" in operators and opset(model) < _OPSET:
        model = _simplified(model, path)  # Without its rank, the converter flattens the operand.
    model = upgraded(model, _OPSET, filename)
    return upgraded(model, _FUSING, filename) if operators & {"Erf", "Sqrt"} else model


def _simplified(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Folds constants and BatchNorm, by way of a file at `path`."""
    graph = model.graph
    weights = {each.name for each in graph.initializer}
    for each in [each for each in graph.input if each.name in weights]:
        graph.input.remove(each)  # As an input, it would not count as a constant.
    model.ir_version = max(model.ir_version, 4)
    del graph.value_info[:]  # They may still hold the sizes of another batch.
    for each in graph.output:
        each.type.tensor_type.ClearField("shape")
    names = {name: layer_of(node).name for node in graph.node for name in node.output}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    model = onnx.load(path)
    domains = {"", *(node.domain for node in model.graph.node)}
    for each in [each for each in model.opset_import if each.domain not in domains]:
        model.opset_import.remove(each)
    taken: set[str] = set()
    for node in model.graph.node:  # A fused node takes the name of one that it replaces.
        own = layer_of(node).name
        wanted = names.get(node.output[0]) or re.sub(r"/\w+Fusion\W*$", "", own)
        node.name = f"{own}/{len(taken)}" if wanted in taken else wanted
        taken.add(node.name)
    replace_nodes(model.graph, partial(_without_addend, {x.name for x in model.graph.initializer}))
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


def _errors(
    model: onnx.ModelProto, made: onnx.ModelProto, samples: Sequence[Sample]
) -> Quantisation:
    nodes = made.graph.node
    makers = {name: node for node in nodes for name in node.output}
    reals = {node.input[0]: node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    layers, theirs, ours = [], [], []
    for node in nodes:
        maker = makers.get(node.input[0]) if node.op_type == "QuantizeLinear" else None
        if maker and ROLES.get(maker.op_type) != Role.MOVE:
            layers.append(maker.name)
            theirs.append(node.input[0].removesuffix("_QuantizeLinear_Input"))
            ours.append(reals[node.output[0]])
    before, after = session_of(model, theirs), session_of(made, ours)
    runs = (zip(before.run(theirs, x), after.run(ours, x)) for x in samples[:MEASURED])
    return measured(f"onnxruntime {onnxruntime.__version__}", len(samples), layers, runs)
