"""The NPU's work after bufferization: nests over buffers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias
from typing import Literal as OneOf

from torch_mlir import ir

from npu_compile.dialects.base import element_bytes
from npu_compile.nest.access import Access
from npu_compile.nest.limits import Limits
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Bits
from npu_compile.npu.pe_settings import Settings
from npu_compile.pe.datapath import Literal
from npu_compile.support.units import Unit

Label = tuple[str, str]  # A schedule names an operand by its operation and a word such as "in0".


@dataclass(eq=False)
class Buffer:
    """A flat array of `size` elements."""

    element: str
    size: int
    value: ir.Value | None = None  # Accesses count from this memref's start. A new buffer has none.
    root: ir.Value | None = None  # `value` is a part of this, where that is known.
    memories: frozenset[object] = frozenset()  # It may be a part of any of these.
    data: Bits | None = None  # Only a constant has this.
    private: bool = False  # Only the tasks of one sequence touch it, so it may live anywhere.
    given_on_chip: bool = False  # It is an argument that the caller put in the scratchpad.
    row: int = 1  # Its innermost dimension has this many elements.
    repeats: bool = False  # It is a table of indices, whose first tile serves all tiles.
    shared: Bits | None = None  # A constant that is read where it lies has this, and no `data`.
    item: int = field(init=False)  # An element has this many bytes.

    def __post_init__(self) -> None:
        self.item = element_bytes(ir.Type.parse(self.element))

    @property
    def is_constant(self) -> bool:
        return self.data is not None or self.shared is not None

    def may_overlap(self, other: "Buffer") -> bool:
        return self is other or bool(self.memories & other.memories)


@dataclass(frozen=True)
class Handover:
    """The queue from the matrix engine to the vector engine."""


@dataclass(frozen=True)
class Unused:
    """An operand that the body does not read."""


@dataclass(frozen=True)
class TileStart:
    """A scalar: how far the operand's access has moved from the first tile to the current one."""


Source: TypeAlias = Buffer | ir.Value | Literal | Handover | Unused | TileStart


@dataclass(frozen=True)
class Picks:
    """A gather adds `index * stride` to its access of the table, which has so many `rows`."""

    rows: int
    stride: int


@dataclass(frozen=True)
class TaskPart:
    """One generic. Its nest's inputs are the block's arguments: the ins, then one for each out."""

    name: str
    unit: Unit
    nest: Nest[Source]
    settings: Settings | None
    marks: dict[str, ir.Attribute]
    location: ir.Location
    shares: int = 0  # Its reduction was split into this many partial results.
    nibbles: tuple[int, ...] = ()  # The last loop walks the two halves of these inputs' bytes.
    picks: Picks | None = None  # Only a gather has these. It reads the table, and then the indices.
    limits: Limits = field(default_factory=dict)  # A rewrite must keep these loops as they are.
    starts: Limits = field(default_factory=dict)  # Such a loop starts at this step.

    @property
    def ins(self) -> int:
        return len(self.nest.inputs) - len(self.nest.outputs)


@dataclass(frozen=True)
class Use:
    """An operand that is in memory."""

    part: int
    role: OneOf["in", "init", "out"]  # An "init" gives a reduction its first values.
    number: int  # This is its place among the nest's inputs, or among its outputs.
    buffer: Buffer
    access: Access

    def __hash__(self) -> int:
        return hash((self.role, self.number, self.buffer))  # The access is slow to hash.


@dataclass(frozen=True, eq=False)
class Task:
    """Work that one pass over memory does. It has one part, unless there is a hand-over.

    In a hand-over, the matrix engine passes a contraction's results straight to the vector engine.
    The elementwise epilogue that runs there is the second part, and uses the contraction's loops.
    """

    parts: tuple[TaskPart, ...]
    anchor: ir.Operation  # Its code goes before this operation.
    segment: int  # The core does nothing of its own between two tasks of one segment.

    @property
    def main(self) -> TaskPart:
        return self.parts[0]

    @property
    def name(self) -> str:
        return self.main.name

    @property
    def unit(self) -> Unit:
        return self.main.unit

    @property
    def bounds(self) -> tuple[int, ...]:
        return self.main.nest.bounds

    @property
    def reduced(self) -> frozenset[int]:
        return self.main.nest.reduced

    @property
    def limits(self) -> Limits:
        return self.main.limits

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

    @property
    def weighs_terms(self) -> bool:
        """Whether the lanes reduce with a constant for each term, as with the scales of blocks."""
        constants = (use.access for use in self.reads if use.buffer.is_constant)
        weighs = any(access.strides[loop] for access in constants for loop in self.reduced)
        return self.unit == Unit.VECTOR and weighs

    def label(self, use: Use) -> Label:
        part = self.parts[use.part]
        number = use.number - part.ins if use.role == "init" else use.number
        return part.name, f"{use.role}{number}"

    @cached_property
    def best_jobs(self) -> dict[object, tuple[Any, float]]:
        """The cache of `tile_work.best_job`, since many tilings come to the same tile."""
        return {}

    @cached_property
    def partials(self) -> tuple[Buffer, ...]:
        """Placeholders for where a tiled reduction keeps its sums. `Layout` gives them a place."""
        kernel = self.main.nest.kernel
        return tuple(Buffer(kernel.nodes[result].type, 0) for result in kernel.results)

    @cached_property
    def variants(self) -> dict[tuple[bool, bool], "Task"]:
        """What a tile of a reduction does, by whether it is (the first, the last).

        All but the first resume from `partials`. All but the last write there, with no epilogue.
        """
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
