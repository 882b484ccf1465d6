"""Where each operation runs, and why."""

from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath

from npu_compile.report.model import Report, ReportedOp
from npu_compile.report.page.markup import Content, tag
from npu_compile.report.page.parts import Section, badge, name, table
from npu_compile.support.units import Unit

LONG = 12  # A table with more rows gets a filter.


def section(report: Report, anchors: Mapping[str, str]) -> Section:
    ops, source = report.ops, report.source or ""
    if report.target == "snitch":  # Snitch has no engines.
        ops = [
            op if op.unit == Unit.CORE else op.model_copy(update={"unit": "streams"}) for op in ops
        ]
    counts = Counter(op.unit for op in ops).most_common()
    summary = [tag("span", badge(unit), f" {count}") for unit, count in counts]
    search = tag("label", "Filter ", tag("input.filter", type="search"), hidden=True)
    columns = ["Operation", "Unit", "Why", ">Iterations", "Source"]
    rows = (_row(op, source, anchors.get(op.name)) for op in ops)
    controls = tag("div.controls", summary, search if len(ops) > LONG else None)
    return Section("operations", "Operations", [controls, table("Operations", columns, rows)])


def _row(op: ReportedOp, source: str, anchor: str | None) -> list[Content]:
    label: Content = name(op.name)
    if anchor:
        label = tag("a", label, href=f"#{anchor}")
    if op.fused:
        fused = tag("ul", (tag("li", name(each)) for each in op.fused))
        label = [
            label,
            tag("details", tag("summary", f"with {len(op.fused)} fused into it"), fused),
        ]
    handed = "; its operand comes straight from the matrix engine" * op.takes_handover
    place = op.location.replace(source, PurePath(source).name, 1)
    work = "" if op.work is None else f"{op.work:,}"
    return [label, badge(op.unit), op.reason + handed, work, tag("small", name(place, 40))]
