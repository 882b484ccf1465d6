"""Compares every imported layer, run on the host, with what the framework computed.

Each layer is given the framework's own operands. So rounding does not pile up from layer to layer,
the tolerance can be tight however deep the model is, and a wrong layer is known by name.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.check.taps import Tap, Tapped
from npu_compile.importers.check.tolerance import (
    allowed_error,
    rounded_tensors,
    sensitivity,
    typical_size,
)
from npu_compile.importers.check.undefined import undefined
from npu_compile.importers.lower.function import Lowered
from npu_compile.importers.network import REPLACE, Layer, Network, Sample, is_float, refusal
from npu_compile.support.errors import CompileError, Location, counted

_LOG = logging.getLogger(__name__)


def check(network: Network, lowered: Lowered) -> None:
    """Raises a `CompileError` for the first wrong layer. It uses up the module."""
    rounded = rounded_tensors(lowered.layers, network.samples[0])
    taps = [
        Tap(layer, name, lowered.tensors[name], name in rounded)
        for layer in lowered.layers
        for name in layer.outputs
        if name in network.samples[0] and not lowered.tensors[name].is_constant
    ]
    if not taps:
        return
    with _blaming(network, lowered.layers):
        model = Tapped(network, lowered.module, taps)
    typical = {tap: typical_size([each[tap.name] for each in network.samples]) for tap in taps}
    unchecked = dict.fromkeys(taps)
    for sample in network.samples:
        with _blaming(network, lowered.layers):
            ours = model.run(sample)
        noise = cache(partial(sensitivity, model.run, sample, ours))
        for tap in taps:
            got, want = ours[tap.name], sample[tap.name]
            left_open = undefined(tap, sample, got)
            if left_open.all():
                continue
            unchecked.pop(tap, None)
            error = np.where(left_open, 0, _error(got, want))
            allowed = allowed_error(tap, sample, typical[tap])
            if is_float(want.dtype) and (error > allowed).any():
                allowed = allowed + noise()[tap.name]  # A sum that cancels needs more room.
            if (error > allowed).any():
                why = _disagreement(network, got, want, error > allowed)
                if not _has_infinite_input(network, sample):
                    raise refusal(network.filename, tap.layer, f"on a sample input, {why}")
                _LOG.warning("%s: %s: on infinite inputs, %s", network.filename, tap.layer, why)
                break
    if unchecked:
        _LOG.warning(
            "%s: no sample input gave valid operands to %s, such as '%s', so they are unchecked",
            network.filename,
            counted(len(unchecked), "layer"),
            next(iter(unchecked)).layer.name,
        )


@contextmanager
def _blaming(network: Network, layers: Sequence[Layer]) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        name = error.location.layer if error.location else ""
        why = f"its import does not run on the sample inputs: {error.message}"
        if layer := next((each for each in layers if each.name == name), None):
            raise refusal(network.filename, layer, why) from None
        raise CompileError(why, Location(network.filename), error.remedy or REPLACE) from None


def _error(got: Array, want: Array) -> Array:
    """Where the framework gives a NaN, any answer will do."""
    distance = np.abs(got.astype(float) - want.astype(float))
    if not is_float(want.dtype):
        return np.asarray(np.maximum(distance, got != want))  # An f64 confuses large i64s.
    distance = np.where(np.isnan(distance), np.inf, distance)
    return np.where((got == want) | np.isnan(want), 0, distance)


def _has_infinite_input(network: Network, sample: Sample) -> bool:
    """The frameworks' own kernels differ on infinities, so a difference there is no refusal."""
    return any(np.isinf(sample[name]).any() for name in network.inputs)


def _disagreement(network: Network, got: Array, want: Array, wrong: Array) -> str:
    index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
    return (
        f"the import differs from {network.framework} in {int(wrong.sum()):,}"
        f" of {wrong.size:,} elements: the first, {list(index)}, is {got[index]!s}"
        f" but should be {want[index]!s}"
    )
