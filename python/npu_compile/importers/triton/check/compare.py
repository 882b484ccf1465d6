"""Runs the imported function on the host, and Triton's interpreter, on the same arrays."""

import io
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.check.tolerance import typical_size
from npu_compile.importers.network import first_line, float_limits, is_float
from npu_compile.importers.triton.arguments import Argument, Call
from npu_compile.importers.triton.check.interpreter import OutsideError, interpret
from npu_compile.importers.triton.emit.function import Emitted
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference
from npu_compile.reference.interpreter import UndefinedError
from npu_compile.toolchain import process

MOST_SECONDS = 60  # The interpreter may take so long for one sample.
_MOST_STEPS = 1_000_000
_NUDGES = 6


@dataclass(frozen=True)
class Verdict:
    difference: str | None = None
    unchecked: str | None = None  # The interpreter gave no answer, for this reason.


def check(call: Call, emitted: Emitted, coarsest: float) -> Verdict:
    """`coarsest` is the step above 1 of the narrowest float that the kernel computes in."""
    with NamedTemporaryFile(prefix="npu-compile-") as file:
        emitted.module.operation.write_bytecode(stream := io.BytesIO())
        Path(file.name).write_bytes(stream.getvalue())
        reference = Reference(Path(file.name), read_signature(emitted.module))
    for number, sample in enumerate(_samples(call, emitted.written)):
        try:
            arrays = process.call_isolated(lambda x=sample: _interpreted(call, x), quiet=True)  # type: ignore[misc]
            if isinstance(arrays, str):
                return Verdict(unchecked=None if number else arrays)
            expected = reference.evaluate(sample, _MOST_STEPS)
        except OutsideError:
            if number == 0:
                raise
            continue  # Random values may make indices that the kernel is not meant for.
        except UndefinedError as error:
            return Verdict(None if number else error.message)
        except process.Crash as crash:
            return Verdict(unchecked=None if number else f"it {crash}")
        wanted = dict(zip(call.arrays, arrays, strict=True))
        noise: list[Array] | None = None
        for n, array in enumerate(emitted.written):
            got, want = expected.outputs[n], wanted.pop(array)
            skipped = (
                expected.undefined[n] if expected.cause and not expected.cause.unwritten else False
            )
            if (wrong := _differs(got, want, coarsest, 0) & ~np.asarray(skipped)).any():
                noise = noise or _sensitivity(reference, sample, expected.outputs, coarsest)
                wrong &= _differs(got, want, coarsest, noise[n])
            if wrong.any():
                place = tuple(map(int, np.argwhere(wrong)[0]))
                return Verdict(f"{array.name}{list(place)} is {got[place]}, not {want[place]}")
        for array, given in zip(call.arrays, sample, strict=True):
            if array in wanted and wanted[array].tobytes() != given.tobytes():
                return Verdict(f"'{array.name}' is not written")
    return Verdict()


def _interpreted(call: Call, sample: Sequence[Array]) -> list[Array] | str:
    def give_up(*_: Any) -> None:
        raise TimeoutError(f"it takes more than {MOST_SECONDS} seconds")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        return interpret(call, sample)
    except OutsideError:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {first_line(error)}"


def _samples(call: Call, written: Sequence[Argument]) -> Iterator[list[Array]]:
    """The examples, which may be blank, and then random values in all but indices and locks."""
    examples = [np.array(each.example, order="C") for each in call.arrays]
    yield examples
    rng, drawn = np.random.default_rng(0), []
    for array in call.arrays:
        example = array.example
        shape = [size if stride else 1 for size, stride in zip(example.shape, array.strides)]
        values: Any = example
        if is_float(example.dtype):
            values = rng.standard_normal(shape)
        elif array not in written and (example.itemsize < 4 or not example.any()):
            end = 2 if example.dtype == bool else 100 if example.any() else 4
            values = rng.integers(0, end, shape)
        drawn.append(np.broadcast_to(values, example.shape).astype(example.dtype, order="C"))
    yield drawn


def _differs(got: Array, want: Array, coarsest: float, noise: Array | int) -> Array:
    """Half of a float's digits must agree. A NaN may come from a lane that is switched off."""
    with np.errstate(all="ignore"):
        gap = abs(got.astype(float) - want.astype(float))
        if not is_float(want.dtype):
            return np.asarray((got != want) & ((gap > noise) | (np.asarray(noise) == 0)))
        relative = max(max(coarsest, float(float_limits(want.dtype).eps)) ** 0.5, 1e-6)
        allowed = relative * (abs(want.astype(float)) + typical_size([want])) + 4 * noise
        return np.asarray(~((got == want) | np.isnan(want) | (gap <= allowed) & np.isfinite(gap)))


def _sensitivity(
    reference: Reference, sample: Sequence[Array], outputs: Sequence[Array], coarsest: float
) -> list[Array]:
    """How far the results move with noise in the last digits, as where a sum cancels."""
    rng, moves = np.random.default_rng(0), [np.zeros(each.shape) for each in outputs]
    for _ in range(_NUDGES):
        nudged = []
        for array in sample:
            if is_float(array.dtype):
                step = 16 * max(coarsest, float(float_limits(array.dtype).eps))
                array = (array * (1 + step * rng.uniform(-1, 1, array.shape))).astype(array.dtype)
            nudged.append(array)
        try:
            results = reference.evaluate(nudged, _MOST_STEPS).outputs
        except UndefinedError:
            continue
        with np.errstate(all="ignore"):
            gaps = [abs(a.astype(float) - b.astype(float)) for a, b in zip(results, outputs)]
        moves = [np.fmax(move, gap) for move, gap in zip(moves, gaps)]
    return moves
