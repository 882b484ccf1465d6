"""Operands for specimens, and calls of the importers' lowerings on them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from torch_mlir import ir

from npu_compile.importers.lower.function import OPERATORS
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tensors import Tensor, tensor_type
from npu_compile.importers.network import Kind
from npu_compile.importers.tflite.model import Operand, Operator
from npu_compile.importers.tflite.operators import lower_operator
from npu_compile.importers.tflite.operators.values import Value
from npu_compile.importers.tflite.operators.windows import accumulate, filled, plainly

Specimens = Iterator[tuple[str, Tensor]]
ROWS = (4, 32)
LONG_ROWS = (4, 1024)  # The lanes share the search of such a row, and count its index in tiles.


def _argument(kind: ir.Type) -> ir.Value:
    return ir.InsertionPoint.current.block.add_argument(kind, ir.Location.current)


def given(dtype: DTypeLike, shape: Sequence[int] = ROWS) -> Tensor:
    """A further argument of the function that is being built."""
    return Tensor.of(_argument(tensor_type(shape, np.dtype(dtype))), np.dtype(dtype))


def nibbles(shape: Sequence[int] = ROWS) -> Tensor:
    """An argument of i4. NumPy lacks that type, so it passes for int8 and must be widened."""
    kind = ir.RankedTensorType.get(list(shape), ir.IntegerType.get_signless(4))
    return Tensor.of(_argument(kind), np.dtype(np.int8))


def weights(dtype: DTypeLike, shape: Sequence[int]) -> Tensor:
    """The elements differ, or they would fold into the body."""
    return Tensor.constant(np.arange(prod(shape)).reshape(shape) % 97 + 3, dtype)


def product(x: Tensor, w: Tensor, dtype: DTypeLike) -> Tensor:
    """The rows of `x` times the rows of `w`, with both converted to `dtype` in the body."""
    zero = Scalar.constant(0, np.dtype(dtype))

    def body(x: Scalar, w: Scalar, sum: ir.Value) -> ir.Value:
        return (Scalar(sum, zero.dtype) + zero.like(x) * zero.like(w)).value

    first = filled([x.shape[0], w.shape[0]], zero.value)
    return Tensor.of(accumulate(first, [plainly(x, 0, 2), plainly(w, 1, 2)], 1, body), zero.dtype)


def onnx(
    operator: str, *operands: Tensor | None, result: Kind | None = None, **attributes: Any
) -> Tensor:
    """Lowers a layer of ONNX or PyTorch. By default its result is like its first operand."""
    assert operands[0] is not None
    like = Kind(operands[0].shape, operands[0].dtype)
    made = OPERATORS[operator](result or like, *operands, **attributes)
    assert isinstance(made, Tensor)
    return made


def _operand(dtype: DTypeLike, scales: ArrayLike, zero: int) -> Operand:
    each, zeros = np.ravel(scales).astype(np.float32), np.array([zero])
    return Operand("", np.dtype(dtype).name, (), (), each, zeros, 0, None, False, False)


def declared(x: Tensor, scales: ArrayLike = (), zero: int = 0) -> Value:
    """An operand for TFLite. Without scales it is not quantised."""
    return Value.declared(x, _operand(x.dtype, scales, zero))


def tflite(
    operator: str,
    *operands: Tensor | None,
    dtype: DTypeLike | None = None,
    scale: ArrayLike = (),
    zero: int = 0,
    **options: Any,
) -> Value:
    """Lowers a layer of TFLite. `dtype`, `scale` and `zero` are its result's."""
    values = [x if x is None or isinstance(x, Value) else declared(x) for x in operands]
    assert values[0] is not None
    result = _operand(dtype or values[0].dtype, scale, zero)
    inputs = tuple(None if x is None else x.operand for x in values)
    op = Operator(operator, False, inputs, (result,), defaultdict(int, options), (0, 0))
    return Value.declared(lower_operator(op, values)[0], result)


def moves(dtype: DTypeLike, index: DTypeLike) -> Specimens:
    """These give the DMA its shuffles and its gathers."""
    yield "transpose", given(dtype, (64, 64)).transposed([1, 0])
    yield "embedding", tflite("GATHER", given(dtype, (64, 64)), given(index, (8,)))


def place_of_extreme(operator: str, dtype: DTypeLike) -> Tensor:
    """`operator` is ARG_MAX or ARG_MIN."""
    return tflite(operator, given(dtype, LONG_ROWS), Tensor.constant(1), dtype=np.int32)
