"""Runs a kernel on NumPy arrays, bit for bit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_compile.kernel.bits import ones
from npu_compile.kernel.kernel import Constant, Kernel, Operation
from npu_compile.kernel.operations import (
    COUNTS,
    DIVISIONS,
    OPERATIONS,
    SHIFTS,
    bit_width,
    compute_floats,
    spelling,
    storage_bits,
)
from npu_compile.kernel.queries import has_units

Array = NDArray[Any]  # unsigned bits: uint64, or Python's integers for a wider type


def evaluate(kernel: Kernel, arrays: Sequence[Array]) -> list[Array] | None:
    """The results' bits as unsigned elements, or None if no PE could do the kernel.

    Where the source is undefined (a zero divisor, too long a shift, a float that does not fit its
    integer) the result is arbitrary. So are the sign and payload of a NaN that is computed.
    """
    if not has_units(kernel):
        return None
    shape = np.broadcast_shapes(*(np.shape(array) for array in arrays))
    values: dict[int, Array] = {}
    with np.errstate(all="ignore"):
        for number in sorted(kernel.cone(kernel.results)):
            node = kernel.nodes[number]
            if isinstance(node, Operation):
                value = _apply(node, kernel, [values[operand] for operand in node.operands])
            elif isinstance(node, Constant):
                value = np.array([node.bits], object)
            else:
                array = np.atleast_1d(arrays[number])
                value = array.view(f"u{array.itemsize}") if array.dtype.kind in "fV" else array
            values[number] = _cut(value, bit_width(node.type))
    return [_stored(values[r], bit_width(kernel.nodes[r].type), shape) for r in kernel.results]


def _apply(operation: Operation, kernel: Kernel, operands: list[Array]) -> Array:
    scalar = OPERATIONS[spelling(operation)]
    widths = [bit_width(kernel.nodes[operand].type) for operand in operation.operands]
    if scalar.floats:
        if scalar.mode == "from_int" and scalar.signed:
            operands = [_signed(operands[0], widths[0])]
        given = kernel.nodes[operation.operands[0]].type
        return np.asarray(compute_floats(scalar, operands, given, operation.type))
    if scalar.mode in SHIFTS:
        operands[1] = np.minimum(operands[1], widths[1] - 1)
    if scalar.mode in DIVISIONS:
        operands[1] = np.maximum(operands[1], 1)
    if scalar.signed:
        operands = [_signed(value, width) for value, width in zip(operands, widths, strict=True)]
    if scalar.mode in COUNTS:
        return np.asarray(scalar.compute(operands[0], widths[0]))
    return np.asarray(scalar.compute(*operands))


def _signed(value: Array, width: int) -> Array:
    sign = 1 << width - 1
    extended: Array = (value ^ sign) - sign
    return extended if width > 64 else extended.view(np.int64)


def _cut(value: Array, width: int) -> Array:
    if width > 64 or value.dtype == object:
        value = value.astype(object) & ones(width)
    return value if width > 64 else value.astype(np.uint64) & np.uint64(ones(width))


def _stored(value: Array, width: int, shape: tuple[int, ...]) -> Array:
    spread = np.broadcast_to(value, shape or (1,)).reshape(shape)
    return spread.astype(f"u{storage_bits(width) // 8}")
