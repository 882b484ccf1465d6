"""The shapes of a model's inputs, from what it declares and from --shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects import marks
from npu_compile.dialects.base import DYNAMIC
from npu_compile.frontend.shapes import Shapes, argument_shapes, requested_shapes
from npu_compile.importers.lower.scalars import UnsupportedError, element_type
from npu_compile.support import limits
from npu_compile.support.errors import CompileError, Location

Size = int | str | None  # A string is a symbol, which stands for the same size wherever it is.


@dataclass(frozen=True)
class Declared:
    names: Sequence[str]
    shape: Sequence[Size] | None  # None if not even the rank is known
    element: ir.Type


def input_shapes(
    inputs: Sequence[Declared], shapes: Shapes, filename: str
) -> list[tuple[int, ...]]:
    """A symbol that --shape pins in one input is pinned in all. A batch left open is 1."""
    outline = outline_of(inputs, filename)
    given = requested_shapes(outline.body.operations[0].operation, shapes)
    symbols: dict[str, int] = {}
    for index, shape in given.items():
        for symbol, size in zip(inputs[index].shape or (), shape):
            if isinstance(symbol, str) and symbols.setdefault(symbol, size) != size:
                message = f"--shape makes '{symbol}' both {symbols[symbol]} and {size}"
                raise CompileError(message, Location(filename), "give it one size in all inputs")
    outline = outline_of(inputs, filename, symbols)
    function = outline.body.operations[0].operation
    pinned = argument_shapes(function, dict(given.items()), batch=1)
    arguments = enumerate(function.regions[0].blocks[0].arguments)
    found = [pinned[n] if n in pinned else tuple(value.type.shape) for n, value in arguments]
    for shape in found:  # A huge input is refused before a sample of it is drawn.
        limits.ELEMENTS.check(prod(shape), Location(filename))
    return found


def port_element(name: str, dtype: np.dtype[Any] | None, filename: str) -> ir.Type:
    """The element of an input or an output. Only there does the IR mark unsigned integers."""
    where, remedy = Location(filename), "a model must take and return tensors of plain numbers"
    if dtype is None:
        raise CompileError(f"cannot import '{name}': it is not a tensor", where, remedy)
    try:
        return element_type(dtype, signless=False)
    except UnsupportedError as why:
        raise CompileError(f"cannot import '{name}': {why}", where, remedy) from None


def outline_of(
    inputs: Sequence[Declared], filename: str, symbols: Mapping[str, int] | None = None
) -> ir.Module:
    """An empty function with the model's inputs, to check --shape against."""

    def size(declared: Size) -> int:
        known = (symbols or {}).get(declared) if isinstance(declared, str) else declared
        return DYNAMIC if known is None or known < 0 else known

    module = ir.Module.create()
    with ir.InsertionPoint(module.body), ir.Location.file(filename, 0, 0):
        types = [
            ir.UnrankedTensorType.get(each.element)
            if each.shape is None
            else ir.RankedTensorType.get(list(map(size, each.shape)), each.element)
            for each in inputs
        ]
        function = func.FuncOp("main", (types, []))
        function.add_entry_block()
    function.arg_attrs = [
        ir.DictAttr.get({marks.NAMES: ir.ArrayAttr.get(list(map(ir.StringAttr.get, each.names)))})
        for each in inputs
    ]
    return module
