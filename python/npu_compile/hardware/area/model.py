"""The `area` of `report.json`."""

from pydantic import BaseModel, computed_field

from npu_compile.hardware.area.blocks import Kind
from npu_compile.target.description import Npu
from npu_compile.toolchain.technologies import DepthUnit, Gates, Liberty, Measure, Technology

TRANSISTORS_PER_BIT = 6  # This is an SRAM cell, without the decoders and amplifiers around it.
NANDS_PER_BIT = 0.5  # A bit of a macro, with its share of those, is as large as so many NANDs.


class Block(BaseModel):
    name: str
    kind: Kind
    logic: float  # It includes the flip-flops, unless it is counted in LUTs.
    flip_flops: int = 0
    depth: float | None = (
        None  # This is its longest path: within one part, unless the area is flat.
    )
    resources: dict[str, int] = {}  # These are an FPGA's DSPs and block RAMs.


class Memory(BaseModel):
    name: str
    instances: int
    bits: int  # This counts all instances together.
    resources: dict[str, int] = {}
    modelled_area: float | None = None  # It is in the logic's unit. An FPGA has resources instead.
    model: str = ""


class Area(BaseModel):
    technology: str
    unit: Measure
    depth_unit: DepthUnit
    estimated: bool = False
    flat: bool = False  # It is that of the netlist that was timed, and not a sum of parts.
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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> float:
        """The logic and the modelled SRAM."""
        return round(self.logic + sum(each.modelled_area or 0 for each in self.memories), 3)


def scratchpad(npu: Npu, technology: Technology) -> Memory:
    bits = 8 * npu.scratchpad.bytes
    memory = Memory(name="scratchpad", instances=npu.scratchpad.banks, bits=bits)
    if isinstance(technology, Gates):
        memory.modelled_area = TRANSISTORS_PER_BIT * bits
        memory.model = f"{TRANSISTORS_PER_BIT} transistors a bit"
    elif isinstance(technology, Liberty):
        nand = technology.library.nand
        memory.modelled_area = round(NANDS_PER_BIT * nand.area * bits, 3)
        memory.model = f"{NANDS_PER_BIT} of a {nand.name} a bit"
    return memory
