"""Skews a loop, so that its steps are the diagonals of a nest.

In `d[i, j] = min(d[i - 1, j], d[i, j - 1]) + 1` neither loop is parallel. With `j = w - i` the
steps keep their order, but now `w` may move outside, and then `i` is parallel.
"""

from dataclasses import replace
from math import prod

from npu_compile.lang.loops.affine import Affine, Loop
from npu_compile.lang.loops.assignments import Assignment
from npu_compile.lang.loops.expressions import Apply, Buffer, Expr, Load, Place

SOFT_FLOAT = 60  # The core takes about so many cycles for an operation on floats.


def work_on_the_core(assignment: Assignment) -> int:
    nodes = assignment.value.nodes
    floats = sum(isinstance(node, Apply) and node.type.kind == "f" for node in nodes)
    return (len(nodes) + SOFT_FLOAT * floats) * prod(loop.size for loop in assignment.loops)


def skewed(
    assignments: tuple[Assignment, ...], outer: Loop, inner: Loop, slope: int
) -> tuple[Assignment, ...]:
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
