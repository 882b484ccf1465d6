"""The scratchpad over time: addresses against the program's stages."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from npu_compile.npu.occupancy import Occupancy, Occupant
from npu_compile.report.model import ReportedOp
from npu_compile.report.names import nicknames, shortened
from npu_compile.report.page.markup import Content, Markup, percent, tag
from npu_compile.report.page.parts import Section, legend, name, note, scroller, share, table
from npu_compile.support.errors import in_units
from npu_compile.support.units import Unit

HEIGHT, ABOVE = 340, 10
USUAL_WIDTH, NARROWEST_STAGE, LETTER = 1000, 20, 6.3
TRANSFER = 0.25  # A stage that only moves data has this share of the usual width.
WIDEST_NAME = 24

# Each kind of buffer has a description and a style.
_KINDS = {
    "whole": ("a whole result", "matrix"),
    "constants": ("constants", "violet"),
    "in": ("tiles coming in", "dma"),
    "out": ("tiles going out", "rose"),
    "local": ("tiles between operations", "vector"),
    "operands": ("the caller's operands", "core"),
}


def section(occupancy: Occupancy, capacity: int, ops: Sequence[ReportedOp]) -> Section:
    stages, buffers = occupancy.stages, occupancy.buffers
    live = [0] * len(stages)
    for buffer in buffers:
        for stage in range(buffer.first, buffer.last + 1):
            live[stage] += buffer.bytes
    peak = max(live)
    about = note(
        f"Addresses against the program's stages, as planned. The most in use is {in_units(peak)}"
        f" of {in_units(capacity)} ({share(peak, capacity)}), in ",
        name(stages[live.index(peak)]),
        ". A buffer has the name that a schedule gives its operand.",
    )
    kinds = legend(entry for kind, entry in _KINDS.items() if any(b.kind == kind for b in buffers))
    listing = tag("details", tag("summary", "Every buffer"), _table(occupancy))
    chart = _Chart(occupancy, capacity, ops).markup()
    return Section("scratchpad", "Scratchpad", [about, kinds, chart, listing])


class _Chart:
    def __init__(self, occupancy: Occupancy, capacity: int, ops: Sequence[ReportedOp]) -> None:
        self.buffers, self.stages = occupancy.buffers, occupancy.stages
        short = nicknames(op.layer for op in ops)
        self.short = {op.name: op.name.replace(op.layer, short[op.layer], 1) for op in ops}
        transfers = {op.name for op in ops if op.unit == Unit.DMA}
        self.minor = transfers if not transfers.issuperset(self.stages) else set()
        widths = (TRANSFER if stage in self.minor else 1 for stage in self.stages)
        self.edges = [0.0, *accumulate(widths)]
        self.width = max(USUAL_WIDTH, NARROWEST_STAGE * self.edges[-1])
        end = max(1, *(buffer.address + buffer.bytes for buffer in self.buffers))
        self.step = 1 << (end // 8).bit_length()
        self.top = min(-(-end // self.step) * self.step, capacity)

    def markup(self) -> Markup:
        levels = {address: self._y(address) for address in range(0, self.top + 1, self.step)}
        names = {
            n: self._label(s, WIDEST_NAME) for n, s in enumerate(self.stages) if s not in self.minor
        }
        longest = LETTER * max(map(len, names.values()))
        slanted = longest > self.width / self.edges[-1]
        height = ABOVE + HEIGHT + 26 + 0.8 * longest * slanted
        plot = tag(
            "svg.open",
            (tag("line.grid", x2="100%", y1=y, y2=y) for y in levels.values()),
            map(self._buffer, self.buffers),
            (self._stage(number, label, slanted) for number, label in names.items()),
            height=height,
            style=f"min-width:{NARROWEST_STAGE * self.edges[-1]:.0f}px",
            role="img",
            aria_label="The scratchpad's buffers. The table below lists them.",
        )
        ticks = (
            tag("text.end", in_units(a) if a else "0", x=76, y=y + 4) for a, y in levels.items()
        )
        axis = tag("svg.sticky", ticks, width=84, height=ABOVE + HEIGHT + 6, aria_hidden="true")
        return scroller("The scratchpad over time", tag("div.with-axis", axis, plot))

    def _y(self, address: int) -> float:
        return ABOVE + HEIGHT * (1 - address / self.top)

    def _label(self, op: str, widest: int) -> str:
        return shortened(self.short.get(op, op), widest)

    def _stage(self, number: int, label: str, slanted: bool) -> Markup:
        text = (
            tag("text.end", label, transform="rotate(-45)")
            if slanted
            else tag("text.middle", label)
        )
        middle = percent(self.edges[number] + 0.5, self.edges[-1])
        return tag("svg.open", text, x=middle, y=ABOVE + HEIGHT + 16)

    def _buffer(self, buffer: Occupant) -> Markup:
        holds, style = _KINDS[buffer.kind]
        left, right = self.edges[buffer.first], self.edges[buffer.last + 1]
        height = max(HEIGHT * buffer.bytes / self.top, 2)
        slots = f" in {buffer.tiles} slots" * (buffer.tiles > 1)
        about = f"{buffer.name}: {holds}, {in_units(buffer.bytes)}{slots} at {buffer.address:#x}"
        cuts = range(1, buffer.tiles) if height / buffer.tiles > 4 else ()
        return tag(
            "svg.buffer",  # An svg of its own clips the label.
            tag("title", about),
            tag("rect", width="100%", height="100%"),
            (tag("line", x2="100%", y1=y, y2=y) for y in (height * n / buffer.tiles for n in cuts)),
            self._name(buffer, self.width * (right - left) / self.edges[-1], height),
            class_=style,
            x=percent(left, self.edges[-1]),
            y=self._y(buffer.address) - height,
            width=percent(right - left, self.edges[-1]),
            height=height,
        )

    def _name(self, buffer: Occupant, width: float, height: float) -> Iterator[Markup]:
        """Labels a buffer with as much of its name as fits."""
        op, _, operand = buffer.name.rpartition(" ")
        op = self._label(op, 2 * WIDEST_NAME)
        texts = (f"{op} {operand}", op if buffer.kind == "whole" else operand)
        letters = int((width - 4) / LETTER)
        fitting = [text for text in texts if len(text) <= letters]
        if height >= 12 and (fitting or letters >= 8):
            text = fitting[0] if fitting else shortened(op, letters)
            yield tag("text.middle", text, x="50%", y=height / 2 + 4)


def _table(occupancy: Occupancy) -> Markup:
    def row(buffer: Occupant) -> list[Content]:
        life = (name(occupancy.stages[stage]) for stage in (buffer.first, buffer.last))
        sizes = f"{buffer.address:#x}", f"{buffer.bytes:,}", str(buffer.tiles)
        return [name(buffer.name), _KINDS[buffer.kind][0], *sizes, *life]

    columns = ["Buffer", "Holds", ">Address", ">Bytes", ">Slots", "From", "To"]
    ordered = sorted(occupancy.buffers, key=lambda buffer: (buffer.first, buffer.address))
    return table("Buffers", columns, map(row, ordered))
