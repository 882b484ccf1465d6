"""Each PE, beside the kernels that can be chosen to light up their paths."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from npu_compile.dialects.elements import Element
from npu_compile.kernel.kernel import Constant, Operation
from npu_compile.kernel.operations import spelling
from npu_compile.pe.datapath import Argument, Datapath, Supported
from npu_compile.report.model import ReportedOp
from npu_compile.report.page.markup import Content, Markup, tag
from npu_compile.report.page.parts import Section, name, note, scroller
from npu_compile.report.page.pe_drawing import Drawing
from npu_compile.report.routes import Route, options_in, route, route_of
from npu_compile.support.errors import counted
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

WIDEST_NAME = 30
SMALL, LARGE = 260, 640  # Drawings under SMALL pixels share a row; over LARGE, they can shrink.
MOST_NAMED = 4  # At most this many of the operations that share a path are named.


@dataclass
class KernelPath:
    names: list[str]  # The kernels of these names are all the same.
    route: Route
    supported: Supported | None = None  # It is None if the compiler found the path by search.
    ops: list[str] = field(default_factory=list)  # These operations take the path.


@dataclass
class Card:
    id: str
    title: str
    unit: Unit
    about: str
    datapath: Datapath
    streams: Sequence[str]
    paths: list[KernelPath] = field(default_factory=list)

    def add(self, op: str, switches: int, results: dict[int, int]) -> None:
        taken = route(self.datapath, options_in(self.datapath, switches), results)
        same = [path for path in self.paths if path.route == taken]
        if not same:
            self.paths.append(KernelPath([op], taken))
        max(same or self.paths[-1:], key=lambda path: op in path.names).ops.append(op)


def read_pes(npu: Npu, ops: Sequence[ReportedOp]) -> list[Card]:
    pes = {pe.id: pe for pe in _pes(npu)}
    for pe in pes.values():
        alike = defaultdict(list)  # Most layers of a model have the same kernel.
        for each in pe.datapath.kernels:
            alike[each.kernel, each.mapping].append(each)
        for group in alike.values():
            names = [each.name for each in group]
            pe.paths.append(KernelPath(names, route_of(pe.datapath, group[0]), group[0]))
    for op in ops:
        if op.setting is None:
            continue
        switches = sum(word << 32 * place for place, word in enumerate(op.setting.switches))
        if op.unit == Unit.VECTOR:
            pes["vector"].add(op.name, switches, op.setting.results)
        elif op.unit == Unit.MATRIX:
            combine = pes["combine"].datapath
            pes["combine"].add(op.name, switches, {0: combine.results[0]})
            pes["reduce"].add(op.name, switches >> combine.switch_bits, op.setting.results)
    for pe in pes.values():
        pe.paths.sort(key=lambda path: not path.ops)
    return list(pes.values())


def _pes(npu: Npu) -> Iterator[Card]:
    if vector := npu.vector:
        about = f"One in each of {counted(vector.lanes, 'lane')}"
        about += f", with {counted(vector.stages, 'pipeline register')}."
        streams = [f"stream {k}" for k in range(len(vector.datapath.streams))]
        yield Card("vector", "Vector PE", Unit.VECTOR, about, vector.datapath, streams)
    if matrix := npu.matrix:
        about = "The inner part of acc = reduce(acc, combine(a, b))."
        yield Card("combine", "Matrix PE: combine", Unit.MATRIX, about, matrix.combine, ("a", "b"))
        about, streams = "The outer part, which accumulates.", ["acc", "value"]
        yield Card("reduce", "Matrix PE: reduce", Unit.MATRIX, about, matrix.reduce, streams)


def anchors(pes: Sequence[Card]) -> dict[str, str]:
    """Gives each operation the id of the button that lights its path."""
    paths = [(pe, n, path) for pe in reversed(pes) for n, path in enumerate(pe.paths)]
    return {op: f"{pe.id}-{n}" for pe, n, path in paths for op in path.ops}


def lighting(pes: Sequence[Card]) -> Markup:
    """The CSS that lights a chosen path, so that choosing needs no script."""
    count = max((len(pe.paths) for pe in pes), default=0)
    chosen = ",".join(f'.pe:has([value="{n}"]:checked) .k{n}' for n in range(count))
    return Markup(f"{chosen}{{--lit:1;--shown:block}}" * bool(count))


def section(pes: Sequence[Card]) -> Section:
    intro = note(
        "Choose a kernel to light up its path. Data flow downwards, from streams and registers"
        " (r0, r1) through units to results. The number at a part's right is its bits, and a dashed"
        " wire has one. A multiplexer shows how many wirings it has, and a small square if some are"
        " constants; k is a long constant. Point at a part for more."
    )
    return Section("pes", "Processing elements", [intro, tag("div.pes", map(_pe, pes))])


def _pe(pe: Card) -> Markup:
    datapath = pe.datapath
    ports = [*datapath.outputs, *(port for unit in datapath.units for port in unit.operands)]
    facts = (
        f"{pe.about} {counted(len(datapath.units), 'unit')},"
        f" {counted(sum(len(port) > 1 for port in ports), 'multiplexer')}"
        f" and {counted(datapath.switch_bits, 'switch bit')}."
    )
    drawing = Drawing(datapath, pe.streams, [path.route for path in pe.paths])
    small = pe.unit == Unit.MATRIX and drawing.width <= SMALL
    large = max(drawing.width, drawing.height) > LARGE
    fit = tag("label.fit", tag("input", type="checkbox"), "Fit to the window") if large else None
    details = (_details(pe, number, path) for number, path in enumerate(pe.paths))
    side = tag("div.side", fit, _choices(pe), details)
    figure = scroller(pe.title, drawing.svg(f"{pe.title}. {facts}"))
    return tag(
        "div.pe",
        tag("h3", pe.title),
        note(facts),
        side,
        figure,
        class_=pe.unit + " small" * small,
        id=pe.id,
    )


def _choices(pe: Card) -> Markup:
    def choice(value: str, *label: Content) -> Markup:
        ids = {"name": pe.id, "value": value, "id": f"{pe.id}-{value}"}
        return tag("label", tag("input", type="radio", checked=value == "0", **ids), label)

    paths = [
        choice(str(n), name(path.names[0], WIDEST_NAME), tag("small", _gist(path)))
        for n, path in enumerate(pe.paths)
    ]
    used = sum(bool(path.ops) for path in pe.paths)  # These come first.
    others = note("Not used by this program") if 0 < used < len(paths) else None
    listing = tag("div", choice("all", "Whole PE"), paths[:used], others, paths[used:])
    return tag("fieldset", tag("legend", "Kernel"), listing)


def _gist(path: KernelPath) -> str:
    """Says what the path computes, since a kernel's name often says little."""
    modes = [mode for _, mode in sorted(path.route.modes)]
    return counted(len(modes), "unit") if len(modes) > 2 else ", ".join(modes) or "wiring"


def _details(pe: Card, number: int, path: KernelPath) -> Markup:
    used = f"Uses {len(path.route.modes)} of {counted(len(pe.datapath.units), 'unit')}."
    label, names = (
        ("Operations on this path:", path.ops) if path.ops else ("The same as", path.names[1:])
    )
    named = [part for each in names[:MOST_NAMED] for part in (", ", name(each))][1:]
    more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
    body = note("The PE was not made for this kernel: the compiler found a way through it.")
    if path.supported:
        lines = (tag("div", line) for line in _listing(path.supported, pe.streams))
        body = scroller("The kernel's body", lines, style="code")
    made_for = " The kernel that it was made for:" * bool(path.ops and path.supported)
    about = note(used, [f" {label} ", named, more, "."] if names else None, made_for)
    return tag("div.details", about, body, class_=f"k{number}")


def _listing(supported: Supported, streams: Sequence[str]) -> Iterator[str]:
    kernel, mapping = supported.kernel, supported.mapping
    feeds = list(zip(streams, mapping.streams, strict=False))
    feeds += [(f"r{k}", feed) for k, feed in enumerate(mapping.registers)]
    for number, node in enumerate(kernel.nodes):
        if isinstance(node, Operation):
            text = f"{spelling(node).partition('.')[2]} {_values(node.operands)}"
        elif isinstance(node, Constant):
            text = _constant(node)
        else:
            text = ", ".join(port for port, feed in feeds if feed == Argument(number)) or "unused"
        yield f"%{number} = {text} : {node.type}"
    yield f"yield {_values(kernel.results)}"


def _values(numbers: Sequence[int]) -> str:
    return ", ".join(f"%{number}" for number in numbers)


def _constant(node: Constant) -> str:
    element = Element(node.type)
    if not element.supported:
        return hex(node.bits)
    stored = np.frombuffer(node.bits.to_bytes(element.bytes, "little"), np.uint8)
    return str(element.loaded(stored)[0]).lower()
