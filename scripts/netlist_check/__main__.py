"""Runs a folder's program on the ECP5 cells that its bitstream is made from, and on the RTL.

Both are driven through the serial pins. The outputs must be the host's, and the cycles and counters
must be equal. The netlist comes from the cache, or is synthesised again.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from netlist_check.cells import listing
from npu_compile.simulation import Session
from npu_compile.simulation.board.link import Line
from npu_compile.simulation.board.machine import BoardMachine
from npu_compile.simulation.board.simulated import BENCH, SimulatedLine
from npu_compile.simulation.platform import Machine
from npu_compile.simulation.session import Simulator
from npu_compile.soc import bitstream, sources
from npu_compile.soc.system import FOLDER, load_system
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import process, verilator


def netlist_simulator(netlist: Path, work: Path) -> Path:
    cells = work / "cells.txt"
    cells.write_text(listing(json.loads(netlist.read_bytes())["modules"][sources.TOP]))
    flags = ["-std=c++17", "-O2", f"-I{BENCH}", f"-DCELLS={json.dumps(str(cells))}"]
    source = Path(__file__).with_name("netlist.cpp")
    process.run([verilator.CXX.find().path, *flags, source, "-o", work / "simulator"])
    return work / "simulator"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="compiled with --board")
    folder = parser.parse_args().folder
    npu = load_npu(folder)
    system = load_system(folder / FOLDER, npu.description.id)
    netlist, _ = bitstream.synthesise(folder / FOLDER, system.rtl(npu, folder), system.board)

    class NetlistMachine(BoardMachine):
        def open_line(self, waves: Path | None) -> Line:
            return SimulatedLine(program, system)

    class NetlistSession(Session):
        def _machine(self, simulator: Simulator) -> Machine:
            machine = NetlistMachine(self.program.executable(folder), folder)
            return self._machines.setdefault(simulator, machine)

    with tempfile.TemporaryDirectory() as work:
        program = netlist_simulator(netlist, Path(work))
        with NetlistSession(folder, "soc") as cells, Session(folder, "soc") as rtl:
            runs = {"netlist": cells.call(), "RTL": rtl.call()}
    for name, run in runs.items():
        verdict = "matches" if run.match else "DIFFERS from"
        print(f"{name:<8} {run.cycles:,} cycles; {verdict} the host")
    first, second = runs.values()
    print(f"the counters {'are equal' if first.counters == second.counters else 'DIFFER'}")
    same = (first.cycles, first.counters) == (second.cycles, second.counters)
    return 0 if same and first.match and second.match else 1


if __name__ == "__main__":
    sys.exit(main())
