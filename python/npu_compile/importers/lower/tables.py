"""Bodies that are computed at once on constants, and the tables that come of them."""

from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, func, tensor

from npu_compile.importers.lower.scalars import Scalar, element_type
from npu_compile.importers.lower.tensors import Body, Tensor, elementwise
from npu_compile.kernel.bodies import read_body
from npu_compile.kernel.evaluate import evaluate


def each(body: Body, *operands: Tensor) -> Tensor:
    """Like `elementwise`, but constants give a constant, as shapes and tables must."""
    if all(x.is_constant for x in operands):
        scratch, types = ir.Module.create(), [element_type(x.dtype) for x in operands]
        with ir.InsertionPoint(scratch.body):
            block = func.FuncOp("body", (types, [])).add_entry_block()
        with ir.InsertionPoint(block):
            result = body(*(Scalar(value, x.dtype) for value, x in zip(block.arguments, operands)))
            func.ReturnOp([result.value])
        read = read_body(block)
        arrays = [x.array.view(f"u{x.dtype.itemsize}") for x in operands]
        if read and (bits := evaluate(read[0], arrays)):
            return Tensor.constant(bits[0].view(result.dtype))
    return elementwise(body, *operands)


def element(table: ir.Value, dtype: np.dtype[Any], *place: Scalar | ir.Value) -> Scalar:
    """Inside a body, looks up an element of a tensor that was stored before the body."""
    index = ir.IndexType.get()
    indices = [arith.index_cast(index, n.value) if isinstance(n, Scalar) else n for n in place]
    return Scalar(tensor.extract(table, indices), dtype)


def every_value(x: Tensor) -> Tensor:
    limits = np.iinfo(x.dtype)
    return Tensor.constant(np.arange(limits.min, limits.max + 1), x.dtype)


def through_table(x: Tensor, table: Tensor) -> Tensor:
    """`table` has an entry for each of `every_value(x)`."""
    stored, lowest = table.stored(), np.iinfo(x.dtype).min
    return elementwise(lambda x: element(stored, table.dtype, x.to(np.int32) - lowest), x)


def tabulated(body: Body, x: Tensor) -> Tensor:
    """A costly function of 8 bits is computed now, for all 256 values."""
    if x.dtype.itemsize > 1 or x.is_constant:
        return each(body, x)
    return through_table(x, each(body, every_value(x)))
