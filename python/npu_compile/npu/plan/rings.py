"""The places in the scratchpad through which tiles pass, and the streams on them."""

from dataclasses import dataclass
from typing import Any, Literal

from npu_compile.nest.access import Access
from npu_compile.npu.plan.lines import Line
from npu_compile.npu.plan.tasks import Buffer, Label
from npu_compile.npu.plan.tile_box import TileBox
from npu_compile.npu.plan.tiling import Buffering

# The DMA loads the tiles of an "in" ring, stores those of an "out", and leaves a "local" alone.
RingRole = Literal["in", "out", "local"]


@dataclass(frozen=True, eq=False)
class TileRing:
    """Slots in the scratchpad that the tiles of an operand take in turn."""

    label: Label
    role: RingRole
    buffer: Buffer
    task: int
    box: TileBox
    origin: Access  # This maps a tile's start to an element of the buffer.
    layout: Access  # This maps a position in the box to an element of a slot.
    size: int  # A slot has this many elements.
    level: int  # This many tile loops surround its transfer.
    counted: tuple[int, ...]  # Each step of these tile loops moves on to the next slot.
    slots: int
    buffering: Buffering
    known: dict[object, Any]  # Rings that have the same slots share this cache.
    line: Line | None = None  # With one, each slot is a line buffer.

    @property
    def depth(self) -> int:
        """So many of its tiles can be on their way at once."""
        return self.line.depth * self.slots if self.line else self.buffering.buffers or 1

    @property
    def held(self) -> int:
        return self.slots * (self.line.tiles if self.line else 1)

    @property
    def bytes(self) -> int:
        return self.slots * self.size * self.buffer.item

    def stream(self, which: int = 0) -> "Stream":
        """One of the accesses that share the box. It starts at the same place in every slot."""
        if which not in self.known:
            access = self.box.access(which, self.layout)
            start = Access.fixed(access.offset, len(self.origin.strides))
            self.known[which] = start, access.strides
        return Stream(self, *self.known[which])


@dataclass(frozen=True)
class Stream:
    """The addresses of a use: in a buffer that is used where it lies, or in a ring's slot."""

    where: Buffer | TileRing
    origin: Access  # This maps a tile's start to the stream's first element.
    strides: tuple[int, ...]  # There is one for each loop of the task.
