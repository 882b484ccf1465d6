"""A board's data file: its FPGA, and the pins of its clock, its serial line and its SDRAM."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NoReturn

from pydantic import BaseModel, Field, ValidationError

from npu_compile.soc.parts import KNOWN, Part, find_part
from npu_compile.support.errors import CompileError, Location, did_you_mean
from npu_compile.support.files import display_name, read_text
from npu_compile.support.resources import LIB
from npu_compile.support.toml import key_locations, read_toml
from npu_compile.target.architecture import Section
from npu_compile.toolchain import ecp5

BOARDS = LIB / "soc" / "boards"
CYCLES_A_BIT = 12  # The serial port needs so many to measure the host's rate well enough.
SDRAM_MHZ = 66  # Above this, half a cycle is too short for the pads.
MOST_MULTIPLIER = 64  # Xilinx's MMCM goes no higher.

_PIN = "[A-Z]{0,2}[0-9]{1,3}"
_SOME_PINS = 'some pins in one text, such as "L2 F1"'


def _pins(least: int = 1, most: int | None = None) -> Any:
    most = most or least
    count = f"{least} to {most}" if most > least else str(least)
    rule = f"{count} pins in one text, lowest bit first" if most > 1 else 'a pin such as "G2"'
    return Field(pattern=f"^{_PIN}( +{_PIN}){{{least - 1},{most - 1}}}$", description=rule)


def _between(default: Any, least: int, most: int) -> Any:
    return Field(default, ge=least, le=most, description=f"a number from {least:,} to {most:,}")


class Clock(Section):
    pin: str = _pins()
    mhz: float = _between(..., 10, 400)  # This is the oscillator's rate.
    lowest_mhz: int = _between(20, 10, 200)  # The system runs as fast as it can between these two.
    highest_mhz: int = _between(50, 10, 200)


class Serial(Section):
    rx: str = _pins()  # The FPGA receives on this one.
    tx: str = _pins()
    baud: int = _between(1_000_000, 38_400, 12_000_000)


class Sdram(Section):
    mib: Literal[8, 16, 32, 64]
    clock: str = _pins()
    cke: str = _pins()
    cs_n: str = _pins()
    ras_n: str = _pins()
    cas_n: str = _pins()
    we_n: str = _pins()
    ba: str = _pins(2)
    a: str = _pins(12, 13)
    dqm: str = _pins(2)
    dq: str = _pins(16)

    @property
    def row_bits(self) -> int:
        return len(self.a.split())


class Board(Section):
    part: str = Field(description=KNOWN)
    standard: Literal["LVCMOS33", "LVCMOS25", "LVCMOS18"] = "LVCMOS33"
    fill: int = _between(60, 10, 100)  # Open sizes are chosen to use at most this % of the LUTs.
    loader: str = Field(default="", description="a command, as text")  # We only ever print it.
    pull_up: str = Field(default="", pattern=f"^({_PIN}( +{_PIN})*)?$", description=_SOME_PINS)
    clock: Clock
    serial: Serial
    sdram: Sdram | None = None

    @property
    def fpga(self) -> Part:
        found = find_part(self.part)
        assert found
        return found

    @property
    def multiplier(self) -> int:
        """The PLL's oscillator runs so many times faster than the board's."""
        return min(MOST_MULTIPLIER, round(self.fpga.oscillator_mhz / self.clock.mhz))

    def divider(self, most_mhz: float) -> int:
        """The PLL's divider for the fastest clock that is no faster than this, or than allowed."""
        return math.ceil(self.multiplier * self.clock.mhz / min(most_mhz, self.clock.highest_mhz))

    def mhz(self, divider: int) -> float:
        return self.multiplier * self.clock.mhz / divider

    def pins(self) -> Iterator[tuple[tuple[str, ...], str, str]]:
        """Gives each pin's key in the file, its port on the top level, and its place."""
        yield ("clock", "pin"), "clock", self.clock.pin
        yield ("serial", "rx"), "serial_rx", self.serial.rx
        yield ("serial", "tx"), "serial_tx", self.serial.tx
        sdram = self.sdram.model_dump(exclude={"mib"}) if self.sdram else {}
        groups: dict[tuple[str, ...], str] = {("sdram", name): text for name, text in sdram.items()}
        for key, text in (groups | {("pull_up",): self.pull_up}).items():
            for bit, place in enumerate(places := text.split()):
                yield key, "_".join(key) + f"[{bit}]" * (len(places) > 1), place


def shipped() -> list[str]:
    return sorted(path.stem for path in BOARDS.glob("*.toml"))


def board_file(name: str | Path) -> Path:
    """Takes the name of a board that we ship, or the path of a file."""
    if str(name) in shipped():
        return BOARDS / f"{name}.toml"
    if Path(name).suffix == ".toml" or Path(name).is_file():
        return Path(name)
    remedy = did_you_mean(str(name).lower(), shipped())
    raise CompileError(
        f"there is no board '{display_name(name)}'",
        remedy=f"{remedy} The boards are {', '.join(shipped())}; or name a .toml file".strip(),
    )


def load_board(file: Path) -> Board:
    name, text = display_name(file), read_text(file)
    table, places = read_toml(name, text), key_locations(name, text)

    def refuse(path: tuple[str, ...], message: str, remedy: str) -> NoReturn:
        where = places.get(path) or places.get(path[:-1]) or Location(name)
        raise CompileError(message, where, remedy) from None

    try:
        board = Board.model_validate(table)
    except ValidationError as failure:
        fault = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
        path = tuple(map(str, fault["loc"]))
        refuse(path, *_complaint(path, fault["type"], fault["input"], fault["msg"]))
    for conflict in _conflicts(board):
        refuse(*conflict)
    return board


def _complaint(path: tuple[str, ...], kind: str, value: object, said: str) -> tuple[str, str]:
    sections: dict[str, type[BaseModel]] = {"clock": Clock, "serial": Serial, "sdram": Sdram}
    key, fields = ".".join(path), (sections[path[0]] if path[1:] else Board).model_fields
    if kind == "extra_forbidden":
        remedy = did_you_mean(path[-1], fields) or f"the keys here are {', '.join(fields)}"
        return f"a board has no key '{key}'", remedy
    rule = fields[path[-1]].description or said.removeprefix("Input should be ")
    if key in sections:
        rule = f"a table with the keys {', '.join(sections[key].model_fields)}"
    elif kind == "missing" and not fields[path[-1]].description:
        rule = "a number"
    if kind == "missing":
        return f"the board lacks '{key}'", f"it must be {rule}"
    return f"{key} cannot be {json.dumps(value, default=str)}", f"it must be {rule}"


def _conflicts(board: Board) -> Iterator[tuple[tuple[str, ...], str, str]]:
    clock, sdram = board.clock, board.sdram
    if not find_part(board.part):
        yield ("part",), f"the part '{board.part}' is not known", f"it must be {KNOWN}"
    if board.mhz(board.divider(clock.highest_mhz)) < clock.lowest_mhz:
        message = f"the PLL has no rate from {clock.lowest_mhz} to {clock.highest_mhz} MHz"
        yield ("clock", "lowest_mhz"), message, "lower clock.lowest_mhz"
    if board.serial.baud * CYCLES_A_BIT > clock.lowest_mhz * 10**6:
        most = clock.lowest_mhz * 10**6 // CYCLES_A_BIT
        message = f"at {clock.lowest_mhz} MHz, the serial line can run at {most:,} baud at most"
        yield ("serial", "baud"), message, "lower serial.baud, or raise clock.lowest_mhz"
    if sdram and board.fpga.family != "ecp5":
        yield ("sdram",), "SDRAM is driven only from an ECP5", "leave this table out"
    if board.pull_up and board.fpga.family != "ecp5":
        yield ("pull_up",), "spare pins are pulled up only on an ECP5", "leave this key out"
    if sdram and clock.highest_mhz > SDRAM_MHZ:
        message = f"the SDRAM cannot run at {clock.highest_mhz} MHz"
        yield ("clock", "highest_mhz"), message, f"keep clock.highest_mhz to {SDRAM_MHZ}"
    if sdram and not 256 <= (sdram.mib << 17 >> sdram.row_bits) <= 1024:
        message = f"no SDRAM of {sdram.mib} MiB has {sdram.row_bits} address lines"
        yield ("sdram", "mib"), message, "check sdram.mib and sdram.a"
    owners: dict[str, str] = {}
    for path, port, place in board.pins():
        if owners.setdefault(place, port) != port:
            yield path, f"pin {place} is both {owners[place]} and {port}", "give each its own"
    yield from _missing_pins(board)


def _missing_pins(board: Board) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """nextpnr would find them too, but only after minutes of synthesis."""
    part = board.fpga
    if part.family != "ecp5" or not (packages := ecp5.packages(part.device)):
        return
    if part.package not in packages:
        message = f"nextpnr knows no {part.device} in the package {part.package}"
        yield ("part",), message, f"check the ordering code; it knows {', '.join(packages)}"
        return
    for path, port, place in board.pins():
        if place not in packages[part.package]:
            message = f"the {board.part} has no I/O pin {place}, which is given for {port}"
            yield path, message, "check the pin and the part against the board's schematic"
