"""The area and delay of a PE that does one kernel alone."""

from dataclasses import dataclass

from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.queries import require_units
from npu_compile.pe.cost import unit_levels
from npu_compile.pe.lower import lower
from npu_compile.pe.merge.draft import Slot, tasks_of
from npu_compile.pe.units import MODES


@dataclass(frozen=True)
class Estimate:
    area: int  # transistors
    delay: int  # gate levels


def estimate(kernel: Kernel) -> Estimate:
    require_units(kernel)
    area = 0
    arrival: dict[int, int] = {}
    for number, task in tasks_of(lower(kernel)).items():
        arrival[number] = max((arrival[source] for source in task.sources), default=0)
        if task.kind in MODES:
            widths = tuple(load.length for load in task.loads[0])
            area += Slot(task.kind, len(widths)).own_cost_with(task, 0)
            arrival[number] += unit_levels(task.kind, task.used.bit_length(), widths)
    return Estimate(area, max(arrival.values(), default=0))
