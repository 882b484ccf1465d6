"""Tells the copies that only change a layout from those that move runs of elements."""

from collections.abc import Sequence

from npu_compile.nest.access import Level, coalesce
from npu_compile.nest.nest import Nest, Source

SHORTEST_SHUFFLE = 1024  # Fewer results are written one by one sooner than they go out and back.
LONGEST_PERIOD = 16  # Elements that lie no further apart count as interleaved.
SHORT_RUN = 8  # A copy with runs of no more bytes wastes most of a bus.


def contiguous_in_target(levels: Sequence[Level]) -> list[Level]:
    """Picks the levels that fill one run of the target, whose strides come first."""
    found, length = [], 1
    while level := next((n for n in levels if n.bound > 1 and n.strides[0] == length), None):
        found.append(level)
        length *= level.bound
    return found


def is_shuffle(nest: Nest[Source], item: int) -> bool:
    """Says whether it copies single elements of `item` bytes, or short runs, into longer runs."""
    (result, *_), kinds = nest.kernel.results, nest.kernel.inputs
    if not nest.is_copy or result >= len(kinds) or not nest.inputs[result].access.moving():
        return False
    strides = zip(nest.outputs[0].access.strides, nest.inputs[result].access.strides, strict=True)
    levels = [Level(*both) for both in zip(nest.bounds, strides, strict=True)]
    run = contiguous_in_target(coalesce(levels, nest.size))
    if run and run[0].strides == (1, 1):
        return run[0].bound * item <= SHORT_RUN and len(run) > 1
    return bool(run)
