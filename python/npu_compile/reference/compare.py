"""Compares what the simulation gave with what the host gave."""

from dataclasses import dataclass

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.lowering.signature import Signature
from npu_compile.reference.host import Expected, differing


@dataclass(frozen=True)
class Mismatch:
    output: str  # "result 0", "argument 2"
    index: tuple[int, ...]  # The first wrong element is here.
    got: str
    expected: str
    wrong: int
    total: int

    def __str__(self) -> str:
        return (
            f"{self.output} differs from the host's in {self.wrong:,} of {self.total:,} elements:"
            f" the first, {list(self.index)}, is {self.got} but should be {self.expected}"
        )


def compare(signature: Signature, outputs: list[Array], expected: Expected) -> tuple[Mismatch, ...]:
    mismatches = []
    for name, got, want, undefined, tolerance in zip(
        signature.outputs,
        outputs,
        expected.outputs,
        expected.undefined,
        expected.tolerances,
        strict=True,
    ):
        wrong = differing(got, want) & ~undefined
        if tolerance.any():
            wrong &= ~_close(got, want, np.where(undefined, 0, tolerance))
        if wrong.any():
            index = tuple(map(int, np.unravel_index(np.argmax(wrong), got.shape)))
            shown = _shown(got[index]), _shown(want[index])
            mismatches.append(Mismatch(spoken(name), index, *shown, int(wrong.sum()), got.size))
    return tuple(mismatches)


def spoken(parameter: str) -> str:
    word = parameter.rstrip("0123456789")
    return f"{word} {parameter[len(word) :]}"


def _close(got: Array, want: Array, tolerance: Array) -> Array:
    """A sum that nearly cancels keeps the error of its terms, so the mean magnitude counts too."""
    with np.errstate(all="ignore"):
        got, want = got.astype(np.complex128), want.astype(np.complex128)
        finite = np.isfinite(want) & (tolerance > 0)
        typical = np.abs(want[finite]).mean() if finite.any() else 0
        return np.asarray(finite & (np.abs(got - want) <= tolerance * (np.abs(want) + typical)))


def _shown(value: np.generic) -> str:
    if value.dtype.kind in "iubc":
        return str(value)
    return f"{value!s} ({int(value.view(f'u{value.itemsize}')):#0{2 + 2 * value.itemsize}x})"
