"""Says whether a loop's steps may run together, one statement after the other."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.triton.graph.tables import Axis, Table, axes_of
from npu_compile.importers.triton.trace.context import Touch

_NEVER = np.iinfo(np.int32).max


def hazard(touches: Sequence[Touch], axis: Axis, outer: Sequence[Axis]) -> Touch | None:
    """Finds an access that would overtake one of an earlier step, to the same element.

    Raised, the first statement of the last step runs before the second statement of the first.
    `outer` has the loops around this one whose steps run in order.
    """
    for buffer in dict.fromkeys(each.buffer for each in touches if each.kind != "load"):
        own = [each for each in touches if each.buffer == buffer]
        spans: dict[int, tuple[Array, Array]] = {}
        for (m, early), (n, late) in combinations_with_replacement(enumerate(own), 2):
            interleaved = bool(set(early.in_order) & set(late.in_order) - set(outer))
            if (early.kind == late.kind != "store") or (m == n and not interleaved):
                continue
            if early.offsets is None or late.offsets is None:
                return late
            for number in {m, n} - set(spans):
                spans[number] = _steps(own[number], axis)
            overtakes = spans[m][1] > spans[n][0]
            if overtakes.any() or (interleaved and (spans[n][1] > spans[m][0]).any()):
                return late
    return None


def _steps(touch: Touch, axis: Axis) -> tuple[Array, Array]:
    """The first and the last step that touches each element."""
    assert touch.offsets is not None
    step = Table.counting(axis)
    axes = axes_of([touch.offsets, touch.live])
    live = touch.live.spread(axes)
    places = touch.offsets.spread(axes)[live]
    first, last = np.full(touch.buffer.size, _NEVER), np.full(touch.buffer.size, -1)
    steps = step.spread(axes)[live] if axis in axes else None
    np.minimum.at(first, places, 0 if steps is None else steps)
    np.maximum.at(last, places, axis.size - 1 if steps is None else steps)
    return first, last
