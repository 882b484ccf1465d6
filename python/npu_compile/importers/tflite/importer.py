"""From a .tflite file to TOSA with static shapes, or a message that names what is in the way."""

import re
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import error_from, layer_name, walk
from npu_compile.frontend.entry import select_entry
from npu_compile.frontend.shapes import Shapes, argument_shapes, pin_shapes
from npu_compile.frontend.tosa import lower_tosa
from npu_compile.importers.inputs import Declared, outline_of, port_element
from npu_compile.importers.network import REPLACE
from npu_compile.importers.tflite.checked import warn_of_unchecked
from npu_compile.importers.tflite.mend import mend
from npu_compile.importers.tflite.model import (
    ModelFile,
    Operator,
    damaged,
    first_layers,
    read_model,
    with_input_shapes,
)
from npu_compile.support.errors import CompileError, Location
from npu_compile.toolchain.tosa_converter import Conversion, convert


def import_tflite(data: bytes, filename: str, entry: str | None, shapes: Shapes) -> ir.Module:
    return _Importer(read_model(data, filename), filename).run(data, entry, shapes)


@dataclass(frozen=True)
class _Importer:
    model: ModelFile
    filename: str

    def run(self, data: bytes, entry: str | None, shapes: Shapes) -> ir.Module:
        if custom := next((layer for layer in self.model.layers if layer.is_custom), None):
            raise self.unsupported(custom)
        if entry is None or len(self.model.graphs) == 1:
            # The converter lowers more operators, and more simply, when it knows their shapes.
            outline = self.outline()
            pinned = argument_shapes(outline.body.operations[0].operation, shapes, batch=1)
            data, shapes = with_input_shapes(data, pinned), dict(pinned.items())
        module = self.converted(data)
        self.name_arguments(select_entry(module, entry))
        try:
            pin_shapes(module, shapes, batch=1)
            mend(module, self.model.layers, self.filename)
            lower_tosa(module)
        except CompileError as error:
            raise self.blamed(error) from None
        warn_of_unchecked(self.model.layers, self.filename)
        for op in walk(module):  # a fused layer's name lists all of its parts; one will do
            op.location = self.location((layer_name(op.location) or "").partition(";")[0])
        return module

    def location(self, name: str) -> ir.Location:
        file = ir.Location.file(self.filename, 0, 0)
        return ir.Location.name(name, file) if name else file

    def outline(self) -> ir.Module:
        inputs = []
        for index, tensor in enumerate(self.model.inputs):
            names = [tensor.name, self.model.input_aliases.get(index, "")]
            dtype = np.dtype(tensor.type) if tensor.type in np.sctypeDict else None
            inputs.append(
                Declared(names, tensor.shape, port_element(names[0], dtype, self.filename))
            )
        return outline_of(inputs, self.filename)

    def name_arguments(self, entry: ir.Operation) -> None:
        interface = dict(entry.attributes).get("tf.entry_function")
        names = interface["inputs"].value.split(",") if interface and "inputs" in interface else []
        for index, argument in enumerate(entry.regions[0].blocks[0].arguments):
            argument.set_location(self.location("".join(names[index : index + 1])))

    def converted(self, data: bytes) -> ir.Module:
        conversion = convert(data)
        if conversion.bytecode is None:
            raise self.failure(data, conversion)
        try:
            module = ir.Module.parse(conversion.bytecode)
        except ir.MLIRError as failure:
            raise self.blamed(error_from(failure)) from None
        for op in walk(module):
            name = layer_name(op.location) or ""
            op.location = self.location(name)
            if op.name.startswith(("tfl.", "tf.", "quant.", "tosa.custom", "tosa.variable")):
                kind = op.name.partition(".")[2].upper()
                raise self.unsupported(self.layer(name) or Operator(kind, False, (), (), {}))
        return module

    def layer(self, name: str) -> Operator | None:
        found = [x for x in self.model.layers if name and name in (t.name for t in x.outputs)]
        return found[0] if len(found) == 1 else None

    def unsupported(self, layer: Operator, why: str = "") -> CompileError:
        custom = "custom " if layer.is_custom else ""
        types = f" on {layer.inputs[0].type}" if layer.inputs and not custom else ""
        name = f" in the layer '{layer.name.partition(';')[0]}'" if layer.name else ""
        message = f"cannot import the {custom}operator {layer.kind}{types}{name}"
        return CompileError(
            f"{message}: {why}" if why else message, Location(self.filename), REPLACE
        )

    def blamed(self, error: CompileError) -> CompileError:
        if layer := self.layer(error.location.layer if error.location else ""):
            refusal = self.unsupported(layer, error.message)
            return CompileError(refusal.message, refusal.location, error.remedy or refusal.remedy)
        return CompileError(error.message, Location(self.filename), error.remedy)

    def failure(self, data: bytes, conversion: Conversion) -> CompileError:
        """Finds the first layer that the converter fails on, by giving it shorter models."""
        said = re.search(r"error: (.*)", conversion.log)
        why = "the TOSA converter crashed" if conversion.crashed else said[1] if said else ""
        layers = self.model.graphs[0]

        def fails(count: int) -> bool:
            return convert(first_layers(data, count)).bytecode is None

        if not layers or not self.model.inputs or not all(layer.outputs for layer in layers):
            return CompileError(f"cannot import the model: {why}", Location(self.filename))
        if fails(0):
            return damaged(self.filename)
        count = bisect_left(range(len(layers)), True, lo=1, key=fails)
        return self.unsupported(layers[count - 1], why)
