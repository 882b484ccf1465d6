"""Fuses within an allowance: so many of each kind of large unit, and so many streams."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy
from functools import lru_cache

from torch_mlir import ir

from npu_compile.fusion.fuse import fuse_pairs
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.intents import Intent
from npu_compile.kernel.float_forms import cheapest_form
from npu_compile.kernel.kernel import Constant, Kernel, Operation
from npu_compile.kernel.operations import DIVISIONS, FUNCTIONS, bit_width, scalar_of
from npu_compile.nest.write import with_index_tables
from npu_compile.pe.split import Split, fits_some_pe, split_kernel
from npu_compile.support.units import Unit

Allowance = Counter[str]
LARGE = {"mul": "multiplier", "fma": "fma", "sqrt": "sqrt", "lookup": "table"}
LARGE |= dict.fromkeys(DIVISIONS, "divider") | {name: name for name in FUNCTIONS}
CUT_STREAMS, CUT_BITS = 3, 32  # A part of any body may have so many streams, of such elements.


def needs(kernels: Iterable[Kernel]) -> Allowance:
    """The least allowance that covers each of the kernels.

    It counts operations and not units, so that a body and the PE that was made for it agree,
    whatever its constants are.
    """
    most: Allowance = Counter()
    for kernel in kernels:
        most |= _needs(kernel)
    return most


@lru_cache(maxsize=1 << 10)
def _needs(kernel: Kernel) -> Allowance:
    kernel = cheapest_form(kernel)
    live = kernel.cone(kernel.results)
    found = Counter(stream=sum(n in live and not i.uniform for n, i in enumerate(kernel.inputs)))
    for operation in kernel.operations:
        if (scalar := scalar_of(operation, kernel)) and scalar.mode in LARGE:
            size = "byte " * (scalar.mode == "mul" and _scales_a_byte(operation, kernel))
            found[f"{operation.type} " * scalar.floats + size + LARGE[scalar.mode]] += 1
    return found


def _scales_a_byte(product: Operation, kernel: Kernel) -> bool:
    """A signed byte times a constant takes a fraction of the area of a rescale's product."""
    byte, factor = (kernel.nodes[n] for n in product.operands)
    if not (isinstance(byte, Operation) and isinstance(factor, Constant)):
        return False
    return byte.name == "arith.extsi" and kernel.nodes[byte.operands[0]].type == "i8"


def one_of_each(allowance: Allowance) -> Allowance:
    """It keeps the streams."""
    return Counter({kind: n if kind == "stream" else 1 for kind, n in allowance.items()})


@lru_cache(maxsize=1 << 8)
def cut_at_large_units(kernel: Kernel) -> Split | None:
    """Cuts one body into jobs with one of each large unit, if it has more and that can be done.

    The jobs get hardly more or wider streamers than the body, so a product stays with its shift.
    """

    def widest(body: Kernel) -> int:
        streams = (each for each in body.inputs if not each.uniform)
        return max(bit_width(n.type) for n in (*streams, *(body.nodes[r] for r in body.results)))

    def accept(part: Kernel) -> bool:
        few = _needs(part) <= allowance and len(part.results) <= len(kernel.results)
        return few and widest(part) <= bits

    allowance = one_of_each(_needs(kernel)) | Counter(stream=CUT_STREAMS)
    if _needs(kernel) <= allowance:
        return None
    bits = max(widest(kernel), CUT_BITS)
    split = split_kernel(None, kernel, accept)
    return None if any(piece.on_core for piece in split.pieces) else split


def body_of(node: NestNode) -> Kernel:
    return with_index_tables(node.nest).kernel


def is_within(node: NestNode, intents: Mapping[ir.Operation, Intent], allowance: Allowance) -> bool:
    body, on_array = body_of(node), intents[node.op].unit == Unit.MATRIX
    return fits_some_pe(body) and (on_array or _needs(body) <= allowance)


def fused_within(
    graph: NestGraph, intents: Mapping[ir.Operation, Intent], allowance: Allowance
) -> NestGraph | None:
    """Fuses a copy of the graph. There is no answer if the allowance never stood in the way."""
    refused = []

    def accept(node: NestNode) -> bool:
        if is_within(node, intents, allowance):
            return True
        if fits_some_pe(body_of(node)):
            refused.append(node)
        return False

    trial = copy(graph)
    trial.nodes = dict(graph.nodes)
    fuse_pairs(trial, intents, accept)
    return trial if refused else None
