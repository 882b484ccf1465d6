"""Makes a float PyTorch program int8 with torchao's PT2E flow, which we tell what to observe."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
import torchao
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torchao.quantization.pt2e import MinMaxObserver, PerChannelMinMaxObserver
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import (
    FixedQParamsQuantizationSpec,
    QuantizationSpec,
    Quantizer,
    SharedQuantizationSpec,
    annotate_input_qspec_map,
    annotate_output_qspec,
)

from npu_compile.dialects.elements import Array
from npu_compile.importers.accuracy import MEASURED, Quantisation, measured
from npu_compile.importers.calibration import nothing_to_quantise
from npu_compile.importers.choice import Role, Step, worth_quantising
from npu_compile.importers.network import first_line
from npu_compile.importers.pytorch.arrays import to_array
from npu_compile.importers.pytorch.layers import outline
from npu_compile.support.errors import CompileError, Location

# torchao folds BatchNorm only into these forms.
CONVOLUTIONS = tuple(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))
KEPT = (*CONVOLUTIONS, "layer_norm")  # Decomposed, a norm would have three results.
_RESHAPES = ("view", "_unsafe_view", "squeeze", "unsqueeze", "clone", "alias", "permute", "expand")
_CLAMPS = ("relu", "hardtanh", "clamp")
_ACTIVATIONS = ("leaky_relu", "elu", "sigmoid", "tanh", "silu", "gelu", "mish", *_CLAMPS)
_FORMULAS = ("add", "sub", "mul", "div", "neg", "abs", "pow", "erf", *_ACTIVATIONS)
_ROLES = {
    name: role
    for role, names in (
        (Role.PRODUCT, " ".join([*CONVOLUTIONS, "linear matmul mm bmm addmm"])),
        (Role.ARITHMETIC, "add sub mul"),
        (Role.FUNCTION, " ".join(_ACTIVATIONS)),
        (Role.FUNCTION, "hardsigmoid hardswish mean avg_pool2d _adaptive_avg_pool2d cat"),
        (Role.MOVE, " ".join([*_RESHAPES, "slice select getitem"])),
        (Role.MOVE, "split_with_sizes max_pool2d_with_indices constant_pad_nd upsample_nearest2d"),
        (Role.LOOK_UP, "embedding"),
        (Role.NORM, "layer_norm"),
        (Role.SOFTMAX, "_softmax _safe_softmax"),
    )
    for name in names.split()
}
_ACTIVATION = QuantizationSpec(
    torch.int8, MinMaxObserver, -128, 127, qscheme=torch.per_tensor_affine
)
_CENTRED = replace(_ACTIVATION, qscheme=torch.per_tensor_symmetric)
# Any input may give a probability of 1, whatever the samples do. ONNX Runtime has this range too.
_SHARES = FixedQParamsQuantizationSpec(
    torch.int8, 1 / 255, -128, -128, 127, torch.per_tensor_affine
)
_WEIGHTS = QuantizationSpec(
    torch.int8, PerChannelMinMaxObserver, -127, 127, qscheme=torch.per_channel_symmetric, ch_axis=0
)


def quantised(
    program: ExportedProgram, calls: Sequence[Sequence[Any]], filename: str
) -> tuple[ExportedProgram, Quantisation]:
    """Each of the `calls` has the program's arguments as a flat list."""
    quantiser = _Quantiser()
    try:
        module = prepare_pt2e(program.module(check_guards=False), quantiser)
        if not quantiser.layers:
            raise nothing_to_quantise(filename)
        in_floats = deepcopy(module)  # Observers pass their values on.
        for arguments in calls:
            _values(module, arguments, [])
        module = convert_pt2e(module)
        nodes = {node.name: node for node in module.graph.nodes}
        theirs = list(quantiser.layers)
        ours = [next(iter(next(iter(nodes[name].users)).users)).name for name in theirs]
        runs = (
            zip(_values(in_floats, x, theirs), _values(module, x, ours)) for x in calls[:MEASURED]
        )
        layers = list(quantiser.layers.values())
        errors = measured(f"torchao {torchao.__version__}", len(calls), layers, runs)
        positional, keywords = pytree.tree_unflatten(calls[0], program.call_spec.in_spec)
        return torch.export.export(module, positional, keywords), errors
    except (CompileError, MemoryError):
        raise
    except Exception as failure:
        message = f"torchao cannot quantise the model: {first_line(failure)}"
        remedy = "check that it runs on the calibration data, and gives no NaN or infinity"
        raise CompileError(message, Location(filename), remedy) from None


def _values(module: fx.GraphModule, arguments: Sequence[Any], names: Sequence[str]) -> list[Array]:
    interpreter = fx.Interpreter(module, garbage_collect_values=not names)
    copies = pytree.tree_map_only(torch.Tensor, torch.clone, arguments)  # It may write to them.
    interpreter.run(*copies, enable_io_processing=False)
    values = {node.name: value for node, value in interpreter.env.items()}
    return [to_array(values[name]) for name in names]


class _Quantiser(Quantizer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers: dict[str, str] = {}  # Each node whose result is observed ends this layer.

    def annotate(self, model: fx.GraphModule) -> fx.GraphModule:
        steps = _steps(model.graph)
        results = [node.name for node in model.graph.output_node().all_input_nodes]
        choice = worth_quantising(list(steps.values()), results)
        roles = {node: step.role for node, step in steps.items() if step in choice.steps}
        for node in steps:
            role = roles.get(node, Role.MOVE)
            if node.name in choice.others and _is_f32(node):
                self._observe(
                    node, node, _SHARES if steps[node].role == Role.SOFTMAX else _ACTIVATION
                )
            if role == Role.LOOK_UP:
                annotate_input_qspec_map(node, node.args[0], _ACTIVATION)
                self._observe(node, node, SharedQuantizationSpec((node.args[0], node)))
            if role in (Role.MOVE, Role.LOOK_UP):
                continue
            if _kind(node) in _CLAMPS and _clamp_after(node.args[0], roles):
                continue
            operands = _factors(node) if role == Role.PRODUCT else node.all_input_nodes
            for operand in (x for x in operands if _is_f32(x) and x.name not in choice.sums):
                spec = (
                    self._shared(operand, roles) if operand in steps else _constant(node, operand)
                )
                annotate_input_qspec_map(node, operand, spec)
            if node.name not in choice.sums:
                last = _clamp_after(node, roles) or node
                self._observe(last, node, _CENTRED if last.name in choice.centred else _ACTIVATION)
        return model

    def _observe(self, last: fx.Node, first: fx.Node, spec: Any) -> None:
        annotate_output_qspec(last, spec)
        self.layers[last.name] = outline(first).name if first.op == "call_function" else first.name

    def validate(self, model: fx.GraphModule) -> None:
        """Whatever was annotated can be imported."""

    def _shared(self, operand: fx.Node, roles: dict[fx.Node, Role]) -> Any:
        """A tensor that was only moved keeps its scale."""
        while roles.get(operand) == Role.MOVE:
            operand = operand.args[0]
        return SharedQuantizationSpec(operand) if operand.name in self.layers else _ACTIVATION


def _steps(graph: fx.Graph) -> dict[fx.Node, Step]:
    """The nodes that depend on the inputs' values."""
    steps: dict[fx.Node, Step] = {}
    for node in graph.nodes:
        inputs = tuple(each.name for each in node.all_input_nodes if each in steps)
        is_tensor = isinstance(node.meta.get("val"), torch.Tensor | tuple | list)
        if node.op == "placeholder" or (inputs and is_tensor and node.op == "call_function"):
            role = _ROLES.get(_kind(node), Role.FLOAT) if _is_f32(node) else Role.FLOAT
            if role == Role.LOOK_UP and node.args[0] in steps:
                role = Role.FLOAT
            if role == Role.NORM and inputs != (node.args[0].name,):
                role = Role.FLOAT
            is_formula = _kind(node) in _FORMULAS and len(inputs) == len(node.all_input_nodes)
            kinds = (_is_f32(node) and each for each in (_is_linear(node), is_formula))
            steps[node] = Step(role, inputs, (node.name,), *kinds)
    return steps


def _is_linear(node: fx.Node) -> bool:
    if _kind(node) in ("mul", "div"):
        return isinstance(node.args[1], int | float) and not node.kwargs
    return _kind(node) in ("add", "sub", *_RESHAPES)


def _clamp_after(node: fx.Node, roles: dict[fx.Node, Role]) -> fx.Node | None:
    """A clamp that alone reads a layer's result. Only the range that it leaves is observed."""
    users = list(node.users)
    computes = roles.get(node, Role.MOVE) != Role.MOVE and _kind(node) not in _CLAMPS
    is_alone = len(users) == 1 and users[0] in roles and _kind(users[0]) in _CLAMPS
    return users[0] if computes and is_alone else None


def _factors(product: fx.Node) -> Sequence[Any]:
    return tuple(product.args[1:3] if _kind(product) == "addmm" else product.args[:2])


def _constant(node: fx.Node, operand: fx.Node) -> Any:
    """Weights get a scale for each channel of the result, where one axis runs along those."""
    kind, rank = _kind(node), operand.meta["val"].dim()
    if _ROLES[kind] != Role.PRODUCT or operand is not _factors(node)[1] or rank < 2:
        return _ACTIVATION
    if "transpose" in kind:
        groups = node.args[6] if len(node.args) > 6 else 1
        whole = replace(_ACTIVATION, quant_min=-127, qscheme=torch.per_tensor_symmetric)
        return replace(_WEIGHTS, ch_axis=1) if groups == 1 else whole
    return _WEIGHTS if kind in (*CONVOLUTIONS, "linear") else replace(_WEIGHTS, ch_axis=rank - 1)


def _kind(node: fx.Node) -> str:
    return outline(node).operator.removeprefix("aten.") if node.op == "call_function" else ""


def _is_f32(node: fx.Node) -> bool:
    """Of several results, the first counts."""
    value = next(iter(pytree.tree_leaves(node.meta.get("val"))), None)
    return isinstance(value, torch.Tensor) and value.dtype == torch.float32
