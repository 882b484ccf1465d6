"""The operands of a lowering, and the ways to compute on them element by element."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npu_compile.importers.lower.function import OPERATORS as ONNX_OPERATORS
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import Kind
from npu_compile.importers.tflite.model import Operand

Lowering = Callable[..., Tensor | Sequence[Tensor]]

I16, I32, I64, F32 = (np.dtype(name) for name in ("int16", "int32", "int64", "float32"))


@dataclass(frozen=True, eq=False)
class Value(Tensor):
    """A tensor, with the quantisation that the file gives it."""

    operand: Operand

    @staticmethod
    def declared(x: Tensor, operand: Operand) -> "Value":
        return Value(x.data, x.shape, x.dtype, x.order, operand)

    @property
    def scale(self) -> np.float64:
        return self.operand.scale

    @property
    def zero(self) -> int:
        return self.operand.zero

    @property
    def is_quantised(self) -> bool:
        return self.operand.is_quantised

    def centred(self, element: Scalar) -> Scalar:
        """One of its elements in 32 bits, without the zero point."""
        return element.to(I32) - self.zero if self.zero else element.to(I32)


def as_in_onnx(name: str, x: Tensor, *others: Tensor, **attributes: Any) -> Tensor:
    """Borrows the lowering of an ONNX operator whose result is like its broadcast operands."""
    shape = np.broadcast_shapes(x.shape, *(other.shape for other in others))
    result = ONNX_OPERATORS[name](Kind(shape, x.dtype), x, *others, **attributes)
    assert isinstance(result, Tensor)
    return result
