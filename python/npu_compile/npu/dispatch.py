"""The pass that gives each generic to a unit, knowing the NPU from its description alone."""

from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import Pass
from npu_compile.fusion.fuse import fuse
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.intents import Intent, intents, work_for_the_core
from npu_compile.lowering.memrefs import is_buffer, memories_of
from npu_compile.nest.contraction import as_contraction
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import with_copied_outputs, with_fresh_outputs, with_index_tables
from npu_compile.npu.pe_settings import matrix_settings, vector_settings
from npu_compile.npu.pieces import Assignment, write_assigned, write_pieces
from npu_compile.npu.sums import sum_on_the_array
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


@dataclass(frozen=True)
class Dispatch(Pass):
    """Fuses what maps as one job, splits what does not, and leaves the rest to the core."""

    name: ClassVar[str] = "dispatch"
    npu: Npu
    fuse: bool = True
    strict: bool = False

    def apply(self, module: ir.Module) -> None:
        function = entry_function(module)
        graph = NestGraph(function, move_biases=self.fuse)
        meant = intents(graph, self.strict)
        if self.fuse:
            fuse(graph, meant, lambda node: self._one_job(node, meant[node.op]) is not None)
        for op, reason in graph.unreadable.items():
            marks.put(op, marks.UNIT, Unit.CORE)
            marks.put(op, marks.REASON, reason)
        reassigned = {}
        for op, node in graph.nodes.items():
            with _location(node), ir.InsertionPoint(op):
                reassigned[op] = self._write(node, meant[op])
        for op, results in reassigned.items():
            for old, new in zip(op.results, results, strict=True):
                old.replace_all_uses_with(new)
        for op in reassigned:
            op.erase()
        _erase_unused_tensors(function)
        keep_math_unfolded(module)

    def _write(self, node: NestNode, intent: Intent) -> list[ir.Value]:
        nest = node.nest
        if len(node.op.results):
            nest = with_fresh_outputs(nest) if node.is_pure else with_copied_outputs(nest)
        fused = tuple(dict.fromkeys(marks.text(op, marks.NAME) or "" for op in node.fused))
        pinned = marks.unit(node.op)
        may_move = pinned == Unit.MATRIX or not (pinned or intent.unit == Unit.MATRIX)
        may_move = may_move and not _reads_what_it_writes(nest)
        if may_move and (product := sum_on_the_array(nest, self.npu, node.name, bool(pinned))):
            return write_assigned(*product, node.name, fused)
        assignment = self._one_job(node, intent)
        if assignment:
            return write_assigned(with_index_tables(nest), assignment, node.name, fused)
        if intent.unit == Unit.CORE:
            return write_assigned(nest, Assignment(Unit.CORE, intent.reason), node.name, fused)
        if _reads_what_it_writes(nest):
            reason = "it reads and writes the same memory out of step"
            return write_assigned(nest, Assignment(Unit.CORE, reason), node.name, fused)
        if pinned in (Unit.MATRIX, Unit.DMA):
            message = (
                f"the schedule gives '{node.name}' to the {intent.unit} unit, which cannot run it"
            )
            raise error_at(node.op, message, "choose another unit, or leave the choice out")
        return write_pieces(nest, self.npu.vector, node.name, fused, self.strict)

    def _one_job(self, node: NestNode, intent: Intent) -> Assignment | None:
        nest = with_index_tables(node.nest)
        pinned = marks.unit(node.op)
        if intent.unit == Unit.CORE and not (intent.tiny and _worth_a_job(nest, self.npu)):
            return None
        if nest.is_copy and pinned in (None, Unit.DMA):
            return Assignment(Unit.DMA, "it only moves data")
        units = (
            [Unit.MATRIX, Unit.VECTOR] if intent.unit == Unit.MATRIX else [Unit.VECTOR, Unit.MATRIX]
        )
        for unit in [pinned] if pinned else units:
            settings = None
            if unit == Unit.VECTOR:
                settings = vector_settings(self.npu.vector, nest.kernel)
            elif unit == Unit.MATRIX and self.npu.matrix and (parts := as_contraction(nest)):
                settings = matrix_settings(self.npu.matrix, parts, nest.accumulators[0] or 0)
            if settings:
                reason = intent.reason if unit == intent.unit else f"the {unit} PE has its body"
                return Assignment(unit, reason, settings)
        return None


def _worth_a_job(nest: Nest[Tensor], npu: Npu) -> bool:
    steps = len(nest.kernel.operations) + len(nest.inputs)
    return work_for_the_core(nest) * steps > npu.timing.job_in_core_operations


def _reads_what_it_writes(nest: Nest[Tensor]) -> bool:
    """Cut into pieces, it would read all of its inputs before it wrote anything."""

    def memory(operand: Operand[Tensor]) -> frozenset[object]:
        on_memref = isinstance(operand.source, ir.Value) and is_buffer(operand.source)
        return memories_of(operand.source) if on_memref else frozenset()

    pairs = combinations(map(memory, nest.outputs), 2)
    return any(one & other for one, other in pairs) or any(
        memory(read) & memory(output)
        and not (read == output and (not nest.reduced or number == accumulator))
        for number, read in enumerate(nest.inputs)
        for output, accumulator in zip(nest.outputs, nest.accumulators, strict=True)
    )


def _location(node: NestNode) -> ir.Location:
    return ir.Location.fused([op.location for op in (node.op, *node.fused)])


def _erase_unused_tensors(function: ir.Operation) -> None:
    """Not by canonicalization, which would also change the bodies that were just mapped."""
    for op in reversed(walk(function)):
        pure = op.name.startswith("tensor.") or op.name in ("linalg.generic", "arith.constant")
        if pure and len(op.results) and all(next(iter(r.uses), None) is None for r in op.results):
            op.erase()
