"""Reads a .tflite file into plain data."""

import re
import struct
from collections import defaultdict
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from npu_compile.dialects.elements import Array
from npu_compile.importers.tflite.model import Entry, ModelFile, Operand, Operator, Subgraph
from npu_compile.support.errors import CompileError, Location

_OPTIONS = {number: name for name, number in vars(tflite.BuiltinOptions).items() if name[0] != "_"}
_TYPES = {number: name for name, number in vars(tflite.TensorType).items() if name[0] != "_"}
_NOT_A_FIELD = re.compile(r"^(_|Init$|GetRoot)|(Identifier|AsNumpy|Length|IsNone)$")
_BUILTIN_CODE = 10  # This is the field's place in the vtable of an OperatorCode.


def read_model(data: bytes, filename: str) -> ModelFile:
    if data[4:8] != b"TFL3":
        cause = "this is not a TensorFlow Lite model" if data else "the file is empty"
        raise CompileError(cause, Location(filename), "export it again")
    try:
        return _model(data)
    except (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError):
        remedy = "download, copy or export it again"
        raise CompileError(
            "the model is damaged or cut short", Location(filename), remedy
        ) from None


def _items(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(n) for n in range(getattr(table, f"{field}Length")())]


def _text(raw: bytes | None) -> str:
    return bytes(raw or b"").decode(errors="replace")


def _model(data: bytes) -> ModelFile:
    model = tflite.Model.GetRootAs(data)
    contents = [_content(buffer, data) for buffer in _items(model, "Buffers")] or [None]
    codes, subgraphs = _items(model, "OperatorCodes"), _items(model, "Subgraphs")
    tensors = [[_operand(t, contents) for t in _items(graph, "Tensors")] for graph in subgraphs]
    graphs = []
    for number, (graph, known) in enumerate(zip(subgraphs, tensors)):
        operators = [
            _operator(op, codes[op.OpcodeIndex()], known, (number, index))
            for index, op in enumerate(_items(graph, "Operators"))
        ]
        ends = (tuple(known[n] for n in _items(graph, side)) for side in ("Inputs", "Outputs"))
        graphs.append(Subgraph(next(ends), next(ends), tuple(operators)))
    entries = {
        _text(signature.SignatureKey()): _entry(signature, tensors[signature.SubgraphIndex()])
        for signature in _items(model, "SignatureDefs")
    }
    return ModelFile((graphs[0], *graphs[1:]), entries)  # A file without a graph is damaged.


def _entry(signature: Any, tensors: list[Operand]) -> Entry:
    aliases = {tensors[x.TensorIndex()]: _text(x.Name()) for x in _items(signature, "Inputs")}
    return Entry(signature.SubgraphIndex(), aliases)


def _content(buffer: Any, data: bytes) -> Array | None:
    if buffer.Offset() > 1:  # Some exporters put the weights behind the flatbuffer.
        return np.frombuffer(data, np.uint8, buffer.Size(), buffer.Offset())
    return np.asarray(buffer.DataAsNumpy()) if buffer.DataLength() else None


def _operand(tensor: Any, contents: list[Array | None]) -> Operand:
    quantised, shape = tensor.Quantization(), tuple(_items(tensor, "Shape"))
    has_scales = quantised and quantised.ScaleLength()
    has_zeros = has_scales and quantised.ZeroPointLength()
    return Operand(
        name=_text(tensor.Name()),
        type=_TYPES.get(tensor.Type(), f"type number {tensor.Type()}").lower(),
        shape=tuple(_items(tensor, "ShapeSignature")) or shape,
        default_shape=shape,
        scales=quantised.ScaleAsNumpy() if has_scales else np.zeros(0, np.float32),
        zeros=quantised.ZeroPointAsNumpy() if has_zeros else np.zeros(0, np.int64),
        axis=quantised.QuantizedDimension() if quantised else 0,
        content=contents[tensor.Buffer()],
        is_variable=tensor.IsVariable(),
        is_sparse=tensor.Sparsity() is not None,
    )


def _operator(op: Any, code: Any, tensors: list[Operand], place: tuple[int, int]) -> Operator:
    # A file may fill either of two fields, and the package reads only the older one below 127.
    number = max(code._tab.GetSlot(_BUILTIN_CODE, 0, Int32Flags), code.DeprecatedBuiltinCode())
    is_custom = number == tflite.BuiltinOperator.CUSTOM
    builtin = tflite.utils.BUILTIN_OPCODE2NAME.get(number, f"number {number}")
    inputs = tuple(tensors[n] if n >= 0 else None for n in _items(op, "Inputs"))
    outputs = tuple(tensors[n] for n in _items(op, "Outputs"))
    kind = _text(code.CustomCode()) if is_custom else builtin
    return Operator(kind, is_custom, inputs, outputs, defaultdict(int, _options(op)), place)


def _options(op: Any) -> dict[str, Any]:
    stored = op.BuiltinOptions()
    kind = getattr(tflite, _OPTIONS.get(op.BuiltinOptionsType(), ""), None)
    if stored is None or kind is None:
        return {}
    table = kind()
    table.Init(stored.Bytes, stored.Pos)
    return {
        name: _items(table, name) if hasattr(table, f"{name}Length") else getattr(table, name)()
        for name in vars(kind)
        if not _NOT_A_FIELD.search(name)
    }
