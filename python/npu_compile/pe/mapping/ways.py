"""The ways in which each part of a PE could carry bits of a graph, each judged on its own."""

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel.bits import CONSTANT, ONE, ZERO, Bits, ones, resized, runs, source_of
from npu_compile.pe.datapath import MODE, OUTPUTS, Choice, Datapath
from npu_compile.pe.mapping.unit_settings import (
    Wanted,
    filled,
    first_wire,
    gives,
    mask_of,
    settings_for,
)
from npu_compile.pe.merge.draft import stored
from npu_compile.pe.unit_graph import REGISTER, UnitGraph
from npu_compile.pe.units import Need

STREAM_EFFORT = 3  # A unit or a register counts as 1.
MOST_ROUTES = 1 << 16  # A datapath forgets its routes once it has noted more.


class PortGoal(NamedTuple):
    choice: Choice
    need: Need


class SourceGoal(NamedTuple):
    source: int
    wanted: Wanted


class ResultGoal(NamedTuple):
    result: int


class KnownBits(NamedTuple):
    """A feed's constant, of which only the bits in `mask` matter."""

    mask: int
    bits: int


Goal = PortGoal | SourceGoal | ResultGoal
# A setting gives a switch its option, a source its input or constant, or an output its result.
Setting = tuple[Choice | int | str, int | KnownBits]
Candidate = tuple[int, Setting, Iterable[Goal]]


class Way(NamedTuple):
    effort: int  # It takes at least so many streams, registers and units.
    setting: Setting
    rest: tuple["list[Way]", ...]  # These are the ways to meet each goal that it leaves.


def output_key(port: int) -> str:
    return f"output {port}"


class Ways:
    def __init__(self, datapath: Datapath, graph: UnitGraph) -> None:
        self.datapath, self.graph = datapath, graph
        if len(datapath.routes) > MOST_ROUTES:
            datapath.routes.clear()
        self._modes = {mode for unit in datapath.units for mode in unit.modes}
        self._known: dict[Goal, list[Way]] = {}
        self._settings: dict[Wanted, dict[str, list[list[tuple[int, Need]]]]] = {}

    def of(self, goal: Goal) -> list[Way]:
        """Lists the ways to meet a goal whose own goals can each be met, the least effort first."""
        if (found := self._known.get(goal)) is None:
            found = self._known[goal] = []
            for effort, setting, goals in self._candidates(goal):
                rest = []
                for each in goals:
                    if not (ways := self.of(each)):
                        break
                    rest.append(ways)
                    effort += ways[0].effort
                else:
                    found.append(Way(effort, setting, tuple(rest)))
            found.sort(key=itemgetter(0))
        return found

    def _candidates(self, goal: Goal) -> Iterable[Candidate]:
        if isinstance(goal, PortGoal):
            routes: dict[Hashable, list[Candidate]] = self.datapath.routes
            if (found := routes.get(goal)) is None:
                found = routes[goal] = list(self._port(*goal))
            return found
        if isinstance(goal, ResultGoal):
            return self._result(goal.result)
        if goal.source < self.datapath.first_unit:
            return self._feed(*goal)
        return self._unit(goal.source - self.datapath.first_unit, goal.wanted)

    def _result(self, result: int) -> Iterator[Candidate]:
        bits, care = stored(self.graph.results[result])
        for port, width in enumerate(self.datapath.results):
            # The writer fills the rest of its widest element with zeros.
            if len(bits) <= self.datapath.stored_results[port] and not any(bits[width:]):
                need = Need(bits[:width], care & ones(width))
                yield 0, (output_key(port), result), (PortGoal((OUTPUTS, port), need),)

    def _port(self, choice: Choice, need: Need) -> Iterator[Candidate]:
        (unit, number), datapath = choice, self.datapath
        port = (datapath.outputs if unit == OUTPUTS else datapath.units[unit].operands)[number]
        if len(need.bits) <= len(port[0]):
            for option, wiring in enumerate(port):
                if (goals := _behind(wiring, need)) is not None:
                    yield 0, (choice, option), goals

    def _feed(self, source: int, wanted: Wanted) -> Iterator[Candidate]:
        is_stream = source < len(self.datapath.streams)
        fixed = is_stream and self.datapath.fixed_streams
        effort = STREAM_EFFORT if is_stream else 1
        if (position := first_wire(wanted)) is None:
            bits = sum(1 << index for index, bit in enumerate(wanted) if bit == ONE)
            if not fixed:
                yield effort, (source, KnownBits(mask_of(wanted), bits)), ()
            return
        number = source_of(filled(wanted)[position])
        node = self.graph.nodes[number]
        # An i5 arrives as its 5 bits, then 3 bits of anything, and then zeros.
        unknown = (-1,) * (storage_bits(len(node.value)) - len(node.value))
        allowed = number == source if fixed else node.mode == REGISTER or is_stream
        if allowed and not node.operands and gives((*node.value, *unknown, ZERO), wanted):
            yield effort, (source, number), ()

    def _unit(self, number: int, wanted: Wanted) -> Iterator[Candidate]:
        if (by_mode := self._settings.get(wanted)) is None:
            by_mode = self._settings[wanted] = {}
            for mode, needs in settings_for(self.graph, wanted, self._modes):
                ports = [(k, need) for k, need in enumerate(needs) if need.care]
                ports.sort(key=lambda port: max(port[1].bits))  # Constants are quickly refused.
                by_mode.setdefault(mode, []).append(ports)
        for option, mode in enumerate(self.datapath.units[number].modes):
            for ports in by_mode.get(mode, ()):
                goals = (PortGoal((number, k), need) for k, need in ports)
                yield 1, ((number, MODE), option), goals


@lru_cache(maxsize=1 << 14)
def _behind(wiring: Bits, need: Need) -> tuple[Goal, ...] | None:
    """What the wiring's sources must give for it to meet the need, if they can."""
    wants = _spread(need, len(wiring))
    sources: dict[int, list[int | None]] = {}
    for position, source, low, bits, repeats in _runs(wiring):
        part = wants[position : position + len(bits)]
        if source == CONSTANT:
            if part != bits and not gives(bits, part):
                return None
            continue
        if repeats:
            part = tuple(set(part) - {None})
            if len(part) > 1:
                return None
        if bits[0] & 1:
            part = tuple(bit if bit is None else bit ^ 1 for bit in part)
        if not _overlay(sources.setdefault(source, []), low, part):
            return None
    for wanted in sources.values():
        while wanted and wanted[-1] is None:
            wanted.pop()
    return tuple(SourceGoal(source, tuple(wanted)) for source, wanted in sources.items() if wanted)


def _overlay(wanted: list[int | None], low: int, part: Wanted) -> bool:
    """Adds `part` to `wanted`; False if the two disagree."""
    wanted += [None] * (low - len(wanted))
    for index, bit in enumerate(part[: len(wanted) - low], low):
        if wanted[index] is None:
            wanted[index] = bit
        elif bit not in (None, wanted[index]):
            return False
    wanted += part[len(wanted) - low :]
    return True


@lru_cache(maxsize=1 << 12)
def _spread(need: Need, width: int) -> Wanted:
    return tuple(b if need.care >> i & 1 else None for i, b in enumerate(resized(need.bits, width)))


@lru_cache(maxsize=1 << 12)
def _runs(wiring: Bits) -> list[tuple[int, int, int, Bits, bool]]:
    return [(run.position, run.source, run.low, run.bits, run.repeats) for run in runs(wiring)]
