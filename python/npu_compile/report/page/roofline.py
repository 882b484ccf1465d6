"""Each layer's speed against its use of the bus, under the engines' and the bus's limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import atan2, ceil, degrees, floor, log10

from npu_compile.report.layers import Layer, peak
from npu_compile.report.names import nicknames, shortened
from npu_compile.report.page.markup import Content, Markup, number, tag
from npu_compile.report.page.parts import LogAxis, Section, chart, note, scroller
from npu_compile.target.description import Npu
from npu_compile.target.registers import Queue

WIDTH, HEIGHT = 1040, 400
LEFT, RIGHT, TOP, BOTTOM = 70, 930, 16, 350
ON_CHIP = 995  # Layers that move nothing over the bus lie at this x.
MOST_LABELS, LETTER = 12, 6.6


@dataclass(frozen=True)
class _Point:
    layer: Layer
    speed: float  # It is counted in iterations a cycle.
    intensity: float | None  # It is counted in iterations a byte.


def section(npu: Npu, layers: Sequence[Layer]) -> Section | None:
    roofs: dict[str, int] = {
        engine.kind: peak(npu, Queue[engine.kind.upper()]) for engine in npu.engines
    }
    points = [
        _Point(
            each,
            each.share_of_peak * roofs[each.units[0]],
            each.iterations / each.dma_bytes if each.dma_bytes else None,
        )
        for each in sorted(layers, key=lambda layer: -layer.cycles)
        if each.share_of_peak
    ]
    if not points:
        return None
    bus = npu.transfer_bytes
    intensities = [p.intensity for p in points if p.intensity]
    x = _axis([*intensities, *(roof / bus for roof in roofs.values())], LEFT, RIGHT)
    y = _axis([*(p.speed for p in points), *roofs.values()], BOTTOM, TOP)
    parts = _grid(x, y), _roofs(roofs, bus, x, y), _points(points, x, y)
    label = "Roofline. The table by layer has the same figures."
    about = note(
        "A dot is a layer, in its engine's colour and sized by its cycles. Speed is measured, and"
        " bytes are as planned. A layer can pass the bus's line if it moves data both ways, or if"
        " its weights arrive while an earlier layer runs."
    )
    return Section(
        "roofline",
        "Roofline",
        [about, scroller("Roofline", chart(label, WIDTH, HEIGHT, parts, style="roofline"))],
    )


def _axis(values: Sequence[float], start: float, end: float) -> LogAxis:
    return LogAxis(floor(log10(min(values) / 1.3)), ceil(log10(max(values) * 1.3)), start, end)


def _grid(x: LogAxis, y: LogAxis) -> Iterator[Content]:
    for value in x.ticks():
        yield tag("line.grid", x1=x(value), x2=x(value), y1=TOP, y2=BOTTOM)
        yield tag("text.middle", f"{value:,g}", x=x(value), y=BOTTOM + 18)
    for value in y.ticks():
        yield tag("line.grid", x1=LEFT, x2=WIDTH, y1=y(value), y2=y(value))
        yield tag("text.end", f"{value:,g}", x=LEFT - 8, y=y(value) + 4)
    yield tag("line.grid.break", x1=RIGHT + 24, x2=RIGHT + 24, y1=TOP, y2=BOTTOM)
    yield tag("text.middle", "no DMA", x=ON_CHIP, y=BOTTOM + 18)
    yield tag("text.middle", "iterations for each byte on the bus", x=WIDTH / 2, y=HEIGHT - 8)
    turned = f"translate(12 {BOTTOM // 2})rotate(-90)"
    yield tag("text.middle", "iterations a cycle", transform=turned)


def _roofs(roofs: dict[str, int], bus: int, x: LogAxis, y: LogAxis) -> Iterator[Markup]:
    first, last = max(x.ticks()[0], y.ticks()[0] / bus), max(roofs.values()) / bus
    x0, y0, x1, y1 = x(first), y(first * bus), x(last), y(last * bus)
    angle = degrees(atan2(y1 - y0, x1 - x0))
    along = f"translate({number(x0)} {number(y0)})rotate({number(angle)})"
    label = tag("text", f"bus: {bus} B a cycle", x=30, y=-7, transform=along)
    yield tag("g.roof.dma", tag("line", x1=x0, y1=y0, x2=x1, y2=y1), label)
    for kind, roof in roofs.items():
        line = tag("line", x1=x(roof / bus), x2=WIDTH, y1=y(roof), y2=y(roof))
        below = kind == "vector" and 0 <= y(roof) - y(max(roofs.values())) < 20 and len(roofs) > 1
        label = tag(
            "text.end", f"{kind} engine: {roof:,}", x=WIDTH, y=y(roof) + (16 if below else -7)
        )
        yield tag("g.roof", line, label, class_=kind)


def _points(points: Sequence[_Point], x: LogAxis, y: LogAxis) -> Iterator[Markup]:
    """The longest layers get a label, where it covers nothing."""
    longest = max(points[0].layer.cycles, 1)
    dots = [
        (
            x(p.intensity) if p.intensity else ON_CHIP,
            y(p.speed),
            max(3.5, 11 * (p.layer.cycles / longest) ** 0.5),
        )
        for p in points
    ]
    short = nicknames(point.layer.name for point in points)
    taken = [(cx - r, cx + r, cy) for cx, cy, r in dots]
    for place, (point, (cx, cy, r)) in enumerate(zip(points, dots, strict=True)):
        layer, text = point.layer, shortened(short[point.layer.name], 28)
        about = f"{layer.name}: {layer.cycles:,} cycles, {layer.share_of_peak:.0%} of peak"
        yield tag("circle", tag("title", about), class_=layer.units[0], cx=cx, cy=cy, r=r)
        width = LETTER * len(text)
        for left, side in ((cx + r + 4, "start"), (cx - r - 4 - width, "end")):
            clear = not any(
                a < left + width and left < b and abs(cy - at) < 13 for a, b, at in taken
            )
            if place < MOST_LABELS and clear and LEFT < left < WIDTH - width:
                taken.append((left, left + width, cy))
                yield tag(
                    "text.label", text, class_=side, x=left + width * (side == "end"), y=cy + 4
                )
                break
