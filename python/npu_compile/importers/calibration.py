"""The user's samples, as the quantisers of both frameworks need them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import Kind, Sample, is_float
from npu_compile.support.errors import CompileError, Location, counted


@dataclass(frozen=True)
class Calibration:
    """Typical values of one input. The first axis counts the samples."""

    name: str  # Messages call it this.
    values: Array


def calls(given: Sequence[Calibration], inputs: Mapping[str, Kind], filename: str) -> list[Sample]:
    """The model's inputs for each sample."""
    if len(given) != len(inputs):
        message = f"the model has {counted(len(inputs), 'input')} ({', '.join(inputs)}), but got"
        remedy = "give one file or array for each input, in order, with its samples stacked in it"
        raise CompileError(
            f"{message} calibration data for {len(given)}", Location(filename), remedy
        )
    arrays = list(map(_conformed, given, inputs, inputs.values()))
    for each, array in zip(given, arrays):
        if len(array) != len(arrays[0]):
            message = f"this has {counted(len(array), 'sample')}"
            message += f", but {given[0].name} has {len(arrays[0])}"
            raise CompileError(message, Location(each.name), "give as many for each input")
    return [dict(zip(inputs, map(np.array, values))) for values in zip(*arrays)]


def _conformed(given: Calibration, name: str, kind: Kind) -> Array:
    values, where = given.values, Location(given.name)
    shapes = [kind.shape, *([kind.shape[1:]] if kind.shape[:1] == (1,) else [])]
    if not values.ndim or values.shape[1:] not in shapes:
        wanted = ", ".join(map(str, ("N", *kind.shape)))
        message = f"the samples of '{name}' must have the shape ({wanted}), not {values.shape}"
        raise CompileError(message, where, "stack N inputs along a new first axis")
    if not len(values):
        raise CompileError(f"there are no samples of '{name}'", where, "give at least one")
    if values.dtype.name != kind.dtype.name:
        message = f"the samples of '{name}' must be {kind.dtype.name}, not {values.dtype.name}"
        raise CompileError(message, where, f"convert them with astype('{kind.dtype.name}')")
    if is_float(kind.dtype) and not (finite := np.isfinite(values)).all():
        message = f"sample {np.argwhere(~finite)[0, 0]} of '{name}' holds a NaN or an infinity"
        raise CompileError(message, where, "leave it out: no scale can cover it")
    return values.astype(kind.dtype, copy=False).reshape(len(values), *kind.shape)


def already_quantised(filename: str) -> CompileError:
    remedy = "compile it without --quantize, or give the float model"
    return CompileError("this model is quantised already", Location(filename), remedy)


def nothing_to_quantise(filename: str) -> CompileError:
    message = "this model has no convolution or matrix product in f32 to quantise"
    return CompileError(message, Location(filename), "compile it without --quantize")
