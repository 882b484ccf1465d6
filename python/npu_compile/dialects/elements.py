"""Element types: as NumPy shows them, as the device stores them, and as C names them."""

import re
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

INDEX_BITS = 32  # The device's `index` has so many.
SUPPORTED = "integers of up to 64 bits, index, f16, bf16, f32, f64 and complex f32 or f64"

_FLOATS: dict[str, tuple[type, str]] = {
    "f16": (np.float16, "uint16_t"),
    "bf16": (ml_dtypes.bfloat16, "uint16_t"),
    "f32": (np.float32, "float"),
    "f64": (np.float64, "double"),
    "complex<f32>": (np.complex64, "float _Complex"),
    "complex<f64>": (np.complex128, "double _Complex"),
}
_SCALAR = re.compile(r"(?:[su]?i|[bt]?f)(\d+)(?:E\w+)?")  # It matches ui8, bf16 and f8E5M2.


def storage_bits(width: int) -> int:
    """The device stores a value in the next power of two of bytes, as LLVM lays it out."""
    return max(8, 1 << (width - 1).bit_length())


@dataclass(frozen=True)
class Element:
    name: str  # MLIR prints it so.

    @property
    def supported(self) -> bool:
        return self.name in _FLOATS or self.is_integer

    @property
    def is_integer(self) -> bool:
        return self.name.startswith(("i", "si", "ui")) and 0 < self.bits <= 64

    @property
    def bits(self) -> int:
        """The width of any number, supported or not. Other types have 0."""
        if self.name.startswith("complex<"):
            return 2 * storage_bits(Element(self.name[len("complex<") : -1]).bits)
        scalar = _SCALAR.fullmatch(self.name)
        return int(scalar[1]) if scalar else INDEX_BITS if self.name == "index" else 0

    @property
    def bytes(self) -> int:
        return storage_bits(self.bits) // 8

    @property
    def range(self) -> tuple[int, int]:
        """An integer's least and greatest values."""
        if self.dtype.kind in "ub":
            return 0, (1 << self.bits) - 1
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """Its type in .npy files and in the Python API."""
        if self.name in _FLOATS:
            return np.dtype(_FLOATS[self.name][0])
        if self.name in ("i1", "index"):
            return np.dtype(np.bool_ if self.name == "i1" else np.int64)
        return np.dtype(f"{'u' if self.name[0] == 'u' else 'i'}{self.bytes}")

    @property
    def c_type(self) -> str:
        if self.name in _FLOATS:
            return _FLOATS[self.name][1]
        return f"{'u' if self.dtype.kind in 'ub' else ''}int{8 * self.bytes}_t"

    def stored(self, values: Array) -> Array:
        """Row-major bytes for the device. An integer's unused upper bits are zero."""
        if self.is_integer:
            values = values.astype(f"u{self.bytes}")
            values &= (1 << self.bits) - 1
        return np.ascontiguousarray(values).reshape(-1).view(np.uint8)

    def loaded(self, data: Array) -> Array:
        """The flat values in bytes that the device wrote."""
        if not self.is_integer:
            return data.view(self.dtype)
        spare = 8 * self.bytes - self.bits
        words = data.view(f"{'i' if self.dtype.kind == 'i' else 'u'}{self.bytes}")
        words = words << spare
        words >>= spare  # A model's weights are too many to copy twice.
        return np.asarray(words, self.dtype)


_INTEGERS = ("i1", *(f"{sign}i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
# NumPy's name for a type gives the element: "uint8" is ui8, and "bool" is i1.
BY_DTYPE = {each.dtype.name: each for each in map(Element, (*_INTEGERS, *_FLOATS))}
