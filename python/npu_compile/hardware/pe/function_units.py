"""The gates of a math function's unit: integer units and tables, as its recipe has them."""

from npu_compile.hardware.pe.netlist import Netlist
from npu_compile.hardware.pe.units import UNITS, Modes, Switch
from npu_compile.kernel.bits import ZERO, Bits, resized, rewired, sources
from npu_compile.kernel.math.recipes import Recipe
from npu_compile.pe.lower import lower
from npu_compile.pe.units import KINDS, needs


def function_unit(net: Netlist, recipe: Recipe, x: Bits) -> Bits:
    graph, landmarks = lower(recipe.kernel), len(net.landmarks)
    (result, *indices), used = graph.results, graph.used_bits()
    values = [x] + [(ZERO,) * len(node.value) for node in graph.nodes[1:]]
    waiting = list(enumerate(zip(recipe.tables, indices, strict=True), 1))
    for number, node in enumerate(graph.nodes):
        if node.operands and (width := used[number].bit_length()):
            kind = KINDS[node.mode]
            net.step(f"{kind}{number}")
            operands = (
                rewired(n.bits, values) for n in needs(node.mode, node.operands, used[number])
            )
            made = UNITS[kind](net, Modes((node.mode,), Switch(net, ())), width, *operands)
            values[number] = resized(made, len(node.value))
        while waiting and max(sources(waiting[0][1][1])) <= number:
            source, (entries, index) = waiting.pop(0)
            net.step(f"table{source}")
            values[source] = net.table(entries, rewired(index, values), len(values[source]))
    del net.landmarks[landmarks:]  # No proof looks inside a math function.
    return rewired(result, values)
