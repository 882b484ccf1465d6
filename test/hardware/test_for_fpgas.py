"""With `pipeline.technology = "fpga"`, products are whole and tables lie in LUT RAM."""

import json
import subprocess

import numpy as np
import pytest
from test_lookups import at, drawn, neighbours, through

from helpers.flow import Compiler
from helpers.npu_designs import MAC, datapaths
from npu_compile.hardware.generate import generate_from
from npu_compile.target.architecture_file import load_architecture
from npu_compile.toolchain.technologies import Fpga
from npu_compile.toolchain.yosys import YOSYS

SMALL = ["pipeline.technology=fpga", "vector.lanes=1", "memory.bus_bits=32", "scratchpad.kib=4"]


def cells(hw, top, *others):
    files = " ".join(f"rtl/{name}.sv" for name in (top, *others))
    script = f"read_slang {files}; {Fpga('ecp5').mapping(top)}; tee -q -o cells.json stat -json"
    subprocess.run([YOSYS.find().path, "-q", "-p", script], cwd=hw, check=True)
    return json.loads((hw / "cells.json").read_text())["design"]["num_cells_by_type"]


def test_products_are_proved_and_take_dsps_but_few_luts(tmp_path):
    architecture = load_architecture(None, [*SMALL, "matrix.shape=1x1x4"])
    made = generate_from(
        datapaths({"vector": "scale16 multiply", **MAC}), architecture, tmp_path, prove=True
    )
    assert {status for _, status in made.proofs} == {"proved"}
    for module, dsps in (("npu_matrix_pe", 4), ("npu_vector_pe", 1)):
        found = cells(tmp_path, module)
        assert found["MULT18X18D"] == dsps
        assert found.get("LUT4", 0) + 2 * found.get("CCU2C", 0) <= 4 * 32  # Adders are all.


def test_a_factors_low_zeros_take_no_dsps(tmp_path):
    architecture = load_architecture(None, SMALL)
    made = generate_from(datapaths({"vector": "raised"}), architecture, tmp_path, prove=True)
    assert {status for _, status in made.proofs} == {"proved"}
    assert cells(tmp_path, "npu_vector_pe")["MULT18X18D"] == 2


def test_a_wide_comparison_is_proved_and_takes_a_carry_chain(tmp_path):
    architecture = load_architecture(None, SMALL)
    made = generate_from(datapaths({"vector": "min32"}), architecture, tmp_path, prove=True)
    assert {status for _, status in made.proofs} == {"proved"}
    found = cells(tmp_path, "npu_vector_pe")
    assert found["CCU2C"] == 32 // 2
    assert found["LUT4"] < 2 * 32  # Most of them choose the result.


def test_a_comparison_with_a_constant_on_its_left_is_mapped_rightly(tmp_path):
    text = "module less(input [2:0] x, output y); assign y = 3'd1 < x; endmodule"
    (tmp_path / "less.v").write_text(text)
    mapping = f"read_verilog less.v; {Fpga('ecp5').mapping('less')}"
    cells = "techmap -autoproc -wb -map +/lattice/cells_sim_ecp5.v"
    proof = f"{cells}; sat -set x 1 -prove y 0 -verify less"
    subprocess.run([YOSYS.find().path, "-q", "-p", f"{mapping}; {proof}"], cwd=tmp_path, check=True)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    compiler = Compiler(tmp_path_factory.mktemp("tables"))
    (also := compiler.folder / "also.mlir").write_text(neighbours(drawn(1, 17, np.int16)))
    options = {"architecture": load_architecture(None, SMALL), "strict_proof": True, "prove": True}
    return compiler, compiler(through(drawn(0, 256, np.int8)), None, also=(also,), **options)


def test_a_table_lies_in_lut_ram(tables):
    found = cells(tables[1].folder / "hw", "npu_vector_pe", "npu_table_ram")
    assert found["TRELLIS_DPR16X4"] > 0
    assert found["LUT4"] < 8 * 256 / 2  # One look-up in flip-flops would take more.


def test_both_planes_of_such_a_table_are_loaded_and_read(tables):
    compiler, made = tables
    run = made.check()
    assert np.array_equal(run.outputs[0], at(drawn(0, 256, np.int8), run.inputs[0]))
    table = drawn(3, 17, np.int16)
    run = compiler(neighbours(table), made.folder).check()
    assert np.array_equal(run.outputs[0], np.diff(table)[run.inputs[0] & 15])
