"""Pointers, and the masks that go with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from npu_compile.importers.triton.graph.effects import Buffer
from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Known,
    Moved,
    Node,
    both,
    constant,
    moved,
    select,
    uniform,
)
from npu_compile.importers.triton.graph.tables import TRUE, Frame, Table


@dataclass(frozen=True)
class Pointer:
    targets: Mapping[Buffer, Node]  # It points into each of these where the mask holds.
    offset: Node  # It counts elements, in 32 bits.


Value = Node | Pointer


def number_of(value: Value) -> Node:
    return value.offset if isinstance(value, Pointer) else value


def with_number(value: Value, number: Node) -> Value:
    return Pointer(value.targets, number) if isinstance(value, Pointer) else number


def moved_value(value: Value, frame: Frame) -> Value:
    if isinstance(value, Node):
        return moved(value, frame)
    targets = {buffer: moved(mask, frame) for buffer, mask in value.targets.items()}
    return Pointer(targets, moved(value.offset, frame))


def chosen(test: Node, yes: Value, no: Value) -> Value:
    number = select(test, number_of(yes), number_of(no))
    if not (isinstance(yes, Pointer) and isinstance(no, Pointer)):
        return number
    never = constant(False, "i1")
    masks = {
        buffer: select(test, yes.targets.get(buffer, never), no.targets.get(buffer, never))
        for buffer in {**yes.targets, **no.targets}
    }
    targets = {b: mask for b, mask in masks.items() if uniform(mask) is None or uniform(mask)}
    return Pointer(
        {b: constant(True, "i1") for b in targets} if len(targets) == 1 else targets, number
    )


def has_same_targets(a: Value, b: Value) -> bool:
    if not (isinstance(a, Pointer) and isinstance(b, Pointer)):
        return True
    return a.targets == b.targets or (len(a.targets) == 1 and set(a.targets) == set(b.targets))


@dataclass(frozen=True)
class Mask:
    parts: tuple[Table, ...]  # These must all hold,
    unknown: Node | None  # and so must this, which only the run knows.

    @staticmethod
    def of(node: Node) -> "Mask":
        parts = _conjuncts(node)
        unknown = [each for each in parts if not isinstance(each, Known)]
        tables = tuple(each.table for each in parts if isinstance(each, Known))
        return Mask(tables, both(*unknown) if unknown else None)

    @property
    def live(self) -> Table:
        return reduce(Table.__and__, self.parts, TRUE)


def _conjuncts(node: Node) -> list[Node]:
    if isinstance(node, Known):
        return list(node.parts or [node])
    if isinstance(node, Moved):
        return [moved(part, node.frame) for part in _conjuncts(node.operand)]
    if isinstance(node, Apply) and node.op == "arith.andi":
        return [part for operand in node.operands for part in _conjuncts(operand)]
    return [node]
