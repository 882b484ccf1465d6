"""Finds the carried values of a loop that follow from the step's number, as most pointers do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import ancestors, defining_op, walk
from npu_compile.importers.triton.graph.effects import Address, Listed, Load
from npu_compile.importers.triton.graph.nodes import Known, Node, apply, constant, resized
from npu_compile.importers.triton.graph.tables import TRUE, Axis, Table, axes_of, mapped, points
from npu_compile.importers.triton.trace.pointers import Value, number_of, with_number

MOST_FOLLOWED = 4096

_NOT_FOLLOWED = ("tt.load", "tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.call")

# It traces some operations of one step, given some of the carried values.
Evaluate = Callable[[int, dict[ir.Value, Value], Sequence[ir.Operation]], None]


@dataclass(frozen=True)
class Counters:
    """Each is known by its place among the carried values."""

    even: Mapping[int, tuple[Node, Node]]  # These have a first value, and grow by a fixed amount.
    listed: Mapping[int, Known]  # These were followed step by step, along `axis`.
    axis: Axis

    @staticmethod
    def of(
        loop: ir.Operation, values: Mapping[ir.Value, Value], most: int | None, evaluate: Evaluate
    ) -> "Counters":
        """`most` is the number of steps, if that is known."""
        block = loop.regions[0].blocks[0]
        carried, nexts = list(block.arguments)[1:], list(block.operations[-1].operands)
        firsts = [values[each] for each in list(loop.operands)[3:]]
        even = {}
        for n, first in enumerate(map(number_of, firsts)):
            if amounts := _amounts(nexts[n], carried[n], loop):
                total: Node = constant(0, first.type)
                for amount in amounts:
                    total = apply("addi", total, resized(number_of(values[amount]), first.type))
                even[n] = first, total
        found = Counters(even, {}, Axis.new((most or 0) + 1))
        if most is None or most > MOST_FOLLOWED:
            return found
        cones = {n: _cone(nexts[n], loop) for n in range(len(firsts)) if n not in even}
        chosen = {n for n in cones if isinstance(number_of(firsts[n]), Known)}
        while chosen:
            allowed = {block.arguments[0], *(carried[n] for n in (*even, *chosen))}
            failed = {n for n in chosen if not _is_followed(cones[n], allowed)}
            needed = set[ir.Operation]().union(*(cones[n][0] for n in chosen))
            ops = [op.operation for op in block.operations if op.operation in needed]
            history = [{n: number_of(firsts[n]) for n in chosen}]
            while not failed and len(history) <= most:
                numbers = found.at(constant(len(history) - 1)) | history[-1]
                given = {carried[n]: with_number(firsts[n], x) for n, x in numbers.items()}
                evaluate(len(history) - 1, given, ops)
                history.append({n: number_of(values[nexts[n]]) for n in chosen})
                failed = {n for n in chosen if not isinstance(history[-1][n], Known)}
            if not failed:
                listed = {n: _stacked([each[n] for each in history], found.axis) for n in chosen}
                return Counters(even, listed, found.axis)
            chosen -= failed
        return found

    def __contains__(self, number: int) -> bool:
        return number in self.even or number in self.listed

    def at(self, step: Node) -> dict[int, Node]:
        """The values at the start of a step."""
        found = {
            n: apply("addi", first, apply("muli", resized(step, first.type), amount))
            for n, (first, amount) in self.even.items()
        }
        for n, steps in self.listed.items():
            found[n] = _looked_up(steps, self.axis, step)
        return found


def _looked_up(steps: Known, axis: Axis, step: Node) -> Node:
    if isinstance(step, Known):
        place = mapped(lambda n: n.clip(0, axis.size - 1), step.table)
        return Known(steps.type, steps.table.at({axis: place}))
    rest = [each for each in steps.table.axes if each != axis]
    address = Address(Table.counting(*rest)).plus(Address.of(step).times(points(rest)))
    return Load(steps.type, Listed(steps, (axis, *rest)), address, TRUE, constant(0, steps.type))


def _amounts(value: ir.Value, carried: ir.Value, loop: ir.Operation) -> list[ir.Value] | None:
    """The values from outside the loop that a step adds to `carried`, if that is all it does."""
    if value == carried:
        return []
    op = defining_op(value)
    if op is None or op.name not in ("arith.addi", "tt.addptr"):
        return None
    for old, amount in (list(op.operands), list(op.operands)[::-1]):
        if not _is_inside(amount, loop) and (earlier := _amounts(old, carried, loop)) is not None:
            return [*earlier, amount]
    return None


def _is_inside(value: ir.Value, loop: ir.Operation) -> bool:
    op = defining_op(value) or value.owner.owner.operation
    return bool(op == loop) or loop in ancestors(op)


def _cone(value: ir.Value, loop: ir.Operation) -> tuple[set[ir.Operation], set[ir.Value]]:
    """The operations and the arguments of the loop's body that a value is computed from."""
    block = loop.regions[0].blocks[0]
    ops, arguments, waiting = set[ir.Operation](), set[ir.Value](), [value]
    while waiting:
        op = defining_op(value := waiting.pop())
        if op is None and value.owner == block:
            arguments.add(value)
        elif op is not None and op.parent == loop and op not in ops:
            ops.add(op)
            waiting += [operand for inner in walk(op) for operand in inner.operands]
    return ops, arguments


def _is_followed(cone: tuple[set[ir.Operation], set[ir.Value]], allowed: set[ir.Value]) -> bool:
    return cone[1] <= allowed and not any(walk(op, *_NOT_FOLLOWED) for op in cone[0])


def _stacked(steps: Sequence[Node], axis: Axis) -> Known:
    tables = [each.table for each in steps if isinstance(each, Known)]
    axes = axes_of(tables)
    data = np.stack([table.spread(axes) for table in tables])
    return Known(steps[0].type, Table.of(data, [axis, *axes]))
