"""The part of a compile that concerns a board."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torch_mlir import ir

from npu_compile.driver.request import Request
from npu_compile.hardware.generate import outline
from npu_compile.report.model import Prediction
from npu_compile.simulation.model.machine import ModelledMachine
from npu_compile.simulation.platform import Conditions
from npu_compile.simulation.program import load_program
from npu_compile.soc import bitstream, fit, sources
from npu_compile.soc.board import Board, load_board
from npu_compile.soc.system import FOLDER, Built, System, find_system, load_system, save_system
from npu_compile.support import memory_map, progress
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Architecture
from npu_compile.target.existing import ExistingNpu, load_npu
from npu_compile.toolchain import ecp5, elf
from npu_compile.toolchain.technologies import Fpga


@dataclass(frozen=True)
class OnBoard:
    name: str
    board: Board
    made: tuple[Path, System] | None = None  # This system exists, and is only copied.

    @staticmethod
    def of(request: Request, existing: ExistingNpu | None) -> "OnBoard | None":
        """The board that --board names, or else the one that comes with --npu."""
        board = load_board(file) if (file := request.board) else None
        builds = board and request.bitstream and board.fpga.family == "ecp5"
        if board and isinstance(request.timing, Fpga) and not builds:
            raise CompileError(
                "a board is timed as its bitstream is built, which we can do for an ECP5 only",
                remedy="leave out --timing, or give it a library with --liberty",
            )
        if builds and not existing:
            ecp5.check_tools()
        if existing and request.npu and (folder := find_system(request.npu)):
            system = load_system(folder, existing.description.id)
            if board in (None, system.board):
                return OnBoard(system.built.name, system.board, (folder, system))
        if not (file and board):
            return None
        if existing:
            npu = existing.description
            fit.check_platform(npu.top_module.removesuffix("_top"), npu.memory)
            fit.check_fits(npu, board, fpga=True)
        return OnBoard(file.stem, board)

    def fill(self, asked: Architecture, pes: ir.Module, race: fit.Race | None) -> Architecture:
        """Chooses the open sizes."""
        return fit.choose(asked, self.board, lambda each: outline(pes, each)[0], race)

    def finish(self, output: Path, request: Request, expected: Prediction | None) -> Built:
        """Adds soc/ to an output folder that has hw/, and perhaps sw/."""
        folder, npu = output / FOLDER, load_npu(output)
        place = request.board and request.bitstream
        fpga = bool(request.npu) or request.architecture.pipeline.technology == "fpga"
        system = self.made[1] if self.made else self._write(folder, npu, fpga)
        for executable in output.glob("sw/*.elf"):
            system.check_room(elf.symbols(executable)["__bss_end"] or memory_map.BOOT_ADDRESS)
        if self.made:
            shutil.copytree(self.made[0], folder, copy_function=shutil.copyfile, ignore=_STRAYS)
        if place and self.board.fpga.family == "ecp5" and system.built.used is None:
            ecp5.check_tools()
            system.built = bitstream.build(
                folder, system.rtl(npu, output), self.board, system.built
            )
        save_system(folder, system)
        cycles = modelled_cycles(output, expected) if expected else 0
        microseconds = round(cycles / system.built.clock_mhz, 1) if cycles else None
        return system.built.model_copy(update={"estimated_microseconds": microseconds})

    def _write(self, folder: Path, npu: ExistingNpu, fpga: bool) -> System:
        board, ram_bytes = self.board, fit.ram_bytes(npu.description, self.board)
        system_id, files = sources.write_sources(folder, npu, board, ram_bytes)
        expected = Built(
            name=self.name,
            part=board.part,
            clock_mhz=round(board.mhz(board.divider(board.clock.highest_mhz)), 3),
            holds=board.fpga.holds,
            estimated=fit.expected_use(npu.description, board, fpga),
            ram_bytes=ram_bytes,
            sdram_bytes=board.sdram.mib << 20 if board.sdram else 0,
        )
        return System(
            id=system_id, npu_id=npu.description.id, board=board, files=files, built=expected
        )


def modelled_cycles(output: Path, expected: Prediction) -> int:
    """A board's NPU has few banks, and the planner's estimate does not see their conflicts."""
    if not expected.cycles:
        return 0
    program = load_program(output)
    with suppress(CompileError), progress.step("modelling a call"):  # It may refuse zeros.
        machine = ModelledMachine(program.executable(output), output / "hw", program.memory)
        return machine.simulate({}, {}, Conditions(max_cycles=10 * expected.cycles)).cycles
    return expected.cycles


_STRAYS = shutil.ignore_patterns("vivado*", ".*", "*.config")  # Users' own tools leave these.
