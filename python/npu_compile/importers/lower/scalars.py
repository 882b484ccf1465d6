"""The values in a generic's body, with Python's operators. Their NumPy type knows their sign."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.elements import BY_DTYPE
from npu_compile.importers.network import is_float


class UnsupportedError(Exception):
    """We have no lowering for this form of an operator. The message says what is in the way."""


def element_type(dtype: np.dtype[Any], signless: bool = True) -> ir.Type:
    element = BY_DTYPE.get(dtype.name)
    if element is None or dtype.kind == "c":
        raise UnsupportedError(f"tensors of {dtype.name} are not supported")
    return ir.Type.parse(element.name.removeprefix("u") if signless else element.name)


def working_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The frameworks compute sums and formulas of 16-bit floats in 32 bits."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize < 4 else dtype


@dataclass(frozen=True, eq=False)
class Scalar:
    value: ir.Value
    dtype: np.dtype[Any]

    @staticmethod
    def constant(number: Any, dtype: np.dtype[Any]) -> "Scalar":
        element = element_type(dtype)
        if is_float(dtype):
            return Scalar(arith.constant(element, float(number)), dtype)
        bits = np.asarray(number).astype(dtype).view(f"i{dtype.itemsize}")
        return Scalar(arith.constant(element, int(bits)), dtype)

    def __add__(self, other: "Scalar | float") -> "Scalar":
        return self.apply("arith.addf", "arith.addi", None, other)

    def __sub__(self, other: "Scalar | float") -> "Scalar":
        return self.apply("arith.subf", "arith.subi", None, other)

    def __mul__(self, other: "Scalar | float") -> "Scalar":
        return self.apply("arith.mulf", "arith.muli", None, other)

    def __truediv__(self, other: "Scalar | float") -> "Scalar":
        return self.apply("arith.divf", "arith.divsi", "arith.divui", other)

    def __and__(self, other: "Scalar") -> "Scalar":
        return self.apply(None, "arith.andi", None, other)

    def __or__(self, other: "Scalar") -> "Scalar":
        return self.apply(None, "arith.ori", None, other)

    def __xor__(self, other: "Scalar | int") -> "Scalar":
        return self.apply(None, "arith.xori", None, other)

    def __neg__(self) -> "Scalar":
        return self.apply("arith.negf") if is_float(self.dtype) else self.like(0) - self

    def max(self, other: "Scalar | float") -> "Scalar":
        return self.apply("arith.maximumf", "arith.maxsi", "arith.maxui", other)

    def min(self, other: "Scalar | float") -> "Scalar":
        return self.apply("arith.minimumf", "arith.minsi", "arith.minui", other)

    def square(self) -> "Scalar":
        return self * self

    def math(self, function: str) -> "Scalar":
        return self.apply(f"math.{function}")

    def compare(self, relation: str, other: "Scalar | float") -> "Scalar":
        """`relation` is eq, ne, lt, le, gt or ge. Only ne holds for a NaN."""
        operands = self.value, self.like(other).value
        if is_float(self.dtype):
            name = "UNE" if relation == "ne" else f"O{relation.upper()}"
            return Scalar(arith.cmpf(arith.CmpFPredicate[name], *operands), np.dtype(bool))
        sign = "" if relation in ("eq", "ne") else "s" if self.dtype.kind == "i" else "u"
        return Scalar(arith.cmpi(arith.CmpIPredicate[sign + relation], *operands), np.dtype(bool))

    def select(self, yes: "Scalar", no: "Scalar | float") -> "Scalar":
        return Scalar(arith.select(self.value, yes.value, yes.like(no).value), yes.dtype)

    def to(self, wanted: DTypeLike) -> "Scalar":
        """The value converts as in C."""
        old, new = self.dtype, np.dtype(wanted)
        if old == new:
            return self
        if new.kind == "b":
            return self.compare("ne", 0)
        narrows = new.itemsize < old.itemsize
        if is_float(old) and is_float(new):
            if old.itemsize == new.itemsize:
                return self.to(np.float32).to(new)
            name = "truncf" if narrows else "extf"
        elif is_float(old):
            if new.itemsize < 4:
                return self.to(np.int32).to(new)
            name = "fptosi" if new.kind == "i" else "fptoui"
        elif is_float(new):
            name = "sitofp" if old.kind == "i" else "uitofp"
        elif element_type(old) == element_type(new):
            return Scalar(self.value, new)
        else:
            name = "trunci" if narrows else "extsi" if old.kind == "i" else "extui"
        made = ir.Operation.create(f"arith.{name}", [element_type(new)], [self.value])
        return Scalar(made.result, new)

    def bits_as(self, dtype: np.dtype[Any]) -> "Scalar":
        if "b" in (self.dtype.kind, dtype.kind):  # A boolean is a byte in ONNX, but one bit here.
            return self.to(dtype)
        return Scalar(arith.bitcast(element_type(dtype), self.value), dtype)

    def like(self, other: "Scalar | float") -> "Scalar":
        return (
            other.to(self.dtype) if isinstance(other, Scalar) else self.constant(other, self.dtype)
        )

    def apply(
        self,
        on_floats: str | None,
        on_integers: str | None = None,
        on_unsigned: str | None = None,
        *others: "Scalar | float",
    ) -> "Scalar":
        name = on_integers if self.dtype.kind == "i" else on_unsigned or on_integers
        name = on_floats if is_float(self.dtype) else name
        if name is None:
            raise UnsupportedError(f"it is not supported on {self.dtype.name}")
        operands = [self.value, *(self.like(other).value for other in others)]
        return Scalar(ir.Operation.create(name, [self.value.type], operands).result, self.dtype)
