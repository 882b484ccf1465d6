"""Gates that are evaluated on many cases at once, with a bit of a word for each case."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from npu_compile.support.errors import CompileError

Numbers = NDArray[np.int32]
Words = NDArray[np.uint64]

ZERO, ONE = 0, 1  # These two nets are constant.
MOST_INPUTS = 6  # A truth table fits one word.
_TRUE = ~np.uint64(0)


@dataclass(frozen=True)
class Logic:
    """Each array has a row for each gate. A gate comes after those that it reads."""

    truths: Words
    inputs: Numbers  # Unused places hold ZERO.
    outputs: Numbers
    levels: Numbers

    @classmethod
    def ordered(cls, truths: Words, inputs: Numbers, outputs: Numbers, nets: int) -> "Logic":
        depth, waiting = np.zeros(nets, np.int32), np.arange(len(outputs))
        unknown, level = np.zeros(nets, bool), 0
        unknown[outputs] = True
        while len(waiting):
            blocked, level = unknown[inputs[waiting]].any(axis=1), level + 1
            if blocked.all():
                raise CompileError("the synthesised NPU has a combinational loop")
            ready, waiting = outputs[waiting[~blocked]], waiting[blocked]
            depth[ready], unknown[ready] = level, False
        order = np.lexsort((truths, depth[outputs]))
        return cls(truths[order], inputs[order], outputs[order], depth[outputs][order])

    def batches(self) -> Iterator[slice]:
        """Runs of gates with one function, none of which reads another."""
        differs = (np.diff(self.levels) != 0) | (np.diff(self.truths) != 0)
        edges = sorted({0, *(np.flatnonzero(differs) + 1).tolist(), len(self.levels)})
        return (slice(*pair) for pair in pairwise(edges))

    def evaluate(self, values: Words) -> None:
        """`values` has a row for each net. This fills in the rows that gates drive."""
        values[ZERO], values[ONE] = 0, _TRUE
        for batch in self.batches():
            truth = int(self.truths[batch.start])
            values[self.outputs[batch]] = _apply(truth, self.inputs[batch], values)


def _apply(truth: int, inputs: Numbers, values: Words) -> Words | np.uint64:
    """Shannon's expansion: the last input chooses between the table's two halves."""
    rows = 1 << inputs.shape[1]
    if truth in (0, (1 << rows) - 1):
        return _TRUE if truth else np.uint64(0)
    high, low = divmod(truth, 1 << rows // 2)
    if_low = _apply(low, inputs[:, :-1], values)
    if high == low:
        return if_low
    return if_low ^ (values[inputs[:, -1]] & (if_low ^ _apply(high, inputs[:, :-1], values)))


def widened(truth: int, inputs: int) -> int:
    """The same function as a table of MOST_INPUTS, which ignores the added ones."""
    return sum(truth << row for row in range(0, 1 << MOST_INPUTS, 1 << inputs))


def packed(bits: NDArray[np.bool_]) -> Words:
    """Turns each row of cases into words, padded with zeros."""
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)
