"""`linalg.pack` and `linalg.unpack`."""

from collections.abc import Sequence

import numpy as np
from torch_mlir import ir

from npu_compile.reference.buffers import Buffer, contents
from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.operations.constants import unwritten
from npu_compile.reference.operations.table import means
from npu_compile.reference.operations.tensors import with_part
from npu_compile.reference.values import Data, Value


@means("linalg.pack", "linalg.unpack")
def _pack(interpreter: Interpreter, op: ir.Operation) -> Run:
    """Element `i` of a tiled axis lies in tile `i // size`, at `i % size`."""
    tiled = list(op.attributes["inner_dims_pos"])
    order = list(op.attributes["outer_dims_perm"]) if "outer_dims_perm" in op.attributes else []
    is_padded = op.name == "linalg.pack" and op.opview.padding_value is not None
    junk = unwritten(interpreter, op, op.operands[1].type)

    def packed_indices(plain: Sequence[int], packed: Sequence[int]) -> tuple[Data, ...]:
        outer, inner = list(np.indices(plain, sparse=True)), []
        for axis, size in zip(tiled, packed[len(plain) :], strict=True):
            inner.append(outer[axis] % size)
            outer[axis] = outer[axis] // size
        return *([outer[axis] for axis in order] or outer), *inner

    def run(source: Value | Buffer, target: Value | Buffer, *rest: Value) -> Value:
        value = contents(source)
        if op.name == "linalg.unpack":
            result = value.moved(lambda x: x[packed_indices(target.shape, source.shape)])
        else:
            border = rest[0] if is_padded else junk(())
            whole = border.moved(lambda x: np.broadcast_to(x, target.shape))
            result = with_part(whole, packed_indices(source.shape, target.shape), value)
        return interpreter.deliver(result, target)

    return run
