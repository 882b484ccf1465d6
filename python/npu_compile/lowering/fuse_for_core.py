"""The pass that fuses with upstream's patterns, for a program that has no NPU."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects.base import defining_op, replace_op, walk
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.frontend.decompose import decompose_into_nests

_BARRIER = "npu.barrier"


@dataclass(frozen=True)
class FuseForCore(Pass):
    """Fuses elementwise operations for --target cpu, where that recomputes nothing."""

    name: ClassVar[str] = "fuse-for-core"

    def apply(self, module: ir.Module) -> None:
        keep_math_unfolded(module)
        decompose_into_nests(module)
        run_upstream(module, "linalg-generalize-named-ops")
        keep_math_unfolded(module)
        for op in walk(module, "linalg.generic"):
            _bar_recomputation(op)
        run_upstream(module, "linalg-fuse-elementwise-ops")
        for barrier in walk(module, _BARRIER):
            replace_op(barrier, barrier.operands[0])
        run_upstream(module, "canonicalize")


def _bar_recomputation(op: ir.Operation) -> None:
    """Upstream would fuse a producer into a loop that reads each of its elements many times."""
    for number, value in enumerate(op.opview.inputs):
        access = op.attributes["indexing_maps"][number].value
        maker = defining_op(value)
        is_reread = len(access.results) < access.n_dims
        if is_reread and isinstance(value.type, ir.RankedTensorType) and not _is_free(maker):
            place = ir.InsertionPoint(op)
            op.operands[number] = ir.Operation.create(
                _BARRIER, [value.type], [value], ip=place
            ).result


def _is_free(maker: ir.Operation | None) -> bool:
    if maker is None or maker.name == "arith.constant":
        return True
    return maker.name == "linalg.generic" and len(maker.regions[0].blocks[0].operations) == 1
