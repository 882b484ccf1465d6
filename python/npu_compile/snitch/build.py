"""Builds the files of sw/ for Snitch."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, i64
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.lowering.codegen.llvm_text import llvm_text
from npu_compile.lowering.codegen.numerics import rename
from npu_compile.lowering.codegen.symbols import Data, name_functions, take_data
from npu_compile.lowering.signature import Signature
from npu_compile.snitch.assembly import MACROS
from npu_compile.snitch.c_interface import Interface
from npu_compile.snitch.scratchpad import LOADER, SCRATCHPAD_BYTES
from npu_compile.support import memory_map
from npu_compile.toolchain import libraries, zig

CACHE_LINE = 64  # a short kernel that starts on one is fetched in one miss less
BYTES_IN_A_ROW = 32


def build_library(
    module: ir.Module, signature: Signature, sw: Path, to_llvm: Sequence[Pass]
) -> None:
    """Writes NAME.ll, NAME.s, NAME.h, NAME.o, libNAME.a and NAME.elf. The module is used up."""
    name, symbols = signature.name, ir.SymbolTable(module.operation)
    interface = Interface(
        signature, marks.number(module.operation, marks.SCRATCH_BYTES) or 0, LOADER in symbols
    )
    loader = symbols[LOADER].operation if interface.has_loader else None
    name_functions(module, interface.starter)
    if loader:
        rename(module, loader, interface.loader)
        del loader.attributes["llvm.linkage"]
    entry_function(module).attributes["llvm.alignment"] = i64(CACHE_LINE)
    data = take_data(module, name)
    run_passes(module, to_llvm)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "sw").mkdir()
        (work / f"sw/{name}.ll").write_text(_with_macros(llvm_text(module, data)))
        (work / f"sw/{name}.h").write_text(interface.header())
        (work / "main.c").write_text(interface.test_main())
        _compile(name, data, work)
        _link(name, work)
        shutil.copytree(work / "sw", sw, dirs_exist_ok=True)


def _with_macros(text: str) -> str:
    lines = [
        line.replace("\\", "\\\\")
        for name, (parameters, meaning) in MACROS.items()
        if f"{name} $" in text
        for line in (f".macro {name} {parameters}", f"  {meaning}", ".endm")
    ]
    return "".join([text, "\n", *(f'module asm "{line}"\n' for line in lines)])


def _compile(name: str, data: Sequence[Data], work: Path) -> None:
    """The object is the assembly, assembled."""
    zig.version()
    target, assembly = libraries.SNITCH.clang, work / f"sw/{name}.s"
    zig.clang("-S", "-fno-integrated-as", f"sw/{name}.ll", "-o", "code.s", cwd=work, target=target)
    # Older assemblers, Snitch's own among them, do not know the newest names of extensions.
    code = re.sub(r"(?m)^\s*(\.attribute\b.*|#(NO_)?APP)\n", "", (work / "code.s").read_text())
    assembly.write_text(code + "".join(map(_definition, data)))
    zig.clang("-c", f"sw/{name}.s", "-o", f"sw/{name}.o", cwd=work, target=target)
    zig.clang("-c", *libraries.TEST_BENCH_FLAGS, "main.c", cwd=work, target=target)


def _definition(item: Data) -> str:
    """These lie in main memory: only the core reads them."""
    if item.values is None:
        section, rows = ".bss", [f".zero {item.size}"]
    else:
        section = ".section .rodata" if item.constant else ".data"
        stored = item.element.stored(item.values).tobytes()
        starts = range(0, len(stored), BYTES_IN_A_ROW)
        rows = [f".byte {','.join(map(str, stored[n : n + BYTES_IN_A_ROW]))}" for n in starts]
    return "\n\t".join([f"\t{section}", f".balign 16\n{item.symbol}:", *rows]) + "\n"


def _link(name: str, work: Path) -> None:
    code, library, core = f"sw/{name}.o", f"sw/lib{name}.a", libraries.SNITCH
    zig.archive(library, [code, *libraries.support_for(work / code, core)], work)
    places = {
        "__memory": memory_map.MAIN_MEMORY,
        "__scratchpad": memory_map.DEFAULT_NPU_BASE,
        "__scratchpad_bytes": SCRATCHPAD_BYTES,
    }
    zig.link(
        *(f"--defsym={symbol}={value:#x}" for symbol, value in places.items()),
        *("--gc-sections", "--nmagic", "--discard-locals"),
        *("-T", libraries.SNITCH_RUNTIME / "link.ld", libraries.basics(core) / "start.o"),
        *("main.o", library, "-o", f"sw/{name}.elf"),
        cwd=work,
    )
