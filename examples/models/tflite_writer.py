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


def serialise(inputs, operators, outputs):
    """The bytes of a model. An operator that the schema does not know becomes a custom one."""
    builder = flatbuffers.Builder()
    used = [*inputs, *(t for op in operators for t in (*op.inputs, *op.outputs) if t)]
    tensors = list(dict.fromkeys(used))
    kinds = list(dict.fromkeys(op.kind for op in operators))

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

    def numbers(some):
        return np.array([tensors.index(t) if t else -1 for t in some], np.int32)

    def quantisation(t):
        scales = np.atleast_1d(np.float32(t.scale))
        zeros = np.full(len(scales), t.zero_point, np.int64)
        return table(
            "QuantizationParameters", Scale=scales, ZeroPoint=zeros, QuantizedDimension=t.axis
        )

    def tensor(number, t):
        shape = np.array(t.shape, np.int32)
        return table(
            "Tensor",
            Name=t.name,
            Shape=np.abs(shape),
            ShapeSignature=shape if -1 in t.shape else None,
            HasRank=True,
            Type=getattr(tflite.TensorType, t.dtype.upper()),
            Buffer=number + 1,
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

    def operator(op):
        return table(
            "Operator",
            OpcodeIndex=kinds.index(op.kind),
            Inputs=numbers(op.inputs),
            Outputs=numbers(op.outputs),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, op.options or "NONE"),
            BuiltinOptions=table(op.options, **op.fields) if op.options else None,
        )

    contents = [None, *(None if t.data is None else t.data.tobytes() for t in tensors)]
    graph = table(
        "SubGraph",
        Name="main",
        Tensors=[tensor(number, t) for number, t in enumerate(tensors)],
        Inputs=numbers(inputs),
        Outputs=numbers(outputs),
        Operators=[operator(op) for op in operators],
    )
    model = table(
        "Model",
        Version=3,
        OperatorCodes=[code(kind) for kind in kinds],
        Subgraphs=[graph],
        Buffers=[table("Buffer", Data=data) for data in contents],
    )
    builder.Finish(model, file_identifier=b"TFL3")
    return bytes(builder.Output())
