"""The top of the page: what was compiled, and its main figures."""

from collections.abc import Iterator
from pathlib import PurePath

from npu_compile.report.model import Report
from npu_compile.report.names import figure
from npu_compile.report.page.markup import Content, Markup, tag
from npu_compile.report.page.parts import note, tile
from npu_compile.simulation import Run
from npu_compile.support.errors import counted, in_units
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

_TARGETS = {"cpu": "the Ibex core alone", "snitch": "a Snitch core"}


def title(report: Report, npu: Npu | None) -> str:
    return PurePath(report.source).name if report.source else npu.top_module if npu else "Report"


def headline(report: Report, npu: Npu | None, run: Run | None, stress: bool) -> Markup:
    target = f"the NPU {npu.top_module} (id {npu.id:#010x})" if npu else _TARGETS[report.target]
    about = f"Compiled for {target}." if report.source else f"Hardware only: {target}."
    if report.source and not run:
        about += " It has not been run: npu-run adds the cycles to this page."
    tiles = [_run(run, stress) if run else None, _compile(report, npu)]
    notes: Content = map(note, run.notes) if run else None
    faults = (tag("p.fault", f"Mismatch: {each}") for each in (run.mismatches if run else ()))
    heading = tag("h1", tag("bdi", title(report, npu)))
    return tag("header", heading, note(about), faults, tag("dl.tiles", tiles), notes)


def _run(run: Run, stress: bool) -> Iterator[Markup]:
    how = "modelled, not from RTL" if run.modelled else "measured on RTL"
    how = {"soc": "on the RTL of the board's system", "board": "on the board"}.get(
        run.simulator, how
    )
    yield tile(f"{run.cycles:,}", f"cycles, {how}{', with random stalls' * stress}")
    if found := run.estimates:
        rate = f"{figure(found.inferences_per_second)} inferences a second"
        about = f"estimated at a period of {found.period_ns:g} ns: {rate}"
        yield tile(f"≈ {figure(found.microseconds)} µs", about, "estimate")
        if found.microjoules is not None:
            yield tile(
                f"≈ {figure(found.microjoules)} µJ", "estimated, without the core", "estimate"
            )
    if run.match:
        yield tile("Matches", f"the host, {run.agreement}", "good")
    else:
        yield tile("Differs", "from the host", "fault")
    if run.has_npu:
        yield tile(f"{run.jobs:,}", f"jobs; {in_units(run.dma_bytes)} by DMA")
    elif run.modelled and "fpu_operations" in run.counters:
        for key in ("instructions", "fpu_operations"):
            yield tile(f"{run.counters[key]:,}", key.replace("fpu_", "FPU "))


def _compile(report: Report, npu: Npu | None) -> Iterator[Markup]:
    if report.estimate and report.estimate.cycles is not None:
        about = "cycles, the compiler's estimate"
        about += ", if what the data steer runs once" * report.estimate.guessed
        yield tile(f"≈ {report.estimate.cycles:,}", about, "estimate")
    if report.ops and report.target != "cpu":
        moved = sum(op.unit != Unit.CORE for op in report.ops)
        yield tile(
            f"{moved} of {len(report.ops)}", f"operations {'on the NPU' if npu else 'that stream'}"
        )
    elif report.ops:
        yield tile(str(len(report.ops)), "operations, all on the core")
    if npu and npu.matrix:
        yield tile("x".join(map(str, npu.matrix.shape)), "matrix engine")
    if npu and npu.vector:
        yield tile(counted(npu.vector.lanes, "lane"), "vector engine")
    if npu:
        yield tile(in_units(npu.scratchpad.bytes), "scratchpad")
    if (board := report.board) and board.used:
        yield tile(f"{board.clock_mhz:.1f} MHz", f"on the {board.name}")
    if clock := report.timing:
        wires = "routed" if clock.routed else "no wires"
        yield tile(f"{clock.period_ns:.2f} ns", f"period ({clock.megahertz:,.0f} MHz), {wires}")
