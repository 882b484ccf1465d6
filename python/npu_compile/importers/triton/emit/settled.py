"""Finds the steps of a reduction whose terms are constants, as the lanes past a row's end are.

The mask's `other` is followed through the arithmetic. It assumes that what meets it is finite:
0 times anything is 0, and an infinity plus anything is that infinity.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.triton.graph.arithmetic import dtype_of, evaluator
from npu_compile.importers.triton.graph.effects import Load
from npu_compile.importers.triton.graph.nodes import Apply, Known, Moved, Node
from npu_compile.importers.triton.graph.tables import Axis, Frame, Table, bits


class Settled(NamedTuple):
    """Each array has an entry for each step, or one for all."""

    holds: Array
    values: Array


def frame_of(node: Moved, frame: Frame) -> Frame:
    """Where the operand is read."""
    return {**frame, **{axis: place.at(frame) for axis, place in node.frame.items()}}


def key_of(node: Node, frame: Frame) -> object:
    return node, tuple(frame[axis].key for axis in sorted(node.axes) if axis in frame)


def settled(
    root: Node, start: Frame, loop: Axis, placed: Callable[[Table, Frame], Table]
) -> Settled:
    seen: dict[object, Settled] = {}

    def visit(node: Node, frame: Frame) -> Settled:
        if (key := key_of(node, frame)) not in seen:
            seen[key] = find(node, frame)
        return seen[key]

    def find(node: Node, frame: Frame) -> Settled:
        match node:
            case Known():
                rows = placed(node.table, frame).rows(loop)
                return Settled(np.asarray((bits(rows) == bits(rows[:, :1])).all(1)), rows[:, 0])
            case Load():
                dead = ~placed(node.live, frame).rows(loop).any(1)
                return Settled(np.asarray(dead), node.fill.table.data.reshape(1))
            case Moved():
                return visit(node.operand, frame_of(node, frame))
            case Apply():
                return _applied(node, [visit(operand, frame) for operand in node.operands])
        return _nothing(node)

    return visit(root, start)


def _nothing(node: Node) -> Settled:
    return Settled(np.zeros(1, bool), np.zeros(1, dtype_of(node.type)))


def _applied(node: Apply, operands: list[Settled]) -> Settled:
    if (evaluate := evaluator(node.op, node.type)) is None:
        return _nothing(node)
    holds = np.all(np.broadcast_arrays(*(each.holds for each in operands)), 0)
    values = evaluate(*np.broadcast_arrays(*(each.values for each in operands)))
    op = node.op.removeprefix("arith.")
    if op == "select":
        test, yes, no = operands
        agree = yes.holds & no.holds & (yes.values == no.values)
        holds = agree | test.holds & np.where(test.values, yes.holds, no.holds)
    for number, (known, value) in enumerate(operands):
        decides = np.zeros(1, bool)
        if op in ("mulf", "muli", "andi") or (op, number) == ("divf", 0):
            decides = value == 0
        elif op == "addf" or (op, number) == ("subf", 0):
            decides = np.isinf(value)
        if (decides := known & decides & ~holds).any():
            holds, values = holds | decides, np.where(decides, value, values)
    return Settled(holds, values)
