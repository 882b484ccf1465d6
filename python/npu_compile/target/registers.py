"""What a register map is. Each generation of the hardware has one, in `generations/`."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

ID = 0  # Every generation has its id at this offset, so that any firmware can tell a wrong NPU.


class Queue(IntEnum):
    """The job queues, as the registers number them."""

    DMA_IN = 0
    DMA_OUT = 1
    VECTOR = 2
    MATRIX = 3


@dataclass(frozen=True)
class Register:
    """A 32-bit register, or `count` of them in a row."""

    name: str
    offset: int
    meaning: str
    count: int = 1


@dataclass(frozen=True)
class Block:
    """Registers at `base`. With a `stride`, there is one copy for each engine or mover."""

    name: str
    base: int
    stride: int
    registers: tuple[Register, ...]

    def offset(self, name: str) -> int:
        return self.base + next(r.offset for r in self.registers if r.name == name)


# A cycle in which a queue has a job counts as the first of these that holds.
ACTIVITIES = {
    "busy": "it moved data",
    "flag": "its oldest job waited for a flag",
    "conflict": "it lost a scratchpad bank",
    "blocked": "its results had nowhere to go",
    "starved": "its operands had not arrived",
}
COUNTER_NAMES = (
    "jobs",
    "dma_bytes",
    *(f"{queue.name.lower()}_{activity}" for queue in Queue for activity in ACTIVITIES),
)


@dataclass(frozen=True, kw_only=True)
class RegisterMap:
    control: Block
    dma: Block
    engine: Block
    stream: Block
    settings: Block
    faults: Mapping[str, str]  # These are the bits of the fault register, lowest first.
    interrupts: Mapping[str, str]  # These are the bits of the interrupt's registers.
    shape_fields: Mapping[str, int]  # These are the widths in an engine's shape register.
    all_movers: int  # A write to this mover reaches every streamer, so no streamer has it.
    no_level: int  # A shape field holds this where no loop is spread along its axis.
    dma_levels: int
    nibbles: int = 0  # If not 0, this size of an element selects the 4-bit halves of bytes.

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.control, self.dma, self.engine, self.stream, self.settings

    @property
    def readings(self) -> dict[str, int]:
        """The offsets of the counters and the fault register. Reading them has no effect."""
        first = self.control.offset("counter")
        counters = {name: first + 4 * i for i, name in enumerate(COUNTER_NAMES)}
        return counters | {"fault": self.control.offset("fault")}

    def describe_faults(self, register: int) -> list[str]:
        return [meaning for bit, meaning in enumerate(self.faults.values()) if register >> bit & 1]
