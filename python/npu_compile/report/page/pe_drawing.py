"""Draws a PE. Each part has the class `kN` for every route N that uses it, which CSS lights."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from npu_compile.kernel.bits import CONSTANT, sources, value_of
from npu_compile.kernel.notation import wiring_text
from npu_compile.pe.datapath import OUTPUTS, Choice, Datapath, Port
from npu_compile.report.graph_layout import Box, lay_out
from npu_compile.report.page.markup import Content, Markup, number, tag
from npu_compile.report.page.parts import chart
from npu_compile.report.routes import Route
from npu_compile.support.errors import counted

LETTER = 6.7  # A letter of the drawing's monospaced font is this wide.
BODY, MUX, STUB = 20, 11, 5  # These are heights. A stub joins a multiplexer to its unit.
PIN = 9  # A multiplexer's inputs are this far apart.
MARGIN = 12
WIDEST_LABEL = 16

Users = frozenset[int]  # It holds the numbers of routes.


@dataclass(frozen=True)
class _Operand:
    choice: Choice
    port: Port
    pins: list[int]  # Each source has one, and all constants share CONSTANT.

    @property
    def constant(self) -> str:
        """The label of an operand that is one constant."""
        value = value_of(self.port[0]) if len(self.port) == 1 else None
        return "" if value is None else str(value) if abs(value) < 1000 else "k"

    @property
    def width(self) -> float:
        return max(PIN * len(self.pins) + 12, LETTER * len(self.constant) + 6)


@dataclass
class _Node:
    kind: Literal["stream", "register", "unit", "result"]
    name: str
    label: str
    bits: int
    operands: list[_Operand] = field(default_factory=list)
    modes: tuple[str, ...] = ()
    x: float = 0
    bottom: float = 0

    @property
    def width(self) -> float:
        longest = max(map(len, (self.label, *self.modes))) + len(f" {self.bits}")
        return max(LETTER * longest + 12, sum(operand.width for operand in self.operands))

    @property
    def height(self) -> float:
        raised = any(len(operand.port) > 1 or operand.constant for operand in self.operands)
        return BODY + (MUX + STUB + 3) * raised

    def slots(self) -> Iterator[tuple[_Operand, float]]:
        """Each operand, and its x from the centre."""
        spare = (self.width - sum(o.width for o in self.operands)) / (len(self.operands) or 1)
        left = -self.width / 2
        for operand in self.operands:
            yield operand, left + (operand.width + spare) / 2
            left += operand.width + spare

    def pins(self) -> Iterator[tuple[_Operand, int, float]]:
        for operand, centre in self.slots():
            for place, source in enumerate(operand.pins):
                yield operand, source, centre + PIN * (place - (len(operand.pins) - 1) / 2)


class Drawing:
    def __init__(self, datapath: Datapath, streams: Sequence[str], routes: Sequence[Route]) -> None:
        self.nodes, self.first_unit = list(_nodes(datapath, streams)), datapath.first_unit
        self.users: defaultdict[object, set[int]] = defaultdict(set)
        for user, route in enumerate(routes):
            reached = [end for wire in route.wires for end in wire]  # Ends are sources or choices.
            for part in (*route.wires, *route.modes, *reached):
                self.users[part].add(user)
        self.layout = lay_out([_box(node) for node in self.nodes])
        for node, centre in zip(self.nodes, self.layout.centres, strict=True):
            node.x = MARGIN + centre
        self._untwist_pins()
        self._stack_rows()
        self.width, self.height = self.layout.width + 2 * MARGIN, self.bottoms[-1] + MARGIN

    def svg(self, label: str) -> Markup:
        parts = [self._wires(), [self._node(n, node) for n, node in enumerate(self.nodes)]]
        return chart(label, self.width, self.height, parts)

    def _arrives_at(self, source: int, row: int) -> float:
        """The x from which a value comes down to a reader in `row`."""
        direct = self.layout.rows[source] == row - 1
        return self.nodes[source].x if direct else MARGIN + self.layout.trunks[source]

    def _untwist_pins(self) -> None:
        for node, row in zip(self.nodes, self.layout.rows, strict=True):
            for operand in node.operands:
                places = {s: self._arrives_at(s, row) for s in operand.pins if s != CONSTANT}
                operand.pins.sort(key=({CONSTANT: node.x} | places).__getitem__)

    def _stack_rows(self) -> None:
        """The further that wires go sideways between two rows, the more room they get."""
        count = max(self.layout.rows) + 1
        heights, sideways = [0.0] * count, [0.0] * (count + 1)
        for source, (node, row) in enumerate(zip(self.nodes, self.layout.rows, strict=True)):
            heights[row] = max(heights[row], node.height)
            for _, feeder, offset in node.pins():
                if feeder != CONSTANT:
                    sideways[row] += abs(node.x + offset - self._arrives_at(feeder, row))
            if source in self.layout.trunks:
                sideways[row + 1] += abs(node.x - MARGIN - self.layout.trunks[source])
        gaps = [MARGIN, *(min(10 + 1.1 * length**0.5, 70) for length in sideways[1:count])]
        self.bottoms = list(accumulate(map(sum, zip(gaps, heights, strict=True))))
        self.tops = [bottom - height for bottom, height in zip(self.bottoms, heights, strict=True)]
        for node, row in zip(self.nodes, self.layout.rows, strict=True):
            node.bottom = self.bottoms[row]

    def _wires(self) -> Iterator[Markup]:
        paths: defaultdict[tuple[int, Users], list[str]] = defaultdict(list)
        branches: defaultdict[int, defaultdict[int, set[int]]]  # The keys are source, then row.
        branches = defaultdict(lambda: defaultdict(set))
        for node, row in zip(self.nodes, self.layout.rows, strict=True):
            for operand, source, offset in node.pins():
                if source != CONSTANT:
                    users = self.users[source, operand.choice]
                    end = node.bottom - BODY - (MUX + STUB) * (len(operand.port) > 1)
                    curve = self._curve(self._arrives_at(source, row), node.x + offset, row)
                    paths[source, frozenset(users)].append(f"{curve}V{number(end)}")
                    branches[source][row] |= users
        for source in self.layout.trunks:
            for passing, path in self._trunk(source, branches[source]):
                paths[source, passing].append(path)
        for (source, lighting), pieces in paths.items():
            thin = "thin" * (self.nodes[source].bits == 1)
            yield tag("path.wire", class_=f"{thin} {_lit(lighting)}".strip(), d="".join(pieces))

    def _trunk(self, source: int, branches: dict[int, set[int]]) -> Iterator[tuple[Users, str]]:
        """Draws a trunk from branch to branch. A stretch is lit for the routes that go past it."""
        first, x = self.layout.rows[source] + 1, MARGIN + self.layout.trunks[source]
        start = self._curve(self.nodes[source].x, x, first)
        for row in sorted(row for row in branches if row > first):
            users = frozenset().union(*(each for r, each in branches.items() if r >= row))
            yield users, f"{start}V{number(self.bottoms[row - 1])}"
            start = f"M{number(x)} {number(self.bottoms[row - 1])}"

    def _curve(self, start: float, end: float, row: int) -> str:
        """A wire's path across the gap above `row`."""
        top, bottom = self.bottoms[row - 1], self.tops[row]
        x0, x1, y0, y, y1 = map(number, (start, end, top, (top + bottom) / 2, bottom))
        return f"M{x0} {y0}C{x0} {y} {x1} {y} {x1} {y1}"

    def _node(self, source: int, node: _Node) -> Content:
        top, round_ends = node.bottom - BODY, node.kind in ("stream", "result")
        users = self.users[node.operands[0].choice if node.kind == "result" else source]
        left, at = node.x - node.width / 2 + 6, {"y": top + 14}
        labels = [tag("text", node.label, x=left, **at, class_="idle" * (len(node.modes) > 1))]
        for mode in node.modes if len(node.modes) > 1 else ():
            doing = _lit(self.users[source - self.first_unit, mode])
            labels.append(tag("text.mode", mode, class_=doing, x=left, **at))
        shape = {"width": node.width, "height": BODY, "rx": BODY / 2 if round_ends else 3}
        about = ", ".join([*node.modes, counted(node.bits, "bit")])
        body = tag(
            "g.node",
            tag("title", f"{node.name}: {about}"),
            tag("rect", x=node.x - node.width / 2, y=top, **shape),
            labels,
            tag("text.bits", str(node.bits), x=node.x + node.width / 2 - 6, **at),
            class_=f"{node.kind} {_lit(users)}".strip(),
            data_name=node.name,
        )
        return [[self._operand(node, operand, node.x + x) for operand, x in node.slots()], body]

    def _operand(self, node: _Node, operand: _Operand, x: float) -> Content:
        y, lit = node.bottom - BODY, _lit(self.users[operand.choice])
        stub = tag("path.wire", class_=lit, d=f"M{number(x)} {number(y)}v-{STUB}")
        if operand.constant:
            value = tag("title", wiring_text(operand.port[0]))
            return stub, tag("text.constant", value, operand.constant, x=x, y=y - STUB - 3)
        if len(operand.port) == 1:
            return None
        half, y = operand.width / 2 - 2, y - STUB - MUX
        outline = (
            f"M{number(x - half)} {number(y)}h{number(2 * half)}l-4 {MUX}h-{number(2 * half - 8)}z"
        )
        fixed = sorted({v for option in operand.port if (v := value_of(option)) is not None})
        about = f"a multiplexer of {len(operand.port)} wirings"
        about += f", with the constants {', '.join(map(str, fixed))}" * bool(fixed)
        count = tag("text", str(len(operand.port)), x=x, y=y + MUX - 2.5)
        squares = (
            tag("rect.fixed", class_=_lit(self.users[source, each.choice]),
                x=node.x + offset - 2.5, y=y - 5, width=5, height=5)
            for each, source, offset in node.pins()
            if each is operand and source == CONSTANT
        )  # fmt: skip
        mux = tag("g.mux", tag("title", about), tag("path", d=outline), count, class_=lit)
        return stub, squares, mux


def _nodes(datapath: Datapath, streams: Sequence[str]) -> Iterator[_Node]:
    """Yields a node for each source in the order of their numbers, and then for each result."""
    for name, bits in zip(streams, datapath.streams, strict=False):
        yield _Node("stream", name, name, bits)
    for k, bits in enumerate(datapath.registers):
        yield _Node("register", f"register {k}", f"r{k}", bits)
    for n, (name, unit) in enumerate(zip(datapath.unit_names, datapath.units, strict=True)):
        label = "/".join(unit.modes)
        label = label if len(label) <= WIDEST_LABEL else unit.kind
        operands = [_operand((n, k), port) for k, port in enumerate(unit.operands)]
        yield _Node("unit", name, label, unit.width, operands, unit.modes)
    for k, port in enumerate(datapath.outputs):
        name = f"result {k}"
        yield _Node("result", name, name, len(port[0]), [_operand((OUTPUTS, k), port)])


def _operand(choice: Choice, port: Port) -> _Operand:
    pins = {source for option in port for source in sources(option) or [CONSTANT]}
    return _Operand(choice, port, sorted(pins))


def _box(node: _Node) -> Box:
    """An operand's pins are put in order later, so they all count as at its centre."""
    pins = [(s, x) for operand, x in node.slots() for s in operand.pins if s != CONSTANT]
    return Box(node.width, pins, at_top=node.kind == "stream")


def _lit(users: Iterable[int]) -> str:
    return " ".join(f"k{user}" for user in sorted(users))
