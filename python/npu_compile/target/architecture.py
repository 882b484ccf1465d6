"""The choices that a user makes about the hardware. A description says what a key accepts."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from npu_compile.support import limits, memory_map

Target = Literal["npu", "cpu", "snitch"]
Extensions = Literal["none", "ssr", "frep"]  # Each of Snitch's includes those before it.


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


def _whole(default: int | None, least: int, most: int) -> Any:
    return Field(default, ge=least, le=most, description=f"a whole number from {least} to {most}")


class Pipeline(Section):
    depth: int = _whole(48, 1, 1_000_000)
    technology: Literal["asic", "fpga"] = "asic"


class Vector(Section):
    lanes: int = _whole(4, 1, limits.LANES.most)
    stages: int | None = _whole(None, 0, 256)
    constants: Literal["auto", "registers"] = "auto"
    slack: int = _whole(3, 0, 10_000)


class Matrix(Section):
    shape: str | None = Field(
        default=None,
        pattern=r"^[1-9][0-9]{0,17}(x[1-9][0-9]{0,17}){2}$",
        description='three positive sizes as MxNxK, such as "8x8x8"',
    )
    stages: int | None = _whole(None, 0, 64)
    window: int | None = _whole(None, 0, limits.ARRAY_SIDE.most)
    dataflow: str | list[list[int]] = Field(
        default="broadcast",
        description="the name of a dataflow, or a space-time matrix as a list of rows of integers",
    )


class Scratchpad(Section):
    kib: int = _whole(128, 1, limits.SCRATCHPAD_KIB.most)
    banks: Literal[2, 4, 8, 16, 32, 64, 128, 256, 512, 1024] | None = None
    taps: Literal[16, 32, 64, 128, 256, 512, 1024] | None = None


class Loops(Section):
    # Handwritten firmware may count on the most of both, so only the user lowers them.
    levels: int = _whole(7, 4, 7)
    bound_bits: int = _whole(16, 10, 16)
    zero_trips: bool | None = Field(default=None, description="true or false")


class Dma(Section):
    shuffles: Literal["auto", "on", "off"] = "auto"
    gathers: Literal["auto", "on", "off"] = "auto"
    port_bits: Literal[128, 256, 512, 1024] | None = None


class Memory(Section):
    bus_bits: Literal[32, 64, 128, 256, 512, 1024] = 512
    latency: int = _whole(20, 1, 10_000)
    mib: int = _whole(64, 1, limits.MEMORY_MIB.most)
    npu_base: int = Field(
        default=memory_map.DEFAULT_NPU_BASE,
        gt=0,  # At 0, the scratchpad would start at the null pointer.
        lt=1 << 32,
        multiple_of=memory_map.WINDOW_BYTES,
        description=f"a 32-bit address above 0 that is a multiple of {memory_map.WINDOW_BYTES:#x}",
    )
    fences: bool = Field(default=False, description="true or false")

    @property
    def registers_base(self) -> int:
        return self.npu_base + memory_map.REGISTERS_OFFSET


class Architecture(Section):
    name: str = Field(
        default="npu",
        pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$",
        description="a letter and then at most 63 letters, digits and underscores",
    )
    pipeline: Pipeline = Pipeline()
    vector: Vector = Vector()
    matrix: Matrix = Matrix()
    scratchpad: Scratchpad = Scratchpad()
    loops: Loops = Loops()
    dma: Dma = Dma()
    memory: Memory = Memory()
