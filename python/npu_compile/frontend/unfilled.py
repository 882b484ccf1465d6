"""Warns of a sum that starts from memory which nothing has written."""

import logging

from torch_mlir import ir

from npu_compile.dialects.base import ancestors, behind, defining_op, source_location, users, walk

_LOG = logging.getLogger(__name__)
_VIEWS = [
    *(f"tensor.{name}" for name in ("cast", "collapse_shape", "expand_shape", "extract_slice")),
    *(f"memref.{name}" for name in ("cast", "collapse_shape", "expand_shape", "subview")),
    "tensor.reshape",
]


def warn_of_unfilled_sums(module: ir.Module) -> None:
    """Some compilers happen to zero a new tensor, so programs written for them omit the fill."""
    for op in walk(module):
        for start in _accumulated(op):
            if maker := _unwritten(start, op):
                _LOG.warning(
                    "%s: '%s' accumulates into a '%s', whose values are undefined, so its result"
                    " is too; give it a first value with linalg.fill, such as 0 for a sum",
                    *(source_location(op.location), op.name, maker),
                )


def _accumulated(op: ir.Operation) -> list[ir.Value]:
    """The outputs of a linalg operation whose first values its body computes with."""
    if not op.name.startswith("linalg.") or not len(op.regions):
        return []
    body = op.regions[0].blocks[0]
    count = len(body.operations[-1].operands)
    pairs = zip(list(op.operands)[-count:], list(body.arguments)[-count:])
    passing = ("linalg.yield", "arith.select")
    return [out for out, old in pairs if any(user.name not in passing for user in users(old))]


def _unwritten(value: ir.Value, reader: ir.Operation) -> str | None:
    """The name of the operation that made `value`, if `reader` surely finds it unwritten."""
    value = behind(value, _VIEWS)
    maker = defining_op(value)
    if maker is None:
        loop = value.owner.owner.operation
        if loop.name != "scf.for":
            return None
        return _unwritten(loop.operands[value.arg_number + 2], loop)
    if maker.name in ("memref.alloc", "memref.alloca"):
        steps = [op.operation for op in maker.block.operations]
        used = {op for user in users(value, _VIEWS) for op in (user, *ancestors(user))}
        return maker.name if next(op for op in steps if op in used) == reader else None
    is_new = maker.name == "bufferization.alloc_tensor" and not len(maker.operands)
    return maker.name if is_new or maker.name == "tensor.empty" else None
