"""What a compile asks of an importer's arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npu_compile.importers.calibration import Calibration


class Product(NamedTuple):
    """A product whose weights widen on their way in."""

    in_floats: bool
    bits: int


EVERY_PRODUCT = frozenset(Product(floats, bits) for floats in (False, True) for bits in (4, 8))


@dataclass(frozen=True)
class Numbers:
    """How an ONNX or PyTorch model is to compute."""

    calibration: Sequence[Calibration] | None = None  # With it, a float model becomes int8.
    float_rescales: bool = False  # Quantised layers change scales in floats, not as TFLite does.
    weight_bits: int = 0  # Unless it is 0, float weights are rounded to so many bits.
    products: frozenset[Product] = EVERY_PRODUCT  # Other small weights are widened in memory.
