"""From a network to one function of linalg on tensors."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, func, tensor

from npu_compile.dialects import marks
from npu_compile.importers.inputs import port_element
from npu_compile.importers.lower import (
    attention,
    contractions,
    fixed,
    fixed_rows,
    indexing,
    microsoft,
    moves,
    narrow,
    pointwise,
    quantised,
    ranking,
    recurrent,
    reductions,
    resize,
    sampling,
    windows,
)
from npu_compile.importers.lower.scalars import UnsupportedError, element_type
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.lower.upstream import lower_upstream
from npu_compile.importers.network import Kind, Layer, Network, refusal
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic

_FAMILIES = (
    attention, contractions, fixed, fixed_rows, indexing, microsoft, moves, narrow, pointwise,
    quantised, ranking, recurrent, reductions, resize, sampling, windows,
)  # fmt: skip
OPERATORS = {name: each for family in _FAMILIES for name, each in family.OPERATORS.items()}
# These give all of their results, and are told the kind of whichever is the first to be used.
_SEVERAL_RESULTS = (*ranking.OPERATORS, *recurrent.OPERATORS)
# These are told the kinds of all their results.
_EVERY_KIND = ("Attention", *microsoft.WITH_EVERY_KIND)


@dataclass(frozen=True)
class Lowered:
    module: ir.Module
    layers: list[Layer]
    tensors: dict[str, Tensor]


def lower(network: Network, announce: Callable[[Layer], None]) -> Lowered:
    """`announce` hears of each layer first, since torch-mlir may end the process."""
    module, layers = ir.Module.create(), network.needed()
    with _location(network), ir.InsertionPoint(module.body):
        types = [[_port(network, n) for n in names] for names in (network.inputs, network.outputs)]
        function = func.FuncOp("main", tuple(types))
        function.attributes[marks.ENTRY] = ir.UnitAttr.get()
        names = list(map(ir.StringAttr.get, network.outputs))
        function.attributes[marks.RESULT_NAMES] = ir.ArrayAttr.get(names)
        known_as = dict(enumerate(network.inputs)) | {s.argument: s.name for s in network.state}
        block = function.add_entry_block([_location(network, name) for name in known_as.values()])
    tensors = {name: Tensor.constant(array) for name, array in network.constants.items()}
    with ir.InsertionPoint(block):
        for name, argument in zip(network.inputs, block.arguments):
            with argument.location:
                dtype = network.kinds[name].dtype
                tensors.setdefault(name, Tensor.of(retyped(argument, element_type(dtype)), dtype))
        for layer in layers:
            announce(layer)
            with _location(network, layer.name):
                tensors |= _lower_layer(network, layer, tensors)
        makers = {name: layer.name for layer in layers for name in layer.outputs}
        results = []
        for name, port in zip(network.outputs, types[1]):
            with _location(network, makers.get(name, name)):
                results.append(retyped(tensors[name].stored(), port.element_type))
        func.ReturnOp(results, loc=_location(network))
    return Lowered(module, layers, tensors)


def _lower_layer(network: Network, layer: Layer, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A layer gets our lowering if there is one for its form, and else torch-mlir's."""
    kinds = [network.kinds.get(name) for name in layer.outputs]
    if all(0 in kind.shape for kind in kinds if kind):
        empty = zip(layer.outputs, kinds)
        return {name: Tensor.constant(np.zeros(k.shape), k.dtype) for name, k in empty if k}
    try:
        _check_types(network, layer)
        mark = arith.constant(ir.IndexType.get(), 0).owner.operation
        try:
            operands = list(map(tensors.get, layer.inputs))
            results: Sequence[Tensor | None] = _ours(layer, operands, kinds)
        except UnsupportedError:
            if layer.upstream is None:
                raise
            _erase_after(mark)
            operands = list(map(tensors.get, layer.upstream.inputs))
            results = lower_upstream(layer.upstream, operands, kinds)
    except UnsupportedError as why:
        raise refusal(network.filename, layer, str(why)) from None
    mark.erase()
    return {name: result for name, result in zip(layer.outputs, results) if name and result}


def _check_types(network: Network, layer: Layer) -> None:
    for name in filter(None, (*layer.inputs, *layer.outputs)):
        if name not in network.kinds:
            raise UnsupportedError(f"'{name}' is not a tensor")
        if name not in network.constants:
            element_type(network.kinds[name].dtype)


def _ours(
    layer: Layer, operands: Sequence[Tensor | None], kinds: Sequence[Kind | None]
) -> tuple[Tensor | None, ...]:
    lowering = OPERATORS.get(layer.meaning)
    first = next(filter(None, kinds)) if layer.meaning in _SEVERAL_RESULTS else kinds[0]
    told = kinds if layer.meaning in _EVERY_KIND else first
    if lowering is None or told is None:
        raise UnsupportedError("it is not supported")
    try:
        call = inspect.signature(lowering).bind(told, *operands, **layer.attributes)
    except TypeError as mismatch:
        raise UnsupportedError(f"it {mismatch}") from None
    made = lowering(*call.args, **call.kwargs)
    results = made if isinstance(made, tuple) else (made,)
    if any(kinds[len(results) :]):
        raise UnsupportedError("only its first result is supported")
    if any(kind and kind != (x and Kind(x.shape, x.dtype)) for x, kind in zip(results, kinds)):
        raise UnsupportedError("its result has an unexpected shape or type")
    return results


def _erase_after(last: ir.Operation) -> None:
    """A lowering that gives up may leave a generic or a loop without its yield."""
    operations = ir.InsertionPoint.current.block.operations
    while (op := operations[-1].operation) != last:
        op.erase()


def _port(network: Network, name: str) -> ir.Type:
    kind = network.kinds.get(name)
    element = port_element(name, kind.dtype if kind else None, network.filename)
    return ir.RankedTensorType.get(list(network.kinds[name].shape), element)


def retyped(value: ir.Value, element: ir.Type) -> ir.Value:
    if value.type.element_type == element:
        return value
    shape, rank = value.type.shape, value.type.rank
    indices = [Access.index(loop, rank) for loop in range(rank)]

    def body(arguments: list[ir.Value]) -> list[ir.Value]:
        cast = ir.Operation.create("builtin.unrealized_conversion_cast", [element], arguments[:1])
        return [cast.result]

    out = tensor.empty(shape, element)
    return build_generic([(value, indices)], [(out, indices)], [False] * rank, body).result


def _location(network: Network, name: str = "") -> ir.Location:
    file = ir.Location.file(network.filename, 0, 0)
    return ir.Location.name(name, file) if name else file
