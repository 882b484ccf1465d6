"""The core and the NPU together: traces, waves, and every way in which a run can end badly."""

import json
import shutil
from pathlib import Path

import pytest

from npu_compile import driver
from npu_compile.cli.run import main
from npu_compile.simulation import run
from npu_compile.simulation.machine import Conditions, simulate
from npu_compile.simulation.model.machine import ModelledMachine
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Memory
from npu_compile.target.existing import load_npu
from npu_compile.target.register_files import runtime_files
from npu_compile.target.registers import Queue
from npu_compile.toolchain import libraries, process, verilator, zig

ALU = Path(__file__).parents[2] / "examples" / "alu.mlir"


@pytest.fixture(scope="module")
def alu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platform") / "the alu"
    driver.compile(driver.Request(output=folder, source=ALU, strict=True))
    return folder


def run_c(alu, folder, body):
    files = runtime_files(load_npu(alu).description)
    files["main.c"] = f"""#include "npu_runtime.h"
        #include <test_bench.h>
        #define LOCAL ((char *){memory_map.DEFAULT_NPU_BASE})
        char buffer[4096];
        int deep(int n) {{ volatile char frame[64] = {{n}}; return deep(n + 1) + frame[0]; }}
        int main(void) {{ TEST_BENCH_WRITE(TEST_BENCH_CALL, 0); {body} return 0; }}"""
    for name, text in files.items():
        (folder / name).write_text(text)
    sources = [name for name in files if name.endswith(".c")]
    zig.clang("-c", "-w", *libraries.TEST_BENCH_FLAGS, *sources, cwd=folder)
    objects = [*folder.glob("*.o"), *libraries.basics().glob("*.o")]
    script = [f"--defsym=__memory={memory_map.MAIN_MEMORY}", "-T", libraries.CORE / "link.ld"]
    zig.link(*script, *objects, "-o", "main.elf", cwd=folder)
    return simulate(folder / "main.elf", alu / "hw", Memory(), {}, {}, Conditions())


def test_spans_and_counters_agree(alu):
    result = run(alu)
    assert result.match
    assert result.jobs == sum(span.queue == Queue.VECTOR for span in result.spans) >= 1
    assert all(0 <= span.start < span.end <= result.cycles for span in result.spans)
    for unit in Queue:
        moving = sum(span.moving for span in result.spans if span.queue == unit)
        assert moving == result.counters[f"{unit.name.lower()}_busy"]
    assert run(alu, stress=True).cycles > result.cycles


def test_the_runtime_is_visible_in_the_assembly_and_inlined_in_the_library(alu):
    (assembly,), (library,) = (alu.glob(pattern) for pattern in ("sw/*.s", "sw/*.a"))
    assert "call\tsnrt_ssr_read" in assembly.read_text()
    assert not any(name in library.read_bytes() for name in (b"snrt_", b"npu_start", b"npu_dma"))


def test_operands_in_the_scratchpad(alu, tmp_path):
    folder = tmp_path / "local"
    driver.compile(driver.Request(output=folder, source=ALU, npu=alu, operands="scratchpad"))
    result = run(folder, stress=True)
    assert (result.match, result.dma_bytes) == (True, 0)
    assert f"*){memory_map.DEFAULT_NPU_BASE:#x}u" in next(folder.glob("sw/*.h")).read_text()


def test_trace_and_waves(alu, tmp_path, capsys):
    trace, waves = tmp_path / "trace.json", tmp_path / "my waves.vcd"
    assert main([str(alu), "--json", "--trace", str(trace), "--waves", str(waves)]) == 0
    cycles = json.loads(capsys.readouterr().out)["cycles"]
    assert cycles == run(alu).cycles  # with waves the NPU's clock never stops
    events = json.loads(trace.read_text())["traceEvents"]
    tracks = {event["args"]["name"] for event in events if event["ph"] == "M"}
    assert tracks > {"DMA in", "DMA out", "vector engine"}
    assert max(event["ts"] + event["dur"] for event in events if event["ph"] == "X") == cycles
    text = waves.read_text()
    assert all(word in text for word in ("m_axi_arvalid_o", "u_ibex", f"\n#{2 * cycles}\n"))


def test_firmware_for_another_npu(alu, tmp_path):
    other = tmp_path / "other"
    driver.compile(driver.Request(output=other, source=ALU, fuse=False))
    shutil.rmtree(other / "hw")
    with pytest.raises(CompileError, match="hw/ is missing"):
        run(other)
    shutil.copytree(alu / "hw", other / "hw")
    with pytest.raises(CompileError, match="compiled for another NPU"):
        run(other)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            """snrt_ssr_enable(); npu_loop(NPU_UNIT_VECTOR, 0, 64);
            npu_shape(NPU_UNIT_VECTOR, 1, 0, NPU_NO_LEVEL, 0, NPU_NO_LEVEL, NPU_NO_LEVEL, 1);
            snrt_ssr_loop_1d(0, 4, 8); npu_ssr_element(0, 8); snrt_ssr_read(0, 0, LOCAL);
            npu_start(NPU_UNIT_VECTOR);
            npu_after(NPU_FLAG(NPU_UNIT_VECTOR, 1)); snrt_dma_start_1d(buffer, LOCAL, 8);
            snrt_dma_wait_all();""",
            "the NPU hangs: .*\n  DMA out, job 1: waiting for another unit's flag\n"
            "  vector engine, job 1: waiting for operands",
        ),
        (
            "snrt_dma_start_1d(buffer, buffer, 8); snrt_dma_wait_all();",
            "faulted .* one end in main",
        ),
        (
            "snrt_dma_start_1d(LOCAL, (char *)0xc0000000, 8); snrt_dma_wait_all();",
            r"a burst lies outside main memory \(0xc0000000\)",
        ),
        (
            "snrt_dma_start_1d(LOCAL, buffer, 4096); TEST_BENCH_WRITE(TEST_BENCH_RETURN, 0);",
            "returned before the NPU had finished\n  DMA in, job 1: running",
        ),
        ("*(volatile int *)0x40 = 1;", "trapped at 0x8001.* stored to 0x00000040"),
        ("return *(volatile int *)0x18000000;", "loaded from 0x18000000"),
        ("__builtin_trap();", "an illegal instruction"),
        ("return deep(0);", "its stack of 64 KiB overflowed"),
        ("return 3;", "main function returned 3"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_endings(alu, tmp_path, body, message):
    with pytest.raises(CompileError, match=message):
        run_c(alu, tmp_path, body)
    with pytest.raises(CompileError, match=message):
        ModelledMachine(tmp_path / "main.elf", alu / "hw", Memory()).simulate({}, {}, Conditions())


def test_main_memory_model(tmp_path):
    source = Path(__file__).with_name("axi_slave_test.cpp")
    flags = [f"-I{libraries.LIB / 'sim'}", f"-DMAIN_MEMORY={memory_map.MAIN_MEMORY}"]
    verilator.compile_unit(tmp_path, "test", [source], flags)
    verilator.link(tmp_path / "test", [tmp_path / "test.o"])
    assert process.run([tmp_path / "test"]).stdout.splitlines() == [
        "read beats in cycles 20 21 22 23",
        "write response in cycle 21, bytes 0 7 7 0",
        "a burst crosses a 4 KiB boundary",
        "a burst is not incrementing",
        "a burst's beats are wider than the bus",
        "WLAST does not mark a burst's last beat",
        "a write strobe is set outside its beat's bytes",
        "a read address changed in a stall",
    ]
