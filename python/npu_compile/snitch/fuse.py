"""The pass that fuses what Snitch can run as one job."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, walk
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.dialects.snitch import LONGEST_BODY
from npu_compile.fusion.fuse import fuse_pairs
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.intents import Intent
from npu_compile.fusion.write_back import write_back
from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Operand, fill_nest
from npu_compile.nest.read import UnreadableError
from npu_compile.nest.tables import Tensor, read_bits
from npu_compile.nest.write import write_nest
from npu_compile.snitch.dispatch import UNIT, streaming_body
from npu_compile.snitch.instructions import exceeds_movers
from npu_compile.support.units import Unit


@dataclass(frozen=True)
class FuseForSnitch(Pass):
    """Sees through views and copies, and fuses producers within three streams and one frep."""

    name: ClassVar[str] = "fuse-for-snitch"
    fuse: bool = True
    fast_math: bool = False

    def apply(self, module: ir.Module) -> None:
        for op in walk(entry_function(module), "arith.constant"):
            _fill_instead(op)
        graph = NestGraph(entry_function(module), move_biases=False)
        if self.fuse:
            meant = {op: self._intent(node) for op, node in graph.originals.items()}
            fuse_pairs(graph, meant, self._is_one_job)
        write_back(graph, _write)
        keep_math_unfolded(module)
        run_upstream(module, "canonicalize")

    def _length(self, node: NestNode) -> int | None:
        try:
            return len(streaming_body(node.nest, self.fast_math).operations)
        except UnreadableError:
            return None

    def _intent(self, node: NestNode) -> Intent:
        return Intent(Unit.CORE if self._length(node) is None else UNIT, "")

    def _is_one_job(self, node: NestNode) -> bool:
        length = self._length(node)
        return length is not None and length <= LONGEST_BODY and not exceeds_movers(node.nest)


def _fill_instead(op: ir.Operation) -> None:
    """A tensor of one value, such as a sum's zeros, then takes no room in the scratchpad."""
    kind, value = op.result.type, op.attributes["value"]
    if not (isinstance(kind, ir.RankedTensorType) and isinstance(value, ir.DenseFPElementsAttr)):
        return
    if value.is_splat and isinstance(kind.element_type, ir.F64Type) and 0 not in kind.shape:
        constant = Constant("f64", int(read_bits(value, "f64").flat[0]))
        with op.location, ir.InsertionPoint(op):
            empty = tensor.empty(kind.shape, kind.element_type)
            output = Operand[Tensor](empty, Access.row_major(kind.shape).within(kind.shape))
            fill, _ = write_nest(fill_nest(kind.shape, constant, output))
        op.result.replace_all_uses_with(fill.result)


def _write(node: NestNode) -> list[ir.Value]:
    op, _ = write_nest(node.nest)
    if marks.NAME in node.op.attributes:
        marks.put(op, marks.NAME, node.name)
    marks.add_fused(op, node.fused_names)
    return list(op.results)
