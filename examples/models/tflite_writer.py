"""Writes a .tflite file through the `tflite` schema package, so that no TensorFlow is needed."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import tflite


@dataclass(eq=False)
class Tensor:
    """A -1 in `shape` is a dynamic size. With several scales, `axis` is the one they run along."""

    name: str
    shape: tuple
    dtype: str = "int8"
    scale: object = None
    zero_point: int = 0
    axis: int = 0
    data: np.ndarray | None = None
    is_variable: bool = False


def constant(name, data, scale=None, zero_point=0, axis=0):
    return Tensor(name, data.shape, data.dtype.name, scale, zero_point, axis, data)


@dataclass
class Operator:
    """`options` names a table of the schema, and `fields` fills it."""

    kind: str
    inputs: list
    outputs: list
    options: str = ""
    fields: dict = field(default_factory=dict)


def serialise(inputs, operators, outputs, more_graphs=(), signatures=()):
    """The bytes of a model. An operator that the schema does not know becomes a custom one.

    Each further graph is such a triple too. `signatures` names the first graphs.
    """
    builder = flatbuffers.Builder()
    graphs = [(inputs, operators, outputs), *more_graphs]
    kinds = list(dict.fromkeys(op.kind for _, ops, _ in graphs for op in ops))
    contents = [None]

    def table(kind, /, **fields):
        offsets = {name: stored(value) for name, value in fields.items() if value is not None}
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in offsets.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return builder.EndObject()

    def stored(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, bytes):
            builder.Prep(16, len(value))  # kernels read weights in place
            return builder.CreateByteVector(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):  # of tables
            builder.StartVector(4, len(value), 4)
            for offset in reversed(value):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        return value

    def numbers(some, tensors):
        return np.array([tensors.index(t) if t else -1 for t in some], np.int32)

    def quantisation(t):
        scales = np.atleast_1d(np.float32(t.scale))
        zeros = np.full(len(scales), t.zero_point, np.int64)
        return table(
            "QuantizationParameters", Scale=scales, ZeroPoint=zeros, QuantizedDimension=t.axis
        )

    def tensor(t):
        contents.append(None if t.data is None else t.data.tobytes())
        shape = np.array(t.shape, np.int32)
        return table(
            "Tensor",
            Name=t.name,
            Shape=np.abs(shape),
            ShapeSignature=shape if -1 in t.shape else None,
            HasRank=True,
            Type=getattr(tflite.TensorType, t.dtype.upper()),
            Buffer=len(contents) - 1,
            IsVariable=t.is_variable,
            Quantization=None if t.scale is None else quantisation(t),
        )

    def code(kind):
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        return table(
            "OperatorCode",
            BuiltinCode=number,
            DeprecatedBuiltinCode=min(number, 127),
            CustomCode=kind if number == tflite.BuiltinOperator.CUSTOM else None,
        )

    def operator(op, tensors):
        return table(
            "Operator",
            OpcodeIndex=kinds.index(op.kind),
            Inputs=numbers(op.inputs, tensors),
            Outputs=numbers(op.outputs, tensors),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, op.options or "NONE"),
            BuiltinOptions=table(op.options, **op.fields) if op.options else None,
        )

    def graph(inputs, operators, outputs):
        used = [*inputs, *(t for op in operators for t in (*op.inputs, *op.outputs) if t), *outputs]
        tensors = list(dict.fromkeys(used))
        return table(
            "SubGraph",
            Name="main",
            Tensors=[tensor(t) for t in tensors],
            Inputs=numbers(inputs, tensors),
            Outputs=numbers(outputs, tensors),
            Operators=[operator(op, tensors) for op in operators],
        )

    subgraphs = [graph(*each) for each in graphs]
    entries = [
        table("SignatureDef", SignatureKey=key, SubgraphIndex=n) for n, key in enumerate(signatures)
    ]
    model = table(
        "Model",
        Version=3,
        OperatorCodes=[code(kind) for kind in kinds],
        Subgraphs=subgraphs,
        SignatureDefs=entries or None,
        Buffers=[table("Buffer", Data=data) for data in contents],
    )
    builder.Finish(model, file_identifier=b"TFL3")
    return bytes(builder.Output())
