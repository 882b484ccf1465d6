"""The NPU's work after bufferization: nests over buffers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias
from typing import Literal as OneOf

from torch_mlir import ir

from npu_compile.dialects.base import element_bytes
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Bits
from npu_compile.npu.pe_settings import Settings
from npu_compile.pe.datapath import Literal
from npu_compile.support.units import Unit


@dataclass(eq=False)
class Buffer:
    element: str
    size: int  # elements
    value: ir.Value | None = None  # accesses count from this memref's start; None: a new buffer
    root: ir.Value | None = None  # what `value` is a part of, where that is known
    memories: frozenset[object] = frozenset()  # all that it may be a part of
    data: Bits | None = None  # of a constant
    private: bool = False  # only one run of tasks touches it, so it may live anywhere
    given_on_chip: bool = False  # an argument that the caller put in the scratchpad
    row: int = 1  # elements in its innermost dimension
    item: int = field(init=False)  # bytes of an element

    def __post_init__(self) -> None:
        self.item = element_bytes(ir.Type.parse(self.element))

    def may_overlap(self, other: "Buffer") -> bool:
        return self is other or bool(self.memories & other.memories)


@dataclass(frozen=True)
class Handover:
    """The queue from the matrix engine to the vector engine."""


@dataclass(frozen=True)
class Unused:
    """An operand that the body does not read."""


Source: TypeAlias = Buffer | ir.Value | Literal | Handover | Unused


@dataclass(frozen=True)
class TaskPart:
    """One generic. Its nest's inputs are the block's arguments: the ins, then one for each out."""

    name: str
    unit: Unit
    nest: Nest[Source]
    settings: Settings | None
    marks: dict[str, ir.Attribute]
    location: ir.Location
    shares: int = 0  # the partial results that its reduction was split into

    @property
    def ins(self) -> int:
        return len(self.nest.inputs) - len(self.nest.outputs)


@dataclass(frozen=True)
class Use:
    """An operand that is in memory."""

    part: int
    role: OneOf["in", "init", "out"]
    number: int  # among the nest's inputs, or its outputs
    buffer: Buffer
    access: Access


@dataclass(frozen=True, eq=False)
class Task:
    """A generic, or a contraction and the epilogue that it hands its results to, in its loops."""

    parts: tuple[TaskPart, ...]
    anchor: ir.Operation  # its code goes before this operation
    segment: int  # tasks of one segment have no work of the core between them

    @property
    def main(self) -> TaskPart:
        return self.parts[0]

    @property
    def name(self) -> str:
        return self.main.name

    @property
    def unit(self) -> str:
        return self.main.unit

    @property
    def bounds(self) -> tuple[int, ...]:
        return self.main.nest.bounds

    @property
    def reduced(self) -> frozenset[int]:
        return self.main.nest.reduced

    @cached_property
    def uses(self) -> tuple[Use, ...]:
        found = []
        for place, part in enumerate(self.parts):
            nest = part.nest
            for number, operand in enumerate(nest.inputs):
                if isinstance(operand.source, Buffer):
                    role: OneOf["in", "init"] = "init" if number in nest.accumulators else "in"
                    found.append(Use(place, role, number, operand.source, operand.access))
            for number, operand in enumerate(nest.outputs):
                if isinstance(operand.source, Buffer):
                    found.append(Use(place, "out", number, operand.source, operand.access))
        return tuple(found)

    @property
    def reads(self) -> list[Use]:
        return [use for use in self.uses if use.role != "out"]

    @property
    def writes(self) -> list[Use]:
        return [use for use in self.uses if use.role == "out"]

    def label(self, use: Use) -> tuple[str, str]:
        """The operation and the operand, as a schedule names them."""
        part = self.parts[use.part]
        number = use.number - part.ins if use.role == "init" else use.number
        return part.name, f"{use.role}{number}"

    @cached_property
    def jobs(self) -> dict[Any, Any]:
        """Remembers the best job for each tile that the planner has tried."""
        return {}

    @cached_property
    def partials(self) -> tuple[Buffer, ...]:
        """Stand for the accumulators between the tiles of a reduction."""
        kernel = self.main.nest.kernel
        return tuple(Buffer(kernel.nodes[result].type, 0) for result in kernel.results)

    @cached_property
    def variants(self) -> dict[tuple[bool, bool], "Task"]:
        """What a tile does, by whether it is the first and the last of its reduction."""
        nest = resumed = self.main.nest
        pairs = zip(self.partials, nest.outputs, strict=True)
        kept = tuple(Operand[Source](partial, output.access) for partial, output in pairs)
        for accumulator, operand in zip(nest.accumulators, kept, strict=True):
            if accumulator is not None:
                resumed = resumed.with_input(accumulator, operand)
        alone = replace(self, parts=self.parts[:1])
        return {
            (True, True): self,
            (False, True): self.with_nest(resumed),
            (True, False): alone.with_nest(replace(nest, outputs=kept)),
            (False, False): alone.with_nest(replace(resumed, outputs=kept)),
        }

    def with_nest(self, nest: Nest[Source]) -> "Task":
        return replace(self, parts=(replace(self.main, nest=nest), *self.parts[1:]))


def unused(loops: int) -> Operand[Source]:
    return Operand(Unused(), Access.fixed(0, loops))


def overlap(these: list[Use], those: list[Use]) -> bool:
    return any(this.buffer.may_overlap(that.buffer) for this in these for that in those)
