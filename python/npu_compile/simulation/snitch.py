"""Runs an executable on the model of a Snitch core in lib/snitch-model. No RTL is involved."""

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from npu_compile.dialects.elements import Array
from npu_compile.simulation.platform import NO_LIMIT, Conditions, MappedMachine, Simulated
from npu_compile.snitch.scratchpad import SCRATCHPAD_BYTES
from npu_compile.support import memory_map, progress
from npu_compile.support.errors import CompileError
from npu_compile.support.resources import LIB
from npu_compile.toolchain import elf, process
from npu_compile.toolchain.cache import cached
from npu_compile.toolchain.libraries import CORE, TEST_BENCH_FLAGS
from npu_compile.toolchain.verilator import CXX

_SOURCES = LIB / "snitch-model"


@dataclass(frozen=True)
class Delays:
    """The model's latencies in cycles, and its cache line. `Delays` in machine.h has this order."""

    # These follow from the default cluster's FPU stages and the registers around its core.
    f64: int = 3
    f32: int = 2
    convert: int = 2
    move: int = 1
    load: int = 3
    # These are guesses: the published kernels neither touch main memory nor divide.
    main_memory: int = 16
    divide: int = 34
    # scripts/benchmarks/snitch_calibration.py fitted these.
    multiply: int = 4
    offload: int = 1
    line_bytes: int = 64
    miss: int = 12
    call: int = 3


class SnitchMachine(MappedMachine):
    def __init__(self, executable: Path, delays: Delays | None = None) -> None:
        super().__init__(executable)
        if "_start" not in self.symbols:
            raise elf.damaged(executable)
        self._delays = delays or Delays()

    def memories(self) -> dict[str, tuple[int, int]]:
        main_bytes = max(self.end - memory_map.MAIN_MEMORY, 0) + 4096
        return {
            "main": (memory_map.MAIN_MEMORY, main_bytes),
            "scratchpad": (memory_map.SCRATCHPAD, SCRATCHPAD_BYTES),
        }

    def at(self, address: int, size: int | None = None) -> Array:
        try:
            return super().at(address, size)
        except CompileError:
            raise elf.damaged(self.executable) from None

    def run(self, conditions: Conditions) -> Simulated:
        if conditions.waves:
            raise CompileError(
                "there are no waves of a Snitch run, which uses a model and not RTL",
                remedy="drop --waves",
            )
        with progress.step("running the Snitch model"):
            said = _start(self.symbols["_start"], conditions, self._delays, self.folder)
        if said["stop"] != "exit" or said["value"]:
            raise _explain(said, self)
        counters = {name: said[name] for name in ("instructions", "fpu_operations")}
        return Simulated(said["cycles"], {"jobs": 0, "dma_bytes": 0, **counters}, ())


def simulate(
    executable: Path,
    loads: Mapping[str, bytes],
    dumps: Mapping[str, int],
    conditions: Conditions,
    delays: Delays | None = None,
) -> Simulated:
    """One run on a machine of its own."""
    with SnitchMachine(executable, delays) as machine:
        return machine.simulate(loads, dumps, conditions)


def _start(entry: int, conditions: Conditions, delays: Delays, cwd: Path) -> dict[str, Any]:
    limit = min(conditions.max_cycles or NO_LIMIT, NO_LIMIT)
    numbers = (entry, limit, int(conditions.stress), conditions.seed % 2**64, *astuple(delays))
    return dict(json.loads(process.run([_model(), *map(str, numbers)], cwd=cwd).stdout))


def _explain(said: Mapping[str, Any], machine: SnitchMachine) -> CompileError:
    if said["stop"] == "limit":
        return CompileError(
            "the run reached --max-cycles", remedy="raise the limit, or leave it out"
        )
    if said["stop"] == "assert":
        text = machine.at(said["value"]).tobytes().partition(b"\0")[0].decode(errors="replace")
        return CompileError(f"an assertion failed on the core: {text}")
    if said["stop"] == "exit":
        return CompileError(f"the firmware's main function returned {said['value']}")
    return CompileError(
        f"the Snitch model stopped at the instruction at {said['value']:#010x}: {said['why']}",
        remedy="compile again if the folder was edited, or an earlier version made it",
    )


def _model() -> Path:
    flags = [
        *("-std=c++17", "-O1", "-w", "-ffp-contract=off", *TEST_BENCH_FLAGS),
        f"-DSCRATCHPAD={memory_map.SCRATCHPAD:#x}",
        f"-DMAIN_MEMORY={memory_map.MAIN_MEMORY:#x}",
    ]
    compiler = CXX.find()

    def build(folder: Path) -> None:
        process.run([compiler.path, *flags, _SOURCES / "main.cpp", "-o", "model"], cwd=folder)

    files = [Path(__file__), CORE / "test_bench.h", *sorted(_SOURCES.iterdir())]
    key: list[str | Path] = [repr(compiler), *files]
    return cached("snitch-model", key, build, "building the Snitch model") / "model"
