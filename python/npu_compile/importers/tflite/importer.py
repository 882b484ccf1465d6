"""From a .tflite file to checked linalg, or to a message that names what is in the way."""

from functools import partial

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, walk
from npu_compile.dialects.passes import run_upstream
from npu_compile.dialects.verify import verify
from npu_compile.frontend.shapes import Shapes
from npu_compile.importers.inputs import Declared, input_shapes, port_element
from npu_compile.importers.lower.scalars import UnsupportedError
from npu_compile.importers.network import Kind
from npu_compile.importers.tflite.check import check_layers
from npu_compile.importers.tflite.function import build_function
from npu_compile.importers.tflite.graphs import Walk
from npu_compile.importers.tflite.model import Entry, ModelFile, Operand
from npu_compile.importers.tflite.reader import read_model
from npu_compile.support.errors import CompileError, Location, did_you_mean


def import_tflite(data: bytes, filename: str, entry: str | None, shapes: Shapes) -> ir.Module:
    model = read_model(data, filename)
    name, chosen = _choose_entry(model, entry, filename)
    graph = model.graphs[chosen.graph]
    declared = [
        Declared([x.name, chosen.aliases.get(x, "")], x.shape, _element(x, filename))
        for x in graph.inputs
    ]
    sizes = input_shapes(declared, shapes, filename)
    resized = sizes != [x.default_shape for x in graph.inputs]
    inputs = [(x.name, Kind(shape, x.dtype)) for x, shape in zip(graph.inputs, sizes)]
    trial = Walk(model, filename, resized)
    if resized and any(x and x.is_variable for op in graph.operators for x in op.inputs):
        # Only the layers know how large their variables are for another batch.
        build_function(name, filename, inputs, partial(trial.results, graph))
    graphs = Walk(model, filename, resized, {v: x.shape for v, x in trial.variables.items()})
    module = build_function(name, filename, inputs, partial(graphs.results, graph))
    names = [chosen.aliases.get(x) or x.name for x in graph.outputs]
    marks.put(
        entry_function(module),
        marks.RESULT_NAMES,
        ir.ArrayAttr.get(list(map(ir.StringAttr.get, names))),
    )
    try:
        verify(module)
    except CompileError as error:
        raise graphs.blamed(error) from None
    check_layers(graphs.calls, data, filename)
    run_upstream(module, "cse")
    for op in walk(module, "linalg.yield"):  # MLIR builds a fill's body without a location.
        op.location = op.parent.location
    return module


def _choose_entry(model: ModelFile, wanted: str | None, filename: str) -> tuple[str, Entry]:
    """The function is called `main`, unless the model has several signatures."""
    entries = dict(model.entries)
    wanted = wanted and wanted.removeprefix("@")
    if len(entries) <= 1 and wanted in (None, "main", *entries):
        return "main", next(iter(entries.values()), Entry(0, {}))
    names = list(entries) or ["main"]
    if wanted is None and "main" not in entries:
        message = f"any of these signatures could be the entry: {', '.join(names)}"
        raise CompileError(message, Location(filename), f"choose one, as in --entry {names[0]}")
    if (name := wanted or "main") not in entries:
        remedy = did_you_mean(name, names) or f"--entry takes {', '.join(names)}"
        raise CompileError(f"there is no signature '{name}'", Location(filename), remedy)
    return name, entries[name]


def _element(port: Operand, filename: str) -> ir.Type:
    try:
        return port_element(port.name, port.dtype, filename)
    except UnsupportedError as why:
        remedy = "a model must take and return tensors of plain numbers"
        raise CompileError(
            f"cannot import '{port.name}': {why}", Location(filename), remedy
        ) from None
