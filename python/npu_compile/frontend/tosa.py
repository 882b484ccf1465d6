"""Lowers TOSA to linalg on tensors."""

from dataclasses import dataclass

from torch_mlir import ir

from npu_compile.dialects.base import error_at, source_location, walk
from npu_compile.dialects.passes import Pass, run_upstream

_PIPELINE = (
    "tosa-infer-shapes",
    "canonicalize",
    "tosa-optional-decompositions",
    "canonicalize",
    "tosa-to-scf",
    "tosa-to-linalg-named",
    "tosa-to-linalg",
    "tosa-to-arith{include-apply-rescale=true}",
    "tosa-to-tensor",
    "canonicalize",
    "cse",
)


@dataclass(frozen=True)
class LowerTosa(Pass):
    """Lowers TOSA to linalg on tensors."""

    name = "lower-tosa"

    def apply(self, module: ir.Module) -> None:
        lower_tosa(module)


def lower_tosa(module: ir.Module) -> None:
    if not tosa_operations(module):
        return
    run_upstream(module, f"func.func({','.join(_PIPELINE)})")
    if left := tosa_operations(module):
        remedy = "MLIR has no lowering for it with these types and attributes; rewrite it"
        raise error_at(left[0], f"cannot lower '{left[0].name}' to linalg", remedy)
    for op in reversed(walk(module)):  # folding leaves constants without a location
        if source_location(op.location) is None or op.name == "arith.constant":
            users = [use.owner for result in op.results for use in result.uses]
            op.location = (users or [op.parent or op])[0].location


def tosa_operations(module: ir.Module) -> list[ir.Operation]:
    return [op for op in walk(module) if op.name.startswith("tosa.")]
