"""Reads a Liberty file's cells, in nanoseconds, picofarads, picojoules and nanowatts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|("[^"]*"|[(){}:;]|[^\s(){}:;,"\\]+)', re.DOTALL)
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_INVERTER, _BUFFER, _NAND = (1, 0b01), (1, 0b10), (2, 0b0111)


@dataclass
class _Group:
    kind: str
    names: list[str]
    attributes: dict[str, list[str]] = field(default_factory=dict)
    groups: list["_Group"] = field(default_factory=list)

    def text(self, name: str, default: str = "") -> str:
        return "".join(self.attributes.get(name, [default]))

    def number(self, name: str, default: float = 0) -> float:
        return float(self.text(name) or default)

    def numbers(self, name: str) -> Floats:
        return np.array(re.findall(r"[^\s,\\]+", " ".join(self.attributes.get(name, []))), float)

    def each(self, *kinds: str) -> list["_Group"]:
        return [group for group in self.groups if group.kind in kinds]


@dataclass(frozen=True)
class Table:
    """A figure by input slew and output load. Beyond its edges, it goes on straight."""

    slews: Floats
    loads: Floats
    values: Floats

    def __call__(self, slew: ArrayLike, load: ArrayLike) -> Floats:
        return sum(
            (
                self.values[row, column] * across * down
                for row, down in _neighbours(self.slews, slew)
                for column, across in _neighbours(self.loads, load)
            ),
            np.zeros(()),
        )


def _neighbours(axis: Floats, at: ArrayLike) -> list[tuple[NDArray[np.intp], Floats]]:
    """The two places on an axis between which to interpolate, each with its weight."""
    at = np.asarray(at, float)
    if len(axis) == 1:
        return [(np.zeros(at.shape, np.intp), np.ones(at.shape))]
    low = np.clip(np.searchsorted(axis, at) - 1, 0, len(axis) - 2)
    share = (at - axis[low]) / (axis[low + 1] - axis[low])
    return [(low, 1 - share), (low + 1, share)]


def mean(tables: Sequence[Table], slew: ArrayLike, load: ArrayLike) -> Floats:
    total = sum((table(slew, load) for table in tables), np.zeros(np.broadcast(slew, load).shape))
    return total / max(1, len(tables))


@dataclass(frozen=True)
class Pin:
    """Its tables are those of every arc, rising and falling, but not of a flip-flop's reset."""

    capacitance: float
    function: str
    delays: Sequence[Table]
    slews: Sequence[Table]
    energies: Sequence[Table]  # The cell spends this inside itself when the pin toggles.


@dataclass(frozen=True)
class Cell:
    name: str
    area: float
    leakage: float
    inputs: Mapping[str, Pin]
    outputs: Mapping[str, Pin]
    usable: bool
    clock: str = ""  # Only a flip-flop has this pin.
    holds: tuple[str, str] | None = None  # A plain one copies the first pin to the second.

    def truth(self, output: str) -> int:
        return truth_table(self.outputs[output].function, list(self.inputs))


class Library:
    """Damaged text raises `ValueError` or `LookupError`."""

    def __init__(self, text: str) -> None:
        top = self._top = _parse(text).each("library")[0]
        self.nanoseconds = _unit(top.text("time_unit", "1ns"), "s") * 1e9  # in its unit of time
        self._picofarads = _unit(top.text("capacitive_load_unit", "1pf"), "f") * 1e12
        self._nanowatts = _unit(top.text("leakage_power_unit", "1nW"), "w") * 1e9
        self._volt = _unit(top.text("voltage_unit", "1V"), "v")
        supplies = [each.number("voltage") for each in top.each("operating_conditions")]
        self.volts = top.number("nom_voltage", max(supplies, default=0)) * self._volt
        templates = top.each("lu_table_template", "power_lut_template")
        self._templates = {(each.kind, each.names[0]): each for each in templates}
        self.cells = {group.names[0]: self._cell(group) for group in top.each("cell")}
        self.inverter, self.buffer, self.nand = map(self._smallest, (_INVERTER, _BUFFER, _NAND))

    @property
    def unit_load(self) -> float:
        """The capacitance of the smallest inverter's input."""
        return next(iter(self.inverter.inputs.values())).capacitance

    @cached_property
    def fan_out_of_four(self) -> tuple[float, float]:
        """The delay and the slew in a chain of inverters, each of which drives four."""
        (pin,), load, slew = self.inverter.outputs.values(), 4 * self.unit_load, 0.0
        for _ in range(8):
            slew = float(mean(pin.slews, slew, load))
        return float(mean(pin.delays, slew, load)), slew

    def _smallest(self, kind: tuple[int, int]) -> Cell:
        def is_wanted(cell: Cell) -> bool:
            if not cell.usable or (len(cell.inputs), len(cell.outputs)) != (kind[0], 1):
                return False
            ((name, pin),) = cell.outputs.items()
            is_gate = set(re.findall(r"\w+", pin.function)) == set(cell.inputs)
            return is_gate and bool(pin.delays) and cell.truth(name) == kind[1]

        if not (found := list(filter(is_wanted, self.cells.values()))):
            what = {_INVERTER: "inverter", _BUFFER: "buffer", _NAND: "two-input NAND"}[kind]
            raise ValueError(f"it has no {what}")
        return min(found, key=lambda c: (c.area, sum(p.capacitance for p in c.inputs.values())))

    def _cell(self, group: _Group) -> Cell:
        stored = next(iter(group.each("ff")), _Group("ff", [""]))
        clock = re.sub(r"\W", "", stored.text("clocked_on"))

        def pins(direction: str) -> dict[str, Pin]:
            found = (pin for pin in group.each("pin") if pin.text("direction") == direction)
            return {name: self._pin(pin, clock) for pin in found for name in pin.names}

        states = [each.number("value") for each in group.each("leakage_power")]
        usual = np.mean(states) if states else self._top.number("default_cell_leakage_power")
        inputs, outputs = pins("input"), pins("output")
        data = stored.text("next_state").strip("() ")
        copies = (name for name, pin in outputs.items() if pin.function == stored.names[0])
        return Cell(
            name=group.names[0],
            area=group.number("area"),
            leakage=group.number("cell_leakage_power", float(usual)) * self._nanowatts,
            inputs=inputs,
            outputs=outputs,
            usable=group.text("dont_use") != "true",
            clock=clock,
            holds=next(((data, output) for output in copies if data in inputs), None),
        )

    def _pin(self, pin: _Group, clock: str) -> Pin:
        def tables(holder: str, template: str, scale: float, *kinds: str) -> list[Table]:
            arcs = (
                a for a in pin.each(holder) if not clock or a.text("related_pin", clock) == clock
            )
            found = (table for arc in arcs for table in arc.each(*kinds))
            return [self._table(table, template, scale) for table in found]

        timing = "timing", "lu_table_template", self.nanoseconds
        power = "internal_power", "power_lut_template", self._picofarads * self._volt**2
        return Pin(
            capacitance=pin.number("capacitance") * self._picofarads,
            function=pin.text("function"),
            delays=tables(*timing, "cell_rise", "cell_fall"),
            slews=tables(*timing, "rise_transition", "fall_transition"),
            energies=tables(*power, "rise_power", "fall_power", "power"),
        )

    def _table(self, table: _Group, kind: str, scale: float) -> Table:
        template = self._templates.get((kind, table.names[0]), _Group(kind, []))
        variables = [name for n in (1, 2, 3) if (name := template.text(f"variable_{n}"))]
        indices = [f"index_{n + 1}" for n in range(len(variables))]
        axes = [(table if name in table.attributes else template).numbers(name) for name in indices]
        values = table.numbers("values").reshape([*map(len, axes), 1, 1])
        # Two axes of one point stand in for absent variables. Any others are taken at their first.
        slew = next((n for n, name in enumerate(variables) if "transition" in name), len(axes))
        load = next((n for n, name in enumerate(variables) if "capacit" in name), len(axes) + 1)
        axes += [np.zeros(1)] * 2
        values = np.moveaxis(values, (slew, load), (0, 1))
        values = values.reshape(*values.shape[:2], -1)[:, :, 0]
        return Table(axes[slew] * self.nanoseconds, axes[load] * self._picofarads, values * scale)


def _unit(text: str, base: str) -> float:
    """Reads "10ps" or "1pf"."""
    if not (found := re.fullmatch(rf"([\d.]+)\s*([munpf]?){base}", text.lower())):
        raise ValueError(f"'{text}' is not a unit")
    return float(found[1]) * _PREFIXES[found[2]]


def _parse(text: str) -> _Group:
    """A statement is `name : value`, `name (values)` or `kind (names) { statements }`."""
    tokens: Iterator[str] = filter(None, _TOKEN.findall(text))
    stack, name, values = [_Group("", [])], "", list[str]()
    for token in tokens:
        if token == ":":
            stack[-1].attributes[name] = [next(tokens, "").strip('"')]
        elif token == "(":
            values = [each.strip('"') for each in iter(lambda: next(tokens, ")"), ")")]
            stack[-1].attributes[name] = values
        elif token == "{":
            stack[-1].groups.append(group := _Group(name, values))
            stack.append(group)
        elif token == "}":
            stack.pop()
        else:
            name = token
    if len(stack) != 1:
        raise ValueError("its braces do not match")
    return stack[0]


def truth_table(function: str, inputs: Sequence[str]) -> int:
    """Bit r is the function's value where input n is bit n of r. So "A B" gives 0b1000."""
    rows = range(1 << len(inputs))
    true = (1 << len(rows)) - 1
    columns = {name: sum((r >> n & 1) << r for r in rows) for n, name in enumerate(inputs)}
    columns |= {"0": 0, "1": true}
    tokens = ["", *reversed(re.findall(r"\w+|\S", function))]

    def take(*wanted: str) -> bool:
        return tokens[-1] in wanted and bool(tokens.pop())

    def either() -> int:
        value = both()
        return value | either() if take("+", "|") else value

    def both() -> int:
        value = differing()
        goes_on = take("&", "*") or tokens[-1] not in ("", ")", "+", "|")  # A space means "and".
        return value & both() if goes_on else value

    def differing() -> int:
        value = operand()
        return value ^ differing() if take("^") else value

    def operand() -> int:
        if take("!"):
            return true ^ operand()
        if take("("):
            value = either()
            take(")")
        else:
            value = columns[tokens.pop()]
        return true ^ value if take("'") else value

    return either()
