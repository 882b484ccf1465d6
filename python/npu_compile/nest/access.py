"""Affine accesses in one form: which element of a flat buffer each iteration touches."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from math import prod


@dataclass(frozen=True)
class Access:
    """Iteration `i` touches element `offset + sum(strides[loop] * i[loop])`."""

    offset: int
    strides: tuple[int, ...]

    @staticmethod
    def row_major(shape: Sequence[int]) -> "Access":
        return Access(0, tuple(prod(shape[d + 1 :]) for d in range(len(shape))))

    @staticmethod
    def dense_like(model: "Access", bounds: Sequence[int]) -> "Access":
        """Gives each iteration an element of its own, in the order of `model`'s strides."""
        loops = sorted(range(len(bounds)), key=lambda loop: -abs(model.strides[loop]))
        strides = Access.row_major([bounds[loop] for loop in loops]).strides
        return Access(0, tuple(strides[loops.index(n)] for n in range(len(loops)))).within(bounds)

    @staticmethod
    def fixed(offset: int, loops: int) -> "Access":
        return Access(offset, (0,) * loops)

    @staticmethod
    def index(loop: int, loops: int) -> "Access":
        return Access(0, tuple(int(other == loop) for other in range(loops)))

    def span(self, bounds: Sequence[int]) -> tuple[int, int]:
        """Returns the lowest and the highest element that it touches."""
        reaches = [stride * (bound - 1) for stride, bound in zip(self.strides, bounds, strict=True)]
        return (
            self.offset + sum(reach for reach in reaches if reach < 0),
            self.offset + sum(reach for reach in reaches if reach > 0),
        )

    def through(self, indices: Sequence["Access"], loops: int) -> "Access":
        """Substitutes `indices[n]`, a function of `loops` other loops, for each loop `n`."""
        pairs = list(zip(self.strides, indices, strict=True))
        return Access(
            self.offset + sum(stride * index.offset for stride, index in pairs),
            tuple(sum(s * index.strides[loop] for s, index in pairs) for loop in range(loops)),
        )

    def within(self, bounds: Sequence[int]) -> "Access":
        """Sets the stride of each loop of one step to 0, so that equal accesses compare equal."""
        pairs = zip(self.strides, bounds, strict=True)
        return Access(self.offset, tuple(stride if bound > 1 else 0 for stride, bound in pairs))

    def split(self, loop: int, inner: int) -> "Access":
        """Makes `loop` take `inner` steps at once, and adds a last loop for the steps between."""
        strides = [*self.strides, self.strides[loop]]
        strides[loop] *= inner
        return Access(self.offset, tuple(strides))

    def moving(self) -> list[int]:
        """Lists the loops along which the element changes."""
        return [loop for loop, stride in enumerate(self.strides) if stride]

    def elements(self, bounds: Sequence[int]) -> int:
        """Counts the elements that it touches, if it is injective."""
        return prod(bounds[loop] for loop in self.moving())

    def is_injective(self, bounds: Sequence[int]) -> bool:
        """Is true only if no two steps of its moving loops touch the same element."""
        reach = 0
        for stride, bound in sorted((abs(self.strides[n]), bounds[n]) for n in self.moving()):
            if bound > 1 and stride <= reach:
                return False
            reach += stride * (bound - 1)
        return True


def coordinates(
    access: Access, bounds: Sequence[int], layout: Access, sizes: Sequence[int]
) -> tuple[Access, ...] | None:
    """
    Finds the indices at which `layout`, a nest of `sizes`, touches the same element as `access`.

    This inverts a shape or a producer's writes. For example, in a row-major 4x8 matrix, the access
    `3 + 8 * i` has the indices (i, 3). The result is None if the indices are not affine in the
    loops of `access`, as when one of its loops runs on from one row into the next.
    """
    access = access.within(bounds)
    layout = layout.within(sizes)
    lowest = layout.span(sizes)[0]
    coarse_first = sorted(layout.moving(), key=lambda d: -abs(layout.strides[d]))

    def position(element: int) -> list[int]:
        found, rest = [0] * len(sizes), element - lowest
        for d in coarse_first:
            steps, rest = divmod(rest, abs(layout.strides[d]))
            found[d] = steps if layout.strides[d] > 0 else sizes[d] - 1 - steps
        return found

    # The first element and one step of each loop give a guess, which is then checked.
    origin = position(access.offset)
    moved = [position(access.offset + stride) for stride in access.strides]
    indices = tuple(
        Access(origin[d], tuple(step[d] - origin[d] for step in moved)) for d in range(len(sizes))
    )
    spans = [index.span(bounds) for index in indices]
    inside = all(low >= 0 and high < n for (low, high), n in zip(spans, sizes, strict=True))
    return indices if inside and layout.through(indices, len(bounds)) == access else None


@dataclass(frozen=True)
class Level:
    """One counter of an address generator. It stands for one loop, or for several merged ones."""

    bound: int
    strides: tuple[int, ...]  # There is one for each stream.
    loops: tuple[int, ...] = ()  # The innermost comes first.
    reduced: bool = False


def coalesce(
    levels: Sequence[Level], limit: int, in_order: bool = False, apart: Collection[int] = ()
) -> list[Level]:
    """
    Merges levels that continue each other in every stream, up to a bound of `limit`.

    For example, 4 steps of stride 2 inside 3 steps of stride 8 are 12 steps of stride 2. With
    `in_order`, a reduced level merges only with the next one, so that its steps keep their order.
    The loops that are `apart` merge with none.
    """
    merged = [level for level in levels if level.bound > 1]
    while True:
        for i, o in permutations(range(len(merged)), 2):
            inner, outer = merged[i], merged[o]
            if inner.reduced != outer.reduced or (in_order and inner.reduced and o != i + 1):
                continue
            if apart and any(loop in apart for loop in (*inner.loops, *outer.loops)):
                continue
            pairs = zip(inner.strides, outer.strides, strict=True)
            bound = inner.bound * outer.bound
            if bound <= limit and all(fine * inner.bound == coarse for fine, coarse in pairs):
                merged[i] = replace(inner, bound=bound, loops=inner.loops + outer.loops)
                del merged[o]
                break
        else:
            return merged
