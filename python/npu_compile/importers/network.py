"""A model as plain data, whichever framework it came from. Operators have ONNX's meanings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ml_dtypes
import numpy as np
from torch_mlir import ir

from npu_compile.dialects.elements import Array
from npu_compile.frontend.state import State
from npu_compile.importers.accuracy import Quantisation
from npu_compile.support.errors import CompileError, Location

REPLACE = "replace that layer, or cut the model before it; docs/guide/import.md lists what works"


@dataclass(frozen=True)
class Kind:
    """What is known of a tensor that is computed at run time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @staticmethod
    def of(array: Array) -> "Kind":
        return Kind(array.shape, array.dtype)


Sample = dict[str, Array]  # The framework computed these named tensors from one input.


@dataclass(frozen=True)
class Upstream:
    """How torch-mlir imports one layer, as a function in its own dialect."""

    inputs: tuple[str, ...]
    # The function takes the operands that are given as a `Kind`, and returns the wanted results.
    function: Callable[[Sequence[Kind | Array | None], Sequence[bool]], ir.Module]
    pipeline: str  # It turns that function into what torch-mlir's back ends take.
    sees_constants: bool  # ONNX needs this, since its axes and sizes are operands.


@dataclass(frozen=True, eq=False)
class Layer:
    name: str  # Reports show the model's own name.
    operator: str  # Messages show the framework's name for it.
    meaning: str  # It amounts to this ONNX operator, if to any.
    inputs: tuple[str, ...]  # "" stands for an operand that is left out
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    upstream: Upstream | None = None

    def becomes(
        self, meaning: str, inputs: Sequence[str], output: str, **attributes: Any
    ) -> "Layer":
        """Makes one of the layers that replace this one. It keeps the names, for messages."""
        return Layer(self.name, self.operator, meaning, tuple(inputs), (output,), attributes)

    def input(self, number: int) -> str:
        return self.inputs[number] if number < len(self.inputs) else ""

    def __str__(self) -> str:
        return f"the operator {self.operator} in the layer '{self.name}'"


@dataclass
class Network:
    filename: str
    framework: str  # It computed the samples.
    inputs: list[str]
    outputs: list[str]
    layers: list[Layer]  # Each comes after those that it reads.
    constants: dict[str, Array]  # They include all that follows from weights and shapes.
    samples: list[Sample]
    quantisation: Quantisation | None = None  # It is set if the importer quantised the model.
    # The framework computes these inputs' samples again, with other values for some constants.
    rerun: Callable[[list[Sample], Sample], list[Sample]] | None = None
    state: list[State] = field(default_factory=list)  # The framework keeps these between calls.
    kinds: dict[str, Kind] = field(init=False)

    def __post_init__(self) -> None:
        known = self.samples[0] | self.constants
        self.kinds = {name: Kind.of(array) for name, array in known.items()}
        varying = (known.keys() - self.constants.keys()) | set(self.inputs)
        self.samples = [{n: x for n, x in each.items() if n in varying} for each in self.samples]

    def new(self, what: Kind | Array) -> str:
        """The name of a new tensor, of which the framework knows nothing."""
        name = f"\0{len(self.kinds)}"
        self.kinds[name] = what if isinstance(what, Kind) else Kind.of(what)
        if not isinstance(what, Kind):
            self.constants[name] = what
        return name

    def is_the_model_s(self, name: str) -> bool:
        return not name.startswith("\0")

    def replace_constants(self, values: Sample) -> None:
        """Gives constants other values, and the samples what the framework then computes."""
        assert self.rerun is not None
        given = [{name: each[name] for name in self.inputs} for each in self.samples]
        # What the model computes from the old values is a constant too, and stays as it is.
        read = {name for layer in self.needed() for name in layer.inputs}
        made = {name for layer in self.layers for name in layer.outputs}
        kept = {name: self.constants[name] for name in read & made & self.constants.keys()}
        pairs = zip(self.samples, self.rerun(given, kept | values), strict=True)
        self.samples = [{name: new[name] for name in old} for old, new in pairs]
        self.constants |= values

    def needed(self) -> list[Layer]:
        """The layers that must run, without the outputs that nothing reads."""
        wanted, found = set(self.outputs), []
        for layer in reversed(self.layers):
            outputs = [n if n in wanted and n not in self.constants else "" for n in layer.outputs]
            if any(outputs):
                found.append(replace(layer, outputs=tuple(outputs)))
                wanted.update(layer.inputs)
        return found[::-1]


def refusal(filename: str, layer: Layer, why: str = "", remedy: str = REPLACE) -> CompileError:
    return CompileError(f"cannot import {layer}{why and ': '}{why}", Location(filename), remedy)


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def float_limits(dtype: np.dtype[Any]) -> Any:
    """Unlike NumPy's finfo, this one knows bf16."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def first_line(failure: BaseException | str) -> str:
    """What a framework's exception says, as short as a message needs it."""
    lines = str(failure).strip().splitlines()
    return lines[0].strip()[:300] if lines else type(failure).__name__
