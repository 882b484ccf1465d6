"""The handwritten RTL, under an architecture's prefix."""

from graphlib import TopologicalSorter
from pathlib import Path

from npu_compile.hardware.export.tokens import tokens
from npu_compile.hardware.pe.table_unit import in_ram
from npu_compile.support.resources import LIB
from npu_compile.target.description import Npu

PARAMETERS, TOP = "params_pkg", "top"  # These two are generated, and so are not in the library.
WRAPPER = "axi_lite"
REPLACEABLE = "sram", "clock_gate"  # Users put their own technology's cells in place of these.
OWN_PREFIX = "npu_"  # Every module and package has it, and no other name does.


def library_files(prefix: str, npu: Npu, fpga: bool = False) -> dict[str, str]:
    """The names and texts of the files that this NPU needs, each after those that it uses."""
    paths = {path.stem.removeprefix(OWN_PREFIX): path for path in (LIB / "rtl").rglob("*.sv")}
    absent = {"vector_engine", "matrix_engine"} - {f"{each.kind}_engine" for each in npu.engines}
    if not npu.engines:
        absent.add("engine_clocks")
    texts: dict[str, str] = {}
    uses: dict[str, list[str]] = {}
    waiting = [WRAPPER, "fabric", *["accumulator"] * (npu.matrix is not None)]
    waiting += ["table_ram"] * in_ram(npu.vector.datapath.table if npu.vector else None, fpga)
    while waiting:
        if (name := waiting.pop()) not in uses:
            texts[name], named = _renamed(paths[name], prefix)
            uses[name] = sorted(named - absent - {name, PARAMETERS, TOP})
            waiting += uses[name]
    order = sorted(TopologicalSorter(uses).static_order(), key=lambda name: name != "pkg")
    return {f"{prefix}_{name}.sv": texts[name] for name in order}


def _renamed(path: Path, prefix: str) -> tuple[str, set[str]]:
    """Gives the file's text under another prefix, and the modules and packages that it names."""
    source = path.read_text(encoding="utf-8").encode()
    names = [(offset, text) for offset, text in tokens(source) if text.startswith(OWN_PREFIX)]
    for offset, _ in reversed(names):
        source = source[:offset] + f"{prefix}_".encode() + source[offset + len(OWN_PREFIX) :]
    return source.decode(), {text.removeprefix(OWN_PREFIX) for _, text in names}
