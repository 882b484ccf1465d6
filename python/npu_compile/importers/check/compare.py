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
    is_undefined,
    sensitivity,
    typical_size,
)
from npu_compile.importers.lower.function import Lowered
from npu_compile.importers.network import REPLACE, Layer, Network, is_float, refusal
from npu_compile.support.errors import CompileError, Location, counted


def check(network: Network, lowered: Lowered) -> None:
    """Raises a `CompileError` for the first wrong layer. It uses up the module."""
    taps = [
        Tap(layer, name, lowered.tensors[name])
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
            if is_undefined(tap, sample):
                continue
            unchecked.pop(tap, None)
            got, want = ours[tap.name], sample[tap.name]
            error, allowed = _error(got, want), allowed_error(tap, sample, typical[tap])
            if is_float(want.dtype) and (error > allowed).any():
                allowed = allowed + noise()[tap.name]  # as where a sum cancels
            if (error > allowed).any():
                raise _disagreement(network, tap.layer, got, want, error > allowed)
    if unchecked:
        logging.getLogger(__name__).warning(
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
        return np.asarray(np.maximum(distance, got != want))  # f64 cannot tell all i64 apart
    distance = np.where(np.isnan(distance), np.inf, distance)
    return np.where((got == want) | np.isnan(want), 0, distance)


def _disagreement(
    network: Network, layer: Layer, got: Array, want: Array, wrong: Array
) -> CompileError:
    index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
    why = (
        f"on a sample input, the import differs from {network.framework} in {int(wrong.sum()):,}"
        f" of {wrong.size:,} elements: the first, {list(index)}, is {got[index]!s}"
        f" but should be {want[index]!s}"
    )
    return refusal(network.filename, layer, why)
