"""Pins down what MLIR and LLVM leave to the target, so that the core and the host agree in bits."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, func, llvm, math

from npu_compile.dialects.base import replace_op, walk
from npu_compile.dialects.inexact import INEXACT
from npu_compile.dialects.passes import run_upstream
from npu_compile.kernel.formats import FORMATS
from npu_compile.lowering.codegen.functions import define_functions, element_of, on_each_element

# Under this prefix, lib/runtime/core/math.c offers the same code to both sides. LLVM does not know
# these names, so it neither folds them with the host's libm nor rewrites them.
LIBRARY_PREFIX = "npu_math_"

_ARITHMETIC = tuple(
    f"arith.{name}"
    for name in ["addf", "subf", "mulf", "divf", "remf", "cmpf", "maximumf", "minimumf"]
)
_CONVERSIONS = ("arith.extf", "arith.truncf", "arith.sitofp", "arith.uitofp")


def fix_numerics(module: ir.Module) -> None:
    """Takes a module whose linalg operations have become loops."""
    for op in walk(module):
        _drop_licences(op)
    run_upstream(module, "convert-complex-to-standard")
    for op in walk(module, "math.sincos"):
        _split_sincos(op)
    define_functions(module)
    for op in walk(module, "arith.maxnumf", "arith.minnumf"):
        _order_zeros(op)
    for op in walk(module, "math.isinf", "math.isnormal"):
        _classify(op)
    for op in walk(module, "arith.convertf"):
        _convert_through_f32(op)
    for op in walk(module, "arith.negf", "math.absf", "math.copysign"):
        _set_bf16_sign(op)
    for op in walk(module, "math.fma"):
        _fuse_bf16(module, op)
    for op in walk(module):
        _widen(op)
    for op in walk(module, *INEXACT):
        _call_library(module, op)
    for op in walk(module, *_CONVERSIONS):
        _round_bf16_once(module, op)
    run_upstream(
        module, "math-expand-ops{ops=clampf}", "convert-math-to-funcs", "arith-expand{include-bf16}"
    )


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
    if op.name.startswith(("arith.", "math.", "vector.", "complex.")):
        for flag, kind in (("fastmath", "fastmath"), ("overflowFlags", "overflow")):
            if flag in op.attributes:
                op.attributes[flag] = ir.Attribute.parse(f"#arith.{kind}<none>")
        for flag in ("isExact", "nonNeg"):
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
    replace_op(op, chosen)


def _classify(op: ir.Operation) -> None:
    """Upstream lowers neither test, and a subnormal would be normal once widened."""
    kind = op.operands[0].type
    form = FORMATS.get(str(element_of(kind)))
    if form is None:
        return

    def compare(predicate: arith.CmpFPredicate, limit: float) -> ir.Value:
        return arith.cmpf(predicate, size, _constant(kind, limit))

    with op.location, ir.InsertionPoint(op):
        size, tests = math.absf(op.operands[0]), arith.CmpFPredicate
        if op.name == "math.isinf":
            replace_op(op, compare(tests.OEQ, float("inf")))
        else:
            least = compare(tests.OGE, 2.0 ** (1 - form.bias))
            replace_op(op, arith.andi(least, compare(tests.OLT, float("inf"))))


def _convert_through_f32(op: ir.Operation) -> None:
    """An f32 holds both f16 and bf16 exactly. The freeze keeps the two steps from folding."""
    with op.location, ir.InsertionPoint(op):
        single = arith.extf(_with_element(op.result.type, ir.F32Type.get()), op.operands[0])
        replace_op(op, arith.truncf(op.result.type, llvm.freeze(single)))


def _set_bf16_sign(op: ir.Operation) -> None:
    """Works on the bits, since widening would lose those of a NaN."""
    kind = op.result.type
    if not isinstance(element_of(kind), ir.BF16Type):
        return
    bits = _with_element(kind, ir.IntegerType.get_signless(16))
    with op.location, ir.InsertionPoint(op):
        a, *other = (arith.bitcast(bits, value) for value in op.operands)
        flips = _constant(bits, -0x8000)
        if op.name != "arith.negf":
            flips = arith.andi(arith.xori(a, other[0]) if other else a, flips)
        replace_op(op, arith.bitcast(kind, arith.xori(a, flips)))


def _fuse_bf16(module: ir.Module, op: ir.Operation) -> None:
    """A double holds the product exactly, but not always the sum."""
    kind, double = op.result.type, ir.F64Type.get()
    if isinstance(element_of(kind), ir.BF16Type):
        with op.location, ir.InsertionPoint(op):
            a, b, c = (arith.extf(_with_element(kind, double), value) for value in op.operands)
            odd = _call(module, "sum_to_odd", [arith.mulf(a, b), c], double)
            replace_op(op, arith.truncf(kind, odd))


def _split_sincos(op: ir.Operation) -> None:
    with op.location, ir.InsertionPoint(op):
        replace_op(op, math.sin(op.operands[0]), math.cos(op.operands[0]))


def _widen(op: ir.Operation) -> None:
    """Computes on 16-bit floats in a wider format, and rounds after each operation."""
    is_math = op.name.startswith("math.")
    if not is_math and op.name not in (*_ARITHMETIC, "arith.fptosi", "arith.fptoui"):
        return
    narrow = element_of(op.operands[0].type)
    if not isinstance(narrow, (ir.BF16Type, ir.F16Type) if is_math else ir.BF16Type):
        return
    wide = ir.F64Type.get() if op.name == "math.fma" else ir.F32Type.get()
    with op.location, ir.InsertionPoint(op):
        for number, value in enumerate(op.operands):
            if element_of(value.type) == narrow:
                op.operands[number] = arith.extf(_with_element(value.type, wide), value)
    if element_of(op.result.type) == narrow:
        with op.location, ir.InsertionPoint.after(op):
            kind, users = op.result.type, [(u.owner, u.operand_number) for u in op.result.uses]
            op.result.set_type(_with_element(kind, wide))
            rounded = arith.truncf(kind, op.result)
        for user, number in users:
            user.operands[number] = rounded


def _call_library(module: ir.Module, op: ir.Operation) -> None:
    element = element_of(op.result.type)
    if isinstance(element, ir.F32Type | ir.F64Type):
        name = op.name.removeprefix("math.").replace("powf", "pow") + "f" * (element.width == 32)
        with op.location, ir.InsertionPoint(op):
            replace_op(op, _call(module, name, list(op.operands), element))


def _round_bf16_once(module: ir.Module, op: ir.Operation) -> None:
    """Upstream expands only the conversions between bf16 and f32."""
    value, single, double = op.operands[0], ir.F32Type.get(), ir.F64Type.get()
    source, result = element_of(value.type), element_of(op.result.type)
    with op.location, ir.InsertionPoint(op):
        if isinstance(source, ir.BF16Type) and result != single:
            op.operands[0] = llvm.freeze(arith.extf(_with_element(value.type, single), value))
        elif isinstance(result, ir.BF16Type) and source != single:
            if source != double:
                kind = _with_element(value.type, double)
                parts = [ir.Operation.create(op.name, [kind], [p]).result for p in _parts(value)]
                value = _call(module, "sum_to_odd", parts, double) if parts[1:] else parts[0]
            odd = _call(module, "round_to_odd", [value], single)
            replace_op(op, arith.truncf(op.result.type, odd))


def _parts(value: ir.Value) -> list[ir.Value]:
    """Splits an integer of at most 64 bits into terms that a double holds exactly."""
    if element_of(value.type).width <= 53:
        return [value]
    return [arith.andi(value, _constant(value.type, mask)) for mask in (~0xFFF, 0xFFF)]


def _constant(kind: ir.Type, number: float) -> ir.Value:
    scalar = ir.IntegerAttr if isinstance(element_of(kind), ir.IntegerType) else ir.FloatAttr
    value = scalar.get(element_of(kind), number)
    is_vector = isinstance(kind, ir.VectorType)
    return arith.constant(kind, ir.DenseElementsAttr.get_splat(kind, value) if is_vector else value)


def _call(module: ir.Module, name: str, operands: Sequence[ir.Value], result: ir.Type) -> ir.Value:
    """Calls a function of the math library, on each element if the operands are vectors."""
    declare(module, LIBRARY_PREFIX + name, [element_of(value.type) for value in operands], [result])
    return on_each_element(
        lambda *scalars: func.call([result], LIBRARY_PREFIX + name, scalars), operands, result
    )


def _with_element(kind: ir.Type, element: ir.Type) -> ir.Type:
    return ir.VectorType.get(kind.shape, element) if isinstance(kind, ir.VectorType) else element
