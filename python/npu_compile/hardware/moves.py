"""Decides which kinds of transfer an NPU needs."""

from collections.abc import Iterable, Mapping

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import element_bytes
from npu_compile.fusion.gathers import find_gather
from npu_compile.fusion.graph import NestGraph
from npu_compile.fusion.intents import Intent
from npu_compile.fusion.layouts import Rates
from npu_compile.hardware.worth import Weigher
from npu_compile.nest.moves import is_shuffle
from npu_compile.support.units import Unit
from npu_compile.target.architecture import Architecture

# A program's shuffle of fewer elements is not worth the lanes, since it can go an element a cycle.
FEW_ELEMENTS = 2048
USUAL_LATENCY = 4


def note_moves(
    module: ir.Module, graph: NestGraph, meant: Mapping[ir.Operation, Intent], any_size: bool
) -> None:
    """With `any_size`, the operations stand for their kind, however small they are."""
    for op, node in graph.nodes.items():
        nest = node.nest
        if meant[op].unit == Unit.DMA and (any_size or nest.size >= FEW_ELEMENTS):
            item = element_bytes(nest.outputs[0].source.type.element_type)
            add_moves(module, ["shuffles" if is_shuffle(nest, item) else "copies"])
        elif meant[op].unit != Unit.CORE and find_gather(nest):
            add_moves(module, ["gathers"])


def note_awkward_operands(module: ir.Module, weigher: Weigher) -> None:
    """A program that is all in the lanes gets shuffles if they save it a quarter of its time."""
    units = {op: weigher.intents[op].unit for op in weigher.graph.nodes}
    if Unit.MATRIX in units.values():
        return
    sizes = weigher.architecture
    rates = Rates(sizes.vector.lanes, USUAL_LATENCY, sizes.memory.bus_bits // 8)
    nests = (node.nest for op, node in weigher.graph.nodes.items() if units[op] == Unit.VECTOR)
    saved = sum(each.cycles_saved for each in map(rates.rearrangement, nests) if each)
    if saved >= FEW_ELEMENTS and 3 * saved >= weigher.cycles(weigher.graph):
        add_moves(module, ["shuffles"])


def moves_of(module: ir.Module) -> list[str]:
    return (marks.text(module.operation, marks.MOVES) or "").split()


def add_moves(module: ir.Module, moves: Iterable[str]) -> None:
    if names := sorted({*moves_of(module), *moves}):
        marks.put(module.operation, marks.MOVES, " ".join(names))


def with_moves(architecture: Architecture, module: ir.Module) -> Architecture:
    """Sets each key of `dma` or `loops` that the module needs, unless the user has chosen."""
    dma, needed = architecture.dma, moves_of(module)
    chosen: dict[str, object] = {key: "on" for key, now in dma if now == "auto" and key in needed}
    if dma.port_bits is None and "copies" in needed:
        chosen["port_bits"] = architecture.memory.bus_bits
    loops = architecture.loops
    if loops.zero_trips is None and "zero_trips" in needed:
        loops = loops.model_copy(update={"zero_trips": True})
    return architecture.model_copy(update={"dma": dma.model_copy(update=chosen), "loops": loops})
