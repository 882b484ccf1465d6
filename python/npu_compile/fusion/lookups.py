"""Finds the operations of a graph whose tables could be in the lanes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from torch_mlir import ir

from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.intents import Intent
from npu_compile.kernel.lookups import TableSize, lookups_in
from npu_compile.kernel.operations import bit_width
from npu_compile.nest.lookups import with_lookups
from npu_compile.support.units import Unit

CORE_PER_LOOKUP = 8  # The core takes about so many cycles to look one element up,
CORE_PER_WORD = 5  # and so many to load a word of the lanes' table.


def looking_up(graph: NestGraph, intents: Mapping[ir.Operation, Intent]) -> list[NestNode]:
    """Gives those nodes with look-ups for bodies. The graph stays as it is."""
    nodes = (node for op, node in graph.nodes.items() if intents[op].unit == Unit.VECTOR)
    nests = ((node, with_lookups(node.nest, graph.tables)) for node in nodes)
    return [replace(node, nest=nest) for node, nest in nests if nest]


def table_size(node: NestNode) -> TableSize:
    kernel = node.nest.kernel
    found = lookups_in(kernel)
    return TableSize.holding(
        max(bit_width(kernel.nodes[op.operands[0]].type) for op in found),
        max(bit_width(op.type) for op in found),
    )


def cycles_saved(node: NestNode, table: TableSize, lanes: int) -> float:
    """How much sooner the lanes are done than the core, if they must first get the table."""
    return node.nest.size * (CORE_PER_LOOKUP - 1 / lanes) - CORE_PER_WORD * table.words


def adopt(graph: NestGraph, nodes: Iterable[NestNode]) -> None:
    """Puts some of the nodes of `looking_up` into a graph that is not yet fused."""
    for node in nodes:
        graph.nodes[node.op] = graph.originals[node.op] = node
    graph.drop_dead()
