"""A run's estimated energy, by block."""

from npu_compile.hardware.silicon.energy import BlockEnergy
from npu_compile.report.names import figure
from npu_compile.report.page.markup import Content, tag
from npu_compile.report.page.parts import Section, bar, legend, note, share, table
from npu_compile.simulation.estimates import Estimates

_PARTS = {
    "switching": "matrix",
    "internal": "vector",
    "clock": "violet",
    "leakage": "rose",
    "accesses": "dma",
}


def section(found: Estimates) -> Section:
    total, largest = found.microjoules or 0, max(block.microjoules for block in found.energy)
    sums = {part: sum(getattr(block, part) for block in found.energy) for part in _PARTS}

    def row(block: BlockEnergy) -> list[Content]:
        parts = {part: getattr(block, part) for part in _PARTS}
        drawn = bar({part: 1e6 * size for part, size in parts.items()}, 1e6 * largest, _PARTS, "pJ")
        figures = (figure(size) if size else "" for size in parts.values())
        return [block.name, figure(block.microjoules), drawn, *figures]

    milliwatts = figure(1000 * total / found.microseconds)
    how = (
        f"An estimate from the RTL's activity and the cells of {found.library}, without wires, "
        "glitches, a clock tree or the core. Clock gates are taken to be real ones. Accesses to "
        "the SRAM and to main memory are modelled."
    )
    columns = ["Block", ">µJ", "To scale", *(f">{part.capitalize()}" for part in _PARTS)]
    content = [
        tag("p.verdict", f"The run takes about {figure(total)} µJ, which is {milliwatts} mW."),
        note(how),
        legend(
            (f"{part} {share(size, total)}", _PARTS[part]) for part, size in sums.items() if size
        ),
        table("Energy by block", columns, map(row, found.energy)),
    ]
    return Section("energy", "Energy", content)
