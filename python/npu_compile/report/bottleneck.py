"""What limited a run, in words."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from npu_compile.report.layers import BUS, Layer
from npu_compile.report.names import shortened
from npu_compile.simulation import Run
from npu_compile.simulation.stops import QUEUE_NAMES
from npu_compile.target.registers import ACTIVITIES, Queue

WORTH_NAMING = 0.1  # A limit is explained if it takes this share of the run's cycles.
SATURATED = 2 / 3  # A unit that is busy for this share sets the pace.


class Cause(NamedTuple):
    label: str
    limit: str  # The cause counts against this part of the NPU.
    meaning: str


# The first two causes are an engine's useful work. The others are a layer's losses.
CAUSES = {
    "matrix": Cause("matrix work", "the matrix engine", "it worked at its peak"),
    "vector": Cause("vector work", "the vector engine", "it worked at its peak"),
    "the vector engine": Cause(
        "waiting for vector", "the vector engine", "the matrix engine waited for it"
    ),
    "idle PEs": Cause("idle PEs", "idle PEs", "an engine ran, but not every PE had work"),
    "stalls": Cause("stalls", "stalls", "an engine had a job but did not advance"),
    BUS: Cause("a full bus", "main memory", "the bus to it was full"),
    "DMA in": Cause("DMA in", "main memory", "only a transfer from it ran"),
    "DMA out": Cause("DMA out", "main memory", "only a transfer to it ran"),
    "the core": Cause("the core", "the core", "it computed or queued jobs while the NPU was idle"),
}
_BACKGROUND = {
    Queue.DMA_IN: "main memory",
    Queue.DMA_OUT: "main memory",
    Queue.VECTOR: "the vector engine",
}
_REMEDIES = {
    "the matrix engine": "a larger --matrix",
    "the vector engine": "more --lanes",
    "idle PEs": "a --matrix or --lanes that divides the layer's shape",
    "stalls": "more scratchpad.banks, or another layout or larger tiles by --schedule",
    "main memory": "more memory.bus_bits, dma.port_bits or scratchpad.kib, or less memory.latency",
    "the core": "moving its operations to the NPU with --strict or --ops, or larger jobs",
}


def spending(layers: Sequence[Layer]) -> dict[str, int]:
    """The layers' cycles, by cause."""
    spent: Counter[str] = Counter()
    for layer in layers:
        spent.update(layer.losses)
        spent[layer.units[0]] += layer.cycles - sum(layer.losses.values())
    return {cause: spent[cause] for cause in CAUSES if spent[cause] > 0}


def activity(run: Run, queue: Queue) -> dict[str, int]:
    """The cycles in which the queue had a job, by what its unit did."""
    return {state: run.counters[f"{queue.name.lower()}_{state}"] for state in ACTIVITIES}


def bottleneck(run: Run, layers: Sequence[Layer]) -> list[str]:
    """A verdict, and then a paragraph for each limit that takes a large share of the cycles."""
    if not run.spans:
        return ["The core does all the work.", "The NPU got no job. Each operation says why below."]
    if not layers:
        queue = max(Queue, key=lambda queue: activity(run, queue)["busy"])
        return [
            f"The busiest unit is {_named(queue)}.",
            f"It moved data in {activity(run, queue)['busy'] / run.cycles:.0%} of the cycles."
            " The program's data decide which jobs run, so cycles cannot be given to layers.",
        ]
    (first, most), *others = _by_limit(layers).most_common(3)
    large = [first, *(limit for limit, cycles in others if cycles >= WORTH_NAMING * run.cycles)]
    busy, queue = _busiest_in_the_background(run)
    if busy < max(most, SATURATED * run.cycles) or _BACKGROUND[queue] == first:
        return [f"The bottleneck is {first}.", *(_explained(each, run, layers) for each in large)]
    limit = _BACKGROUND[queue]
    return [
        f"The bottleneck is {limit}.",
        f"In {busy / run.cycles:.0%} of the cycles {_named(queue)} moved data, beside the other"
        " units. Speeding those up saves at most"
        f" {1 - busy / run.cycles:.0%}. What may help: {_REMEDIES[limit]}.",
        *(_explained(each, run, layers) for each in large if each != limit),
    ]


def _busiest_in_the_background(run: Run) -> tuple[int, Queue]:
    """Finds the busiest of the queues whose cycles count for an engine that ran beside them."""
    hidden = [u for u in _BACKGROUND if u != Queue.VECTOR or activity(run, Queue.MATRIX)["busy"]]
    return max((activity(run, queue)["busy"], queue) for queue in hidden)


def _named(queue: Queue) -> str:
    return f"{'the ' * (queue >= Queue.VECTOR)}{QUEUE_NAMES[queue]}"


def _by_limit(layers: Sequence[Layer]) -> Counter[str]:
    limits: Counter[str] = Counter()
    for cause, cycles in spending(layers).items():
        limits[CAUSES[cause].limit] += cycles
    return limits


def _explained(limit: str, run: Run, layers: Sequence[Layer]) -> str:
    own = {CAUSES[c].meaning: n for c, n in spending(layers).items() if CAUSES[c].limit == limit}
    parts = ", and ".join(f"in {cycles:,} {meaning}" for meaning, cycles in own.items())
    worst = max(layers, key=lambda layer: _by_limit([layer])[limit])
    where = (
        f" The largest part, {_by_limit([worst])[limit]:,}, is in '{shortened(worst.name, 60)}'."
    )
    return (
        f"{sum(own.values()) / run.cycles:.0%} of the cycles go to {limit}: {parts}."
        f"{where * (len(layers) > 1)} What may help: {_REMEDIES[limit]}."
    )
