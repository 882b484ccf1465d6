"""The pass that leaves linalg.generic as the only form of work on tensors."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects import marks
from npu_compile.dialects.base import layer_name, linalg_operations, walk
from npu_compile.dialects.inexact import keep_math_unfolded, let_math_fold
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.frontend.dead_results import drop_dead_results
from npu_compile.frontend.decompose import decompose_into_nests
from npu_compile.frontend.unsupported import refuse_negative_pads, refuse_other_roundings
from npu_compile.frontend.wide_indices import refuse_wide_indices


@dataclass(frozen=True)
class Normalise(Pass):
    """Turns named operations and arith on tensors into generics, and gives each a name."""

    name: ClassVar[str] = "normalise"
    keep_unused: bool = False  # In an --ops file, every operation counts.
    fast_math: bool = False

    def apply(self, module: ir.Module) -> None:
        keep_math_unfolded(module)
        if self.keep_unused:
            _use_every_result(module)
        else:
            run_upstream(module, "inline{default-pipeline=}", "symbol-dce")
        refuse_other_roundings(module)
        refuse_negative_pads(module)
        kinds = {str(op.location): op.name for op in walk(module) if _is_scalar_on_tensors(op)}
        kinds |= {str(op.location): op.name for op in walk(module, "tensor.generate")}
        decompose_into_nests(module)
        drop_dead_results(module)
        run_upstream(module, "canonicalize")
        kinds = {str(op.location): op.name for op in linalg_operations(module)} | kinds
        run_upstream(module, "linalg-generalize-named-ops")
        let_math_fold(module)
        if not self.keep_unused:  # Only now are the constants folded.
            refuse_negative_pads(module)
            refuse_wide_indices(module)
        if self.fast_math:
            _allow_fast_math(module)
        counts: Counter[str] = Counter()
        for op in linalg_operations(module):
            base = kinds.get(str(op.location), op.name).partition(".")[2]
            if layer := layer_name(op.location):
                computes = any(len(block.operations) > 1 for r in op.regions for block in r.blocks)
                base = layer if computes else f"{layer}/copy"
            counts[base] += 1
            marks.put(op, marks.NAME, base if counts[base] == 1 else f"{base}#{counts[base]}")


def _is_scalar_on_tensors(op: ir.Operation) -> bool:
    on_tensors = any(isinstance(value.type, ir.RankedTensorType) for value in op.operands)
    return on_tensors and op.name.startswith(("arith.", "math."))


def _use_every_result(module: ir.Module) -> None:
    for number, op in enumerate(linalg_operations(module)):
        if len(op.results):
            name, types = f"npu.use{number}", [result.type for result in op.results]
            with ir.InsertionPoint(module.body):
                func.FuncOp(name, (types, []), visibility="private")
            with ir.InsertionPoint.after(op):
                func.CallOp([], name, list(op.results))


def _allow_fast_math(module: ir.Module) -> None:
    """Infinities, NaNs and signed zeros keep their meaning."""
    for op in walk(module, "arith.addf", "arith.subf", "arith.mulf"):
        op.attributes["fastmath"] = ir.Attribute.parse("#arith.fastmath<reassoc,contract>")
