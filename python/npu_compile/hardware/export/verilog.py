"""Exports a CIRCT design as SystemVerilog, with one file for each module."""

import io
import tempfile
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

from npu_compile.hardware.circt import WHEEL, ir, library, passmanager
from npu_compile.hardware.export.names import name_signals
from npu_compile.hardware.export.tokens import tokens
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import tools
from npu_compile.toolchain.firtool import export_with

LOWERING = "lower-seq-to-sv,hw.module(hw-cleanup,prettify-verilog)"


def export(top: ir.Module, firtool: Path | None = None) -> dict[str, str]:
    """The files' names and texts, in the order in which their modules were built."""
    top.operation.verify()
    name_signals(top)
    names = [f"{op.name.value}.sv" for op in top.body if op.operation.name == "hw.module"]
    texts = _export_with(firtool, top) if firtool else _export_in_process(top)
    if missing := [name for name in names if name not in texts]:
        raise CompileError(f"{firtool or 'CIRCT'} did not write {missing[0]}")
    return {name: texts[name] for name in names}


def _export_with(firtool: Path, top: ir.Module) -> dict[str, str]:
    with tempfile.TemporaryDirectory(prefix="npu-export-") as folder:
        export_with(firtool, str(top), LOWERING, Path(folder))
        return {path.name: path.read_text(encoding="utf-8") for path in Path(folder).glob("*.sv")}


def _export_in_process(top: ir.Module) -> dict[str, str]:
    """CIRCT could split the files itself, but it ends the process if it cannot write one."""
    tools.record("circt", f"{WHEEL} {version(WHEEL)}")
    copy = ir.Module.parse(str(top))  # Exporting rewrites the design.
    passmanager.PassManager.parse(f"builtin.module({LOWERING})").run(copy.operation)
    library.export_verilog(copy, text := io.StringIO())
    source, files = text.getvalue().encode(), {}
    for (offset, token), (next_offset, next_token) in pairwise(tokens(source)):
        if token == "module":
            start, name = offset, next_token
        elif next_token == "endmodule":
            files[f"{name}.sv"] = f"{source[start:next_offset].decode()}endmodule\n"
    return files
