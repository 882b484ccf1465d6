"""What we need to know of a .tflite file ourselves, and two small edits to one."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tflite

from npu_compile.support.errors import CompileError, Location

_OPTIONS = {number: name for name, number in vars(tflite.BuiltinOptions).items() if name[0] != "_"}
_TYPES = {number: name for name, number in vars(tflite.TensorType).items() if name[0] != "_"}
_OPTION_FIELDS = ("FusedActivationFunction", "AlignCorners", "HalfPixelCenters")

# Where a table's vector is in its vtable: 4 + 2 * the number of the field in the schema.
_SUBGRAPH_OUTPUTS, _SUBGRAPH_OPERATORS, _MODEL_SIGNATURES = 8, 10, 18


@dataclass(frozen=True)
class Operand:
    name: str
    type: str  # as the schema spells it, in lower case: int8, float32
    shape: tuple[int, ...]  # -1 where it is dynamic
    scale: float
    zero_point: int


@dataclass(frozen=True)
class Operator:
    kind: str
    is_custom: bool
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    options: Mapping[str, int]

    @property
    def name(self) -> str:
        return self.outputs[0].name if self.outputs else ""


@dataclass(frozen=True)
class ModelFile:
    inputs: tuple[Operand, ...]  # of the first subgraph
    input_aliases: Mapping[int, str]  # the names that its signature gives them
    graphs: tuple[tuple[Operator, ...], ...]

    @property
    def layers(self) -> list[Operator]:
        return [layer for graph in self.graphs for layer in graph]


def read_model(data: bytes, filename: str) -> ModelFile:
    if data[4:8] != b"TFL3":
        cause = "this is not a TensorFlow Lite model" if data else "the file is empty"
        is_pointer = data.startswith(b"version https://git-lfs")
        remedy = "it is a Git LFS pointer: run git lfs pull" if is_pointer else "export it again"
        raise CompileError(cause, Location(filename), remedy)
    try:
        return _model(tflite.Model.GetRootAs(data))
    except (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise damaged(filename) from None


def damaged(filename: str) -> CompileError:
    message = "the model is damaged or cut short"
    return CompileError(message, Location(filename), "download, copy or export it again")


def with_input_shapes(data: bytes, shapes: Mapping[int, tuple[int, ...]]) -> bytes:
    """The model with these sizes for its dynamic inputs."""
    edited = bytearray(data)
    graph = tflite.Model.GetRootAs(edited).Subgraphs(0)
    for index, shape in shapes.items():
        tensor = graph.Tensors(graph.Inputs(index))
        if tensor.ShapeSignatureLength() == tensor.ShapeLength() > 0:
            tensor.ShapeSignatureAsNumpy()[:] = shape
    return bytes(edited)


def first_layers(data: bytes, count: int) -> bytes:
    """The model cut off after `count` layers."""
    edited = bytearray(data)
    model = tflite.Model.GetRootAs(edited)
    graph = model.Subgraphs(0)
    if graph.OutputsLength():
        last = graph.Operators(count - 1).Outputs(0) if count else graph.Inputs(0)
        graph.OutputsAsNumpy()[0] = last
        _shorten(graph, _SUBGRAPH_OUTPUTS, 1)
    _shorten(graph, _SUBGRAPH_OPERATORS, count)
    _shorten(model, _MODEL_SIGNATURES, 0)
    return bytes(edited)


def _shorten(table: Any, field: int, length: int) -> None:
    if offset := table._tab.Offset(field):
        struct.pack_into("<I", table._tab.Bytes, table._tab.Vector(offset) - 4, length)


def _items(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(n) for n in range(getattr(table, f"{field}Length")())]


def _text(raw: bytes | None) -> str:
    return bytes(raw or b"").decode()  # MLIR's bindings abort on a name that is not UTF-8


def _model(model: Any) -> ModelFile:
    for buffer in _items(model, "Buffers"):
        buffer.DataAsNumpy()  # raises if it lies past the end
    codes, subgraphs = _items(model, "OperatorCodes"), _items(model, "Subgraphs")
    for graph in subgraphs:
        _text(graph.Name())  # raises if it is not UTF-8
    tensors = [list(map(_tensor, _items(graph, "Tensors"))) for graph in subgraphs]
    graphs = tuple(
        tuple(_layer(op, codes[op.OpcodeIndex()], known) for op in _items(graph, "Operators"))
        for graph, known in zip(subgraphs, tensors)
    )
    inputs = _items(subgraphs[0], "Inputs")
    aliases = {
        inputs.index(entry.TensorIndex()): _text(entry.Name())
        for signature in _items(model, "SignatureDefs")
        if signature.SubgraphIndex() == 0
        for entry in _items(signature, "Inputs")
        if entry.TensorIndex() in inputs
    }
    return ModelFile(tuple(tensors[0][number] for number in inputs), aliases, graphs)


def _tensor(tensor: Any) -> Operand:
    quantised = tensor.Quantization()
    return Operand(
        _text(tensor.Name()),
        _TYPES.get(tensor.Type(), "unknown").lower(),
        tuple(_items(tensor, "ShapeSignature") or _items(tensor, "Shape")),
        quantised.Scale(0) if quantised and quantised.ScaleLength() else 0.0,
        quantised.ZeroPoint(0) if quantised and quantised.ZeroPointLength() else 0,
    )


def _layer(op: Any, code: Any, tensors: list[Operand]) -> Operator:
    number = code.BuiltinCode()
    is_custom = number == tflite.BuiltinOperator.CUSTOM
    kind = tflite.utils.BUILTIN_OPCODE2NAME.get(number, f"number {number}")
    if is_custom:
        kind = _text(code.CustomCode())
    inputs, outputs = (
        tuple(tensors[n] for n in _items(op, field) if n >= 0) for field in ("Inputs", "Outputs")
    )
    return Operator(kind, is_custom, inputs, outputs, _options(op))


def _options(op: Any) -> dict[str, int]:
    stored = op.BuiltinOptions()
    kind = getattr(tflite, _OPTIONS.get(op.BuiltinOptionsType(), ""), None)
    if stored is None or kind is None:
        return {}
    table = kind()
    table.Init(stored.Bytes, stored.Pos)
    return {name: getattr(table, name)() for name in _OPTION_FIELDS if hasattr(table, name)}
