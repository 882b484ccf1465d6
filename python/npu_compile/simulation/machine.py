"""Runs an executable on the RTL of the core and the NPU, under Verilator."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npu_compile.hardware.silicon.energy import Activity
from npu_compile.simulation.platform import (
    NO_LIMIT,
    Conditions,
    MappedMachine,
    Simulated,
    Span,
)
from npu_compile.simulation.simulator import simulator
from npu_compile.simulation.stops import Ending, check_platform, explain
from npu_compile.support import memory_map, progress
from npu_compile.support.errors import CompileError
from npu_compile.target import registers
from npu_compile.target.architecture import Memory
from npu_compile.target.existing import ExistingNpu, load_npu
from npu_compile.target.registers import Queue
from npu_compile.toolchain import process

FAILED_ASSERTION = re.compile(
    r"(?P<line>\w+\.sv:\d+): Assertion failed in npu\.\w+\.(?P<block>\S+)\.(?P<label>\w+):"
)


class RtlMachine(MappedMachine):
    def __init__(self, executable: Path, hw: Path | None, memory: Memory) -> None:
        super().__init__(executable)
        self._npu, self._memory = load_npu(hw) if hw else None, memory

    def memories(self) -> dict[str, tuple[int, int]]:
        return {"main": (memory_map.MAIN_MEMORY, self._memory.mib << 20)}

    def run(self, conditions: Conditions) -> Simulated:
        npu, memory = self._npu, self._memory
        offsets = npu.description.registers.readings if npu else {}
        addresses = [str(memory.registers_base + offset) for offset in offsets.values()]
        program = _simulator(npu, memory, conditions)
        with progress.step("simulating"):
            if npu and conditions.probes:
                (self.folder / "probes.in").write_text(_listed(npu, conditions.probes))
            said = _start(program, memory, conditions, addresses, self.folder)
            activity = _activity(self.folder / "probes.out", conditions.probes)
        values = dict(zip(offsets, said.pop("registers"), strict=True))
        spans = tuple(Span(Queue(queue), *times) for queue, *times in said.pop("spans"))
        if said["stop"] != "exit" or said["value"]:
            faults = npu.description.registers.describe_faults(values["fault"] or 0) if npu else []
            raise explain(Ending(**said), faults, [span.queue for span in spans])
        counters = {name: values.get(name, 0) for name in registers.COUNTER_NAMES}
        return Simulated(said["cycles"], counters, spans, activity=activity)


def simulate(
    executable: Path,
    hw: Path | None,
    memory: Memory,
    loads: Mapping[str, bytes],
    dumps: Mapping[str, int],
    conditions: Conditions,
) -> Simulated:
    """One run on a machine of its own."""
    with RtlMachine(executable, hw, memory) as machine:
        return machine.simulate(loads, dumps, conditions)


def _simulator(npu: ExistingNpu | None, memory: Memory, conditions: Conditions) -> Path:
    waves = conditions.waves is not None
    if npu is None:
        return simulator(None, [], waves)
    check_platform(memory)
    names = sorted({path.rpartition(".")[2] for path in conditions.probes})
    return simulator(npu.description.top_module, npu.rtl, waves, memory.npu_base, names)


def _listed(npu: ExistingNpu, probes: Mapping[str, int]) -> str:
    top = f"npu.{npu.description.top_module}"
    places = ((f"{top}.{path}".rpartition("."), size) for path, size in probes.items())
    return "".join(f"{scope} {name} {size}\n" for (scope, _, name), size in places)


def _activity(file: Path, probes: Mapping[str, int]) -> Activity | None:
    if not probes:
        return None
    data = np.fromfile(file, np.uint8)
    return Activity(int(data[:8].view("<u8")[0]), data[8:].reshape(-1, 2, sum(probes.values())))


def _start(
    program: Path, memory: Memory, conditions: Conditions, addresses: Sequence[str], cwd: Path
) -> dict[str, Any]:
    limit = min(conditions.max_cycles or NO_LIMIT, NO_LIMIT)
    numbers = [
        memory.mib << 20,
        memory.bus_bits // 8,
        memory.latency,
        conditions.seed % 2**64,
        limit,
    ]
    waves = conditions.waves.absolute() if conditions.waves else ""
    command = [program, *map(str, numbers), waves, *["+stress"] * conditions.stress]
    done = process.run(command, cwd=cwd, stdin="\n".join(addresses), check=False)
    if failed := FAILED_ASSERTION.search(done.stdout + done.stderr):
        block = re.sub(r"\.unnamedblk\w+", "", failed["block"])
        raise CompileError(
            f"the RTL's assertion {failed['label']} failed\n  in {block}, at {failed['line']}",
            remedy="compile again if hw/ was edited; --waves FILE shows what the hardware did",
        )
    if done.returncode:
        said = (done.stdout + done.stderr).strip().splitlines()[:3]
        raise CompileError(
            "\n  ".join([f"the simulator {process.ending(done.returncode)}", *said]),
            remedy="--waves FILE shows what the hardware did",
        )
    return dict(json.loads(done.stdout.splitlines()[-1]))
