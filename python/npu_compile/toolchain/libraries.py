"""The code that compiled programs call: built on first need, and cached."""

import platform
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from npu_compile.memory_map import SIMULATOR
from npu_compile.resources import LIB
from npu_compile.toolchain import elf, zig
from npu_compile.toolchain.cache import cached, keep_only
from npu_compile.toolchain.process import together

CORE = LIB / "runtime" / "core"
TEST_BENCH_FLAGS = (f"-I{CORE}", f"-DTEST_BENCH={SIMULATOR:#x}")
OUR_PREFIXES = ("npu_", "snrt_")  # of the functions in lib/runtime

# Zig has ported the rest of libm, into its builtins and its libc.
_MUSL_FILES = """
    __expo2 __expo2f __math_divzero __math_divzerof __math_invalid __math_invalidf __math_oflow
    __math_oflowf __math_uflow __math_uflowf __math_xflow __math_xflowf acosh asinf asinh asinhf
    atan2 atan2f atanh atanhf erf erff exp2f_data exp_data expm1 expm1f pow pow_data powf powf_data
    sinh sinhf
"""
_ZIG_CPU = ("-mcpu", "generic_rv32+m+c")


def basics() -> Path:
    """A folder with start.o, and basics.o: memcpy and its kin."""

    def build(folder: Path) -> None:
        zig.clang("-c", *TEST_BENCH_FLAGS, CORE / "start.S", CORE / "basics.c", cwd=folder)

    return cached("basics", _key(), build, "building the start-up code")


def support_for(program: Path) -> list[Path]:
    """The objects that `program` needs. Most integer programs need no builtins."""
    objects = [basics() / "basics.o"]
    missing = elf.undefined(program) - elf.symbols(objects[0]).keys()
    missing = {name for name in missing if "." not in name}  # dotted names are the model's data
    if any(name.startswith("npu_math_") for name in missing):
        objects += together(_builtins, _libm)
    elif any(not name.startswith(OUR_PREFIXES) for name in missing):
        objects.append(_builtins())
    return objects


def host_library() -> Path:
    """The same libm, and the compiler's builtins, as a shared library for this machine."""

    def build(folder: Path) -> None:
        target = f"{platform.machine()}-linux-musl"
        flags = ("-target", target, "-mcpu", "baseline", "-fPIC")
        together(
            partial(_build_zig_builtins, folder, flags),
            partial(_build_libm, folder, flags, (f"--target={target}", "-fPIC")),
        )
        zig.clang("-c", CORE / "bf16.c", cwd=folder, target=(f"--target={target}", "-fPIC"))
        _merge(folder, "all.o", ["bf16.o", "libm.o", "zig_builtins.o"])
        zig.link("-shared", "-Bsymbolic", "-znoexecstack", "all.o", "-o", "host.so", cwd=folder)
        keep_only(folder, "host.so")

    key = [*_key(), platform.machine()]
    return cached("host-libm", key, build, "building the math library for the host") / "host.so"


def _builtins() -> Path:
    def build(folder: Path) -> None:
        _build_zig_builtins(folder, ("-target", "riscv32-freestanding", *_ZIG_CPU))
        musl = _musl(["fma", "scalbn"])
        zig.clang("-c", "-Dfma=musl_fma", *_musl_flags("riscv32"), *musl, cwd=folder)
        zig.clang("-c", CORE / "ieee.c", CORE / "divide.c", CORE / "bf16.c", cwd=folder)
        ours = ["ieee.o", "divide.o", "bf16.o", *_objects(musl)]
        _merge(folder, "builtins.o", [*ours, basics() / "basics.o", "zig_builtins.o"])
        keep_only(folder, "builtins.o")

    return cached("builtins", _key(), build, "building soft floats for the core") / "builtins.o"


def _libm() -> Path:
    def build(folder: Path) -> None:
        _build_libm(folder, ("-target", "riscv32-linux-musl", *_ZIG_CPU), zig.RISCV)
        keep_only(folder, "libm.o")

    return cached("libm", _key(), build, "building the math library for the core") / "libm.o"


def _build_zig_builtins(folder: Path, flags: Sequence[str]) -> None:
    zig.build_object(zig.sources() / "compiler_rt.zig", "zig_builtins.o", *flags, cwd=folder)


def _build_libm(folder: Path, zig_flags: Sequence[str], target: Sequence[str]) -> None:
    zig.build_object(zig.sources() / "c.zig", "zig_libc.o", "-lc", *zig_flags, cwd=folder)
    machine = zig_flags[1].split("-")[0]
    files = [CORE / "math.c", *_musl(_MUSL_FILES.split())]
    zig.clang("-c", *_musl_flags(machine), *files, cwd=folder, target=target)
    wanted = [f"--undefined={n}" for n in elf.symbols(folder / "math.o") if n.startswith("npu_")]
    _merge(folder, "libm.o", ["--gc-sections", *wanted, *_objects(files), "zig_libc.o"])


def _musl(names: Sequence[str]) -> list[Path]:
    return [zig.sources() / "libc/musl/src/math" / f"{name}.c" for name in names]


def _musl_flags(machine: str) -> list[str]:
    folders = [f"musl/arch/{machine}", "musl/arch/generic", "musl/src/include", "musl/src/internal"]
    folders += [f"include/{machine}-linux-musl", "include/generic-musl"]
    return ["-w", "-std=c11", *(f"-I{zig.sources() / 'libc' / folder}" for folder in folders)]


def _objects(files: Sequence[Path]) -> list[str]:
    return [f"{file.stem}.o" for file in files]


def _merge(folder: Path, output: str, inputs: Sequence[str | Path]) -> None:
    """Where two inputs define a symbol, the first wins."""
    zig.link("-r", "--unique", *inputs, "-o", output, cwd=folder)
    elf.weaken(folder / output)


def _key() -> list[str | Path]:
    recipes = [Path(__file__), Path(zig.__file__)]
    return [zig.version(), hex(SIMULATOR), *recipes, *sorted(CORE.iterdir())]
