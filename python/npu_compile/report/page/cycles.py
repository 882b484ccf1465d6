"""Where a run's cycles went: in words, by layer and by unit."""

from collections.abc import Sequence

from npu_compile.report.bottleneck import CAUSES, activity, bottleneck, spending
from npu_compile.report.layers import Layer
from npu_compile.report.model import Prediction
from npu_compile.report.page.markup import Content, tag
from npu_compile.report.page.parts import Section, badge, bar, legend, name, note, share, table
from npu_compile.simulation import Run
from npu_compile.simulation.stops import QUEUE_NAMES
from npu_compile.target.registers import ACTIVITIES, Queue

_COLOURS = (
    "matrix", "vector", "vector faint", "violet faint", "violet", "dma faint", "dma", "rose", "core"
)  # fmt: skip
_STYLES = {cause.label: style for cause, style in zip(CAUSES.values(), _COLOURS, strict=True)}
_STATES = dict(zip(ACTIVITIES, ("matrix", "core faint", "violet", "rose", "dma"), strict=True))


def verdict(run: Run, layers: Sequence[Layer]) -> Section:
    first, *others = bottleneck(run, layers)
    content: list[Content] = [tag("p.verdict", first), (tag("p", text) for text in others)]
    if spent := _spent(layers):
        shares = ((f"{cause} {share(n, run.cycles)}", _STYLES[cause]) for cause, n in spent.items())
        content += [tag("div.large", bar(spent, run.cycles, _STYLES, "cycles")), legend(shares)]
    return Section("bottleneck", "Bottleneck", content)


def by_layer(layers: Sequence[Layer]) -> Section:
    longest = max(layer.cycles for layer in layers)

    def row(layer: Layer) -> list[Content]:
        return [
            name(layer.name),
            tag("span.badges", map(badge, layer.units)),
            f"{layer.cycles:,}",
            bar(_spent([layer]), longest, _STYLES, "cycles"),
            "" if layer.share_of_peak is None else share(layer.share_of_peak),
            f"{layer.dma_bytes:,}",
            layer.held_back_by,
        ]

    columns = ["Layer", "Unit", ">Cycles", "Spent on", ">Of peak", ">DMA bytes", "Held back by"]
    about = note("Cycles are measured, and add up to the run's. DMA bytes are as planned.")
    causes = legend((cause, _STYLES[cause]) for cause in _spent(layers))
    return Section("layers", "Layers", [about, causes, table("Layers", columns, map(row, layers))])


def estimate_by_layer(expected: Prediction) -> Section:
    longest = max(1, *(layer.cycles for layer in expected.layers))
    styles = {"NPU": "matrix", "core": "core"}
    rows: list[list[Content]] = []
    for layer in expected.layers:
        spent = {"NPU": layer.cycles - layer.core_cycles, "core": layer.core_cycles}
        units = tag("span.badges", map(badge, layer.units))
        drawn = bar(spent, longest, styles, "cycles")
        rows.append([name(layer.name), units, f"≈ {layer.cycles:,}", drawn])
    about = "The compiler's estimate of how much longer each layer makes the run."
    about += " Each loop and branch that the data steer counts once." * expected.guessed
    listed = table("Estimate", ["Layer", "Unit", ">Cycles", "Spent on"], rows)
    return Section("estimate", "Estimate", [note(about), legend(styles.items()), listed])


def by_unit(run: Run) -> Section:
    rows: list[list[Content]] = []
    for queue in Queue:
        counts = activity(run, queue)
        if any(counts.values()):
            spent = tag("div.of-all", bar(counts, run.cycles, _STATES, "cycles"))
            rows.append([QUEUE_NAMES[queue], spent, *(f"{n:,}" for n in counts.values())])
    columns = ["Unit", "Share of the run", *(f">{state.title()}" for state in ACTIVITIES)]
    about = note("The cycles in which each unit had a job, from the NPU's counters.")
    states = legend((f"{state}: {ACTIVITIES[state]}", style) for state, style in _STATES.items())
    return Section("units", "Units", [about, states, table("Units", columns, rows)])


def _spent(layers: Sequence[Layer]) -> dict[str, int]:
    return {CAUSES[cause].label: cycles for cause, cycles in spending(layers).items()}
