"""One run: the host's answer, the simulator's, and how they compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import Literal

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.reference.compare import Mismatch, compare
from npu_compile.reference.host import Expected, Reference
from npu_compile.reference.random_inputs import draw_inputs
from npu_compile.simulation import arrays, snitch
from npu_compile.simulation.estimates import Estimates, basis
from npu_compile.simulation.machine import Conditions, Span, simulate
from npu_compile.simulation.model.machine import ModelledMachine
from npu_compile.simulation.program import RECORD, SOURCE, Program, load_program
from npu_compile.support import progress
from npu_compile.support.errors import CompileError

Simulator = Literal["rtl", "model"]


@dataclass(frozen=True)
class Run:
    name: str
    has_npu: bool
    modelled: bool  # The cycles come from a model, of the NPU or of Snitch, and not from RTL.
    inputs: list[Array]
    outputs: list[Array]  # The results come first, then the memref arguments that are written.
    expected: list[Array]
    mismatches: tuple[Mismatch, ...]
    tolerances: tuple[float, ...]  # Each output's is the largest that any of its elements got.
    undefined: int  # So many elements were left out of the comparison.
    notes: tuple[str, ...]
    cycles: int
    counters: dict[str, int]
    spans: tuple[Span, ...]
    estimates: Estimates | None = None  # They need a clock period.

    @property
    def match(self) -> bool:
        return not self.mismatches

    @property
    def tolerance(self) -> float:
        return max(self.tolerances, default=0.0)

    @property
    def compared(self) -> int:
        return sum(output.size for output in self.outputs) - self.undefined

    @property
    def agreement(self) -> str:
        """How closely a run that matches agrees with the host, and in how many elements."""
        loose = sum(map(bool, self.tolerances))
        how = f"within {self.tolerance:.1e}, relative" if loose else "bit for bit"
        if 0 < loose < len(self.outputs):
            how += f", in {loose} of {len(self.outputs)} outputs, and bit for bit in the rest"
        if self.undefined:
            how += f"; only {self.compared:,} of {self.compared + self.undefined:,} elements"
            how += " were compared"
        return how

    @property
    def jobs(self) -> int:
        return self.counters["jobs"]

    @property
    def dma_bytes(self) -> int:
        return self.counters["dma_bytes"]


def run(
    folder: Path,
    inputs: Sequence[Array] | None = None,
    *,
    seed: int = 0,
    stress: bool = False,
    max_cycles: int | None = None,
    waves: Path | None = None,
    period_ns: float | None = None,
    energy: bool = True,
    simulator: Simulator = "rtl",
) -> Run:
    """Runs an output folder, on random inputs by default. A hang or a trap is a CompileError."""
    loaded = _kept(folder) if simulator == "model" else None
    program = loaded.program if loaded else load_program(folder)
    signature, notes = program.signature, list[str]()
    if inputs is not None:
        arrays.check_count(len(inputs), signature)
        inputs = [arrays.conformed(np.asarray(x), signature, n) for n, x in enumerate(inputs)]
    with progress.step("running the source on the host"):
        reference = loaded.reference if loaded else program.reference(folder)
        if inputs is None:
            inputs, expected, notes = draw_inputs(reference, seed, max_cycles)
        else:
            expected = reference.evaluate(inputs, max_cycles)
    undefined = sum(int(mask.sum()) for mask in expected.undefined)
    notes += _on_undefined(expected, undefined)

    hw = folder / "hw" if (folder / "hw").exists() else None
    given = zip(signature.ports.items(), inputs, strict=False)
    loads = {name: port.element.stored(values).tobytes() for (name, port), values in given}
    dumps = {name: port.bytes for name, port in signature.outputs.items()}
    # Energy follows the RTL's signals, and the netlist has no random stalls.
    known = basis(folder, period_ns, energy and not stress and not loaded)
    probes = dict(zip(model.variables, model.sizes)) if known and (model := known.model) else {}
    executable = program.executable(folder)
    conditions = Conditions(seed, stress, max_cycles, waves, probes)
    if program.target == "snitch":
        simulated = snitch.simulate(executable, loads, dumps, conditions)
    elif loaded and loaded.machine:
        simulated = loaded.machine.simulate(loads, dumps, conditions)
    else:
        simulated = simulate(executable, hw, program.memory, loads, dumps, conditions)
    outputs = [
        port.element.loaded(np.frombuffer(simulated.dumps[name], np.uint8))
        .reshape(port.shape)
        .copy()
        for name, port in signature.outputs.items()
    ]
    moved = simulated.counters.get("dma_bytes", 0)
    return Run(
        name=signature.name,
        has_npu=hw is not None,
        modelled=simulator == "model" or program.target == "snitch",
        inputs=list(inputs),
        outputs=outputs,
        expected=expected.outputs,
        mismatches=compare(signature, outputs, expected),
        tolerances=tuple(float(each.max(initial=0)) for each in expected.tolerances),
        undefined=undefined,
        notes=tuple(notes),
        cycles=simulated.cycles,
        counters=simulated.counters,
        spans=simulated.spans,
        estimates=known.estimates(simulated.cycles, moved, simulated.activity) if known else None,
    )


@dataclass(frozen=True)
class _Loaded:
    """What runs on the model share, so that only the first of many pays for it."""

    program: Program
    reference: Reference
    machine: ModelledMachine | None  # Snitch has a model of its own.


def _kept(folder: Path) -> _Loaded:
    """A folder is read again if it has changed, and by each thread, since a reference has state."""
    files = [folder / RECORD, folder / SOURCE, folder / "hw/npu.json", *folder.glob("sw/*.elf")]
    stats = [file.stat() for file in files if file.is_file()]
    versions = tuple((each.st_ino, each.st_ctime_ns, each.st_size) for each in stats)
    return _load(folder, (get_ident(), versions))


@lru_cache(maxsize=4)
def _load(folder: Path, _version: object) -> _Loaded:
    program, machine = load_program(folder), None
    if program.target != "snitch":
        hw = folder / "hw" if (folder / "hw").exists() else None
        machine = ModelledMachine(program.executable(folder), hw, program.memory)
    return _Loaded(program, program.reference(folder), machine)


def _on_undefined(expected: Expected, count: int) -> list[str]:
    cause, total = expected.cause, sum(output.size for output in expected.outputs)
    if cause is None:
        return []
    if count == total:
        remedy = "fill the tensor before it is read" if cause.unwritten else "give other inputs"
        message = f"no output is defined on these inputs: all depend on {cause.what}"
        raise CompileError(message, cause.location, remedy)
    where = f" at {cause.location}" if cause.location else ""
    return [
        f"{count:,} of {total:,} output elements are undefined and were not compared:"
        f" they depend on {cause.what}{where}"
    ]
