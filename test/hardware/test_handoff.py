"""What a hardware team does with hw/: lint it, synthesise its SRAM, put two NPUs in one chip."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from pyslang.driver import CommandLineOptions, Driver

from helpers.npu_designs import DESIGNS, design


def tool(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def files(hw):
    return [str(hw / line) for line in (hw / "files.f").read_text().split()]


@pytest.mark.parametrize("name", DESIGNS)
def test_slang_has_no_warning(name):
    slang = Driver()
    slang.addStandardArgs()
    command = f'slang -Werror -F "{design(name).hw}/files.f"'
    assert slang.parseCommandLine(command, CommandLineOptions())
    assert slang.processOptions()
    assert slang.parseAllSources()
    assert slang.runFullCompilation(True)


@pytest.mark.parametrize("name", ["vector", "broadcast", "backwards", "in-order"])
def test_no_signal_is_only_numbered(name):
    for path in (design(name).hw / "rtl").iterdir():
        assert not re.search(r"\b_GEN", path.read_text()), path.name


def test_two_npus_fit_one_chip(tmp_path):
    paths = [*files(design("no-readers").hw), *files(design("backwards").hw)]
    chip = tmp_path / "chip.sv"
    chip.write_text("""
        module chip;
          npu_axi_lite u_first ();
          other_axi_lite #(.IdBits(6)) u_second ();
          if ($bits(npu_pkg::bus_t) != 512 || $bits(other_pkg::bus_t) != 32) begin : g
            $error("the packages got mixed");
          end
        endmodule\n""")
    tool("verilator", "--lint-only", "-Wall", "-Wno-PINMISSING", *paths, chip, cwd=tmp_path)
    assert not any("`define" in Path(path).read_text() for path in paths)


@pytest.mark.parametrize(
    ("synthesis", "block"),
    [("synth_xilinx -run :map_ffram", "RAMB"), ("synth_ecp5 -run :map_ffram", "DP16KD")],
)
def test_sram_is_block_ram(synthesis, block):
    script = f"read_slang rtl/npu_sram.sv -G Words=512; {synthesis}; stat"
    cells = tool("yosys", "-p", script, cwd=design("dma").hw).rpartition("=== npu_sram ===")[2]
    assert block in cells
    assert "$mem" not in cells
    assert "dff" not in cells


@pytest.mark.parametrize("block", ["npu_fifo -G Width=32 -G Depth=2", "npu_read_row -G Depth=3"])
def test_buffers_are_lut_ram(block):
    script = f"read_slang -F files.f --top {block}; synth_ecp5 -run :map_ffram; stat"
    cells = tool("yosys", "-p", script, cwd=design("dma").hw).rpartition("=== npu_")[2]
    assert "DPR16X4" in cells
    assert "$mem" not in cells


def test_fusesoc_lints_the_core(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    hw, core = design("dma").hw, "npu-compile:npu:npu"
    run = [sys.executable, "-m", "fusesoc.main", f"--cores-root={hw}", "run", "--target=lint"]
    tool(*run, core, cwd=tmp_path)
    exported = sorted(path.name for path in tmp_path.rglob("*.sv"))
    assert exported == sorted(path.name for path in (hw / "rtl").iterdir())
    tool(*run, "--flag=npu_own_sram", "--setup", "--build-root=own", core, cwd=tmp_path)
    kept = sorted(path.name for path in (tmp_path / "own").rglob("*.sv"))
    assert kept == [name for name in exported if name != "npu_sram.sv"]


def test_bender_lists_the_same_files_in_the_same_order():
    hw = design("backwards").hw
    manifest = yaml.safe_load((hw / "Bender.yml").read_text())
    cells, logic = manifest["sources"][:2], manifest["sources"][2:]
    assert manifest["package"] == {"name": "other"}
    assert cells == [
        {"target": "not(other_own_sram)", "files": ["rtl/other_sram.sv"]},
        {"target": "not(other_own_clock_gate)", "files": ["rtl/other_clock_gate.sv"]},
    ]
    replaceable = [cell["files"][0] for cell in cells]
    assert logic == [f for f in (hw / "files.f").read_text().split() if f not in replaceable]
