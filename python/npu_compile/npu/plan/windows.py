"""Jobs in which each column of the matrix array has its own channel of `a`, as depthwise layers do.

A beat of `a` is then a strip of M pixels, and K runs along the taps that slide over it. Three taps
leave six results of a strip of eight. So the rows' level is cut into pieces that one strip serves:

    for x in 0..48, for tap in 0..3:   in[x + tap]
    for strip in 0..8, for row in 0..6, for tap in 0..3:   in[6 strip + row + tap]

With a dilation of d, the rows of a strip are every d-th pixel, and another level picks the phase.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from npu_compile.nest.access import Level
from npu_compile.target.description import MatrixEngine


@dataclass(frozen=True)
class Strips:
    """A job's levels after the cuts, and those that lie on the array."""

    levels: tuple[Level, ...]
    rows: int | None
    columns: int
    depth: int | None
    stride: int


def most_rows(matrix: MatrixEngine, taps: int, stride: int) -> int:
    """Counts the results that one strip gives."""
    return (matrix.shape[0] - taps) // stride + 1


def taps_at_once(matrix: MatrixEngine, taps: int) -> int:
    return _largest_factor(taps, matrix.window.taps if matrix.window else 1)


def sliding(matrix: MatrixEngine, row: int, tap: int) -> tuple[int, int] | None:
    """Gives the stride and the dilation, from `a`'s steps along the results and the taps."""
    if matrix.window is None or row * tap <= 0:
        return None
    if tap % row == 0:
        return 1, tap // row
    return (row // tap, 1) if row % tap == 0 and row // tap <= matrix.window.stride else None


def in_strips(
    levels: Sequence[Level],
    axes: tuple[int | None, int, int | None],
    a: int,
    matrix: MatrixEngine,
) -> Strips:
    """`axes` has the levels for the rows, the channels and the taps, and `a` is a stream."""
    rows, columns, depth = axes
    _, width, channels = matrix.shape
    # Each level is cut into pieces, the innermost first. `chosen` says which is on the array.
    pieces, chosen, stride = [[level] for level in levels], {columns: 0}, 1
    if width != channels:  # The streamers would advance by different numbers of channels.
        count = _largest_factor(levels[columns].bound, min(width, channels))
        pieces[columns] = _cut(levels[columns], count)
    taps = 1 if depth is None else taps_at_once(matrix, levels[depth].bound)
    steps = None
    if rows is not None and depth is not None and taps > 1:
        steps = sliding(matrix, levels[rows].strides[a], levels[depth].strides[a])
    if rows is not None and depth is not None and steps and levels[rows].bound % steps[1] == 0:
        stride, dilation = steps
        phases, *rest = _cut(levels[rows], dilation, keep=True)
        count = _largest_factor(rest[0].bound, most_rows(matrix, taps, stride))
        pieces[rows] = [*[phases] * (dilation > 1), *_cut(rest[0], count)]
        pieces[depth] = _cut(levels[depth], taps)
        chosen |= {rows: int(dilation > 1), depth: 0}
    elif rows is not None:  # One tap at a time, the rows are those of any job.
        chosen[rows] = 0

    def place(level: int | None) -> int | None:
        if level is None or level not in chosen:
            return None
        return sum(map(len, pieces[:level])) + chosen[level]

    cut = tuple(piece for each in pieces for piece in each)
    return Strips(cut, place(rows), sum(map(len, pieces[:columns])), place(depth), stride)


def _cut(level: Level, count: int, keep: bool = False) -> list[Level]:
    """Gives `count` steps of the level, and the level over those, if it has steps or `keep`."""
    strides = tuple(count * stride for stride in level.strides)
    outer = replace(level, bound=level.bound // count, strides=strides)
    return [replace(level, bound=count), *[outer] * (keep or outer.bound > 1)]


def _largest_factor(bound: int, most: int) -> int:
    return max(n for n in range(1, most + 1) if bound % n == 0)
