"""The NPU's blocks, with this NPU's sizes."""

from collections.abc import Iterator, Sequence

from npu_compile.report.page.markup import Content, Markup, number, tag
from npu_compile.report.page.parts import Section, chart, note, scroller
from npu_compile.support.errors import counted, in_units
from npu_compile.target.description import MatrixEngine, Npu, Streamer, VectorEngine

# Each column has a left edge and a width.
OUTSIDE, DMA, BANKS, STREAMERS, ENGINES = (0, 130), (230, 110), (380, 140), (560, 190), (790, 230)
WIDTH, TOP = 1040, 110  # The engines start at TOP, below the control block.
ROW, GAP = 28, 36  # A streamer is ROW high, and the engines are GAP apart.
MOST_DRAWN = 16  # At most so many PEs are drawn along a side.
MOST_STREAMERS = 12  # At most so many readers are drawn, and as many writers.

Column = tuple[int, int]
Stream = tuple[str, bool]  # A stream has a label, and reads or not.


def section(npu: Npu) -> Section:
    engines: list[Content] = []
    y = TOP
    for engine in sorted(npu.engines, key=lambda engine: engine.kind):
        if engines and npu.matrix and npu.matrix.handover:
            rows, columns = npu.matrix.handover
            x = ENGINES[0] + 60
            engines += [
                _arrow(x, y - GAP, x, y),
                _text(x + 10, y - 14, f"hand-over, {rows}x{columns}", "start"),
            ]
        streams = list(_streams(engine))
        height = max(ROW * len(streams) - 6, 134)
        engines += [_engine(engine, y, height), _streamers(streams, engine.kind, y, height)]
        y += height + GAP
    bottom = max(y - GAP, TOP + 134)
    drawing = chart(_summary(npu), WIDTH, bottom + 22, _shell(npu, bottom), engines, style="blocks")
    about = "A streamer's label gives the elements that it moves in a cycle, and their widest size."
    return Section("npu", "The NPU", [note(about), scroller("Block diagram", drawing)])


def _summary(npu: Npu) -> str:
    engines = [f"a {_shape(npu.matrix)} matrix engine"] if npu.matrix else []
    engines += [f"a vector engine of {counted(npu.vector.lanes, 'lane')}"] if npu.vector else []
    return (
        f"The core queues jobs. DMA joins main memory to a scratchpad of"
        f" {in_units(npu.scratchpad.bytes)}, which feeds {' and '.join(engines) or 'no engine'}."
    )


def _shell(npu: Npu, bottom: int) -> Iterator[Content]:
    """Everything but the engines and their streamers."""
    height, memory, pad = bottom - TOP, npu.memory, npu.scratchpad
    half, left = (height - 14) / 2, DMA[0] - 20
    yield tag("rect.chip", x=left, y=1, width=WIDTH - left - 1, height=bottom + 19, rx=10)
    yield _block(OUTSIDE, 20, 54, "core", "Ibex core", "rv32imc")
    control = DMA[0], _right(ENGINES) - DMA[0]
    yield _block(
        control, 20, 54, "plain", f"{npu.top_module}: control", "job queues, flags and counters"
    )
    yield _arrow(_right(OUTSIDE), 47, DMA[0], 47), _text(170, 39, "32 bits")
    latency = f"{counted(memory.latency, 'cycle')} away"
    yield _block(OUTSIDE, TOP, height, "plain", "Main memory", f"{memory.mib} MiB", latency)
    banks = f"{counted(pad.banks, 'bank')} of {8 * pad.word_bytes} bits"
    yield _block(BANKS, TOP, height, "plain", "Scratchpad", in_units(pad.bytes), banks)
    for name, y, inward in (("DMA in", TOP, True), ("DMA out", bottom - half, False)):
        middle = y + half / 2
        yield _block(DMA, y, half, "dma", name, f"{npu.transfer_bytes} B a cycle")
        yield _link(OUTSIDE, DMA, middle, inward), _link(DMA, BANKS, middle, inward)
        yield _text(170, middle - 8, "AXI4")
    for column in (DMA, *[STREAMERS, ENGINES] * bool(npu.engines)):
        yield _arrow(_middle(column), 74, _middle(column), TOP - 4, "control")


def _streams(engine: MatrixEngine | VectorEngine) -> Iterator[Stream]:
    def label(name: str, streamer: Streamer) -> str:
        shape = f"{streamer.rows}x" * (streamer.rows > 1) + str(streamer.columns)
        return f"{name}: {shape} of {streamer.bytes} B"

    if isinstance(engine, MatrixEngine):
        for name in ("a", "b", "initial", "result"):
            yield label(name, getattr(engine, name)), name != "result"
        return
    for name, streamers in (("reader", engine.readers), ("writer", engine.writers)):
        labels = [label(f"{name} {k}", streamer) for k, streamer in enumerate(streamers)]
        if len(labels) > MOST_STREAMERS:
            labels[MOST_STREAMERS - 1 :] = [f"{len(labels) - MOST_STREAMERS + 1} more {name}s"]
        yield from ((text, name == "reader") for text in labels)


def _streamers(streams: Sequence[Stream], style: str, top: int, height: int) -> Iterator[Content]:
    pitch = (height + 6) / len(streams)
    for place, (label, reads) in enumerate(streams):
        y = top + place * pitch + (pitch - 6) / 2
        box = tag("rect", x=STREAMERS[0], y=y - 11, width=STREAMERS[1], height=22, rx=11)
        yield tag("g.block", box, _text(_middle(STREAMERS), y + 4, label), class_=style)
        yield _link(BANKS, STREAMERS, y, reads), _link(STREAMERS, ENGINES, y, reads)


def _engine(engine: MatrixEngine | VectorEngine, top: int, height: int) -> Markup:
    if isinstance(engine, MatrixEngine):
        rows, columns, _ = engine.shape
        size = f"{_shape(engine)}, {'systolic' if any(engine.dataflow[-1]) else 'broadcast'}"
    else:
        rows, columns, size = 1, engine.lanes, counted(engine.lanes, "lane")
    rows, columns = min(rows, MOST_DRAWN), min(columns, MOST_DRAWN)
    side = min(18, 72 / rows, 190 / columns)
    left, y = _middle(ENGINES) - side * columns / 2, top + (height - side * rows - 46) / 2
    cell = number(side - 2)
    squares = "".join(
        f"M{number(left + c * side + 1)} {number(y + 46 + r * side)}h{cell}v{cell}h-{cell}z"
        for r in range(rows)
        for c in range(columns)
    )
    return tag(
        "g.block",
        tag("rect", x=ENGINES[0], y=top, width=ENGINES[1], height=height, rx=6),
        tag("text.title", f"{engine.kind.title()} engine", x=_middle(ENGINES), y=y + 15),
        _text(_middle(ENGINES), y + 33, f"{size}, {counted(engine.stages, 'stage')}"),
        tag("path.cells", d=squares),
        class_=engine.kind,
    )


def _shape(engine: MatrixEngine) -> str:
    return "x".join(map(str, engine.shape))


def _block(column: Column, y: float, height: float, style: str, title: str, *lines: str) -> Markup:
    x, first = _middle(column), y + height / 2 + 5 - 9 * len(lines)
    return tag(
        "g.block",
        tag("rect", x=column[0] + 1, y=y, width=column[1] - 1, height=height, rx=6),
        tag("text.title", title, x=x, y=first),
        (_text(x, first + 18 * place, line) for place, line in enumerate(lines, 1)),
        class_=style,
    )


def _text(x: float, y: float, text: str, anchor: str = "") -> Markup:
    return tag("text", text, x=x, y=y, class_=anchor)


def _link(left: Column, right: Column, y: float, rightwards: bool) -> Markup:
    start, end = (_right(left), right[0])[:: 1 if rightwards else -1]
    return _arrow(start, y, end, y)


def _arrow(x0: float, y0: float, x1: float, y1: float, style: str = "") -> Markup:
    head = "l-4 -7h8z" if x0 == x1 else "l-7 -4v8z" if x1 > x0 else "l7 -4v8z"
    line = tag("line", x1=x0, y1=y0, x2=x1, y2=y1)
    return tag("g.arrow", line, tag("path", d=f"M{number(x1)} {number(y1)}{head}"), class_=style)


def _right(column: Column) -> int:
    return sum(column)


def _middle(column: Column) -> float:
    return column[0] + column[1] / 2
