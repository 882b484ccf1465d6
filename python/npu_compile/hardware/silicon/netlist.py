"""Reads the netlists that Yosys writes as BLIF."""

import gzip
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from npu_compile.hardware.silicon.logic import MOST_INPUTS, ONE, ZERO, Logic, Numbers, widened
from npu_compile.toolchain.liberty import Cell, Pin
from npu_compile.toolchain.technologies import Liberty


def _plain(name: str, inputs: str, function: str) -> Cell:
    pins = {pin: Pin(0, "", (), (), ()) for pin in inputs}
    return Cell(name, 0, 0, pins, {"Y": Pin(0, function, (), (), ())}, True)


# These are Yosys's own gates, which a netlist has until it is mapped.
_PLAIN = [
    _plain("$_NOT_", "A", "!A"),
    _plain("$_AND_", "AB", "A B"),
    _plain("$_OR_", "AB", "A + B"),
    _plain("$_XOR_", "AB", "A ^ B"),
    _plain("$_XNOR_", "AB", "!(A ^ B)"),
    _plain("$_MUX_", "ABS", "A !S + B S"),
]


@dataclass(frozen=True)
class Instances:
    """All the instances of one cell."""

    cell: Cell
    names: list[str]
    nets: dict[str, Numbers]  # Each pin has a net in each instance. An open pin has ZERO.


class Netlist:
    """Nets are numbered. A net may have several names, and one is its own."""

    def __init__(self, file: Path, liberty: Liberty) -> None:
        cells = liberty.library.cells | {cell.name: cell for cell in _PLAIN}
        ports: dict[str, list[str]] = {".inputs": [], ".outputs": []}
        drivers: dict[str, str] = {}
        numbers: defaultdict[str, int] = defaultdict(lambda: len(numbers))
        numbers |= {"$false": ZERO, "$true": ONE}
        rows: defaultdict[str, list[list[int]]] = defaultdict(list)
        names: defaultdict[str, list[str]] = defaultdict(list)
        pins = {name: [*cell.inputs, *cell.outputs] for name, cell in cells.items()}
        for verb, *words in _statements(file):
            if verb == ".subckt":
                if (kind := words[0]) not in cells:
                    raise liberty.refusal(f"the library has no cell for the design's {kind}")
                wired = dict(word.split("=") for word in words[1:])
                rows[kind].append([numbers[wired.get(pin, "$false")] for pin in pins[kind]])
            elif verb == ".cname":
                names[kind].append(words[0])
            elif verb == ".conn":
                drivers[words[1]] = words[0]
            elif verb in ports:
                ports[verb] += words

        def own(name: str) -> str:
            return own(drivers[name]) if name in drivers else name

        every = [*numbers, *ports[".inputs"], *ports[".outputs"], *drivers]
        self.numbers = {name: numbers[own(name)] for name in every}
        self.size = len(numbers)
        merged = np.array([numbers[own(name)] for name in list(numbers)], np.int32)
        self.inputs = {name: self.numbers[name] for name in ports[".inputs"]}
        self.outputs = {name: self.numbers[name] for name in ports[".outputs"]}
        self.instances = [
            Instances(cells[kind], names[kind], dict(zip(pins[kind], merged[np.array(nets).T])))
            for kind, nets in rows.items()
        ]

    @property
    def flip_flops(self) -> list[Instances]:
        return [each for each in self.instances if each.cell.clock]

    @cached_property
    def names(self) -> dict[int, list[str]]:
        """The names that each net has in the RTL."""
        found: defaultdict[int, list[str]] = defaultdict(list)
        for name, net in self.numbers.items():
            if "$" not in name:
                found[net].append(name)
        return dict(found)

    @cached_property
    def sources(self) -> dict[str, int]:
        """The nets that no gate drives: input ports, and the flip-flops' outputs as CELL/PIN."""
        return self.inputs | {
            f"{name}/{pin}": net
            for each in self.flip_flops
            for pin in each.cell.outputs
            for name, net in zip(each.names, each.nets[pin].tolist(), strict=True)
            if net != ZERO
        }

    @cached_property
    def logic(self) -> Logic:
        gates = [(i, pin) for i in self.instances if not i.cell.clock for pin in i.cell.outputs]
        table = np.zeros((sum(len(each.names) for each, _ in gates), MOST_INPUTS + 1), np.int32)
        truths, first = np.zeros(len(table), np.uint64), 0
        for each, output in gates:
            rows = slice(first, first := first + len(each.names))
            truths[rows] = widened(each.cell.truth(output), len(each.cell.inputs))
            table[rows, -1] = each.nets[output]
            for column, pin in enumerate(each.cell.inputs):
                table[rows, column] = each.nets[pin]
        used = table[:, -1] != ZERO
        return Logic.ordered(truths[used], table[used, :-1], table[used, -1], self.size)

    def net_at(self, place: str) -> int:
        """`place` is a port's bit, or CELL/PIN."""
        if place in self.numbers:
            return self.numbers[place]
        name, _, pin = place.partition("/")
        each, row = self._rows[name]
        return int(each.nets[pin][row])

    @cached_property
    def _rows(self) -> dict[str, tuple[Instances, int]]:
        return {name: (each, row) for each in self.instances for row, name in enumerate(each.names)}


def _statements(file: Path) -> Iterator[list[str]]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        yield from filter(None, map(str.split, lines))
