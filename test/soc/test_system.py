"""The whole system under Verilator, through its serial line."""

import json
import shutil
import struct

import numpy as np
import pytest

import npu_compile
from npu_compile.cli.run import main
from npu_compile.simulation.board.link import Link
from npu_compile.simulation.board.machine import BoardMachine
from npu_compile.simulation.board.simulated import SimulatedLine, simulator
from npu_compile.simulation.platform import Conditions
from npu_compile.soc.system import RAM_BASE
from npu_compile.support.errors import CompileError
from npu_compile.support.memory_map import BOOT_ADDRESS, MAIN_MEMORY
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import elf

NPU = 0x1100_0000


@pytest.fixture(scope="module")
def machine(system):
    with BoardMachine(system / "sw/total.elf", system) as opened:
        opened.load(Conditions())
        yield opened


def stores(*pairs):
    """Machine code that stores each value at its address, and then spins."""

    def loaded(register, value):
        low = (value + 0x800) % 0x1000 - 0x800
        yield (value - low) % 2**32 | register << 7 | 0x37
        yield low % 0x1000 << 20 | register << 15 | register << 7 | 0x13

    words = [w for at, value in pairs for w in (*loaded(5, at), *loaded(6, value), 0x0062A023)]
    return struct.pack(f"<{len(words) + 1}I", *words, 0x6F)


def test_state_lasts_and_data_pass_through_the_sdram(system):
    model = npu_compile.load(system, simulator="soc")
    ram_end = RAM_BASE + model.report["board"]["ram_bytes"]
    assert BOOT_ADDRESS < ram_end < elf.symbols(system / "sw/total.elf")["__bss_end"] - 8000
    x, y = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 4099), np.int16)
    assert np.array_equal(model(x), x * x)
    run, modelled = model.run(y), model.run(x, simulator="model")
    assert np.array_equal(run.outputs[0], (x + y) * y)
    assert (run.jobs, run.dma_bytes) == (modelled.jobs, modelled.dma_bytes)
    assert modelled.cycles < run.cycles < 4 * modelled.cycles  # The SDRAM is slower than the model.


def test_another_program_needs_no_new_system(system, tmp_path, capsys):
    source = tmp_path / "double.mlir"
    source.write_text(
        """func.func @double(%x: tensor<7xi16>) -> tensor<7xi16> {
          %y = arith.addi %x, %x : tensor<7xi16>
          return %y : tensor<7xi16>
        }"""
    )
    later = npu_compile.compile(source, npu=system)
    assert (later.folder / "soc/soc.json").read_bytes() == (system / "soc/soc.json").read_bytes()
    assert main([str(later.folder), "--simulator", "soc", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["match"], figures["cycles_from"], figures["dma_bytes"]) == (True, "rtl", 28)
    assert "ulx3s-85f" in (later.folder / "report.html").read_text()


def test_the_core_computes_what_the_npu_cannot(system, tmp_path):
    """Its loops and its float library branch right behind loads and stores, which are slow here."""
    (source := tmp_path / "ratio.mlir").write_text(
        """func.func @ratio(%x: tensor<40xf32>, %n: tensor<40xi32>) -> tensor<40xf32> {
          %square = arith.muli %n, %n : tensor<40xi32>
          %rest = arith.remsi %square, %n : tensor<40xi32>
          %real = arith.sitofp %rest : tensor<40xi32> to tensor<40xf32>
          %y = arith.divf %real, %x : tensor<40xf32>
          return %y : tensor<40xf32>
        }"""
    )
    run = npu_compile.compile(source, npu=system, simulator="soc").run()
    x, n = run.inputs
    assert np.array_equal(run.outputs[0], np.fmod(n * n, n).astype(np.float32) / x)


def test_a_branch_behind_a_store_finds_its_target(machine):
    store, skip = stores((MAIN_MEMORY, 0))[:-4], struct.pack("<I", 0x00000C63)  # beq 0, 0, +24
    ends = [stores((0x2000_0010, status))[:-4] for status in (1, 0)]
    machine.write(BOOT_ADDRESS + 0x80, store + skip + b"".join(ends) + stores())
    assert machine.run(Conditions()).cycles == 0


def test_memory_keeps_any_bytes_at_any_alignment(machine):
    rng, ram_end = np.random.default_rng(1), RAM_BASE + machine.system.built.ram_bytes
    for start in (MAIN_MEMORY, RAM_BASE - 30, ram_end - 1100, MAIN_MEMORY + (32 << 20) - 2200):
        image = bytearray(rng.bytes(2200))
        machine.write(start, bytes(image))
        for at, size in ((1, 1), (6, 3), (1095, 9), (2199, 1)):
            image[at : at + size] = rng.bytes(size)
            machine.write(start + at, bytes(image[at : at + size]))
        assert machine.read(start, 2200) == image
        assert machine.read(start + 3, 6) == image[3:9]
    with pytest.raises(CompileError, match="no memory at or after 0x82000000"):
        machine.read(MAIN_MEMORY + (32 << 20), 4)


def test_no_two_address_lines_of_the_sdram_are_confused(machine):
    places = [MAIN_MEMORY + (1 << 20 ^ 1 << bit) for bit in range(2, 25)]
    for at in places:
        machine.link.write_word(at, at)
    assert [machine.link.read_words(at, 1)[0] for at in places] == places


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (stores((0x4000_0000, 1)), "it stored to 0x40000000, where there is no memory"),
        (stores((0x2000_0010, 3)), "main function returned 3"),
        (stores((0x2000_0018, BOOT_ADDRESS + 0x98)) + b"so\0", "assertion failed .*: so$"),
        (stores((NPU + 0x140, 8)), "the NPU faulted .* one end in main memory"),
        (stores((0x2000_0000, 0)), "reached --max-cycles"),
    ],
    ids=["trap", "exit", "assert", "fault", "limit"],
)
def test_a_bad_ending_is_explained(machine, code, message):
    machine.write(*machine.segments[0])
    machine.write(BOOT_ADDRESS + 0x80, code)
    with pytest.raises(CompileError, match=message):
        machine.run(Conditions(max_cycles=5000))


def test_a_hang_blocks_neither_the_link_nor_the_next_run(machine):
    """The reader has one element, but the job has two. The core waits for it in a store."""
    stream = [(NPU + 0x400, 1), (NPU + 0x460, 2), (NPU + 0x440, 0x1000_0000)]
    job = [(NPU + 0xC, 1), *stream, (NPU + 0x280, 2), (NPU + 0x2A4, 0), (NPU + 0x14, 1 << 16)]
    machine.write(BOOT_ADDRESS + 0x80, stores(*job))
    with pytest.raises(CompileError, match=r"the NPU hangs.*\n  vector engine: waiting"):
        machine.run(Conditions())
    machine.write(BOOT_ADDRESS + 0x80, stores((0x2000_0010, 0)))
    assert machine.run(Conditions()).counters["jobs"] == 0


@pytest.mark.parametrize("cycles_a_bit", [12.4, 20.7, 434.03])
def test_the_link_finds_the_hosts_rate(system, machine, cycles_a_bit):
    program = simulator(machine.system.rtl(load_npu(system), system))
    link = Link(SimulatedLine(program, machine.system, bit=cycles_a_bit))
    data = b"\x00\xff\x55\xaa\x01\x80\x7f\xfe"
    link.write(BOOT_ADDRESS, data)
    assert link.read(BOOT_ADDRESS, len(data)) == data
    link.line.close()


def test_the_model_of_the_sdram_notices_a_clock_that_is_too_fast(system, machine):
    board = machine.system.board
    board = board.model_copy(update={"clock": board.clock.model_copy(update={"highest_mhz": 66})})
    program = simulator(machine.system.rtl(load_npu(system), system))
    link = Link(SimulatedLine(program, machine.system.model_copy(update={"board": board})))
    with pytest.raises(CompileError, match="a rule of the SDRAM was broken"):
        link.read(MAIN_MEMORY, 4)
    link.line.close()


def test_what_a_system_cannot_do_is_refused(system, tmp_path, capsys):
    def refusal(folder, *flags):
        assert main([str(folder), *flags]) == 1
        return capsys.readouterr().err

    assert "no random stalls" in refusal(system, "--simulator=soc", "--stress")
    assert "no timeline" in refusal(system, "--simulator=soc", f"--trace={tmp_path}/t.json")
    assert "no waves" in refusal(system, f"--port={tmp_path}/tty", f"--waves={tmp_path}/w.vcd")
    copy = shutil.copytree(system, tmp_path / "copy")
    (copy / "soc/rtl/soc_link.sv").unlink()
    assert "rtl/soc_link.sv is missing" in refusal(copy, "--simulator=soc")
    (copy / "soc/soc.json").write_text("{}")
    assert "soc.json: error: this file is damaged" in refusal(copy, "--simulator=soc")
    shutil.rmtree(copy / "soc")
    assert "compile with --board" in refusal(copy, "--simulator=soc")
