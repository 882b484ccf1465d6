"""Guesses the cost models' figures for every design, from the few that they have seen."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from npu_compile.explore.period import modelled_period
from npu_compile.explore.points import Candidate, memory_transistors

Array = NDArray[np.float64]
REACH = 2.5  # A design's error corrects the designs within about this many doublings of it.
NOISE = 0.01  # This share of an error's variance is noise, since plans change in steps.


class Surrogate:
    """A figure is a sum of terms with physical meanings, corrected by its neighbours' errors."""

    def __init__(self, space: Sequence[Candidate]) -> None:
        rows = [
            (d.lanes or 1, *(d.shape or (1, 1, 1)), d.kib, d.bus_bits or 1, d.depth or 1)
            for d in space
        ]
        sizes = np.array(rows, float)
        lanes, m, n, k, kib, bus, depth = sizes.T
        fusions = _indicators([d.fuse for d in space])
        flows = _indicators([d.flow for d in space])
        self.places = np.column_stack([np.log2(sizes), *fusions, *flows]) / REACH
        self.memory = memory_transistors(1) * kib
        # Work spreads over some of the array's sides, and traffic falls as tiles grow.
        faces = [m**a * n**b * k**c for a, b, c in product((0, 1), repeat=3)]
        spread = [1 / face for face in faces]
        spread += [on / size for on in fusions for size in (1, lanes, np.sqrt(kib), kib)]
        spread += [1 / bus, 1 / bus / np.sqrt(kib)] * bool(np.ptp(bus))
        periods = np.array([modelled_period(d.depth or 0, d.depth or 0) for d in space])
        self.time_terms = np.column_stack(spread) * periods[:, None]
        parts = [*faces, *(on * lanes for on in fusions), *(on * m * n * k for on in flows)]
        parts += [bus] * bool(np.ptp(bus))
        parts += [lanes / depth, m * n * k / depth] * bool(np.ptp(depth))  # These are registers.
        self.logic_terms = np.column_stack(parts)

    def predict(
        self, seen: Sequence[int], logic: Sequence[int], times: Sequence[float]
    ) -> tuple[Array, Array]:
        """Every design's area and time, given the figures of those numbered `seen`."""
        near, among = self._likeness(seen)
        found = []
        for terms, values in ((self.logic_terms, logic), (self.time_terms, times)):
            known = np.array(values, float)
            trend = terms @ _weights(terms[seen] / known[:, None])
            surprises = np.log(known / trend[seen])
            found.append(trend * np.exp(near @ np.linalg.solve(among, surprises)))
            found[-1][seen] = known
        return found[0] + self.memory, found[1]

    def doubt(self, seen: Sequence[int]) -> Array:
        """A Gaussian process's deviation: 0 at a design that was seen, and 1 far from all."""
        near, among = self._likeness(seen)
        explained = np.sum(near * np.linalg.solve(among, near.T).T, axis=1)
        return np.array(np.sqrt(np.clip(1 - explained, 0, 1)))

    def _likeness(self, seen: Sequence[int]) -> tuple[Array, Array]:
        squares = [np.sum((self.places - self.places[n]) ** 2, axis=1) for n in seen]
        near = np.exp(-np.column_stack(squares) / 2)
        return near, near[seen] + NOISE * np.eye(len(seen))


def _indicators(values: Sequence[object]) -> list[Array]:
    return [np.array([v == value for v in values], float) for value in dict.fromkeys(values)]


def _weights(terms: Array) -> Array:
    """Solves `terms @ weights == 1` by least squares, with no weight below zero.

    Multiplicative steps from equal shares leave a share with each term that is not ruled out.
    """
    totals, tiny = terms.sum(axis=0), np.finfo(float).tiny
    weights: Array = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    products = terms.T @ terms
    for _ in range(2000):
        weights *= totals / np.maximum(products @ weights, tiny)
    return weights
