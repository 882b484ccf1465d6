"""A layered drawing of a graph without loops, from the top down.

Each box sits in the row above its first reader. A value that must pass rows does so in one
straight trunk, from which its readers branch off. So a box or a trunk is only an x and a range of
rows, and the layout is a placement along one line.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from math import inf
from random import Random
from statistics import median

BOX_GAP, TRUNK_GAP = 14, 7
FREE_WIDTH = 720  # A drawing is wider only if it must be.
MOST_SWEEPS = 20
EFFORT = 100_000  # This bounds the neighbours looked at, so a large graph gets fewer sweeps.
GRAVITY = 0.1  # Without this pull towards the middle, a long chain would drift sideways.


@dataclass(frozen=True)
class Box:
    width: float
    pins: Sequence[tuple[int, float]] = ()  # Each input has a source box, and an x from the centre.
    at_top: bool = False


@dataclass(frozen=True)
class GraphLayout:
    rows: list[int]
    centres: list[float]
    trunks: dict[int, float]  # A box's value passes the rows below it at this x.
    width: float


@dataclass(eq=False)
class _Item:
    width: float  # A trunk has 0.
    rows: range
    x: float = 0
    pulls: list[tuple["_Item", float]] = field(default_factory=list)  # They pull to x + offset.


def lay_out(boxes: Sequence[Box]) -> GraphLayout:
    rows = _rows(boxes)
    items = [_Item(box.width, range(row, row + 1)) for box, row in zip(boxes, rows, strict=True)]
    trunks = _connect(boxes, items, rows)
    everything = [*items, *trunks.values()]
    _place(everything)
    left = min(item.x - item.width / 2 for item in everything)
    return GraphLayout(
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


def _place(items: Sequence[_Item]) -> None:
    """Sweeps up and down. What starts or ends in a row is placed afresh, if that is no worse."""
    rows: defaultdict[int, list[_Item]] = defaultdict(list)
    for item in items:
        for row in item.rows:
            rows[row].append(item)
    beside = {item: {other for row in item.rows for other in rows[row]} for item in items}
    sample, placed = Random(0).sample, set[_Item]()
    for sweep in range(min(MOST_SWEEPS, 1 + EFFORT // sum(map(len, beside.values())))):
        for row in sorted(rows, reverse=sweep % 2 == 0):
            group = {item: item.x for item in rows[row] if row in (item.rows[0], item.rows[-1])}
            before = _cost(group, placed) if sweep else inf
            placed -= group.keys()
            for item in sample(list(group), len(group)):
                _put(item, beside[item] & placed, placed)
                placed.add(item)
            if _cost(group, placed) > before:
                for item, x in group.items():
                    item.x = x


def _put(item: _Item, others: Collection[_Item], placed: Collection[_Item]) -> None:
    """Moves `item` to the free x that is nearest to the middle of its wires."""
    wanted = median([other.x + offset for other, offset in item.pulls if other in placed] or [0])
    limit = (FREE_WIDTH - item.width) / 2
    gaps = [(other.x, _gap(item, other)) for other in others]
    options = []
    for way in (1, -1):
        x = way * min(max(wanted, -limit), limit)
        for low, high in sorted((way * at - gap, way * at + gap) for at, gap in gaps):
            x = high if low < x < high else x
        item.x = way * x
        options.append((_cost([item], placed), item.x))
    item.x = min(options)[1]


def _gap(one: _Item, other: _Item) -> float:
    widths = one.width + other.width
    return widths / 2 + (BOX_GAP if widths else TRUNK_GAP)


def _cost(items: Collection[_Item], placed: Collection[_Item]) -> float:
    """How far their wires go sideways, and how far they stray from the middle."""
    cost = 0.0
    for item in items:
        cost += GRAVITY * abs(item.x) + 10 * max(0, abs(item.x) + (item.width - FREE_WIDTH) / 2)
        for other, offset in item.pulls:
            if other in placed:
                cost += abs(other.x + offset - item.x) / (1 + (other in items))
    return cost
