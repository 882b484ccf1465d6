"""Vector reductions. They are compiled alone, since MLIR leaves their order open."""

from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.native import compiled_alone
from npu_compile.reference.operations.maps import plain_loops
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import Value, doubts_of, simplest, some

_NAMES = ("vector.reduction", "vector.multi_reduction", "vector.contract", "vector.outerproduct")


def _loops(op: ir.Operation) -> list[list[Any]]:
    """The loop along each axis of each operand that gives terms, and lastly of the result."""
    if op.name == "vector.contract":
        return [plain_loops(each.value) for each in op.attributes["indexing_maps"]]
    if op.name == "vector.outerproduct":
        right = [1] if isinstance(op.operands[1].type, ir.VectorType) else []
        return [[0], right, [0, *right]]
    every = list(range(op.operands[0].type.rank))
    reduced = list(op.attributes["reduction_dims"]) if "multi" in op.name else every
    return [every, [loop for loop in every if loop not in reduced]]


@means(*_NAMES)
def reduction(interpreter: Interpreter, op: ir.Operation) -> Run:
    """An element has the doubts of its own terms only. `op` may be a `vector.mask` around one."""
    compute, is_masked = compiled_alone(interpreter, op), op.name == "vector.mask"
    inner = op.regions[0].blocks[0].operations[0].operation if is_masked else op
    if inner.name not in _NAMES:
        return compute
    *sources, kept = _loops(inner)
    slots = [interpreter.slot(value) for value in inner.operands]

    def run(*operands: Value) -> Value:
        (result,), values = compute(*operands), [interpreter.frame[slot] for slot in slots]
        if not some(result.doubts):
            return Value(result.data)
        sizes = {n: size for axes, v in zip(sources, values) for n, size in zip(axes, v.shape)}
        point = np.indices([sizes[n] for n in sorted(sizes)], sparse=True)
        terms = np.zeros([sizes[n] for n in sorted(sizes)], np.uint32)
        for axes, value in zip(sources, values):
            doubts = np.broadcast_to(np.uint32(value.doubts), value.shape)
            terms |= doubts[tuple(point[n] for n in axes)]
        if is_masked:
            terms = terms * operands[0].data | np.uint32(operands[0].doubts)
        rows = np.moveaxis(terms, kept, range(len(kept))).reshape(*result.shape, -1)
        starts = doubts_of([*values[len(sources) :], *operands[1:] * is_masked])
        return Value(result.data, simplest(np.bitwise_or.reduce(rows, -1) | starts))

    return run
