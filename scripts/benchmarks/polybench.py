"""Runs PolyBench's kernels on an NPU and on the core alone, and prints a line of JSON for each.

The core runs the loops as they are written. Both must give what the kernel gives as Python.
"""

import json
import logging
import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import npu_compile
from benchmarks.measure import EXAMPLES
from npu_compile.dialects.base import context
from npu_compile.lang.kernel import Kernel
from npu_compile.lang.read.program import read_program
from npu_compile.lang.write.function import write_scalar_module

_DOMINANT = ("cholesky", "lu", "ludcmp", "trisolv")  # These need a heavy diagonal.


def kernels() -> dict[str, Kernel]:
    """The others, which have no types, are only called."""
    found = runpy.run_path(str(EXAMPLES / "kernels" / "polybench.py")).items()
    return {name: each for name, each in found if isinstance(each, Kernel) and each.types}


def inputs_for(kernel: Kernel) -> list[Any]:
    rng, inputs = np.random.default_rng(0), []
    for kind in map(kernel.types.__getitem__, kernel.signature.parameters):
        element, shape = getattr(kind, "element", kind), getattr(kind, "shape", ())
        low, high = {"f": (-1, 1), "i": (1, 100), "u": (0, 4)}[element.kind]
        inputs.append(np.asarray(rng.uniform(low, high, shape), element.dtype))
    first = inputs[0]
    if kernel.name in _DOMINANT:
        first[:] = (first + first.T) / 2 + len(first) * np.eye(len(first))
    elif kernel.name == "durbin":
        first /= 2 * len(first)
    return inputs


def outputs_of(kernel: Kernel, inputs: list[Any]) -> list[Any]:
    """What it returns as Python, and then the arguments that it writes."""
    arguments, program = [each.copy() for each in inputs], read_program(kernel)
    returned = kernel(*arguments)
    results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
    written = program.results[len(results) :]
    return [*results, *(arguments[program.arguments.index(each)] for each in written)]


def measure(kernel: Kernel) -> dict[str, Any]:
    inputs = inputs_for(kernel)
    expected = outputs_of(kernel, inputs)
    with TemporaryDirectory() as folder:
        with context():
            (loops := Path(folder, "loops.mlir")).write_text(str(write_scalar_module(kernel)))
        core = npu_compile.compile(loops, target="cpu", simulator="model")
    npu = npu_compile.compile(kernel, matrix="4x4x1", lanes=4, simulator="model")
    fast, slow = (model.run(*inputs, energy=False) for model in (npu, core))
    for run in fast, slow:
        for got, want in zip(run.outputs, expected, strict=True):
            if run.notes or not np.isfinite(want).all() or not np.array_equal(got, want):
                sys.exit(f"{kernel.name} differs from its Python")
    return {"name": kernel.name, "jobs": fast.jobs, "cycles": fast.cycles, "core": slow.cycles}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for each in kernels().values():
        print(json.dumps(measure(each)), flush=True)
