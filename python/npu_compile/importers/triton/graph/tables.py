"""Values that are known at compile time, as arrays over named axes."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npu_compile.dialects.elements import Array

MOST_ENTRIES = 1 << 25

_FIRST_LANE = 1 << 60
_NUMBERS = count()


class TooLargeError(Exception):
    """A table would have more than MOST_ENTRIES."""


@dataclass(frozen=True, order=True)
class Axis:
    """A grid's axis, a loop's steps, or a *lane* axis, which is a dimension of a block.

    Axes sort from the outermost: in the order of their making, and then the lanes.
    """

    number: int
    size: int

    @staticmethod
    def new(size: int) -> "Axis":
        return Axis(next(_NUMBERS), size)

    @staticmethod
    def marker() -> "Axis":
        """It stands for a loop whose steps no table lists."""
        return Axis.new(0)

    @property
    def is_lane(self) -> bool:
        return self.number >= _FIRST_LANE


def lanes(shape: Sequence[int]) -> list[Axis]:
    return [Axis(_FIRST_LANE + dimension, size) for dimension, size in enumerate(shape)]


def sizes(axes: Iterable[Axis]) -> tuple[int, ...]:
    return tuple(axis.size for axis in axes)


def points(axes: Iterable[Axis]) -> int:
    return prod(sizes(axes))


@dataclass(frozen=True, eq=False)
class Table:
    """It has only the axes along which its values differ, in their order."""

    axes: tuple[Axis, ...]
    data: Array

    @staticmethod
    def of(data: ArrayLike, axes: Sequence[Axis] = ()) -> "Table":
        order = sorted(range(len(axes)), key=lambda n: axes[n])
        array, kept = np.asarray(data).transpose(order), list[Axis]()
        for axis in sorted(axes):
            rows = np.moveaxis(bits(array), len(kept), 0)
            if (rows[-1] == rows[0]).all() and (rows == rows[0]).all():
                array = np.asarray(array.take(0, len(kept)))
            else:
                kept.append(axis)
        return Table(tuple(kept), array)

    @staticmethod
    def counting(*axes: Axis) -> "Table":
        """Numbers the points of these axes, with the last one fastest."""
        return Table.of(np.arange(_checked(axes), dtype=np.int32).reshape(sizes(axes)), axes)

    @cached_property
    def digest(self) -> tuple[str, bytes]:
        return self.data.dtype.name, hashlib.sha1(self.data.tobytes()).digest()

    @property
    def key(self) -> object:
        """Equal tables have equal keys."""
        return self.axes, self.digest

    def as_indices(self) -> "Table":
        return Table(self.axes, self.data.astype(np.int32, copy=False))

    def over(self, axes: Sequence[Axis]) -> Array:
        """Its values with one dimension for each of `axes`, of size 1 where they do not differ."""
        order = [self.axes.index(axis) for axis in axes if axis in self.axes]
        shape = [axis.size if axis in self.axes else 1 for axis in axes]
        return self.data.transpose(order).reshape(shape)

    def spread(self, axes: Sequence[Axis]) -> Array:
        _checked(axes)
        return np.broadcast_to(self.over(axes), sizes(axes))

    def rows(self, axis: Axis) -> Array:
        """A matrix with a row for each step of `axis`, or one row if they are all the same."""
        array = self.over([axis, *(each for each in self.axes if each != axis)])
        return array.reshape(len(array), -1)

    def at(self, frame: "Frame") -> "Table":
        """Puts the frame's coordinates in place of each axis that it names."""
        if not any(axis in frame for axis in self.axes):
            return self
        places = {a: frame[a] if a in frame else Table.counting(a) for a in self.axes}
        if points(axes_of(places.values())) > 4 * self.data.size:
            places |= self._first_equals({a: t for a, t in places.items() if len(t.axes) > 1})
        return mapped(lambda *indices: self.data[indices], *places.values())

    def first(self, axes: Iterable[Axis]) -> "Table":
        return self.at(dict.fromkeys(axes, ZERO))

    def any(self, axes: Iterable[Axis]) -> "Table":
        gone = set(axes)
        dimensions = tuple(n for n, axis in enumerate(self.axes) if axis in gone)
        return Table.of(self.data.any(dimensions), [a for a in self.axes if a not in gone])

    def _first_equals(self, frame: "Frame") -> "Frame":
        """Moves each point to the first with the same values, which often frees it of a loop.

        For example, a product's program id depends on the row and the column, but all programs of
        one row have the same pointers into the left matrix.
        """
        if not frame:
            return {}
        group = list(frame)
        rest = [axis for axis in self.axes if axis not in frame]
        firsts = first_equals(self.over(group + rest).reshape(points(group), -1))
        chosen = mapped(lambda *at: firsts.reshape(sizes(group))[at], *frame.values())
        return coordinates(chosen, group)

    def __add__(self, other: "Table | int") -> "Table":
        return mapped(np.add, self, _table(other))

    def __sub__(self, other: "Table | int") -> "Table":
        return mapped(np.subtract, self, _table(other))

    def __and__(self, other: "Table") -> "Table":
        return mapped(np.logical_and, self, other)


# It gives the coordinates along some axes, for each step of some loops.
Frame = Mapping[Axis, Table]


def bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


ZERO = Table((), np.array(0, np.int32))
TRUE = Table((), np.array(True))


def mapped(function: Callable[..., Any], *tables: Table) -> Table:
    axes = axes_of(tables)
    _checked(axes)
    with np.errstate(all="ignore"):
        return Table.of(function(*(table.over(axes) for table in tables)), axes)


def axes_of(tables: Iterable[Table]) -> list[Axis]:
    return sorted({axis for table in tables for axis in table.axes})


def coordinates(numbers: Table, axes: Sequence[Axis]) -> dict[Axis, Table]:
    """The inverse of `Table.counting`."""
    found, rest = {}, numbers.data.astype(np.int32)
    for axis in reversed(axes):  # NumPy 2.4's unravel_index is wrong on some large arrays.
        rest, place = np.divmod(rest, np.int32(axis.size))
        found[axis] = Table.of(place, numbers.axes)
    return {axis: found[axis] for axis in axes}


def first_equals(rows: Array) -> Array:
    """For each row, the number of the first row that equals it."""
    if rows.shape[1] == 1:
        _, firsts, classes = np.unique(bits(rows)[:, 0], return_index=True, return_inverse=True)
        return np.asarray(firsts[classes], np.int32)
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(row.tobytes(), n) for n, row in enumerate(rows)], np.int32)


def _table(value: Table | int) -> Table:
    return value if isinstance(value, Table) else Table((), np.array(value, np.int32))


def _checked(axes: Sequence[Axis]) -> int:
    if points(axes) > MOST_ENTRIES:
        raise TooLargeError
    return points(axes)
