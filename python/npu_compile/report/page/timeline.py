"""A run's jobs, on one track for each unit. Positions are shares of the width, so it can zoom."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from npu_compile.report.model import Report
from npu_compile.report.names import nicknames, shortened
from npu_compile.report.page.markup import Content, Markup, percent, tag
from npu_compile.report.page.parts import Section, note, round_step, scroller
from npu_compile.report.tracks import CORE, LAYERS, Bar, tracks
from npu_compile.simulation import Run
from npu_compile.support.errors import counted

TRACK, PITCH, AXIS = 28, 36, 22
MOST_BARS = 3000  # On a track with more bars, short neighbours are drawn as one.
MOST_LAYER_LABELS = 400

_STYLES = {
    CORE: "core",
    "DMA in": "dma",
    "matrix engine": "matrix",
    "vector engine": "vector",
    "DMA out": "rose",
}


def section(report: Report, run: Run) -> Section:
    found = tracks(report, run)
    drawn: dict[str, Content] = {
        name: _layers(bars, run.cycles)
        if name == LAYERS
        else _jobs(bars, _STYLES[name], run.cycles)
        for name, bars in found.items()
    }
    crowded = any(len(bars) > MOST_BARS for bars in found.values())
    about = note(
        "Modelled, not from RTL." if run.modelled else "Measured on the RTL.",
        " A pale bar is a job, and its solid part the share of its cycles in"
        " which the unit moved data. The core shows only while the NPU is idle, and is solid"
        " where it computes.",
        " Short jobs next to each other share a bar here; --trace has every one." * crowded,
    )
    return Section("timeline", "Timeline", [about, _chart(drawn, run.cycles)])


def joined(bars: Sequence[Bar], cycles: int) -> list[Bar]:
    """Joins short bars until about twice MOST_BARS are left. The totals stay the same."""
    if len(bars) <= MOST_BARS:
        return list(bars)
    found: list[Bar] = []
    for bar in bars:
        if found and (bar.end - (last := found[-1]).start) * MOST_BARS <= cycles:
            moving, jobs = last.moving + bar.moving, last.jobs + bar.jobs
            found[-1] = Bar(last.name, last.start, bar.end, moving, jobs)
        else:
            found.append(bar)
    return found


def _by_name(bars: Iterable[Bar]) -> defaultdict[str, list[Bar]]:
    groups = defaultdict(list)
    for bar in bars:
        groups[bar.name].append(bar)
    return groups


def _jobs(bars: Sequence[Bar], style: str, cycles: int) -> Markup:
    """Draws one shape for each operation. Its x counts cycles, and its y percent."""
    exact, drawn, groups = _by_name(bars), joined(bars, cycles), []
    for label, own in _by_name(drawn).items():
        pale = "".join(_outline(bar, 100) for bar in own)
        solid = "".join(_outline(b, round(100 * b.moving / (b.end - b.start))) for b in own)
        shapes = tag("path.pale", d=pale), tag("path.solid", d=solid)
        groups.append(tag("g", tag("title", _about(label, exact[label])), shapes))
    stretched = {"viewBox": f"0 0 {cycles} 100", "preserveAspectRatio": "none"}
    room = f"--room:{150 / max(len(drawn), 1):.3g}"  # CSS drops outlines from thin bars.
    return tag("svg.jobs", groups, class_=style, height=TRACK, style=room, **stretched)


def _outline(bar: Bar, height: int) -> str:
    return f"M{bar.start} 100v-{height}H{bar.end}V100z" * bool(height)


def _about(label: str, bars: Sequence[Bar]) -> str:
    cycles, jobs = sum(bar.end - bar.start for bar in bars), sum(bar.jobs for bar in bars)
    moving = sum(bar.moving for bar in bars) / cycles
    detail = f" in {counted(jobs, 'job')}, {moving:.0%} moving" if jobs else ""
    return f"{label}: {cycles:,} cycles{detail}"


def _layers(bars: Sequence[Bar], cycles: int) -> Iterator[Markup]:
    """Draws the longest stretches. Each is an svg of its own, which clips its label."""
    longest = sorted(bars, key=lambda bar: bar.start - bar.end)[:MOST_LAYER_LABELS]
    short = nicknames(bar.name for bar in bars)
    for bar in longest:
        label = shortened(short[bar.name], 40)
        room = 140 * (bar.end - bar.start) / cycles / max(len(label), 1)  # The label fits at 1.
        yield tag(
            "svg.layer",
            tag("title", f"{bar.name}: cycles {bar.start:,} to {bar.end:,}"),
            tag("rect", width="100%", height="100%"),
            tag("text", label, x=4, y=18, style=f"--room:{room:.3g}"),
            x=percent(bar.start, cycles),
            width=percent(bar.end - bar.start, cycles),
            height=TRACK,
        )


def _chart(drawn: dict[str, Content], cycles: int) -> Content:
    tops = [AXIS + 4 + PITCH * place for place in range(len(drawn))]
    height = tops[-1] + PITCH
    labels = (tag("text.end", label, x=96, y=y + 18) for label, y in zip(drawn, tops))
    ticks = (
        tag(
            "svg.open",
            tag("line.grid", y2=height),
            tag("text", f"{at:,}", x=4, y=14),
            x=percent(at, cycles),
        )
        for at in range(0, cycles - cycles // 15, round_step(cycles, 8))
    )
    plot = tag(
        "svg.plot",
        tag("g.ticks", ticks),
        (tag("svg.open", track, y=y) for track, y in zip(drawn.values(), tops)),
        height=height,
        role="img",
        aria_label=f"The jobs of each unit over {cycles:,} cycles",
    )
    axis = tag(
        "svg",
        tag("text.end", "cycle", x=96, y=14),
        labels,
        width=104,
        height=height,
        aria_hidden="true",
    )
    zoom = tag(
        "label", "Zoom ", tag("input", type="range", min=0, step="0.25", value=0), hidden=True
    )
    figure = tag("div.with-axis", axis, scroller("Timeline", plot))
    return tag("div.timeline", tag("div.controls", zoom), figure, data_cycles=cycles)
