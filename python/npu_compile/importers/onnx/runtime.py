"""Runs an ONNX model as it is written, and gives every tensor in it."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from npu_compile.importers.check.samples import RejectedError, take_samples
from npu_compile.importers.network import Kind, Layer, Sample, first_line
from npu_compile.importers.onnx.model import is_dilated, layer_of
from npu_compile.toolchain import tools

# For the operators that multiply 8-bit integers: where the weights and their zero point are.
_WEIGHTS = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (3, 5)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (1, 3)),
}

Evaluate = Callable[[list[str], Sample], list[Any]]


def samples_of(
    model: onnx.ModelProto, inputs: Mapping[str, Kind], example: Sample | None = None
) -> tuple[str, list[Sample]]:
    """Gives the framework's name and its samples. onnx.reference is slow, but knows more."""
    names = [name for node in model.graph.node for name in node.output if name]

    def run(evaluate: Evaluate, given: Sample) -> Sample:
        try:
            values = evaluate(names, given) if names else []
        except Exception as failure:
            raise RejectedError(complaint(failure)) from None
        pairs = zip(names, values, strict=True)
        return {n: np.asarray(v) for n, v in pairs if isinstance(v, np.ndarray | np.generic)}

    complaints = []
    for name, start in (("ONNX Runtime", session_of), ("onnx.reference", _reference)):
        try:
            return name, take_samples(inputs, partial(run, start(model, names).run), example)
        except Exception as failure:
            complaints.append(complaint(failure))
    raise RejectedError(complaints[0])


def rerun(model: onnx.ModelProto, inputs: list[Sample], constants: Sample) -> list[Sample]:
    """Every tensor for each input, once `constants` have these values. It changes the model."""
    graph = model.graph
    for listed in (graph.initializer, graph.input):
        for number in reversed(range(len(listed))):
            if listed[number].name in constants:
                del listed[number]
    for node in graph.node:
        node.output[:] = [f"{name}/replaced" if name in constants else name for name in node.output]
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in constants.items())
    names = [name for node in graph.node for name in node.output if name]
    try:
        session = session_of(model, names)
    except Exception:  # `samples_of` went the same way.
        session = _reference(model, names)
    return [x | dict(zip(names, map(np.asarray, session.run(names, x)))) for x in inputs]


def complaint(failure: Exception) -> str:
    """Without ONNX Runtime's codes, and the places in its source."""
    noise = r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+\.(cc|h):\d+ .*?\)( const)?( \[.*?\])? "
    return first_line(re.sub(noise, "", str(failure)))


def _reference(model: onnx.ModelProto, _: list[str]) -> Any:
    from onnx.reference import ReferenceEvaluator

    onnx.checker.check_model(model)  # It would compute something for much that is not valid.
    return ReferenceEvaluator(model)


def _pads_wrongly(layer: Layer) -> bool:
    """ONNX Runtime leaves a pool's dilations out of its SAME padding."""
    same = "SAME" in layer.attributes.get("auto_pad", "")
    return same and "Pool" in layer.meaning and is_dilated(layer.attributes)


def session_of(original: onnx.ModelProto, names: list[str]) -> onnxruntime.InferenceSession:
    if any(_pads_wrongly(layer_of(node)) for node in original.graph.node if not node.domain):
        raise RejectedError("it has a dilated pool with SAME padding")
    tools.record("onnxruntime", onnxruntime.__version__)
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    del graph.output[:], graph.value_info[:]  # They may still hold the sizes of another batch.
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    for node in graph.node:
        if node.op_type == "TopK":  # Unsorted results may have any order, and ours are sorted.
            for flag in (each for each in node.attribute if each.name == "sorted"):
                flag.i = 1
        for flag in (each for each in node.attribute if each.name == "accuracy_level"):
            flag.i = 0  # Any other level allows MatMulNBits to round its activations.
    for node in [each for each in graph.node if each.op_type == "GatherBlockQuantized"]:
        # It takes any index, so a plain Gather from its scales must reject those out of range.
        axis, checked = layer_of(node).attributes.get("gather_axis", 0), f"{node.output[0]}/checked"
        graph.node.append(helper.make_node("Gather", node.input[2:0:-1], [checked], axis=axis))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # The check forks, and needs the same sums every time.

    def start() -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    session = start()
    types = {each.name: each.type for each in (*session.get_inputs(), *session.get_outputs())}
    if unusual := [t for t in types.values() if re.search(r"bfloat|float[48]|int[24]", t)]:
        raise RejectedError(f"it does not hand a {unusual[0]} to NumPy")
    return start() if _avoid_saturation(graph, types) else session


def _avoid_saturation(graph: onnx.GraphProto, types: dict[str, str]) -> bool:
    """On x86 without VNNI, its uint8 x int8 kernels saturate in 16 bits. Its uint8 ones do not."""
    signed = {name for name, kind in types.items() if kind == "tensor(int8)"}
    signed |= {each.name for each in graph.initializer if each.data_type == TensorProto.INT8}
    half = numpy_helper.from_array(np.array(128, np.int32))
    nodes, middle = [], "npu.128"
    for number, node in enumerate(graph.node):
        places = _WEIGHTS.get(node.op_type, ())
        if places and node.input[places[0]] in signed and node.input[0] not in signed:
            node.input.extend([""] * (places[1] + 1 - len(node.input)))
            for place in places:
                wide, shifted, unsigned = (f"npu.{number}.{place}.{step}" for step in range(3))
                if old := node.input[place]:
                    nodes.append(helper.make_node("Cast", [old], [wide], to=TensorProto.INT32))
                    nodes.append(helper.make_node("Add", [wide, middle], [shifted]))
                source = [shifted if old else middle]
                nodes.append(helper.make_node("Cast", source, [unsigned], to=TensorProto.UINT8))
                node.input[place] = unsigned
        nodes.append(node)
    if len(nodes) == len(graph.node):
        return False
    nodes = [helper.make_node("Constant", [], [middle], value=half), *nodes]
    del graph.node[:]
    graph.node.extend(nodes)
    return True
