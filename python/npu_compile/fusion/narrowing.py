"""Computes only that first part of a tensor which anything reads.

If attention sums over the first `%n` keys, it needs only `%n` of the scores, and so `%n` rows of
the cache. That need passes backwards from each operation to those that make its operands. It runs
after fusion, which sees only static shapes.
"""

from contextlib import suppress
from typing import NamedTuple

from torch_mlir import ir

from npu_compile.dialects.base import defining_op, walk
from npu_compile.nest.access import Access
from npu_compile.nest.digits import Digit
from npu_compile.nest.elements import RESHAPES
from npu_compile.nest.limits import as_first_part, limit_loop
from npu_compile.nest.read import UnreadableError, read_nest


class Need(NamedTuple):
    """Only the elements whose index along one axis is below `size` are read."""

    axis: Digit
    size: ir.Value
    block: ir.Block  # The slice is here. Elsewhere it may not run, and then `size` may be anything.


Use = tuple[ir.Operation, int]


def narrow(function: ir.Operation) -> None:
    for op, (loop, need) in needless_steps(function).items():
        limit_loop(op, loop, need.size)


def needless_steps(function: ir.Operation) -> dict[ir.Operation, tuple[int, Need]]:
    """The static generics that have a loop which may stop early."""
    needs: dict[Use, Need] = {}  # Any other use needs all of its operand.
    for op in walk(function, "tensor.extract_slice"):
        whole, sizes = as_first_part(op.result)
        if len(sizes) == 1:
            ((dim, size),) = sizes.items()
            axis = Digit(Access.row_major(whole.type.shape).strides[dim], whole.type.shape[dim])
            needs[op, 0] = Need(axis, size, op.block)
    found = {}
    for op in reversed(walk(function, "linalg.generic", *RESHAPES)) if needs else ():
        asked = {
            needs.get((u.owner.operation, u.operand_number)) for r in op.results for u in r.uses
        }
        need = asked.pop() if len(asked) == 1 else None
        if need is None or need.block != op.block or not _comes_before(need.size, op):
            continue
        if op.name in RESHAPES:
            needs[op, 0] = need
            continue
        with suppress(UnreadableError):
            if (loop := _loop_of(op, need, needs)) is not None:
                found[op] = loop, need
    return found


def _loop_of(op: ir.Operation, need: Need, needs: dict[Use, Need]) -> int | None:
    """Finds the loop that may stop early, and notes what that leaves needed of each operand."""
    nest, maps = read_nest(op), [each.value for each in op.opview.indexing_maps]
    (loop, *others) = {need.axis.loop_in(output.access, nest.bounds) for output in nest.outputs}
    if others or loop is None or len(nest.bounds) != maps[0].n_dims or walk(op, "tensor.extract"):
        return None
    if any(operand.access.strides[loop] < 0 for operand in nest.inputs):
        return None
    if not any(index == ir.AffineDimExpr.get(loop) for each in maps for index in each.results):
        return None
    for number, operand in enumerate(nest.inputs[: len(op.operands)]):
        if axis := Digit.of(operand.access, nest.bounds, loop):
            needs[op, number] = need._replace(axis=axis)
    return loop


def _comes_before(size: ir.Value, op: ir.Operation) -> bool:
    maker = defining_op(size)
    return maker is None or maker.block != op.block or bool(maker.is_before_in_block(op))
