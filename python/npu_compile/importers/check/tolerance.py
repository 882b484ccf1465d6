"""How far a layer's result may be from the framework's, given the same operands."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.check.taps import Tap
from npu_compile.importers.lower import moves
from npu_compile.importers.network import Layer, Sample, float_limits, is_float

_NUDGES = 3
_MASK = 1e8  # An attention mask uses larger magnitudes in place of infinity.


def rounded_tensors(layers: Sequence[Layer], sample: Sample) -> set[str]:
    """Those that come of our own rounding, with no tensor of the framework's in between."""
    found: set[str] = set()
    for layer in layers:
        ours = [name for name in layer.inputs if name not in sample]
        # PyTorch multiplies by the scale's reciprocal.
        differs = layer.input(0) in ours or layer.operator.startswith("quantized_decomposed.")
        quantises = layer.meaning == "QuantizeLinear" and differs
        passes_on = layer.meaning in (*moves.OPERATORS, "MaxPool", "Resize", "Clip")
        if quantises or layer.meaning.startswith("QLinear") or (passes_on and found & {*ours}):
            found.update(filter(None, layer.outputs))
    return found


def allowed_error(tap: Tap, sample: Sample, typical: float) -> Array:
    want = sample[tap.name]
    if not is_float(want.dtype):
        return np.array(int(tap.is_rounded))
    floats = [x for x in _operands(tap, sample) if is_float(x.dtype)]
    relative = max(_relative(x.dtype) for x in (want, *floats))
    # A framework's sigmoid or erf is only as accurate in its tails as it is near 1.
    floor = 4 * relative**2 * min(max((float(abs(x).max(initial=0)) for x in floats), default=0), 1)
    return np.where(np.isfinite(want), relative * (abs(want.astype(float)) + typical) + floor, 0)


def typical_size(arrays: Sequence[Array]) -> float:
    """The median magnitude, without masks and the zeros of a ReLU."""
    sizes = np.abs(np.concatenate([array.reshape(-1) for array in arrays]).astype(float))
    sizes = sizes[(sizes > 0) & (sizes < _MASK)]
    return float(np.median(sizes)) if sizes.size else 0


def sensitivity(run: Callable[[Sample], Sample], sample: Sample, results: Sample) -> Sample:
    """How far the results move with noise of the tolerance's size in the operands.

    A move in only one direction is a jump, as of a Floor, and does not count.
    """
    rng = np.random.default_rng(0)
    floats = {name: x for name, x in sample.items() if is_float(x.dtype)}
    found = {name: np.zeros(x.shape) for name, x in results.items()}
    for _ in range(_NUDGES):
        noise = {n: rng.uniform(-1, 1, x.shape) * _relative(x.dtype) for n, x in floats.items()}
        up = {n: (x * (1 + noise[n])).astype(x.dtype) for n, x in floats.items()}
        down = {n: (x * (1 - noise[n])).astype(x.dtype) for n, x in floats.items()}
        sides = run(sample | up), run(sample | down)
        for name, x in results.items():
            move = np.minimum(*(abs(side[name].astype(float) - x) for side in sides))
            found[name] = np.maximum(found[name], np.where(np.isfinite(move), move, 0))
    return found


def _operands(tap: Tap, sample: Sample) -> list[Array]:
    return [sample[name] for name in tap.layer.inputs if name in sample]


def _relative(dtype: np.dtype[Any]) -> float:
    """Half of the digits must agree, but at most six: f64 kernels often have f32's constants."""
    return max(float(float_limits(dtype).eps) ** 0.5, 1e-6)
