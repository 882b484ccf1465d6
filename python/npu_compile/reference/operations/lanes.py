"""Which scalar bodies can run for many iterations at once, as one NumPy operation a step."""

from collections.abc import Callable

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import walk
from npu_compile.reference.buffers import Buffer
from npu_compile.reference.interpreter import Interpreter
from npu_compile.reference.values import Data, Value, dtype_of, index

_ONLY_READ = ("tensor.extract", "tensor.dim", "memref.load", "memref.dim", "affine.load")
_WITH_LANES = ("scf.if", "scf.for", "scf.while", "affine.if", "affine.for")


def has_lanes(interpreter: Interpreter, op: ir.Operation, callers: tuple[str, ...] = ()) -> bool:
    """Whether the regions of `op` compute only scalars and write nothing."""
    for inner in walk(op)[1:]:
        if inner.name == "arith.constant":  # Even a table is the same in every lane.
            continue
        values = [*list(inner.operands)[inner.name in _ONLY_READ :], *inner.results]
        if any(isinstance(value.type, ir.ShapedType) for value in values) or len(inner.successors):
            return False
        if len(inner.regions) and inner.name not in _WITH_LANES:
            return False
        if inner.name in ("func.constant", "func.call_indirect"):
            return False
        if inner.name in ("func.call", "llvm.call"):
            name = inner.attributes["callee"].value
            callee = interpreter.symbols[name].operation
            if name in callers or not has_lanes(interpreter, callee, (*callers, name)):
                return False
    return True


def tabulated(interpreter: Interpreter, op: ir.Operation) -> Callable[[Data], Value]:
    """A function that runs a body of indices wherever a mask holds, and gathers what it yields."""
    body, dtype = interpreter.region(op.regions[0]), dtype_of(op.result.type)
    at_once = has_lanes(interpreter, op)

    def run(wanted: Data) -> Value:
        if at_once and wanted.any():
            with interpreter.only(wanted):
                value: Value = body(*map(index, np.indices(wanted.shape, sparse=True)))[0]
            return value.moved(lambda x: np.broadcast_to(x, wanted.shape))
        table = Buffer.holding(Value(np.zeros(wanted.shape, dtype)))
        for point in np.argwhere(wanted).tolist():
            table.write(table.places(point), *body(*map(index, point)))
        return table.frozen()

    return run
