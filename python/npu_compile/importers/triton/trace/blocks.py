"""The operations on whole blocks: dots, reductions, scans and the like."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from npu_compile.dialects.elements import Element
from npu_compile.importers.triton.graph.arithmetic import identities, is_float
from npu_compile.importers.triton.graph.effects import Address, Guard, Listed, Load
from npu_compile.importers.triton.graph.folds import PRODUCTS, folded, joined
from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Fold,
    Known,
    Node,
    State,
    apply,
    both,
    constant,
    known,
    moved,
    renamed,
    resized,
    select,
    uniform,
    whole,
)
from npu_compile.importers.triton.graph.tables import (
    TRUE,
    ZERO,
    Axis,
    Table,
    lanes,
    mapped,
    points,
)
from npu_compile.importers.triton.trace.context import Context, refusal
from npu_compile.importers.triton.trace.recurrences import in_order

# It takes the values so far and then the next ones.
Combine = Callable[[list[Node]], list[Node]]

_COMPARING = ("arith.cmp", "arith.select", "arith.andi", "arith.ori")


def dot(a: Node, b: Node, first: Node, shape: Sequence[int], depth: int) -> Node:
    *_, rows, columns = shape
    inner, kind = Axis.new(depth), "f32" if first.type in ("f16", "bf16") else first.type
    a = renamed(a, lanes([*shape[:-2], rows, depth])[-1:], [inner])
    b = renamed(b, lanes([*shape[:-2], depth, columns])[-2:-1], [inner])
    op = "arith.addf" if is_float(kind) else "arith.addi"
    term = apply(PRODUCTS[op], resized(a, kind), resized(b, kind))
    total = Fold(kind, op, term, constant(0, kind), (inner,), is_dot=True)
    return joined(op, first, resized(total, first.type))


def reduced(
    operands: Sequence[Node], shape: Sequence[int], dimension: int, combine: Combine
) -> list[Node]:
    axis, left = Axis.new(shape[dimension]), lanes([*shape[:dimension], *shape[dimension + 1 :]])
    axes = [*left[:dimension], axis, *left[dimension:]]
    terms = [renamed(each, lanes(shape), axes) for each in operands]
    firsts = [moved(term, {axis: ZERO}) for term in terms]
    if axis.size == 1:
        return firsts
    pair = [State(term.type, ()) for term in terms * 2]
    results = combine(list(pair))
    if len(terms) == 1 and isinstance(step := results[0], Apply):
        if identities(step.op, step.type) and set(step.operands) == set(pair):
            return [folded(step.op, terms[0], [axis])]
    elif found := _extreme(terms, axis, results, combine):
        return found
    rest = Axis.new(axis.size - 1)
    states = [State(term.type, left) for term in terms]
    later = [moved(term, {axis: Table.counting(rest) + 1}) for term in terms]
    lasts = in_order(dict(zip(states, combine([*states, *later]))), firsts, rest)
    if lasts is None:
        raise refusal("this reduction's function may only compute on its arguments")
    return lasts


def _extreme(
    terms: Sequence[Node], axis: Axis, results: Sequence[Node], combine: Combine
) -> list[Node] | None:
    """Writes an argmax or an argmin in the form that the lanes can share.

    A body that only compares and selects is known by what it does to two values.
    """
    if len(terms) != 2 or not all(map(_only_compares, results)):
        return None
    value, place = terms
    if not isinstance(place, Known) or axis not in place.axes or is_float(place.type):
        return None
    if (np.diff(place.table.rows(axis), axis=0) <= 0).any() or value.type == "i1":
        return None
    least, most = (-np.inf, np.inf) if is_float(value.type) else Element(value.type).range
    family = "cmpf o" if is_float(value.type) else "cmpi s"
    kinds = [value.type, place.type] * 2
    trials: list[list[Node]] = [
        list(map(constant, (a, 0, b, 1), kinds)) for a, b in product((-1, 1, 2), repeat=2)
    ]
    for order, worst in ((f"{family}gt", least), (f"{family}lt", most)):
        if all([*map(uniform, _better(order, x))] == [*map(uniform, combine(x))] for x in trials):
            states = [State(value.type, ()), State(place.type, ())]
            firsts = [constant(worst, value.type), moved(place, {axis: ZERO})]
            nexts = dict(zip(states, _better(order, [*states, *terms])))
            return in_order(nexts, firsts, axis, worst)
    return None


def _better(order: str, pairs: Sequence[Node]) -> list[Node]:
    best, at, new, here = pairs
    wins = apply(order, new, best)
    return [select(wins, new, best), select(wins, here, at)]


def _only_compares(node: Node) -> bool:
    if isinstance(node, Apply):
        return node.op.startswith(_COMPARING) and all(map(_only_compares, node.operands))
    return isinstance(node, State) or node.type == "i1"


def scanned(operands: Sequence[Node], axis: Axis, backwards: bool, combine: Combine) -> list[Node]:
    """In round n, each element joins the one 2**n before it, so every round is elementwise."""
    values, place = list(operands), Table.counting(axis)
    for distance in (1 << n for n in range((axis.size - 1).bit_length())):
        other = place + (distance if backwards else -distance)
        exists = mapped(lambda at: (at >= 0) & (at < axis.size), other)
        frame = {axis: mapped(np.where, exists, other, place)}
        values = list(map(whole, values))
        joins = combine([*(moved(each, frame) for each in values), *values])
        values = [select(known(exists), new, old) for new, old in zip(joins, values)]
    return values


def histogram(values: Node, mask: Node, length: int, bins: int) -> Node:
    axis = Axis.new(length)
    values, mask = (renamed(each, lanes([length]), [axis]) for each in (values, mask))
    numbers = resized(known(Table.counting(*lanes([bins]))), values.type)
    hits = both(mask, apply("cmpi eq", values, numbers))
    return folded("arith.addi", apply("extui", hits, kind="i32"), [axis])


def gathered(
    context: Context, source: Node, shape: Sequence[int], indices: Node, dimension: int
) -> Node:
    """`tl.gather`. Along the other dimensions, the indices have the source's shape."""
    own = lanes(shape)
    indices = resized(indices, "i32")
    if isinstance(indices, Known):
        size = shape[dimension]
        return moved(
            source, {own[dimension]: mapped(lambda at: at.clip(0, size - 1), indices.table)}
        )
    axes = (*(axis for axis in context.raised if axis in source.axes), *own)
    stride = points(own[dimension + 1 :])
    address = Address.of(indices).times(stride)
    address = address.plus(Address(Table.counting(*axes).first([own[dimension]])))
    fill = constant(0, source.type)
    return Load(source.type, Listed(source, axes), address, TRUE, fill, Guard.SOME)
