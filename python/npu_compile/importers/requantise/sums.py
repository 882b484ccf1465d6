"""Computes the float sums in front of a softmax or a normalisation in integers of 32 bits.

Their terms are bytes, constants, and contractions that no quantiser has rounded. A few of a
transformer's sums are a hundred times the others, so 8 bits would lose all but those.
"""

import math

import numpy as np

from npu_compile.importers.integers import ON_INTEGERS
from npu_compile.importers.lower.moves import RESHAPES
from npu_compile.importers.lower.rescale import I32
from npu_compile.importers.network import Kind, Layer
from npu_compile.importers.requantise.contractions import in_fixed_point, reach_of
from npu_compile.importers.requantise.grids import F32, behind
from npu_compile.importers.rewrite import Rewriter

_MOVES = (*RESHAPES, "Transpose", "Expand")


def scaling(graph: Rewriter, name: str) -> tuple[str, float] | None:
    """The tensor of which this one is a constant, positive multiple, and the factor."""
    layer = graph.maker(name, "Mul", "Div")
    if not layer or layer.attributes:
        return None
    x, factor = layer.inputs
    if layer.meaning == "Mul" and x in graph.constants:
        x, factor = factor, x
    value = graph.constants.get(factor)
    if value is None or value.size != 1 or graph.kinds[x] != graph.kinds[name]:
        return None
    if not 1e-20 < value.item() < 1e20:
        return None
    return x, value.item() if layer.meaning == "Mul" else 1 / value.item()


class Sums:
    """Collects the `layers` for one reader. They are named after `reader` if they need a name."""

    def __init__(self, graph: Rewriter, reader: Layer, limit: int) -> None:
        self.graph, self.reader, self.limit = graph, reader, limit
        self.layers: list[Layer] = []
        self.columns_first = False  # Matrix products then store their results transposed.
        self._reaches: dict[str, float | None] = {}

    def reach(self, name: str) -> float | None:
        """The greatest magnitude that the tensor can have, if it is such a sum."""
        if name not in self._reaches:
            self._reaches[name] = self._reach(name) if self.graph.kinds[name].dtype == F32 else None
        return self._reaches[name]

    def _reach(self, name: str) -> float | None:
        graph = self.graph
        if name in graph.constants:
            most = float(abs(graph.constants[name]).max(initial=0))
            return most if math.isfinite(most) else None
        if x := behind(graph, name):
            return 255 * x.scale
        if product := graph.maker(name, *ON_INTEGERS.values()):
            return reach_of(graph, product)
        if scaled := scaling(graph, name):
            return (reach := self.reach(scaled[0])) and reach * scaled[1]
        reaches = [self.reach(term) for term in self._terms(name)]
        return sum(filter(None, reaches)) if reaches and None not in reaches else None

    def _terms(self, name: str) -> tuple[str, ...]:
        if (layer := self.graph.maker(name, "Add", "Sub")) and not layer.attributes:
            return layer.inputs
        return layer.inputs[:1] if (layer := self.graph.maker(name, *_MOVES)) else ()

    def finest_unit(self, name: str) -> float:
        """It keeps the sum within the limit, and lets one term of bytes join by a shift."""
        waiting, base = [name], 1.0
        while waiting:
            term = waiting.pop()
            if term not in self.graph.constants and (x := behind(self.graph, term)):
                base = x.scale
                break
            waiting += self._terms(term)[::-1]
        return base * 2.0 ** math.ceil(math.log2((self.reach(name) or base) / self.limit / base))

    def in_steps(self, name: str, unit: float) -> str:
        """The name of the sum as a multiple of `unit`. Readers with one unit share it."""
        graph, made = self.graph, f"\0{name} in steps of {unit!r} {self.columns_first}"
        if name in graph.constants:
            return graph.new(np.rint(graph.constants[name].astype(float) / unit).astype(I32))
        if scaled := scaling(graph, name):
            return self.in_steps(scaled[0], unit / scaled[1])
        if made not in graph.makers and not any(made in each.outputs for each in self.layers):
            graph.kinds[made] = Kind(graph.kinds[name].shape, I32)
            self.layers.append(self._layer(name, unit, made))
        return made

    def _layer(self, name: str, unit: float, made: str) -> Layer:
        graph, layer = self.graph, self.graph.makers[name]
        if x := behind(graph, name):
            ratio = x.scale / unit
            return self.reader.becomes("QLinearWiden", [x.tensor], made, ratio=ratio, zero=x.zero)
        if layer.meaning in ON_INTEGERS.values():
            flips = self.columns_first and layer.meaning == "QLinearMatMul"
            product = in_fixed_point(
                graph, layer, made, unit, 0, **{"columns_first": True} if flips else {}
            )
            assert product, "`reach` has shown that it fits"
            return product
        # A residual stream is summed once, and only coarsened as it grows.
        if graph.is_shared(name) and (own := self.finest_unit(name)) < unit:
            finer = [self.in_steps(name, own)]
            return layer.becomes("QLinearWiden", finer, made, ratio=own / unit, zero=0)
        terms = [self.in_steps(term, unit) for term in self._terms(name)]
        inputs = [*terms, *layer.inputs[len(terms) :]]
        return layer.becomes(layer.meaning, inputs, made, **layer.attributes)
