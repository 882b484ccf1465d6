"""Verilates RTL and compiles the C++ directly: Verilator's makefiles cannot take spaces."""

import os
import shutil
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from npu_compile.toolchain.cache import cached
from npu_compile.toolchain.process import run, together
from npu_compile.toolchain.tools import Tool

VERILATOR = Tool(
    "verilator",
    ("verilator",),
    "install Verilator 5.006 or later (apt install verilator, or conda-forge's verilator)",
    oldest=(5, 6),
)
CXX = Tool(
    "cxx",
    ("g++", "clang++", "c++", f"{os.uname().machine}-conda-linux-gnu-g++"),
    "install a C++ compiler (apt install g++)",
    oldest=(8,),
)

# For a test bench's short run, -Og is best: it compiles in two thirds of the time of -O1.
QUICK = "-Og"
UNIT_BYTES = 1 << 20  # the least C++ that is worth a compiler of its own

Task = Callable[[], object]


def identity() -> list[str | Path]:
    """What a cached build depends on, besides its sources."""
    return [repr(VERILATOR.find()), repr(CXX.find()), Path(__file__)]


def verilate(
    folder: Path, prefix: str, top: str, files: Sequence[Path], flags: Sequence[str]
) -> None:
    """Writes the model's C++ into `folder`. `files` may include headers, which end in .svh."""
    (folder / "rtl").mkdir(exist_ok=True)
    copies = [Path(shutil.copy(file, folder / "rtl")).name for file in files]
    run(
        [
            VERILATOR.find().path,
            *("--cc", "--Mdir", ".", "--prefix", prefix, "--top-module", top, "-Irtl"),
            *("-O3", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style", *flags),
            *("--output-split-cfuncs", "500"),  # the compiler's time grows faster than a function
            *(f"rtl/{name}" for name in copies if not name.endswith(".svh")),
        ],
        cwd=folder,
    )


def model_tasks(
    folder: Path, prefix: str, extra: Sequence[Path], flags: Sequence[str]
) -> list[Task]:
    """Compiles a model as a few large files, since the headers take longer than most files."""
    files = sorted(folder.glob(f"{prefix}*.cpp"))
    slow = [file for file in files if "__Slow" in file.name or "__Syms" in file.name]
    fast = [file for file in files if file not in slow]
    tasks: list[Task] = []
    for name, group, level in (("fast", [*fast, *extra], []), ("slow", slow, ["-O0"])):
        size = sum(file.stat().st_size for file in group)
        count = max(1, min((os.cpu_count() or 1) // 2, size // UNIT_BYTES))
        tasks += [
            partial(compile_unit, folder, f"{name}{n}", group[n::count], [*flags, *level])
            for n in range(count)
        ]
    return tasks


def compile_unit(folder: Path, name: str, files: Sequence[Path], flags: Sequence[str]) -> None:
    """Compiles `files` as one, into NAME.o."""
    included = [word for file in files for word in ("-include", str(file))]
    folders = ["-I.", f"-I{_include()}", f"-I{_include() / 'vltstd'}"]
    common = ["-std=c++17", "-w", "-pipe", "-x", "c++", "-c", os.devnull, "-o", f"{name}.o"]
    run([CXX.find().path, *folders, *flags, *included, *common], cwd=folder)


def library(waves: bool = False) -> Path:
    """Verilator's own run-time library, as one object."""
    names = ["verilated", "verilated_threads", *["verilated_vcd_c"] * waves]

    def build(folder: Path) -> None:
        compile_unit(folder, "verilated", [_include() / f"{n}.cpp" for n in names], ["-O0"])

    key = [*identity(), *names]
    return cached("verilated", key, build, "building Verilator's library") / "verilated.o"


def link(output: Path, objects: Sequence[Path]) -> None:
    run([CXX.find().path, *objects, "-pthread", "-o", output])


def executable(
    folder: Path,
    top: str,
    sources: Sequence[Path],
    cpp_files: Sequence[Path],
    flags: Sequence[str] = (),
) -> Path:
    """Builds a test bench around the model V<top> in `folder`. `flags` are Verilator's."""
    folder = folder.absolute()
    verilate(folder, f"V{top}", top, sources, flags)
    together(*model_tasks(folder, f"V{top}", cpp_files, [QUICK]), library)
    link(folder / top, [*sorted(folder.glob("*.o")), library()])
    return folder / top


def _include() -> Path:
    return _root(VERILATOR.find().path) / "include"


@cache
def _root(verilator: Path) -> Path:
    return Path(run([verilator, "--getenv", "VERILATOR_ROOT"]).stdout.strip())
