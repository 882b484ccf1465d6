"""Adds the copies that keep a tensor's value, where MLIR's bufferization would leave them out."""

from torch_mlir import ir
from torch_mlir.dialects import bufferization

from npu_compile.dialects.base import behind, defining_op, walk
from npu_compile.fusion.graph import VIEWS
from npu_compile.lowering.memrefs import is_constant_global, may_be_written, memories_of

_BRANCHES = ("scf.if", "scf.index_switch", "affine.if")


def add_missing_copies(module: ir.Module) -> None:
    for op in walk(module, "tensor.insert_slice"):
        if _inserts_again(op):
            with op.location, ir.InsertionPoint(op):
                op.operands[1] = _copy_of(op.operands[1])
    for op in walk(module, "bufferization.to_tensor"):
        if "writable" not in op.attributes and _may_change(op.operands[0], module):
            _copy_at_once(op)
    stored = {op.attributes["global"] for op in walk(module, "ml_program.global_store")}
    for op in walk(module, "ml_program.global_load"):
        if op.attributes["global"] in stored and isinstance(op.result.type, ir.RankedTensorType):
            _copy_at_once(op)


def _copy_at_once(op: ir.Operation) -> None:
    """Upstream reads the memory behind a tensor when that is used, not when it is made."""
    with op.location, ir.InsertionPoint.after(op):
        copy = _copy_of(op.result)
    op.result.replace_all_uses_except(copy, copy.owner.operation)


def _copy_of(value: ir.Value) -> ir.Value:
    return bufferization.AllocTensorOp(value.type, [], copy=value).result


def _inserts_again(op: ir.Operation) -> bool:
    """
    Says whether a loop repeats the insertion, into a tensor that comes from outside the loop.

    Upstream would compute the slice in that tensor's own buffer, and the next step would see it.
    """
    whole = behind(op.operands[1], VIEWS)
    maker = defining_op(whole)
    if maker and maker.name == "tensor.empty":
        return False
    home = maker.block if maker else whole.owner
    if maker and maker.name == "arith.select":  # It may choose a tensor from anywhere.
        home = None
    while op.block != home and op.parent.name in _BRANCHES:
        op = op.parent
    return bool(op.block != home)


def _may_change(buffer: ir.Value, module: ir.Module) -> bool:
    return any(
        may_be_written(memory)
        if isinstance(memory, ir.Value)
        else not is_constant_global(memory, module)
        for memory in memories_of(buffer)
    )
