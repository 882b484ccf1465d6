"""The pass that gives each generic to a unit, knowing the NPU from its description alone."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import (
    defining_op,
    entry_function,
    erase_unused,
    error_at,
    replace_op,
    walk,
)
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import Pass
from npu_compile.fusion.allowance import body_of, fused_within, needs
from npu_compile.fusion.fuse import fuse, fuse_pairs
from npu_compile.fusion.graph import NestGraph, NestNode, in_plain_form
from npu_compile.fusion.intents import Intent, intent_of, intents, work_for_the_core
from npu_compile.fusion.lookups import adopt, cycles_saved, looking_up
from npu_compile.fusion.narrowing import narrow
from npu_compile.fusion.write_back import write_back
from npu_compile.lowering.memrefs import has_effects
from npu_compile.lowering.overlap import OUT_OF_STEP, is_out_of_step
from npu_compile.nest.contraction import as_contraction
from npu_compile.nest.limits import limit_loop, read_limited
from npu_compile.nest.nest import Nest
from npu_compile.nest.read import UnreadableError, has_static_shapes, is_shaped
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import with_index_tables
from npu_compile.npu.bytewise import NARROW
from npu_compile.npu.gathers import gather_for, write_gather
from npu_compile.npu.lanes import LaneWriter
from npu_compile.npu.pe_settings import Settings, matrix_settings, vector_settings
from npu_compile.npu.pieces import (
    Assignment,
    has_a_stranded_rescale,
    split_in_bytes,
    write_assigned,
    write_pieces,
)
from npu_compile.npu.straighten.rewrite import straighten
from npu_compile.npu.sums import sum_on_the_array
from npu_compile.npu.zero_points import ZERO_POINTS, as_centred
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
        for loop in walk(module, "scf.for") if self.strict else ():
            if reason := marks.text(loop, marks.REASON):
                message = f"this loop would run on the core: {reason}"
                raise error_at(loop, message, "leave out --strict to run it there")
        straighten(module, self.npu)
        function = entry_function(module)
        graph = NestGraph(function, move_biases=self.fuse)
        meant = intents(graph, self.strict)
        rewrites = marks.AS_WRITTEN not in function.attributes
        if rewrites and (engine := self.npu.vector) and (table := engine.datapath.table):
            nodes = looking_up(graph, meant)
            adopt(
                graph, (n for n in nodes if self.strict or cycles_saved(n, table, engine.lanes) > 0)
            )
        if self.fuse:
            self._fuse(graph, meant, rewrites)
        for op, reason in graph.unreadable.items():
            marks.assign(op, Unit.CORE, reason)
        write_back(graph, lambda node: self._write(node, meant[node.op], rewrites))
        left = [op for op in graph.unreadable if not self._write_limited(op)]
        _erase_unused_tensors(function, keep={op for op in left if has_effects(op)})
        narrow(function)
        keep_math_unfolded(module)

    def _write_limited(self, op: ir.Operation) -> bool:
        """Replaces an operation whose size only the run knows by jobs that keep its loops."""
        if has_static_shapes(op) or op.parent.name.startswith("linalg."):
            return False
        _fill_just_before(op)
        try:
            nest, limits = read_limited(op)
        except UnreadableError as reason:
            marks.assign(op, Unit.CORE, str(reason))
            return False
        del op.attributes[marks.UNIT]
        node, before = NestNode(op, in_plain_form(nest)), set(op.block.operations)
        with op.location, ir.InsertionPoint(op):
            results = self._write(node, intent_of(node, tiny=False), rewrites=False)
        made = [each.operation for each in op.block.operations if each not in before]
        replace_op(op, *results)
        # Their temporaries and tables have the largest size.
        for each in (each for each in made if each.name == "linalg.generic"):
            for loop, size in limits.items():
                limit_loop(each, loop, size)
        return True

    def _fuse(self, graph: NestGraph, meant: dict[ir.Operation, Intent], rewrites: bool) -> None:
        """It starts from the jobs that a PE is made for if its bodies were cut by cost."""

        def runs(node: NestNode) -> bool:
            return self._one_job(node, meant[node.op]) is not None

        if rewrites and (engine := self.npu.vector):
            allowance = needs(each.kernel for each in engine.datapath.kernels)
            if cut := fused_within(graph, meant, allowance):
                graph.nodes |= {
                    op: node for op, node in cut.nodes.items() if node.fused and runs(node)
                }
                graph.drop_dead()
        fuse(graph, meant, runs)
        if rewrites:
            self._fuse_into_rescales(graph, meant)

    def _fuse_into_rescales(self, graph: NestGraph, meant: dict[ir.Operation, Intent]) -> None:
        """A bytewise rescale takes fewer bytes if it sees that its operand has few bits."""
        engine = self.npu.vector
        stranded = {
            op
            for op, node in graph.nodes.items()
            if meant[op].unit == Unit.VECTOR and not node.nest.reduced
            if has_a_stranded_rescale(engine, body_of(node))
        }

        def accept(node: NestNode) -> bool:
            body = body_of(node)
            is_narrow = len(body.inputs) == 1 and body.inputs[0].type in NARROW
            return node.op in stranded and is_narrow and split_in_bytes(engine, body) is not None

        if stranded:
            fuse_pairs(graph, meant, accept)

    def _write(self, node: NestNode, intent: Intent, rewrites: bool) -> list[ir.Value]:
        nest, pinned = node.nest, marks.unit(node.op)
        names = node.name, node.fused_names
        out_of_step = is_out_of_step(nest)
        may_be_a_sum = pinned == Unit.MATRIX or not (pinned or intent.unit == Unit.MATRIX)
        if (
            may_be_a_sum
            and not out_of_step
            and (product := sum_on_the_array(nest, self.npu, node.name, bool(pinned)))
        ):
            return write_assigned(*product, *names)
        static = has_static_shapes(node.op)
        if intent.unit == Unit.MATRIX and static and (values := self._without_zero_points(node)):
            return values
        if assignment := self._one_job(node, intent):
            engine = self.npu.vector
            if rewrites and engine and assignment.unit == Unit.VECTOR and not out_of_step:
                lanes = LaneWriter(self.npu, engine, self.strict, assignment.reason, *names)
                is_epilogue = intent.in_epilogue or intent.behind_matrix
                if (results := lanes.write(nest, is_epilogue)) is not None:
                    return results
            return write_assigned(with_index_tables(nest), assignment, *names)
        if intent.unit == Unit.CORE or out_of_step:
            reason = intent.reason if intent.unit == Unit.CORE else OUT_OF_STEP
            return write_assigned(nest, Assignment(Unit.CORE, reason), *names)
        if rewrites and pinned in (None, Unit.DMA) and (gather := gather_for(nest, self.npu)):
            return write_gather(gather, self.npu, *names, self.strict)
        if pinned in (Unit.MATRIX, Unit.DMA):
            message = (
                f"the schedule gives '{node.name}' to the {intent.unit} unit, which cannot run it"
            )
            raise error_at(node.op, message, "choose another unit, or leave the choice out")
        return write_pieces(nest, self.npu.vector, *names, self.strict)

    def _without_zero_points(self, node: NestNode) -> list[ir.Value] | None:
        """Writes a product that the array can run only without them, if the lanes do the rest."""
        centred = as_centred(node.nest)
        if centred is None or self._on_array(node.nest):
            return None
        needed = [vector_settings(self.npu.vector, kernel) for kernel in centred.lane_kernels()]
        if not all(needed) or not self._on_array(centred.plain(centred.first)):
            return None

        def write(part: Nest[Tensor], suffix: str) -> list[ir.Value]:
            name = f"{node.name}/{suffix}"
            if part.reduced and (product := sum_on_the_array(part, self.npu, name, False)):
                return write_assigned(*product, name)
            settings = vector_settings(self.npu.vector, part.kernel)
            return write_assigned(part, Assignment(Unit.VECTOR, ZERO_POINTS, settings), name)

        plain = centred.plain(centred.write_first_values(write))
        assignment = Assignment(Unit.MATRIX, "it is a contraction", self._on_array(plain))
        return write_assigned(plain, assignment, node.name, node.fused_names)

    def _on_array(self, nest: Nest[Tensor]) -> Settings | None:
        if self.npu.matrix and (parts := as_contraction(nest)):
            return matrix_settings(self.npu.matrix, parts, nest.accumulators[0] or 0)
        return None

    def _one_job(self, node: NestNode, intent: Intent) -> Assignment | None:
        """Finds a unit that runs the whole node as one job, trying the intended one first."""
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
            elif unit == Unit.MATRIX:
                settings = self._on_array(nest)
            if settings:
                reason = intent.reason if unit == intent.unit else f"the {unit} PE has its body"
                return Assignment(unit, reason, settings)
        return None


def _fill_just_before(op: ir.Operation) -> None:
    """Gives each destination a fill of its own, which the planner can make a first value."""
    for number in range(len(op.operands) - len(op.results), len(op.operands)):
        fill = defining_op(op.operands[number])
        moves = fill and fill.name == "linalg.generic" and marks.unit(fill) == Unit.DMA
        if fill and moves and not any(map(is_shaped, fill.opview.inputs)):
            op.operands[number] = fill.clone(ir.InsertionPoint(op)).result


def _worth_a_job(nest: Nest[Tensor], npu: Npu) -> bool:
    steps = len(nest.kernel.operations) + len(nest.inputs)
    return work_for_the_core(nest) * steps > npu.timing.job_in_core_operations


def _erase_unused_tensors(function: ir.Operation, keep: set[ir.Operation]) -> None:
    """Canonicalization would do this too, but it would change the bodies that were just mapped."""
    pure = ("tensor.", "linalg.generic", "arith.constant")
    erase_unused([op for op in walk(function) if op.name.startswith(pure) and op not in keep])
