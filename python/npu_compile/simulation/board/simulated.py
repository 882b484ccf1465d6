"""A line to the system under Verilator. Its time is counted in cycles, so no run is flaky."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from npu_compile.simulation.simulator import sharing
from npu_compile.soc.registers import SILENCE_BITS
from npu_compile.soc.sources import SOURCES, SYSTEM
from npu_compile.soc.system import System
from npu_compile.toolchain import process, verilator
from npu_compile.toolchain.cache import cached, keep_only

BENCH = SOURCES / "sim"
FASTEST = 4  # The system takes its rate from the host, and a bit may last so few cycles.


class SimulatedLine:
    name = "the simulated system"

    def __init__(
        self, program: Path, system: System, waves: Path | None = None, bit: float = FASTEST
    ) -> None:
        board, stack = system.board, ExitStack()
        sdram = system.built.sdram_bytes, board.sdram.row_bits if board.sdram else 0
        numbers = *sdram, board.clock.lowest_mhz, board.clock.highest_mhz, bit
        command: process.Command = [program, *map(str, numbers), waves.absolute() if waves else ""]
        self._ask = stack.enter_context(process.conversation(command))
        self._end = weakref.finalize(self, stack.close)

    def exchange(self, request: bytes, size: int) -> bytes:
        patience = (1 << SILENCE_BITS) + 1000
        return bytes.fromhex(self._ask(f"{size} {patience} {request.hex()}"))

    def idle(self) -> None:
        """Asking for the status takes the simulator long enough."""

    def close(self) -> None:
        self._end()


def simulator(rtl: Sequence[Path], waves: bool = False) -> Path:
    """Builds the bench around `soc_system`, with the macro that synthesis defines."""

    def build(folder: Path) -> None:
        (folder / "soc.vlt").write_text("\n".join(["`verilator_config", *sharing(rtl), ""]))
        options = ["-DSYNTHESIS", "-fno-dfg", "soc.vlt", *["--trace"] * waves]
        verilator.verilate(folder, "Vsoc", SYSTEM, rtl, options)
        compiling = ["-O1", f"-DVM_TRACE={waves:d}"]
        tasks = verilator.model_tasks(folder, "Vsoc", [BENCH / "bench.cpp"], compiling)
        process.together(*tasks, partial(verilator.library, waves))
        verilator.link(
            folder / "simulator", [*sorted(folder.glob("*.o")), verilator.library(waves)]
        )
        keep_only(folder, "simulator")

    key = [*verilator.identity(), str(waves), Path(__file__), *sorted(BENCH.iterdir()), *rtl]
    return cached("soc", key, build, "building the system's simulator") / "simulator"
