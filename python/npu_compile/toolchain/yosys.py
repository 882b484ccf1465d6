"""Measures a module's area and logic depth with Yosys."""

import re
from dataclasses import dataclass
from pathlib import Path

from npu_compile.errors import CompileError
from npu_compile.toolchain import process
from npu_compile.toolchain.tools import Tool

YOSYS = Tool(
    "yosys", ("yosys",), "install Yosys 0.69 or later, from conda-forge say", (0, 69), "-V"
)

# ABC's default script can take many minutes over a few multipliers; this one takes seconds.
RECIPE = (
    "read_slang -F files.f --top {top}; synth -flatten -noabc -noshare -top {top}; check -assert; "
    "abc -g cmos2 -script +strash;dc2;map,-a; opt_clean; stat -tech cmos; ltp -noff"
)


@dataclass(frozen=True)
class Synthesis:
    transistors: int  # of NAND, NOR and NOT gates; Yosys does not count flip-flops with an enable
    depth: int  # gates on the longest path, after mapping for area alone


def synthesise(folder: Path, top: str) -> Synthesis:
    """`folder` holds `files.f`, the list of the design's files."""
    script = RECIPE.format(top=top)
    log = process.run([YOSYS.find().path, "-p", script], cwd=folder).stdout
    areas = re.findall(r"Estimated number of transistors:\s+(\d+)", log)
    depths = re.findall(r"Longest topological path .*\(length=(-?\d+)\)", log)
    if not areas or not depths:
        raise CompileError(f"Yosys gave no figures for {top}")
    return Synthesis(int(areas[-1]), max(int(depths[-1]), 0))
