"""Rules for the ways in which Hugging Face's models spell grouped heads and rotary embeddings."""

from math import prod
from typing import Any

from npu_compile.importers.lower.moves import RESHAPES
from npu_compile.importers.network import Kind, Layer
from npu_compile.importers.rewrite import Rewriter, Rule


def _before_reshapes(graph: Rewriter, name: str) -> str:
    """An Expand that adds no element is a reshape too."""
    while layer := graph.maker(name, *RESHAPES, "Expand"):
        if prod(graph.kinds[layer.inputs[0]].shape) != prod(graph.kinds[name].shape):
            break
        name = layer.inputs[0]
    return name


def _unrepeated(graph: Rewriter, layer: Layer, name: str) -> Layer | None:
    """If `name` repeats each head of a tensor, gives a layer that makes that tensor."""
    shape, expand = graph.kinds[name].shape, graph.maker(_before_reshapes(graph, name), "Expand")
    if len(shape) != 4 or expand is None or len(once := graph.kinds[expand.inputs[0]].shape) != 5:
        return None
    batch, groups, repeats, *rest = graph.kinds[expand.outputs[0]].shape
    if once != (batch, groups, 1, *rest) or shape != (batch, groups * repeats, *rest):
        return None
    source = graph.maker(expand.inputs[0], *RESHAPES)
    made = graph.new(Kind((batch, groups, *rest), graph.kinds[name].dtype))
    return layer.becomes("Reshape", (source or expand).inputs[:1], made)


def _grouped_attention(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    if layer.meaning != "Attention" or any(layer.inputs[4:6]) or any(layer.outputs[1:]):
        return None
    k, v = (_unrepeated(graph, layer, name) for name in layer.inputs[1:3])
    if not k or not v or graph.kinds[k.outputs[0]].shape[1] != graph.kinds[v.outputs[0]].shape[1]:
        return None
    inputs = [layer.inputs[0], *k.outputs, *v.outputs, *layer.inputs[3:]]
    return [k, v, layer.becomes("Attention", inputs, layer.outputs[0], **layer.attributes)]


def _grouped_product(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """The heads that share a matrix become more rows of one product."""
    if layer.meaning != "MatMul":
        return None
    rows, matrices = layer.inputs
    turn = graph.maker(matrices, "Transpose")
    flips = bool(turn and [n % 4 for n in turn.attributes.get("perm", ())] == [0, 1, 3, 2])
    once = _unrepeated(graph, layer, turn.inputs[0] if turn and flips else matrices)
    if not once or graph.kinds[rows].shape[:-2] != graph.kinds[matrices].shape[:2]:
        return None
    batch, groups = graph.kinds[once.outputs[0]].shape[:2]

    def grouped(kind: Kind) -> str:
        count = prod(kind.shape[1:3]) // groups
        return graph.new(Kind((batch, groups, count, kind.shape[3]), kind.dtype))

    a, y = grouped(graph.kinds[rows]), grouped(graph.kinds[layer.outputs[0]])
    return [
        once,
        layer.becomes("Reshape", [rows], a),
        layer.becomes("Gemm", [a, *once.outputs], y, transB=int(flips)),
        layer.becomes("Reshape", [y], layer.outputs[0]),
    ]


def _half(graph: Rewriter, name: str, second: bool) -> str:
    """The tensor of whose last axis `name` is that half."""
    if (layer := graph.maker(name, "Slice")) is None:
        return ""
    operands = {
        key: n for key, n in zip(("starts", "ends", "axes", "steps"), layer.inputs[1:]) if n
    }
    if not all(name in graph.constants for name in operands.values()):
        return ""
    given: dict[str, Any] = {"axes": [0], "steps": [1], **layer.attributes}
    given |= {key: graph.constants[name] for key, name in operands.items()}
    shape = graph.kinds[layer.inputs[0]].shape
    if len(given["starts"]) != 1 or given["axes"][0] % len(shape) != len(shape) - 1:
        return ""
    taken = range(shape[-1])[given["starts"][0] : given["ends"][0] : given["steps"][0]]
    wanted = range(shape[-1] // 2, shape[-1]) if second else range(shape[-1] // 2)
    return layer.inputs[0] if shape[-1] % 2 == 0 and taken == wanted else ""


def _with_halves_turned(graph: Rewriter, name: str) -> str:
    """The `x` of `concat(-x[half:], x[:half])`."""
    joint = graph.maker(name, "Concat")
    if not joint or len(joint.inputs) != 2 or not (negation := graph.maker(joint.inputs[0], "Neg")):
        return ""
    x = _half(graph, negation.inputs[0], second=True)
    is_same = x and graph.kinds[x] == graph.kinds[name]
    return x if is_same and x == _half(graph, joint.inputs[1], second=False) else ""


def _rotation(graph: Rewriter, layer: Layer) -> list[Layer] | None:
    """`x * cos + concat(-x[half:], x[:half]) * sin` needs no concatenation."""
    terms = [graph.maker(name, "Mul") for name in layer.inputs] if layer.meaning == "Add" else []
    if len(terms) != 2 or not terms[0] or not terms[1]:
        return None
    (x, cos), (turned, sin) = terms[0].inputs, terms[1].inputs
    if x != _with_halves_turned(graph, turned) or graph.kinds[x] != graph.kinds[layer.outputs[0]]:
        return None
    shape, factors = graph.kinds[x].shape, graph.kinds[cos].shape
    if graph.kinds[cos] != graph.kinds[sin] or factors[-1:] != shape[-1:]:
        return None
    return [layer.becomes("RotateHalves", [x, cos, sin], layer.outputs[0])]


RULES: list[Rule] = [_grouped_attention, _grouped_product, _rotation]
