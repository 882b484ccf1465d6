"""Turns slices that start at `position.item()` into operators on tensors of indices.

`cache[:, at : at + 4] = keys` becomes `cache[:, at + arange(4)] = keys`, so no Python number is
left that depends on the data. A slice whose length depends on the data stays, and is refused.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

_aten = torch.ops.aten
_ARITHMETIC: dict[Any, Any] = {
    operator.add: _aten.add.Tensor,
    operator.sub: _aten.sub.Tensor,
    operator.mul: _aten.mul.Tensor,
    operator.mod: _aten.remainder.Scalar,
}
_READS = (_aten.slice.Tensor, _aten.select.int)
_WRITES = (_aten.slice_scatter.default, _aten.select_scatter.default)
_OF_ONE = (_aten.select.int, _aten.select_scatter.default)
_CHECKS = (_aten._assert_scalar.default, _aten.sym_constrain_range_for_size.default)


def with_positions_as_tensors(graph: fx.Graph) -> None:
    items = graph.find_nodes(op="call_function", target=_aten._local_scalar_dense.default)
    numbers = {n: n.args[0] for n in items if isinstance(n.meta.get("val"), torch.SymInt)}
    lengths: dict[Any, int] = {}
    for node in list(graph.nodes) if numbers else ():

        def call(target: Any, *arguments: Any, like: fx.Node = node) -> fx.Node:
            with graph.inserting_before(like):
                made = graph.call_function(target, arguments)
            made.meta["nn_module_stack"] = like.meta.get("nn_module_stack", {})
            return made

        given = [each in numbers for each in node.args if isinstance(each, fx.Node)]
        if node in numbers:
            is_narrow = numbers[node].meta["val"].dtype != torch.int64
            numbers[node] = call(_aten.view.default, numbers[node], [])
            if is_narrow and any(user.target in _ARITHMETIC for user in node.users):
                numbers[node] = call(_aten._to_copy.default, numbers[node])
                numbers[node].kwargs = {"dtype": torch.int64}  # Python's ints do not wrap.
        elif node.target in _ARITHMETIC and given and all(given):
            a, b = (numbers.get(each, each) for each in node.args)
            if isinstance(a, fx.Node) or node.target in (operator.add, operator.mul):
                ordered = (a, b) if isinstance(a, fx.Node) else (b, a)
                numbers[node] = call(_ARITHMETIC[node.target], *ordered)
        elif node.target in _CHECKS:  # The indices are checked where they are used.
            graph.erase_node(node)
        elif node.target in (*_READS, *_WRITES) and (
            made := _by_indices(node, numbers, lengths, call)
        ):
            node.replace_all_uses_with(made)
    if numbers:
        _fix_lengths(graph, lengths)
        graph.eliminate_dead_code(lambda node: node.op != "call_function")


def _by_indices(
    node: fx.Node,
    numbers: dict[fx.Node, Any],
    lengths: dict[Any, int],
    call: Callable[..., fx.Node],
) -> fx.Node | None:
    writes, is_one = node.target in _WRITES, node.target in _OF_ONE
    axis, start, end, step = [*node.args[1 + writes :], None, None, None, None][:4]
    if not isinstance(start, fx.Node) or start not in numbers or isinstance(step, fx.Node):
        return None
    span = _static(end.meta["val"] - start.meta["val"]) if isinstance(end, fx.Node) else None
    if span is None and not is_one:
        return None
    whole, steps = node.args[0], range(0, 1 if span is None else span, step or 1)
    axis %= whole.meta["val"].dim()
    counts = call(_aten.arange.start_step, 0, steps.stop, steps.step)
    indices = [*[None] * axis, call(_aten.add.Tensor, counts, numbers[start])]
    if writes:
        values = call(_aten.unsqueeze.default, node.args[1], axis) if is_one else node.args[1]
        made = call(_aten.index_put.default, whole, indices, values)
    elif is_one:
        made = call(_aten.squeeze.dims, call(_aten.index.Tensor, whole, indices), [axis])
    else:
        made = call(_aten.index.Tensor, whole, indices)
        # PyTorch would cut a slice short at the tensor's end. Here that is an error.
        lengths |= dict.fromkeys(free_unbacked_symbols(node.meta["val"].shape[axis]), len(steps))
    made.meta["val"] = node.meta["val"]
    return made


def _fix_lengths(graph: fx.Graph, lengths: dict[Any, int]) -> None:
    """Puts the slices' lengths in place of the symbols that stood for them."""
    for node in graph.nodes:
        value = node.meta.get("val")
        if isinstance(value, torch.SymInt) and value.node.expr in lengths:
            known = {node: lengths[value.node.expr]}
            for user in list(node.users):
                user.args = fx.node.map_arg(
                    user.args, lambda each, known=known: known.get(each, each)
                )
        elif torch.is_tensor(value) and lengths.keys() >= _open(value) > set():
            del node.meta["val"]


def _static(size: int | torch.SymInt) -> int | None:
    return size if isinstance(size, int) else size.node.maybe_as_int()


def _open(x: torch.Tensor) -> set[Any]:
    return set(free_unbacked_symbols(x.shape))
