"""The meaning of each operation, written from MLIR's documentation and not from our tables."""

from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.native import compiled_alone
from npu_compile.reference.operations import (  # noqa: F401 (Importing them fills the table.)
    affine,
    constants,
    control,
    floats,
    integers,
    linalg,
    memrefs,
    softmax,
    tensors,
    vectors,
)
from npu_compile.reference.operations.table import MEANINGS


def meaning(interpreter: Interpreter, op: ir.Operation) -> Run | None:
    if op.name not in MEANINGS and linalg.is_nest(op):
        return linalg.Nest(interpreter, op)
    return MEANINGS.get(op.name, compiled_alone)(interpreter, op)
