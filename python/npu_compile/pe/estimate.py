"""The area and delay of a PE that does one kernel alone."""

from dataclasses import dataclass

from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.queries import require_units
from npu_compile.pe.cost import unit_levels
from npu_compile.pe.lower import lower
from npu_compile.pe.merge.draft import Slot, demands_of
from npu_compile.pe.units import MODES


@dataclass(frozen=True)
class KernelCost:
    area: int  # transistors
    delay: int  # gate levels


def estimate(kernel: Kernel) -> KernelCost:
    require_units(kernel)
    area = 0
    arrival: dict[int, int] = {}
    for number, demand in demands_of(lower(kernel)).items():
        arrival[number] = max((arrival[source] for source in demand.sources), default=0)
        if demand.kind in MODES:
            widths = tuple(load.length for load in demand.loads[0])
            area += Slot.empty(demand).own_cost_with(demand, 0)
            arrival[number] += unit_levels(demand.kind, demand.used.bit_length(), widths)
    return KernelCost(area, max(arrival.values(), default=0))
