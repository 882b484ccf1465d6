"""The handwritten RTL, under an architecture's prefix."""

import re
from graphlib import TopologicalSorter

from npu_compile.support.resources import LIB
from npu_compile.target.description import Npu

PARAMETERS, TOP = "params_pkg", "top"  # generated, and so not in the library
WRAPPER, SRAM = "axi_lite", "sram"
_NAME = re.compile(r"\bnpu_(\w+)")
_COMMENT = re.compile(r"//.*")


def library_files(prefix: str, npu: Npu) -> dict[str, str]:
    """The names and texts of the files that this NPU needs, each after those that it uses."""
    texts = {
        path.stem.removeprefix("npu_"): path.read_text(encoding="utf-8")
        for path in (LIB / "rtl").rglob("npu_*.sv")
    }
    absent = {"vector_engine", "matrix_engine"} - {f"{each.kind}_engine" for each in npu.engines}
    uses: dict[str, list[str]] = {}
    waiting = [WRAPPER, "fabric", *["accumulator"] * (npu.matrix is not None)]
    while waiting:
        name = waiting.pop()
        if name not in uses:
            named = set(_NAME.findall(_COMMENT.sub("", texts[name])))
            uses[name] = sorted(named - absent - {name, PARAMETERS, TOP})
            waiting += uses[name]
    order = sorted(TopologicalSorter(uses).static_order(), key=lambda name: name != "pkg")
    return {f"{prefix}_{name}.sv": _NAME.sub(rf"{prefix}_\1", texts[name]) for name in order}
