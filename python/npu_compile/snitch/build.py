"""Builds the files of sw/ for Snitch."""

import logging
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, i64
from npu_compile.dialects.elements import Element
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.lowering.codegen import c_interface
from npu_compile.lowering.codegen.llvm_text import llvm_text
from npu_compile.lowering.codegen.numerics import rename
from npu_compile.lowering.codegen.symbols import name_functions, take_data, write_data
from npu_compile.lowering.packing import aligned
from npu_compile.lowering.signature import Port, Signature
from npu_compile.snitch.assembly import define_macros
from npu_compile.snitch.scratchpad import LOADER, SMALLER_TILE, STACK_BYTES, WORD, usable_bytes
from npu_compile.snitch.stack import stack_bytes
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError, in_units
from npu_compile.toolchain import libraries, zig

CACHE_LINE = 64  # A short kernel that starts on a line is fetched with one miss less.
CALLERS_BYTES = 256  # snRuntime's thread-local storage and the caller's frames get so much stack.

_LOG = logging.getLogger(__name__)


def build_library(
    module: ir.Module, signature: Signature, sw: Path, to_llvm: Sequence[Pass]
) -> None:
    """Writes NAME.ll, NAME.s, NAME.h, NAME.o, libNAME.a and NAME.elf. The module is used up."""
    name, symbols = signature.name, ir.SymbolTable(module.operation)
    scratch_bytes = marks.number(module.operation, marks.SCRATCH_BYTES) or 0
    loader = symbols[LOADER].operation if LOADER in symbols else None
    name_functions(module, f"{name}_start")
    if loader:
        rename(module, loader, f"{name}_load")
        del loader.attributes["llvm.linkage"]
    entry_function(module).attributes["llvm.alignment"] = i64(CACHE_LINE)
    data = take_data(module, name)
    run_passes(module, to_llvm)
    define_macros(module)
    reset, ports = c_interface.resetting(data), signature.ports
    header = partial(_header, signature, scratch_bytes, bool(loader), reset)
    if scratch_bytes:
        ports |= {"scratch": Port((scratch_bytes,), Element("i8"))}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "sw").mkdir()
        (work / f"sw/{name}.ll").write_text(llvm_text(module, data))
        (work / f"sw/{name}.h").write_text(header(None))
        (work / "main.c").write_text(_test_main(signature, ports, bool(loader), bool(reset)))
        write_data(data, {}, work)
        _compile(name, work)
        _link(name, work, STACK_BYTES)
        # Only the linked code shows how deep the stack gets.
        needed = stack_bytes(work / f"sw/{name}.elf", "main")
        (work / f"sw/{name}.h").write_text(header(needed))
        if needed is None or needed + CALLERS_BYTES > STACK_BYTES:
            _link(name, work, _larger_stack(name, needed, ports))
        shutil.copytree(work / "sw", sw, dirs_exist_ok=True)


def _larger_stack(name: str, needed: int | None, ports: Mapping[str, Port]) -> int:
    """Warns that snRuntime's default stack will not do, and returns a size for NAME.elf."""
    buffers = sum(aligned(max(port.bytes, 1), WORD) for port in ports.values())
    default = f"snRuntime gives a core {in_units(STACK_BYTES)}"
    if needed is None:
        _LOG.warning("the stack of %s has no known bound, and %s", name, default)
        return (STACK_BYTES + usable_bytes() - buffers) & ~15
    log2 = (needed + CALLERS_BYTES - 1).bit_length()
    if buffers > usable_bytes(1 << log2):
        raise CompileError(
            f"the program needs {in_units(buffers)} of scratchpad and stacks of"
            f" {in_units(1 << log2)}, beside which snRuntime leaves"
            f" {in_units(max(0, usable_bytes(1 << log2)))}",
            remedy=SMALLER_TILE,
        )
    _LOG.warning(
        "%s needs up to %d bytes of stack beside its callers', and %s:"
        " build that with SNRT_LOG2_STACK_SIZE = %d",
        *(name, needed, default, log2),
    )
    return 1 << log2


def _header(
    signature: Signature, scratch_bytes: int, has_loader: bool, reset: list[str], stack: int | None
) -> str:
    name = signature.name
    scratch = {"scratch": "void *scratch"} if scratch_bytes else {}
    lines = c_interface.port_macros(signature, {})
    lines += [f"#define {name}_scratch_bytes {scratch_bytes}u", ""]
    if stack is not None:
        lines += [
            f"// A call takes at most this much stack. Its callers get {CALLERS_BYTES} bytes more.",
            f"#define {name}_stack_bytes {stack}u",
            "#ifdef SNRT_LOG2_STACK_SIZE",
            f"#if (1 << SNRT_LOG2_STACK_SIZE) < {name}_stack_bytes + {CALLERS_BYTES}",
            f'#error "{name} would overflow its stack: raise SNRT_LOG2_STACK_SIZE"',
            "#endif",
            "#endif",
            "",
        ]
    if has_loader:
        lines += [
            "// Copies the constants into `scratch`. Call it once, before the first run.",
            f"void {name}_load(void *scratch);",
            "",
        ]
    if reset:
        lines += [
            "// State lasts from call to call. After this, a call is a first call again.",
            f"static inline void {name}_reset({'void *scratch' if has_loader else 'void'}) {{",
            *reset,
            *[f"  {name}_load(scratch);"] * has_loader,
            "}",
            "",
        ]
    lines += [
        f"// Every buffer lies in the scratchpad, row-major and aligned to {WORD} bytes.",
        "// One that is written must overlap no other. No stream may be running at the call.",
        *c_interface.port_comments(signature),
        "// It returns when its streams are done. Other cores may not see its last stores yet.",
        f"{c_interface.prototype(f'{name}_start', signature, *scratch.values())};",
        "",
        "// The same, and a fence for those stores.",
        f"static inline {c_interface.prototype(signature.symbol, signature, *scratch.values())} {{",
        f"  {name}_start({', '.join([*signature.ports, *scratch])});",
        '  __asm__ volatile("fence" : : : "memory");',
        "}",
    ]
    return c_interface.header(name, "which is for a Snitch core", lines)


def _test_main(
    signature: Signature, ports: Mapping[str, Port], has_loader: bool, stateful: bool
) -> str:
    name = signature.name
    load = [f"{name}_load(scratch);"] if has_loader and not stateful else []
    reset = f"{name}_reset({'scratch' * has_loader});" if stateful else None
    # The pointers are in registers before the clock starts, and the return misses no cache.
    last = [f'__asm__ volatile("" : "+r"({key}_value));' for key in ports if not ports[key].scalar]
    last.append(f'__asm__ volatile(".balign {CACHE_LINE}");')
    call = c_interface.TimedCall(name, signature.symbol, ports, {}, last)
    return c_interface.test_main(name, [call], ".bss.scratchpad", WORD, first=load, reset=reset)


def _compile(name: str, work: Path) -> None:
    """NAME.s holds the code and the data, so that Snitch's own tools can assemble it alone."""
    clang = partial(zig.clang, cwd=work, target=libraries.SNITCH.clang)
    clang("-S", "-fno-integrated-as", f"sw/{name}.ll", "-o", "code.s")
    # The assembler prints data.s again, with the bytes that it includes spelled out.
    clang("-c", "-Xclangas", "-filetype", "-Xclangas", "asm", "data.s", "-o", "bytes.s")
    # LLVM has no option to leave out `.attribute`, whose new extensions older assemblers refuse.
    # Its marks around each piece of inline assembly would only hide the code.
    dropped = (".attribute", "#APP", "#NO_APP")
    text = (work / "code.s").read_text() + (work / "bytes.s").read_text()
    kept = (line for line in text.splitlines() if not line.lstrip().startswith(dropped))
    (work / f"sw/{name}.s").write_text(c_interface.text_of(kept))
    clang("-c", f"sw/{name}.s", "-o", f"sw/{name}.o")
    clang("-c", *libraries.TEST_BENCH_FLAGS, "main.c")


def _link(name: str, work: Path, stack: int) -> None:
    places = {"scratchpad": memory_map.SCRATCHPAD, "stack_bytes": stack}
    libraries.link(name, [f"sw/{name}.o"], work, libraries.SNITCH, 1, **places)
