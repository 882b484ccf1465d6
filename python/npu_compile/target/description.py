"""`npu.json`: all that the software side may know about the hardware."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from npu_compile.pe.datapath import Datapath
from npu_compile.target.architecture import Memory
from npu_compile.target.generations import GENERATIONS
from npu_compile.target.registers import RegisterMap
from npu_compile.target.timing import Timing


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Streamer(Record):
    """Moves one beat a cycle: `rows` rows of `columns` elements, through one port."""

    mover: int  # The runtime's calls take this number as `dm`.
    bytes: int  # Its widest element has this size.
    rows: int
    columns: int
    nibbles: bool = False  # It can read the two 4-bit halves of each byte in turn.


class Loops(Record):
    levels: int
    bound_bits: int  # A bound or a repeat is at most 2**bound_bits, and a fold one less.
    zero_trips: bool = False  # A bound may be 0, and the job then does nothing.


class VectorEngine(Record):
    kind: Literal["vector"] = "vector"
    pe_module: str
    lanes: int
    stages: int
    interleave: int  # A lane can have at most so many accumulators in flight.
    latency: int  # An accumulator can be used again after so many cycles.
    readers: tuple[Streamer, ...]  # Each of the datapath's streams has one.
    writers: tuple[Streamer, ...]  # Each of its results has one.
    datapath: Datapath

    @property
    def streamers(self) -> tuple[Streamer, ...]:
        return *self.readers, *self.writers


class Window(Record):
    """Gives each column of the matrix array its own channel of `a`, with sliding taps along K."""

    taps: int  # A step covers at most so many.
    stride: int  # Neighbouring results start at most so many taps apart.


class MatrixEngine(Record):
    """Computes `acc = reduce(acc, combine(a, b))` on an M x N x K block each cycle."""

    kind: Literal["matrix"] = "matrix"
    pe_module: str
    shape: tuple[int, int, int]
    dataflow: tuple[tuple[int, ...], ...]
    stages: int
    interleave: int
    latency: int
    a: Streamer  # Its rows lie along M, and its columns along K.
    b: Streamer  # Its rows lie along K, and its columns along N.
    initial: Streamer  # It reads the accumulators' first values, in rows along M.
    result: Streamer
    transposes: tuple[bool, bool]  # These say if `a` and `b` are read at full rate when transposed.
    handover: tuple[int, int] | None  # The vector engine takes so many rows and columns a cycle.
    reorders: bool  # It reduces a block along K first, so `reduce` must allow any order.
    # The array buffers so many blocks of initial values and of results. With 0 of the first, they
    # are added as the results drain.
    entries: tuple[int, int] | None = None
    window: Window | None = None
    combine: Datapath
    reduce: Datapath

    @property
    def streamers(self) -> tuple[Streamer, ...]:
        return self.a, self.b, self.result, self.initial


class Dma(Record):
    levels: int  # So many loops may lie around a contiguous run of bytes.
    bound_bits: int  # A level's count is at most 2**bound_bits.
    lanes: int = 0  # A shuffle reads so many elements a cycle. With 0, there are no shuffles.
    gathers: bool = False  # It can pick rows by indices that lie in the scratchpad.
    port_bits: int | None = None  # Its ports on the scratchpad are so wide, or else as the bus.


class Scratchpad(Record):
    bytes: int
    banks: int
    taps: int  # In a port with several rows, word addresses that agree modulo this conflict.
    a_taps: int  # The matrix engine's port `a` has so many taps.
    word_bytes: int


class Npu(Record):
    format: Literal[1] = 1
    generation: int = Field(default=1, ge=1, strict=True)  # A file with none is of the first.
    top_module: str
    id: int  # The hardware's id register holds this hash of the description.
    pipelined: bool = False  # The fabric has the registers that a short clock period needs.
    memory: Memory
    scratchpad: Scratchpad
    dma: Dma
    loops: Loops
    queue_depths: tuple[int, ...]  # Each `Queue` holds at most so many unfinished jobs.
    engines: tuple[Annotated[VectorEngine | MatrixEngine, Field(discriminator="kind")], ...]

    @property
    def registers(self) -> RegisterMap:
        return GENERATIONS[self.generation].registers

    @property
    def timing(self) -> Timing:
        return GENERATIONS[self.generation].timing

    @property
    def transfer_bytes(self) -> int:
        """Each direction of the DMA moves at most so many a cycle."""
        return (self.dma.port_bits or self.memory.bus_bits) // 8

    @property
    def vector(self) -> VectorEngine | None:
        for engine in self.engines:  # The planner asks often, and `isinstance` of a model is slow.
            if engine.kind == "vector":
                return engine
        return None

    @property
    def matrix(self) -> MatrixEngine | None:
        for engine in self.engines:
            if engine.kind == "matrix":
                return engine
        return None
