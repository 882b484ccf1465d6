"""Typed scalar expressions, and the places in arrays that they read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from npu_compile.lang.loops.affine import Affine, Loop
from npu_compile.lang.types import Scalar

Span = tuple[int, int]


@dataclass(eq=False)
class Buffer:
    """An array, or a variable with the shape ()."""

    name: str
    element: Scalar
    shape: tuple[int, ...]
    scope: tuple[Loop, ...] = ()  # It is made anew in each step of these loops.
    data: np.ndarray[Any, Any] | None = None  # Only a constant has this.
    spread: tuple[Loop, ...] = ()  # It has a copy for each step of these loops of its scope.


@dataclass(frozen=True)
class Place:
    """An element, or with fewer subscripts a part of an array."""

    buffer: Buffer
    subscripts: tuple["Affine | Expr", ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.buffer.shape[len(self.subscripts) :]

    @property
    def indices(self) -> list["Affine | Expr"]:
        return [*map(Affine.of, self.buffer.spread), *self.subscripts]

    @property
    def computed(self) -> tuple["Expr", ...]:
        """Its subscripts that are not linear, or that may lie outside the array."""
        return tuple(each for each in self.subscripts if isinstance(each, Expr))


@dataclass(frozen=True, eq=False)
class Expr:
    type: Scalar
    span: Span | None  # One of Python's ints lies within this.
    operands: tuple["Expr", ...] = field(default=(), kw_only=True)

    @cached_property
    def nodes(self) -> list["Expr"]:
        """It and all that it is computed from, each once and after its operands."""
        return [*dict.fromkeys(node for each in self.operands for node in each.nodes), self]

    @cached_property
    def reads(self) -> list[Place]:
        return list(dict.fromkeys(node.place for node in self.nodes if isinstance(node, Load)))

    @cached_property
    def loops(self) -> set[Loop]:
        """The loops whose steps it computes with, outside linear subscripts."""
        counted = (node.value for node in self.nodes if isinstance(node, Count | Test))
        return {loop for value in counted for loop in value.loops}

    @cached_property
    def may_fail(self) -> bool:
        """Whether it must not be computed where the source does not."""
        return any(
            (isinstance(node, Load) and node.operands) or (isinstance(node, Apply) and node.partial)
            for node in self.nodes
        )

    @cached_property
    def conversions(self) -> dict[Scalar, "Expr"]:
        """The cache of `arithmetic.convert`."""
        return {}

    def rewritten(self, change: Callable[["Load"], "Expr"]) -> "Expr":
        return self._mapped(lambda _, new: change(new) if isinstance(new, Load) else new)

    def substituted(self, node: "Expr", other: "Expr") -> "Expr":
        return self._mapped(lambda old, new: other if old is node else new)

    def moved(self, change: Callable[[Affine], Affine]) -> "Expr":
        """The same in other loops. `change` gives each linear function in terms of them."""

        def move(_: Expr, node: Expr) -> Expr:
            if isinstance(node, Count | Test):
                return replace(node, value=change(node.value))
            if not isinstance(node, Load):
                return node
            at = (change(s) if isinstance(s, Affine) else s for s in node.place.subscripts)
            return replace(node, place=Place(node.place.buffer, tuple(at)))

        return self._mapped(move)

    def _mapped(self, change: Callable[["Expr", "Expr"], "Expr"]) -> "Expr":
        """`change` takes each node as it was, and as it is with its new operands."""
        made: dict[Expr, Expr] = {}
        for node in self.nodes:
            operands = tuple(made[each] for each in node.operands)
            new = node if operands == node.operands else replace(node, operands=operands)
            if isinstance(new, Load) and new is not node:
                at = (made[s] if isinstance(s, Expr) else s for s in new.place.subscripts)
                new = replace(new, place=Place(new.place.buffer, tuple(at)))
            made[node] = change(node, new)
        return made[self]


@dataclass(frozen=True, eq=False)
class Constant(Expr):
    value: Any


@dataclass(frozen=True, eq=False)
class Argument(Expr):
    """A number that the kernel is called with."""

    name: str


@dataclass(frozen=True, eq=False)
class Count(Expr):
    value: Affine


@dataclass(frozen=True, eq=False)
class Test(Expr):
    """True where `value` is not negative."""

    value: Affine


@dataclass(frozen=True, eq=False)
class Load(Expr):
    place: Place


@dataclass(frozen=True, eq=False)
class Select(Expr):
    """Its operands are a condition, the value if that holds, and the value if not."""


@dataclass(frozen=True, eq=False)
class Cast(Expr):
    pass


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    operation: str  # It is MLIR's name, with a comparison's predicate after a space.
    partial: bool = False  # It is undefined for some operands, as a division is.
