"""Builds a fold or a recurrence as one generic, over only the terms that count."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import users, walk
from npu_compile.importers.triton.emit.settled import frame_of, settled
from npu_compile.importers.triton.emit.views import View
from npu_compile.importers.triton.graph.arithmetic import identities, is_identity
from npu_compile.importers.triton.graph.effects import Load
from npu_compile.importers.triton.graph.fitting import fit
from npu_compile.importers.triton.graph.folds import PRODUCTS, WIDENINGS
from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Fold,
    Known,
    Moved,
    Node,
    Recurrence,
    constant,
    uniform,
)
from npu_compile.importers.triton.graph.tables import (
    Axis,
    Frame,
    Table,
    axes_of,
    coordinates,
    first_equals,
    points,
)
from npu_compile.kernel.bodies import fastmath_of
from npu_compile.kernel.kernel import Input, KernelBuilder, Operation

if TYPE_CHECKING:
    from npu_compile.importers.triton.emit.values import Scope

_JUMPS = (
    "arith.cmpf", "arith.fptosi", "arith.fptoui", "arith.bitcast", "arith.remf",
    "math.floor", "math.ceil", "math.trunc", "math.round", "math.roundeven",
)  # fmt: skip


def reduced(scope: "Scope", node: Fold | Recurrence, frame: Frame) -> list[View]:
    frame, back = _distinct(frame)
    views = (
        [_folded(scope, node, frame)] if isinstance(node, Fold) else _recurred(scope, node, frame)
    )
    return [scope.reader.again(view, back) for view in views] if back else views


def fix_orders(function: ir.Operation) -> None:
    """A sum keeps its order if its last digits decide something, so that runs can be checked."""
    for add in walk(function, "arith.addf"):
        reached, waiting = set[ir.Operation](), [add.parent] if fastmath_of(add) else []
        for op in waiting:
            if op not in reached:
                reached.add(op)
                waiting += [user for result in op.results for user in users(result)]
                waiting += [op.parent] if op.parent != function else []
        if any(walk(op, *_JUMPS) for op in reached):
            add.attributes["fastmath"] = ir.Attribute.parse("#arith.fastmath<none>")


def _distinct(frame: Frame) -> tuple[Frame, Frame]:
    """Leaves out the steps of each loop that repeat earlier ones. Also returns the way back."""
    back = {}
    for loop in axes_of(frame.values()):
        rows = np.hstack([each.rows(loop) for each in frame.values() if loop in each.axes])
        kept, places = np.unique(first_equals(rows), return_inverse=True)
        if len(kept) < loop.size:
            short = Axis.new(len(kept))
            frame = {a: t.at({loop: Table.of(kept, [short])}) for a, t in frame.items()}
            back[short] = Table.of(places, [loop])
    return frame, back


def _trimmed(
    scope: "Scope", term: Node, frame: Frame, over: Sequence[Axis], is_idle: Callable[[Any], Any]
) -> tuple[Axis, Frame]:
    """One loop over the points of a reduction, without those whose terms change nothing."""
    loop = Axis.new(points(over))
    inner = {**frame, **coordinates(Table.counting(loop), over)}
    holds, values = settled(term, inner, loop, scope.placed)
    kept = np.flatnonzero(np.broadcast_to(~(holds & is_idle(values)), loop.size))
    if len(kept) and fit(kept) is None:
        kept = np.arange(kept[0], kept[-1] + 1)
    if len(kept) in (0, loop.size):
        return loop if len(kept) else Axis.new(0), inner
    loop = Axis.new(len(kept))
    return loop, {**frame, **coordinates(Table.of(kept, [loop]), over)}


def _coarse_first(scope: "Scope", fold: Fold, frame: Frame) -> Sequence[Axis]:
    """Orders a fold's axes as its first load lies in memory, since programs may take turns."""
    node = fold.term
    while isinstance(node, Apply | Moved):
        if isinstance(node, Moved):
            frame, node = frame_of(node, frame), node.operand
        else:
            node = next((x for x in node.operands if not isinstance(x, Known)), node.operands[0])
    if len(fold.over) < 2 or not isinstance(node, Load):
        return fold.over
    origin = {axis: at.first(set(at.axes).difference(fold.over)) for axis, at in frame.items()}
    table = scope.placed(node.address.table, origin)
    if not set(table.axes).issuperset(axis for axis in fold.over if axis.size > 1):
        return fold.over
    return sorted(fold.over, key=lambda a: -abs(np.diff(table.rows(a)[:2, 0]).sum()))


def _folded(scope: "Scope", fold: Fold, frame: Frame) -> View:
    op, kind, first, over = fold.op, fold.type, fold.first, _coarse_first(scope, fold, frame)
    loop, inner = _trimmed(scope, fold.term, frame, over, lambda x: is_identity(op, kind, x))
    if loop.size < points(fold.over) and uniform(first) != uniform(first):
        first = constant(identities(op, kind)[-1], kind)  # A NaN would lose to the infinities.
    if not loop.size:
        return scope.view(first, frame)
    builder, views = KernelBuilder(), []

    def inlined(node: Node, at: Frame, ops: Sequence[str | None]) -> int:
        """A contraction's body has the product, and widens its factors."""
        if isinstance(node, Moved):
            return inlined(node.operand, frame_of(node, at), ops)
        if isinstance(node, Apply) and node.op in ops:
            operands = tuple(inlined(each, at, WIDENINGS) for each in node.operands)
            return builder.add(Operation(node.op, operands, node.type))
        views.append(scope.view(node, at))
        return builder.add(Input(node.type))

    term = inlined(fold.term, inner, [PRODUCTS.get(op)])
    step = Operation(op, (builder.add(Input(kind)), term), kind)
    if op == "arith.addf" and not fold.is_dot:  # Triton leaves the order open.
        step = replace(step, fastmath=("reassoc",))
    body = builder.finish([builder.add(step)])
    return scope.generics.compute(body, [*views, scope.view(first, frame)], loop)[0]


def _recurred(scope: "Scope", node: Recurrence, frame: Frame) -> list[View]:
    if node.idle is None:
        loop = Axis.new(node.over.size)
        inner: Frame = {**frame, node.over: Table.counting(loop)}
    else:
        loop, inner = _trimmed(scope, node.terms[0], frame, [node.over], lambda x: x == node.idle)
    firsts = [scope.view(first, frame) for first in node.firsts]
    if not loop.size:
        return firsts
    terms = [scope.view(term, inner) for term in node.terms]
    return scope.generics.compute(node.body, [*terms, *firsts], loop)
