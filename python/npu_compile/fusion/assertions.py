"""Lets the assertions in a body be read as a computation of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from torch_mlir import ir
from torch_mlir.dialects import arith


def assertions_in(generic: ir.Operation) -> list[ir.Operation]:
    operations = (op.operation for op in generic.regions[0].blocks[0].operations)
    return [op for op in operations if op.name == "cf.assert"]


@contextmanager
def yielding_its_conditions(generic: ir.Operation) -> Iterator[ir.Operation]:
    """Lends a copy that yields whether all assertions hold. It is not valid IR, so it is erased."""
    twin = generic.clone(ir.InsertionPoint(generic)).operation
    *_, end = twin.regions[0].blocks[0].operations
    with twin.location, ir.InsertionPoint(end):
        holds = reduce(arith.andi, [op.operands[0] for op in assertions_in(twin)])
    for number in range(len(end.operands)):
        end.operands[number] = holds
    for op in assertions_in(twin):
        op.erase()
    try:
        yield twin
    finally:
        twin.erase()
