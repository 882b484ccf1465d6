"""Runs single layers of a model in TensorFlow Lite Micro.

Each becomes a model of its own. It is cut from the file with Micro's own schema classes, so that a
fault in our reading of the file cannot reach both sides of the comparison.
"""

import pickle
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flatbuffers
import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.tflite.graphs import Call
from npu_compile.importers.tflite.micro_faults import for_micro, is_defined, mended
from npu_compile.importers.tflite.operators.values import Value
from npu_compile.toolchain import process, tools

Runs = Sequence[list[Array]]  # Each run has an array for every varying operand, or every result.


def run_layers(data: bytes, operands: Mapping[Call, Runs]) -> dict[Call, Runs]:
    """The results of the layers that Micro runs. It aborts on some, so it has its own process."""
    tools.record("tflite-micro", version("tflite-micro"))
    calls = [call for call in operands if is_defined(call)]
    with TemporaryDirectory(prefix="npu-compile-") as name:
        files = [Path(name, str(number)) for number in range(len(calls))]

        def work(first: int) -> None:
            model = schema.ModelT.InitFromPackedBuf(data, 0)
            for call, file in zip(calls[first:], files[first:]):
                file.touch()
                file.write_bytes(pickle.dumps(_run(model, call, operands[call])))

        # An empty file marks the layer that ended the process. The next one goes on behind it.
        while waiting := [number for number, file in enumerate(files) if not file.exists()]:
            process.isolated(partial(work, waiting[0]), quiet=True)
            files[waiting[0]].touch()
        found = {call: file.read_bytes() for call, file in zip(calls, files)}
    results = {call: pickle.loads(content) for call, content in found.items() if content}
    return {call: runs for call, runs in results.items() if runs}


def _run(model: Any, call: Call, runs: Runs) -> Runs | None:
    alone = _cut_out(model, for_micro(call))
    elements = sum(x.size for x in (*call.operands, *call.results) if x)
    found = []
    try:
        interpreter = runtime.Interpreter.from_bytes(alone, arena_size=16 * elements + 2**20)
        for operands in runs:
            interpreter.reset()
            for index, array in enumerate(operands):
                interpreter.set_input(array, index)
            interpreter.invoke()
            results = [
                interpreter.get_output(n).reshape(x.shape) for n, x in enumerate(call.results)
            ]
            found.append(mended(call, operands, results))
    except (RuntimeError, ValueError):
        return None
    return found


def _cut_out(model: Any, call: Call) -> bytes:
    source = model.subgraphs[call.operator.place[0]]
    op, graph, alone = copy(source.operators[call.operator.place[1]]), copy(source), copy(model)
    graph.tensors, graph.inputs, alone.buffers = [], [], [schema.BufferT()]

    def add(index: int, x: Tensor) -> int:
        tensor = copy(source.tensors[index])
        tensor.shape, tensor.shapeSignature, tensor.buffer = list(x.shape), None, 0
        if x.dtype == np.int64:  # It may be a bias that was widened.
            tensor.type = schema.TensorType.INT64
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    inputs = [add(index, x) if x else -1 for index, x in zip(op.inputs, call.operands)]
    for old, new, x in zip(op.inputs, inputs, call.operands):
        if x and not x.is_constant:
            graph.inputs.append(new)
        elif x and not x.operand.is_variable:
            graph.tensors[new].buffer = len(alone.buffers)
            alone.buffers.append(_buffer(model.buffers[source.tensors[old].buffer], x))
    graph.outputs = [add(index, x) for index, x in zip(op.outputs, call.results)]
    op.inputs, op.outputs, op.intermediates = inputs, graph.outputs, None
    alone.operatorCodes, op.opcodeIndex = [model.operatorCodes[op.opcodeIndex]], 0
    alone.subgraphs, graph.operators = [graph], [op]
    alone.metadata = alone.metadataBuffer = alone.signatureDefs = None
    builder = flatbuffers.Builder()
    builder.Finish(alone.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _buffer(stored: Any, x: Value) -> Any:
    """The file's own, unless we computed the constant or it lies behind the flatbuffer."""
    is_unchanged = x.operand.content is not None and x.dtype == x.operand.dtype
    if is_unchanged and stored.data is not None:
        return stored
    buffer = schema.BufferT()
    buffer.data = x.operand.content if is_unchanged else np.frombuffer(x.array.tobytes(), np.uint8)
    return buffer
