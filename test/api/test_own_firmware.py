"""Users' own programs around the library: the wrong NPU, a fault, and two NPUs in one chip."""

from pathlib import Path

import pytest

from npu_compile import driver
from npu_compile.simulation import run
from npu_compile.simulation.machine import Conditions, simulate
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Memory
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import elf, libraries, zig

ALU = Path(__file__).parents[2] / "examples" / "alu.mlir"
MAIN = """
#include <test_bench.h>
#include "here/sw/here.h"
#include "other/sw/other.h"
#include "far/sw/far.h"
_Alignas(128) int64_t a[16] = {5, 6}, b[16] = {3, 2}, y[16];
void npu_assert_failed(const char *text) { TEST_BENCH_WRITE(TEST_BENCH_ASSERT, (uintptr_t)text); }
void (*volatile linked)(const int64_t *, const int64_t *, int64_t *) = far_run;
int main(void) { BODY; return 0; }
"""


@pytest.fixture(scope="module")
def chip(tmp_path_factory):
    """Three libraries, for the simulated NPU, another in its place, and one at another address."""
    folder = tmp_path_factory.mktemp("chip")
    far = "name=far memory.npu_base=0x80000000 memory.fences=true"
    for name, settings in {"here": "", "other": "vector.lanes=2", "far": far}.items():
        source = folder / f"{name}.mlir"
        source.write_text(ALU.read_text().replace("@alu", f"@{name}"))
        architecture = load_architecture(None, settings.split())
        request = {"source": source, "architecture": architecture, "strict": True}
        driver.compile(driver.Request(output=folder / name, **request))
    return folder


def run_main(chip, body):
    (chip / "main.c").write_text(MAIN.replace("BODY", body))
    zig.clang("-c", "-Wall", "-Werror", *libraries.TEST_BENCH_FLAGS, "main.c", cwd=chip)
    archives = [f"{name}/sw/lib{name}.a" for name in ("far", "other", "here")]
    script = [f"--defsym=__memory={memory_map.MAIN_MEMORY}", "-T", libraries.CORE / "link.ld"]
    zig.link(*script, libraries.basics() / "start.o", "main.o", *archives, "-o", "a.elf", cwd=chip)
    return simulate(chip / "a.elf", chip / "here/hw", Memory(), {}, {"y": 128}, Conditions())


def test_each_library_keeps_to_its_own_npu(chip):
    done = run_main(chip, "if (other_fits_npu() || !here_fits_npu()) return 1; here_run(a, b, y)")
    inputs = [[5, 6, *[0] * 14], [3, 2, *[0] * 14]]
    assert done.dumps["y"] == run(chip / "here", inputs).expected[0].tobytes()
    symbols = elf.symbols(chip / "a.elf")
    assert (symbols["here.scratchpad"], symbols["far.scratchpad"]) == (0x1000_0000, 0x8000_0000)


def test_a_program_that_never_asks_still_stops_on_the_wrong_npu(chip):
    with pytest.raises(CompileError, match="other was compiled for another NPU than the one at 0x"):
        run_main(chip, "here_run(a, b, y); other_run(a, b, y)")


def test_results_after_a_fault_are_not_returned(chip):
    """The simulator stops at a real fault. But `far`'s registers are plain memory here."""
    registers = "volatile uint32_t *far = (uint32_t *)0x81000000;"
    working = f"{registers} far[0] = {load_npu(chip / 'far').description.id}u; far_run(a, b, y);"
    run_main(chip, f"{working} far[0] = 0; far_run(a, b, y)")  # the id is read only once
    with pytest.raises(CompileError, match="the NPU has faulted: far has no result"):
        run_main(chip, f"{working} far[1] = 1; far_run(a, b, y)")


def test_fences_are_there_only_if_asked_for(chip):
    fence = bytes.fromhex("0f00f00f")
    assert fence in (chip / "far/sw/libfar.a").read_bytes()
    assert fence not in (chip / "here/sw/libhere.a").read_bytes()


def test_the_simulator_refuses_an_npu_in_its_main_memory(chip):
    with pytest.raises(CompileError, match="where the simulated platform has its main memory"):
        run(chip / "far")
