"""Boards' files, the choice of sizes, and the project for Vivado."""

import json
import re
import subprocess

import pytest

import npu_compile
from helpers.flow import EXAMPLES
from helpers.npu_designs import design
from npu_compile.cli.compile import main
from npu_compile.soc import routed
from npu_compile.soc.board import board_file, load_board, shipped
from npu_compile.support.errors import CompileError
from npu_compile.toolchain.yosys import YOSYS

ULX3S = board_file("ulx3s-85f").read_text()
MATMUL = EXAMPLES / "matmul.mlir"


def written(source, board, **options):
    return npu_compile.compile(source, board=board, bitstream=False, **options)


@pytest.mark.parametrize("name", shipped())
def test_the_shipped_boards_run_at_50_mhz_at_most(name):
    board = load_board(board_file(name))
    assert board.mhz(board.divider(1000)) == 50
    assert board.mhz(board.divider(33.4)) == pytest.approx(100 / 3)


@pytest.mark.parametrize("mhz", [10, 12, 27, 100, 240, 360, 400])
@pytest.mark.parametrize(
    ("name", "least", "most"), [("ecpix5-85f", 400, 800), ("arty-a7-100t", 600, 1200)]
)
def test_any_oscillator_keeps_the_pll_in_its_range(tmp_path, mhz, name, least, most):
    text = board_file(name).read_text().replace("mhz = 100", f"mhz = {mhz}")
    (file := tmp_path / "board.toml").write_text(text)
    board = load_board(file)
    assert 2 <= board.multiplier <= 64
    assert least <= board.multiplier * mhz <= most


def test_a_file_may_come_from_windows(tmp_path):
    (file := tmp_path / "my board.toml").write_bytes(ULX3S.replace("\n", "\r\n").encode("utf-16"))
    assert load_board(file) == load_board(board_file("ulx3s-85f"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("LFE5U-85F", "LFE5U-86F", r":3:1: error: the part 'LFE5U-86F-6BG381C' is not known"),
        ("BG381", "BG318", r"the part 'LFE5U-85F-6BG318C' is not known"),
        ('rx = "M1"', 'rxd = "M1"', r":15:1: error: a board has no key 'serial.rxd'\n.*'rx'"),
        ('rx = "M1"', "", r":14:1: error: the board lacks 'serial.rx'"),
        ('"M1"', '"M1\\"; LOCATE"', r":15:1: error: serial.rx cannot be"),
        ('"M1"', '"G2"', r":15:1: error: pin G2 is both clock and serial_rx"),
        ('"M1"', '"M21"', r"board.toml:15:1: error: .*BG381C has no I/O pin M21, .* serial_rx"),
        ("J18 J17", "J18 K10", r":29:1: error: .* no I/O pin K10, .* sdram_dq\[15\]"),  # Ground.
        ('"L2 F1"', '"L2, F1"', r":8:1: error: pull_up cannot be .*\n.*some pins in one text"),
        ('"L2 F1"', '"L4"', r":8:1: error: pin L4 is both serial_tx and pull_up"),
        ("BG381", "BG256", r":3:1: error: nextpnr knows no LFE5U-85F in the package CABGA256"),
        ("LFE5U-", "LFE5UM5G-", r"the part 'LFE5UM5G-85F-6BG381C' is not known"),
        ("mhz = 25", "mhz = 5", r":12:1: error: clock.mhz cannot be 5\n.* from 10 to 400"),
        ("mhz = 25", "mhz = nan", r"clock.mhz cannot be NaN"),
        ("mhz = 25", "mhz = 25\nhighest_mhz = 90", r":13:1: error: the SDRAM cannot run at 90"),
        ("mhz = 25", "mhz = 25\nlowest_mhz = 60", r"the PLL has no rate from 60 to 50"),
        ('tx = "L4"', 'tx = "L4"\nbaud = 3000000', r"1,666,666 baud at most"),
        ('"U19 E20"', '"U19"', r"sdram.dqm cannot be \"U19\"\n.*2 pins"),
        ("mib = 32", "mib = 8", r"no SDRAM of 8 MiB has 13 address lines"),
        ("LFE5U-85F-6BG381C", "xc7a35ticsg324-1L", r"SDRAM is driven only from an ECP5"),
        ("[clock]", "clock = 1\n[other]", r"a board has no key 'other'"),
    ],
)
def test_a_fault_in_a_file_has_its_place(tmp_path, old, new, message):
    (file := tmp_path / "board.toml").write_text(ULX3S.replace(old, new))
    with pytest.raises(CompileError, match=message):
        load_board(file)


def test_open_sizes_fill_the_part(tmp_path):
    (small := tmp_path / "small.toml").write_text(ULX3S.replace("-85F", "-45F"))
    macs, luts = [], []
    for board in (small, "ulx3s-85f"):
        model = written(MATMUL, board)
        found = model.report["board"]
        luts.append(found["estimated"]["luts"] / found["holds"]["luts"])
        assert 0.7 < found["estimated"]["block_rams"] / found["holds"]["block_rams"] <= 1
        m, n, k = json.loads((model.folder / "hw/npu.json").read_text())["engines"][0]["shape"]
        assert m * n * k <= found["estimated"]["dsps"] <= found["holds"]["dsps"]
        macs.append(m * n * k)
    assert 0.5 < luts[0] <= 0.6
    assert macs[0] < macs[1] == 64  # In the large part, the routing is full before the LUTs are.


@pytest.mark.parametrize(("settings", "banks"), [({}, 4), ({"scratchpad.banks": 8}, 8)])
def test_only_the_user_can_crowd_the_routing(caplog, settings, banks):
    model = written(MATMUL, "ulx3s-85f", matrix="4x4x4", settings=settings)
    assert json.loads((model.folder / "hw/npu.json").read_text())["scratchpad"]["banks"] == banks
    assert ("routing may not finish" in caplog.text) == bool(settings)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--matrix 16x16x16",
            r"[\d,]+ LUTs, of 83,640; .*4,100 DSPs, of 156.*\n.*lower matrix.shape",
        ),
        ("--set scratchpad.kib=512", r"273 block RAMs, of 208\nnote: lower scratchpad.kib,"),
        ("--set memory.bus_bits=64", r"a board's bus has 32 bits"),
        ("--set name=soc", r"would share its modules' names"),
        ("--set memory.npu_base=0x20000000", r"where a board has its memory or registers"),
        ("--target cpu", r"--board needs an NPU"),
        ("--board ulx3s-85", r"there is no board 'ulx3s-85'\nnote: did you mean 'ulx3s-85f'"),
        ("--board arty-a7-100t --timing", r"for an ECP5 only"),
        ("--board ecpix5-85f --matrix 2x2x2", r"needs 3\d\d.* KiB .* has room for 272 KiB"),
    ],
)
def test_what_cannot_fit_is_refused(tmp_path, capsys, flags, message):
    assert main([str(MATMUL), "-o", f"{tmp_path}/out", "--board=ulx3s-85f", *flags.split()]) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


def test_an_npu_with_a_wide_bus_gets_no_board():
    with pytest.raises(CompileError, match="bus_bits is 512"):
        written(MATMUL, "ulx3s-85f", npu=design("weight-stationary").hw)


def test_a_board_that_was_never_routed_does_not_silence_timing(system, source, monkeypatch):
    def too_slow_here(hw):
        raise CompileError(f"routing {hw.name} alone")

    monkeypatch.setattr(routed, "time_alone", too_slow_here)
    with pytest.raises(CompileError, match="routing hw alone"):
        npu_compile.compile(source, npu=system, fpga="ecp5", timing=True)


def test_the_project_for_vivado_is_whole(system, source):
    """Vivado is not at hand, so Yosys reads what the project lists, with Xilinx's cells."""
    model = npu_compile.compile(source, npu=system, board="arty-a7-100t")
    soc = model.folder / "soc"
    assert model.report["board"]["fastest_mhz"] is None
    assert model.report["board"]["ram_bytes"] == 128 << 10  # Vivado would round 144 KiB up.
    *files, top = re.findall(r"^  \{(.*)\}$", (soc / "project.tcl").read_text(), re.M)
    script = (
        "read_verilog -lib +/xilinx/cells_sim.v +/xilinx/cells_xtra.v; "
        f"read_slang -I rtl {' '.join(files)} --top soc_system; read_verilog {top}; "
        "hierarchy -check -top soc_top; select -list soc_top/x:*"
    )
    said = subprocess.check_output([YOSYS.find().path, "-p", script], cwd=soc, text=True)
    pinned = re.findall(r"PACKAGE_PIN.*get_ports (\w+)", (soc / "soc.xdc").read_text())
    assert sorted(re.findall(r"^soc_top/(\w+)$", said, re.M)) == sorted(pinned)
