"""Builds the simulator. The core and the bench are built once, and each NPU is linked to them."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from npu_compile.support import memory_map
from npu_compile.support.resources import LIB
from npu_compile.toolchain import ibex, verilator
from npu_compile.toolchain.cache import cached, keep_only
from npu_compile.toolchain.libraries import CORE, TEST_BENCH_FLAGS
from npu_compile.toolchain.process import together

SIM = LIB / "sim"
BOOT_ADDRESS = memory_map.BOOT_ADDRESS

_REPEATED = (
    "_accumulator", "_address_generator", "_matrix_pe", "_read_row", "_sram",
    "_stream_registers", "_vector_pe",
)  # fmt: skip
# A copy of the clock would be a clock of its own, and the other two are too wide to copy.
_COMMON_INPUTS = {"clk_i", "table_i", "words_i"}


def simulator(
    top: str | None,
    rtl: Sequence[Path],
    waves: bool,
    base: int = memory_map.DEFAULT_NPU_BASE,
    probed: Sequence[str] = (),
) -> Path:
    """The program that simulates the core with the NPU `top` at `base`, or alone.

    Variables with the names in `probed` can be sampled, which slows the simulation a little.
    """

    def build(folder: Path) -> None:
        if top:
            npu = partial(_build_npu, folder, top, rtl, waves, probed)
        else:
            npu = partial(verilator.compile_unit, folder, "no_npu", [SIM / "no_npu.cpp"], ["-O1"])
        together(partial(_bench, waves, base), npu, partial(verilator.library, waves))
        objects = [*sorted(folder.glob("*.o")), *sorted(_bench(waves, base).glob("*.o"))]
        verilator.link(folder / "simulator", [*objects, verilator.library(waves)])
        keep_only(folder, "simulator")

    key = [*_key(waves), hex(base), top or "", *rtl, *probed]
    return cached("simulator", key, build, "building the simulator") / "simulator"


def _build_npu(
    folder: Path, top: str, rtl: Sequence[Path], waves: bool, probed: Sequence[str]
) -> None:
    settings = ["`verilator_config", *sharing(rtl)]
    settings += [f'public_flat_rd -module "*" -var "{name}"' for name in probed]
    (folder / "npu.vlt").write_text("".join(f"{line}\n" for line in settings))
    options = ["-DNPU_SIMULATION", "--assert", "-fno-dfg", "npu.vlt", *["--trace"] * waves]
    verilator.verilate(folder, "Vnpu", top, rtl, options)
    flags = ["-O1", "-include", str(SIM / "assertions.h")]
    flags += [f"-DVM_TRACE={waves:d}", f"-DNPU_PROBE={bool(probed):d}"]
    together(*verilator.model_tasks(folder, "Vnpu", [SIM / "npu.cpp"], flags))


def sharing(rtl: Sequence[Path]) -> Iterator[str]:
    """Settings that give all instances of a repeated module one copy of its code.

    That halves the time to build and to run. Verilator shares code only if each instance reads
    its inputs from variables of its own, which it keeps if they are public, and if its data-flow
    pass does not look across instances.
    """
    for file in rtl:
        if file.stem.endswith(_REPEATED):
            yield f'no_inline -module "{file.stem}"'
            inputs = set(re.findall(r"\b\w+_i\b", file.read_text(errors="replace")))
            for name in sorted(inputs - _COMMON_INPUTS):
                yield f'public_flat_rd -module "{file.stem}" -var "{name}"'


def _bench(waves: bool, base: int) -> Path:
    def build(folder: Path) -> None:
        files = ibex.sources()
        addresses = {
            "BootAddress": BOOT_ADDRESS,
            "NpuFirst": base,
            "NpuLast": base + memory_map.WINDOW_BYTES - 1,
        }
        flags = ["-DSYNTHESIS", *(f"-G{name}=32'h{at:x}" for name, at in addresses.items())]
        flags += ["--trace"] * waves
        verilator.verilate(folder, "Vcore", "sim_core", [*files, SIM / "sim_core.sv"], flags)
        defines = [
            "-O1",
            *TEST_BENCH_FLAGS,
            f"-DVM_TRACE={waves:d}",
            f"-DMAIN_MEMORY={memory_map.MAIN_MEMORY:#x}",
            f"-DNPU_REGISTERS={base + memory_map.REGISTERS_OFFSET:#x}",
        ]
        together(*verilator.model_tasks(folder, "Vcore", [SIM / "main.cpp"], defines))
        keep_only(folder, "*.o")

    return cached("bench", [*_key(waves), hex(base)], build, "building the core's simulator")


def _key(waves: bool) -> list[str | Path]:
    ours = [
        Path(__file__),
        Path(memory_map.__file__),
        CORE / "test_bench.h",
        *sorted(SIM.iterdir()),
    ]
    return [*verilator.identity(), ibex.version(), str(waves), *ours]
