"""The fast model beside the RTL: how close its cycles are, and how fast each runs."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks import models, networks
from benchmarks.measure import EXAMPLES, Bench, BenchError, Row, execute, table

HEADINGS = (
    "Model", "Cycles (RTL)", "Cycles (modelled)", "Error", "RTL cycles a second",
    "Modelled cycles a second", "Speed-up",
)  # fmt: skip
RTL_SECONDS = 2.0  # The simulators take turns until the RTL has had so much time.
MODEL_SECONDS = 0.1  # In its turn, the model repeats a short run for so long.


def measure(bench: Bench) -> Iterator[str]:
    example = {"shapes": EXAMPLES / "models" / "shapes.tflite"}
    files = models.files(bench.models) if bench.models else example
    if bench.models and (large := bench.models / networks.TFLITE).is_file():
        files[large.stem] = large
    yield table(HEADINGS, (_row(bench, name, file) for name, file in files.items()))


def _row(bench: Bench, name: str, file: Path) -> Row:
    folder = bench.compile(file, *models.NPU.split()).folder
    rtl, model = json.loads(execute(sys.executable, "-m", __name__, folder).stdout)
    if rtl["exact"] != model["exact"]:
        raise BenchError(f"the model and the RTL differ on {name} in outputs, jobs or DMA bytes")
    slow, fast = (round(each["cycles"] * each["runs"] / each["seconds"]) for each in (rtl, model))
    error = f"{model['cycles'] / rtl['cycles'] - 1:+.2%}"
    return name, rtl["cycles"], model["cycles"], error, slow, fast, round(fast / slow)


def _time_both(folder: Path) -> list[dict[str, Any]]:
    """Times whole runs, from loading the firmware to reading its results, after all building.

    Turns let a change in the machine's load reach both simulators alike.
    """
    import resource

    import numpy as np

    from npu_compile.simulation.machine import RtlMachine
    from npu_compile.simulation.model.machine import ModelledMachine
    from npu_compile.simulation.platform import Conditions, Machine
    from npu_compile.simulation.program import load_program
    from npu_compile.support.errors import CompileError

    program, rng = load_program(folder), np.random.default_rng(0)
    platform = program.executable(folder), folder / "hw", program.memory
    ports = zip(program.signature.ports, program.signature.arguments)
    loads = {name: rng.bytes(port.bytes) for name, port in ports}
    dumps = {name: port.bytes for name, port in program.signature.outputs.items()}

    def seconds() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def turn(machine: Machine, tally: dict[str, Any], at_least: float = 0) -> None:
        start, spent = seconds(), -1.0
        while spent < at_least:
            done = machine.simulate(loads, dumps, Conditions())
            tally["runs"] += 1
            spent = seconds() - start
        counts = done.counters["jobs"], done.counters["dma_bytes"]
        tally["exact"] = [*counts, *map(bytes.hex, done.dumps.values())]
        tally["cycles"], tally["seconds"] = done.cycles, tally["seconds"] + spent

    slow, fast = ({"runs": 0, "seconds": 0.0} for _ in range(2))
    with RtlMachine(*platform) as rtl, ModelledMachine(*platform) as model:
        with suppress(CompileError):  # One cycle is enough to have the simulator built.
            rtl.simulate(loads, dumps, Conditions(max_cycles=1))
        model.simulate(loads, dumps, Conditions())
        turn(model, fast, MODEL_SECONDS)
        while slow["seconds"] < RTL_SECONDS:
            turn(rtl, slow)
            turn(model, fast, MODEL_SECONDS)
    return [slow, fast]


if __name__ == "__main__":
    print(json.dumps(_time_both(Path(sys.argv[1]))))
