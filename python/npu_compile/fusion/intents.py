"""Says which unit an operation is meant for, whatever a given NPU can do."""

from collections import Counter
from dataclasses import dataclass, replace

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.weights import product_summed, weights_of
from npu_compile.kernel.operations import uses_floats
from npu_compile.kernel.queries import has_units
from npu_compile.nest.contraction import as_contraction, channel_loop, reuses_an_operand
from npu_compile.nest.nest import Nest
from npu_compile.nest.read import is_shaped
from npu_compile.nest.tables import Tensor, fits_a_word
from npu_compile.support.errors import counted
from npu_compile.support.units import Unit

# An operation is tiny with so few iterations, in a program with a far larger one.
TINY_ITERATIONS = 32
TINY_SHARE = 256
SOFT_FLOAT = 32  # An iteration on floats takes the core as long as so many on integers.


@dataclass(frozen=True)
class Intent:
    unit: Unit
    reason: str
    tiny: bool = False
    behind_matrix: bool = False  # It reads a contraction's result.
    in_epilogue: bool = False  # It is in a chain of elementwise operations behind a contraction.


def intents(graph: NestGraph, strict: bool) -> dict[ir.Operation, Intent]:
    largest = max((node.nest.size for node in graph.nodes.values()), default=0)
    limit = 0 if strict else min(TINY_ITERATIONS, largest // TINY_SHARE)
    found: dict[ir.Operation, Intent] = {}
    readers = Counter(read for node in graph.nodes.values() for read in set(node.reads()))
    for op, node in graph.originals.items():
        producers = [producer for producer, _ in filter(None, map(graph.producer, node.reads()))]
        behind_matrix = any(found[producer.op].unit == Unit.MATRIX for producer in producers)
        in_epilogue = not node.nest.reduced and any(
            (found[p.op].unit == Unit.MATRIX or found[p.op].in_epilogue)
            and readers[p.op.results[0]] == 1
            for p in producers
        )
        intent = intent_of(node, tiny=work_for_the_core(node.nest) <= limit and not behind_matrix)
        if (unit := marks.unit(op)) and unit != intent.unit:
            intent = Intent(unit, "the schedule puts it there")
        found[op] = replace(intent, behind_matrix=behind_matrix, in_epilogue=in_epilogue)
    return found


def work_for_the_core(nest: Nest[Tensor]) -> int:
    """Estimates the work as a number of iterations on integers."""
    return nest.size * (SOFT_FLOAT if uses_floats(nest.kernel) else 1)


def intent_of(node: NestNode, tiny: bool) -> Intent:
    nest = node.nest
    for value in node.op.operands:
        if is_shaped(value) and not fits_a_word(element := value.type.element_type):
            return Intent(Unit.CORE, f"streams carry elements of up to 8 bytes, not {element}")
    if nest.is_copy:
        return Intent(Unit.DMA, "it only moves data")
    if tiny:
        return Intent(Unit.CORE, f"it has only {counted(nest.size, 'iteration')}", tiny=True)
    if as_contraction(nest) and has_units(nest.kernel) and _fills_an_array(nest):
        return Intent(Unit.MATRIX, "it is a contraction")
    return Intent(Unit.VECTOR, "it is a reduction" if nest.reduced else "it is elementwise")


def _fills_an_array(nest: Nest[Tensor]) -> bool:
    """Channels that do not mix suit lanes better, unless weights can go on a diagonal."""
    if channel_loop(nest, nest.streamed) is None:
        return reuses_an_operand(nest)
    diagonal = weights_of(nest) is not None and product_summed(nest.kernel, nest.accumulators[0])
    return bool(diagonal) and reuses_an_operand(nest)
