"""Sets the energy that npu-run estimates beside a count on the netlist, for a small NPU.

The netlist is driven with the inputs that the RTL had, with real clock gates, and must give the
RTL's outputs. DIR is a folder that `npu-compile SOURCE --timing` wrote, in the open library.
"""

import argparse
import gzip
import json
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.measure import execute, table
from gate_level.cells import read_cells
from gate_level.circuit import Circuit
from npu_compile.hardware.silicon.chip import design_of
from npu_compile.support.memory_map import SIMULATOR
from npu_compile.toolchain import flat
from npu_compile.toolchain.technologies import Liberty

RESET_CYCLES, INPUT_NS = 4, 0.9
PARTS = ("switching", "internal", "clock", "leakage")
# Each of these outputs must be the RTL's whenever the one beside it is high.
QUALIFIED = {
    "m_axi_araddr_o": "m_axi_arvalid_o",
    "m_axi_awaddr_o": "m_axi_awvalid_o",
    "m_axi_wstrb_o": "m_axi_wvalid_o",
    "m_axi_wdata_o": "m_axi_wvalid_o",
}


class Bench:
    """The netlist, with its SRAM banks and clock gates."""

    def __init__(self, verilog: str, library: str) -> None:
        self.circuit = Circuit(verilog, read_cells(library))
        self.bits = self.circuit.ports
        self.banks = {bank: defaultdict[int, int](int) for bank in self._boxes("memory", "req_i")}
        self.gates = self._boxes("gate", "enable_i")

    def _boxes(self, kind: str, pin: str) -> list[str]:
        return [name.partition("_")[0] for name in self.bits if re.match(rf"{kind}\d+_{pin}", name)]

    def __getitem__(self, port: str) -> int:
        values, net = self.circuit.values, self.circuit.net
        return sum(values[net(bit)] << n for n, bit in enumerate(self.bits[port]))

    def cycle(self, ports: Mapping[str, int]) -> None:
        given = {name: ports[name] for name in ports if name in self.bits and name.endswith("i")}
        for bank, words in self.banks.items():
            if self[f"{bank}_req_i"]:
                address, mask = self[f"{bank}_addr_i"], byte_mask(self[f"{bank}_be_i"])
                if self[f"{bank}_we_i"]:
                    words[address] = words[address] & ~mask | self[f"{bank}_wdata_i"] & mask
                else:
                    given[f"{bank}_rdata_o"] = words[address]
        clocks = {"clk_i", *(f"{gate}_clk_o" for gate in self.gates if self[f"{gate}_enable_i"])}
        inputs = {b: v >> n & 1 for port, v in given.items() for n, b in enumerate(self.bits[port])}
        self.circuit.cycle(inputs, clocks, INPUT_NS)

    def differences(self, ports: Mapping[str, int]) -> Iterator[str]:
        masks = {"m_axi_wdata_o": byte_mask(ports["m_axi_wstrb_o"])}
        wanted = [port for port, valid in QUALIFIED.items() if ports[valid]]
        for port in (*wanted, *QUALIFIED.values(), "ctrl_gnt_o", "ctrl_rvalid_o", "done_o"):
            if (self[port] ^ ports[port]) & masks.get(port, -1):
                yield port


def byte_mask(strobes: int) -> int:
    return sum(0xFF << 8 * n for n in range(strobes.bit_length()) if strobes >> n & 1)


def cycles_of(waves: Path) -> Iterator[dict[str, int]]:
    """The ports of the NPU and of the core in each cycle, before the clock's edge."""
    names, scopes = defaultdict[str, list[str]](list), list[str]()
    values, time = dict[str, int](), 0
    with waves.open() as lines:
        for words in filter(None, map(str.split, lines)):
            if words[0] == "$scope":
                scopes.append(words[2])
            elif words[0] == "$upscope":
                scopes.pop()
            elif words[0] == "$var" and len(scopes) <= 2:
                names[words[3]].append(words[4] if scopes[0] == "npu" else f"core.{words[4]}")
            elif words[0][0] == "#":
                if time % 2:
                    yield values
                time = int(words[0][1:])
            elif words[0][0] in "01b":
                digits, code = (
                    (words[0][1:], words[1]) if words[1:] else (words[0][0], words[0][1:])
                )
                values |= dict.fromkeys(names.get(code, ()), int(digits, 2))


def simulate(bench: Bench, waves: Path, cycles: int) -> None:
    """Runs to the end of the call, and counts from its start."""
    for _ in range(RESET_CYCLES):
        bench.cycle({"rst_ni": 0})
    end = None
    for now, ports in enumerate(cycles_of(waves)):
        bench.cycle(ports)
        for port in bench.differences(ports):
            sys.exit(f"error: in cycle {now}, the netlist's {port} differs from the RTL's")
        if now == end:
            return
        is_store = ports["core.memory_o"] and ports["core.data_we_o"]
        if is_store and ports["core.data_addr_o"] == SIMULATOR:
            end = now + cycles
            bench.circuit.forget()
    sys.exit("error: the waves end before the call does")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/check-energy", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder, liberty = parser.parse_args().folder, Liberty.open_library()
    run = json.loads(execute("npu-run", folder, "--json").stdout)
    if not run["estimates"] or run["estimates"]["library"] != liberty.name:
        parser.error("compile DIR with --timing, and without --liberty")
    netlist = flat.synthesise(design_of(folder), liberty) / flat.VERILOG
    bench = Bench(gzip.decompress(netlist.read_bytes()).decode(), liberty.data.decode())
    with tempfile.TemporaryDirectory() as scratch:
        execute("npu-run", folder, "--no-energy", "--waves", waves := Path(scratch, "run.vcd"))
        simulate(bench, waves, run["cycles"])

    circuit, logic = bench.circuit, run["estimates"]["energy"][:-2]  # The memories come last.
    nanowatts = sum(circuit.cells[each.kind].leakage_nw for each in circuit.instances)
    leakage = {"leakage": nanowatts * run["estimates"]["microseconds"] / 1000}
    estimate = {part: 1e6 * sum(block[part] for block in logic) for part in PARTS}
    columns = [estimate, circuit.settled | leakage, circuit.glitching | leakage]
    rows = []
    for name, parts in {**{part: (part,) for part in PARTS}, "all logic": PARTS}.items():
        ours, *counts = (sum(column[part] for part in parts) for column in columns)
        figures = ((round(counted), f"{ours / counted - 1:+.1%}") for counted in counts)
        rows.append([name, round(ours), *(cell for pair in figures for cell in pair)])
    print(
        f"{len(circuit.instances):,} cells gave the RTL's outputs for {run['cycles']:,} cycles.\n"
    )
    print(table(("pJ", "Estimate", "Count", "Error", "Count with glitches", "Error"), rows))


if __name__ == "__main__":
    main()
