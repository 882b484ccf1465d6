"""From a CIRCT design to SystemVerilog, one file a module."""

import tempfile
from importlib.metadata import version
from pathlib import Path

from npu_compile.errors import CompileError
from npu_compile.hardware.circt import WHEEL, ir, library, passmanager
from npu_compile.hardware.names import name_signals
from npu_compile.toolchain import tools
from npu_compile.toolchain.firtool import export_with

LOWERING = "lower-seq-to-sv,hw.module(hw-cleanup,prettify-verilog)"


def export(top: ir.Module, firtool: Path | None = None) -> dict[str, str]:
    """The files' names and texts, in the order in which their modules were built."""
    top.operation.verify()
    name_signals(top)
    names = [f"{op.name.value}.sv" for op in top.body if op.operation.name == "hw.module"]
    with tempfile.TemporaryDirectory(prefix="npu-export-") as scratch:
        folder = Path(scratch)
        if firtool is None:
            _export_in_process(top, folder)
        else:
            export_with(firtool, str(top), LOWERING, folder)
        if missing := [name for name in names if not (folder / name).is_file()]:
            raise CompileError(f"{firtool or 'CIRCT'} did not write {missing[0]}")
        return {name: (folder / name).read_text(encoding="utf-8") for name in names}


def _export_in_process(top: ir.Module, folder: Path) -> None:
    tools.record("circt", f"{WHEEL} {version(WHEEL)}")
    copy = ir.Module.parse(str(top))  # exporting rewrites the design
    passmanager.PassManager.parse(f"builtin.module({LOWERING})").run(copy.operation)
    library.export_split_verilog(copy, str(folder))
