"""Finds the loops and strides in tables of addresses.

Nothing here knows how an address was computed, so a modulus, a clamp or a swizzle of the program
ids needs no rule of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.triton.graph.tables import Axis, Table, coordinates, sizes
from npu_compile.nest.access import Access

MOST_BOXES = 32

# A loop counts in mixed radix. Each digit has a size and a stride, and the fastest comes first.
# For example, 0 1 2 0 1 2 has the digits (3, 1) and (2, 0).
Digits = tuple[tuple[int, int], ...]


def digits_of(line: Array) -> Digits:
    """The digits that a sequence starts with. The last takes all the rest, right or wrong."""
    found = []
    while len(line) > 1:
        steps = np.diff(line)
        breaks = np.flatnonzero(steps != steps[0])
        size = int(breaks[0]) + 1 if len(breaks) else len(line)
        size = len(line) if len(line) % size else size
        found.append((size, int(steps[0])))
        line = line[::size]
    return tuple(found)


def counted(digits: Digits) -> Array:
    line = np.zeros(1, np.int32)
    for size, stride in digits:
        line = (np.arange(size, dtype=np.int32)[:, None] * np.int32(stride) + line).reshape(-1)
    return line


def fit(array: Array) -> list[Digits] | None:
    """The digits of each dimension, if the array is their sum plus its first element."""
    found = [digits_of(_line(array, n)) for n in range(array.ndim)]
    made = array.flat[0] + sum(np.ix_(*map(counted, found)))
    return found if (made == array).all() else None


def edges_of(digits: Digits) -> list[int]:
    """The numbers of steps after which the digits carry."""
    return [prod(size for size, _ in digits[: n + 1]) for n in range(len(digits))]


def is_chain(edges: Sequence[int]) -> bool:
    return all(coarse % fine == 0 for fine, coarse in pairwise(sorted(edges)))


def stride_at(digits: Digits, edge: int) -> int:
    """How far `edge` steps move, if they carry as the digits do."""
    for size, stride in digits:
        if edge < size:
            return edge * stride
        edge //= size
    return 0


def _line(array: Array, dimension: int) -> Array:
    return array[tuple(slice(None) if n == dimension else 0 for n in range(array.ndim))]


@dataclass(frozen=True)
class Box:
    bounds: tuple[int, ...]
    accesses: tuple[Access, ...]  # There is one for each array of addresses.


def boxes(live: Array, *addresses: Array, most: int | None = MOST_BOXES) -> list[Box] | None:
    """Cuts the live points into boxes in which all addresses are affine, unless that takes many.

    For example, a roll is two boxes, and the 3x3 patches of a padded image are nine.
    """
    arrays = np.broadcast_arrays(live, *addresses)
    shape = [size for n in range(arrays[0].ndim) for size in _split(arrays, n)]
    found = []
    for box in _cut([array.reshape(shape) for array in arrays]):
        found.append(box)
        if most is not None and len(found) > most:
            return None
    return found


def _split(arrays: Sequence[Array], dimension: int) -> list[int]:
    """The sizes of a dimension's digits, in the addresses or else the mask, slowest first."""
    size = arrays[0].shape[dimension]
    edges = {1, size}
    for array in arrays[1:]:
        edges = _extended(edges, edges_of(digits_of(_line(array, dimension))))
    rows = np.moveaxis(arrays[0], dimension, 0).reshape(size, -1)
    changes = np.flatnonzero((rows[1:] != rows[:-1]).any(1))
    if len(edges) == 2 and len(changes) > 4:  # The mask may have rows where the addresses do not.
        edges = _extended(edges, [int(changes[4] - changes[2]), int(changes[4] - changes[1])])
    return [coarse // fine for fine, coarse in pairwise(sorted(edges))][::-1]


def _extended(edges: set[int], more: Sequence[int]) -> set[int]:
    for edge in more:
        edges = edges | {edge} if is_chain([*edges, edge]) else edges
    return edges


def _cut(arrays: Sequence[Array]) -> Iterator[Box]:
    waiting = [arrays]
    while waiting:
        live, *addresses = part = waiting.pop()
        if not live.any():
            continue
        if (is_full := live.all()) and (box := _box(addresses)):
            yield box
            continue
        breaks = [_bends(addresses, n) if is_full else _changes(live, n) for n in range(live.ndim)]
        candidates = [n for n in range(live.ndim) if breaks[n]]
        dimension = min(candidates, key=lambda n: len(breaks[n]))
        halves = zip(*(np.split(each, breaks[dimension][:1], dimension) for each in part))
        waiting += list(halves)[::-1]


def _box(addresses: Sequence[Array]) -> Box | None:
    fits = [each for each in map(fit, addresses) if each is not None]
    if len(fits) < len(addresses):
        return None
    bounds, strides = [], list[list[int]]()
    for digits in zip(*fits):
        edges = sorted({1}.union(*map(edges_of, digits)))
        if not is_chain(edges):
            return None
        for fine, coarse in list(pairwise(edges))[::-1]:
            bounds.append(coarse // fine)
            strides.append([stride_at(each, fine) for each in digits])
    accesses = (
        Access(int(array.flat[0]), tuple(each[n] for each in strides))
        for n, array in enumerate(addresses)
    )
    return Box(tuple(bounds), tuple(accesses))


def _changes(array: Array, dimension: int) -> list[int]:
    rows = np.moveaxis(array, dimension, 0).reshape(array.shape[dimension], -1)
    return list(np.flatnonzero((rows[1:] != rows[:-1]).any(1)) + 1)


def _bends(addresses: Sequence[Array], dimension: int) -> list[int]:
    """The places along a dimension where the stride stops being what it was."""
    size = addresses[0].shape[dimension]
    if size == 1:
        return []
    bent = np.zeros(size - 1, bool)
    for array in addresses:
        steps = np.diff(np.moveaxis(array, dimension, 0).reshape(size, -1), axis=0)
        bent |= (steps != steps[:, :1]).any(1)
        bent[1:] |= (steps[1:] != steps[:-1]).any(1)
    places = [int(n) + 1 for n in np.flatnonzero(bent)]
    if len(places) > 2 and places[0] > 1 and places[2] == 2 * places[0] and size % places[0]:
        return [size - size % places[0]]  # The last of many equal rows is short.
    return places


@dataclass(frozen=True)
class Arranged:
    """Some points of a store, as loops in the order of their addresses."""

    loops: tuple[Axis, ...]
    addresses: Table
    repeats: Axis  # So many points have each address.
    frame: dict[Axis, Table]  # It is over the loops and the repeats.


def arranged(
    addresses: Table, live: Table, axes: Sequence[Axis], repeats: bool = False
) -> Iterator[Arranged]:
    """Orders the live points of `axes` by address. Without `repeats`, the last of each stays.

    This undoes the grid: the tiles of a matrix become its rows and columns, in whatever order the
    programs took them, and without the lanes that are past its edges.
    """
    numbers = np.flatnonzero(live.spread(axes))
    places = addresses.spread(axes).reshape(-1)[numbers]
    order = np.argsort(places, kind="stable")
    numbers = numbers[order]
    places, starts, counts = np.unique(places[order], return_index=True, return_counts=True)
    if not repeats:
        starts, counts = starts + counts - 1, np.ones_like(counts)
    for count in np.unique(counts):
        firsts = starts[counts == count]
        loops = _loops(numbers[firsts], axes)
        again = Axis.new(int(count))
        chosen = numbers[firsts[:, None] + np.arange(count)].reshape(*sizes(loops), count)
        frame = coordinates(Table((*loops, again), chosen), axes)
        table = Table.of(places[counts == count].reshape(sizes(loops)), loops)
        yield Arranged(loops, table, again, frame)


def _loops(numbers: Array, axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """A loop ends where some axis stands still for equally long. Strides may split it further."""
    edges, widest = {1, len(numbers)}, 1
    places = np.unravel_index(numbers, sizes(axes)) if axes else ()
    for axis, line in sorted(zip(axes, places), key=lambda pair: not pair[0].is_lane):
        changes = np.flatnonzero(np.diff(line)) + 1
        if len(changes) and not (changes % (run := int(changes[0]))).any() and run % widest == 0:
            edges = _extended(edges, [run])
        if axis.is_lane and axis == axes[-1]:
            widest = max(edges - {len(numbers)}, default=1)
    return tuple(Axis.new(coarse // fine) for fine, coarse in list(pairwise(sorted(edges)))[::-1])
