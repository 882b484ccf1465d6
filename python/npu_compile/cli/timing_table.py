"""The table of `--timing`, as text."""

from npu_compile.cli.console import aligned
from npu_compile.hardware.silicon.clock import Clock
from npu_compile.report.names import printable


def timing_table(clock: Clock) -> str:
    rows = [
        ("ns", "gates", "block", "signal"),
        *((f"{s.ns:.2f}", str(s.gates or ""), s.block, s.signal) for s in clock.path),
        (f"{clock.period_ns:.2f}", "", "", "the clock's edge"),
    ]
    heading = (
        f"period {clock.period_ns:.2f} ns ({clock.megahertz:,.0f} MHz) in "
        f"{printable(clock.library)}, {'routed' if clock.routed else 'without wires'}. "
        "This path sets it:"
    )
    lines = [heading, *aligned(rows, ("block", "signal"))]
    if clock.mapped_once:
        lines.append(f"mapped once and copied: the inner stages of {', '.join(clock.mapped_once)}")
    return "\n".join(lines)
