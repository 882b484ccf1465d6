"""Lazy values. A node is a function of its axes, and nothing is computed until a store asks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.elements import Element
from npu_compile.importers.triton.graph.arithmetic import dtype_of, evaluator, is_float, is_identity
from npu_compile.importers.triton.graph.tables import Axis, Frame, Table, axes_of, mapped
from npu_compile.kernel.kernel import Kernel


@dataclass(eq=False)
class Node:
    type: str
    axes: frozenset[Axis] = field(init=False)  # It may differ along these.
    states: frozenset["State"] = field(init=False)  # It is computed from these.
    where: ir.Location = field(init=False)

    def depend(
        self, on: Sequence["Node"], less: Iterable[Axis] = (), more: Iterable[Axis] = ()
    ) -> None:
        inherited = frozenset(axis for node in on for axis in node.axes).difference(less)
        self.axes = inherited.union(axis for axis in more if axis.size != 1)
        self.states = frozenset(state for node in on for state in node.states)
        self.where = ir.Location.current


@dataclass(eq=False)
class Known(Node):
    table: Table
    parts: tuple["Known", ...] = ()  # A mask is the conjunction of these.

    def __post_init__(self) -> None:
        self.depend((), more=self.table.axes)


@dataclass(eq=False)
class State(Node):
    """A value that a loop provides: its counter, or what it carries into a step or out."""

    along: Iterable[Axis]

    def __post_init__(self) -> None:
        self.depend((), more=self.along)
        self.states = frozenset([self])


@dataclass(eq=False)
class Apply(Node):
    op: str  # This is a key of the table of scalar operations, such as "arith.cmpi slt".
    operands: tuple[Node, ...]

    def __post_init__(self) -> None:
        self.depend(self.operands)


@dataclass(eq=False)
class Moved(Node):
    """The operand at other coordinates, as after a transposition or a reshape."""

    operand: Node
    frame: Frame

    def __post_init__(self) -> None:
        self.depend([self.operand], self.frame, axes_of(self.frame.values()))


@dataclass(eq=False)
class Whole(Node):
    """The operand, computed once at all of its points however it is read."""

    operand: Node

    def __post_init__(self) -> None:
        self.depend([self.operand])


@dataclass(eq=False)
class Fold(Node):
    """The terms along some axes, joined to a first value by an associative operation."""

    op: str
    term: Node
    first: Node
    over: tuple[Axis, ...]
    is_dot: bool = False

    def __post_init__(self) -> None:
        self.depend([self.term, self.first], self.over)


@dataclass(eq=False)
class Recurrence(Node):
    """Steps along an axis, in order. The body takes the terms and then the states."""

    body: Kernel
    terms: tuple[Node, ...]
    firsts: tuple[Node, ...]
    over: Axis
    idle: Any = None  # A step changes nothing if its first term has this value.

    def __post_init__(self) -> None:
        self.depend([*self.terms, *self.firsts], [self.over])


@dataclass(eq=False)
class Last(Node):
    """One state of a recurrence after its last step."""

    recurrence: Recurrence
    number: int

    def __post_init__(self) -> None:
        self.depend([self.recurrence])


def constant(value: Any, kind: str = "i32") -> Known:
    return Known(kind, Table.of(np.array(value).astype(dtype_of(kind))))


def known(table: Table) -> Known:
    """A mask or some indices."""
    if table.data.dtype == bool:
        return Known("i1", table)
    return Known("i32", table.as_indices())


def uniform(node: Node) -> Any:
    """The one value that a node has everywhere, or None."""
    return node.table.data[()] if isinstance(node, Known) and not node.axes else None


def apply(op: str, *operands: Node, kind: str | None = None) -> Node:
    """`op` may leave out "arith.". The result has the last operand's type unless told."""
    op = op if "." in op else f"arith.{op}"
    kind = kind or ("i1" if op.startswith("arith.cmp") else operands[-1].type)
    if (simpler := _simplified(op, kind, operands)) is not None:
        return simpler
    knowns = [each for each in operands if isinstance(each, Known)]
    if len(knowns) < len(operands) or (evaluate := evaluator(op, kind)) is None:
        return Apply(kind, op, operands)
    is_mask = (op, kind) == ("arith.andi", "i1")
    parts = tuple(part for each in knowns for part in each.parts or [each]) if is_mask else ()
    return Known(kind, mapped(evaluate, *(each.table for each in knowns)), parts)


def _simplified(op: str, kind: str, operands: Sequence[Node]) -> Node | None:
    if op == "arith.select":
        test, yes, no = operands
        return yes if yes is no else None if uniform(test) is None else yes if uniform(test) else no
    if len(operands) != 2 or is_float(kind):
        return None
    for one, other in (operands, operands[::-1]):
        if (value := uniform(one)) is None:
            continue
        if is_identity(op, kind, np.array(value)):
            return other
        if op in ("arith.muli", "arith.andi") and not value:
            return one
    right = uniform(operands[1])
    return operands[0] if (op, right) in (("arith.subi", 0), ("arith.divsi", 1)) else None


def select(test: Node, yes: Node, no: Node) -> Node:
    return apply("select", test, yes, no)


def both(*masks: Node) -> Node:
    always: Node = constant(True, "i1")
    return reduce(lambda a, b: apply("andi", a, b), masks, always)


def negated(mask: Node) -> Node:
    return apply("xori", mask, constant(True, "i1"))


def resized(node: Node, kind: str) -> Node:
    """A signed integer or a float in another width."""
    if node.type == kind:
        return node
    narrows = Element(kind).bits < Element(node.type).bits
    ops = ("extf", "truncf") if is_float(kind) else ("extsi", "trunci")
    return apply(ops[narrows], node, kind=kind)


def retyped(node: Node, kind: str) -> Node:
    return node if node.type == kind else apply("bitcast", node, kind=kind)


def moved(node: Node, frame: Frame) -> Node:
    frame = {
        axis: place
        for axis, place in frame.items()
        if axis in node.axes and place.key != Table.counting(axis).key
    }
    if not frame:
        return node
    if isinstance(node, Known):
        parts = tuple(Known("i1", part.table.at(frame)) for part in node.parts)
        return Known(node.type, node.table.at(frame), parts)
    return Moved(node.type, node, frame)


def renamed(node: Node, old: Iterable[Axis], new: Iterable[Axis]) -> Node:
    return moved(node, {a: Table.counting(b) for a, b in zip(old, new, strict=True)})


def whole(node: Node) -> Node:
    return node if isinstance(node, Known | Whole) else Whole(node.type, node)


def joined_by(op: str, node: Node) -> list[Node]:
    """The leaves of a tree of one operation."""
    if isinstance(node, Apply) and node.op == op:
        return [leaf for operand in node.operands for leaf in joined_by(op, operand)]
    return [node]
