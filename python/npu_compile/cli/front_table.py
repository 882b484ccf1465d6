"""What `npu-explore` says at the end."""

from npu_compile.cli.console import aligned
from npu_compile.explore.points import briefly
from npu_compile.explore.results import Results
from npu_compile.explore.table import WORDS, columns
from npu_compile.hardware.area.model import TRANSISTORS_PER_BIT
from npu_compile.report.names import printable
from npu_compile.support.errors import CompileError, counted

_PERIODS = {
    "model": "The period (ns), and so the time (us), is modelled; --timing measures it.",
    "timing": "The period (ns) is timed by OpenSTA in the open library, without wires.",
}


def front_table(results: Results) -> str:
    summed = f", summed over {len(results.sources)} sources" * (len(results.sources) > 1)
    lines = [
        *aligned(zip(*columns(results)), WORDS),
        "",
        f"Measured: cycles on RTL{summed}; logic (transistors) and depth (gates) by Yosys.",
        _PERIODS[results.period_from],
        f"Area is the logic, and {TRANSISTORS_PER_BIT} transistors for each bit of scratchpad.",
        *_on_the_estimates(results),
    ]
    if failed := results.having("failed"):
        lines.append(f"{counted(len(failed), 'design')} failed; points.csv has the reasons.")
    if front := results.having("front"):
        lines += ["", "To build a design on the front:"]
        lines += [f"{p.label}  {printable(' && '.join(p.commands))}" for p in front]
    return "\n".join(lines)


def _on_the_estimates(results: Results) -> list[str]:
    lines = []
    for figure, found in results.agreement.items():
        errors = dict.fromkeys(f"{e:+.0%}" for e in (found.least_error, found.greatest_error))
        order = f", and ordered {found.in_order} of {counted(found.pairs, 'pair')} rightly"
        lines.append(
            f"Estimates of {figure} were off by {' to '.join(errors)}{order * bool(found.pairs)}."
        )
    if not results.estimates_are_whole:
        lines.append("They count each loop that depends on data once.")
    return lines


def check_results(results: Results) -> None:
    """Raises if the exploration found a wrong answer, or no design at all."""
    for point in results.having("mismatch"):
        assert point.failure
        raise CompileError(
            f"the results of {point.name} differ from the host's: {point.failure.reason}",
            remedy=f"this is a bug in npu-compile; please report it, with {point.architecture}",
        )
    if results.having("front"):
        return
    over = [point.measured.area for point in results.having("over budget") if point.measured]
    for point in results.having("failed"):
        if point.estimated and point.failure and not over:
            raise point.failure.as_error(f"no design could be measured; for {point.name}, ")
    estimates = [point.estimated.area for point in results.points if point.estimated]
    raise CompileError(
        f"no design fits the budget of {briefly(results.budget or 0)} transistors: the smallest "
        + (f"measured has {min(over):,}" if over else f"is estimated at {briefly(min(estimates))}"),
        remedy="raise --budget, or free an axis that a flag or a key fixes",
    )
