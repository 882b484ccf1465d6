"""Lowers TOSA to linalg on tensors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import copysign, inf, isfinite, nan

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from npu_compile.dialects.base import defining_op, i64, replace_op, source_location, walk
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.frontend.tosa_folds import hidden, ignores_nan, safe_folds
from npu_compile.support.errors import CompileError, Location

_EXTREMES = ("tosa.argmax", "tosa.max_pool2d", "tosa.reduce_max", "tosa.reduce_min")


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
        _run_passes(module)
    except CompileError as error:
        stuck = re.match(r"failed to legalize operation '(.*?)'", error.message)
        raise (_no_lowering(stuck[1], error.location) if stuck else error) from None
    if left := tosa_operations(module):
        raise _no_lowering(left[0].name, source_location(left[0].location))
    for op in walk(module, "math.exp"):
        if str(op.location) in sigmoids:
            _avoid_overflow(op)
    for op in reversed(walk(module)):  # Folding leaves constants without a location.
        if source_location(op.location) is None or op.name == "arith.constant":
            users = [use.owner for result in op.results for use in result.uses]
            op.location = (users or [op.parent or op])[0].location


def _run_passes(module: ir.Module) -> None:
    def run(*passes: str) -> None:
        run_upstream(module, f"func.func({','.join(passes)})")

    run("tosa-infer-shapes")
    with safe_folds(module):
        run("canonicalize")
        # A 1x1 depthwise layer would be decomposed, and wrongly padded, if its zero point showed.
        zero_points = [(op, 3) for op in walk(module, "tosa.depthwise_conv2d")]
        with hidden(module, zero_points, "npu.zero_point_barrier"):
            run("tosa-optional-decompositions")
        run("canonicalize", "tosa-to-scf")
        skipping = _tag_searches(module)
        run("tosa-to-linalg-named", "tosa-to-linalg")
        _start_from_infinity(module, skipping)
        run("tosa-to-arith{include-apply-rescale=true}", "tosa-to-tensor")
    run("canonicalize", "cse")


def _tag_searches(module: ir.Module) -> dict[str, bool]:
    """Gives each search for a float extreme a location of its own, which its lowering inherits.

    The result says for each location whether it is a pool or an argmax that skips NaNs.
    """
    skipping = {}
    for number, op in enumerate(walk(module, *_EXTREMES)):
        if isinstance(op.operands[0].type.element_type, ir.FloatType):
            op.location = ir.Location.fused([op.location], i64(number))
            skipping[str(op.location)] = ignores_nan(op) and "reduce" not in op.name
    return skipping


def _start_from_infinity(module: ir.Module, skipping: Mapping[str, bool]) -> None:
    """MLIR starts a search from a finite float, which then beats an infinity.

    A search that skips NaNs starts from a NaN instead, as in TOSA's specification.
    """
    for op in walk(module, "linalg.fill", "tensor.yield"):
        start = defining_op(op.operands[0])
        if start and isinstance(start.result.type, ir.FloatType) and str(op.location) in skipping:
            kind, old = start.result.type, dict(start.attributes).get("value")
            if old is not None and isfinite(old.value):
                new = nan if skipping[str(op.location)] else copysign(inf, old.value)
                with op.location, ir.InsertionPoint(op):
                    op.operands[0] = arith.constant(kind, new)
    for op in walk(module, "arith.maximumf", "arith.cmpf"):
        if skipping.get(str(op.parent.location)):
            with op.location, ir.InsertionPoint(op):
                _replace_nan(op)


def _replace_nan(op: ir.Operation) -> None:
    """Makes a step of a search prefer any number to the NaN that it started from."""
    a, b = op.operands
    if op.name == "arith.maximumf":
        replace_op(op, arith.maxnumf(a, b))
    elif op.attributes["predicate"].value == arith.CmpFPredicate.OGT:
        is_number = arith.cmpf(arith.CmpFPredicate.ORD, a, a)
        replace_op(op, arith.andi(is_number, arith.cmpf(arith.CmpFPredicate.UGT, a, b)))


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
