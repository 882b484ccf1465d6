"""The NPU with a block swapped: for a real clock gate, or for one that breaks a rule."""

import shutil
import subprocess

import pytest

from helpers.npu_designs import Design, design
from helpers.npu_program import Program
from helpers.npu_random import RandomProgram
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import yosys

# It also checks that it is really used: most of the first transfer must pass without an edge.
LATCH_GATE = """
module other_clock_gate (input logic clk_i, enable_i, output logic clk_o);
  logic open_q;
  always_latch if (!clk_i) open_q = enable_i;
  assign clk_o = clk_i && open_q;

  int cycles = 0, edges = 0;
  always @(posedge clk_o) edges <= edges + 1;
  always @(posedge clk_i) begin
    cycles <= cycles + 1;
    if (cycles == 2000) clock_stops : assert (edges < 200);
  end
endmodule
"""


def copy_of(name, folder):
    return Design(shutil.copytree(design(name).hw, folder / "hw"), design(name).npu)


@pytest.mark.parametrize(("seed", "stress"), [(3, False), (4, True)])
def test_engines_wake_from_a_real_clock_gate(tmp_path, seed, stress):
    gated = copy_of("backwards", tmp_path)
    (gated.hw / "rtl/other_clock_gate.sv").write_text(LATCH_GATE)
    program = RandomProgram(gated, seed)
    program.copy(0, program.main, 8192)
    program.wait()
    for _ in range(40):
        program.add_any()
        program.keep_results()
    assert program.run(tmp_path, stress, seed).cycles > 2000


def test_broken_block_fires_an_assertion(tmp_path):
    broken = copy_of("dma", tmp_path)
    arbiter = broken.hw / "rtl/npu_arbiter.sv"
    arbiter.write_text(arbiter.read_text().replace("bids[p] & ~claimed[p-1]", "bids[p]"))
    program = Program(broken)
    program.copy(program.main + 16384, 8192, 8192)
    for start in range(0, 8192, 1024):
        program.copy(start, program.main, 8, [(100, 0, 8)])
    message = r"assertion one_grant_a_bank failed\n  in u_fabric.u_scratchpad.u_arbiter, at npu_arb"
    with pytest.raises(CompileError, match=message):
        program.run(tmp_path)


def test_assertions_vanish_in_synthesis():
    hw = design("dma").hw
    assert "assert (" in (hw / "rtl/npu_handshake.sv").read_text()
    netlist = yosys.elaborate(hw, "npu_axi_lite")
    assert "u_arbiter" in netlist
    assert "$check" not in netlist
    assert "offer_q" not in netlist


def test_impossible_parameter_is_refused():
    script = "read_slang -F files.f --top npu_job_queue -G Depth=3"
    done = subprocess.run(["yosys", "-p", script], cwd=design("dma").hw, capture_output=True)
    assert done.returncode
    assert b"a queue's depth must be a power of two" in done.stdout + done.stderr
