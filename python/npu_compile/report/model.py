"""`report.json`."""

from typing import Literal

from pydantic import BaseModel

from npu_compile.hardware.area.model import Area
from npu_compile.npu.occupancy import Occupancy
from npu_compile.support.units import Unit
from npu_compile.target.architecture import Target


class Setting(BaseModel):
    """How an engine's PE is switched for an operation."""

    switches: list[int]  # 32-bit words
    results: dict[int, int]  # the bits that are stored of each output port


class ReportedOp(BaseModel):
    name: str
    location: str
    unit: Unit
    reason: str
    fused: list[str] = []  # the operations whose bodies it computes too
    layer: str  # the model's name for the layer that it belongs to; else its own name
    work: int | None = None  # its iterations in the source: a contraction's useful MACs
    takes_handover: bool = False  # its operand comes straight from the matrix engine
    setting: Setting | None = None


class Proof(BaseModel):
    kernel: str
    status: Literal["proved", "not proved"]
    reason: str = ""  # why not


class Prediction(BaseModel):
    """What the compiler expects of a run. None of it is measured."""

    cycles: int | None  # None where the core computes too
    iterations: dict[str, int]  # by operation, on an engine
    dma_bytes: dict[str, int]  # by operation
    queues: dict[str, list[tuple[str, int]]]  # each queue's jobs, as (operation, count) in order


class Report(BaseModel):
    format: Literal[1] = 1
    target: Target = "npu"
    source: str | None = None
    ops: list[ReportedOp] = []
    scratchpad: Occupancy | None = None
    tools: dict[str, str] = {}
    proofs: list[Proof] = []
    estimate: Prediction | None = None
    area: Area | None = None
