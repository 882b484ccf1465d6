"""Lowers TOSA to linalg on tensors."""

import re
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from npu_compile.dialects.base import source_location, walk
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.support.errors import CompileError, Location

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
    sigmoids = {str(op.location) for op in walk(module, "tosa.sigmoid")}
    try:
        run_upstream(module, f"func.func({','.join(_PIPELINE)})")
    except CompileError as error:
        stuck = re.match(r"failed to legalize operation '(.*?)'", error.message)
        raise (_no_lowering(stuck[1], error.location) if stuck else error) from None
    if left := tosa_operations(module):
        raise _no_lowering(left[0].name, source_location(left[0].location))
    for op in walk(module, "math.exp"):
        if str(op.location) in sigmoids:
            _avoid_overflow(op)
    for op in reversed(walk(module)):  # folding leaves constants without a location
        if source_location(op.location) is None or op.name == "arith.constant":
            users = [use.owner for result in op.results for use in result.uses]
            op.location = (users or [op.parent or op])[0].location


def _avoid_overflow(power: ir.Operation) -> None:
    """Below zero, `1 / (1 + exp(-x))` becomes `exp(x) / (1 + exp(x))`, which keeps tiny results."""
    operations = [op.operation for op in power.block.operations]
    steps = [op for op in operations if op.name not in ("arith.constant", "linalg.yield")]
    if [op.name for op in steps] != ["arith.negf", "math.exp", "arith.addf", "arith.divf"]:
        return
    negation, x, quotient = steps[0], steps[0].operands[0], steps[-1]
    with power.location, ir.InsertionPoint(negation):
        negation.operands[0] = math.absf(x)
        below = arith.cmpf(arith.CmpFPredicate.OLT, x, arith.constant(x.type, 0.0))
    with power.location, ir.InsertionPoint(quotient):
        quotient.operands[0] = arith.select(below, power.result, quotient.operands[0])


def _no_lowering(name: str, location: Location | None) -> CompileError:
    remedy = "MLIR has no lowering for it with these types and attributes; use other operations"
    return CompileError(f"cannot lower '{name}' to linalg", location, remedy)


def tosa_operations(module: ir.Module) -> list[ir.Operation]:
    return [op for op in walk(module) if op.name.startswith("tosa.")]
