"""Runs an imported model on the host, with the framework's tensors between its layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects.base import entry_function
from npu_compile.dialects.verify import verify
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import Layer, Network, Sample
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference


@dataclass(frozen=True)
class Tap:
    """A layer's result that the framework has too."""

    layer: Layer
    name: str
    tensor: Tensor
    is_rounded: bool = False  # It may take a value next to a tie either way.


class Tapped:
    """The model with every tap as a result. Its readers get a new argument in its place."""

    def __init__(self, network: Network, module: ir.Module, taps: Sequence[Tap]) -> None:
        self._inputs, self._taps = network.inputs, taps
        verify(module)
        _cut(entry_function(module), [tap.tensor.data for tap in taps])
        with TemporaryDirectory(prefix="npu-compile-") as folder:
            source = Path(folder, "tapped.mlirbc")
            with source.open("wb") as stream:
                module.operation.write_bytecode(stream)
            self._reference = Reference(source, read_signature(module))

    def run(self, sample: Sample) -> Sample:
        given = [sample[name] for name in self._inputs]
        given += [sample[tap.name].transpose(tap.tensor.order) for tap in self._taps]
        return {
            tap.name: output.view(tap.tensor.dtype).transpose(np.argsort(tap.tensor.order))
            for tap, output in zip(self._taps, self._reference.run(given), strict=True)
        }


def _cut(function: ir.Operation, values: Sequence[ir.Value]) -> None:
    block = function.regions[0].blocks[0]
    block.operations[len(block.operations) - 1].erase()
    results = []
    arguments: dict[ir.Value, ir.Value] = {}
    for value in values:
        results.append(arguments.get(value, value))  # A transposition has no value of its own.
        arguments[value] = block.add_argument(value.type, function.location)
        results[-1].replace_all_uses_with(arguments[value])
    with ir.InsertionPoint(block):
        func.ReturnOp(results)
    types = ir.FunctionType.get(block.arguments.types, [value.type for value in results])
    function.attributes["function_type"] = ir.TypeAttr.get(types)
