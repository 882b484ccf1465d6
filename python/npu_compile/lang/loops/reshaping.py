"""Other forms of a nest in which no loop is parallel. Each keeps the order of its steps."""

from dataclasses import replace
from math import prod

from npu_compile.lang.loops.affine import Affine, Loop, is_empty
from npu_compile.lang.loops.assignments import Assignment
from npu_compile.lang.loops.expressions import Apply, Buffer, Expr, Load, Place

MOST_PIVOTS = 2  # Each makes three parts of one.
SOFT_FLOAT = 60  # The core takes about so many cycles for an operation on floats.


def work_on_the_core(assignment: Assignment) -> int:
    nodes = assignment.value.nodes
    floats = sum(isinstance(node, Apply) and node.type.kind == "f" for node in nodes)
    return (len(nodes) + SOFT_FLOAT * floats) * prod(loop.size for loop in assignment.loops)


def split_at_pivots(assignment: Assignment) -> list[Assignment]:
    """Parts the steps before, at and after the one that writes what many others read.

    `a[j] /= a[k]` is parallel for `j < k`, and again for `j > k`.
    """
    target, gaps = assignment.target, []
    for place in (place for place in assignment.reads if place.buffer is target.buffer):
        for written, read in zip(target.subscripts, place.subscripts, strict=True):
            if isinstance(written, Affine) and isinstance(read, Affine) and written.terms:
                gaps += [] if read.factor(written.loops[-1]) else [written.plus(read, -1)]
    domains = [assignment.domain]
    for gap in list(dict.fromkeys(gaps))[:MOST_PIVOTS]:
        sides = (gap.negated,), (gap, gap.times(-1)), (gap.shifted(-1),)
        domains = [(*each, *side) for each in domains for side in sides]
    return [
        replace(assignment, domain=domain, name=assignment.name + f"/part{n + 1}" * (n > 0))
        for n, domain in enumerate(each for each in domains if not is_empty(each))
    ]


def skewed(
    assignments: tuple[Assignment, ...], outer: Loop, inner: Loop, slope: int
) -> tuple[Assignment, ...]:
    """Makes the inner loop count the diagonals.

    In `d[i, j] = min(d[i - 1, j], d[i, j - 1]) + 1`, put `j = w - i`. Now `w` may move outside, and
    then `i` is parallel.
    """
    size = inner.size + slope * (outer.size - 1)
    front = Loop(inner.number, f"{outer.name}+{inner.name}", size)
    old = Affine.of(front).plus(Affine.of(outer), -slope)
    twins: dict[Buffer, Buffer] = {}

    def renamed(loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
        return tuple(front if loop == inner else loop for loop in loops)

    def own(load: Load) -> Expr:
        """What is made anew in each step of the loop has a copy for each step of the new one."""
        if inner not in (buffer := load.place.buffer).scope:
            return load
        twin = replace(buffer, scope=renamed(buffer.scope), spread=renamed(buffer.spread))
        return replace(load, place=Place(twins.setdefault(buffer, twin), load.place.subscripts))

    def moved(expr: Expr) -> Expr:
        return expr.moved(lambda value: value.through({inner: old})).rewritten(own)

    def changed(each: Assignment) -> Assignment:
        target = moved(Load(each.value.type, None, each.target, operands=each.target.computed))
        assert isinstance(target, Load)
        rows = (row.through({inner: old}) for row in each.domain)
        return replace(
            each,
            target=target.place,
            value=moved(each.value),
            loops=renamed(each.loops),
            domain=(*rows, old, old.negated.shifted(inner.size)),
            condition=moved(each.condition) if each.condition else None,
        )

    return tuple(changed(each) if inner in each.loops else each for each in assignments)
