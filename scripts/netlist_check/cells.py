"""The ECP5's cells, as Lattice's guides describe them, in the few kinds that netlist.cpp knows.

A line is a kind and some lists of numbers, each after its length. Nets 0 and 1 are constants.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count, product
from typing import Any

Nets = Sequence[int]


def listing(module: dict[str, Any]) -> str:
    cells = _Cells(module)
    for cell in module["cells"].values():
        cells.add(cell["type"], cell["parameters"], cell["connections"])
    ports = {name: port["bits"] for name, port in module["ports"].items()}
    pads = [cells.pads[bit] for bit in ports.get("sdram_dq", ())]
    command = [bit for name in ("we", "cas", "ras") for bit in ports.get(f"sdram_{name}_n", ())]
    others = [ports.get(f"sdram_{name}", []) for name in ("ba", "a", "dqm")]
    data = ([pad[pin] for pad in pads] for pin in range(3))
    cells.line("P", [cells.lock], ports["serial_rx"], ports["serial_tx"], command, *others, *data)
    return f"{next(cells.fresh)}\n" + "".join(cells.lines)


class _Cells:
    def __init__(self, module: dict[str, Any]) -> None:
        used = (b for c in module["cells"].values() for n in c["connections"].values() for b in n)
        self.fresh = count(1 + max(bit for bit in used if isinstance(bit, int)))
        self.lines: list[str] = []
        self.pads: dict[int, Nets] = {}
        self.lock = 0

    def line(self, kind: str, *lists: Iterable[int | str]) -> None:
        numbers = [[{"x": 0}.get(str(n), n) for n in each] for each in lists]
        self.lines.append(
            " ".join(map(str, [kind, *(n for x in numbers for n in (len(x), *x))])) + "\n"
        )

    def gate(self, table: int, inputs: Nets, output: int | None = None) -> int:
        output = next(self.fresh) if output is None else output
        self.line("G", [table], inputs, [output])
        return output

    def add(self, kind: str, settings: dict[str, str], wires: dict[str, list[Any]]) -> None:
        def nets(*names: str) -> list[int]:
            return [int({"x": 0}.get(b, b)) for name in names for b in wires.get(name, [0])]

        def outputs(*names: str) -> list[int]:
            return [b for name in names for b in wires.get(name) or [next(self.fresh)]]

        def numbered(name: str, size: int) -> list[str]:
            return [f"{name}{bit}" for bit in range(size)]

        def setting(name: str, default: str) -> str:
            return settings.get(name, default).strip()

        def expect(**wanted: str) -> None:
            for name, value in wanted.items():
                assert setting(name, value) == value, f"{kind}.{name}={settings[name]} is unknown"

        if kind == "LUT4":
            self.gate(int(settings["INIT"], 2), nets(*"ABCD"), *outputs("Z"))
        elif kind == "CCU2C":
            (carry,) = nets("CIN")
            for half, out in enumerate([next(self.fresh), *outputs("COUT")]):
                injects = setting(f"INJECT1_{half}", "YES") == "YES"
                total, onward = _adder(int(settings[f"INIT{half}"], 2), injects)
                inputs = [*nets(*(f"{pin}{half}" for pin in "ABCD")), carry]
                self.gate(total, inputs, *outputs(f"S{half}"))
                carry = self.gate(onward, inputs, out)
        elif kind == "TRELLIS_FF":
            expect(LSRMODE="LSR")
            value, (enable, reset) = int(setting("REGSET", "RESET") == "SET"), nets("CE", "LSR")
            how = setting("CEMUX", "1")
            enable = self.gate(1, [enable]) if how == "INV" else enable if how == "CE" else 1
            assert how in ("INV", "CE") or int(how, 2) == 1
            reset = self.gate(1, [reset]) if setting("LSRMUX", "LSR") == "INV" else reset
            (state,) = outputs("Q")
            if setting("SRMODE", "") == "ASYNC":
                inner = next(self.fresh)
                self.gate(0b1110 if value else 0b0010, [inner, reset], state)
                state = inner
            falls = int(setting("CLKMUX", "CLK") == "INV")
            self.line("F", [value, falls], [*nets("DI"), enable, reset], [state])
        elif kind == "TRELLIS_DPR16X4":
            expect(WCKMUX="WCK", WREMUX="WRE")
            self.line("L", nets("WRE"), nets("WAD"), nets("DI"), nets("RAD"), outputs("DO"))
        elif kind == "MULT18X18D":
            expect(REG_INPUTA_CLK="NONE", REG_INPUTB_CLK="NONE", REG_OUTPUT_CLK="NONE")
            sides = (nets(*numbered(side, 18), f"SIGNED{side}") for side in "AB")
            self.line("M", *sides, outputs(*numbered("P", 36)))
        elif kind == "DP16KD":
            expect(CLKAMUX="CLKA", CLKBMUX="CLKB", REGMODE_A="NOREG", REGMODE_B="NOREG")
            widths = [int(settings[f"DATA_WIDTH_{side}"], 2) for side in "AB"]
            ports = []
            for side, width in zip("AB", widths, strict=True):
                both = "AB" if width == 36 else side  # A port of 36 bits borrows the other's pins.
                data_in = nets(*(n for each in both for n in numbered(f"DI{each}", 18)))
                data_out = outputs(*(n for each in both for n in numbered(f"DO{each}", 18)))
                mode = ["NORMAL", "WRITETHROUGH", "READBEFOREWRITE"].index(
                    setting(f"WRITEMODE_{side}", "NORMAL")
                )
                reads = side == "B" or 36 not in widths
                controls = nets(f"CE{side}", f"WE{side}", f"RST{side}")
                address = nets(*numbered(f"AD{side}", 14))
                ports += [
                    [width, mode],
                    controls,
                    address,
                    data_in[:width],
                    data_out[: width * reads],
                ]
            self.line("B", *ports)
        elif kind == "TRELLIS_IO":
            self.pads[wires["B"][0]] = nets("I", "T", "O")
        elif kind == "EHXPLLL":
            (self.lock,) = nets("LOCK")
        else:
            assert kind == "ODDRX1F", f"the cell {kind} is unknown"  # It only forwards the clock.


@cache
def _adder(table: int, injects: bool) -> tuple[int, int]:
    """The truth tables of the sum and the carry of half a CCU2C, whose fifth input is the carry."""

    def tabulated(function: Callable[[int, int, int], int]) -> int:
        cases = enumerate(product(range(2), range(16)))
        return sum(function(table >> n & 1, table >> n % 4 & 1, c) << at for at, (c, n) in cases)

    return (
        tabulated(lambda passes, _, carry: passes ^ (carry and not injects)),
        tabulated(lambda passes, makes, carry: carry if passes else int(makes and not injects)),
    )
