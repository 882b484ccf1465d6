"""Builds the files of sw/."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects.base import entry_function
from npu_compile.dialects.marks import SCRATCHPAD_OFFSET
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.lowering.allocate import ALIGNMENT, MIB, more_memory
from npu_compile.lowering.codegen import c_interface
from npu_compile.lowering.codegen.llvm_text import llvm_text
from npu_compile.lowering.codegen.symbols import Data, name_functions, name_scratchpad, take_data
from npu_compile.lowering.signature import Signature
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError, in_units
from npu_compile.target.architecture import Memory
from npu_compile.target.description import Npu
from npu_compile.target.register_files import runtime_files
from npu_compile.toolchain import elf, libraries, zig
from npu_compile.toolchain.cache import cached
from npu_compile.toolchain.llvm import find_llc, write_assembly
from npu_compile.toolchain.process import together


def build_firmware(
    module: ir.Module,
    signature: Signature,
    sw: Path,
    to_llvm: Sequence[Pass],
    memory: Memory,
    npu: Npu | None = None,
) -> None:
    """Writes NAME.ll, NAME.s, NAME.h, libNAME.a and NAME.elf. The module is used up."""
    name, addresses = signature.name, _scratchpad_addresses(module, signature, memory.npu_base)
    name_functions(module, c_interface.entry_symbol(signature, npu))
    scratchpad = name_scratchpad(module, name)
    data = take_data(module, name)
    run_passes(module, to_llvm)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "sw").mkdir()
        (work / f"sw/{name}.ll").write_text(llvm_text(module, data))
        (work / f"sw/{name}.h").write_text(c_interface.header(signature, addresses, npu))
        (work / "main.c").write_text(c_interface.test_main(signature, addresses, npu))
        (work / "checks.c").write_text(c_interface.checks(signature, npu) if npu else "")
        _write_data(data, {scratchpad: memory.npu_base}, work)
        _compile(name, npu, work)
        _link(name, work)
        _check_size(work / f"sw/{name}.elf", memory)
        shutil.copytree(work / "sw", sw, dirs_exist_ok=True)


def _scratchpad_addresses(module: ir.Module, signature: Signature, base: int) -> dict[str, int]:
    marks = zip(signature.ports, entry_function(module).opview.arg_attrs, strict=True)
    return {
        name: base + attributes[SCRATCHPAD_OFFSET].value
        for name, attributes in marks
        if SCRATCHPAD_OFFSET in attributes
    }


def _write_data(data: Sequence[Data], addresses: Mapping[str, int], work: Path) -> None:
    """Writes data.s, which only names the bytes in data.bin."""
    lines = [f".globl {symbol}\n.set {symbol}, {at:#x}" for symbol, at in addresses.items()]
    with (work / "data.bin").open("wb") as blob:
        for item in data:
            if item.values is None:
                section, contents = '.bss.npu_buffers, "aw", @nobits', f".zero {item.size}"
            else:
                section = '.rodata.npu_constants, "a"' if item.constant else '.data, "aw"'
                contents = f'.incbin "data.bin", {blob.tell()}, {item.size}'
                blob.write(item.element.stored(item.values).data)
            lines += [
                f".section {section}",
                f".balign {ALIGNMENT}",
                f".globl {item.symbol}",
                f".size {item.symbol}, {item.size}",
                f"{item.symbol}: {contents}",
            ]
    (work / "data.s").write_text("\n".join([*lines, ""]))


def _compile(name: str, npu: Npu | None, work: Path) -> None:
    zig.version()
    clang, source = partial(zig.clang, "-c", cwd=work), f"sw/{name}.ll"
    # Clang takes what the program calls from this file, and makes it internal.
    link = ("-Xclang", "-mlink-builtin-bitcode", "-Xclang")
    inlined = [*link, _runtime_bitcode(npu)] if npu else []
    together(
        partial(clang, *inlined, source, "-o", "code.o"),
        partial(write_assembly, find_llc(), source, f"sw/{name}.s", work),
        partial(clang, *libraries.TEST_BENCH_FLAGS, "main.c", "checks.c", "data.s"),
    )


def _runtime_bitcode(npu: Npu) -> Path:
    """The whole runtime, marked for inlining: a call costs more than the stores in it."""
    files = runtime_files(npu)
    lines = [
        "#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)",
        *(f'#include "{name}"' for name in sorted(files) if name.endswith(".c")),
        "#pragma clang attribute pop",
    ]
    files["all.c"] = "\n".join(lines)

    def build(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        zig.clang("-c", "-emit-llvm", "all.c", cwd=folder)

    key: list[str | Path] = [zig.version(), Path(zig.__file__), repr(sorted(files.items()))]
    return cached("runtime", key, build, "building the runtime") / "all.bc"


def _link(name: str, work: Path) -> None:
    library = f"sw/lib{name}.a"
    objects = ["code.o", "checks.o", "data.o"]
    zig.archive(library, [*objects, *libraries.support_for(work / "code.o")], work)
    zig.link(
        f"--defsym=__memory={memory_map.MAIN_MEMORY:#x}",
        *("--gc-sections", "--nmagic", "--discard-locals", "-T", libraries.CORE / "link.ld"),
        *(libraries.basics() / "start.o", "main.o", library, "-o", f"sw/{name}.elf"),
        cwd=work,
    )


def _check_size(executable: Path, memory: Memory) -> None:
    size = (elf.symbols(executable)["__bss_end"] or 0) - memory_map.MAIN_MEMORY
    if size > memory.mib * MIB:
        raise CompileError(
            f"with its code and stack the program needs {in_units(size)} of main memory,"
            f" but memory.mib is {memory.mib}",
            remedy=more_memory(size),
        )
