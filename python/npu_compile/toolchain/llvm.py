"""Turns LLVM IR into assembly, which the output folder holds for people to read."""

from pathlib import Path

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import zig
from npu_compile.toolchain.process import run
from npu_compile.toolchain.tools import Tool

LLC = Tool("llc", ("llc-22", "llc"), "install LLVM 22", oldest=(22,))


def find_llc() -> Path | None:
    """Returns None if no llc is installed. Zig's Clang has the same back end."""
    try:
        return LLC.find().path
    except CompileError:
        if LLC.is_chosen:
            raise
        return None


def write_assembly(llc: Path | None, source: str, output: str, cwd: Path) -> None:
    if llc:
        run([llc, "-O2", "-mattr=+m,+c", "-target-abi=ilp32", source, "-o", output], cwd=cwd)
    else:
        zig.clang("-S", "-Xclang", "-disable-llvm-passes", source, "-o", output, cwd=cwd)
