"""Small questions about a kernel."""

from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Input, Kernel, Operation
from npu_compile.kernel.operations import (
    LOOKUP,
    OPERATIONS,
    ORDERS,
    PORT_BITS,
    FloatScalar,
    Scalar,
    bit_width,
    fits_port,
    scalar_of,
    spelling,
)
from npu_compile.support.errors import CompileError


def describe(operation: Operation, kernel: Kernel) -> str:
    """Names an operation for a message: "arith.divsi on i32", "arith.extsi from i8 to i32"."""
    given = kernel.nodes[operation.operands[-1]].type if operation.operands else operation.type
    if operation.name == LOOKUP:
        return f"a look-up among {1 << bit_width(given)} constants of {operation.type}"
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
    lookups = [node for node in live if isinstance(node, Operation) and node.name == LOOKUP]
    if len({node.attributes for node in lookups}) > 1:
        return CompileError("a PE holds one table at a time", lookups[-1].location)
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
        free = scalar.associative or "reassoc" in last.fastmath
        return scalar.neutral(FORMATS[last.type]) if free else None
    return scalar.identity(bit_width(last.type)) if scalar.identity else None


def simplified(operation: Operation, kernel: Kernel) -> tuple[Scalar, tuple[int, ...]]:
    """Sees a minimum or maximum in a choice between the two sides of a comparison."""
    if operation.name == "arith.select":
        test, choices = kernel.nodes[operation.operands[0]], operation.operands[1:]
        if isinstance(test, Operation) and test.operands in (choices, choices[::-1]):
            compare = OPERATIONS[spelling(test)]
            if compare.mode in ORDERS:
                least = (compare.mode in ("lt", "le")) == (test.operands == choices)
                name = f"arith.{'min' if least else 'max'}{'s' if compare.signed else 'u'}i"
                return OPERATIONS[name], choices
    return OPERATIONS[spelling(operation)], operation.operands
