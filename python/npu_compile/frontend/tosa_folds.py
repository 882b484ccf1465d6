"""Keeps MLIR from the folds of TOSA that change a result.

A fold looks at what made an operand. So we put an operation that MLIR does not know in between,
a barrier, for as long as such folds may run.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf

from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.base import replace_op, walk

Use = tuple[ir.Operation, int]  # The number is an operand's position.


@contextmanager
def safe_folds(module: ir.Module) -> Iterator[None]:
    """MLIR may canonicalise the module during this block."""
    for clamp in filter(ignores_nan, walk(module, "tosa.clamp")):
        _keep_clamp(clamp)
    with hidden(module, list(_wrongly_folded(module)), "npu.fold_barrier"):
        yield


@contextmanager
def hidden(module: ir.Module, uses: Sequence[Use], barrier: str) -> Iterator[None]:
    """Puts an operation named `barrier` before each of `uses`, for the length of the block."""
    for op, position in uses:
        value = op.operands[position]
        with op.location, ir.InsertionPoint(op):
            op.operands[position] = ir.Operation.create(barrier, [value.type], [value]).result
    yield
    for op in walk(module, barrier):
        replace_op(op, op.operands[0])


def _wrongly_folded(module: ir.Module) -> Iterator[Use]:
    """The operands on which a fold goes wrong, as these do:

    - `x * 0.0` becomes 0, also for an infinity, and `-0.0 + 0.0` becomes -0.0;
    - a product of two i8 constants wraps, although its result has 32 bits;
    - two negations cancel, although the first may saturate;
    - a pad with the lowest finite float joins a pool, whose own padding is lower.
    """
    for op in walk(module, "tosa.add", "tosa.sub", "tosa.mul"):
        element = op.operands[0].type.element_type
        if isinstance(element, ir.FloatType) or element != op.result.type.element_type:
            yield from ((op, 0), (op, 1))
    for op in walk(module, "tosa.negate", "tosa.max_pool2d"):
        if op.name == "tosa.negate" or isinstance(op.result.type.element_type, ir.FloatType):
            yield op, 0


def _keep_clamp(op: ir.Operation) -> None:
    """MLIR would drop a clamp to the infinities, although this one turns NaNs into -inf."""
    x, low = op.operands[0], op.attributes["min_val"]
    if low.value == -inf and op.attributes["max_val"].value == inf and x.type.has_rank:
        kind = ir.RankedTensorType.get([1] * x.type.rank, x.type.element_type)
        with op.location, ir.InsertionPoint(op):
            bound = arith.constant(kind, ir.DenseElementsAttr.get_splat(kind, low))
            mode = {"nan_mode": op.attributes["nan_mode"]}
            made = ir.Operation.create("tosa.maximum", [op.result.type], [x, bound], mode)
        replace_op(op, made.result)


def ignores_nan(op: ir.Operation) -> bool:
    return "nan_mode" in op.attributes and "IGNORE" in str(op.attributes["nan_mode"])
