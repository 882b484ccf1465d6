"""Pins down what MLIR and LLVM leave to the target, so that the core and the host agree in bits."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, func

from npu_compile.dialects.base import walk
from npu_compile.dialects.passes import run_upstream

# Under this prefix, lib/runtime/core/math.c offers the same code to both sides. LLVM does not know
# these names, so it neither folds them with the host's libm nor rewrites them.
LIBRARY_PREFIX = "npu_math_"

# Every right implementation of these gives the same bits.
_EXACT = ("fabs", "sqrt", "floor", "ceil", "trunc", "round", "roundeven", "fma")


def fix_numerics(module: ir.Module) -> None:
    """Takes a module of loops. Nothing may canonicalize it afterwards: that would drop roundings."""
    run_upstream(module, "convert-complex-to-standard")
    for op in walk(module):
        _drop_licences(op)
    for op in walk(module, "arith.maxnumf", "arith.minnumf"):
        _order_zeros(op)
    for op in walk(module, "math.fma"):
        _widen_fma(op)
    _call_math_library(module)
    run_upstream(module, "arith-emulate-unsupported-floats{source-types=bf16}")
    for op in walk(module, "arith.truncf", "arith.sitofp", "arith.uitofp"):
        _round_bf16_once(module, op)
    run_upstream(module, "arith-expand{include-bf16}")
    for op in walk(module, "arith.extf", "arith.truncf"):
        _drop_licences(op)


def declare(
    module: ir.Module, name: str, inputs: Sequence[ir.Type], results: Sequence[ir.Type]
) -> None:
    if name not in ir.SymbolTable(module.operation):
        with ir.InsertionPoint.at_block_begin(module.body):
            func.FuncOp(name, (inputs, results), visibility="private")


def rename(module: ir.Module, op: ir.Operation, name: str) -> None:
    ir.SymbolTable.replace_all_symbol_uses(op.attributes["sym_name"].value, name, module.operation)
    ir.SymbolTable.set_symbol_name(op, name)


def _drop_licences(op: ir.Operation) -> None:
    """Without these flags, integers wrap and floats keep the source's order."""
    if op.name.startswith(("arith.", "math.", "vector.")):
        for flag in ("fastmath", "overflowFlags", "isExact", "nonNeg"):
            if flag in op.attributes:
                del op.attributes[flag]


def _order_zeros(op: ir.Operation) -> None:
    """Either zero may be the maxnum of -0 and +0. Ours is maximumf's."""
    a, b = op.operands
    with op.location, ir.InsertionPoint(op):
        chosen = arith.maximumf(a, b) if op.name == "arith.maxnumf" else arith.minimumf(a, b)
        for suspect, other in ((a, b), (b, a)):
            chosen = arith.select(
                arith.cmpf(arith.CmpFPredicate.UNO, suspect, suspect), other, chosen
            )
    _replace(op, chosen)


def _widen_fma(op: ir.Operation) -> None:
    """Through f32, as upstream goes, a 16-bit result would be rounded twice."""
    if isinstance(op.result.type, ir.F16Type | ir.BF16Type):
        with op.location, ir.InsertionPoint(op):
            wide = [arith.extf(ir.F64Type.get(), value) for value in op.operands]
            fused = ir.Operation.create("math.fma", [wide[0].type], wide).result
            _replace(op, arith.truncf(op.result.type, fused))


def _call_math_library(module: ir.Module) -> None:
    known = {op.attributes["sym_name"].value for op in walk(module, "func.func")}
    run_upstream(
        module,
        "math-expand-ops{ops=rsqrt,clampf}",
        "convert-math-to-funcs",
        "convert-math-to-libm",
    )
    for op in walk(module, "func.func"):
        name = op.attributes["sym_name"].value
        is_exact = name in _EXACT or name[:-1] in _EXACT
        if name not in known and op.opview.is_external and not is_exact:
            rename(module, op, LIBRARY_PREFIX + name)


def _round_bf16_once(module: ir.Module, op: ir.Operation) -> None:
    """Upstream expands only the conversion from f32."""
    value, result, double = op.operands[0], op.result.type, ir.F64Type.get()
    if not isinstance(result, ir.BF16Type) or isinstance(value.type, ir.F32Type):
        return
    name, single = LIBRARY_PREFIX + "round_to_odd", ir.F32Type.get()
    declare(module, name, [double], [single])
    with op.location, ir.InsertionPoint(op):
        if value.type != double:
            value = ir.Operation.create(op.name, [double], [value]).result
        _replace(op, arith.truncf(result, func.call([single], name, [value])))


def _replace(op: ir.Operation, value: ir.Value) -> None:
    op.result.replace_all_uses_with(value)
    op.erase()
