"""The Pareto plot: one SVG that needs nothing else, with the table of its points."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from npu_compile.explore.points import TRANSISTORS_PER_BIT, Figures, briefly
from npu_compile.explore.results import Results
from npu_compile.explore.table import columns, printable

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 760, 72, 736, 84, 414
LINE = 20
INK, FAINT, GRID, BLUE, ORANGE, RED = (
    "#1f2328",
    "#656d76",
    "#e6e9ed",
    "#0b62c4",
    "#c75b00",
    "#cf222e",
)
IN_VIEW = 2  # estimates that lie so many times beyond every measured design are left out

# Shape tells the kinds apart too, for print and for the colour-blind.
MARKS = {
    "front": ("M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0", BLUE, "white", "measured, on the front"),
    "dominated": ("M-4.5-4.5h9v9h-9z", ORANGE, "white", "measured, dominated"),
    "over budget": ("M0-6l6 10.5h-12z", RED, "white", "measured, over budget"),
    "estimated": ("M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "none", "#9aa3ad", "only estimated"),
}

Place = tuple[float, float]


class _Scale:
    """Logarithmic, from `start` to `end` on the page."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = math.log10(min(values)), math.log10(max(values))
        margin = max(0.07 * (high - low), 0.01)
        self.low, self.high, self.start, self.end = low - margin, high + margin, start, end

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)

    def ticks(self) -> list[float]:
        """The roundest numbers of which at least four are in range."""
        decades = range(math.floor(self.low), math.ceil(self.high))
        ladders: list[Sequence[float]] = [(1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)]
        ladders.append((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8))
        ladders += [
            [n / 100 for n in range(100, 1000, step)] for step in (100, 50, 20, 10, 5, 2, 1)
        ]
        for ladder in ladders:
            values = (step * 10.0**decade for decade, step in product(decades, ladder))
            found = [value for value in values if self.low <= math.log10(value) <= self.high]
            if len(found) >= 4:
                break
        return found


def plot(results: Results) -> str:
    measured = results.measured
    height = BOTTOM + 64 + (LINE * (len(measured) + 1) + 8 if measured else 0)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    _set(svg, width=WIDTH, height=height, viewBox=f"0 0 {WIDTH} {height}", fill=INK)
    _set(svg, font_family="system-ui, Helvetica, Arial, sans-serif", font_size=13)
    names = printable(", ".join(Path(source).name for source in results.sources))
    title = f"Cycles against area for {names if len(names) <= 48 else names[:45] + '...'}"
    _add(svg, "title", title)
    _add(svg, "rect", width=WIDTH, height=height, fill="white")
    _add(svg, "text", title, x=LEFT, y=30, font_size=17, font_weight=600)

    shown = [(p, e) for p in results.having("estimated") if (e := p.estimated)]
    shown = [(p, e) for p, e in shown if _is_near(e, [figures for _, figures in measured])]
    figures = [each for _, each in (*shown, *measured)]
    areas = [each.area for each in figures] or [1]
    budget = results.budget if results.budget and results.budget <= IN_VIEW * max(areas) else None
    x = _Scale([*areas, *filter(None, [budget])], LEFT, RIGHT)
    y = _Scale([each.cycles for each in figures] or [1], BOTTOM, TOP)
    _axes(svg, x, y, several=len(results.sources) > 1)
    if budget:
        _add(svg, "path", d=f"M{x(budget):.1f} {TOP}V{BOTTOM}", stroke=RED, stroke_dasharray="5 4")
        _add(svg, "text", "budget", x=x(budget), y=TOP - 5, fill=RED, text_anchor="middle")
    if front := [(x(m.area), y(m.cycles)) for p, m in measured if p.status == "front"]:
        steps = "".join(f"H{left:.1f}V{top:.1f}" for left, top in front[1:])
        start = f"M{front[0][0]:.1f} {front[0][1]:.1f}"
        _add(svg, "path", d=start + steps, fill="none", stroke=BLUE, stroke_width=1.5)
    for point, each in (*shown, *reversed(measured)):
        kind = "measured" if point.measured else "estimated"
        mark = _mark(svg, point.status, (x(each.area), y(each.cycles)))
        _add(mark, "title", f"{point.name}, {kind}: {each.cycles:,} cycles, area {each.area:,}")
    _labels(svg, {point.label or "": (x(m.area), y(m.cycles)) for point, m in measured})
    _legend(svg, {point.status for point, _ in (*shown, *measured)}, results.estimates_are_whole)
    _table(svg, results, BOTTOM + 76)
    indent(svg, "")
    return tostring(svg, encoding="unicode") + "\n"


def _is_near(figures: Figures, measured: Sequence[Figures]) -> bool:
    return not measured or (
        figures.area <= IN_VIEW * max(each.area for each in measured)
        and figures.cycles <= IN_VIEW * max(each.cycles for each in measured)
    )


def _axes(svg: Element, x: _Scale, y: _Scale, several: bool) -> None:
    for value in x.ticks():
        _add(svg, "path", d=f"M{x(value):.1f} {TOP}V{BOTTOM}", stroke=GRID)
        _add(svg, "text", briefly(value), x=x(value), y=BOTTOM + 18, text_anchor="middle")
    for value in y.ticks():
        _add(svg, "path", d=f"M{LEFT} {y(value):.1f}H{RIGHT}", stroke=GRID)
        _add(svg, "text", briefly(value), x=LEFT - 8, y=y(value) + 4, text_anchor="end")
    _add(svg, "path", d=f"M{LEFT} {TOP}V{BOTTOM}H{RIGHT}", stroke=FAINT, fill="none")
    across = f"transistors: logic, and {TRANSISTORS_PER_BIT} for each bit of scratchpad (log scale)"
    up = f"cycles{' of all sources together' * several} (log scale)"
    centred = {"text_anchor": "middle", "fill": FAINT}
    _add(svg, "text", across, x=(LEFT + RIGHT) / 2, y=BOTTOM + 40, **centred)
    _add(svg, "text", up, transform=f"translate(20 {(TOP + BOTTOM) / 2}) rotate(-90)", **centred)


def _mark(svg: Element, status: str, place: Place) -> Element:
    outline, fill, stroke, _ = MARKS[status]
    moved = f"translate({place[0]:.1f} {place[1]:.1f})"
    return _add(svg, "path", d=outline, fill=fill, stroke=stroke, transform=moved)


def _labels(svg: Element, places: dict[str, Place]) -> None:
    """Each goes to the side of its point that has most room."""
    taken = list(places.values())
    for label, (x, y) in places.items():
        sides = [(x + dx, y + dy) for dx, dy in ((-11, 11), (11, -11), (-11, -11), (11, 11))]
        others = [place for place in taken if place != (x, y)]
        best = max(sides, key=lambda side: min([20, *(math.dist(side, o) for o in others)]))
        taken.append(best)
        _add(svg, "text", label, x=best[0], y=best[1] + 4, text_anchor="middle", font_weight=600)


def _legend(svg: Element, statuses: set[str], whole: bool) -> None:
    left = LEFT + 6.0
    for status in (status for status in MARKS if status in statuses):
        text = MARKS[status][3]
        if status == "estimated" and not whole:
            text = "estimated, NPU alone"
        _mark(svg, status, (left, 52))
        _add(svg, "text", text, x=left + 11, y=56, font_size=12)
        left += 36 + 6.4 * len(text)


def _table(svg: Element, results: Results, top: float) -> None:
    table = columns(results)
    if not table:
        return
    _add(svg, "path", d=f"M{LEFT} {top + 6}H{RIGHT}", stroke=FAINT, stroke_width=0.5)
    widths = [7.0 * column.width for column in table]
    gap, left = (RIGHT - LEFT - sum(widths)) / (len(table) - 1), float(LEFT)
    for column, width in zip(table, widths, strict=True):
        anchor, x = ("end", left + width) if column.is_numeric else ("start", left)
        group = _add(svg, "g", text_anchor=anchor, font_size=12)
        for row, cell in enumerate(column.cells):
            _add(
                group,
                "text",
                cell,
                x=x,
                y=top + LINE * row + 2 * bool(row),
                fill=INK if row else FAINT,
            )
        left += width + gap


def _add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(parent, tag)
    element.text = text
    _set(element, **attributes)
    return element


def _set(element: Element, **attributes: object) -> None:
    for name, value in attributes.items():
        text = f"{value:.1f}" if isinstance(value, float) else str(value)
        element.set(name.replace("_", "-"), text)
