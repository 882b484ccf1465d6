"""The table of `--area`, as text."""

from collections import Counter
from collections.abc import Mapping

from npu_compile.cli.console import aligned
from npu_compile.hardware.area.model import Area, Memory
from npu_compile.report.names import printable
from npu_compile.support.errors import in_units


def area_table(area: Area) -> str:
    resources: Counter[str] = Counter()
    for block in area.blocks:
        resources.update(block.resources)
    places = 1 if area.unit == "um2" else 0

    def row(
        name: str, logic: float, flip_flops: int, used: Mapping[str, int], depth: float | None
    ) -> tuple[str, ...]:
        return (
            name,
            f"{logic:,.{places}f}",
            f"{logic / area.logic:.1%}",
            f"{flip_flops:,}",
            *(f"{used.get(each, 0):,}" for each in resources),
            "" if depth is None else f"{depth:.{2 if area.depth_unit == 'ns' else 0}f}",
        )

    flip_flops = sum(block.flip_flops for block in area.blocks)
    depth = "period" if area.flat else "depth"
    rows = [
        ("block", area.unit, "share", "flip-flops", *resources, f"{depth} ({area.depth_unit})"),
        *(row(b.name, b.logic, b.flip_flops, b.resources, b.depth) for b in area.blocks),
        row("all logic", area.logic, flip_flops, resources, area.depth),
    ]
    overhead = f"{area.overhead:.1%} of the logic is outside the arrays of PEs"
    lines = [*aligned(rows, ["block"]), overhead, *(_memory(m, area.unit) for m in area.memories)]
    if area.total > area.logic:
        lines.append(f"logic and SRAM together: {area.total:,.0f} {area.unit}")
    return "\n".join(lines)


def _memory(memory: Memory, unit: str) -> str:
    used = "".join(f", {count:,} {name}" for name, count in memory.resources.items() if count)
    what = f"the {memory.name}, {in_units(memory.bits // 8)} in {memory.instances} banks"
    if memory.modelled_area is None:
        return f"counted apart: {what}{used}"
    return f"{what}: {memory.modelled_area:,.0f} {unit}, modelled as {printable(memory.model)}"
