"""The figures of a board's system in words, for the terminal and for the page."""

from npu_compile.report.names import figure
from npu_compile.soc.parts import TITLES
from npu_compile.soc.system import Built
from npu_compile.support.errors import counted, in_units
from npu_compile.target.description import Npu


def facts(built: Built, npu: Npu) -> list[tuple[str, str]]:
    sizes = [f"a {'x'.join(map(str, npu.matrix.shape))} array"] if npu.matrix else []
    sizes += [counted(npu.vector.lanes, "lane")] if npu.vector else []
    sizes += [f"{in_units(npu.scratchpad.bytes)} in {npu.scratchpad.banks} banks"]
    memory = f"{in_units(built.ram_bytes)} of block RAM"
    memory += f", then SDRAM up to {in_units(built.sdram_bytes)}" * bool(built.sdram_bytes)
    rows = [
        ("board", f"{built.name} ({built.part})"),
        ("NPU", ", ".join(sizes)),
        ("memory", memory),
    ]
    if built.timing and built.fastest_mhz:
        first, last = built.timing.path[0].block, built.timing.path[-1].block
        path = f"in the {first}" if first == last else f"from the {first} to the {last}"
        limit = f"the router's limit is {built.fastest_mhz:.1f} MHz, set by a path {path}"
        rows.append(("clock", f"{built.clock_mhz:.1f} MHz; {limit}"))
    else:
        rows.append(("clock", f"{built.clock_mhz:.1f} MHz is the aim; nothing has been routed"))
    if built.estimated_microseconds:
        rows.append(("one call", f"about {figure(built.estimated_microseconds)} us, modelled"))
    return rows


def resources(built: Built) -> list[tuple[str, ...]]:
    """The first row is the heading."""
    rows = [("resource", "estimated", *["used"] * bool(built.used), "of", "share")]
    for name, most in built.holds:
        counts = [getattr(each, name) for each in (built.estimated, built.used) if each]
        rows.append(
            (TITLES[name], *(f"{n:,}" for n in (*counts, most)), f"{counts[-1] / most:.0%}")
        )
    return rows
