"""Keeps MLIR from computing math functions at compile time."""

from torch_mlir import ir
from torch_mlir.dialects import llvm

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, walk

# Libraries differ in the last bits of these functions. IEEE 754 fixes those of others, like sqrt.
INEXACT = tuple(
    f"math.{name}"
    for names in (
        "exp exp2 expm1 log log2 log10 log1p powf fpowi rsqrt cbrt erf erfc",
        "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh",
    )
    for name in names.split()
)


def keep_math_unfolded(root: ir.Module | ir.Operation) -> None:
    """MLIR would compute a math function of constants with the host's libm, which is not ours."""
    for op in walk(root, *INEXACT):
        if marks.SETTINGS in op.parent.attributes:  # A PE computes it, so folding does no harm.
            continue
        value, maker = op.operands[0], defining_op(op.operands[0])
        if isinstance(value.type, ir.FloatType) and (maker is None or maker.name != "llvm.freeze"):
            with op.location, ir.InsertionPoint(op):
                op.operands[0] = llvm.freeze(value)


def let_math_fold(root: ir.Module | ir.Operation) -> None:
    """Undoes `keep_math_unfolded`, so that bodies read as they were written."""
    for op in walk(root, *INEXACT):
        if (maker := defining_op(op.operands[0])) and maker.name == "llvm.freeze":
            maker.result.replace_all_uses_with(maker.operands[0])
            maker.erase()
