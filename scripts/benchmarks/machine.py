"""What the figures were measured on."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

from benchmarks.measure import BenchError, execute, table

PACKAGES = ("npu-compile", "torch-mlir", "circt", "pycde", "ziglang", "ethos-u-vela", "xdsl")
PROGRAMS = {"verilator": "NPU_VERILATOR", "c++": "NPU_CXX", "llc": "NPU_LLC", "yosys": "NPU_YOSYS"}


def describe() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    packages = {"Python": platform.python_version()} | {n: _package(n) for n in PACKAGES}
    programs = {name: _program(os.environ.get(key, name)) for name, key in PROGRAMS.items()}
    rows = [
        ("Machine", f"{_processor()}, {cores} cores, {memory:.0f} GiB, {platform.system()}"),
        ("Packages", ", ".join(f"{name} {v}" for name, v in packages.items() if v)),
        ("Programs", ", ".join(f"{name} {v}" for name, v in programs.items() if v)),
    ]
    return table(("Measured with", ""), rows, text_columns=2)


def _processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def _package(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _program(command: str) -> str | None:
    try:
        found = re.search(r"\d+(\.\d+)+", execute(command, "--version").stdout)
    except BenchError:
        return None
    return found[0] if found else None
