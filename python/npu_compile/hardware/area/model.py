"""The `area` of `report.json`."""

from typing import Literal

from pydantic import BaseModel, computed_field

from npu_compile.target.description import Npu
from npu_compile.toolchain.technologies import DepthUnit, Measure

Kind = Literal["engine", "streamer", "interconnect", "dma", "queue", "control"]


class Block(BaseModel):
    name: str
    kind: Kind
    logic: float  # It includes the flip-flops, unless it is counted in LUTs.
    flip_flops: int = 0
    depth: float | None = None  # This is the longest path within any one of its modules.
    resources: dict[str, int] = {}  # These are an FPGA's DSPs and block RAMs.


class Memory(BaseModel):
    name: str
    instances: int
    bits: int  # This counts all instances together.
    resources: dict[str, int] = {}


class Area(BaseModel):
    technology: str
    unit: Measure
    depth_unit: DepthUnit
    estimated: bool = False
    blocks: list[Block]
    memories: list[Memory]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def logic(self) -> float:
        return round(sum(block.logic for block in self.blocks), 3)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def overhead(self) -> float:
        """The share of the logic that is not in the arrays of PEs."""
        rest = sum(block.logic for block in self.blocks if block.kind != "engine")
        return round(rest / self.logic, 4)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def depth(self) -> float | None:
        return max((each.depth for each in self.blocks if each.depth is not None), default=None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def memory_bits(self) -> int:
        return sum(memory.bits for memory in self.memories)


def scratchpad(npu: Npu) -> Memory:
    return Memory(name="scratchpad", instances=npu.scratchpad.banks, bits=8 * npu.scratchpad.bytes)
