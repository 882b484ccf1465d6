"""The pass that fuses with upstream's patterns, for a program that has no NPU."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects.base import barrier, defining_op, remove_barriers, walk
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.frontend.decompose import decompose_into_nests
from npu_compile.lowering.memrefs import has_effects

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
            _bar_harmful_fusion(op)
        run_upstream(module, "linalg-fuse-elementwise-ops")
        remove_barriers(module, _BARRIER)
        run_upstream(module, "canonicalize")


def _bar_harmful_fusion(op: ir.Operation) -> None:
    """Upstream would repeat a producer for each read of an element, or move it past a store."""
    for number, value in enumerate(op.opview.inputs):
        access, maker = op.attributes["indexing_maps"][number].value, defining_op(value)
        if maker is None or not isinstance(value.type, ir.RankedTensorType):
            continue
        is_reread = len(access.results) < access.n_dims
        is_wasteful = is_reread and not _is_free(maker)
        is_wrong = has_effects(maker) or (_reads_a_destination(maker) and not access.is_permutation)
        if is_wasteful or is_wrong:
            with ir.InsertionPoint(op):
                op.operands[number] = barrier(value, _BARRIER)


def _reads_a_destination(maker: ir.Operation) -> bool:
    """Upstream would update that destination again each time the consumer reads the element."""
    if maker.name != "linalg.generic":
        return False
    old_elements = maker.regions[0].blocks[0].arguments[len(maker.opview.inputs) :]
    return any(any(old.uses) for old in old_elements)


def _is_free(maker: ir.Operation) -> bool:
    if maker.name == "arith.constant":
        return True
    return maker.name == "linalg.generic" and len(maker.regions[0].blocks[0].operations) == 1
