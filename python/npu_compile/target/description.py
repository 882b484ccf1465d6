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

    mover: int  # the `dm` of the runtime's calls
    bytes: int  # the size of its widest element
    rows: int
    columns: int


class Loops(Record):
    levels: int
    bound_bits: int  # a bound or a repeat is at most 2**bound_bits elements; a fold, one fewer


class VectorEngine(Record):
    kind: Literal["vector"] = "vector"
    pe_module: str
    lanes: int
    stages: int
    interleave: int  # the most accumulators that a lane can have in flight
    latency: int  # cycles until an accumulator can be used again
    readers: tuple[Streamer, ...]  # one for each of the datapath's streams
    writers: tuple[Streamer, ...]  # one for each of its results
    datapath: Datapath

    @property
    def streamers(self) -> tuple[Streamer, ...]:
        return *self.readers, *self.writers


class MatrixEngine(Record):
    """Computes `acc = reduce(acc, combine(a, b))` on an M x N x K block each cycle."""

    kind: Literal["matrix"] = "matrix"
    pe_module: str
    shape: tuple[int, int, int]
    dataflow: tuple[tuple[int, ...], ...]
    stages: int
    interleave: int
    latency: int
    a: Streamer  # rows along M, columns along K
    b: Streamer  # rows along K, columns along N
    initial: Streamer  # the accumulators' first values; rows along M, columns along N
    result: Streamer
    transposes: tuple[bool, bool]  # whether `a` and `b` are read at full rate when transposed
    handover: tuple[int, int] | None  # rows and columns that the vector engine takes each cycle
    reorders: bool  # It reduces a block along K first, so `reduce` must allow any order
    combine: Datapath
    reduce: Datapath

    @property
    def streamers(self) -> tuple[Streamer, ...]:
        return self.a, self.b, self.result, self.initial


class Dma(Record):
    levels: int  # loops around a contiguous run of bytes
    bound_bits: int  # a level's count is at most 2**bound_bits


class Scratchpad(Record):
    bytes: int
    banks: int
    taps: int  # In a port with several rows, word addresses that agree modulo this conflict.
    a_taps: int  # the taps of the matrix engine's port `a`
    word_bytes: int


class Npu(Record):
    format: Literal[1] = 1
    generation: int = Field(default=1, ge=1, strict=True)  # A file with none is of the first.
    top_module: str
    id: int  # The hardware's id register holds this hash of the description.
    memory: Memory
    scratchpad: Scratchpad
    dma: Dma
    loops: Loops
    queue_depths: tuple[int, ...]  # the most unfinished jobs that each `Queue` holds
    engines: tuple[Annotated[VectorEngine | MatrixEngine, Field(discriminator="kind")], ...]

    @property
    def registers(self) -> RegisterMap:
        return GENERATIONS[self.generation].registers

    @property
    def timing(self) -> Timing:
        return GENERATIONS[self.generation].timing

    @property
    def vector(self) -> VectorEngine | None:
        return next((e for e in self.engines if isinstance(e, VectorEngine)), None)

    @property
    def matrix(self) -> MatrixEngine | None:
        return next((e for e in self.engines if isinstance(e, MatrixEngine)), None)
