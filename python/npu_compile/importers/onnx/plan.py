"""Says which tensors ONNX Runtime's quantiser is to make bytes. It can only be told of nodes."""

from collections import Counter
from dataclasses import replace

import onnx
from onnx import helper

from npu_compile.importers.choice import Role, Step, worth_quantising
from npu_compile.importers.requantise.arithmetic import FUNCTIONS

ROLES = {
    name: role
    for role, names in (
        (Role.PRODUCT, "Conv ConvTranspose Gemm MatMul"),
        (Role.ARITHMETIC, "Add Sub Mul"),
        (Role.FUNCTION, "Relu Clip LeakyRelu Elu Sigmoid Tanh HardSigmoid HardSwish Gelu Mish"),
        (Role.FUNCTION, "AveragePool GlobalAveragePool ReduceMean Concat"),
        (Role.MOVE, "Reshape Flatten Squeeze Unsqueeze Transpose MaxPool Slice Split Pad Resize"),
        (Role.MOVE, "Gather Identity"),
        (Role.NORM, "LayerNormalization RMSNormalization"),
        (Role.SOFTMAX, "Softmax"),
    )
    for name in names.split()
}
_LINEAR = ("Add", "Sub", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity")
_PROBE = "/probe"


class Plan:
    """The quantiser rounds every operand and result of the `nodes`, unless they are integers.

    So a tensor that is to be rounded gets a reader among the `probes`, and `finish` takes the
    rounding off those that are not.
    """

    def __init__(self, graph: onnx.GraphProto) -> None:
        steps, biased = _steps(graph)
        choice = worth_quantising(list(steps.values()), [each.name for each in graph.output])
        self.sums = choice.sums | biased.keys()
        rounded = choice.others | (set(biased.values()) - choice.sums)
        self.probes = [
            helper.make_node("Identity", [name], [name + _PROBE], name + _PROBE)
            for name in sorted(rounded)
        ]
        self.nodes = [name for name, step in steps.items() if step in choice.steps]
        self.nodes += [probe.name for probe in self.probes]
        moved = {n for step in steps.values() if step.role == Role.MOVE for n in step.outputs}
        self.centred = sorted(choice.centred - moved)

    def finish(self, graph: onnx.GraphProto) -> None:
        rounded = {
            node.output[0]: node.input[0]
            for node in graph.node
            if node.op_type == "QuantizeLinear" and node.input[0] in self.sums
        }
        reals = {n.output[0]: rounded[n.input[0]] for n in graph.node if rounded.keys() & n.input}
        dropped = {*rounded, *reals, *(probe.output[0] for probe in self.probes)}
        for place in reversed(range(len(graph.node))):
            node = graph.node[place]
            if dropped.isdisjoint(node.output):
                node.input[:] = [reals.get(name, name) for name in node.input]
            else:
                del graph.node[place]


def _steps(graph: onnx.GraphProto) -> tuple[dict[str, Step], dict[str, str]]:
    """A MatMul and the Add of its bias are one step. It also gives their results, as pairs."""
    constants = {each.name: each for each in graph.initializer}
    readers = Counter([*(x.name for x in graph.output), *(n for x in graph.node for n in x.input)])
    products = {node.output[0]: node for node in graph.node if node.op_type == "MatMul"}
    steps: dict[str, Step] = {}
    biased = {}
    for node in graph.node:
        inputs = tuple(name for name in node.input if name and name not in constants)
        given = [constants[name] for name in node.input if name in constants]
        role = ROLES.get(node.op_type, Role.FLOAT)
        is_bias = node.op_type == "Add" and [len(each.dims) for each in given] == [1]
        if is_bias and inputs[0] in products and readers[inputs[0]] == 1:
            name, biased[inputs[0]] = products[inputs[0]].name, node.output[0]
            steps[name] = replace(steps[name], outputs=tuple(node.output))
            continue
        if node.op_type == "Gather":
            table = constants.get(node.input[0])
            is_table = table and table.data_type == table.FLOAT and len(table.dims) > 1
            role, inputs = (Role.LOOK_UP if is_table else role), inputs[:1]
        if role == Role.NORM and inputs != (node.input[0],):
            role = Role.FLOAT
        scales = node.op_type in ("Mul", "Div") and [set(x.dims) <= {1} for x in given] == [True]
        scales = scales and (node.op_type == "Mul" or inputs == (node.input[0],))
        is_linear = node.op_type in _LINEAR or scales
        is_formula = node.op_type in FUNCTIONS and all(set(x.dims) <= {1} for x in given)
        steps[node.name] = Step(role, inputs, tuple(node.output), is_linear, is_formula)
    return steps, biased
