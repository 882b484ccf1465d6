"""The wrapper against cocotbext-axi, whose bus models share nothing with this project."""

import sys
from functools import partial
from pathlib import Path

import pytest
from cocotb_tools import config
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from helpers.npu_designs import generate_into
from npu_compile.toolchain import verilator
from npu_compile.toolchain.process import together

TOP = "soc_axi_lite"
SETTINGS = "name=soc vector.lanes=2 memory.bus_bits=64 scratchpad.kib=24 memory.npu_base=0xa2000000"

# A user's replacement that keeps only the promise in the SRAM's header: data last for one cycle.
FORGETFUL_SRAM = """
module soc_sram #(parameter int unsigned Words = 2) (
  input logic clk_i, req_i, we_i, input logic [(Words > 1 ? $clog2(Words) : 1)-1:0] addr_i,
  input logic [7:0] be_i, input logic [63:0] wdata_i, output logic [63:0] rdata_o
);
  logic [7:0][7:0] words[Words];
  always_ff @(posedge clk_i) begin
    rdata_o <= req_i && !we_i ? words[addr_i] : {$urandom, $urandom};
    for (int i = 0; i < 8; i++) if (req_i && we_i && be_i[i]) words[addr_i][i] <= wdata_i[8*i+:8];
  end
endmodule
"""


def build(folder, hw):
    """Without make, which cannot take a path with spaces."""
    (folder / "bench.vlt").write_text(
        f'`verilator_config\npublic_flat_rw -module "{TOP}" -var "*"\n'
    )
    (hw / "rtl/soc_sram.sv").write_text(FORGETFUL_SRAM)
    files = [folder / "bench.vlt", *(hw / line for line in (hw / "files.f").read_text().split())]
    verilator.verilate(folder, "Vtop", TOP, files, ["--vpi", "-GIdBits=4"])
    main = config.share_dir / "lib/verilator/verilator.cpp"
    parts = {
        "model": sorted(folder.glob("Vtop*.cpp")),
        "main": [main, "verilated_vpi.cpp", "verilated_dpi.cpp"],
    }
    together(*(partial(verilator.compile_unit, folder, *part, ["-O0"]) for part in parts.items()))
    libraries = [f"-L{config.libs_dir}", f"-Wl,-rpath,{config.libs_dir}", "-lcocotbvpi_verilator"]
    objects = [folder / f"{name}.o" for name in parts]
    verilator.link(folder / TOP, [*objects, verilator.library(), *libraries])


def test_wrapper_obeys_axi(tmp_path, monkeypatch):
    if tuple(map(int, verilator.VERILATOR.find().version.split("."))) < (5, 36):
        pytest.skip("cocotb needs Verilator 5.036 or later")
    hw = generate_into(tmp_path / "hw", {"vector": "add32"}, SETTINGS).hw
    build(tmp_path, hw)
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parent), *sys.path])
    results = get_runner("verilator").test(
        "axi_bench",
        TOP,
        hdl_toplevel_lang="verilog",
        build_dir=tmp_path,
        extra_env={"NPU_HW": str(hw), "COCOTB_LOG_LEVEL": "WARNING"},
    )
    assert get_results(results) == (8, 0)
