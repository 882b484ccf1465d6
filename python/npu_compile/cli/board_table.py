"""What `--board` made, as text."""

import shlex
from pathlib import Path

from npu_compile.cli.console import aligned
from npu_compile.report.board import facts, resources
from npu_compile.report.names import printable
from npu_compile.soc.system import BITSTREAM, FOLDER, Built, load_system
from npu_compile.target.existing import load_npu


def board_table(built: Built, output: Path) -> str:
    npu = load_npu(output).description
    board, folder = load_system(output / FOLDER, npu.id).board, output / FOLDER
    rows = facts(built, npu)
    if board.fpga.family == "xc7":
        script = shlex.quote(str(folder / "build.tcl"))
        rows.append(("to build", f"vivado -mode batch -source {script}"))
    elif not built.used:
        rows.append(("to build", "compile again with --board, and without --no-bitstream"))
    if board.loader and (built.used or board.fpga.family == "xc7"):
        rows.append(("to load", f"{board.loader} {shlex.quote(str(folder / BITSTREAM))}"))
    lines = [f"{label:<11}{printable(text)}" for label, text in rows]
    return "\n".join([*lines, "", *aligned(resources(built), ["resource"])])
