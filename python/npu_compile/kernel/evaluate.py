"""Runs a kernel on NumPy arrays, bit for bit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array, storage_bits
from npu_compile.kernel import ieee
from npu_compile.kernel.bits import ones
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Kernel, Operation
from npu_compile.kernel.lookups import entries_of
from npu_compile.kernel.math.recipes import Recipe
from npu_compile.kernel.operations import (
    COUNTS,
    DIVISIONS,
    FUNCTIONS,
    OPERATIONS,
    SHIFTS,
    SIGNS,
    Scalar,
    bit_width,
    spelling,
)
from npu_compile.kernel.queries import has_units

CHUNK = 4096  # A recipe keeps hundreds of values for each element, so it takes so many at a time.


def evaluate(kernel: Kernel, arrays: Sequence[Array]) -> list[Array] | None:
    """The results' bits as unsigned elements, or None if no PE could do the kernel.

    Where the source is undefined (a zero divisor, too long a shift, a float that does not fit its
    integer) the result is arbitrary. So are the sign and payload of a NaN that is computed.
    """
    if not has_units(kernel):
        return None
    shape = np.broadcast_shapes(*(np.shape(array) for array in arrays))
    values = {}
    for number in kernel.cone(kernel.results).intersection(range(len(arrays))):
        array = np.atleast_1d(arrays[number])
        bits = array.view(f"u{array.itemsize}") if array.dtype.kind in "fV" else array
        values[number] = _cut(bits, bit_width(kernel.nodes[number].type))
    return [
        _stored(_value(kernel, result, values), bit_width(kernel.nodes[result].type), shape)
        for result in kernel.results
    ]


@np.errstate(all="ignore")
def _value(kernel: Kernel, root: int, values: dict[int, Array]) -> Array:
    """Adds `root` to `values`, which hold the inputs. Bits are uint64, or ints if wider."""
    for number in sorted(kernel.cone([root]).difference(values)):
        node = kernel.nodes[number]
        if isinstance(node, Operation):
            value = _apply(node, kernel, [values[operand] for operand in node.operands])
        elif isinstance(node, Constant):
            value = np.array([node.bits], object)
        else:
            raise ValueError(f"input {number} of the kernel has no value")
        values[number] = _cut(value, bit_width(node.type))
    return values[root]


def compute_floats(scalar: Scalar, operands: list[Any], given: str, result: str) -> Any:
    """Computes on operands of type `given`. Floats are bits; integers are signed."""
    form = FORMATS.get(given) or FORMATS[result]
    if scalar.mode in SIGNS:
        return scalar.compute(*operands, np.uint64(form.sign))
    if scalar.mode in FUNCTIONS:
        parts = np.array_split(operands[0].reshape(-1), 1 + operands[0].size // CHUNK)
        results = [_follow(scalar.compute(form), _cut(part, form.width)) for part in parts]
        return np.concatenate(results).reshape(operands[0].shape)
    with np.errstate(all="ignore"):
        numbers = [ieee.decode(each, form) for each in operands] if given in FORMATS else operands
        more = [form] if scalar.mode in ("fma", "from_int", "isnormal") else []
        value = scalar.compute(*numbers, *more)
        return ieee.encode(value, FORMATS[result]) if result in FORMATS else value


def _follow(recipe: Recipe, bits: Array) -> Array:
    """Evaluates a math function, and looks each table up as soon as its index is known."""
    kernel, values = recipe.kernel, {0: bits}
    for number, table in enumerate(recipe.tables, 1):
        entries = _cut(np.array(table, object), bit_width(kernel.nodes[number].type))
        values[number] = entries[_value(kernel, kernel.results[number], values).astype(int)]
    return _value(kernel, kernel.results[0], values)


def _apply(operation: Operation, kernel: Kernel, operands: list[Array]) -> Array:
    scalar = OPERATIONS[spelling(operation)]
    widths = [bit_width(kernel.nodes[operand].type) for operand in operation.operands]
    if scalar.floats:
        if scalar.mode == "from_int" and scalar.signed:
            operands = [_signed(operands[0], widths[0])]
        given = kernel.nodes[operation.operands[0]].type
        return np.asarray(compute_floats(scalar, operands, given, operation.type))
    if scalar.mode == "lookup":
        return np.asarray(scalar.compute(entries_of(operation), operands[0].astype(int)))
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
