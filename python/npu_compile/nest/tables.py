"""Constant tensors as arrays that the compiler can compute on."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.base import element_bytes
from npu_compile.dialects.constants import constant_array, constant_attribute
from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access

Bits = NDArray[np.unsignedinteger]  # Elements of any type are kept as integers of their size.


@dataclass(frozen=True, eq=False)
class Table:
    data: Bits
    element: str
    value: ir.Value | None = None  # The IR may already have it as this constant.

    def build(self) -> ir.Value:
        if self.value is not None:
            return self.value
        attribute = constant_attribute(self.data, ir.Type.parse(self.element))
        return arith.ConstantOp(attribute.type, attribute).result


@dataclass(frozen=True)
class Index:
    """The source of `linalg.index`: element n holds n."""


Tensor = ir.Value | Table | Index


def fits_a_word(element: ir.Type) -> bool:
    """Says whether streamers and the DMA can carry such elements."""
    scalar = isinstance(element, ir.IntegerType | ir.FloatType | ir.IndexType)
    return scalar and element_bytes(element) <= 8


def bits_dtype(element: str) -> np.dtype[np.unsignedinteger]:
    return np.dtype(f"u{element_bytes(ir.Type.parse(element))}")


def read_bits(attribute: ir.Attribute, element: str) -> Bits:
    array = np.asarray(constant_array(attribute), order="C")
    return array.view(f"u{array.itemsize}").astype(bits_dtype(element), copy=False)


def scalar_table(value: Constant) -> Table:
    return Table(np.array(value.bits, bits_dtype(value.type)), value.type)


def gather(data: Bits, access: Access, bounds: tuple[int, ...]) -> Bits:
    """Returns a view with an axis for each loop, of length 1 where the access stands still."""
    shape = [bound if stride else 1 for bound, stride in zip(bounds, access.strides, strict=True)]
    strides = [stride * data.itemsize for stride in access.strides]
    return as_strided(data.reshape(-1)[access.offset :], shape, strides, writeable=False)


def laid_out(array: Bits, element: str) -> tuple[Table, Access]:
    """Stores an array with an axis for each loop as a table. This is the inverse of `gather`."""
    access = Access.row_major(array.shape).within(array.shape)
    return Table(np.array(array.squeeze(), order="C"), element), access
