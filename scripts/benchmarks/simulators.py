"""The fast model beside the RTL: how close its cycles are, and how fast each runs."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import models
from benchmarks.measure import EXAMPLES, Bench, BenchError, Row, execute, table

HEADINGS = (
    "Model", "Cycles (RTL)", "Cycles (modelled)", "Error", "RTL cycles a second",
    "Modelled cycles a second", "Speed-up",
)  # fmt: skip


def measure(bench: Bench) -> Iterator[str]:
    example = {"shapes": EXAMPLES / "models" / "shapes.tflite"}
    files = models.files(bench.models) if bench.models else example
    yield table(HEADINGS, (_row(bench, name, file) for name, file in files.items()))


def _row(bench: Bench, name: str, file: Path) -> Row:
    folder = bench.compile(file, *models.NPU.split()).folder
    rtl, model = (
        json.loads(execute(sys.executable, "-m", __name__, folder, simulator).stdout)
        for simulator in ("rtl", "model")
    )
    if rtl["exact"] != model["exact"]:
        raise BenchError(f"the model and the RTL differ on {name} in outputs, jobs or DMA bytes")
    slow, fast = (round(each["cycles"] / each["seconds"]) for each in (rtl, model))
    error = f"{model['cycles'] / rtl['cycles'] - 1:+.1%}"
    return name, rtl["cycles"], model["cycles"], error, slow, fast, round(fast / slow)


def _time_one(folder: Path, simulator: str) -> dict[str, object]:
    """Gives the CPU seconds of a second run, which builds nothing, without the host's answer."""
    import resource
    from functools import partial

    import numpy as np

    from npu_compile.simulation.machine import simulate
    from npu_compile.simulation.model.machine import ModelledMachine
    from npu_compile.simulation.platform import Conditions
    from npu_compile.simulation.program import load_program

    def seconds() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    program, rng = load_program(folder), np.random.default_rng(0)
    platform, signature = (
        (program.executable(folder), folder / "hw", program.memory),
        program.signature,
    )
    run = (
        partial(simulate, *platform) if simulator == "rtl" else ModelledMachine(*platform).simulate
    )
    loads = {
        name: rng.bytes(port.bytes) for name, port in zip(signature.ports, signature.arguments)
    }
    dumps = {name: port.bytes for name, port in signature.outputs.items()}
    run(loads, dumps, Conditions())
    start, done = seconds(), run(loads, dumps, Conditions())
    exact = [
        done.counters["jobs"],
        done.counters["dma_bytes"],
        *map(bytes.hex, done.dumps.values()),
    ]
    return {"cycles": done.cycles, "seconds": seconds() - start, "exact": exact}


if __name__ == "__main__":
    print(json.dumps(_time_one(Path(sys.argv[1]), sys.argv[2])))
