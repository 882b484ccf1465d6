"""Makes folds, and joins a fold of folds into one, as the steps of a loop around a dot."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from npu_compile.importers.triton.graph.arithmetic import evaluator, identities, is_identity
from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Fold,
    Known,
    Moved,
    Node,
    apply,
    constant,
    moved,
    resized,
    select,
    uniform,
)
from npu_compile.importers.triton.graph.tables import Axis, Table, axes_of, points

PRODUCTS = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli"}
WIDENINGS = ("arith.extf", "arith.extsi", "arith.extui")
LONGEST_SUM = 1 << 14  # One float sum of more terms would lose digits that its parts keep.

_EXTREMES = ("arith.maxnumf", "arith.minnumf", "arith.maximumf", "arith.minimumf")


def identity(op: str, kind: str) -> Node:
    return constant(identities(op, kind)[0], kind)


def folded(
    op: str,
    term: Node,
    over: Sequence[Axis],
    first: Node | None = None,
    counts: Node | None = None,
    across_blocks: bool = False,
) -> Node:
    """Folds the terms for which `counts` holds.

    A fold within a block leaves a dot in its term alone, since others may read that too.
    """
    kind, first = term.type, first or identity(op, term.type)
    if op == "arith.addf" and kind in ("f16", "bf16"):  # In order, such a sum would soon stall.
        wide = folded(op, resized(term, "f32"), over, resized(first, "f32"), counts, across_blocks)
        return resized(wide, kind)
    if across_blocks and op in _EXTREMES and (scaled := _scaled(term)):
        inner, scale = scaled
        return joined(op, first, apply("mulf", folded(op, inner, over, None, counts, True), scale))
    is_dot = False
    if (nested := _as_fold(term)) and _can_join(op, nested, over, across_blocks):
        over = [*over, *nested.over] if across_blocks else sorted([*over, *nested.over])
        term, is_dot = nested.term, nested.is_dot
    if counts is not None:
        term = _only(op, term, counts, is_dot)
    if isinstance(term, Known) and isinstance(first, Known):
        return joined(op, first, _evaluated(op, term, over))
    return Fold(kind, op, term, first, tuple(over), is_dot)


def joined(op: str, a: Node, b: Node) -> Node:
    """Applies an associative operation, unless the first operand is its identity."""
    return b if _is_neutral(op, a) else apply(op, a, b)


def _is_neutral(op: str, node: Node) -> bool:
    return uniform(node) is not None and bool(is_identity(op, node.type, np.array(uniform(node))))


def _scaled(node: Node) -> tuple[Node, Node] | None:
    if isinstance(node, Apply) and node.op == "arith.mulf":
        for inner, scale in (node.operands, node.operands[::-1]):
            if 0 < (uniform(scale) or 0) < np.inf:
                return inner, scale
    return None


def _as_fold(node: Node) -> Fold | None:
    if isinstance(node, Moved) and (inner := _as_fold(node.operand)):
        term, first = (moved(each, node.frame) for each in (inner.term, inner.first))
        return Fold(inner.type, inner.op, term, first, inner.over, inner.is_dot)
    return node if isinstance(node, Fold) else None


def _can_join(op: str, inner: Fold, over: Sequence[Axis], across_blocks: bool) -> bool:
    if inner.op != op or not _is_neutral(op, inner.first):
        return False
    if inner.is_dot:
        return across_blocks
    return op != "arith.addf" or points([*over, *inner.over]) <= LONGEST_SUM


def _only(op: str, term: Node, counts: Node, is_dot: bool) -> Node:
    """Of a dot or a product of integers, only one factor is masked, so that it stays a contraction.

    Other floats are often left out just because one factor is a NaN, which a 0 would not undo.
    """
    if isinstance(term, Moved) and isinstance(inner := term.operand, Apply):
        term = apply(inner.op, *(moved(x, term.frame) for x in inner.operands), kind=inner.type)
    may_scale = is_dot or op != "arith.addf"
    if not (may_scale and isinstance(term, Apply) and term.op == PRODUCTS.get(op)):
        return select(counts, term, constant(identities(op, term.type)[-1], term.type))
    masked, other = sorted(term.operands, key=lambda factor: -len(factor.axes & counts.axes))
    if isinstance(masked, Apply) and masked.op in WIDENINGS:
        (narrow,) = masked.operands
        masked = apply(masked.op, select(counts, narrow, constant(0, narrow.type)), kind=term.type)
    else:
        masked = select(counts, masked, constant(0, term.type))
    return apply(term.op, masked, other)


def _evaluated(op: str, term: Known, over: Sequence[Axis]) -> Node:
    rest = [axis for axis in axes_of([term.table]) if axis not in over]
    data = term.table.spread([*over, *rest])
    evaluate = evaluator(op, term.type)
    assert evaluate is not None, "every associative operation has one"
    rows = data.reshape(-1, *data.shape[len(over) :])
    return Known(term.type, Table.of(reduce(evaluate, map(np.asarray, rows)), rest))
