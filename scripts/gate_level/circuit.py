"""Simulates a mapped netlist event by event, with its cells' delays, and prices every toggle."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from heapq import heappop, heappush
from itertools import count

from gate_level.cells import Arc, Cell

VOLTS, EDGE_NS = 1.8, 0.1  # The clock and the inputs have edges of this slew.


@dataclass(frozen=True, eq=False)
class Instance:
    kind: str
    nets: dict[str, str]


class Circuit:
    """`settled` counts a net's change over each cycle, and `glitching` counts every toggle."""

    def __init__(self, verilog: str, cells: Mapping[str, Cell]) -> None:
        self.cells, self.values = cells, defaultdict(int, {"1'b1": 1})
        ports = re.findall(r"^  (?:in|out)put (\[\d+:0\])? ?(\w+);", verilog, re.M)
        self.ports = {name: _bits(name + span) for span, name in ports}
        self.aliases: dict[str, str] = {}
        for sides in re.findall(r"assign (\S+) = (\S+);", verilog):
            left, right = (self.ports.get(side) or _bits(side) for side in sides)
            self.aliases.update(zip(left, right, strict=True))
        self.instances = [
            Instance(kind, {p: self.net(n) for p, n in re.findall(r"\.(\w+)\((.*)\)", wiring)})
            for kind, wiring in re.findall(r"^  (\w+) \w+ \($(.*?)^  \);", verilog, re.M | re.S)
        ]
        self.readers: defaultdict[str, list[tuple[Instance, str]]] = defaultdict(list)
        self.loads: defaultdict[str, float] = defaultdict(float)
        self.clocked: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for each in self.instances:
            for pin, load in cells[each.kind].loads.items():
                self.readers[each.nets[pin]].append((each, pin))
                self.loads[each.nets[pin]] += load
            if "CLK" in each.nets:
                self.clocked[each.nets["CLK"]][each.kind] += 1
        kinds = {each.kind for each in self.instances if "CLK" not in each.nets}
        self.truths = {kind: cells[kind].truths() for kind in kinds}
        self.settled: defaultdict[str, float] = defaultdict(float)
        self.glitching: defaultdict[str, float] = defaultdict(float)
        self._stale = {each for each in self.instances if "CLK" in each.nets}
        self._events: list[tuple[float, int, str, float, float]] = []
        self._pending: dict[str, int] = {}  # This event will toggle the net, unless it is replaced.
        self._numbers, self._at = count(), cache(self._look_up)
        for each in self.instances:
            if each.kind in kinds:
                self._evaluate(each, next(iter(cells[each.kind].loads)), 0, EDGE_NS)
        self._settle()
        self.forget()

    def forget(self) -> None:
        self.settled.clear()
        self.glitching.clear()

    def net(self, name: str) -> str:
        return self.net(self.aliases[name]) if name in self.aliases else name

    def cycle(self, inputs: Mapping[str, int], clocks: set[str], input_ns: float) -> None:
        """Starts with a rising edge on each of `clocks`. The new `inputs` arrive later."""
        stale, self._stale = self._stale, set()
        for each in stale:
            value = {pin: self.values[net] for pin, net in each.nets.items()}
            if not (value.get("R", 1) and value.get("S", 1)):
                self._drive(each, "CLK", value["R"], 0, EDGE_NS)
            elif each.nets["CLK"] in clocks:
                self._drive(each, "CLK", value["D"], 0, EDGE_NS)
            else:
                self._stale.add(each)
        for kind, number in sum((self.clocked[clock] for clock in clocks), Counter[str]()).items():
            arcs = (("CLK", "", table) for table in ("rise_power", "fall_power"))
            cost = sum(self._at(kind, arc, 0, EDGE_NS) for arc in arcs)
            for account in (self.settled, self.glitching):
                account["clock"] += number * (cost + self.cells[kind].loads["CLK"] * VOLTS**2)
        for net, value_in in inputs.items():
            if value_in != self.values[net]:
                self._schedule(net, input_ns, EDGE_NS, 0)
        self._settle()

    def _settle(self) -> None:
        last: dict[str, tuple[float, float]] = {}  # These nets have toggled an odd number of times.
        while self._events:
            time, number, net, slew, inside = heappop(self._events)
            if self._pending.get(net) != number:
                continue
            del self._pending[net]
            self.values[net] ^= 1
            table = "rise_power" if self.values[net] else "fall_power"
            for each, pin in self.readers[net]:
                inside += self._at(each.kind, (pin, "", table), 0, slew)
                if "CLK" in each.nets:
                    self._stale.add(each)
                else:
                    self._evaluate(each, pin, time, slew)
            cost = self.loads[net] * VOLTS**2 / 2, inside
            self._charge(self.glitching, *cost)
            if last.pop(net, None) is None:
                last[net] = cost
        for cost in last.values():
            self._charge(self.settled, *cost)

    @staticmethod
    def _charge(account: defaultdict[str, float], switching: float, internal: float) -> None:
        account["switching"] += switching
        account["internal"] += internal

    def _evaluate(self, gate: Instance, cause: str, time: float, slew: float) -> None:
        case = tuple(self.values[gate.nets[pin]] for pin in self.cells[gate.kind].loads)
        self._drive(gate, cause, self.truths[gate.kind][case], time, slew)

    def _drive(self, each: Instance, cause: str, value: int, time: float, slew: float) -> None:
        """A pulse that is shorter than the cell's delay never leaves it."""
        pin = self.cells[each.kind].output
        net, edge = each.nets[pin], "rise" if value else "fall"
        if value == self.values[net]:
            self._pending.pop(net, None)
        elif net not in self._pending:
            delay, own_slew, energy = (
                self._at(each.kind, (pin, cause, table), self.loads[net], slew)
                for table in (f"cell_{edge}", f"{edge}_transition", f"{edge}_power")
            )
            self._schedule(net, time + max(delay, 0.001), round(own_slew, 2), energy)

    def _schedule(self, net: str, time: float, slew: float, energy: float) -> None:
        self._pending[net] = number = next(self._numbers)
        heappush(self._events, (time, number, net, slew, energy))

    def _look_up(self, kind: str, arc: Arc, load: float, slew: float) -> float:
        return self.cells[kind].at(arc, load, slew)


def _bits(text: str) -> list[str]:
    """The nets of a constant, a range or one net, from the lowest bit."""
    if found := re.fullmatch(r"\d+'b(\d+)", text):
        return [f"1'b{digit}" for digit in reversed(found[1])]
    if found := re.fullmatch(r"(\w+)\[(\d+):(\d+)\]", text):
        return [f"{found[1]}[{n}]" for n in range(int(found[3]), int(found[2]) + 1)]
    return [text]
