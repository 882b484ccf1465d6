"""The contents of `report.json`."""

from typing import Literal

from pydantic import BaseModel

from npu_compile.hardware.area.model import Area
from npu_compile.hardware.silicon.clock import Clock
from npu_compile.hardware.splitting import Splitting
from npu_compile.importers.accuracy import Quantisation
from npu_compile.npu.occupancy import Occupancy
from npu_compile.soc.system import Built
from npu_compile.support.units import Unit
from npu_compile.target.architecture import Target


class Setting(BaseModel):
    """How an engine's PE is switched for an operation."""

    switches: list[int]  # Each is a 32-bit word.
    results: dict[int, int]  # So many bits of each output port are stored.


class ReportedOp(BaseModel):
    name: str
    location: str
    unit: Unit
    reason: str
    fused: list[str] = []  # It computes these operations' bodies too.
    layer: str  # This is the model's name for its layer, or else its own name.
    work: int | None = None  # This counts its iterations in the source, such as useful MACs.
    takes_handover: bool = False  # Its operand comes straight from the matrix engine.
    setting: Setting | None = None


class Proof(BaseModel):
    kernel: str
    status: Literal["proved", "not proved"]
    reason: str = ""  # This says why it is not proved.


class PredictedLayer(BaseModel):
    name: str
    units: list[Unit]
    cycles: int  # It makes the run so much longer. Those of all layers add up to the run's.
    core_cycles: int  # The core computes in so many of them.


class Prediction(BaseModel):
    """What the compiler expects of a run. None of it is measured."""

    cycles: int | None  # Only an older compiler leaves it out, where the core computes too.
    core_cycles: int = 0  # The core computes in so many of them, while the NPU is idle.
    guessed: bool = False  # The data steer loops or branches, and each of those counts once.
    at_most: bool = False  # Sizes that the data decide count as their maxima.
    layers: list[PredictedLayer] = []
    iterations: dict[str, int]  # Each operation does so many on an engine.
    dma_bytes: dict[str, int]  # Each operation moves so many.
    # Each queue's jobs are (operation, count), in order. It is empty if the data decide the jobs.
    queues: dict[str, list[tuple[str, int]]]
    # If one size decides which jobs run, each pair of `queues` runs from this size on, or always.
    from_size: dict[str, list[int | None]] = {}
    sized: list[str] = []  # The data decide the sizes of these operations.


class EntryReport(BaseModel):
    """What belongs to one entry point."""

    ops: list[ReportedOp] = []
    scratchpad: Occupancy | None = None
    estimate: Prediction | None = None


class Report(EntryReport):
    """With several entry points, the fields that it inherits are those of the first."""

    format: Literal[1] = 1
    target: Target = "npu"
    source: str | None = None
    entries: dict[str, EntryReport] = {}  # It is empty unless there are several.
    tools: dict[str, str] = {}
    proofs: list[Proof] = []
    splits: list[Splitting] = []  # Each program whose bodies were cut by cost has one.
    quantisation: Quantisation | None = None  # Only --quantize gives it.
    area: Area | None = None
    timing: Clock | None = None
    board: Built | None = None

    def of(self, entry: str | None) -> "Report":
        """The report as if that entry point were the first."""
        return self.model_copy(update=dict(self.entries[entry])) if entry in self.entries else self
