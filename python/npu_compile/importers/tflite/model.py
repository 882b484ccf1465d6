"""A TFLite model as plain data. Neither this nor the lowerings need the extra `tflite`."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.scalars import UnsupportedError, element_type
from npu_compile.importers.network import REPLACE
from npu_compile.support.errors import CompileError, Location

_HELD_AS = {"int4": "int8", "resource": "int32"}  # A resource is the number of a variable.


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor as the file declares it. An integer q stands for `scale * (q - zero)`."""

    name: str
    type: str  # It is spelt as in the schema, in lower case: int8, float32.
    shape: tuple[int, ...]  # A dynamic size is -1.
    default_shape: tuple[int, ...]  # An interpreter uses this one until it is resized.
    scales: Array  # There is none, one, or one for each index of `axis`.
    zeros: Array
    axis: int
    content: Array | None  # These are a constant's bytes.
    is_variable: bool
    is_sparse: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        name = _HELD_AS.get(self.type, self.type)
        if name not in np.sctypeDict:
            raise UnsupportedError(f"tensors of {name} are not supported")
        element_type(np.dtype(name))  # It refuses the types that NumPy has and we lack.
        return np.dtype(name)

    @property
    def scale(self) -> np.float64:
        """A quotient of missing scales is not finite, where Python's own floats would raise."""
        return np.float64(self.scales[0] if self.scales.size else 0)

    @property
    def zero(self) -> int:
        return int(self.zeros[0]) if self.zeros.size and self.dtype.kind in "iu" else 0

    @property
    def is_quantised(self) -> bool:
        return bool(self.scales.any()) and self.dtype.kind in "iu"

    def values(self) -> Array:
        if self.is_sparse:
            raise UnsupportedError(f"the constant '{self.name}' is sparse")
        data = np.zeros(0, np.uint8) if self.content is None else self.content
        if self.type == "int4":  # The lower half of a byte comes first.
            data = np.stack([data << 4, data], axis=1).view(np.int8).reshape(-1) >> 4
        size = prod(self.default_shape) * self.dtype.itemsize
        if data.size < size:
            raise UnsupportedError(f"the file has too few values for '{self.name}'")
        values = data[:size] != 0 if self.type == "bool" else data[:size].copy().view(self.dtype)
        return values.reshape(self.default_shape)


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    is_custom: bool
    inputs: tuple[Operand | None, ...]  # An optional operand that is left out is None.
    outputs: tuple[Operand, ...]
    options: Mapping[str, Any]  # The keys are the schema's. An option that is left out is 0.
    place: tuple[int, int]  # These are the numbers of its graph, and of itself in that graph.

    @property
    def output(self) -> Operand:
        return self.outputs[0]

    @property
    def name(self) -> str:
        """A fused layer's name lists all of its parts, and one will do."""
        given = self.output.name.partition(";")[0] if self.outputs else ""
        return given or f"{self.kind.lower()}_{self.place[1]}"

    def refusal(self, filename: str, why: str) -> CompileError:
        what = f"custom operator {self.kind}" if self.is_custom else f"operator {self.kind}"
        message = f"cannot import the {what} in the layer '{self.name}': {why}"
        return CompileError(message, Location(filename), REPLACE)


@dataclass(frozen=True)
class Subgraph:
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    operators: tuple[Operator, ...]


@dataclass(frozen=True)
class Entry:
    """The file calls this a signature."""

    graph: int
    aliases: Mapping[Operand, str]  # An input may have a second name.


@dataclass(frozen=True)
class ModelFile:
    graphs: tuple[Subgraph, ...]
    entries: Mapping[str, Entry]
