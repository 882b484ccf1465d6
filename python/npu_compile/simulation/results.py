"""What a call gave: the host's answer, the simulator's, and how they compare."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from npu_compile.dialects.elements import Array
from npu_compile.reference.compare import Mismatch
from npu_compile.simulation.estimates import Estimates, summed
from npu_compile.simulation.platform import Span


@dataclass(frozen=True)
class Run:
    name: str
    has_npu: bool
    modelled: bool  # The cycles come from a model, of the NPU or of Snitch, and not from RTL.
    inputs: list[Array]
    outputs: list[Array]  # The results come first, then the memref arguments that are written.
    expected: list[Array]
    mismatches: tuple[Mismatch, ...]
    tolerances: tuple[float, ...]  # Each output's is the largest that any of its elements got.
    undefined: int  # So many elements were left out of the comparison.
    notes: tuple[str, ...]
    cycles: int
    counters: dict[str, int]
    spans: tuple[Span, ...]
    estimates: Estimates | None = None  # They need a clock period.
    entry: str | None = None  # Only a program with several entry points names it.
    simulator: str = "rtl"

    @property
    def cycles_from(self) -> Literal["rtl", "model", "board"]:
        return "model" if self.modelled else "board" if self.simulator == "board" else "rtl"

    @property
    def match(self) -> bool:
        return not self.mismatches

    @property
    def tolerance(self) -> float:
        return max(self.tolerances, default=0.0)

    @property
    def compared(self) -> int:
        return sum(output.size for output in self.outputs) - self.undefined

    @property
    def agreement(self) -> str:
        """How closely a run that matches agrees with the host, and in how many elements."""
        loose = sum(map(bool, self.tolerances))
        how = f"within {self.tolerance:.1e}, relative" if loose else "bit for bit"
        if 0 < loose < len(self.tolerances):
            how += f", in {loose} of {len(self.tolerances)} outputs, and bit for bit in the rest"
        if self.undefined:
            how += f"; only {self.compared:,} of {self.compared + self.undefined:,} elements"
            how += " were compared"
        return how

    @property
    def jobs(self) -> int:
        return self.counters["jobs"]

    @property
    def dma_bytes(self) -> int:
        return self.counters["dma_bytes"]


def total(runs: Sequence[Run]) -> Run:
    """The figures of all calls together. It has all of their arrays in a row, and no spans."""
    counters: Counter[str] = Counter()
    for run in runs:
        counters.update(run.counters)
    tolerances: dict[tuple[str | None, int], float] = {}
    for run in runs:
        for number, each in enumerate(run.tolerances):
            tolerances[run.entry, number] = max(each, tolerances.get((run.entry, number), 0))
    estimates = [run.estimates for run in runs if run.estimates]
    return replace(
        runs[-1],
        name=" and ".join(dict.fromkeys(run.name for run in runs)),
        inputs=[x for run in runs for x in run.inputs],
        outputs=[x for run in runs for x in run.outputs],
        expected=[x for run in runs for x in run.expected],
        mismatches=tuple(
            replace(each, output=f"in call {number}, {each.output}")
            for number, run in enumerate(runs)
            for each in run.mismatches
        ),
        tolerances=tuple(tolerances.values()),
        undefined=sum(run.undefined for run in runs),
        notes=tuple(
            dict.fromkeys(note for run in sorted(runs, key=_is_partial) for note in run.notes)
        ),
        cycles=sum(run.cycles for run in runs),
        counters=dict(counters),
        spans=(),
        estimates=summed(estimates) if estimates else None,
    )


def _is_partial(run: Run) -> bool:
    """The note on undefined elements must come last."""
    return run.undefined > 0
