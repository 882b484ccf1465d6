"""A run's estimated time and energy, as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from npu_compile.cli.console import aligned
from npu_compile.report.names import figure, printable

if TYPE_CHECKING:
    from npu_compile.simulation.estimates import Estimates

_PARTS = ("switching", "internal", "clock", "leakage", "accesses")


def estimate_rows(found: "Estimates") -> Iterator[tuple[str, str]]:
    origin = "from --timing" if found.period_from == "timing" else "as stated"
    rate = f"{figure(found.inferences_per_second)} inferences a second"
    period = f"at a period of {found.period_ns:g} ns, {origin}"
    yield "time", f"{figure(found.microseconds)} us, {rate} (estimated, {period})"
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
