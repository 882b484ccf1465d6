"""Replaces the generics of a function by the nests of its graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch_mlir import ir

from npu_compile.dialects.base import defining_op, replace_op, users
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.nest.read import shape_of
from npu_compile.nest.write import temporary


def write_back(graph: NestGraph, write: Callable[[NestNode], Sequence[ir.Value]]) -> None:
    """`write` builds a node and returns its results. What was fused away is left, unused."""
    written = {}
    for op, node in graph.nodes.items():
        with (
            ir.Location.fused([each.location for each in (op, *node.fused)]),
            ir.InsertionPoint(op),
        ):
            written[op] = write(_with_fresh_outputs(node) if node.is_pure else node)
    for op, results in written.items():
        replace_op(op, *results)


def _with_fresh_outputs(node: NestNode) -> NestNode:
    outputs = tuple(replace(output, source=_fresh(output.source)) for output in node.nest.outputs)
    return replace(node, nest=replace(node.nest, outputs=outputs))


def _fresh(destination: ir.Value) -> ir.Value:
    """A result that is all overwritten gets a new tensor, since sharing one would cost a copy."""
    op = defining_op(destination)
    carried = op is None and destination.owner.owner.operation.name != "func.func"
    updated = (
        op is not None
        and op.name == "tensor.extract_slice"
        and any(user.name == "tensor.insert_slice" for user in users(op.operands[0]))
    )
    if carried or updated:  # Bufferization will write these in place.
        return destination
    return temporary(shape_of(destination), destination.type.element_type, destination)
