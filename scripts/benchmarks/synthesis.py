"""Synthesises a whole combinational design in one piece."""

import re
from dataclasses import dataclass
from pathlib import Path

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import process
from npu_compile.toolchain.technologies import OPTIMISE
from npu_compile.toolchain.yosys import YOSYS

RECIPE = (
    "read_slang -F files.f --top {top}; synth -flatten -noabc -noshare -top {top}; check -assert; "
    f"abc -g cmos2 -script {OPTIMISE}; opt_clean; stat -tech cmos; ltp -noff"
)


@dataclass(frozen=True)
class Synthesis:
    transistors: int  # of NAND, NOR and NOT gates; Yosys does not count flip-flops with an enable
    depth: int  # gates on the longest path, after mapping for area alone


def synthesise(folder: Path, top: str) -> Synthesis:
    """`folder` holds `files.f`, the list of its files."""
    script = RECIPE.format(top=top)
    log = process.run([YOSYS.find().path, "-p", script], cwd=folder).stdout
    areas = re.findall(r"Estimated number of transistors:\s+(\d+)", log)
    depths = re.findall(r"Longest topological path .*\(length=(-?\d+)\)", log)
    if not areas or not depths:
        raise CompileError(f"Yosys gave no figures for {top}")
    return Synthesis(int(areas[-1]), max(int(depths[-1]), 0))
