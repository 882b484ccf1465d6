"""Lets one tile of a table of indices serve all tiles, by adding each tile's start to it."""

from collections import Counter
from dataclasses import replace

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import defining_op
from npu_compile.kernel.bodies import constant_of
from npu_compile.kernel.kernel import Constant
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import gather
from npu_compile.npu.plan.tasks import Buffer, Source, TileStart


def with_one_tile_of_indices(nest: Nest[Source]) -> Nest[Source]:
    """Finds `table + 0` in the body, where the table's values are linear in the loops."""
    kernel = nest.kernel
    uses = Counter([*kernel.results, *(n for node in kernel.operations for n in node.operands)])
    alone = {n for n in range(len(nest.inputs)) if uses[n] == 1 and n not in nest.accumulators}
    for node in kernel.operations:
        if node.name != "arith.addi" or not alone.issuperset(node.operands):
            continue
        for stream, scalar in (node.operands, node.operands[::-1]):
            table, access = nest.inputs[stream].source, nest.inputs[stream].access
            if not isinstance(table, Buffer) or not _is_zero(nest.inputs[scalar].source):
                continue
            if steps := _linear(table, access, nest.bounds):
                nest = nest.with_input(stream, Operand(replace(table, repeats=True), access))
                nest = nest.with_input(scalar, Operand(TileStart(), steps))
    return nest


def _is_zero(source: Source) -> bool:
    return isinstance(source, ir.Value) and constant_of(defining_op(source)) == Constant("i32", 0)


def _linear(table: Buffer, access: Access, bounds: tuple[int, ...]) -> Access | None:
    """Finds what each loop's step adds to the table's value, if that is the same everywhere."""
    if table.data is None:
        return None
    values, strides = gather(table.data, access, bounds).astype(np.int32), []
    for loop in range(len(bounds)):
        steps = np.diff(values, axis=loop)
        strides.append(int(steps.flat[0]) if steps.size else 0)
        if (steps != strides[-1]).any():
            return None
    return Access(0, tuple(strides))
