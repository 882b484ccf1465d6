"""A run's time and energy, given a clock period."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from npu_compile.hardware.silicon import stored
from npu_compile.hardware.silicon.energy import Activity, BlockEnergy, EnergyModel
from npu_compile.hardware.silicon.measure import energy_in_open_library
from npu_compile.support import progress
from npu_compile.support.errors import CompileError

Origin = Literal["timing", "user", "board"]

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Estimates:
    period_ns: float
    period_from: Origin
    microseconds: float
    library: str | None = None  # The energy is that of this library's cells.
    energy: tuple[BlockEnergy, ...] = ()
    calls: int = 1  # The time and the energy are those of so many.

    @property
    def inferences_per_second(self) -> float:
        return self.calls * 1e6 / self.microseconds

    @property
    def microjoules(self) -> float | None:
        return sum(block.microjoules for block in self.energy) if self.energy else None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "inferences_per_second": self.inferences_per_second,
            "microjoules": self.microjoules,
            "energy": [asdict(block) | {"microjoules": block.microjoules} for block in self.energy],
        }


def summed(calls: Sequence[Estimates]) -> Estimates:
    blocks = (
        BlockEnergy(same[0].name, *map(sum, zip(*(astuple(block)[1:] for block in same))))
        for same in zip(*(call.energy for call in calls))
    )
    time = sum(call.microseconds for call in calls)
    return replace(calls[0], microseconds=time, energy=tuple(blocks), calls=len(calls))


@dataclass(frozen=True)
class Basis:
    """What is known before the run."""

    period_ns: float
    period_from: Origin
    model: EnergyModel | None

    def estimates(self, cycles: int, dma_bytes: int, activity: Activity | None) -> Estimates:
        time = self.period_ns, self.period_from, max(1, cycles) * self.period_ns / 1000
        if self.model and activity:
            with _optional_energy(), progress.step("estimating the energy"):
                blocks = self.model.estimate(activity, cycles, self.period_ns, dma_bytes)
                return Estimates(*time, self.model.library, tuple(blocks))
        return Estimates(*time)


def basis(folder: Path, period_ns: float | None, energy: bool) -> Basis | None:
    """There is none unless the folder was timed, or the user states a period."""
    if period_ns is not None and not 1e-3 <= period_ns <= 1e9:
        raise CompileError(
            f"the period cannot be {period_ns:g}", remedy="give nanoseconds, from 0.001 to 1e9"
        )
    timed = stored.load(folder)
    model = timed.energy if timed and energy else None
    if period_ns is None:
        return Basis(timed.period_ns, "timing", model) if timed else None
    if energy and not timed and (folder / "hw").exists():
        with _optional_energy():
            model = energy_in_open_library(folder / "hw")
    return Basis(period_ns, "user", model)


@contextmanager
def _optional_energy() -> Iterator[None]:
    """A run stands without its energy."""
    try:
        yield
    except CompileError as error:
        _LOG.warning(
            "the energy is not estimated: %s",
            "; ".join(filter(None, (error.message, error.remedy))),
        )
