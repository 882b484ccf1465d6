"""`report.json`."""

from typing import Literal

from pydantic import BaseModel


class Operation(BaseModel):
    name: str
    location: str
    unit: Literal["vector", "matrix", "dma", "core"]
    reason: str
    fused: list[str] = []  # the operations whose bodies it computes too
    layer: str  # the model's name for the layer that it belongs to; else its own name
    work: int | None = None  # its iterations in the source: a contraction's useful MACs
    takes_handover: bool = False  # its operand comes straight from the matrix engine


class Proof(BaseModel):
    kernel: str
    status: Literal["proved", "not proved"]


class Estimate(BaseModel):
    """What the compiler expects of a run. None of it is measured."""

    cycles: int | None  # None where the core computes too
    iterations: dict[str, int]  # by operation, on an engine
    dma_bytes: dict[str, int]  # by operation
    queues: dict[
        str, list[tuple[str, int]]
    ]  # each unit's jobs in order: an operation, so many times


class Report(BaseModel):
    format: Literal[1] = 1
    target: Literal["npu", "cpu"] = "npu"
    ops: list[Operation] = []
    tools: dict[str, str] = {}
    proofs: list[Proof] = []
    estimate: Estimate | None = None
