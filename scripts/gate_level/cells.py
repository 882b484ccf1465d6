"""The open library's cells, read apart from the compiler's reader. Its units are ns, pF and pJ."""

import re
from bisect import bisect
from dataclasses import dataclass, field
from itertools import product

Lookup = tuple[
    list[float], list[float], list[list[float]]
]  # Loads, slews, and a row for each load.
Arc = tuple[
    str, str, str
]  # This is a pin, the pin that causes its change or "", and a table's name.

_TABLES = "cell_rise|cell_fall|rise_transition|fall_transition|rise_power|fall_power"


@dataclass
class Cell:
    leakage_nw: float
    loads: dict[str, float] = field(default_factory=dict)  # Each input pin has a capacitance.
    output: str = ""
    function: str = ""
    tables: dict[Arc, Lookup] = field(default_factory=dict)

    def truths(self) -> dict[tuple[int, ...], int]:
        text = re.sub(r"(?<=[\w)]) +(?=[\w(!])", "&", self.function)
        code = compile(text.replace("!", "~").replace("+", "|"), "function", "eval")
        cases = product((0, 1), repeat=len(self.loads))
        return {case: eval(code, {}, dict(zip(self.loads, case))) & 1 for case in cases}

    def at(self, arc: Arc, load: float, slew: float) -> float:
        if arc not in self.tables:
            return 0
        loads, slews, rows = self.tables[arc]
        column = [_along(slews, row, slew) for row in rows]
        return _along(loads, column, load) if loads else column[0]


def _along(axis: list[float], values: list[float], at: float) -> float:
    high = min(max(bisect(axis, at), 1), len(axis) - 1)
    slope = (values[high] - values[high - 1]) / (axis[high] - axis[high - 1])
    return values[high] + slope * (at - axis[high])


def read_cells(text: str) -> dict[str, Cell]:
    cells = {}
    for name, body in _pieces(r"^cell \((\w+)\)", text):
        cell = cells[name] = Cell(float(_value("cell_leakage_power", body)))
        for pin, about in _pieces(r"^  pin\((\w+)\)", body):
            if _value("direction", about) == "input":
                cell.loads[pin] = float(_value(" capacitance", about))
            else:
                cell.output, cell.function = pin, _value("function", about)
            for _, arc in _pieces(r"^    (timing|internal_power)\(", about):
                for kind, table in re.findall(rf"({_TABLES})\(\w+\) {{(.*?)}}", arc, re.S):
                    cell.tables[pin, _value("related_pin", arc), kind] = _lookup(table)
    return cells


def _pieces(heading: str, text: str) -> list[tuple[str, str]]:
    parts = re.split(heading, text, flags=re.M)
    return list(zip(parts[1::2], parts[2::2]))


def _value(name: str, text: str) -> str:
    found = re.search(rf'{name} : "?([^";]*)', text)
    return found[1] if found else ""


def _lookup(table: str) -> Lookup:
    first, *rest = ([float(n) for n in row.split(",")] for row in re.findall(r'"(.*?)"', table))
    return (first, rest[0], rest[1:]) if "index_2" in table else ([], first, rest)
