"""A model's variable tensors and resource variables, which become globals that last."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from torch_mlir import ir

from npu_compile.frontend import state
from npu_compile.importers.lower.scalars import UnsupportedError
from npu_compile.importers.lower.tensors import Tensor, elementwise, tensor_type
from npu_compile.importers.tflite.model import Operand

Variable = Operand | str  # A resource goes by its name, which is the same in every signature.
Shapes = Mapping[Variable, tuple[int, ...]]


@dataclass
class Globals:
    """Make it where the entry function's body starts."""

    prefix: str  # Variable tensors belong to one graph, whose number this is.
    shapes: Shapes  # --shape gives these variables other shapes.
    block: ir.Block = field(default_factory=lambda: ir.InsertionPoint.current.block)
    symbols: dict[Variable, str] = field(default_factory=dict)
    loaded: dict[Variable, Tensor] = field(default_factory=dict)

    def load(self, variable: Variable, first: Tensor) -> Tensor:
        """What the last call left in the variable, or else `first`."""
        if variable in self.loaded:
            return self.loaded[variable]
        if not first.is_constant:
            zeros = Tensor.constant(np.zeros(first.shape, first.dtype))
            started = self.load("started", Tensor.constant(False))
            kept = self.load(variable, zeros)
            return elementwise(lambda s, old, new: s.select(old, new), started, kept, first)
        values = np.resize(first.array, self.shapes.get(variable, first.shape))
        name = variable if isinstance(variable, str) else f"{self.prefix}/{len(self.symbols)}"
        kind, function = tensor_type(values.shape, first.dtype), self.block.owner.operation
        with ir.InsertionPoint.at_block_begin(self.block):
            self.symbols[variable] = state.declare(function.parent, name, kind, values)
            self.loaded[variable] = Tensor.of(state.load(self.symbols[variable], kind), first.dtype)
        return self.loaded[variable]

    def store(self, values: Mapping[Variable, Tensor]) -> None:
        started = [("started", Tensor.constant(True))] * ("started" in self.loaded)
        for variable, x in (*values.items(), *started):
            old = self.load(variable, Tensor.constant(np.zeros(x.shape, x.dtype)))
            if x.size != old.size or x.dtype != old.dtype:
                raise UnsupportedError("a variable changes its size or its type")
            if x.is_constant or x.data != old.data:
                state.store(self.symbols[variable], x.reshaped(old.shape).stored())
