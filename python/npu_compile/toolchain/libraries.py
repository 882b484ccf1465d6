"""Links programs with the code that they call, which is built on first need and cached."""

import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from npu_compile.support.memory_map import MAIN_MEMORY, SIMULATOR
from npu_compile.support.resources import LIB
from npu_compile.toolchain import elf, zig
from npu_compile.toolchain.cache import cached, keep_only
from npu_compile.toolchain.process import together

CORE = LIB / "runtime" / "core"
SNITCH_RUNTIME = LIB / "runtime" / "snitch"
TEST_BENCH_FLAGS = (f"-I{CORE}", f"-DTEST_BENCH={SIMULATOR:#x}")
OUR_PREFIXES = ("npu_", "snrt_")  # The functions in lib/runtime start with these.

# Zig has ported the rest of libm, into its builtins and its libc.
_MUSL_FILES = """
    __expo2 __expo2f __math_divzero __math_divzerof __math_invalid __math_invalidf __math_oflow
    __math_oflowf __math_uflow __math_uflowf __math_xflow __math_xflowf acosh asinf asinh asinhf
    atan2 atan2f atanh atanhf erf erff exp2f_data exp_data expm1 expm1f pow pow_data powf powf_data
    sinh sinhf
"""


@dataclass(frozen=True)
class Processor:
    machine: str
    clang: tuple[str, ...]  # These are Clang's flags for it.
    zig: tuple[str, ...]
    script: Path = CORE / "link.ld"
    lacks_divider: bool = False  # It has an FPU, but one that neither divides nor takes roots.


IBEX = Processor("riscv32", zig.RISCV, ("-mcpu", "generic_rv32+m+c"))
SNITCH = Processor(
    "riscv32",
    ("--target=riscv32-unknown-unknown-elf", "-march=rv32imafd", "-mabi=ilp32d"),
    ("-mcpu", "generic_rv32+m+a+f+d"),
    SNITCH_RUNTIME / "link.ld",
    lacks_divider=True,
)


def link(
    name: str,
    objects: Sequence[str],
    work: Path,
    core: Processor = IBEX,
    programs: int = 1,
    **symbols: int,
) -> None:
    """Archives `objects`, and what the first `programs` of them call, as sw/libNAME.a.

    Then links that and main.o as sw/NAME.elf. `symbols` are defined for the linker script.
    """
    library = f"sw/lib{name}.a"
    support = _support_for([work / each for each in objects[:programs]], core)
    zig.archive(library, [*objects, *support], work)
    zig.link(
        *(f"--defsym=__{key}={at:#x}" for key, at in {"memory": MAIN_MEMORY, **symbols}.items()),
        *("--gc-sections", "--nmagic", "--discard-locals", "-T", core.script),
        *(basics(core) / "start.o", "main.o", library, "-o", f"sw/{name}.elf"),
        cwd=work,
    )


def basics(core: Processor = IBEX) -> Path:
    """A folder with start.o, and basics.o: memcpy and its kin."""

    def build(folder: Path) -> None:
        sources = (CORE / "start.S", CORE / "basics.c")
        zig.clang("-c", *TEST_BENCH_FLAGS, *sources, cwd=folder, target=core.clang)

    return cached("basics", _key(core), build, "building the start-up code")


def _support_for(programs: Sequence[Path], core: Processor) -> list[Path]:
    """The objects that `programs` need. Most integer programs need no builtins."""
    objects = [basics(core) / "basics.o"]
    missing = set[str]().union(*map(elf.undefined, programs)) - elf.symbols(objects[0]).keys()
    missing = {name for name in missing if "." not in name}  # Dotted names are the model's data.
    if any(name.startswith("npu_math_") for name in missing):
        objects += together(partial(_builtins, core), partial(_libm, core))
    elif any(core.lacks_divider or not name.startswith(OUR_PREFIXES) for name in missing):
        objects.append(_builtins(core))
    return objects


def host_library() -> Path:
    """The same libm, and the compiler's builtins, as a shared library for this machine."""
    machine = platform.machine()
    flags = (f"--target={machine}-linux-musl", "-fPIC")
    host = Processor(machine, flags, ("-mcpu", "baseline", "-fPIC"))

    def build(folder: Path) -> None:
        together(
            partial(_compile_zig, host, "compiler_rt", "linux-musl", folder),
            partial(_build_libm, host, folder),
        )
        own = _compile_c(host, [CORE / "bf16.c"], folder)
        _merge(folder, "all.o", [*own, "libm.o", "zig_compiler_rt.o"])
        zig.link("-shared", "-Bsymbolic", "-znoexecstack", "all.o", "-o", "host.so", cwd=folder)
        keep_only(folder, "host.so")

    built = cached("host-libm", _key(host), build, "building the math library for the host")
    return built / "host.so"


def _builtins(core: Processor) -> Path:
    def build(folder: Path) -> None:
        own = [CORE / "ieee.c", CORE / "divide.c", CORE / "bf16.c"]
        if core.lacks_divider:
            own.append(SNITCH_RUNTIME / "no_divider.c")
        flags = ("-Dfma=musl_fma", *_musl_flags(core.machine))
        objects: list[str | Path] = [
            *_compile_c(core, own, folder),
            *_compile_c(core, _musl(["fma", "scalbn"]), folder, *flags),
            basics(core) / "basics.o",
            _compile_zig(core, "compiler_rt", "freestanding", folder),
        ]
        _merge(folder, "builtins.o", objects)
        keep_only(folder, "builtins.o")

    return cached("builtins", _key(core), build, "building soft floats for the core") / "builtins.o"


def _libm(core: Processor) -> Path:
    def build(folder: Path) -> None:
        _build_libm(core, folder)
        keep_only(folder, "libm.o")

    return cached("libm", _key(core), build, "building the math library for the core") / "libm.o"


def _build_libm(core: Processor, folder: Path) -> None:
    files = [CORE / "math.c", *_musl(_MUSL_FILES.split())]
    objects = _compile_c(core, files, folder, *_musl_flags(core.machine))
    objects.append(_compile_zig(core, "c", "linux-musl", folder, "-lc"))
    wanted = [f"--undefined={n}" for n in elf.symbols(folder / "math.o") if n.startswith("npu_")]
    _merge(folder, "libm.o", ["--gc-sections", *wanted, *objects])


def _compile_c(core: Processor, files: Sequence[Path], folder: Path, *flags: str) -> list[str]:
    output = ("-S", "-emit-llvm") if core.lacks_divider else ("-c",)
    zig.clang(*output, *flags, *files, cwd=folder, target=core.clang)
    if core.lacks_divider:
        _finish_without_divider(core, [folder / f"{file.stem}.ll" for file in files])
    return [f"{file.stem}.o" for file in files]


def _compile_zig(core: Processor, name: str, system: str, folder: Path, *flags: str) -> str:
    output = f"zig_{name}.{'ll' if core.lacks_divider else 'o'}"
    flags = (*flags, "-target", f"{core.machine}-{system}", *core.zig)
    zig.build_object(zig.sources() / f"{name}.zig", output, *flags, cwd=folder)
    if core.lacks_divider:
        _finish_without_divider(core, [folder / output])
    return f"zig_{name}.o"


def _finish_without_divider(core: Processor, files: Sequence[Path]) -> None:
    """Turns the divisions and square roots of optimised LLVM IR into calls, and compiles it.

    This edits text because nothing else can: LLVM has no feature for an FPU without a divider,
    part of the source is Zig's own, and MLIR's Python bindings cannot import LLVM IR. An assembler
    macro for fdiv.d would have to save every register, for which Snitch's stack has no room.
    """
    for file in files:
        text = file.read_text()
        for kind, bits in (("float", 32), ("double", 64)):
            divide, root = f"{kind} @npu_divide_{kind}", f"{kind} @npu_sqrt_{kind}"
            value, call = r"([^\s,]+)", rf"= call {divide}({kind} \1, {kind} \2)"
            text = re.sub(rf"= fdiv (?:\w+ )*{kind} {value}, {value}", call, text)
            # Code that may change the rounding mode divides with an intrinsic instead.
            strict = rf"constrained\.fdiv\.f{bits}\({kind} {value}, {kind} {value}, .*"
            text = re.sub(rf"= (?:\w+ )+@llvm\.experimental\.{strict}", call, text)
            if f"call {divide}" in text and not re.search(f"define .*{divide}", text):
                text += f"declare {divide}({kind}, {kind})\n"
            text = text.replace(f"{kind} @llvm.sqrt.f{bits}", root)
        file.write_text(text)
    flags = ("-c", "-w", "-Xclang", "-disable-llvm-passes")
    zig.clang(*flags, *files, cwd=files[0].parent, target=core.clang)


def _musl(names: Sequence[str]) -> list[Path]:
    return [zig.sources() / "libc/musl/src/math" / f"{name}.c" for name in names]


def _musl_flags(machine: str) -> list[str]:
    folders = [f"musl/arch/{machine}", "musl/arch/generic", "musl/src/include", "musl/src/internal"]
    folders += [f"include/{machine}-linux-musl", "include/generic-musl"]
    return ["-w", "-std=c11", *(f"-I{zig.sources() / 'libc' / folder}" for folder in folders)]


def _merge(folder: Path, output: str, inputs: Sequence[str | Path]) -> None:
    """Where two inputs define a symbol, the first wins."""
    zig.link("-r", "--unique", *inputs, "-o", output, cwd=folder)
    elf.weaken(folder / output)


def _key(core: Processor) -> list[str | Path]:
    recipes = [Path(__file__), Path(zig.__file__), *sorted(SNITCH_RUNTIME.iterdir())]
    return [zig.version(), hex(SIMULATOR), repr(core), *recipes, *sorted(CORE.iterdir())]
