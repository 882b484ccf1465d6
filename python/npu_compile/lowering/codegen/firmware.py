"""Builds the files of sw/ for the control core, with or without an NPU."""

import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects.base import entry_function
from npu_compile.dialects.marks import SCRATCHPAD_OFFSET
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.lowering.allocate import ALIGNMENT, MIB, more_memory
from npu_compile.lowering.codegen import c_interface
from npu_compile.lowering.codegen.c_interface import Addresses, prototype, text_of
from npu_compile.lowering.codegen.llvm_text import llvm_text
from npu_compile.lowering.codegen.symbols import (
    name_functions,
    name_scratchpad,
    take_data,
    write_data,
)
from npu_compile.lowering.signature import Signature
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError, in_units
from npu_compile.target import registers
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
    name_functions(module, _entry(signature, npu))
    scratchpad = name_scratchpad(module, name)
    data = take_data(module, name)
    run_passes(module, to_llvm)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "sw").mkdir()
        (work / f"sw/{name}.ll").write_text(llvm_text(module, data))
        (work / f"sw/{name}.h").write_text(_header(signature, addresses, npu))
        (work / "main.c").write_text(_test_main(signature, addresses, npu))
        (work / "checks.c").write_text(_checks(signature, npu) if npu else "")
        write_data(data, {scratchpad: memory.npu_base}, work)
        _compile(name, npu, work)
        libraries.link(name, ["code.o", "checks.o", "data.o"], work)
        _check_size(work / f"sw/{name}.elf", memory)
        shutil.copytree(work / "sw", sw, dirs_exist_ok=True)


def _scratchpad_addresses(module: ir.Module, signature: Signature, base: int) -> dict[str, int]:
    marks = zip(signature.ports, entry_function(module).opview.arg_attrs, strict=True)
    return {
        name: base + attributes[SCRATCHPAD_OFFSET].value
        for name, attributes in marks
        if SCRATCHPAD_OFFSET in attributes
    }


def _entry(signature: Signature, npu: Npu | None) -> str:
    """The compiled function's name. With an NPU, `_checks` defines NAME_run around it."""
    return f"{signature.symbol}_unchecked" if npu else signature.symbol


def _header(signature: Signature, addresses: Addresses, npu: Npu | None) -> str:
    lines = [
        "",
        f"// Buffers are row-major and aligned to {ALIGNMENT} bytes.",
        "// One that is written must overlap no other.",
        *c_interface.port_comments(signature),
        f"{prototype(signature.symbol, signature)};",
    ]
    if npu:
        lines += [
            "",
            f"// Whether the NPU at {npu.memory.npu_base:#x} is the one that this was made for.",
            f"// Ask at start-up, or the first {signature.symbol} does.",
            f"int {signature.name}_fits_npu(void);",
            "",
            f"// {signature.symbol} calls this on another NPU, and after a fault.",
            "// The default traps; yours must not return either.",
            "void npu_assert_failed(const char *message);",
            "",
            f"// {signature.symbol} without those two checks.",
            f"{prototype(_entry(signature, npu), signature)};",
        ]
    remark = "which uses static memory only and is not reentrant"
    return c_interface.header(signature, addresses, remark, lines)


def _checks(signature: Signature, npu: Npu) -> str:
    """Defines NAME_run, which starts on no other NPU and returns no results after a fault."""
    name, base = signature.name, npu.memory.registers_base
    fault = npu.registers.control.offset("fault")
    other = f"{name} was compiled for another NPU than the one at {npu.memory.npu_base:#x}"
    lines = [
        f'#include "sw/{name}.h"',
        f"#define REGISTER(offset) (*(const volatile uint32_t *)({base:#x}u + (offset)))",
        "static int fits;",
        f"int {name}_fits_npu(void) {{ return fits = REGISTER({registers.ID}) == {npu.id:#x}u; }}",
        f"{prototype(signature.symbol, signature)} {{",
        f'  if (!fits && !{name}_fits_npu()) npu_assert_failed("{other}");',
        f"  {_entry(signature, npu)}({', '.join(signature.ports)});",
        f'  if (REGISTER({fault})) npu_assert_failed("the NPU has faulted: {name} has no result");',
        "}",
    ]
    return text_of(lines)


def _test_main(signature: Signature, addresses: Addresses, npu: Npu | None) -> str:
    name, entry = signature.name, _entry(signature, npu)
    check = [f"if (!{name}_fits_npu()) TEST_BENCH_WRITE(TEST_BENCH_WRONG_NPU, 0);"] if npu else []
    return c_interface.test_main(
        name, signature.ports, addresses, entry, ".bss.npu_buffers", ALIGNMENT, first=check
    )


def _compile(name: str, npu: Npu | None, work: Path) -> None:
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


def _check_size(executable: Path, memory: Memory) -> None:
    size = (elf.symbols(executable)["__bss_end"] or 0) - memory_map.MAIN_MEMORY
    if size > memory.mib * MIB:
        raise CompileError(
            f"with its code and stack the program needs {in_units(size)} of main memory,"
            f" but memory.mib is {memory.mib}",
            remedy=more_memory(size),
        )
