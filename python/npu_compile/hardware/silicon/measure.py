"""What `--timing` finds out about the NPU in a folder."""

from dataclasses import dataclass
from pathlib import Path

from npu_compile.hardware.area.model import Area, scratchpad
from npu_compile.hardware.silicon.chip import Chip, design_of
from npu_compile.hardware.silicon.clock import Clock, time
from npu_compile.hardware.silicon.energy import EnergyModel
from npu_compile.hardware.silicon.prices import energy_model
from npu_compile.target.existing import load_npu
from npu_compile.toolchain.flat import STA
from npu_compile.toolchain.technologies import Liberty
from npu_compile.toolchain.yosys import YOSYS


@dataclass(frozen=True)
class Silicon:
    clock: Clock
    area: Area
    energy: EnergyModel


def check_tools(liberty: Liberty) -> None:
    """Fails at once where `measure` would fail after minutes."""
    if not any(cell.clock for cell in liberty.library.cells.values()):
        raise liberty.refusal("cannot use the Liberty file: it has no flip-flop")
    if not liberty.library.volts:
        raise liberty.refusal("cannot use the Liberty file: it has no nom_voltage")
    YOSYS.find()
    STA.find()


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
    return Silicon(clock, area, _energy(chip, hw))


def energy_in_open_library(hw: Path) -> EnergyModel:
    return _energy(Chip(design_of(hw), Liberty.open_library()), hw)


def _energy(chip: Chip, hw: Path) -> EnergyModel:
    memory = load_npu(hw).description.scratchpad
    return energy_model(chip, memory.banks, 8 * memory.bytes)
