"""The DMA against cocotbext-axi, an AXI4 model that shares nothing with this project."""

import sys
from functools import partial
from pathlib import Path

import pytest
from cocotb_tools import config
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from npu_compile.hardware.top import outer_ports
from npu_compile.toolchain import verilator
from npu_compile.toolchain.process import together
from support.npu_designs import design


def wrapper(npu):
    """The model wants AXI's own signal names, and ids."""
    ports, connections = [], []
    for port, bits in outer_ports(npu).items():
        name = port[2:-2] if port.startswith("m_axi") else port
        ports.append(f"{'input' if port[-1] == 'i' else 'output'} logic [{bits - 1}:0] {name}")
        connections.append(f".{port}({name})")
    ports += ["output logic axi_arid, axi_awid", "input logic axi_rid, axi_bid"]
    declared = ",\n".join(f"{port.replace('[0:0] ', '')}" for port in ports)
    return f"""module bench({declared});
        assign {{axi_arid, axi_awid}} = 0;
        {npu.top_module} u_npu({", ".join(connections)});
    endmodule\n"""


def build(folder, dma):
    """Without make, which cannot take a path with spaces."""
    (folder / "bench.vlt").write_text(
        '`verilator_config\npublic_flat_rw -module "bench" -var "*"\n'
    )
    (folder / "bench.sv").write_text(wrapper(dma.npu))
    files = [dma.hw / line for line in (dma.hw / "files.f").read_text().split()]
    files = [folder / "bench.vlt", *files, folder / "bench.sv"]
    verilator.verilate(folder, "Vtop", "bench", files, ["--vpi"])
    main = config.share_dir / "lib/verilator/verilator.cpp"
    parts = {
        "model": sorted(folder.glob("Vtop*.cpp")),
        "main": [main, "verilated_vpi.cpp", "verilated_dpi.cpp"],
    }
    together(*(partial(verilator.compile_unit, folder, *part, ["-O0"]) for part in parts.items()))
    libraries = [f"-L{config.libs_dir}", f"-Wl,-rpath,{config.libs_dir}", "-lcocotbvpi_verilator"]
    objects = [folder / f"{name}.o" for name in parts]
    verilator.link(folder / "bench", [*objects, verilator.library(), *libraries])


def test_dma_obeys_axi4(tmp_path, monkeypatch):
    if tuple(map(int, verilator.VERILATOR.find().version.split("."))) < (5, 36):
        pytest.skip("cocotb needs Verilator 5.036 or later")
    build(tmp_path, design("dma"))
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parent), *sys.path])
    results = get_runner("verilator").test(
        "axi_bench",
        "bench",
        hdl_toplevel_lang="verilog",
        build_dir=tmp_path,
        extra_env={"NPU_HW": str(design("dma").hw), "COCOTB_LOG_LEVEL": "WARNING"},
    )
    assert get_results(results) == (3, 0)
