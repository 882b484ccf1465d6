"""Finds the online softmax of flash attention, and undoes it.

A loop keeps a running maximum m, and sums that it rescales whenever that grows:

    m' = max(m, x)        s' = s * exp(m - m') + T(m')

If T(m' + d) is T(m') * exp(-d), as for exp(scores - m') and any product or sum of that, then the
last s is s0 * exp(m0 - M) plus the sum of T(M) over all steps, where M is the last m. That has no
chain from step to step. The test is algebraic, so it does not matter how T is written.
"""

from dataclasses import dataclass, replace
from functools import cache
from math import isclose, log

import numpy as np

from npu_compile.importers.triton.graph.effects import Carried
from npu_compile.importers.triton.graph.folds import folded
from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Fold,
    Moved,
    Node,
    State,
    apply,
    constant,
    joined_by,
    moved,
    select,
    uniform,
)
from npu_compile.importers.triton.graph.tables import Axis, Frame, Table, axes_of, points

MOST_SCORES = 1 << 21  # More would fill main memory, so their loop stays a loop.

_BASES = {"math.exp": 1.0, "math.exp2": log(2)}


class _OtherFormError(Exception):
    pass


@dataclass(frozen=True)
class _Growth:
    """What happens to a value when a state grows by d."""

    scales: bool  # It is multiplied by exp(rate * d), or else rate * d is added.
    rate: float
    frame: Frame  # This element of the state matters.

    def agrees(self, other: "_Growth", sign: int = 1) -> bool:
        same_rate = isclose(self.rate, sign * other.rate, rel_tol=1e-6)
        return self.is_like(other) and same_rate

    def is_like(self, other: "_Growth") -> bool:
        keys = ([each.key for each in growth.frame.values()] for growth in (self, other))
        return self.scales == other.scales and next(keys) == next(keys)


def rescaled_sum(
    total: Carried, peak: Carried, highest: Node, own: frozenset[State], axis: Axis, active: Node
) -> Node | None:
    """The last value of `total`, given that of `peak`."""
    if not (isinstance(peak.next, Apply) and peak.next.op in ("arith.maxnumf", "arith.maximumf")):
        return None
    new = State(peak.state.type, peak.state.axes)
    try:
        leaves = joined_by("arith.addf", _replaced(total.next, {peak.next: new}))
        terms = [leaf for leaf in leaves if not leaf.states & own]
        faded = [joined_by("arith.mulf", leaf) for leaf in leaves if leaf.states & own]
        if len(faded) != 1 or len(faded[0]) != 2 or faded[0].count(total.state) != 1:
            return None
        (fade,) = (factor for factor in faded[0] if factor is not total.state)
        zero = constant(0, new.type)
        if uniform(_replaced(fade, {peak.state: zero, new: zero})) != 1:
            return None
        shrinks = _growth(fade, new)
        if not (shrinks.scales and _growth(fade, peak.state).agrees(shrinks, -1)):
            return None
        if not all(_growth(term, new).agrees(shrinks) for term in terms):
            return None
        if uniform(peak.first) == -np.inf and shrinks.rate < 0:
            last: Node = constant(0, total.state.type)
        else:
            last = apply(
                "mulf", total.first, _replaced(fade, {peak.state: peak.first, new: highest})
            )
        for term in terms:
            last = folded("arith.addf", _replaced(term, {new: highest}), [axis], last, active, True)
    except _OtherFormError:
        return None
    ran = folded("arith.ori", active, [axis])
    return select(ran, last, total.first)


def _replaced(root: Node, changes: dict[Node, Node]) -> Node:
    states = frozenset().union(*(node.states for node in changes))

    @cache
    def visit(node: Node) -> Node:
        if node in changes or not node.states & states or isinstance(node, State):
            return changes.get(node, node)
        with node.where:
            match node:
                case Apply():
                    return apply(node.op, *map(visit, node.operands), kind=node.type)
                case Moved():
                    return moved(visit(node.operand), node.frame)
                case Fold():
                    return replace(node, term=visit(node.term), first=visit(node.first))
        raise _OtherFormError

    return visit(root)


def _growth(node: Node, state: State) -> _Growth:
    if node is state:
        return _Growth(False, 1, {a: Table.counting(a) for a in sorted(state.axes) if a.is_lane})
    if isinstance(node, Moved):
        inner = _growth(node.operand, state)
        return replace(inner, frame={a: t.at(node.frame) for a, t in inner.frame.items()})
    if isinstance(node, Fold) and node.op == "arith.addf" and uniform(node.first) == 0:
        inner = _growth(node.term, state)
        if inner.scales and not set(node.over) & set(axes_of(inner.frame.values())):
            return inner
    if isinstance(node, Apply) and state in node.states and (found := _applied(node, state)):
        return found
    raise _OtherFormError


def _applied(node: Apply, state: State) -> _Growth | None:
    growths = [_growth(x, state) if state in x.states else None for x in node.operands]
    one, *others = filter(None, growths)
    fixed = [uniform(x) for x, growth in zip(node.operands, growths) if growth is None]
    op = node.op.removeprefix("arith.")
    if not all(map(one.is_like, others)):
        return None
    if op in ("extf", "truncf"):
        return one
    if node.op in _BASES and not one.scales and points(node.axes) <= MOST_SCORES:
        return replace(one, scales=True, rate=one.rate * _BASES[node.op])
    if op in (("mulf", "divf") if one.scales else ("addf", "subf")):
        a, b = (growth.rate if growth else 0 for growth in growths)
        return replace(one, rate=a + b if op in ("mulf", "addf") else a - b)
    if one.scales and op in ("addf", "subf", "select"):
        zeros = fixed[1:] if op == "select" else fixed
        is_even = all(map(one.agrees, others)) and all(each == 0 for each in zeros)
        return one if is_even and not (op == "select" and growths[0]) else None
    if not one.scales and op == "mulf" and fixed and fixed[0] is not None:
        return replace(one, rate=one.rate * float(fixed[0]))
    return None
