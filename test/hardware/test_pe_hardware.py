import random
import re

import pytest

from benchmarks import pe_area
from helpers.kernels import Simulator, binary, kernel, merged, random_kernel, requantisation
from npu_compile.hardware import circt
from npu_compile.hardware.export.verilog import LOWERING, export
from npu_compile.hardware.pe.delays import DELAYS, Margins, logic_levels
from npu_compile.hardware.pe.module import build_pe
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import process, tools
from npu_compile.toolchain.verilator import VERILATOR

OVERHEAD = DELAYS.overhead(enabled=True)
DIVIDE = kernel(
    "i32 i32", "%one = constant 1 : i32; %d = ori %b, %one : i32; %y = divui %a, %d : i32"
)


def built(datapath, **options):
    """The PE's figures, and the bits of its pipeline registers."""
    with circt.design():
        pe = build_pe(datapath, "pe", **options)
        operations = pe.op.entry_block.operations
        return pe, sum(
            circt.width(op.result) for op in operations if "compreg" in op.operation.name
        )


@pytest.mark.parametrize("source", [binary("muli", "i64"), DIVIDE], ids=["multiply", "divide"])
def test_stages_cut_through_large_units_evenly(source):
    datapath = merged(source)
    whole = built(datapath, stages=0)[0].depth
    for stages in (1, 2):
        simulator = Simulator(datapath, stages)
        simulator.check(source, datapath.kernels[0].mapping)
        assert simulator.pe.stages == stages
        assert simulator.pe.depth - OVERHEAD <= 1.15 * (whole - OVERHEAD) / (stages + 1)


def test_there_are_exactly_as_many_stages_as_asked_for():
    source = binary("xori", "i8")
    datapath = merged(source)
    Simulator(datapath, 9).check(source, datapath.kernels[0].mapping)
    assert built(datapath, stages=9)[1] == 9 * 8  # the result is held, not the two operands


def test_the_depth_target_picks_the_fewest_stages():
    datapath = merged(DIVIDE)
    pe, _ = built(datapath, depth=60)
    assert (
        pe.depth - 1
        <= OVERHEAD + logic_levels(60, True)
        < built(datapath, stages=pe.stages - 1)[0].depth
    )
    assert built(merged(binary("addi")))[0].stages == 0


def test_switches_and_registers_need_no_pipeline_registers():
    late = kernel("i8 i8 i8!", "%s = addi %a, %b : i8; %y = addi %s, %c : i8", "i8")
    assert built(merged(late), stages=1, margins=Margins())[1] == 8


@pytest.mark.parametrize("signs", [("extsi", "extsi"), ("extui", "extsi"), ("extui", "extui")])
@pytest.mark.parametrize("widths", [(1, 9), (7, 8), (13, 4), (17, 32)])
def test_widening_multipliers(signs, widths):
    (a, b), (p, q) = widths, signs
    body = f"%p = {p} %a : i{a} to i64; %q = {q} %b : i{b} to i64; %y = muli %p, %q : i64"
    source = kernel(f"i{a} i{b}", body, "i64")
    for in_array in (False, True):
        datapath = merged(source, fixed_streams=in_array)
        Simulator(datapath).check(source, datapath.kernels[0].mapping, count=60)


def test_systemverilog_is_lint_clean_and_the_same_every_time(tmp_path):
    rng = random.Random(3)
    datapaths = [merged(*(random_kernel(rng) for _ in range(3))) for _ in range(5)]
    datapaths.append(merged(requantisation(0, 1, 3, per_channel=True), DIVIDE))

    def files():
        with circt.design() as top:
            for number, datapath in enumerate(datapaths):
                build_pe(datapath, f"pe{number}", number % 3)
            return export(top)

    first = files()
    assert first == files()
    assert "multiplier0" in first["pe5.sv"]
    for name, text in first.items():
        assert not re.search(r"'[bh]x|automatic", text)
        (tmp_path / name).write_text(text)
    lint = [VERILATOR.find().path, "--lint-only", "-Wall", "-Wno-MULTITOP", *first]
    process.run(lint, cwd=tmp_path)


def test_merging_is_smaller_than_sharing_nothing():
    (row,) = pe_area.compare([pe_area.OPSETS / "filters.mlir"])
    assert row.merged.transistors < 0.5 * row.unshared.transistors


MOCK = """#!/usr/bin/env python3
import sys
from pathlib import Path
if sys.argv[1] == "--version":
    print("LLVM version 22\\nCIRCT firtool-1.140.0")
elif "hw.module @pe" in Path(sys.argv[1]).read_text():
    {action}
"""
WRITES = 'Path("pe.sv").write_text(" ".join(sys.argv[2:]))'


def export_with_mock(folder, name, action=WRITES):
    program = folder / "my tools" / name
    program.parent.mkdir()
    program.write_text(MOCK.format(action=action))
    program.chmod(0o755)
    with circt.design() as top:
        build_pe(merged(binary("addi")), "pe")
        return export(top, program)


def test_export_through_firtool(tmp_path):
    with tools.recording() as used:
        files = export_with_mock(tmp_path, "firtool")
    assert files == {"pe.sv": "--format=mlir --split-verilog -o ."}
    assert used == {"firtool": "firtool-1.140.0"}


def test_export_through_circt_opt(tmp_path):
    pipeline = f"builtin.module({LOWERING},export-split-verilog{{dir-name=.}})"
    flags = export_with_mock(tmp_path, "circt-opt")["pe.sv"]
    assert flags == f"--pass-pipeline={pipeline} -o lowered.mlir"
    with circt.design():
        circt.passmanager.PassManager.parse(pipeline)  # CIRCT's own library knows every pass


@pytest.mark.parametrize(
    ("action", "message"),
    [("pass", "did not write pe.sv"), ("sys.exit('no such flag')", "no such flag")],
)
def test_an_exporter_that_fails(tmp_path, action, message):
    with pytest.raises(CompileError, match=message):
        export_with_mock(tmp_path, "firtool", action)


def test_an_exporter_that_is_missing(tmp_path):
    with circt.design() as top, pytest.raises(CompileError, match="cannot run"):
        export(top, tmp_path / "firtool")
