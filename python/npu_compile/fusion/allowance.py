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
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import DIVISIONS, FUNCTIONS, scalar_of
from npu_compile.nest.write import with_index_tables
from npu_compile.pe.split import fits_some_pe
from npu_compile.support.units import Unit

Allowance = Counter[str]
LARGE = {"mul": "multiplier", "fma": "fma", "sqrt": "sqrt"}
LARGE |= dict.fromkeys(DIVISIONS, "divider") | {name: name for name in FUNCTIONS}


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
            found[f"{operation.type} " * scalar.floats + LARGE[scalar.mode]] += 1
    return found


def body_of(node: NestNode) -> Kernel:
    return with_index_tables(node.nest).kernel


def fused_within(
    graph: NestGraph, intents: Mapping[ir.Operation, Intent], allowance: Allowance
) -> NestGraph | None:
    """Fuses a copy of the graph. There is no answer if the allowance never stood in the way."""
    refused = []

    def accept(node: NestNode) -> bool:
        body = body_of(node)
        if not fits_some_pe(body):
            return False
        if intents[node.op].unit == Unit.MATRIX or _needs(body) <= allowance:
            return True
        refused.append(node)
        return False

    trial = copy(graph)
    trial.nodes = dict(graph.nodes)
    fuse_pairs(trial, intents, accept)
    return trial if refused else None
