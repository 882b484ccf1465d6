"""Stores unsigned activations as signed ones, 128 lower, which is all that an int8 NPU takes."""

from dataclasses import replace

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.integers import ON_INTEGERS
from npu_compile.importers.lower.moves import RESHAPES
from npu_compile.importers.network import Kind, Layer, Network
from npu_compile.importers.requantise.grids import DEQUANTIZE, QUANTIZE

_MOVES = (*RESHAPES, "Transpose", "MaxPool", "Gather", "GatherRows")


def make_signed(network: Network) -> None:
    changed = _free_to_change(network)
    for name in changed:
        network.kinds[name] = Kind(network.kinds[name].shape, np.dtype(np.int8))
        for sample in network.samples:
            if name in sample:
                sample[name] = _signed(sample[name])
    for number, layer in enumerate(network.layers):
        if changed.isdisjoint((*layer.inputs, *layer.outputs)):
            continue
        inputs = list(layer.inputs)
        for name, place in _zero_points(layer):
            if name in changed:
                inputs += [""] * (place + 1 - len(inputs))
                zero = network.constants.get(inputs[place], np.zeros((), np.uint8))
                inputs[place] = network.new(_signed(zero))
        attributes = layer.attributes
        if layer.meaning == "Clip":
            attributes = {key: limit - 128 for key, limit in attributes.items()}
        network.layers[number] = replace(
            layer, inputs=tuple(inputs), attributes=attributes, upstream=None
        )


def _keeps_scale(layer: Layer) -> bool:
    return layer.meaning in _MOVES or (layer.meaning == "Clip" and len(layer.inputs) == 1)


def _signed(values: Array) -> Array:
    return np.asarray(values ^ np.uint8(128)).view(np.int8)


def _zero_points(layer: Layer) -> list[tuple[str, int]]:
    """Each tensor that the layer takes as quantised, and the operand that is its zero point."""
    if layer.meaning in ON_INTEGERS.values():
        return [(layer.input(0), 2), (layer.input(3), 5), (layer.outputs[0], 7)]
    names = {QUANTIZE: layer.outputs, DEQUANTIZE: layer.inputs}.get(layer.meaning)
    return [(names[0], 2)] if names else []


def _free_to_change(network: Network) -> set[str]:
    """The uint8 tensors that are only moved, or used with a constant zero point."""
    free = {name for name, kind in network.kinds.items() if kind.dtype == np.uint8}
    free -= {*network.inputs, *network.outputs, *network.constants}
    moves = [layer for layer in network.layers if _keeps_scale(layer)]
    for layer in (each for each in network.layers if not _keeps_scale(each)):
        zeros = [(name, layer.input(place)) for name, place in _zero_points(layer)]
        free -= {*layer.inputs, *layer.outputs} - {name for name, _ in zeros}
        free -= {name for name, zero in zeros if zero and zero not in network.constants}
    free -= {name for layer in moves for name in layer.inputs[1:]}
    pairs = [{layer.inputs[0], layer.outputs[0]} for layer in moves]
    while torn := [pair for pair in pairs if pair & free and pair - free]:
        free.difference_update(*torn)
    return free
