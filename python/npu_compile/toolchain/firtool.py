"""Exports SystemVerilog with the user's own `firtool` or `circt-opt`."""

import shutil
from pathlib import Path

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import process, tools


def export_with(program: Path, design: str, lowering: str, folder: Path) -> None:
    """Writes each module to a file in `folder`. Only `circt-opt` needs to be given `lowering`."""
    found = shutil.which(program.absolute()) or shutil.which(program)
    if found is None:
        raise CompileError(
            f"cannot run {program}", remedy="give --firtool the path of a firtool or a circt-opt"
        )
    executable = Path(found).absolute()
    banner = process.run([executable, "--version"]).stdout
    version = next((line for line in banner.splitlines() if "CIRCT" in line), "unknown")
    if "circt-opt" in executable.name:
        pipeline = f"builtin.module({lowering},export-split-verilog{{dir-name=.}})"
        name, flags = "circt-opt", [f"--pass-pipeline={pipeline}", "-o", "lowered.mlir"]
    else:
        name, flags = "firtool", ["--format=mlir", "--split-verilog", "-o", "."]
    tools.record(name, version.removeprefix("CIRCT").strip())
    (folder / "design.mlir").write_text(design, encoding="utf-8")
    process.run([executable, "design.mlir", *flags], cwd=folder)
