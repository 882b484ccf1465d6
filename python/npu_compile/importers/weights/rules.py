"""Rules that give a layer the integers behind its weights, and what follows from them."""

import logging
from collections.abc import Collection
from dataclasses import replace
from math import prod

import numpy as np

from npu_compile.importers.narrow import FEWEST_WEIGHTS, Grid, Narrow
from npu_compile.importers.network import Layer, Network, is_float
from npu_compile.importers.numbers import Product
from npu_compile.importers.rewrite import Rewriter, rewrite
from npu_compile.importers.weights.tracing import grid_of, rows_of
from npu_compile.support.errors import counted

PRODUCTS = ("MatMul", "Gemm")
CONVOLUTIONS = ("Conv", "ConvTranspose")
WEIGHTED = (*PRODUCTS, *CONVOLUTIONS, "Gather", "Einsum", "RNN", "GRU", "LSTM")
SMALLEST_TIED = 2048  # A smaller table of floats is not worth sharing with a product.


def _weights(graph: Rewriter, name: str) -> Grid | None:
    kind = graph.kinds.get(name)
    is_large = kind and is_float(kind.dtype) and prod(kind.shape) >= FEWEST_WEIGHTS
    return grid_of(graph, name) if is_large else None


def _product(graph: Rewriter, layer: Layer) -> Layer | None:
    if layer.meaning not in PRODUCTS:
        return None
    for side in (1, 0) if not layer.input(2) else (1,):
        grid = _weights(graph, layer.inputs[side])
        if grid and grid.digits.ndim == 2:
            flipped = layer.attributes.get("transB" if side else "transA", 0) == side
            weights = Narrow.of(grid.transposed() if flipped else grid)
            return _with_weights(graph, layer, weights, side) if weights else None
    return None


def _with_weights(graph: Rewriter, layer: Layer, weights: Narrow, side: int) -> Layer | None:
    """With the weights on the left, it computes the transposed product."""
    flags, x = layer.attributes, layer.inputs[1 - side]
    if flags.get("alpha", 1) != 1 or (layer.input(2) and flags.get("beta", 1) != 1):
        return None
    flips = flags.get("transA" if side else "transB", 0) == side
    inputs = [x, layer.input(2)]
    is_plain = flips or weights.gains is not None or is_float(weights.digits.dtype)
    if not is_plain and (rows := rows_of(graph, x)):
        inputs = [rows.digits, layer.input(2), rows.scale, rows.zero]
    more = {"weights": weights, "flips_input": flips, "flips_result": not side}
    return layer.becomes("NarrowMatMul", inputs, layer.outputs[0], **more)


def _convolution(graph: Rewriter, layer: Layer) -> Layer | None:
    """Each filter may have a scale of its own."""
    grid = _weights(graph, layer.input(1)) if layer.meaning in CONVOLUTIONS else None
    transposed = layer.meaning == "ConvTranspose"
    if grid is None or (transposed and layer.attributes.get("group", 1) > 1):
        return None
    if transposed:
        grid = grid.transposed((1, 0, *range(2, grid.digits.ndim)))
    shape = grid.digits.shape
    weights = Narrow.of(grid.moved(lambda x: x.reshape(shape[0], -1).T))
    if weights is None or weights.block < len(weights.digits) or weights.gains is not None:
        return None
    if weights.zeros is not None and weights.zeros.size > 1:
        return None
    more = {"weights": weights, "filters": shape, "transposed": transposed, **layer.attributes}
    return layer.becomes("NarrowConv", [layer.inputs[0], layer.input(2)], *layer.outputs, **more)


def picks_rows(network: Network, layer: Layer) -> bool:
    if layer.meaning != "Gather" or layer.inputs[1] in network.constants:
        return False
    return len(network.kinds[layer.inputs[0]].shape) == 2 and not layer.attributes.get("axis", 0)


def _embedding(graph: Rewriter, layer: Layer) -> Layer | None:
    grid = _weights(graph, layer.inputs[0]) if picks_rows(graph.network, layer) else None
    weights = Narrow.of(grid.transposed()) if grid else None
    return _looking_up(layer, weights) if weights else None


def _looking_up(layer: Layer, weights: Narrow) -> Layer:
    return layer.becomes("Embedding", layer.inputs[1:], layer.outputs[0], weights=weights)


def _tied_floats(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """A table of floats that is also a product's weights gets the layout that the product wants."""
    if layer.meaning not in PRODUCTS or (w := graph.constants.get(layer.inputs[1])) is None:
        return None
    if w.ndim != 2 or w.size < SMALLEST_TIED or not is_float(w.dtype):
        return None
    weights = Narrow(matrix := w.T if layer.attributes.get("transB") else w, len(matrix))
    if not (product := _with_weights(graph, layer, weights, 1)):
        return None
    layers, tied = graph.network.layers, False
    for number, other in enumerate(layers):
        table = graph.constants.get(other.input(0)) if picks_rows(graph.network, other) else None
        if table is not None and table.dtype == w.dtype and np.array_equal(table.T, matrix):
            layers[number], tied = _looking_up(other, weights), True
    return [product] if tied else None


def _in_parts(layer: Layer) -> Layer:
    """Beside products that take so little time, a norm's one long sum would show."""
    is_norm = layer.meaning in ("RMSNormalization", "LayerNormalization", "ReduceMean")
    return replace(layer, attributes={**layer.attributes, "in_parts": True}) if is_norm else layer


def _warn(network: Network, layers: list[Layer], wider: str) -> None:
    if layers:
        logging.getLogger(__name__).warning(
            "%s: the small weights of %s, such as '%s', are widened to %s in memory",
            network.filename,
            counted(len(layers), "layer"),
            layers[0].name,
            wider,
        )


def keep_narrow(network: Network, products: Collection[Product]) -> None:
    """Gives each layer its weights' integers, if the target has such `products`. Else it warns."""
    in_bytes: list[Layer] = []

    def where_possible(graph: Rewriter, layer: Layer) -> list[Layer] | None:
        made = _product(graph, layer) or _convolution(graph, layer) or _embedding(graph, layer)
        if made is None:
            return None
        weights, in_floats = made.attributes["weights"], not made.input(2)
        if Product(in_floats, 4 if weights.is_4_bit else 8) in products:
            return [made]
        if Product(in_floats, 8) not in products:
            return None
        in_bytes.append(layer)
        weights = replace(weights, is_4_bit=False)
        return [replace(made, attributes={**made.attributes, "weights": weights})]

    rewrite(network, [where_possible, _tied_floats])
    if any(layer.meaning == "NarrowMatMul" for layer in network.layers):
        network.layers = list(map(_in_parts, network.layers))
    graph = Rewriter.of_all(network)
    weighted = [layer for layer in network.needed() if layer.meaning in WEIGHTED]
    _warn(network, in_bytes, "bytes")
    _warn(network, [x for x in weighted if any(_weights(graph, n) for n in x.inputs)], "floats")
