"""Where the trace stands: in which loops, under which condition, and after which effects."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from torch_mlir import ir

from npu_compile.dialects.base import source_location
from npu_compile.importers.triton.graph.effects import Buffer, Effect
from npu_compile.importers.triton.graph.nodes import Node, both, constant
from npu_compile.importers.triton.graph.tables import Axis, Table
from npu_compile.support.errors import CompileError


class ResistsError(Exception):
    """The steps of these axes cannot run together. The message says why."""

    def __init__(self, why: str, axes: Iterable[Axis], where: ir.Location | None = None) -> None:
        super().__init__(why)
        self.axes = frozenset(axes)
        self.where = where or ir.Location.current


def refusal(message: str, remedy: str = "") -> CompileError:
    return CompileError(message, source_location(ir.Location.current), remedy)


@dataclass(frozen=True)
class Touch:
    """An access, as far as the order of steps cares."""

    buffer: Buffer
    offsets: Table | None  # With None, data choose them.
    live: Table
    kind: str  # It is "load", "store", or an atomic's operation if its order does not matter.
    in_order: tuple[Axis, ...]  # It is in these loops, whose steps run one after another.
    where: ir.Location


@dataclass(frozen=True)
class Context:
    changing: frozenset[Buffer]  # The kernel may write these.
    loops: tuple[Axis, ...] = ()  # The outermost comes first.
    raised: tuple[Axis, ...] = ()  # All steps of these loops run at once.
    condition: Node = field(default_factory=lambda: constant(True, "i1"))
    effects: list[Effect] = field(default_factory=list)
    touches: list[Touch] = field(default_factory=list)

    @property
    def in_order(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.loops if axis not in self.raised)

    def under(self, condition: Node) -> "Context":
        return replace(self, condition=both(self.condition, condition))

    def within(self, axis: Axis, is_raised: bool) -> "Context":
        """A loop's body keeps its effects apart, since it may have to be traced again."""
        raised = (*self.raised, axis) if is_raised else self.raised
        return Context(self.changing, (*self.loops, axis), raised, self.condition)

    def require_uniform(self, node: Node, why: str) -> None:
        if axes := node.axes.intersection(self.raised):
            raise ResistsError(why, axes)
