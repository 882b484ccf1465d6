"""The calls that npu-run is asked for, with the files that each reads and writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.lowering.signature import Signature
from npu_compile.simulation import arrays
from npu_compile.simulation.program import Program
from npu_compile.simulation.results import Run
from npu_compile.support.errors import CompileError, Location, counted


@dataclass(frozen=True)
class Series:
    """Calls of one entry point in a row."""

    entry: str | None
    calls: int | None  # If it is given, each file has a first axis that counts the calls.
    inputs: list[list[Array]] | None  # Each argument has a value for each call, or all are random.
    outputs: list[Path]

    @property
    def count(self) -> int:
        return self.calls or 1

    def inputs_of(self, call: int) -> list[Array] | None:
        return None if self.inputs is None else [values[call] for values in self.inputs]

    def write_outputs(self, runs: Sequence[Run]) -> None:
        for number, path in enumerate(self.outputs):
            values = [run.outputs[number] for run in runs]
            arrays.write_output(path, np.stack(values) if self.calls else values[0])


def plan_series(
    program: Program,
    entries: Sequence[str | None] | None,
    calls: Sequence[int | None] | None,
    inputs: Sequence[Path] | None,
    outputs: Sequence[Path],
) -> list[Series]:
    """The entry points take their files in turn, and the last takes all that are left."""
    entries, found = entries or [None], list[Series]()
    signatures = [program.signatures[program.number_of(entry)] for entry in entries]
    if len(outputs) > (most := sum(len(signature.outputs) for signature in signatures)):
        names = " and ".join(signature.name for signature in signatures)
        raise CompileError(
            f"{names} {'have' if signatures[1:] else 'has'} {counted(most, 'output')},"
            f" but --output is given {len(outputs)} times",
            remedy="give at most one for each result, then for each memref argument that it writes",
        )
    to_read, to_write = iter(inputs or ()), iter(outputs)
    for entry, signature, count in zip(entries, signatures, calls or [None] * len(entries)):
        is_last = len(found) == len(entries) - 1
        paths = list(islice(to_read, None if is_last else len(signature.arguments)))
        given = _read(paths, signature, count) if inputs else None
        found.append(Series(entry, count, given, list(islice(to_write, len(signature.outputs)))))
    return found


def _read(paths: Sequence[Path], signature: Signature, calls: int | None) -> list[list[Array]]:
    if calls is None:
        return [[values] for values in arrays.read_inputs(paths, signature)]
    arrays.check_count(len(paths), signature)
    found = []
    for number, (path, port) in enumerate(zip(paths, signature.arguments, strict=True)):
        values, where, shape = arrays.read_array(path), Location(str(path)), (calls, *port.shape)
        if values.shape != shape:
            message = f"argument {number} is {port}, so --calls {calls} takes the shape {shape}"
            remedy = "stack the inputs of the calls along a new first axis"
            raise CompileError(f"{message}, but the input has shape {values.shape}", where, remedy)
        each = (values[call, ...] for call in range(calls))
        found.append([arrays.conformed(x, signature, number, where) for x in each])
    return found
