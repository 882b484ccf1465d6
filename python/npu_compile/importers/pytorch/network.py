"""From a .pt2 file to a network with samples."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from npu_compile.frontend.shapes import Shapes
from npu_compile.frontend.state import State
from npu_compile.importers.accuracy import Quantisation
from npu_compile.importers.calibration import Calibration, already_quantised, calls
from npu_compile.importers.check.samples import RejectedError, take_samples
from npu_compile.importers.inputs import Declared, input_shapes, port_element
from npu_compile.importers.network import Kind, Network, Sample, first_line, refusal
from npu_compile.importers.pytorch.arrays import to_array, to_dtype, to_tensor, to_weights
from npu_compile.importers.pytorch.layers import layers_of, name_of, outline, tensors_of
from npu_compile.importers.pytorch.pitfalls import warn_of_changed_inputs
from npu_compile.importers.pytorch.positions import with_positions_as_tensors
from npu_compile.importers.pytorch.program import (
    attention_over_a_cache,
    decomposed,
    load,
    written_buffers,
)
from npu_compile.importers.pytorch.quantised import is_quantised, require_torchao
from npu_compile.support.errors import CompileError, Location
from npu_compile.toolchain import tools

_EVALUATE = "if it is in training mode, call eval() on the module before it is exported"
_DEQUANTIZES = "quantized_decomposed.dequantize_per_"
_WIDENS = ("_to_copy", "view", "_unsafe_view", "clone", "alias", "permute", "sub", "mul")
_OF_SHAPES = ("aten.sym_size", "aten.sym_numel", "aten.sym_stride", "aten.full_like")


def read_network(
    data: bytes, filename: str, shapes: Shapes, calibration: Sequence[Calibration] | None = None
) -> Network:
    torch.set_num_threads(1)  # Threads do not survive a fork.
    torch.set_grad_enabled(False)
    tools.record("torch", str(torch.__version__))
    program, filename, shared = load(data, filename)
    quantisation = None
    if calibration is not None:
        program, quantisation = _quantised(program, shapes, calibration, filename)
    program = decomposed(program, filename, attention_over_a_cache(program))
    _check_pure(program, filename)
    warn_of_changed_inputs(program, filename)
    with_positions_as_tensors(program.graph)
    bound, given = _bind(program)
    inputs = _pin_inputs(program, given, shapes, filename)
    example = _example(program, inputs)
    buffers = _buffers(program, {*shared, *written_buffers(program)})
    firsts = {node.name: to_array(bound.pop(node)) for node in buffers.values()}
    inputs |= {name: Kind.of(first) for name, first in firsts.items()}
    given += buffers.values()
    nodes = [node for node in program.graph.nodes if node.op == "call_function"]

    for node in nodes:
        if outline(node).operator == "aten.topk":  # Unsorted results may have our order too.
            node.args, node.kwargs = node.args[:4], {**node.kwargs, "sorted": True}

    def evaluate(sample: Sample, known: dict[fx.Node, Any] = bound) -> dict[fx.Node, Any]:
        values = known | {node: to_tensor(sample[node.name]) for node in given}
        for node in (node for node in nodes if node not in known):
            arguments, keywords = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            try:
                values[node] = node.target(*arguments, **keywords)
            except Exception as failure:
                raise RejectedError(f"{outline(node)} says: {first_line(failure)}") from None
        return values

    try:
        example = None if example is None else example | firsts
        samples = take_samples(inputs, lambda sample: _arrays(evaluate(sample)), example)
    except RejectedError as rejection:
        raise rejection.refusal(filename, "PyTorch") from None
    values, fixed = evaluate(samples[0]), set(bound)
    for node in nodes:
        if outline(node).operator in _OF_SHAPES or fixed.issuperset(node.all_input_nodes):
            fixed.add(node)
    constants = _arrays({node: value for node, value in values.items() if node in fixed})
    outputs, state = _outputs(program), []
    updates = written_buffers(program)
    for name, node in buffers.items():
        result = len(outputs) if name in updates else None
        outputs += [name_of(updates[name])] if name in updates else []
        state.append(State(name, list(inputs).index(node.name), result, firsts[node.name]))
    if not outputs:
        raise CompileError("the model returns no tensor", Location(filename), "return one")
    network = Network(
        filename,
        "PyTorch",
        list(inputs),
        outputs,
        [],
        constants,
        samples,
        quantisation,
        state=state,
    )

    def rerun(inputs: list[Sample], new: Sample) -> list[Sample]:
        known = {n: to_weights(new[n.name]) if n.name in new else values[n] for n in fixed}
        return [_arrays(evaluate(each, known)) for each in inputs]

    network.rerun, widening = rerun, _widening(fixed, nodes, values)
    for node in nodes:
        # A contraction must see the integers behind its weights.
        is_layer = node not in fixed or node in widening
        if is_layer and node.users and node.target is not operator.getitem:
            network.layers += layers_of(network, node, values)
    return network


def _widening(
    fixed: set[fx.Node], nodes: list[fx.Node], values: dict[fx.Node, Any]
) -> set[fx.Node]:
    """The nodes that make floats of weights that are bytes."""
    small = {n for n in fixed if getattr(values[n], "dtype", None) in (torch.int8, torch.uint8)}
    found: set[fx.Node] = set()
    for node in (node for node in nodes if node in fixed):
        kind, sources = outline(node).operator, node.all_input_nodes
        follows = kind.removeprefix("aten.") in _WIDENS and any(
            n in small or n in found for n in sources
        )
        if follows or kind.startswith(_DEQUANTIZES):
            found.add(node)
    return found


def _quantised(
    program: ExportedProgram, shapes: Shapes, calibration: Sequence[Calibration], filename: str
) -> tuple[ExportedProgram, Quantisation]:
    if is_quantised(program):
        raise already_quantised(filename)
    require_torchao(filename)
    from npu_compile.importers.pytorch.quantiser import KEPT, quantised

    program = decomposed(program, filename, KEPT)
    _check_pure(program, filename)
    if written := list(written_buffers(program)):
        message = f"cannot calibrate a model that changes its state, as in '{written[0]}'"
        raise CompileError(message, Location(filename), "quantise it in PyTorch, or leave it float")
    bound, given = _bind(program)
    samples = calls(calibration, _pin_inputs(program, given, shapes, filename), filename)
    specs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs)
    nodes = [node for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    arguments = [[to_tensor(x[n.name]) if n in given else bound[n] for n in nodes] for x in samples]
    return quantised(program, arguments, filename)


def _arrays(values: dict[fx.Node, Any]) -> Sample:
    named = (pair for node, value in values.items() for pair in tensors_of(node, value).items())
    return {name: to_array(tensor) for name, tensor in named}


def _check_pure(program: ExportedProgram, filename: str) -> None:
    for spec in program.graph_signature.output_specs:
        if str(spec.target).endswith("num_batches_tracked"):
            message = f"cannot import a model that changes its state, as in '{spec.target}'"
            raise CompileError(message, Location(filename), _EVALUATE)
    for node in program.graph.nodes:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            raise refusal(filename, outline(node), "control flow is not supported")
        may_drop = outline(node).operator == "aten.scaled_dot_product_attention"  # It does not.
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) and not may_drop:
            raise refusal(filename, outline(node), "its results are random", _EVALUATE)


def _bind(program: ExportedProgram) -> tuple[dict[fx.Node, Any], list[fx.Node]]:
    """The values of the weights and of arguments that export has fixed, and the other inputs."""
    stored = program.state_dict | program.constants
    bound, given = {}, []
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            bound[node] = stored[spec.target]
        elif hasattr(spec.arg, "value"):
            bound[node] = spec.arg.value
        else:
            given.append(node)
    return bound, given


def _pin_inputs(
    program: ExportedProgram, nodes: list[fx.Node], shapes: Shapes, filename: str
) -> dict[str, Kind]:
    dtypes, declared = [], []
    for node in nodes:
        value = node.meta["val"]
        dtype = to_dtype(value.dtype) if isinstance(value, torch.Tensor) else None
        element = port_element(node.name, dtype, filename)
        sizes = [size if isinstance(size, int) else str(size) for size in value.shape]
        dtypes.append(to_dtype(value.dtype))
        declared.append(Declared([node.name], sizes, element))
    pinned = input_shapes(declared, shapes, filename)
    ranges = {str(symbol): limits for symbol, limits in program.range_constraints.items()}
    for each, shape in zip(declared, pinned):
        for symbol, size in zip(each.shape or (), shape):
            # torch.export gives a lower limit of 2 where there is none.
            limits = ranges.get(str(symbol))
            if limits and (size > limits.upper or (size < limits.lower and limits.lower > 2)):
                message = f"'{each.names[0]}' was exported for sizes from {limits.lower}"
                message += f" to {limits.upper}, not for {size}".replace("int_oo", "any")
                raise CompileError(message, Location(filename), "give such a size with --shape")
    return {node.name: Kind(shape, dtype) for node, shape, dtype in zip(nodes, pinned, dtypes)}


def _example(program: ExportedProgram, inputs: dict[str, Kind]) -> Sample | None:
    """The input that it was exported with, if it has the shapes that are compiled for."""
    leaves = pytree.tree_leaves(program.example_inputs)
    arrays = [to_array(leaf) for leaf in leaves if isinstance(leaf, torch.Tensor)]
    return dict(zip(inputs, arrays)) if list(map(Kind.of, arrays)) == [*inputs.values()] else None


def _buffers(program: ExportedProgram, names: Collection[str]) -> dict[str, fx.Node]:
    """The placeholders of the buffers that have these names in the module."""
    specs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs)
    return {spec.target: node for node, spec in specs if spec.target in names}


def _outputs(program: ExportedProgram) -> list[str]:
    pairs = zip(program.graph.output_node().args[0], program.graph_signature.output_specs)
    results = [node for node, spec in pairs if spec.kind == OutputKind.USER_OUTPUT]
    return [name_of(node) for node in results if isinstance(node, fx.Node)]
