"""The choices that a user makes about the hardware."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Pipeline(Section):
    depth: int = Field(48, ge=1)


class Vector(Section):
    lanes: int = Field(4, ge=1, le=256)
    stages: int | None = Field(None, ge=0, le=256)
    constants: Literal["auto", "registers"] = "auto"


class Matrix(Section):
    shape: str | None = Field(None, pattern=r"^[1-9]\d*x[1-9]\d*x[1-9]\d*$")
    stages: int | None = Field(None, ge=0, le=64)
    dataflow: str | list[list[int]] = "broadcast"


class Scratchpad(Section):
    kib: int = Field(128, ge=1, le=16384)


class Memory(Section):
    bus_bits: Literal[32, 64, 128, 256, 512, 1024] = 512
    latency: int = Field(20, ge=1, le=10_000)
    mib: int = Field(64, ge=1, le=1024)


class Architecture(Section):
    name: str = Field("npu", pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    pipeline: Pipeline = Pipeline()
    vector: Vector = Vector()
    matrix: Matrix = Matrix()
    scratchpad: Scratchpad = Scratchpad()
    memory: Memory = Memory()
