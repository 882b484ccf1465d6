"""A kernel with its calls inlined and its branches turned into conditions on each assignment."""

from dataclasses import dataclass
from functools import cached_property

from npu_compile.lang.loops.affine import Affine, Loop, implies
from npu_compile.lang.loops.expressions import Argument, Buffer, Constant, Expr, Load, Place
from npu_compile.support.errors import Location


@dataclass(frozen=True, eq=False)
class Assignment:
    target: Place
    value: Expr  # It has the type of the target's elements.
    loops: tuple[Loop, ...]  # The outermost comes first.
    domain: tuple[Affine, ...]
    condition: Expr | None  # Within the domain, it runs only where this holds.
    location: Location
    name: str = ""

    @cached_property
    def reads(self) -> list[Place]:
        parts = self.value, *self.target.computed, *filter(None, [self.condition])
        return list(dict.fromkeys(place for part in parts for place in part.reads))

    @cached_property
    def buffers(self) -> set[Buffer]:
        return {place.buffer for place in (self.target, *self.reads)}

    @property
    def only_moves(self) -> bool:
        """Whether it copies or fills a box."""
        plain = isinstance(self.value, Constant | Argument | Load) and not self.value.operands
        box = [row for row in self.domain if len(row.terms) == 1]
        return plain and not self.condition and all(implies(box, row) for row in self.domain)


@dataclass(frozen=True)
class Program:
    name: str
    location: Location
    arguments: tuple[Buffer | Argument, ...]
    assignments: tuple[Assignment, ...]
    results: tuple[Buffer, ...]  # What it returns comes before the other arguments that it writes.
