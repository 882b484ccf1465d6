"""Fuses elementwise producers into their consumers."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import element_bytes
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.intents import Intent
from npu_compile.kernel.queries import has_units
from npu_compile.nest.inline import inline_producer
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.read import has_bounded_size
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import with_index_tables
from npu_compile.pe.merge.draft import area_alone
from npu_compile.pe.split import fits_some_pe
from npu_compile.support.units import Unit

# A few adders have so many transistors. Recomputing a larger body would grow every lane.
CHEAP_AREA = 8_000
WIDENINGS = ("arith.extsi", "arith.extui", "arith.extf")

Accept = Callable[[NestNode], bool]


def fuse(
    graph: NestGraph, intents: Mapping[ir.Operation, Intent], runs: Accept | None = None
) -> None:
    """
    Fuses all that one PE could compute, which is what hardware is made for.

    Where `runs` says that an existing NPU cannot run the result as one job, its parts are fused
    again: first apart from any contraction's epilogue, then a pair at a time for as long as it can.
    """
    unfused = dict(graph.nodes)
    fuse_pairs(graph, intents, _fits_a_pe)
    if runs is None:
        return
    for accept in (partial(_fits_without_epilogue, intents), runs):
        kept = {op: n for op, n in graph.nodes.items() if intents[op].unit == Unit.CORE or runs(n)}
        if not any(node.fused for op, node in graph.nodes.items() if op not in kept):
            return
        graph.nodes = unfused | kept
        graph.drop_dead()
        fuse_pairs(graph, intents, accept)


def fused_apart_from_epilogues(
    graph: NestGraph, intents: Mapping[ir.Operation, Intent]
) -> list[NestNode]:
    """Lists the groups that `fuse` tries second, such as a residual add. `graph` stays as it is."""
    trial = copy(graph)
    trial.nodes = dict(graph.originals)
    trial.drop_dead()
    fuse_pairs(trial, intents, partial(_fits_without_epilogue, intents))
    return [node for node in trial.nodes.values() if node.fused]


def _fits_without_epilogue(intents: Mapping[ir.Operation, Intent], node: NestNode) -> bool:
    return not any(intents[op].behind_matrix for op in node.fused) and _fits_a_pe(node)


def _fits_a_pe(node: NestNode) -> bool:
    return fits_some_pe(with_index_tables(node.nest).kernel)


def fuse_pairs(graph: NestGraph, intents: Mapping[ir.Operation, Intent], accept: Accept) -> None:
    # Consumers come first, so that the two sides of a diamond are one user when its top is met.
    """Puts each producer inside all its users, where that pays and `accept` takes the results."""
    readers: defaultdict[Tensor, dict[ir.Operation, None]] = defaultdict(dict)
    read: set[Tensor] = set()
    for op in reversed(list(graph.nodes)):
        producer = graph.nodes[op]
        users = [graph.nodes[user] for result in op.results for user in readers[result]]
        users = list({user.op: user for user in users}.values())
        fused = None
        if users and not any(graph.escapes(result, read) for result in op.results):
            fused = _absorbed(producer, users, intents, accept)
        if fused:
            del graph.nodes[op]
        for node in fused or [producer]:
            graph.nodes[node.op] = node
            for source in node.reads():
                readers[source][node.op] = None
                read.add(source)


def _absorbed(
    producer: NestNode,
    users: list[NestNode],
    intents: Mapping[ir.Operation, Intent],
    accept: Accept,
) -> list[NestNode] | None:
    """Returns the users, each computing the producer's results itself, if that can be and pays."""
    if producer.nest.reduced or not producer.is_pure or producer.nest.is_copy:
        return None
    if marks.APART in producer.op.attributes:
        return None
    if any(op.name == "memref.load" for op in producer.nest.kernel.operations):
        return None  # By the time that a user runs, a store may have changed what it loads.
    fused = []
    for user in users:
        nest = _inlined(user, producer) if _may_fuse(producer, user, intents) else None
        if nest is None:
            return None
        fused.append(NestNode(user.op, nest, (*producer.fused, producer.op, *user.fused)))
    if intents[producer.op].unit == Unit.CORE:  # The core would pay for each repeat in cycles.
        return fused if _used_once(producer, users) else None
    pays = _used_once(producer, users) or _worth_recomputing(producer, users, fused)
    return fused if pays and all(map(accept, fused)) else None


def _may_fuse(producer: NestNode, user: NestNode, intents: Mapping[ir.Operation, Intent]) -> bool:
    producer_unit, user_unit = intents[producer.op].unit, intents[user.op].unit
    if producer.op.block != user.op.block:
        return False
    if has_bounded_size(producer.op) or has_bounded_size(user.op):
        return False
    # Each contraction keeps an epilogue of its own, so that no wide sum is stored.
    taken = user.nest.reduced or any(intents[op].behind_matrix for op in (user.op, *user.fused))
    if intents[producer.op].behind_matrix and taken and producer_unit != Unit.CORE:
        return False
    if intents[producer.op].in_epilogue and user.nest.reduced and user_unit == Unit.VECTOR:
        return False  # As an epilogue it takes no time, but it would slow each step of a reduction.
    if user_unit == Unit.MATRIX:  # An array repeats its body for every reuse of an operand.
        only_widens = all(o.name in WIDENINGS for o in producer.nest.kernel.operations)
        return producer_unit == Unit.VECTOR and only_widens and len(producer.nest.inputs) == 1
    return (producer_unit == Unit.CORE) == (user_unit == Unit.CORE)


def _inlined(user: NestNode, producer: NestNode) -> Nest[Tensor] | None:
    results = list(producer.op.results)
    if not user.is_pure and any(output.source in results for output in user.nest.outputs):
        return None
    nest: Nest[Tensor] | None = user.nest
    for number, operand in enumerate(user.nest.inputs):
        if nest and isinstance(operand.source, ir.Value) and operand.source in results:
            if number in nest.accumulators or nest.kernel.inputs[number].uniform:
                return None
            nest = inline_producer(nest, number, producer.nest, results.index(operand.source))
    return nest.simplified() if nest else None


def _used_once(producer: NestNode, users: list[NestNode]) -> bool:
    results = list(producer.op.results)
    uses = {
        (user.op, operand.access)
        for user in users
        for operand in user.nest.inputs
        if isinstance(operand.source, ir.Value) and operand.source in results
    }
    return len(uses) == 1 and users[0].nest.size <= producer.nest.size


def _worth_recomputing(producer: NestNode, users: list[NestNode], fused: list[NestNode]) -> bool:
    """Recomputing pays if the body is cheap, and no more bytes stream than before."""
    kernel = producer.nest.kernel
    cheap = has_units(kernel) and area_alone(kernel) <= CHEAP_AREA
    return cheap and sum(map(_traffic, fused)) <= sum(map(_traffic, [producer, *users]))


def _traffic(node: NestNode) -> int:
    nest = node.nest

    def streamed(operand: Operand[Tensor], element: str) -> int:
        return operand.access.elements(nest.bounds) * element_bytes(ir.Type.parse(element))

    read = sum(streamed(nest.inputs[n], nest.kernel.inputs[n].type) for n in nest.streamed)
    results = zip(nest.outputs, nest.kernel.results, strict=True)
    return read + sum(streamed(output, nest.kernel.nodes[n].type) for output, n in results)
