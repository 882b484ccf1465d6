"""Replaces float arithmetic between a DequantizeLinear and a QuantizeLinear."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npu_compile.importers.integers import ON_INTEGERS
from npu_compile.importers.lower.fixed import RESIDUAL_STEPS
from npu_compile.importers.lower.rescale import I32
from npu_compile.importers.network import Kind, Layer
from npu_compile.importers.requantise.contractions import in_fixed_point
from npu_compile.importers.requantise.grids import F32, Grid, behind, written
from npu_compile.importers.requantise.sums import scaling
from npu_compile.importers.rewrite import Rewriter, Rule

_APART = 2**14  # With scales no further apart, nothing overflows before it saturates.
_FINER = 256  # A contraction that goes straight into a sum keeps so many parts of a step.
_RESIDUAL_APART = 2**9  # Such a byte takes at most half of the range that RESIDUAL_STEPS leaves.
_MOST_TERMS = 2**22
# A table would have no right entry for a NaN, which only Div and Pow could make of a number.
FUNCTIONS = (
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Max", "Min", "Clip", "Relu", "LeakyRelu", "Elu"),
    *("Sigmoid", "Swish", "HardSigmoid", "HardSwish", "Softsign", "Softplus", "Mish", "Gelu"),
    *("Tanh", "Erf", "Pow"),
)


def _on_grids(
    layer: Layer, meaning: str, operands: Sequence[Grid], result: Grid, **attributes: Any
) -> list[Layer] | None:
    grids = [*operands, result]
    scales, zeros = [each.scale for each in grids], [each.zero for each in grids]
    if (np.prod if meaning == "QLinearMul" else np.max)(scales[:-1]) >= _APART * result.scale:
        return None
    inputs = [each.tensor for each in operands]
    return [layer.becomes(meaning, inputs, result.tensor, scales=scales, zeros=zeros, **attributes)]


def _rescale(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result, x = written(graph, layer), behind(graph, layer.input(0))
    return _on_grids(layer, "QLinearRescale", [x], result) if result and x else None


def _same_steps(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """A factor changes no integer if the new scale has it too, as an attention's does."""
    result, scaled = written(graph, layer), scaling(graph, layer.input(0))
    x = scaled and behind(graph, scaled[0])
    if not result or not scaled or not x or graph.kinds[x.tensor] != graph.kinds[result.tensor]:
        return None
    if x.zero != result.zero or abs(x.scale * scaled[1] / result.scale - 1) > 2**-10:
        return None
    return [layer.becomes("Identity", [x.tensor], result.tensor)]


def _of_two(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result, source = written(graph, layer), graph.maker(layer.input(0), "Add", "Sub", "Mul")
    if not result or not source or source.attributes:
        return None
    operands, before = [], []
    bytes_ = [each for name in source.inputs if (each := behind(graph, name))]
    is_residual = bytes_ and bytes_[0].scale < _RESIDUAL_APART * result.scale
    for name in source.inputs:
        operand, sums = behind(graph, name), graph.sole_maker(name, *ON_INTEGERS.values())
        if sums and source.meaning != "Mul" and graph.sole_maker(layer.input(0), source.meaning):
            wide = graph.new(Kind(graph.kinds[name].shape, I32))
            for finer in (RESIDUAL_STEPS, _FINER) if is_residual else (_FINER,):
                if made := in_fixed_point(graph, sums, wide, result.scale / finer, 0):
                    operand = Grid(wide, I32, result.scale / finer, 0)
                    before.append(made)
                    break
        if not operand:
            return None
        operands.append(operand)
    last = _on_grids(source, f"QLinear{source.meaning}", operands, result)
    return last and [*before, *last]


def _mean(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result = written(graph, layer)
    source = graph.maker(layer.input(0), "AveragePool", "GlobalAveragePool", "ReduceMean")
    x = source and behind(graph, source.inputs[0])
    if not result or not source or not x or "channels_last" in source.attributes:
        return None
    shape = graph.kinds[x.tensor].shape
    if source.meaning == "AveragePool":
        fits = np.prod(source.attributes["kernel_shape"]) < _MOST_TERMS
        return (
            _on_grids(source, "QLinearAveragePool", [x], result, **source.attributes)
            if fits
            else None
        )
    given = graph.constants.get(source.input(1), source.attributes.get("axes"))
    if source.meaning == "GlobalAveragePool":
        given = range(2, len(shape))
    axes = [] if given is None else [int(axis) % len(shape) for axis in given]
    if not axes or not 0 < np.prod(np.take(shape, axes)) < _MOST_TERMS:
        return None
    return _on_grids(source, "QLinearMean", [x], result, axes=axes)


def _is_always_defined(graph: Rewriter, step: Layer) -> bool:
    second = graph.constants.get(step.input(1))
    if step.meaning == "Pow":
        return second is not None and bool(np.isin(second, (1, 2, 3, 4)).all())
    return step.meaning != "Div" or bool(np.all(second))


def _tabulate(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """Layers that make a function of one 8-bit tensor are applied to its 256 values instead."""
    result = written(graph, layer)
    sources: set[Grid] = set()
    tables: dict[str, str | None] = {"": ""}
    steps: list[Layer] = []

    def table(name: str) -> str | None:
        if name not in tables:
            tables[name] = make(name)
        return tables[name]

    def make(name: str) -> str | None:
        if name in graph.constants:
            value = graph.constants[name]
            is_number = value.size == 1 and value.dtype == F32 and np.isfinite(value).all()
            return graph.new(value.reshape(())) if is_number else None
        if source := behind(graph, name):
            sources.add(source)
            return graph.new(source.reals())
        step = graph.maker(name, *FUNCTIONS)
        if not step or not _is_always_defined(graph, step):
            return None
        inputs = [each for each in map(table, step.inputs) if each is not None]
        if len(inputs) < len(step.inputs):
            return None
        steps.append(
            step.becomes(step.meaning, inputs, graph.new(Kind((256,), F32)), **step.attributes)
        )
        return steps[-1].outputs[0]

    if not result or not (reals := table(layer.inputs[0])) or len(sources) != 1 or not steps:
        return None
    x = sources.pop().tensor
    if graph.kinds[x].shape != graph.kinds[result.tensor].shape:
        return None
    return [*steps, steps[-1].becomes("QLinearTable", [x, reals, *layer.inputs[1:]], result.tensor)]


RULES: list[Rule] = [_rescale, _same_steps, _of_two, _mean, _tabulate]
