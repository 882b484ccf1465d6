"""Builds soc/soc.bit, with the fastest clock that the routed design meets.

The design is routed once, for the highest rate. Nothing in it depends on the rate but the PLL's
last divider, so that is set afterwards, in the routed configuration.
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from npu_compile.soc import routed, sources
from npu_compile.soc.board import Board
from npu_compile.soc.parts import TITLES, Use
from npu_compile.soc.system import BITSTREAM, Built
from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import ecp5


def build(folder: Path, rtl: Sequence[Path], board: Board, expected: Built) -> Built:
    """`rtl` has what files.f in `folder` names. Adds the tools' figures to `expected`."""
    netlist, mapped = synthesise(folder, rtl, board)
    for name, count in mapped:
        if count > (most := getattr(expected.holds, name)):
            raise CompileError(
                f"synthesis gives {count:,} {TITLES[name]}, but the {board.part} has {most:,}",
                remedy="the estimate was low: lower vector.lanes, matrix.shape or scratchpad.kib",
            )
    progress.note(f"synthesis: {mapped.luts:,} LUTs, of {expected.holds.luts:,}")

    done = ecp5.place_and_route(
        netlist, board.fpga.flags, folder / sources.PINS, expected.clock_mhz
    )
    clock = routed.clock(done.report, board.part, half_cycle_outputs=board.sdram is not None)
    fastest, path = clock.megahertz, clock.path
    divider = board.divider(fastest)
    if board.mhz(divider) < board.clock.lowest_mhz:
        raise CompileError(
            f"the routed system runs at {fastest:.1f} MHz at most, from {path[0].signal} to"
            f" {path[-1].signal}, but the board needs {board.clock.lowest_mhz}",
            remedy="lower pipeline.depth, or clock.lowest_mhz in the board's file",
        )
    configuration = with_divider(done.configuration.read_text("utf-8"), divider)
    shutil.copyfile(ecp5.pack(configuration), folder / BITSTREAM)
    sources.write_top(folder, board, divider)
    rates = {"clock_mhz": _floored(board.mhz(divider)), "fastest_mhz": _floored(fastest)}
    return expected.model_copy(update=rates | {"used": routed.use(done.report), "timing": clock})


def synthesise(folder: Path, rtl: Sequence[Path], board: Board) -> tuple[Path, Use]:
    """The top level is the one for the highest rate, whichever the folder's has by now."""
    top = {f"rtl/{sources.TOP}.v": sources.top_level(board, board.divider(board.clock.highest_mhz))}
    read = f"read_slang -F files.f --top {sources.SYSTEM}; read_verilog rtl/{sources.TOP}.v"
    netlist, size = ecp5.synthesise(folder, [folder / "files.f", *rtl], read, sources.TOP, top)
    dsps, rams = size.resources["DSPs"], size.resources["block RAMs"]
    use = Use(luts=int(size.logic), flip_flops=size.flip_flops, dsps=dsps, block_rams=rams)
    return netlist, use


def with_divider(configuration: str, divider: int) -> str:
    """The PLL holds the divider less one, and as much again for a phase of 0."""
    fields = re.compile(r"^(word: CLKOS_(?:DIV|CPHASE)) [01]{7}$", re.MULTILINE)
    changed, count = fields.subn(rf"\1 {divider - 1:07b}", configuration)
    if count != 2:
        raise CompileError(
            "nextpnr's output has no PLL whose rate can be set",
            remedy=f"install the release of {ecp5.PACKAGE} that the extra `fpga` names",
        )
    return changed


def _floored(mhz: float) -> float:
    return int(mhz * 1000 + 1e-6) / 1000
