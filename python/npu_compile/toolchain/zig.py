"""The Clang, LLD and archiver inside the ziglang wheel."""

from collections.abc import Sequence
from functools import cache
from importlib import metadata, util
from pathlib import Path

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import tools
from npu_compile.toolchain.process import run

RISCV = ("--target=riscv32-unknown-unknown-elf", "-march=rv32imc_zicsr", "-mabi=ilp32")

# No flag here may let one target round differently from another.
_COMMON = (
    "-O2", "-ffreestanding", "-nostdinc", "-ffp-contract=off", "-ffunction-sections",
    "-fdata-sections", "-fno-addrsig", "-fno-ident", "-Wno-unused-command-line-argument",
)  # fmt: skip


@cache
def _installed() -> tuple[Path, str]:
    spec = util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise CompileError("the ziglang package is missing", remedy="pip install ziglang")
    return Path(spec.origin).parent, metadata.version("ziglang")


def version() -> str:
    tools.record("zig", _installed()[1])
    return _installed()[1]


def sources() -> Path:
    """Zig's lib/ folder, with the builtins and libm."""
    return _installed()[0] / "lib"


def clang(*arguments: str | Path, cwd: Path, target: Sequence[str] = RISCV) -> None:
    """Runs Clang itself: `zig cc` would add a cache of its own, sanitizers and debug paths."""
    _zig("clang", *target, *_COMMON, "-isystem", sources() / "include", *arguments, cwd=cwd)


def build_object(source: Path, output: str, *flags: str, cwd: Path) -> None:
    """Compiles one of Zig's own libraries, to LLVM IR if `output` ends in .ll."""
    is_ir = output.endswith(".ll")
    emit = ("-fno-emit-bin", f"-femit-llvm-ir={output}") if is_ir else (f"-femit-bin={output}",)
    _zig(
        "build-obj", source, *flags, "-OReleaseFast", "-fstrip", "-fno-builtin",
        "-fno-compiler-rt", "-ffunction-sections", "-fdata-sections", *emit,
        "--cache-dir", "zig-cache", "--global-cache-dir", "zig-cache", cwd=cwd,
    )  # fmt: skip


def link(*arguments: str | Path, cwd: Path) -> None:
    _zig("ld.lld", *arguments, cwd=cwd)


def archive(name: str, members: Sequence[str | Path], cwd: Path) -> None:
    _zig("ar", "--format=gnu", "rcsD", name, *members, cwd=cwd)


def _zig(*arguments: str | Path, cwd: Path) -> None:
    run([_installed()[0] / "zig", *arguments], cwd=cwd)
