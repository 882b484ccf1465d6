"""What `--timing` finds out about the NPU in a folder."""

from dataclasses import dataclass
from pathlib import Path

from npu_compile.hardware.area.model import Area, scratchpad
from npu_compile.hardware.silicon.chip import Chip, design_of
from npu_compile.hardware.silicon.clock import Clock, time
from npu_compile.target.existing import load_npu
from npu_compile.toolchain.flat import STA
from npu_compile.toolchain.technologies import Liberty
from npu_compile.toolchain.yosys import YOSYS


@dataclass(frozen=True)
class Silicon:
    chip: Chip
    clock: Clock
    area: Area


def check_tools(liberty: Liberty) -> None:
    """Fails at once where `measure` would fail after minutes."""
    YOSYS.find()
    STA.find()
    if not any(cell.clock for cell in liberty.library.cells.values()):
        raise liberty.refusal("cannot use the Liberty file: it has no flip-flop")


def measure(hw: Path, liberty: Liberty) -> Silicon:
    chip = Chip(design_of(hw), liberty)
    clock, blocks = time(chip)
    area = Area(
        technology=liberty.name,
        unit=liberty.unit,
        depth_unit=liberty.depth_unit,
        flat=True,
        blocks=blocks,
        memories=[scratchpad(load_npu(hw).description, liberty)],
    )
    return Silicon(chip, clock, area)
