"""Replaces the generics of a function by the nests of its graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import bufferization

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
            destination = _fresh if node.is_pure else _copied
            outputs = tuple(replace(o, source=destination(o.source)) for o in node.nest.outputs)
            written[op] = write(replace(node, nest=replace(node.nest, outputs=outputs)))
    for op, results in written.items():
        replace_op(op, *results)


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


def _copied(destination: ir.Value) -> ir.Value:
    """Bufferization keeps the rest of a partly written tensor only if it is told to copy it."""
    if isinstance(destination.type, ir.MemRefType):
        return destination
    return bufferization.AllocTensorOp(destination.type, [], copy=destination).result
