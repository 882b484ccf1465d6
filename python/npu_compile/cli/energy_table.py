"""A run's estimated time and energy, as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from npu_compile.cli.console import aligned
from npu_compile.report.names import figure, printable

if TYPE_CHECKING:
    from npu_compile.simulation.estimates import Estimates

_PARTS = ("switching", "internal", "clock", "leakage", "accesses")


def estimate_rows(found: "Estimates") -> Iterator[tuple[str, str]]:
    rate = f"{figure(found.inferences_per_second)} inferences a second"
    origin = "from --timing" if found.period_from == "timing" else "as stated"
    how = f"estimated, at a period of {found.period_ns:g} ns, {origin}"
    if found.period_from == "board":
        how = f"at the bitstream's {1000 / found.period_ns:.1f} MHz, without the serial line"
    yield "time", f"{figure(found.microseconds)} us, {rate} ({how})"
    if found.microjoules is not None:
        how = f"estimated in {printable(found.library or '')}, without the core"
        yield "energy", f"{figure(found.microjoules)} uJ ({how})"


def energy_table(found: "Estimates") -> str:
    rows: list[tuple[str, ...]] = [("block", "uJ", "share", *_PARTS)]
    for block in found.energy:
        parts = (figure(part) if (part := getattr(block, name)) else "" for name in _PARTS)
        share = f"{block.microjoules / (found.microjoules or 1):.1%}"
        rows.append((block.name, figure(block.microjoules), share, *parts))
    return "\n".join([*aligned(rows, ["block"]), "the memories' figures are modelled"])
