"""Builds the model and its datapaths as shared libraries, with Zig's Clang, and loads them."""

import ctypes
import platform
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from npu_compile.simulation.model.sizes import EngineSizes, Sizes, StreamerSizes
from npu_compile.simulation.simulator import BOOT_ADDRESS
from npu_compile.support import memory_map
from npu_compile.support.resources import LIB
from npu_compile.target.generations import GENERATIONS, NEWEST
from npu_compile.target.register_files import map_constants
from npu_compile.target.registers import COUNTER_NAMES
from npu_compile.toolchain import zig
from npu_compile.toolchain.cache import cached, keep_only
from npu_compile.toolchain.libraries import CORE

SOURCES = LIB / "model"
MOST_SPANS = 1024

_FLAGS = ("-std=c++23", "-fPIC", "-fno-exceptions", "-fno-rtti", "-w")
_PLAIN_LOOPS = ("-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops")
_X86_64_V3 = {"avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}
_X86_64_V4 = _X86_64_V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_LEVELS = (
    (_X86_64_V4, ("-march=x86-64-v4", "-mprefer-vector-width=512")),
    (_X86_64_V3, ("-march=x86-64-v3",)),
)
_REGISTER_BYTES = 1 << 20
_C_TYPES: dict[type, str] = {
    ctypes.c_uint32: "uint32_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_char_p: "const char *",
    ctypes.c_void_p: "const void *",
}


class Known(ctypes.Structure):
    """A link in the list of the datapaths that have been built."""

    _fields_: ClassVar = [
        ("unit", ctypes.c_uint32),
        ("switches", ctypes.c_char_p),
        *((name, ctypes.c_void_p) for name in ("datapath", "earlier")),
    ]


class Report(ctypes.Structure):
    """What the model tells the host. A span is a unit, a start, an end and the moving cycles."""

    _fields_: ClassVar = [
        *((name, ctypes.c_char_p) for name in ("stop", "detail")),
        ("switches", ctypes.c_void_p),  # A job of `needed_unit` waits for a datapath with these.
        ("known", ctypes.c_void_p),  # The host keeps the latest `Known` here.
        *((name, ctypes.c_uint64) for name in ("now", "called", "returned")),
        *((name, ctypes.c_uint32) for name in ("value", "pc", "trap_value", "faults")),
        *((name, ctypes.c_uint32) for name in ("pending", "running", "needed_unit", "span_count")),
        ("counters", ctypes.c_uint32 * len(COUNTER_NAMES)),
        ("spans", ctypes.c_uint64 * (4 * MOST_SPANS)),
    ]


@cache
def model_library(bank_bits: int) -> ctypes.CDLL:
    """One build serves every NPU with at most so many banks."""
    files = [*sorted(SOURCES.iterdir()), CORE / "test_bench.h"]
    texts = {"described.h": _header(bank_bits), "main.cpp": '#include "model.cpp"\n'}
    # Its loops are short or already written with vectors, so these would only add code.
    library = _built("model", texts, files, "building the model", *_PLAIN_LOOPS)
    library.model_create.restype = ctypes.c_void_p
    return library


@cache
def native(source: str) -> ctypes.c_void_p:
    """Gives the function `datapath` of this C++."""
    files = [SOURCES / "units.h", SOURCES / "block.h"]
    library = _built("datapath", {"main.cpp": source}, files, "building a datapath")
    return ctypes.cast(library.datapath, ctypes.c_void_p)


@cache
def _host() -> tuple[str, ...]:
    """The flags are part of a build's key, so machines of any kind can share a cache."""
    described = Path("/proc/cpuinfo")
    features = set(described.read_text().split() if described.is_file() else ())
    level = next((flags for needed, flags in _LEVELS if needed <= features), ())
    return f"--target={platform.machine()}-linux-musl", *level


def _built(
    kind: str, texts: dict[str, str], files: list[Path], doing: str, *more: str
) -> ctypes.CDLL:
    flags = (*_FLAGS, *more)

    def build(folder: Path) -> None:
        for name, text in texts.items():
            (folder / name).write_text(text)
        includes = ("-I.", f"-I{SOURCES}", f"-I{CORE}")
        zig.clang("-c", "main.cpp", *flags, *includes, cwd=folder, target=_host())
        zig.link("-shared", "-Bsymbolic", "main.o", "-o", "native.so", cwd=folder)
        keep_only(folder, "native.so")

    key: list[str | Path] = [zig.version(), *_host(), *flags, *texts.values(), *files]
    return ctypes.CDLL(str(cached(kind, key, build, doing) / "native.so"))


def _header(bank_bits: int) -> str:
    """No generation moves a register, so the newest map serves them all."""
    registers = map_constants(GENERATIONS[NEWEST].registers)
    values = {f"NPU_{name.upper()}": value for name, value in registers.items()} | {
        "BANK_BITS": bank_bits,
        "MOST_SPANS": MOST_SPANS,
        "MAIN_MEMORY": memory_map.MAIN_MEMORY,
        "BOOT_ADDRESS": BOOT_ADDRESS,
        "TEST_BENCH": memory_map.SIMULATOR,
        "WINDOW_BYTES": memory_map.WINDOW_BYTES,
        "REGISTERS_OFFSET": memory_map.REGISTERS_OFFSET,
        "REGISTER_BYTES": _REGISTER_BYTES,
    }
    lines = [f"#define {name} {value:#x}u" for name, value in values.items()]
    for record in (StreamerSizes, EngineSizes, Sizes, Known, Report):
        members = (_member(*field[:2]) for field in record._fields_)
        lines += [f"struct {record.__name__} {{", *members, "};"]
    return "\n".join(lines)


def _member(name: str, kind: Any) -> str:
    if issubclass(kind, ctypes.Array):
        return _member(f"{name}[{kind._length_}]", kind._type_)
    return f"  {_C_TYPES.get(kind, kind.__name__)} {name};"
