"""What quantising cost each layer."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel

from npu_compile.dialects.elements import Array

QUANTISATION = "npu.quantisation"  # An imported module has it under this key, as JSON.
MEASURED = 8  # The errors are those of so many calibration samples.


class LayerError(BaseModel):
    layer: str
    error: float  # The norm of the difference from the float model, over that model's norm.


class Quantisation(BaseModel):
    quantiser: str
    samples: int
    measured_samples: int
    layers: list[LayerError]  # Each error includes those of the layers before it.


def measured(
    quantiser: str,
    samples: int,
    layers: Sequence[str],
    runs: Iterable[Iterable[tuple[Array, Array]]],
) -> Quantisation:
    """Each run gives, for each layer, the float model's result and the quantised model's."""
    squares = [
        [
            (np.square(got - want, dtype=float).sum(), np.square(want, dtype=float).sum())
            for want, got in run
        ]
        for run in runs
    ]
    if not np.isfinite(squares).all():
        raise ValueError("the results of a layer are not finite")
    errors = [
        LayerError(layer=layer, error=round(float(np.sqrt(wrong / whole)), 6) if whole else 0)
        for layer, (wrong, whole) in zip(layers, np.sum(squares, axis=0), strict=True)
    ]
    return Quantisation(
        quantiser=quantiser, samples=samples, measured_samples=len(squares), layers=errors
    )
