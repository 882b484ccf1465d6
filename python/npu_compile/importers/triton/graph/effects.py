"""What happens in order: loads, stores and the loops that stay loops."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from torch_mlir import ir

from npu_compile.importers.triton.graph.nodes import (
    Apply,
    Known,
    Moved,
    Node,
    State,
    moved,
    uniform,
)
from npu_compile.importers.triton.graph.tables import ZERO, Axis, Table, mapped

_WORDS = ("i32", "i64")


@dataclass(frozen=True, eq=False)
class Buffer:
    """The flat memory behind an argument. One with no name is ours, and starts as zeros."""

    name: str
    type: str
    size: int


@dataclass(frozen=True)
class Listed:
    """A node's values as a flat memory, with the last of `axes` fastest."""

    node: Node
    axes: tuple[Axis, ...]


@dataclass(frozen=True)
class Address:
    """A number of elements: a known table, plus multiples of values that only the run knows."""

    table: Table
    terms: tuple[tuple[Node, int], ...] = ()

    @staticmethod
    def of(node: Node) -> "Address":
        """It is exact in 32 bits."""
        if isinstance(node, Known):
            return Address(node.table.as_indices())
        if isinstance(node, Moved):
            inner = Address.of(node.operand)
            terms = tuple((moved(term, node.frame), n) for term, n in inner.terms)
            return Address(inner.table.at(node.frame), terms)
        if isinstance(node, Apply) and node.operands[0].type in _WORDS and node.type in _WORDS:
            if node.op in ("arith.extsi", "arith.extui", "arith.trunci"):
                return Address.of(node.operands[0])
            if node.op in ("arith.addi", "arith.subi"):
                a, b = map(Address.of, node.operands)
                return a.plus(b.times(1 if node.op == "arith.addi" else -1))
            for one, other in (node.operands, node.operands[::-1]):
                if node.op == "arith.muli" and uniform(one) is not None:
                    return Address.of(other).times(int(uniform(one).astype(np.int32)))
        return Address(ZERO, ((node, 1),))

    def plus(self, other: "Address") -> "Address":
        factors = dict(self.terms)
        for term, factor in other.terms:
            factors[term] = factors.get(term, 0) + factor
        return Address(self.table + other.table, tuple((t, n) for t, n in factors.items() if n))

    def times(self, factor: int) -> "Address":
        terms = tuple((term, n * factor) for term, n in self.terms)
        return Address(mapped(lambda x: x * np.int32(factor), self.table), terms)

    @property
    def nodes(self) -> list[Node]:
        return [term for term, _ in self.terms]

    @property
    def picking(self) -> frozenset[Axis]:
        """Data choose the address along these axes."""
        return frozenset(axis for term in self.nodes for axis in term.axes)


class Guard(Enum):
    """Which points of an access may lie outside the array, since the run switches them off."""

    NONE = 0
    ALL = 1  # They are switched off together.
    SOME = 2


@dataclass(eq=False)
class Load(Node):
    """As an effect, it marks the moment at which the memory is read."""

    memory: Buffer | Listed
    address: Address
    live: Table  # Elsewhere the value is `fill`.
    fill: Known
    guard: Guard = Guard.NONE
    inside: Iterable[Axis] = ()  # It must stay in these loops.

    def __post_init__(self) -> None:
        axes = [*self.address.table.axes, *self.live.axes, *self.inside]
        sources = self.address.nodes
        if isinstance(self.memory, Listed):
            axes += self.memory.node.axes.difference(self.memory.axes)
        self.depend(sources, more=axes)
        if isinstance(self.memory, Listed):
            self.states |= self.memory.node.states


@dataclass(eq=False)
class Store:
    """Its address has no terms that differ within one run of it."""

    buffer: Buffer
    address: Address
    live: Table
    value: Node
    axes: tuple[Axis, ...]  # It happens at each point of these. Of several values, the last stays.
    guard: Guard = Guard.NONE
    joins: tuple[str, Node] | None = None  # All values are folded into this old one instead.
    where: ir.Location = field(default_factory=lambda: ir.Location.current)


@dataclass(eq=False)
class Check:
    """An access that only a run can show to be inside its array."""

    buffer: Buffer
    offset: Node
    where: ir.Location = field(default_factory=lambda: ir.Location.current)


@dataclass(frozen=True)
class Carried:
    state: State
    first: Node
    next: Node
    last: State


@dataclass(eq=False)
class Loop:
    """With a counter, tables do not have its axis. With no count, it runs while carried[0]."""

    axis: Axis
    count: Node | None
    counter: State | None
    carried: Sequence[Carried]
    body: Sequence["Effect"]
    runs: Sequence[range] = ()  # Without a counter, the steps of each of these have equal masks.
    warning: tuple[ir.Location, str] | None = None
    where: ir.Location = field(default_factory=lambda: ir.Location.current)


Effect = Load | Store | Check | Loop


def all_of(effects: Iterable[Effect]) -> Iterator[Effect]:
    for effect in effects:
        yield effect
        if isinstance(effect, Loop):
            yield from all_of(effect.body)


def written_by(effects: Iterable[Effect]) -> list[Buffer]:
    return list(dict.fromkeys(e.buffer for e in all_of(effects) if isinstance(e, Store)))


def states_of(effects: Iterable[Effect]) -> set[State]:
    nodes: list[Node] = []
    for effect in all_of(effects):
        match effect:
            case Load():
                nodes.append(effect)
            case Store():
                nodes += [effect.value, *effect.address.nodes]
            case Check():
                nodes.append(effect.offset)
            case Loop():
                nodes += [effect.count] if effect.count else []
                nodes += [node for each in effect.carried for node in (each.first, each.next)]
    return {state for node in nodes for state in node.states}
