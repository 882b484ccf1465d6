"""Builds the entry function around a body whose results have types that are not yet known."""

from collections.abc import Callable, Sequence

from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects import marks
from npu_compile.importers.lower.function import retyped
from npu_compile.importers.lower.scalars import element_type
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import Kind

Named = tuple[str, Tensor]


def location(filename: str, name: str = "") -> ir.Location:
    file = ir.Location.file(filename, 0, 0)
    return ir.Location.name(name, file) if name else file


def build_function(
    name: str,
    filename: str,
    inputs: Sequence[tuple[str, Kind]],
    body: Callable[[list[Tensor]], Sequence[Named]],
) -> ir.Module:
    """Only the arguments and the results say which integers are unsigned."""
    module = ir.Module.create(location(filename))
    with location(filename), ir.InsertionPoint(module.body):
        types = [
            ir.RankedTensorType.get(list(kind.shape), element_type(kind.dtype, signless=False))
            for _, kind in inputs
        ]
        function = func.FuncOp(name, (types, []))
        function.attributes[marks.ENTRY] = ir.UnitAttr.get()
        block = function.add_entry_block([location(filename, given) for given, _ in inputs])
    with location(filename), ir.InsertionPoint(block):
        arguments, results = [], []
        for (_, kind), value in zip(inputs, block.arguments):
            with value.location:
                arguments.append(Tensor.of(retyped(value, element_type(kind.dtype)), kind.dtype))
        for layer, x in body(arguments):
            with location(filename, layer):
                results.append(retyped(x.stored(), element_type(x.dtype, signless=False)))
        func.ReturnOp(results)
    signature = ir.FunctionType.get(types, [value.type for value in results])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    return module
