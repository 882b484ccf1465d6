"""soc/soc.json: all that later compiles and the host know of a system."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from npu_compile.hardware.silicon.clock import Clock
from npu_compile.soc.board import Board
from npu_compile.soc.parts import Use, find_part
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError, Location, in_units
from npu_compile.support.files import read_text
from npu_compile.target.existing import ExistingNpu

FOLDER = "soc"
RECORD = "soc.json"
BITSTREAM = "soc.bit"

# Firmware has its stack in the first 64 KiB of main memory. Only the top of that is in block RAM.
RAM_BASE = memory_map.MAIN_MEMORY + 48 * 1024

_REMAKE = "restore the folder from a copy, or compile with --board again"


class Built(BaseModel):
    """The `board` of report.json. Vivado's figures are not ours to know."""

    name: str
    part: str
    clock_mhz: float
    fastest_mhz: float | None = None  # This is the router's limit.
    holds: Use
    estimated: Use
    used: Use | None = None
    timing: Clock | None = None  # It has the path that sets `fastest_mhz`.
    ram_bytes: int
    sdram_bytes: int
    estimated_microseconds: float | None = None  # One call takes so long, by the fast model.


class System(BaseModel):
    format: Literal[1] = 1
    id: int
    npu_id: int
    board: Board
    files: list[str]  # The RTL in soc/rtl/ is in compile order, without the top level.
    built: Built

    def rtl(self, npu: ExistingNpu, output: Path) -> list[Path]:
        return [*npu.rtl, *(output / FOLDER / "rtl" / name for name in self.files)]

    def check_room(self, end: int) -> None:
        """Refuses a program whose last byte lies just below the address `end`."""
        built, start = self.built, memory_map.BOOT_ADDRESS
        room = max(RAM_BASE + built.ram_bytes, memory_map.MAIN_MEMORY + built.sdram_bytes) - start
        if end - start > room:
            more = "lower scratchpad.kib, which shares its block RAM, or use a board with SDRAM"
            raise CompileError(
                f"the program needs {in_units(end - start)} of main memory,"
                f" but the board {built.name} has room for {in_units(room)}",
                remedy="use smaller tensors" if built.sdram_bytes else more,
            )


def find_system(output: Path) -> Path | None:
    """An output folder's soc/, if it has one."""
    return output / FOLDER if (output / FOLDER / RECORD).is_file() else None


def load_system(folder: Path, npu_id: int) -> System:
    where = Location(str(folder / RECORD))
    try:
        system = System.model_validate_json(read_text(folder / RECORD))
    except ValidationError:
        system = None
    if system is None or not find_part(system.board.part):
        message = "this file is damaged, or from a later version of npu-compile"
        raise CompileError(message, where, _REMAKE)
    if system.npu_id != npu_id:
        raise CompileError("this system was made for another NPU than hw/ holds", where, _REMAKE)
    for name in system.files:
        if not (folder / "rtl" / name).is_file():
            raise CompileError(f"the system's rtl/{name} is missing", where, _REMAKE)
    return system


def save_system(folder: Path, system: System) -> None:
    (folder / RECORD).write_text(system.model_dump_json(indent=2) + "\n", "utf-8")
