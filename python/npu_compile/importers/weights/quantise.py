"""Rounds a float model's weights to 8 or 4 bits, as `--weights` asks. It needs no samples."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.narrow import FEWEST_WEIGHTS
from npu_compile.importers.network import Layer, Network, is_float
from npu_compile.importers.rewrite import Rewriter
from npu_compile.importers.weights.rules import PRODUCTS, picks_rows
from npu_compile.importers.weights.tracing import grid_of

BLOCK = 32  # So many 4-bit weights of a matrix share a scale.
SMALLEST_TABLE = 1 << 14  # A smaller table stays as it is, unless a product shares it.
_MASK = -9000  # Models hide a score with -10,000 or less, which bf16 rounds to -9,984.
_TURNED = 1000  # So many blocks fit in the processor's cache.


@dataclass(frozen=True)
class _Rounded:
    digits: Array  # Each channel has a row, which is cut into blocks.
    scales: Array
    length: int  # The rows had this length before they were filled up to whole blocks.

    @staticmethod
    def of(rows: Array, bits: int, block: int) -> "_Rounded":
        """With 4 bits, the largest weight becomes -8 whatever its sign, so no digit goes unused."""
        length = rows.shape[1]
        blocks = np.pad(rows, [(0, 0), (0, -length % block)]) if length % block else rows
        blocks = blocks.astype(np.float32, copy=False).reshape(len(rows), -1, block)
        low, high = _extremes(blocks)
        largest, half = np.where(high > -low, high, low), 1 << bits - 1
        scales = (largest / -half if bits == 4 else abs(largest) / (half - 1)).astype(rows.dtype)
        scales = np.where(scales == 0, np.ones_like(scales), scales)
        steps = blocks / scales.astype(np.float32)
        steps = np.clip(np.rint(steps, out=steps), -half, half - 1, out=steps)
        return _Rounded(steps.astype(np.int8), scales, length)

    def rows(self, blocks: Array) -> Array:
        return blocks.reshape(len(blocks), -1)[:, : self.length]


def _extremes(blocks: Array) -> tuple[Array, Array]:
    """Those of each block. NumPy is slow along a short axis, so a few at a time are turned."""
    flat = blocks.reshape(-1, blocks.shape[2])
    found = np.empty((2, len(flat)), blocks.dtype)
    for at in range(0, len(flat), _TURNED):
        turned = flat[at : at + _TURNED].T
        turned = turned.copy() if len(turned) <= BLOCK else turned
        found[:, at : at + _TURNED] = turned.min(0), turned.max(0)
    low, high = found.reshape(2, *blocks.shape[:2], 1)
    return low, high


def quantise_weights(network: Network, bits: int) -> None:
    """Each weight gets a DequantizeLinear. The framework then runs the model with its result."""
    axes, tables = _channel_axes(network)
    matrices = [np.moveaxis(network.constants[n], axes[n], 0) for n in axes if n not in tables]
    layers, values = [], {}
    for name, axis in axes.items():
        weights = np.moveaxis(network.constants[name], axis, 0)
        # A look-up costs the bus next to nothing, so it keeps 8 bits unless a product shares it.
        is_apart = name in tables and not any(np.array_equal(weights, each) for each in matrices)
        if (is_apart and weights.size < SMALLEST_TABLE) or not _may_be_rounded(weights, is_apart):
            continue
        rows, in_blocks = weights.reshape(len(weights), -1), bits == 4 and weights.ndim == 2
        block = BLOCK if in_blocks and not is_apart else rows.shape[1]
        rounded = _Rounded.of(rows, 8 if is_apart else bits, block)
        digits, values[name] = (
            np.moveaxis(rounded.rows(each).reshape(weights.shape), 0, axis)
            for each in (rounded.digits, rounded.digits.astype(weights.dtype) * rounded.scales)
        )
        scales, flags = rounded.scales.ravel(), {"axis": axis}
        if block < rows.shape[1]:
            scales = np.moveaxis(rounded.scales[..., 0], 0, axis)
            flags = {"axis": 1 - axis, "block_size": block}
        inputs = network.new(digits), network.new(scales)
        layers.append(Layer(name, "--weights", "DequantizeLinear", inputs, (name,), flags))
    if not values:
        message = "%s: --weights finds no float weights to quantise"
        logging.getLogger(__name__).warning(message, network.filename)
        return
    network.replace_constants(values)
    network.layers = layers + [x for x in network.layers if values.keys().isdisjoint(x.outputs)]


def _may_be_rounded(weights: Array, is_table: bool) -> bool:
    """A table may hold an attention's mask, beside which its other numbers would all become 0."""
    return bool(np.isfinite(weights).all() and not (is_table and weights.min() < _MASK))


def _channel_axes(network: Network) -> tuple[dict[str, int], set[str]]:
    """For each weight, the axis that is not summed over; and the weights that are only picked."""
    graph, needed = Rewriter.of_all(network), network.needed()
    found: defaultdict[str, set[int | None]] = defaultdict(set)
    for layer in needed:
        for number, name in enumerate(layer.inputs):
            if name in network.constants and network.is_the_model_s(name):
                found[name].add(_channel_axis(network, layer, number))
    axes = {
        name: axis
        for name, (axis, *others) in found.items()
        if axis is not None and not others and name not in network.outputs
        if is_float(network.kinds[name].dtype) and network.constants[name].size >= FEWEST_WEIGHTS
        if grid_of(graph, name) is None
    }
    summed = {name for layer in needed if layer.meaning != "Gather" for name in layer.inputs}
    return axes, axes.keys() - summed


def _channel_axis(network: Network, layer: Layer, number: int) -> int | None:
    flags, rank = layer.attributes, len(network.kinds[layer.inputs[number]].shape)
    if layer.meaning in PRODUCTS and number < 2 and rank == 2:
        return number ^ int(flags.get("transB" if number else "transA", 0))
    if layer.meaning == "ConvTranspose" and number == 1:
        return 1 if flags.get("group", 1) == 1 else None
    is_table = number == 0 and picks_rows(network, layer)
    return 0 if is_table or (layer.meaning, number) == ("Conv", 1) else None
