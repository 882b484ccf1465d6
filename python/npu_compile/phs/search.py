"""Searches a PE, from its outputs back, for settings under which it computes a graph.

A goal says that a port must carry certain bits of the graph. Each way to meet it sets switches
and feeds, and leaves further goals. Ways are found once, ignoring each other, which rules out
most of the PE; a bounded backtracking search then picks ways that agree.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, cast

from npu_compile.phs.bits import (
    ONE,
    ZERO,
    Bits,
    index_of,
    inverted,
    literal,
    ones,
    resized,
    source_of,
)
from npu_compile.phs.datapath import (
    MODE,
    OUTPUTS,
    Argument,
    Choice,
    Datapath,
    Feed,
    Literal,
    Mapping,
)
from npu_compile.phs.fabric import stored
from npu_compile.phs.graph import REGISTER, STREAM, Graph
from npu_compile.phs.operations import storage_bits
from npu_compile.phs.units import KINDS, NEUTRAL, OPPOSITE, Form, Need, forms, narrowed, needs

MOST_STEPS = 1_500
Wanted = tuple[int | None, ...]  # a source's bits, from bit 0; None where any will do


class PortGoal(NamedTuple):
    choice: Choice
    need: Need


class SourceGoal(NamedTuple):
    source: int
    wanted: Wanted


class ResultGoal(NamedTuple):
    result: int


class Fixed(NamedTuple):
    """A feed's constant, of which only the bits in `mask` matter."""

    mask: int
    bits: int


Goal = PortGoal | SourceGoal | ResultGoal
# A switch's option; a source's input or constant; or the result that an output port carries.
Key = Choice | int | str
Settings = dict[Key, int | Fixed]


class Way(NamedTuple):
    effort: int  # units and feeds that it takes, at least
    settings: tuple[tuple[Key, int | Fixed], ...]
    goals: tuple[Goal, ...]


def search(datapath: Datapath, graph: Graph) -> Mapping | None:
    if not _has_room(datapath, graph):
        return None
    goals = tuple(map(ResultGoal, range(len(graph.results))))
    settings = Search(datapath, graph).solve(goals)
    if settings is None:
        return None

    def feed(source: int) -> Feed:
        found = settings.get(source)
        if isinstance(found, Fixed):
            return Literal(found.bits)
        return None if found is None else Argument(found)

    feeds = tuple(map(feed, range(datapath.first_unit)))
    ports = {settings.get(f"port {port}"): port for port in range(len(datapath.outputs))}
    return Mapping(
        tuple(cast(int, settings.get(choice, 0)) for choice in datapath.choices),
        feeds[: len(datapath.streams)],
        feeds[len(datapath.streams) :],
        tuple(ports[result] for result in range(len(graph.results))),
    )


def _has_room(datapath: Datapath, graph: Graph) -> bool:
    have = Counter(unit.kind for unit in datapath.units)
    have.update({STREAM: len(datapath.streams), REGISTER: datapath.first_unit})
    live = (node for node, used in zip(graph.nodes, graph.used_bits(), strict=True) if used)
    return Counter(KINDS.get(node.mode, node.mode) for node in live) <= have


class Search:
    def __init__(self, datapath: Datapath, graph: Graph) -> None:
        self.datapath, self.graph = datapath, graph
        self._ways: dict[Goal, list[Way]] = {}

    def solve(self, goals: tuple[Goal, ...]) -> Settings | None:
        """Depth first, always on the goal that has the fewest ways left."""
        stack: list[tuple[Settings, tuple[Goal, ...], frozenset[Goal]]] = [({}, goals, frozenset())]
        for _ in range(MOST_STEPS):
            if not stack:
                break
            settings, waiting, met = stack.pop()
            if not waiting:
                return settings
            open_ways = {g: [w for w in self.ways(g) if _allows(settings, w)] for g in waiting}
            goal = min(open_ways, key=lambda each: len(open_ways[each]))
            met |= {goal}
            for way in reversed(open_ways[goal]):
                left = tuple(each for each in (*way.goals, *waiting) if each not in met)
                stack.append((_applied(settings, way), left, met))
        return None

    def ways(self, goal: Goal) -> list[Way]:
        """The ways whose own goals could each be met, the plainest first."""
        if goal not in self._ways:
            found = []
            for effort, settings, goals in self._candidates(goal):
                if all(map(self.ways, goals)):
                    total = effort + sum(self._ways[each][0].effort for each in goals)
                    found.append(Way(total, settings, goals))
            self._ways[goal] = sorted(found, key=lambda way: way.effort)
        return self._ways[goal]

    def _candidates(self, goal: Goal) -> Iterator[Way]:
        if isinstance(goal, ResultGoal):
            return self._result_ways(goal.result)
        if isinstance(goal, PortGoal):
            return self._port_ways(*goal)
        if goal.source < self.datapath.first_unit:
            return self._feed_ways(*goal)
        return self._unit_ways(goal.source - self.datapath.first_unit, goal.wanted)

    def _result_ways(self, result: int) -> Iterator[Way]:
        bits, care = stored(self.graph.results[result])
        for port, width in enumerate(self.datapath.results):
            if not any(bits[width:]):  # the writer fills the rest with zeros
                need = Need(bits[:width], care & ones(width))
                yield Way(0, ((f"port {port}", result),), (PortGoal((OUTPUTS, port), need),))

    def _port_ways(self, choice: Choice, need: Need) -> Iterator[Way]:
        unit, number = choice
        datapath = self.datapath
        port = (datapath.outputs if unit == OUTPUTS else datapath.units[unit].operands)[number]
        if len(need.bits) > len(port[0]):
            return
        bits = resized(need.bits, len(port[0]))
        cared = [position for position in range(len(bits)) if need.care >> position & 1]
        for option, wiring in enumerate(port):
            if (goals := self._through(wiring, bits, cared)) is not None:
                yield Way(0, ((choice, option),), goals)

    def _through(self, wiring: Bits, bits: Bits, cared: list[int]) -> tuple[Goal, ...] | None:
        """What the wiring's sources must give for it to carry `bits`."""
        wanted: dict[int, list[int | None]] = {}
        for position in cared:
            have, want = wiring[position], bits[position]
            if have <= ONE:
                if have != want:
                    return None
                continue
            source, index = source_of(have), index_of(have)
            if source not in wanted:
                wanted[source] = [None] * self.datapath.widths[source]
            if wanted[source][index] not in (None, want ^ have & 1):
                return None
            wanted[source][index] = want ^ have & 1
        return tuple(SourceGoal(source, tuple(each)) for source, each in wanted.items())

    def _feed_ways(self, source: int, wanted: Wanted) -> Iterator[Way]:
        is_stream = source < len(self.datapath.streams)
        fixed = is_stream and self.datapath.fixed_streams
        effort = 3 if is_stream else 1
        number = _node_of(wanted)
        if number is None:
            bits = sum(1 << index for index, bit in enumerate(wanted) if bit == ONE)
            if not fixed:
                yield Way(effort, ((source, Fixed(_mask(wanted), bits)),), ())
            return
        node = self.graph.nodes[number]
        # Above its storage an element arrives with zeros; between its type and that, anything.
        unknown = (-1,) * (storage_bits(len(node.value)) - len(node.value))
        allowed = number == source if fixed else node.mode == REGISTER or is_stream
        if allowed and not node.operands and _gives((*node.value, *unknown, ZERO), wanted):
            yield Way(effort, ((source, number),), ())

    def _unit_ways(self, number: int, wanted: Wanted) -> Iterator[Way]:
        unit = self.datapath.units[number]
        for mode, operands in (*self._computing(wanted), *self._passing(unit.modes, wanted)):
            if mode in unit.modes:
                goals = tuple(PortGoal((number, k), n) for k, n in enumerate(operands) if n.care)
                yield Way(1, (((number, MODE), unit.modes.index(mode)),), goals)

    def _computing(self, wanted: Wanted) -> list[Form]:
        """The settings of a unit that does the operation whose bits are wanted."""
        number = _node_of(wanted)
        if number is None or not (node := self.graph.nodes[number]).operands:
            return []
        if _gives(node.value, wanted):
            return forms(node.mode, node.operands, _mask(wanted))
        if node.mode in OPPOSITE and _gives(inverted(node.value), wanted):
            return forms(OPPOSITE[node.mode], node.operands, _mask(wanted))
        return []

    def _passing(self, modes: tuple[str, ...], wanted: Wanted) -> Iterator[Form]:
        """The settings of a unit that leave one operand unchanged: x + 0, x * 1."""
        used = _mask(wanted)
        value = _filled(wanted[: used.bit_length()])
        for mode in modes:
            for through, constants in NEUTRAL.get(mode, ()):
                arity = 3 if mode == "select" else 2
                operands = tuple(literal(constants.get(k, 0)) for k in range(arity))
                passing = [
                    n if k in constants else Need((ZERO,), 0)
                    for k, n in enumerate(needs(mode, operands, used))
                ]
                passing[through] = narrowed(value, used)
                yield Form(mode, tuple(passing))


def _node_of(wanted: Wanted) -> int | None:
    return next((source_of(bit) for bit in wanted if bit is not None and bit > ONE), None)


def _mask(wanted: Wanted) -> int:
    return sum(1 << index for index, bit in enumerate(wanted) if bit is not None)


def _gives(value: Bits, wanted: Wanted) -> bool:
    return all(
        b is None or a == b for a, b in zip(resized(value, len(wanted)), wanted, strict=True)
    )


def _filled(wanted: Wanted) -> Bits:
    """Gaps take the bit above them, so that a sign's copies still look like its copies."""
    bits = [ZERO]
    for bit in reversed(wanted):
        bits.append(bits[-1] if bit is None else bit)
    return tuple(reversed(bits[1:]))


def _allows(settings: Settings, way: Way) -> bool:
    for key, value in way.settings:
        old = settings.get(key, value)
        if isinstance(old, Fixed) and isinstance(value, Fixed):
            if (old.bits ^ value.bits) & old.mask & value.mask:
                return False
        elif old != value:
            return False
    return True


def _applied(settings: Settings, way: Way) -> Settings:
    changed = dict(settings)
    for key, value in way.settings:
        old = changed.get(key)
        both = isinstance(old, Fixed) and isinstance(value, Fixed)
        changed[key] = Fixed(old.mask | value.mask, old.bits | value.bits) if both else value
    return changed
