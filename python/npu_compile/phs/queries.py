"""Small questions about a kernel."""

from dataclasses import dataclass

from npu_compile.errors import CompileError
from npu_compile.phs.cost import unit_levels
from npu_compile.phs.fabric import Slot, tasks_of
from npu_compile.phs.formats import FORMATS
from npu_compile.phs.kernel import Input, Kernel, Operation
from npu_compile.phs.lower import lower, simplified
from npu_compile.phs.operations import (
    PORT_BITS,
    FloatScalar,
    bit_width,
    fits_port,
    may_reassociate,
    scalar_of,
    spelling,
)
from npu_compile.phs.units import MODES


def describe(operation: Operation, kernel: Kernel) -> str:
    """As a message names it: "arith.divsi on i32", "arith.extsi from i8 to i32"."""
    given = kernel.nodes[operation.operands[-1]].type if operation.operands else operation.type
    if len(operation.operands) == 1 and given != operation.type:
        return f"{operation.name} from {given} to {operation.type}"
    subject = given if operation.name.startswith("arith.cmp") else operation.type
    return f"{spelling(operation)} on {subject}"


def has_units(kernel: Kernel) -> bool:
    """Whether a PE could be built for the kernel."""
    return _obstacle(kernel) is None


def require_units(kernel: Kernel) -> None:
    if obstacle := _obstacle(kernel):
        raise obstacle


def _obstacle(kernel: Kernel) -> CompileError | None:
    live = [kernel.nodes[number] for number in sorted(kernel.cone(kernel.results))]
    for node in live:
        if isinstance(node, Operation) and scalar_of(node, kernel) is None:
            return CompileError(
                f"a PE has no unit for {describe(node, kernel)}",
                node.location,
                "leave this operation to the core",
            )
    ports = [node for node in live if isinstance(node, Input)]
    for node in (*ports, *(kernel.nodes[result] for result in kernel.results)):
        if not fits_port(node.type):
            return CompileError(
                f"a PE's ports carry scalars of at most {PORT_BITS} bits, not {node.type}",
                node.location if isinstance(node, Operation) else None,
            )
    return None


def reduction_identity(kernel: Kernel) -> int | None:
    """The identity's bits, if this body of (accumulator, element) may be reordered freely."""
    if len(kernel.results) != 1 or len(kernel.inputs) != 2 or not has_units(kernel):
        return None
    last = kernel.nodes[kernel.results[0]]
    if not isinstance(last, Operation):
        return None
    scalar, operands = simplified(last, kernel)
    if sorted(operands) != [0, 1]:
        return None
    if isinstance(scalar, FloatScalar) and scalar.neutral:
        free = scalar.associative or may_reassociate(last)
        return scalar.neutral(FORMATS[last.type]) if free else None
    return scalar.identity(bit_width(last.type)) if scalar.identity else None


@dataclass(frozen=True)
class Estimate:
    area: int  # transistors
    delay: int  # gate levels


def estimate(kernel: Kernel) -> Estimate:
    """For a PE that does this kernel alone."""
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
