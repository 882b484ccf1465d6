"""What the quantisers of both frameworks share: the user's samples, and the choice of layers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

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
        remedy = "give one --calibration for each input, in order"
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


class Role(Enum):
    PRODUCT = auto()  # a convolution or a matrix product
    ARITHMETIC = auto()  # a sum or a product, element by element
    FUNCTION = auto()  # an activation, a mean or a concatenation
    MOVE = auto()  # Its result has its operand's scale.
    LOOK_UP = auto()  # It picks rows of a constant table, as an embedding does.
    NORM = auto()
    SOFTMAX = auto()
    FLOAT = auto()


@dataclass(frozen=True)
class Step:
    role: Role
    inputs: tuple[str, ...]  # Constants are left out.
    outputs: tuple[str, ...]
    is_linear: bool = False  # It only adds, multiplies by a number, reshapes or transposes.


@dataclass(frozen=True)
class Choice:
    """What a quantiser is to do."""

    steps: set[Step]  # Their operands and results become bytes,
    sums: set[str]  # except these results of products, which stay sums of 32 bits.
    others: set[str]  # These become bytes too. They are the terms and the results of a norm.
    centred: set[str]  # These get a zero point of 0.


def worth_quantising(steps: Sequence[Step]) -> Choice:
    """Every product, look-up and norm, and the layers between them that have bytes for operands.

    What is only added up for a norm, or for an attention's softmax, is not rounded to bytes on its
    way: a mask and a residual sum are too wide for 8 bits. Neither is arithmetic whose result a
    float layer reads.
    """
    readers: defaultdict[str, list[Step]] = defaultdict(list)
    for step in steps:
        for name in step.inputs:
            readers[name].append(step)
    summing, normed = _summing(steps, readers)
    made = {name for step in summing for name in step.outputs}
    sums = {
        name
        for step in steps
        for name in step.outputs
        if step.role == Role.PRODUCT and readers[name] and summing.issuperset(readers[name])
    }
    norms = {name for step in steps if step.role == Role.NORM for name in step.outputs[:1]}
    others = norms | ({name for step in normed for name in step.inputs} - made - sums)
    floats = (Role.NORM, Role.SOFTMAX, Role.FLOAT)
    chosen = {step for step in steps if step.role not in floats} - summing
    while True:
        in_bytes = {name for step in chosen if step.role == Role.PRODUCT for name in step.inputs}
        in_bytes |= others
        as_floats = {name for step in set(steps) - chosen - normed for name in step.inputs}
        kept = set()
        for step in filter(chosen.__contains__, steps):
            is_wasted = step.role == Role.ARITHMETIC and not as_floats.isdisjoint(step.outputs)
            is_first = step.role in (Role.PRODUCT, Role.LOOK_UP)
            if is_first or (in_bytes.issuperset(step.inputs) and not is_wasted):
                kept.add(step)
                in_bytes.update(step.outputs)
        if kept == chosen:
            break
        chosen = kept
    if not any(step.role == Role.PRODUCT for step in chosen):
        return Choice(set(), set(), set(), set())
    others -= {name for step in chosen for name in step.outputs}
    return Choice(chosen, sums, others, _centred(steps, chosen))


def _summing(
    steps: Sequence[Step], readers: Mapping[str, list[Step]]
) -> tuple[set[Step], set[Step]]:
    """The norms, the attentions' softmaxes and the linear steps that feed only those.

    The second set has those that are a norm or lead to one.
    """
    summing: set[Step] = set()
    normed: set[Step] = set()
    multiplied: set[Step] = set()  # These are products, or move a tensor to one.
    for step in reversed(steps):
        after = {reader for name in step.outputs for reader in readers[name]}
        if step.role == Role.PRODUCT or (step.role == Role.MOVE and after & multiplied):
            multiplied.add(step)
        leads = step.is_linear and after and after <= summing
        if leads or step.role == Role.NORM or (step.role == Role.SOFTMAX and after & multiplied):
            summing.add(step)
        if step.role == Role.NORM or (leads and after & normed):
            normed.add(step)
    return summing, normed


def _centred(steps: Sequence[Step], chosen: set[Step]) -> set[str]:
    """The factors of a product of two activations, if products made them, and all in between.

    A zero point on both sides would take the lanes one more pass over the result.
    """
    makers = {name: step for step in chosen for name in step.outputs}
    found: set[str] = set()
    for step in (each for each in steps if each.role == Role.PRODUCT and len(each.inputs) > 1):
        for name in step.inputs:
            path = [name]
            while (maker := makers.get(path[-1])) and (
                maker.role == Role.MOVE or (maker.is_linear and len(maker.inputs) == 1)
            ):
                path.append(maker.inputs[0])
            if maker and maker.role == Role.PRODUCT:
                found.update(path)
    return found
