"""A model's float inputs and results, without float arithmetic."""

from npu_compile.importers.network import Layer
from npu_compile.importers.requantise.grids import DEQUANTIZE, F32, grid, written
from npu_compile.importers.rewrite import Rewriter, Rule


def _input_from_bits(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    result = written(graph, layer)
    if not result or layer.inputs[0] not in graph.network.inputs:
        return None
    parameters = {"scale": result.scale, "zero": result.zero}
    return [layer.becomes("QLinearFromFloat", layer.inputs[:1], result.tensor, **parameters)]


def _result_from_table(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning != DEQUANTIZE or layer.outputs[0] not in graph.network.outputs:
        return None
    x = grid(graph, *map(layer.input, range(3)))
    if not x or graph.kinds[layer.outputs[0]].dtype != F32:
        return None
    return [layer.becomes("QLinearTable", [x.tensor, graph.new(x.reals())], layer.outputs[0])]


RULES: list[Rule] = [_input_from_bits, _result_from_table]
