"""Imports a model, and runs what came of it on the host."""

from collections import Counter

from npu_compile.dialects import marks
from npu_compile.dialects.base import layer_name, walk
from npu_compile.importers.accuracy import QUANTISATION, Quantisation
from npu_compile.importers.calibration import Calibration
from npu_compile.importers.read import Numbers, read_source
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference


class Imported:
    """Make it inside an MLIR context."""

    def __init__(self, path, shapes=None, *, calibration=None, float_rescales=False, **more):
        given = calibration and [Calibration(f"file {n}", x) for n, x in enumerate(calibration)]
        numbers = Numbers(given, float_rescales, **more)
        self.path, self.module = path, read_source(path, shapes=shapes, numbers=numbers)
        self.signature = read_signature(self.module)

    def __call__(self, *inputs):
        """From end to end, unlike the importer's own check."""
        source = self.path.with_suffix(".mlirbc")
        with source.open("wb") as stream:
            self.module.operation.write_bytecode(stream)
        return Reference(source, self.signature).run(inputs)

    @property
    def operations(self):
        return Counter(op.name for op in walk(self.module))

    @property
    def float_arithmetic(self):
        """The operations that only a float unit could do."""
        scalar = (name for name in self.operations if name.startswith(("arith.", "math.")))
        found = {name for name in scalar if name.endswith("f") or "fp" in name or "math" in name}
        return found - {"math.absi", "math.ctlz"}

    @property
    def sums_unsigned(self):
        generics = walk(self.module, "linalg.generic")
        sums = (op for op in generics if "reduction" in str(op.attributes["iterator_types"]))
        return any(walk(op, "arith.extui") for op in sums)

    @property
    def errors(self):
        """What quantising cost each layer."""
        text = marks.text(self.module.operation, QUANTISATION)
        return {each.layer: each.error for each in Quantisation.model_validate_json(text).layers}

    @property
    def layers(self):
        """The names of those that compute."""
        generics = walk(self.module, "linalg.generic")
        return {layer_name(op.location) for op in generics if len(walk(op)) > 2}

    @property
    def contractions(self):
        """For each, the types of its factors and of its sum."""
        return [
            " ".join(str(value.type.element_type) for value in op.operands)
            for op in walk(self.module, "linalg.generic")
            if "reduction" in str(op.attributes["iterator_types"])
            and len(op.operands) == 3
            and walk(op, "arith.muli", "arith.mulf")
        ]
