"""A layered drawing of a graph without loops, from the top down.

Each box sits in the row above its first reader. A value that must pass rows does so in one
straight trunk, from which its readers branch off. So a box or a trunk is only an x and a range of
rows, and the layout is a placement along one line.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median

GAP = 14  # beside a box
TRUNK_GAP = 7  # between two trunks
ROUNDS = 40


@dataclass(frozen=True)
class Box:
    width: float
    pins: Sequence[tuple[int, float]] = ()  # the earlier box that feeds each, and its x from centre
    at_top: bool = False


@dataclass(frozen=True)
class Layout:
    rows: list[int]  # of each box
    centres: list[float]
    trunks: dict[int, float]  # the x at which a box's value passes the rows below it
    width: float


@dataclass(eq=False)
class _Item:
    width: float  # 0 for a trunk
    rows: range
    x: float = 0
    pulls: list[tuple["_Item", float]] = field(default_factory=list)  # to other.x + offset


_Spacing = dict[_Item, dict[_Item, float]]  # each item's neighbours on one side, and how far


def lay_out(boxes: Sequence[Box]) -> Layout:
    rows = _rows(boxes)
    items = [_Item(box.width, range(row, row + 1)) for box, row in zip(boxes, rows, strict=True)]
    trunks = _connect(boxes, items, rows)
    everything = [*items, *trunks.values()]
    _place(everything)
    left = min(item.x - item.width / 2 for item in everything)
    return Layout(
        rows,
        [item.x - left for item in items],
        {source: trunk.x - left for source, trunk in trunks.items()},
        max(item.x + item.width / 2 for item in everything) - left,
    )


def _rows(boxes: Sequence[Box]) -> list[int]:
    heights = [0] * len(boxes)
    for number in reversed(range(len(boxes))):
        for source, _ in boxes[number].pins:
            heights[source] = max(heights[source], heights[number] + 1)
    top = max(heights)
    return [0 if box.at_top else top - height for box, height in zip(boxes, heights, strict=True)]


def _connect(boxes: Sequence[Box], items: Sequence[_Item], rows: Sequence[int]) -> dict[int, _Item]:
    def join(upper: _Item, lower: _Item, offset: float) -> None:
        upper.pulls.append((lower, offset))
        lower.pulls.append((upper, -offset))

    trunks: dict[int, _Item] = {}
    for box, item, row in zip(boxes, items, rows, strict=True):
        for source, offset in box.pins:
            if row == rows[source] + 1:
                join(items[source], item, offset)
                continue
            if source not in trunks:
                trunks[source] = _Item(0, range(0))
                join(items[source], trunks[source], 0)
            trunk = trunks[source]
            trunk.rows = range(rows[source] + 1, max(row, trunk.rows.stop))
            join(trunk, item, offset)
    return trunks


def _place(items: list[_Item]) -> None:
    """Everything moves towards what it is wired to, and is then pushed apart. The best is kept."""
    for item in sorted(items, key=lambda item: -item.rows.start):
        below = [o.x + offset for o, offset in item.pulls if o.rows.start > item.rows.start]
        item.x = fmean(below) if below else 0
    tried = []
    for _ in range(ROUNDS):
        order = sorted(items, key=lambda item: item.x)
        _push_apart(order, *_neighbours(order))
        tried.append((_length(items), [item.x for item in items]))
        for item in items:
            item.x = fmean([other.x + offset for other, offset in item.pulls] or [item.x])
    for item, x in zip(items, min(tried)[1], strict=True):
        item.x = x
    _straighten(sorted(items, key=lambda item: item.x))


def _neighbours(order: Iterable[_Item]) -> tuple[_Spacing, _Spacing]:
    rows: defaultdict[int, list[_Item]] = defaultdict(list)
    for item in order:
        for row in item.rows:
            rows[row].append(item)
    lefts: _Spacing = defaultdict(dict)
    rights: _Spacing = defaultdict(dict)
    for one, other in dict.fromkeys(pair for row in rows.values() for pair in pairwise(row)):
        widths = one.width + other.width
        lefts[other][one] = rights[one][other] = widths / 2 + (GAP if widths else TRUNK_GAP)
    return lefts, rights


def _push_apart(order: Sequence[_Item], lefts: _Spacing, rights: _Spacing) -> None:
    """Pushing right makes room, and so does pushing left. So does their mean, which is fairer."""
    high: dict[_Item, float] = {}
    low: dict[_Item, float] = {}
    for item in order:
        high[item] = max([item.x, *(high[other] + gap for other, gap in lefts[item].items())])
    for item in reversed(order):
        low[item] = min([item.x, *(low[other] - gap for other, gap in rights[item].items())])
    for item in order:
        item.x = (high[item] + low[item]) / 2


def _straighten(order: Sequence[_Item]) -> None:
    """Lines each item up with most of its wires, as far as its neighbours leave room."""
    lefts, rights = _neighbours(order)
    for item in [*order, *reversed(order)] * 4:
        wanted = median([other.x + offset for other, offset in item.pulls] or [item.x])
        wanted = max([wanted, *(other.x + gap for other, gap in lefts[item].items())])
        item.x = min([wanted, *(other.x - gap for other, gap in rights[item].items())])


def _length(items: Iterable[_Item]) -> float:
    return sum(abs(other.x + offset - item.x) for item in items for other, offset in item.pulls)
