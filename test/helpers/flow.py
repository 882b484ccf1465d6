"""Compiles and runs programs in process, for the few NPUs that the tests of the flow share."""

import json
import random
import tomllib
from dataclasses import dataclass
from pathlib import Path

from npu_compile import driver, simulation
from npu_compile.report.model import Report
from npu_compile.target.architecture_file import load_architecture

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def drawn_settings(seed, **fixed):
    """An architecture. In `fixed`, `vector_lanes` stands for the key `vector.lanes`."""
    rng = random.Random(seed)
    dataflow = ("broadcast", "output-stationary", "weight-stationary")[seed % 3]
    shape = [rng.randint(2, 4) for _ in "MNK"]
    if dataflow != "broadcast":  # one loop runs in time
        shape[2 if dataflow == "output-stationary" else 0] = 1
    settings = {
        "vector.lanes": rng.choice([2, 3, 4, 5, 8]),
        "vector.stages": rng.randint(0, 4),
        "matrix.shape": "x".join(map(str, shape)),
        "matrix.dataflow": dataflow,
        "matrix.stages": rng.randint(0, 2),
        "memory.bus_bits": rng.choice([32, 64, 128, 256]),
        "memory.latency": rng.randint(1, 40),
        "memory.mib": 8,
        "scratchpad.kib": rng.choice([16, 32, 64]),
    }
    return settings | {key.replace("_", ".", 1): value for key, value in fixed.items()}


def make_npu(folder, programs, settings):
    architecture = load_architecture(None, [f"{key}={value}" for key, value in settings.items()])
    ops = tuple(_file(folder / f"ops{n}.mlir", program) for n, program in enumerate(programs))
    driver.compile(driver.Request(output=folder / "npu", ops=ops, architecture=architecture))
    return folder / "npu"


def schedule_file(ops):
    """The text of a schedule, from {operation: {key: value}}."""

    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    return "".join(
        f"[op.{json.dumps(name)}]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in keys.items())
        for name, keys in ops.items()
    )


@dataclass
class Compiled:
    folder: Path
    report: Report

    @property
    def units(self):
        return {op.unit for op in self.report.ops}

    @property
    def core_reasons(self):
        return [op.reason for op in self.report.ops if op.unit == "core"]

    @property
    def schedule(self):
        return tomllib.loads((self.folder / "schedule.toml").read_text()).get("op", {})

    def files(self, part):
        paths = sorted(path for path in (self.folder / part).rglob("*") if path.is_file())
        return {path.relative_to(self.folder): path.read_bytes() for path in paths}

    def check(self, inputs=None, *, stress=True, seed=0):
        """Runs on RTL, and requires the host's answer for every element."""
        run = simulation.run(self.folder, inputs, stress=stress, seed=seed)
        assert run.match, run.mismatches[0]
        assert not run.undefined
        return run


class Compiler:
    """A program or a schedule is a path or a text. Each compile gets a folder of its own."""

    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def request(self, program, npu, schedule=None, **flags):
        self.count += 1
        if isinstance(schedule, dict):
            schedule = schedule_file(schedule)
        return driver.Request(
            output=self.folder / f"out {self.count}",
            source=_file(self.folder / "kernel.mlir", program),
            schedule=_file(self.folder / "schedule.toml", schedule),
            npu=npu,
            **{"strict": True} | flags,
        )

    def __call__(self, program, npu, schedule=None, **flags):
        request = self.request(program, npu, schedule, **flags)
        return Compiled(request.output, driver.compile(request))

    def to(self, phase, program, npu, schedule=None, **flags):
        return driver.compile_to(self.request(program, npu, schedule, **flags), phase)


def _file(path, content):
    if not isinstance(content, str):
        return content
    path.write_bytes(content.encode())
    return path
