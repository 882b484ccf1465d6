"""Builds the files of sw/ for the control core, with or without an NPU."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects.base import entry_function
from npu_compile.dialects.marks import SCRATCHPAD_OFFSET
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.dialects.side_by_side import side_by_side
from npu_compile.lowering.allocate import ALIGNMENT, MIB, more_memory
from npu_compile.lowering.codegen import c_interface
from npu_compile.lowering.codegen.c_interface import Addresses, prototype, text_of
from npu_compile.lowering.codegen.llvm_text import llvm_text
from npu_compile.lowering.codegen.symbols import (
    Data,
    Pool,
    name_functions,
    name_scratchpad,
    write_data,
)
from npu_compile.lowering.entries import Library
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

_LONG_PROGRAM = 200_000  # A long program has more bytes of LLVM IR.


def build_firmware(
    library: Library, sw: Path, to_llvm: Sequence[Pass], memory: Memory, npu: Npu | None
) -> None:
    """Writes NAME.h, libNAME.a, NAME.elf, and each entry's .ll and .s. The modules are used up."""
    name, stateful = library.name, library.stateful
    pool, places = Pool(name, several=len(library.entries) > 1), dict[Signature, Addresses]()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "sw").mkdir()
        writers = []
        for entry in library.entries:
            module, signature = entry.module, entry.signature
            places[signature] = _scratchpad_addresses(module, signature, memory.npu_base)
            name_functions(module, _entry(signature, npu))
            scratchpad = name_scratchpad(module, name)
            file = work / f"sw/{signature.name}.ll"
            writers.append(partial(_write_llvm, module, pool.take(module), to_llvm, file))
        side_by_side(writers)
        interface = [f'#include "sw/{name}.h"', *(_checks(name, places, npu) if npu else ())]
        if stateful:
            interface += [f"void {name}_reset(void) {{", *c_interface.resetting(pool.data), "}"]
        (work / f"sw/{name}.h").write_text(_header(name, places, npu, stateful))
        (work / "main.c").write_text(_test_main(name, places, npu, stateful))
        (work / "checks.c").write_text(text_of(interface))
        write_data(pool.data, {scratchpad: memory.npu_base}, work)
        code = _compile([signature.name for signature in places], npu, work)
        libraries.link(name, [*code, "checks.o", "data.o"], work, programs=len(code))
        _check_size(work / f"sw/{name}.elf", memory)
        shutil.copytree(work / "sw", sw, dirs_exist_ok=True)


def _write_llvm(
    module: ir.Module, data: Sequence[Data], to_llvm: Sequence[Pass], file: Path
) -> None:
    run_passes(module, to_llvm)
    file.write_text(llvm_text(module, data))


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


def _header(
    name: str, entries: Mapping[Signature, Addresses], npu: Npu | None, stateful: bool
) -> str:
    lines = [line for each in entries.items() for line in c_interface.port_macros(*each)]
    lines += [
        "",
        f"// Buffers are row-major and aligned to {ALIGNMENT} bytes.",
        "// One that is written must overlap no other.",
    ]
    for signature in entries:
        lines += [
            *c_interface.port_comments(signature),
            f"{prototype(signature.symbol, signature)};",
        ]
    if stateful:
        lines += [
            "",
            "// State lasts from call to call. After this, a call is a first call again.",
            f"void {name}_reset(void);",
        ]
    if npu:
        symbols = " or ".join(signature.symbol for signature in entries)
        lines += [
            "",
            f"// Whether the NPU at {npu.memory.npu_base:#x} is the one that this was made for.",
            f"// Ask at start-up, or the first {symbols} does.",
            f"int {name}_fits_npu(void);",
            "",
            f"// {symbols} calls this on another NPU, and after a fault.",
            "// The default traps; yours must not return either.",
            "void npu_assert_failed(const char *message);",
            "",
            f"// {symbols} without those two checks.",
            *(f"{prototype(_entry(signature, npu), signature)};" for signature in entries),
        ]
    return c_interface.header(name, "which uses static memory only and is not reentrant", lines)


def _checks(name: str, signatures: Iterable[Signature], npu: Npu) -> list[str]:
    """Defines NAME_run, which starts on no other NPU and returns no results after a fault."""
    base, fault = npu.memory.registers_base, npu.registers.control.offset("fault")
    other = f"{name} was compiled for another NPU than the one at {npu.memory.npu_base:#x}"
    faulted = f"the NPU has faulted: {name} has no result"
    lines = [
        f"#define REGISTER(offset) (*(const volatile uint32_t *)({base:#x}u + (offset)))",
        "static int fits;",
        f"int {name}_fits_npu(void) {{ return fits = REGISTER({registers.ID}) == {npu.id:#x}u; }}",
    ]
    for signature in signatures:
        lines += [
            f"{prototype(signature.symbol, signature)} {{",
            f'  if (!fits && !{name}_fits_npu()) npu_assert_failed("{other}");',
            f"  {_entry(signature, npu)}({', '.join(signature.ports)});",
            f'  if (REGISTER({fault})) npu_assert_failed("{faulted}");',
            "}",
        ]
    return lines


def _test_main(
    name: str, entries: Mapping[Signature, Addresses], npu: Npu | None, stateful: bool
) -> str:
    check = [f"if (!{name}_fits_npu()) TEST_BENCH_WRITE(TEST_BENCH_WRONG_NPU, 0);"] if npu else []
    calls = [
        c_interface.TimedCall(signature.name, _entry(signature, npu), signature.ports, addresses)
        for signature, addresses in entries.items()
    ]
    reset = f"{name}_reset();" if stateful else None
    return c_interface.test_main(
        name, calls, ".bss.npu_buffers", ALIGNMENT, first=check, reset=reset
    )


def _compile(names: Sequence[str], npu: Npu | None, work: Path) -> list[str]:
    """Returns the object file of each entry point."""
    clang = partial(zig.clang, "-c", cwd=work)
    # Clang takes what the program calls from this file, and makes it internal.
    link = ("-Xclang", "-mlink-builtin-bitcode", "-Xclang")
    inlined = [*link, _runtime_bitcode(npu)] if npu else []
    objects = {name: f"code{number or ''}.o" for number, name in enumerate(names)}
    together(
        *(partial(clang, *inlined, *_source(f"sw/{n}.ll", work), "-o", objects[n]) for n in names),
        *(partial(write_assembly, find_llc(), f"sw/{n}.ll", f"sw/{n}.s", work) for n in names),
        partial(clang, *libraries.TEST_BENCH_FLAGS, "main.c", "checks.c", "data.s"),
    )
    return list(objects.values())


def _source(file: str, work: Path) -> list[str]:
    """LLVM's pairing of neighbouring stores gains the core nothing, and takes quadratic time."""
    is_long = (work / file).stat().st_size > _LONG_PROGRAM
    return [file, "-mllvm", "-misched-cluster=false"] if is_long else [file]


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
