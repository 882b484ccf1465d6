"""
Refuses index arithmetic that is seen to need more than the core's 32 bits.

Each index gets the range that its constants and its loops' bounds give it. A range may leave 32
bits as long as only its low bits are used: a hash that multiplies `i` by 2654435761 and casts that
to i32 is right. Comparing that product, dividing it or casting it to i64 is not.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import add, mul, sub

from torch_mlir import ir

from npu_compile.dialects.base import ancestors, error_at, walk
from npu_compile.dialects.constants import constant_array
from npu_compile.dialects.elements import INDEX_BITS

Range = tuple[int, int]  # Both ends are included.

_UNKNOWN = (0, 1)  # What only the run can tell is taken to be small.
_LIMIT = 1 << INDEX_BITS - 1

# The low bits of these results depend only on the low bits of the operands.
_WRAPPING: dict[object, Callable[[int, int], int]] = {
    name: function
    for function, *names in (
        (add, "arith.addi", "index.add", ir.AffineAddExpr),
        (sub, "arith.subi", "index.sub"),
        (mul, "arith.muli", "index.mul", ir.AffineMulExpr),
        (lambda a, b: a << max(0, min(b, 64)), "arith.shli", "index.shl"),
        (lambda a, b: min(a, b, key=_size), "arith.andi", "index.and"),
        (lambda a, b: max(a, b, key=_size), "arith.ori", "arith.xori", "index.or", "index.xor"),
    )
    for name in names
}


def refuse_wide_indices(module: ir.Module) -> None:
    ranges: defaultdict[ir.Value, Range] = defaultdict(lambda: _UNKNOWN)
    for op in walk(module):
        operands = [ranges[value] for value in op.operands if isinstance(value.type, ir.IndexType)]
        if op.name in ("arith.constant", "index.constant") and _is_index(op.result.type):
            ranges[op.result] = _constant(op, op.attributes["value"])
        elif op.name == "memref.global" and _is_index(op.attributes["type"].value):
            if "initial_value" in op.attributes:
                _constant(op, op.attributes["initial_value"])
        elif op.name == "linalg.index":
            ranges[op.result] = (0, _steps(op) - 1)
        elif op.name in _WRAPPING and operands:
            ranges[op.result] = _combined(_WRAPPING[op.name], *operands)
        elif op.name == "affine.apply":
            ranges[op.result] = _expression(op, op.attributes["map"].value.results[0], operands)
        elif not _keeps_low_bits(op):
            for each in (*operands, *_affine_bounds(op)):
                _check(op, each)
            if op.name == "scf.for" and operands:
                ranges[op.opview.induction_variable] = (operands[0][0], operands[1][1] - 1)


def _size(number: int) -> int:
    return max(number, ~number)


def _is_index(kind: ir.Type) -> bool:
    return isinstance(getattr(kind, "element_type", kind), ir.IndexType)


def _check(op: ir.Operation, values: Range) -> None:
    unsigned = op.name.endswith("ui") and values[0] >= 0
    if _size(farthest := max(values, key=_size)) >= _LIMIT << unsigned:
        raise error_at(
            op,
            f"an index of this '{op.name}' reaches {farthest:,}, but the core's have 32 bits",
            "compute it in i64, or split the loop in two",
        )


def _constant(op: ir.Operation, value: ir.Attribute) -> Range:
    """The elements of a tensor are not followed to their uses, so they must all fit."""
    if isinstance(value, ir.IntegerAttr):
        return value.value, value.value
    if not isinstance(value, ir.UnitAttr) and (array := constant_array(value)).size:
        _check(op, (int(array.min()), int(array.max())))
    return _UNKNOWN


def _steps(index: ir.Operation) -> int:
    """Finds the bound of the loop that a `linalg.index` names."""
    owner = next(op for op in ancestors(index) if op.name.startswith("linalg."))
    loop = ir.AffineDimExpr.get(index.attributes["dim"].value)
    for value, access in zip(owner.operands, owner.attributes["indexing_maps"], strict=True):
        for expression, size in zip(access.value.results, getattr(value.type, "shape", [])):
            if expression == loop and size > 0:
                return int(size)
    return 2


def _combined(function: Callable[[int, int], int], left: Range, right: Range) -> Range:
    """Results are clamped, so that a long chain of products stays quick."""
    corners = [max(-(1 << 63), min(function(a, b), 1 << 63)) for a in left for b in right]
    return min(corners), max(corners)


def _expression(op: ir.Operation, expr: ir.AffineExpr, operands: Sequence[Range]) -> Range:
    if isinstance(expr, ir.AffineConstantExpr):
        return expr.value, expr.value
    if not isinstance(expr, ir.AffineBinaryExpr):
        if not operands:
            return _UNKNOWN
        dims = op.attributes["map"].value.n_dims if isinstance(expr, ir.AffineSymbolExpr) else 0
        return operands[int(dims + expr.position)]
    left, right = (_expression(op, side, operands) for side in (expr.lhs, expr.rhs))
    if type(expr) in _WRAPPING:
        return _combined(_WRAPPING[type(expr)], left, right)
    _check(op, left)
    _check(op, right)
    return _UNKNOWN


def _affine_bounds(op: ir.Operation) -> list[Range]:
    """Lists the results of the maps of an operation such as `affine.for` or `affine.min`."""
    attributes = [op.attributes[name] for name in op.attributes if op.name.startswith("affine.")]
    maps = [each.value for each in attributes if isinstance(each, ir.AffineMapAttr)]
    return [_expression(op, result, []) for each in maps for result in each.results]


def _keeps_low_bits(op: ir.Operation) -> bool:
    is_cast = op.name.startswith(("arith.index_cast", "index.cast"))
    return is_cast and getattr(op.result.type, "width", 64) <= INDEX_BITS
