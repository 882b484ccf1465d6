"""`linalg.softmax`, which has no body to say how it computes."""

from functools import reduce

import numpy as np
from torch_mlir import ir

from npu_compile.reference.buffers import Buffer, contents
from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.native import compiled_function
from npu_compile.reference.operations import floats
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import LOOSE, Data, Value, dtype_of, simplest


@means("linalg.softmax")
def _softmax(interpreter: Interpreter, op: ir.Operation) -> Run:
    """It is `exp(x - max(x)) / sum(exp(x - max(x)))`, and the sum is in order."""
    kind, axis = op.operands[0].type.element_type, op.attributes["dimension"].value
    dtype, exp = dtype_of(kind), compiled_function("math.exp", kind)
    add, subtract, divide, larger = (
        floats.arithmetic(f"arith.{name}", dtype) for name in ("addf", "subf", "divf", "maxnumf")
    )
    loose = LOOSE[str(kind)] * interpreter.fast_math

    def run(source: Value | Buffer, target: Value | Buffer) -> Value:
        value = contents(source)
        rows: Data = np.moveaxis(value.data, axis, 0)
        terms = exp(subtract(rows, reduce(larger, rows))) if rows.size else rows
        data = np.moveaxis(divide(terms, reduce(add, terms)), 0, axis) if rows.size else value.data
        doubts = np.broadcast_to(np.uint32(value.doubts), value.shape)
        result = Value(data, simplest(np.bitwise_or.reduce(doubts, axis, keepdims=True)) | loose)
        return interpreter.deliver(result, target)

    return run
