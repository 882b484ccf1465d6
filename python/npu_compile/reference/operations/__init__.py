"""The meaning of each operation, written from MLIR's documentation and not from our tables."""

from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.native import compiled_alone, without_meaning
from npu_compile.reference.operations import (  # noqa: F401 (Importing them fills the table.)
    affine,
    constants,
    control,
    floats,
    integers,
    linalg,
    memrefs,
    packing,
    parallel,
    softmax,
    tensors,
    vector_memory,
    vector_reductions,
    vectors,
    views,
)
from npu_compile.reference.operations.table import MEANINGS

_ON_BUFFERS_OF_VECTORS = {
    *(f"memref.{name}" for name in ("alloc", "alloca", "dealloc", "load", "store", "copy", "dim")),
    *("memref.cast", "vector.type_cast", "func.call"),
}


def _holds_vectors(kind: ir.Type) -> bool:
    return isinstance(kind, ir.ShapedType) and isinstance(kind.element_type, ir.VectorType)


def meaning(interpreter: Interpreter, op: ir.Operation) -> Run | None:
    values = (*op.operands, *op.results)
    if op.name not in _ON_BUFFERS_OF_VECTORS and any(_holds_vectors(v.type) for v in values):
        raise without_meaning(op)
    if op.name not in MEANINGS and linalg.is_nest(op):
        return linalg.LoopRunner(interpreter, op)
    return MEANINGS.get(op.name, compiled_alone)(interpreter, op)
