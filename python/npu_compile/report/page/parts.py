"""What the page's sections are made of."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from npu_compile.report.names import shortened
from npu_compile.report.page.markup import Content, Markup, Value, percent, tag

WIDEST_NAME = 48


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    content: Content


@dataclass(frozen=True)
class LogAxis:
    """Maps the values from 10**low to 10**high onto the page, from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)

    def ticks(self, factors: Sequence[float] = (1,)) -> list[float]:
        """The values on the axis that are one of `factors` times a power of ten."""
        powers = range(math.floor(self.low), math.ceil(self.high) + 1)
        values = (factor * 10.0**power for power in powers for factor in factors)
        return [value for value in values if self.low <= math.log10(value) <= self.high]


def note(*content: Content) -> Markup:
    return tag("p.note", content)


def name(text: str, widest: int = WIDEST_NAME) -> Markup:
    """A user's name. A long one is whole in its tooltip."""
    short = shortened(text, widest)
    return tag("bdi", short, title=text if short != text else None)


def share(part: float, whole: float = 1) -> str:
    """A percentage that is never rounded to 0% or 100%."""
    rounded = round(100 * part / whole)
    if part and not rounded:
        return "<1%"
    return ">99%" if part < whole and rounded == 100 else f"{rounded}%"


def badge(unit: str) -> Markup:
    return tag("span.badge", "DMA" if unit == "dma" else unit, class_=unit)


def tile(value: str, label: str, style: str = "") -> Markup:
    return tag("div", tag("dt", label), tag("dd", value), class_=style)


def scroller(label: str, *content: Content, style: str = "") -> Markup:
    """A box that scrolls, by keyboard too."""
    return tag("div.scroller", content, class_=style, tabindex=0, role="group", aria_label=label)


def table(label: str, columns: Sequence[str], rows: Iterable[Sequence[Content]]) -> Markup:
    """A column whose heading starts with '>' holds numbers."""
    styles = ["number" * column.startswith(">") for column in columns]
    head = (tag("th", c.removeprefix(">"), class_=s, scope="col") for c, s in zip(columns, styles))
    body = (tag("tr", (tag("td", c, class_=s) for c, s in zip(row, styles))) for row in rows)
    return scroller(label, tag("table", tag("thead", tag("tr", head)), tag("tbody", body)))


def bar(parts: Mapping[str, float], whole: float, styles: Mapping[str, str], unit: str) -> Markup:
    """Parts side by side, on a scale where `whole` fills the room."""
    texts = {label: f"{label}: {size:,.0f} {unit}" for label, size in parts.items() if size > 0}
    pieces = (
        tag("i", class_=styles[label], style=f"width:{percent(parts[label], whole)}", title=text)
        for label, text in texts.items()
    )
    return tag("div.bar", pieces, role="img", aria_label="; ".join(texts.values()) or "none")


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Labels, each with its style."""
    return tag("ul.legend", (tag("li", tag("i", class_=style), label) for label, style in entries))


def chart(label: str, width: float, height: float, *content: Content, style: str = "") -> Markup:
    """A drawing that shrinks with the page."""
    box = f"0 0 {width:.0f} {height:.0f}"
    size: dict[str, Value] = {"viewBox": box, "width": round(width), "height": round(height)}
    return tag("svg.chart", content, class_=style, role="img", aria_label=label, **size)


def round_step(span: float, most: int) -> int:
    """1, 2 or 5 times a power of ten, so that at most `most` steps cover `span`."""
    least = max(1, span / most)
    power = 10 ** math.floor(math.log10(least))
    return int(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least))
