"""Builds the operation that stands for one job of the DMA."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, memref

from npu_compile.dialects import marks
from npu_compile.nest.access import Access, Level
from npu_compile.nest.write import build_generic
from npu_compile.npu.plan.emit_views import Step, view
from npu_compile.npu.plan.job_cost import GatheredRun, ShuffledRun
from npu_compile.npu.plan.tasks import Picks

Start = tuple[ir.Value, Step]  # An end of a transfer starts at an element of a memref.


def build_transfer(
    ends: Sequence[Start], levels: Sequence[Level], picks: Picks | None, filler: ir.Value | None
) -> ir.Operation:
    """The target is the first of the ends, and a fill has no other."""
    run = levels[0]
    if picks and isinstance(run, GatheredRun):
        return _build_gather(ends, run, picks)
    dimensions = [*(run.parts if isinstance(run, ShuffledRun) else [run]), *levels[1:]][::-1]
    target, *sources = (
        view(*end, [n.bound for n in dimensions], [n.strides[side] for n in dimensions])
        for side, end in enumerate(ends)
    )
    if filler is not None:
        op = linalg.FillOp([], [filler], [target]).operation
        linalg.fill_builtin_region(op)
        return op
    op = memref.CopyOp(sources[0], target).operation
    if isinstance(run, ShuffledRun):
        marks.put(op, marks.SHUFFLED, len(run.parts))
    return op


def _build_gather(ends: Sequence[Start], run: GatheredRun, picks: Picks) -> ir.Operation:
    """Builds `target[i, j] = table[indices[i], j]`. The ends come in that order."""
    target = view(*ends[0], [run.rows.bound, run.bound], [run.rows.strides[0], 1])
    table = view(*ends[1], [picks.rows, run.bound], [picks.stride, 1])
    indices = view(*ends[2], [run.rows.bound], [1])

    def body(arguments: list[ir.Value]) -> list[ir.Value]:
        row, index = arguments[0], ir.IndexType.get()
        row = row if row.type == index else arith.index_cast(index, row)
        return [memref.load(table, [row, linalg.IndexOp(1).result])]

    loops = [Access.index(loop, 2) for loop in range(2)]
    return build_generic([(indices, loops[:1])], [(target, loops)], [False, False], body)
