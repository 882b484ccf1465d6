"""Makes layers of the nodes in an exported program's graph."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree
from torch_mlir import ir
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.extras.fx_importer import FxImporter

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import Kind, Layer, Network, Upstream, refusal
from npu_compile.importers.pytorch.arrays import to_array, to_dtype
from npu_compile.importers.pytorch.operators import OPERATORS, Meaning

Values = Mapping[fx.Node, Any]  # Each node gave this on one sample.
# The classes of torch.nn whose paths match this run several operators.
_CONTAINER = re.compile("container|transformer|Multihead|rnn")


def name_of(node: fx.Node) -> str:
    """The name of a node's tensor. A node with several names them "name.0" and so on."""
    return f"{node.args[0].name}.{node.args[1]}" if node.target is operator.getitem else node.name


def tensors_of(node: fx.Node, value: Any) -> dict[str, torch.Tensor]:
    several = isinstance(value, tuple | list)
    named = (
        {f"{node.name}.{n}": x for n, x in enumerate(value)} if several else {name_of(node): value}
    )
    return {name: x for name, x in named.items() if isinstance(x, torch.Tensor)}


def outline(node: fx.Node) -> Layer:
    """A layer with only its names: a leaf module's path, or a container's plus the operator."""
    kind = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
    path, module = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
    is_leaf = str(module).startswith("torch.nn.modules.") and not _CONTAINER.search(str(module))
    name = path if path and is_leaf else f"{path}/{kind.strip('_')}".lstrip("/")
    space = getattr(node.target, "namespace", "")
    return Layer(name, f"{space}.{kind}" if space else kind, "", (), ())


def layers_of(network: Network, node: fx.Node, values: Values) -> list[Layer]:
    """The node's layer, after any conversions of its operands."""
    layer, results = outline(node), tensors_of(node, values[node])
    _check_static(network.filename, node, layer)
    # Equal objects may stand for different nodes, so each operand gets an object of its own.
    own = {n: x.detach() if torch.is_tensor(x := values[n]) else x for n in node.all_input_nodes}
    names = {id(x): name_of(n) for n, x in own.items() if isinstance(x, torch.Tensor)}
    arguments, keywords = fx.node.map_arg((node.args, node.kwargs), own.__getitem__)
    leaves, tree = pytree.tree_flatten((arguments, keywords))
    inputs = tuple(names[id(x)] for x in leaves if isinstance(x, torch.Tensor))
    function = partial(_function, node.target, leaves, tree)
    upstream = Upstream(inputs, function, "torchdynamo-export-to-torch-backend-pipeline", False)
    layer = replace(layer, inputs=inputs, outputs=tuple(results), upstream=upstream)
    translate = OPERATORS.get(layer.operator.removeprefix("aten."))
    if not translate or not results:
        return [layer]
    named = _by_name(node.target._schema, arguments, keywords)
    meaning = translate(SimpleNamespace(result=next(iter(results.values())), **named))
    return _translated(network, layer, meaning, names) if meaning else [layer]


def _check_static(filename: str, node: fx.Node, layer: Layer) -> None:
    if not isinstance(node.target, torch._ops.OpOverload):
        raise refusal(filename, layer, "it computes on values that are not tensors")
    results = pytree.tree_leaves(node.meta.get("val"))
    if free_unbacked_symbols([x.shape if torch.is_tensor(x) else x for x in results]):
        raise refusal(filename, layer, "a shape or a Python number depends on the data")


def _by_name(schema: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {each.name: each.default_value for each in schema.arguments}
    return defaults | dict(zip(defaults, arguments)) | dict(keywords)


def _translated(
    network: Network, layer: Layer, meaning: Meaning, names: Mapping[int, str]
) -> list[Layer]:
    casts, inputs = [], []
    for number, x in enumerate(meaning.operands):
        wanted = None if (meaning.operator, number) == ("Where", 0) else meaning.common
        name = names.get(id(x), "")
        if x is not None and (not name or name in network.constants):
            if not name or wanted not in (None, x.dtype):
                name = network.new(to_array(_as_tensor(x).to(wanted)))
        elif x is not None and wanted not in (None, x.dtype):
            dtype = to_dtype(wanted)
            casts.append(layer.becomes("Cast", [name], network.new(Kind(tuple(x.shape), dtype))))
            name = casts[-1].outputs[0]
        inputs.append(name)
    changes = {"inputs": tuple(inputs), "attributes": meaning.attributes}
    return [*casts, replace(layer, meaning=meaning.operator, **changes)]  # type: ignore[arg-type]


def _as_tensor(x: Any) -> torch.Tensor:
    return x if isinstance(x, torch.Tensor) else torch.tensor(np.array(x))


def _function(
    target: Any,
    leaves: Sequence[Any],
    tree: Any,
    _: Sequence[Kind | Array | None],
    wanted: Sequence[bool],
) -> ir.Module:
    """Gives the one operator to torch-mlir's importer, as a graph of its own."""

    def call(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(tensors)
        filled = [next(given) if isinstance(x, torch.Tensor) else x for x in leaves]
        arguments, keywords = pytree.tree_unflatten(filled, tree)
        results = pytree.tree_leaves(target(*arguments, **keywords))
        return tuple(result for result, is_wanted in zip(results, wanted) if is_wanted)

    tensors = [x.clone() for x in leaves if isinstance(x, torch.Tensor)]
    importer = FxImporter(context=ir.Context.current)
    simpler = get_decomposition_table()
    importer.import_stateless_graph(make_fx(call, simpler, "fake")(*tensors).graph)
    return importer.module
