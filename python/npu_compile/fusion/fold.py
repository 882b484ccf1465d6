"""Computes at compile time what depends on constants alone, with the bits of a run."""

from math import prod

import numpy as np

from npu_compile.kernel.evaluate import evaluate
from npu_compile.nest.nest import Nest
from npu_compile.nest.tables import Bits, Table, Tensor, gather

# A reduction is computed step by step to keep its order, so a long one is left to the run.
MOST_STEPS, MOST_ITERATIONS = 1 << 12, 1 << 24


def computed(nest: Nest[Tensor]) -> list[Bits] | None:
    """Computes the results, if the nest reads only tables and no result is larger than those."""
    tables = [o.source for o in nest.inputs if isinstance(o.source, Table)]
    if not tables or len(tables) < len(nest.inputs):
        return None
    steps = nest.reduction_bounds
    too_long = nest.reduced and (prod(steps) > MOST_STEPS or nest.size > MOST_ITERATIONS)
    if too_long or nest.size // prod(steps) > max(table.data.size for table in tables):
        return None
    arrays = [gather(table.data, o.access, nest.bounds) for table, o in zip(tables, nest.inputs)]
    results = None
    for step in np.ndindex(*steps):
        results = evaluate(nest.kernel, [_at(array, step, nest.reduced) for array in arrays])
        if results is None:
            break
        for accumulator, result in zip(nest.accumulators, results, strict=True):
            if accumulator is not None:
                arrays[accumulator] = result
    return results


def _at(array: Bits, step: tuple[int, ...], reduced: frozenset[int]) -> Bits:
    moves = (loop in reduced and size > 1 for loop, size in enumerate(array.shape))
    return array[(*(slice(n, n + 1) if m else slice(None) for n, m in zip(step, moves)), ...)]
