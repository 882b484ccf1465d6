"""Gives what a loop carries as folds over its steps, so that the steps can run together."""

from collections.abc import Mapping, Sequence

from npu_compile.importers.triton.graph.arithmetic import identities
from npu_compile.importers.triton.graph.effects import Carried
from npu_compile.importers.triton.graph.folds import folded
from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Last,
    Node,
    Recurrence,
    State,
    both,
    joined_by,
    negated,
    select,
)
from npu_compile.importers.triton.graph.tables import Axis
from npu_compile.importers.triton.trace.online import rescaled_sum
from npu_compile.kernel.kernel import Input, KernelBuilder
from npu_compile.kernel.operations import spelled


def closed_forms(carried: Sequence[Carried], axis: Axis, active: Node) -> list[Node] | None:
    """The last values, if every state has such a form. Steps count where `active` holds."""
    own = frozenset(each.state for each in carried)
    found: dict[State, Node] = {}
    for each in carried:
        if (terms := terms_of(each.next, each.state, own, active)) is not None:
            found[each.state] = each.first
            for op, term, counts in terms:
                found[each.state] = folded(op, term, [axis], found[each.state], counts, True)
    peaks = [each for each in carried if each.state in found]
    for each in carried:
        for peak in peaks if each.state not in found else ():
            if last := rescaled_sum(each, peak, found[peak.state], own, axis, active):
                found[each.state] = last
    needed = {each.state for each in carried} - set(found)
    for _ in carried:
        needed |= {s for each in carried if each.state in needed for s in each.next.states & own}
    if rest := [each for each in carried if each.state in needed]:
        nexts = {each.state: select(active, each.next, each.state) for each in rest}
        if (lasts := in_order(nexts, [each.first for each in rest], axis)) is None:
            return None
        found = dict(zip(nexts, lasts)) | found
    return [found[each.state] for each in carried]


def terms_of(
    node: Node, state: State, own: frozenset[State], counts: Node
) -> list[tuple[str, Node, Node]] | None:
    """Reads a state's next value as itself and terms, each with its operation and its condition."""
    if node is state:
        return []
    if not isinstance(node, Apply):
        return None
    if node.op == "arith.select" and not node.operands[0].states & own:
        test, *sides = node.operands
        yes, no = (
            terms_of(side, state, own, both(counts, holds))
            for side, holds in zip(sides, (test, negated(test)))
        )
        found = None if yes is None or no is None else yes + no
    elif identities(node.op, node.type):
        leaves = joined_by(node.op, node)
        carrying = [leaf for leaf in leaves if leaf.states & own]
        found = terms_of(carrying[0], state, own, counts) if len(carrying) == 1 else None
        if found is not None:
            found += [(node.op, leaf, counts) for leaf in leaves if leaf is not carrying[0]]
    else:
        return None
    return found if found and len({op for op, _, _ in found}) == 1 else None


def in_order(
    nexts: Mapping[State, Node], firsts: Sequence[Node], axis: Axis, idle: object = None
) -> list[Node] | None:
    """A reduction with any body, if each element of the states depends only on itself."""
    own, terms = frozenset(nexts), dict[Node, None]()
    steps: dict[Apply, None] = {}

    def visit(node: Node) -> bool:
        if not node.states & own:
            terms[node] = None
        elif isinstance(node, Apply) and node not in steps:
            if not all(map(visit, node.operands)):
                return False
            steps[node] = None
        return node in terms or node in steps or node in own

    if not all(map(visit, nexts.values())):
        return None
    builder = KernelBuilder()
    numbers = {node: builder.add(Input(node.type)) for node in (*terms, *nexts)}
    for step in steps:
        operands = tuple(numbers[operand] for operand in step.operands)
        numbers[step] = builder.add(spelled(step.op, operands, step.type))
    body = builder.finish([numbers[node] for node in nexts.values()])
    recurrence = Recurrence("", body, tuple(terms), tuple(firsts), axis, idle)
    return [Last(state.type, recurrence, number) for number, state in enumerate(nexts)]
