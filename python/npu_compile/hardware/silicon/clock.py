"""The `timing` of `report.json`: the shortest clock period, and the path that sets it."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from npu_compile.hardware.area.blocks import block_of
from npu_compile.hardware.area.model import Block
from npu_compile.hardware.silicon.chip import Chip
from npu_compile.toolchain import flat

# Inputs and the SRAM's data arrive after so many delays of an inverter that drives four.
INPUT_DELAY = 9


class Step(BaseModel):
    ns: float
    gates: int  # So many lie between the step before and this one.
    block: str
    signal: str


class Clock(BaseModel):
    period_ns: float
    library: str
    input_delay_ns: float
    setup_ns: float
    path: list[Step]  # It starts and ends at a register or a port.
    routed: bool = False  # It is that of a routed FPGA, whose part is the `library`.
    mapped_once: list[str] = []  # The inner stages of these modules' copies have the same cells.

    @property
    def megahertz(self) -> float:
        return 1000 / self.period_ns


def time(chip: Chip) -> tuple[Clock, list[Block]]:
    input_delay = round(INPUT_DELAY * chip.liberty.library.fan_out_of_four[0], 4)
    paths = flat.time(chip.netlists, chip.liberty, input_delay)
    period, path = max(paths.ends.values()), _steps(chip, paths.longest)
    clock = Clock(
        period_ns=round(period, 3),
        library=chip.liberty.name,
        input_delay_ns=round(input_delay, 3),
        setup_ns=round(period - paths.longest[-1][1], 3),
        path=path,
        mapped_once=[each.module for each in chip.design.repeated],
    )
    return clock, chip.areas(paths.ends)


def _steps(chip: Chip, places: Sequence[tuple[str, float]]) -> list[Step]:
    first = next(n for n, (place, _) in enumerate(places) if place in chip.mapped.sources)
    start, *gates, end = places[first:]

    def terminal(place: str, ns: float, gates: int) -> Step:
        signal, (block, _) = chip.signal_at(place)
        for box, owner in ((flat.MEMORY, "an SRAM's "), (flat.GATE, "a clock gate's ")):
            signal = re.sub(rf"^{box}\d+_", owner, signal)
        return Step(ns=round(ns, 3), gates=gates, block=block, signal=signal)

    steps, since = [terminal(*start, 0)], 0
    for place, ns in gates:
        since, bit = since + 1, chip.signal_through(place)
        if bit and str(bit) != steps[-1].signal:
            block, _ = block_of(bit.variable)
            steps.append(Step(ns=round(ns, 3), gates=since, block=block, signal=str(bit)))
            since = 0
    return [*steps, terminal(*end, since)]
