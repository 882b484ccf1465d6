"""Puts the nodes of a body in place of the node that holds it: a function, an If or a Scan."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, inliner, numpy_helper

from npu_compile.importers.lower.function import OPERATORS
from npu_compile.importers.network import Sample, refusal
from npu_compile.importers.onnx.model import inferred_types, layer_of, replace_nodes

_MOST_STEPS = 256  # Each step of a Scan becomes code of its own.
_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
# These have a function, but torch-mlir lowers them well, or they are constant or random anyway.
_KEPT_WHOLE = (
    *("Celu", "Selu", "Shrink", "ThresholdedRelu", "ReduceL1", "ReduceLogSum", "CenterCropPad"),
    *("MeanVarianceNormalization", "Range", "BlackmanWindow", "HammingWindow", "HannWindow"),
    *("Bernoulli", "SequenceMap"),
)


def expand_functions(model: ModelProto) -> None:
    """ONNX defines many operators, such as Attention, by others. We take that if we lack one."""
    while any(_has_function(node) for node in model.graph.node):
        types = inferred_types(model)
        if replace_nodes(model.graph, partial(_widened, types)):
            types = inferred_types(model)
        if not replace_nodes(model.graph, partial(_expanded, model, types)):
            return


def resolve_control_flow(
    model: ModelProto, sample: Sample, constants: Sample, filename: str
) -> bool:
    """An If gives way to the branch that constants choose, and a Scan to its steps."""

    def resolved(node: NodeProto) -> list[NodeProto] | None:
        if node.op_type == "Scan":
            return _unrolled(model.graph, node, sample | constants, filename)
        if node.op_type != "If" or node.input[0] not in constants:
            return None
        chosen = "then_branch" if constants[node.input[0]].item() else "else_branch"
        branch = helper.get_node_attr_value(node, chosen)
        return _instance(model.graph, branch, [], node.output)

    if replace_nodes(model.graph, resolved):
        return True
    if choice := next((node for node in model.graph.node if node.op_type == "If"), None):
        raise refusal(filename, layer_of(choice), "its condition depends on the data")
    return False


def _has_function(node: NodeProto) -> bool:
    shows_scores = node.op_type == "Attention" and any(node.output[3:])  # Our lowering does not.
    is_whole = node.op_type in (*OPERATORS, *_KEPT_WHOLE) and not shows_scores
    if is_whole or not onnx.defs.has(node.op_type, node.domain):
        return False
    schema = onnx.defs.get_schema(node.op_type, node.domain)
    return bool(schema.has_function or schema.has_context_dependent_function)


def _widened(types: Mapping[str, onnx.TypeProto], node: NodeProto) -> list[NodeProto] | None:
    """An operator on 16-bit floats computes in f32, so that it rounds once and not at each step."""
    names = [name for name in (*node.input, *node.output) if name]
    has_body = any(each.HasField("g") for each in node.attribute)  # A body fixes its own types.
    if not _has_function(node) or has_body or not types.keys() >= set(names):
        return None
    narrow = {n: kind for n in names if (kind := types[n].tensor_type.elem_type) in _NARROW}
    wide = {name: f"{names[-1]}/f32.{n}" for n, name in enumerate(narrow)}
    if narrow.keys().isdisjoint(node.input):
        return None
    cast = partial(helper.make_node, "Cast")
    before = [cast([n], [wide[n]], to=TensorProto.FLOAT) for n in narrow if n in node.input]
    after = [cast([wide[n]], [n], to=narrow[n]) for n in narrow if n in node.output]
    node.name = layer_of(node).name
    node.input[:], node.output[:] = ([wide.get(n, n) for n in x] for x in (node.input, node.output))
    return [*before, node, *after]


def _expanded(
    model: ModelProto, types: Mapping[str, onnx.TypeProto], node: NodeProto
) -> list[NodeProto] | None:
    """ONNX's inliner gets the node alone, so that the parts can be named after it."""
    inputs, outputs = list(dict.fromkeys(filter(None, node.input))), [n for n in node.output if n]
    if not _has_function(node) or not types.keys() >= set(inputs):
        return None
    ports = [helper.make_value_info(name, types[name]) for name in inputs]
    graph = helper.make_graph(
        [node], "alone", ports, [onnx.ValueInfoProto(name=n) for n in outputs]
    )
    alone = helper.make_model(graph, opset_imports=model.opset_import)
    try:
        body = inliner.inline_selected_functions(alone, [(node.domain, node.op_type)], False, True)
    except (RuntimeError, onnx.checker.ValidationError):  # This form or opset has no function.
        return None
    if any(each.op_type == node.op_type for each in body.graph.node):
        return None
    return _instance(model.graph, body.graph, inputs, outputs, layer_of(node).name)


def _unrolled(graph: GraphProto, node: NodeProto, sample: Sample, filename: str) -> list[NodeProto]:
    """A Scan has its states first, and then what it reads or writes a slice at a time."""
    layer = layer_of(node)
    body, count = layer.attributes["body"], layer.attributes["num_scan_inputs"]
    states = len(node.input) - count
    if len(body.input) != len(node.input):
        raise refusal(filename, layer, "it has the form of opset 8", "export with a later opset")

    def settings(side: str, names: Sequence[str]) -> list[tuple[str, int, int]]:
        """Gives each tensor's name, its axis, and whether it runs backwards."""
        given = (layer.attributes.get(f"scan_{side}_{key}") for key in ("axes", "directions"))
        return list(zip(names, *(each or [0] * len(names) for each in given)))

    def add(operator: str, source: str, setting: Any, output: str, **attributes: int) -> str:
        graph.initializer.append(numpy_helper.from_array(np.int64(setting), f"{output}.setting"))
        nodes.append(
            helper.make_node(operator, [source, f"{output}.setting"], [output], **attributes)
        )
        return output

    reads, writes = settings("input", node.input[states:]), settings("output", node.output[states:])
    steps = sample[reads[0][0]].shape[reads[0][1]]
    if not 0 < steps <= _MOST_STEPS:
        raise refusal(filename, layer, f"it has {steps} steps, and 1 to {_MOST_STEPS} are unrolled")
    nodes: list[NodeProto] = []
    state, results = list(node.input[:states]), []
    for step in range(steps):
        here = f"{layer.name}/{step}"
        slices = [
            add("Gather", name, steps - 1 - step if back else step, f"{here}/in{n}", axis=axis)
            for n, (name, axis, back) in enumerate(reads)
        ]
        outputs = [f"{here}/out{n}" for n in range(len(body.output))]
        nodes += _instance(graph, body, state + slices, outputs, here)
        state = outputs[:states]
        results.append(outputs[states:])
    for (name, axis, back), parts in zip(writes, zip(*results)):
        if name:
            shape = list(sample[name].shape)
            shape[axis] = 1
            rows = [add("Reshape", part, shape, f"{part}.row") for part in parts]
            axis %= len(shape)
            nodes.append(helper.make_node("Concat", rows[:: -1 if back else 1], [name], axis=axis))
    return nodes + _links(state, node.output)


def _instance(
    graph: GraphProto,
    body: GraphProto,
    inputs: Sequence[str],
    outputs: Sequence[str],
    owner: str = "",
) -> list[NodeProto]:
    """A copy of a body's nodes, with tensors of its own. Their names start with `owner`."""
    copy = GraphProto()
    copy.CopyFrom(body)
    names = {port.name: name for port, name in zip(body.input, inputs)}
    _rename(copy, names, f"{next(filter(None, outputs))}/", owner)
    graph.initializer.extend(copy.initializer)
    return [*copy.node, *_links([port.name for port in copy.output], outputs)]


def _rename(graph: GraphProto, names: dict[str, str], prefix: str, owner: str) -> None:
    """What the graph defines gets the prefix. What it reads from outside keeps its name."""
    del graph.value_info[:]
    for each in (*graph.input, *graph.initializer):
        each.name = names.setdefault(each.name, prefix + each.name)
    for node in graph.node:
        if owner:
            node.name = f"{owner}/{node.name or next(filter(None, node.output))}"
        node.input[:] = [names.get(name, name) for name in node.input]
        for inner in (each.g for each in node.attribute if each.HasField("g")):
            _rename(inner, dict(names), prefix, owner)
        node.output[:] = [name and names.setdefault(name, prefix + name) for name in node.output]
    for each in graph.output:
        each.name = names.get(each.name, each.name)


def _links(sources: Sequence[str], targets: Sequence[str]) -> list[NodeProto]:
    return [helper.make_node("Identity", [a], [b]) for a, b in zip(sources, targets) if b]
