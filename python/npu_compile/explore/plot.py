"""The Pareto plot: one SVG that needs nothing else, with the table of its points."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from npu_compile.explore.points import Figures, briefly
from npu_compile.explore.results import Results
from npu_compile.explore.table import WORDS, columns
from npu_compile.hardware.area.model import TRANSISTORS_PER_BIT
from npu_compile.report.names import figure
from npu_compile.report.page.markup import Content, Markup, Value, tag
from npu_compile.report.page.parts import LogAxis

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 880, 72, 856, 84, 414
LINE = 20
INK, FAINT, GRID = "#1f2328", "#656d76", "#e6e9ed"
BLUE, ORANGE, RED = "#0b62c4", "#c75b00", "#cf222e"
FONTS = "system-ui, Helvetica, Arial, sans-serif"
IN_VIEW = 2  # An estimate is left out if it lies this many times beyond every measured design.

# Each status has an outline, a fill, a stroke and a caption. Outlines serve the colour-blind.
MARKS = {
    "front": ("M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0", BLUE, "white", "measured, on the front"),
    "dominated": ("M-4.5-4.5h9v9h-9z", ORANGE, "white", "measured, dominated"),
    "over budget": ("M0-6l6 10.5h-12z", RED, "white", "measured, over budget"),
    "estimated": ("M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "none", "#9aa3ad", "only estimated"),
}
# An axis takes the first of these ladders that gives it four ticks.
LADDERS: list[Sequence[float]] = [
    *((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7), (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)),
    *([n / 100 for n in range(100, 1000, step)] for step in (100, 50, 20, 10, 5, 2, 1)),
]

Place = tuple[float, float]


def plot(results: Results) -> str:
    rows = len(results.measured)
    height = BOTTOM + 64 + (LINE * (rows + 1) + 8 if rows else 0)
    names = ", ".join(Path(source).name for source in results.sources)
    title = f"Time against area for {names if len(names) <= 48 else names[:45] + '...'}"
    content: list[Content] = [
        tag("title", title),
        tag("rect", width=WIDTH, height=height, fill="white"),
        tag("text", title, x=LEFT, y=30, font_size=17, font_weight=600),
        _chart(results),
        _table(results, BOTTOM + 76) if rows else None,
    ]
    size: dict[str, Value] = {"width": WIDTH, "height": height, "viewBox": f"0 0 {WIDTH} {height}"}
    style: dict[str, Value] = {"fill": INK, "font_family": FONTS, "font_size": 13}
    svg = tag("svg", content, xmlns="http://www.w3.org/2000/svg", role="img", **size, **style)
    return svg.html + "\n"


def _chart(results: Results) -> Iterator[Content]:
    measured = results.measured
    shown = [(p, e) for p in results.having("estimated") if (e := p.estimated)]
    shown = [(p, e) for p, e in shown if _is_near(e, [figures for _, figures in measured])]
    figures = [each for _, each in (*shown, *measured)]
    areas = [each.area for each in figures] or [1]
    budget = results.budget if results.budget and results.budget <= IN_VIEW * max(areas) else None
    x = _axis([*areas, *filter(None, [budget])], LEFT, RIGHT)
    y = _axis([each.microseconds for each in figures] or [1], BOTTOM, TOP)
    yield _grid(x, y, several=len(results.sources) > 1)
    if budget:
        yield tag("path", d=f"M{x(budget):.1f} {TOP}V{BOTTOM}", stroke=RED, stroke_dasharray="5 4")
        yield tag("text", "budget", x=x(budget), y=TOP - 5, fill=RED, text_anchor="middle")
    if front := [(x(m.area), y(m.microseconds)) for p, m in measured if p.status == "front"]:
        steps = "".join(f"H{left:.1f}V{top:.1f}" for left, top in front[1:])
        start = f"M{front[0][0]:.1f} {front[0][1]:.1f}"
        yield tag("path", d=start + steps, fill="none", stroke=BLUE, stroke_width=1.5)
    for point, each in (*shown, *reversed(measured)):
        kind = "measured" if point.measured else "estimated"
        about = f"{point.name}, {kind}: {figure(each.microseconds)} µs, area {each.area:,}"
        yield _mark(point.status, (x(each.area), y(each.microseconds)), tag("title", about))
    yield _labels({point.label or "": (x(m.area), y(m.microseconds)) for point, m in measured})
    yield _legend({point.status for point, _ in (*shown, *measured)}, results.estimates_are_whole)


def _is_near(figures: Figures, measured: Sequence[Figures]) -> bool:
    return not measured or (
        figures.area <= IN_VIEW * max(each.area for each in measured)
        and figures.microseconds <= IN_VIEW * max(each.microseconds for each in measured)
    )


def _axis(values: Sequence[float], start: float, end: float) -> LogAxis:
    low, high = math.log10(min(values)), math.log10(max(values))
    margin = max(0.07 * (high - low), 0.01)
    return LogAxis(low - margin, high + margin, start, end)


def _ticks(axis: LogAxis) -> list[float]:
    options = list(map(axis.ticks, LADDERS))
    return next((ticks for ticks in options if len(ticks) >= 4), options[-1])


def _grid(x: LogAxis, y: LogAxis, several: bool) -> Iterator[Markup]:
    for value in _ticks(x):
        yield tag("path", d=f"M{x(value):.1f} {TOP}V{BOTTOM}", stroke=GRID)
        yield tag("text", briefly(value), x=x(value), y=BOTTOM + 18, text_anchor="middle")
    for value in _ticks(y):
        yield tag("path", d=f"M{LEFT} {y(value):.1f}H{RIGHT}", stroke=GRID)
        yield tag("text", briefly(value), x=LEFT - 8, y=y(value) + 4, text_anchor="end")
    yield tag("path", d=f"M{LEFT} {TOP}V{BOTTOM}H{RIGHT}", stroke=FAINT, fill="none")
    across = f"transistors: logic, and {TRANSISTORS_PER_BIT} for each bit of scratchpad (log scale)"
    up = f"microseconds{' of all sources together' * several} (log scale)"
    centred = {"text_anchor": "middle", "fill": FAINT}
    yield tag("text", across, x=(LEFT + RIGHT) / 2, y=BOTTOM + 40, **centred)
    yield tag("text", up, transform=f"translate(20 {(TOP + BOTTOM) / 2}) rotate(-90)", **centred)


def _mark(status: str, place: Place, tooltip: Content = None) -> Markup:
    outline, fill, stroke, _ = MARKS[status]
    moved = f"translate({place[0]:.1f} {place[1]:.1f})"
    return tag("path", tooltip, d=outline, fill=fill, stroke=stroke, transform=moved)


def _labels(places: dict[str, Place]) -> Iterator[Markup]:
    """Each label goes to the side of its point that has most room."""
    taken = list(places.values())
    for label, (x, y) in places.items():
        sides = [(x + dx, y + dy) for dx, dy in ((-11, 11), (11, -11), (-11, -11), (11, 11))]
        others = [place for place in taken if place != (x, y)]
        best = max(sides, key=lambda side: min([20, *(math.dist(side, o) for o in others)]))
        taken.append(best)
        yield tag("text", label, x=best[0], y=best[1] + 4, text_anchor="middle", font_weight=600)


def _legend(statuses: set[str], whole: bool) -> Iterator[Markup]:
    left = LEFT + 6.0
    for status in (status for status in MARKS if status in statuses):
        text = "estimated, loops once" if status == "estimated" and not whole else MARKS[status][3]
        yield _mark(status, (left, 52))
        yield tag("text", text, x=left + 11, y=56, font_size=12)
        left += 36 + 6.4 * len(text)


def _table(results: Results, top: float) -> Iterator[Markup]:
    yield tag("path", d=f"M{LEFT} {top + 6}H{RIGHT}", stroke=FAINT, stroke_width=0.5)
    table = columns(results)
    widths = [7.0 * max(map(len, column)) for column in table]
    gap, left = (RIGHT - LEFT - sum(widths)) / (len(table) - 1), float(LEFT)
    for (heading, *cells), width in zip(table, widths, strict=True):
        anchor, x = ("start", left) if heading in WORDS else ("end", left + width)
        head = tag("text", heading, x=x, y=top, fill=FAINT)
        body = (tag("text", cell, x=x, y=top + LINE * n + 2) for n, cell in enumerate(cells, 1))
        yield tag("g", head, body, text_anchor=anchor, font_size=12)
        left += width + gap
