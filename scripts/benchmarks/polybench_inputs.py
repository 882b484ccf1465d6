"""Inputs that suit each of examples/kernels/polybench.py, and what it gives for them as Python.

`python -m benchmarks.polybench_inputs NAME DIR` saves those, and the kernel's loops as scalar MLIR.
"""

import os
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.polybench import SOURCE
from npu_compile.dialects.base import context
from npu_compile.lang.kernel import Kernel
from npu_compile.lang.read.program import read_program
from npu_compile.lang.write.function import write_scalar_module

_DOMINANT = ("cholesky", "lu", "ludcmp", "trisolv")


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
    """What it returns, and then the arguments that it writes."""
    arguments, program = [each.copy() for each in inputs], read_program(kernel)
    returned = kernel(*arguments)
    results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
    written = program.results[len(results) :]
    return [*results, *(arguments[program.arguments.index(each)] for each in written)]


def main(name: str, folder: Path) -> None:
    kernel = runpy.run_path(os.fspath(SOURCE))[name]
    inputs = inputs_for(kernel)
    for stem, arrays in (("input", inputs), ("expect", outputs_of(kernel, inputs))):
        for number, array in enumerate(arrays):
            np.save(folder / f"{stem}{number}.npy", array)
    with context():
        (folder / "loops.mlir").write_text(str(write_scalar_module(kernel)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
