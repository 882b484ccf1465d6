"""What was established about the hardware: its clock, its area and its proofs."""

from collections.abc import Sequence

from npu_compile.hardware.area.model import Area, Block, Memory
from npu_compile.hardware.silicon.clock import Clock
from npu_compile.report.board import facts, resources
from npu_compile.report.model import Proof
from npu_compile.report.page.markup import Content, tag
from npu_compile.report.page.parts import Section, bar, legend, name, note, share, table
from npu_compile.soc.system import Built
from npu_compile.support.errors import in_units
from npu_compile.target.description import Npu

_KINDS = {
    "engine": "matrix",
    "streamer": "vector",
    "interconnect": "violet",
    "dma": "dma",
    "queue": "rose",
    "control": "core",
}


def timing(clock: Clock) -> Section:
    start, end = clock.path[0], clock.path[-1]
    where = f"from the {start.block} to the {end.block}"
    where = f"within the {end.block}" if start.block == end.block else where
    said = f"The shortest period is {clock.period_ns:.2f} ns, set by a path {where}."
    how = (
        f"Synthesised flat by Yosys and timed by OpenSTA in {clock.library}, with an ideal clock "
        f"and no wires. Inputs and the SRAM's data arrive at {clock.input_delay_ns:.2f} ns, and "
        f"the path's end needs {clock.setup_ns:.2f} ns of set-up."
    )
    if clock.routed:
        how = f"Synthesised by Yosys, and routed and timed by nextpnr for the {clock.library}."
    if clock.mapped_once:
        how += f" The inner stages of {', '.join(clock.mapped_once)} were mapped once and copied."
    rows: list[list[Content]] = [
        [f"{step.ns:.2f}", str(step.gates or ""), step.block, tag("code", step.signal)]
        for step in clock.path
    ]
    path = table("The longest path", [">Time, ns", ">Gates", "Block", "Signal"], rows)
    return Section("timing", "Timing", [tag("p.verdict", said), note(how), path])


def board(built: Built, npu: Npu) -> Section:
    (first, *others), *rows = resources(built)
    columns = [first.capitalize(), *(f">{each.capitalize()}" for each in others)]
    said = [
        tag("p", tag("b", f"{label[0].upper()}{label[1:]}: "), text)
        for label, text in facts(built, npu)
    ]
    return Section("board", "Board", [said, table("Use of the FPGA", columns, rows)])


def area(found: Area) -> Section:
    unit, places = ("µm²", 1) if found.unit == "um2" else (found.unit, 0)
    largest = max(block.logic for block in found.blocks)
    resources = list(dict.fromkeys(each for block in found.blocks for each in block.resources))
    kinds = {kind: sum(b.logic for b in found.blocks if b.kind == kind) for kind in _KINDS}

    def row(block: Block) -> list[Content]:
        return [
            block.name,
            f"{block.logic:,.{places}f}",
            bar({block.kind: block.logic}, largest, _KINDS, unit),
            f"{block.flip_flops:,}",
            *(f"{block.resources.get(each, 0):,}" for each in resources),
            "" if block.depth is None else f"{block.depth:.4g}",
        ]

    depth = "Period" if found.flat else "Depth"
    columns = ["Block", f">Logic, {unit}", "To scale", ">Flip-flops"]
    columns += [*(f">{each}" for each in resources), f">{depth}, {found.depth_unit}"]
    said = f"{found.logic:,.{places}f} {unit} of logic, {found.overhead:.1%} of it outside the PEs."
    how = "An estimate" if found.estimated else "Synthesised by Yosys, without place and route"
    memories = "; ".join(_memory(memory, unit) for memory in found.memories)
    if found.total > found.logic:
        said += f" With the modelled SRAM, {found.total:,.0f} {unit}."
    content = [
        tag("p.verdict", said),
        note(f"{how}: {found.technology}. Counted apart: {memories}."),
        tag("div.large", bar(kinds, found.logic, _KINDS, unit)),
        legend((f"{kind} {share(n, found.logic)}", _KINDS[kind]) for kind, n in kinds.items() if n),
        table("Area by block", columns, map(row, found.blocks)),
    ]
    return Section("area", "Area", content)


def _memory(memory: Memory, unit: str) -> str:
    used = "".join(f", {count:,} {each}" for each, count in memory.resources.items() if count)
    if memory.modelled_area is not None:
        used = f", {memory.modelled_area:,.0f} {unit}, modelled as {memory.model}"
    return f"the {memory.name}, {in_units(memory.bits // 8)}{used}"


def proofs(found: Sequence[Proof]) -> Section:
    open_ = [proof for proof in found if proof.status != "proved"]
    said = f"{len(found) - len(open_)} of {len(found)} proved."
    about = note(
        "A proof shows that the PE, pipeline registers included, gives the source's result for"
        " every input on which the source is defined.",
        *(f" On some, {reason}." for reason in sorted({p.reason for p in open_} - {""})),
    )
    ordered = sorted(found, key=lambda proof: proof.status == "proved")
    outcomes = ((name(p.kernel), ": ".join(filter(None, (p.status, p.reason)))) for p in ordered)
    rows = table("Proofs", ["Kernel", "Outcome"], outcomes)
    listing = tag("details", tag("summary", "Every kernel"), rows, open=bool(open_))
    return Section("proofs", "Proofs", [tag("p.verdict", said), about, listing])
