"""Inputs that are valid for a model and exercise it, and what its framework makes of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import Kind, Sample, is_float
from npu_compile.support.errors import CompileError, Location

Range = tuple[int, int]

_ENOUGH = 6_000_000  # The host takes seconds to compute samples with so many elements in all.
_TAMEST: tuple[Range, ...] = ((1, 1), (0, 0))


@dataclass(frozen=True)
class _Style:
    floats: Callable[[np.random.Generator, tuple[int, ...]], Array]
    integers: Sequence[Range]  # An input gets the first that the model accepts.


_STYLES = (
    _Style(  # These resemble normalised data, and suit indices into any table.
        lambda rng, shape: rng.standard_normal(shape),
        ((-128, 255), (0, 255), (-30, 30), (0, 30), (0, 7), (0, 2), (0, 1), (1, 7)),
    ),
    _Style(  # These suit logarithms, roots and masks.
        lambda rng, shape: rng.uniform(0.05, 1, shape),
        ((0, 1), (1, 2)),
    ),
    _Style(  # These saturate, and have ties and equal values.
        lambda rng, shape: np.round(8 * rng.standard_normal(shape)) / 2,
        ((-7, 7), (1, 30), (0, 3), (0, 1)),
    ),
    _Style(lambda _, shape: np.zeros(shape), ((0, 0),)),  # Zeros resemble silence or padding.
)


def _with_infinities(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """There is only one of each sign, so that most results still show where they spread."""
    values = rng.standard_normal(shape)
    if values.size:
        values.flat[rng.integers(values.size, size=2)] = np.inf, -np.inf
    return values


_INFINITE = _Style(_with_infinities, _STYLES[0].integers)


class RejectedError(Exception):
    """The framework cannot run the model on an input. The message is the framework's."""

    def refusal(self, filename: str, framework: str) -> CompileError:
        remedy = "check the model, and the sizes of its inputs, which --shape sets"
        return CompileError(f"{framework} cannot run the model: {self}", Location(filename), remedy)


def take_samples(
    inputs: Mapping[str, Kind], run: Callable[[Sample], Sample], example: Sample | None = None
) -> list[Sample]:
    """`run` gives every tensor of the model. `example` is an input that is known to be valid."""
    rng = np.random.default_rng(0)
    takers = [partial(_sample, inputs, run, style, rng) for style in _STYLES]
    if any(is_float(kind.dtype) for kind in inputs.values()):
        takers.append(partial(_sample, inputs, run, _INFINITE, rng))
    if example:  # A large model gets only one sample, which must not be all zeros or ones.
        varies = any((x != x.flat[0]).any() for x in example.values() if x.size)
        takers.insert(0 if varies else 1, partial(lambda given: given | run(given), example))
    samples: list[Sample] = []
    rejections = []
    for take in takers:
        if sum(array.size for sample in samples for array in sample.values()) > _ENOUGH:
            break
        try:
            samples.append(take())
        except RejectedError as rejection:
            rejections.append(rejection)
    if not samples:
        raise rejections[0]
    return samples


def _sample(
    inputs: Mapping[str, Kind],
    run: Callable[[Sample], Sample],
    style: _Style,
    rng: np.random.Generator,
) -> Sample:
    """Only the model knows what its integers mean. So they start tame and widen one by one."""

    def attempt(given: Sample) -> Sample | None:
        try:
            return given | run(given)
        except RejectedError as rejection:
            rejections.append(rejection)
            return None

    def drawn(kind: Kind, limits: Range) -> Array:
        if is_float(kind.dtype) or kind.dtype.kind not in "iu":
            values = style.floats(rng, kind.shape)
            return np.asarray(values > 0.3 if kind.dtype.kind == "b" else values).astype(kind.dtype)
        info = np.iinfo(kind.dtype)
        low, high = max(limits[0], info.min), min(limits[1], info.max)
        values = rng.integers(low, high, kind.shape, endpoint=True)
        zeros = (rng.random(kind.shape) < 0.2) & (low <= 0)  # A mask needs some zeros.
        return np.where(zeros, 0, values).astype(kind.dtype)

    rejections: list[RejectedError] = []
    tame = ({name: drawn(kind, limits) for name, kind in inputs.items()} for limits in _TAMEST)
    best = next((sample for given in tame if (sample := attempt(given)) is not None), None)
    if best is None:
        raise rejections[0]
    for name in (name for name, kind in inputs.items() if kind.dtype.kind in "iu"):
        for limits in style.integers:
            given = {other: best[other] for other in inputs} | {name: drawn(inputs[name], limits)}
            if (wider := attempt(given)) and _spoilt(wider) <= _spoilt(best):
                best = wider
                break
    return best


def _spoilt(sample: Sample) -> int:
    """How many tensors hold a NaN, as they do behind a mask that is not 0 or 1."""
    return sum(bool(np.isnan(array).any()) for array in sample.values() if is_float(array.dtype))
