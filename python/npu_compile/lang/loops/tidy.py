"""Rewrites of the list of assignments that let more loops run at once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.affine import Affine, Loop, implies
from npu_compile.lang.loops.assignments import Assignment, Program
from npu_compile.lang.loops.dependences import shared_loops
from npu_compile.lang.loops.expressions import Buffer, Expr, Load, Place


def tidied(program: Program) -> Program:
    assignments = _without_dead(list(program.assignments), set(program.results))
    for buffer in dict.fromkeys(each.target.buffer for each in assignments):
        if buffer not in (*program.results, *program.arguments):
            assignments = _with_private_copies(assignments, buffer)
    assignments = _merged(_without_dead(assignments, set(program.results)))
    return replace(program, assignments=_named(assignments))


def _without_dead(assignments: list[Assignment], live: set[Buffer]) -> list[Assignment]:
    count = 0
    while count < (count := len(live)):
        for each in reversed(assignments):
            if each.target.buffer in live:
                live |= each.buffers
    return [each for each in assignments if each.target.buffer in live]


def _with_private_copies(assignments: list[Assignment], buffer: Buffer) -> list[Assignment]:
    """A scratch array that each step of a loop writes anew is made in that step."""
    touching = [each for each in assignments if buffer in each.buffers]
    copies: dict[Assignment, Buffer] = {}
    while touching:
        first, count = touching[0], 1
        if scope := _overwritten_in(first, buffer):
            inside = [each for each in touching if each.loops[: len(scope)] == scope]
            if all(_reads_what_is_written(each, first, scope) for each in inside):
                copies |= dict.fromkeys(inside, replace(buffer, scope=scope))
                count = len(inside)
        if first not in copies and any(place.buffer is buffer for place in first.reads):
            return assignments
        touching = touching[count:]
    return [_moved(each, buffer, copies[each]) if each in copies else each for each in assignments]


def _overwritten_in(first: Assignment, buffer: Buffer) -> tuple[Loop, ...]:
    """The loops in each step of which `first` writes all of the buffer."""
    depth = len(first.loops) - len(buffer.shape)
    scope, own = first.loops[: max(depth, 0)], first.loops[max(depth, 0) :]
    whole = Place(buffer, tuple(map(Affine.of, own)))
    covers = first.target == whole and tuple(loop.size for loop in own) == buffer.shape
    reads = any(place.buffer is buffer for place in first.reads)
    plain = covers and not (reads or first.domain or first.condition)
    return scope if plain and len(scope) > len(buffer.scope) else ()


def _reads_what_is_written(each: Assignment, first: Assignment, scope: tuple[Loop, ...]) -> bool:
    """Within the loops that write it, only the element of the current step is there yet."""
    within = len(shared_loops(each, first)) > len(scope)
    places = [p for p in (each.target, *each.reads) if p.buffer is first.target.buffer]
    return not within or all(place == first.target for place in places)


def _moved(assignment: Assignment, old: Buffer, new: Buffer) -> Assignment:
    def moved(place: Place) -> Place:
        return replace(place, buffer=new) if place.buffer is old else place

    changed = _rewritten(assignment, lambda load: replace(load, place=moved(load.place)))
    return replace(changed, target=moved(changed.target))


def _rewritten(assignment: Assignment, change: Callable[[Load], Expr]) -> Assignment:
    target, condition = assignment.target, assignment.condition
    subscripts = (s.rewritten(change) if isinstance(s, Expr) else s for s in target.subscripts)
    return replace(
        assignment,
        target=Place(target.buffer, tuple(subscripts)),
        value=assignment.value.rewritten(change),
        condition=condition.rewritten(change) if condition else None,
    )


def _merged(assignments: list[Assignment]) -> list[Assignment]:
    """Two updates of one element in a step, as on both sides of an `if`, become one reduction."""
    found: list[Assignment] = []
    for second in assignments:
        if not (found and _can_merge(first := found[-1], second)):
            found.append(second)
            continue
        domain = tuple(row for row in first.domain if implies(second.domain, row))
        after = guarded_value(first, domain)
        alone = replace(second, value=guarded_value(second, domain), condition=None, domain=domain)
        found[-1] = _rewritten(alone, _reading(first.target, after))
    return found


def _reading(place: Place, value: Expr) -> Callable[[Load], Expr]:
    return lambda load: value if load.place == place else load


def _can_merge(first: Assignment, second: Assignment) -> bool:
    target = first.target
    if target != second.target or first.loops != second.loops or target.computed:
        return False
    moving = {n for index in target.subscripts if isinstance(index, Affine) for n in index.loops}
    reduces = not moving.union(target.buffer.scope).issuperset(first.loops[-1:])
    alike = all(place == target for place in second.reads if place.buffer is target.buffer)
    domain = [row for row in first.domain if implies(second.domain, row)]
    inside = all(
        implies(domain, index) and implies(domain, index.negated.shifted(size))
        for index, size in zip(target.subscripts, target.buffer.shape, strict=True)
        if isinstance(index, Affine)
    )
    return reduces and alike and inside


def guarded_value(assignment: Assignment, known: tuple[Affine, ...]) -> Expr:
    """The element's value after any step in which `known` holds."""
    tests = [arithmetic.test(row) for row in assignment.domain if not implies(known, row)]
    tests += filter(None, [assignment.condition])
    if not tests:
        return assignment.value
    old = Load(assignment.value.type, assignment.value.span, assignment.target)
    return arithmetic.select(arithmetic.all_of(tests), assignment.value, old)


def _named(assignments: list[Assignment]) -> tuple[Assignment, ...]:
    """The pass `normalise` numbers those that only move data, and leaves the others' names."""
    counts: Counter[str] = Counter()
    found = []
    for each in assignments:
        name = each.target.buffer.name
        if not each.only_moves:
            counts[name] += 1
            name += f"#{counts[name]}" * (counts[name] > 1)
        found.append(replace(each, name=name))
    return tuple(found)
