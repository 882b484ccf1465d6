"""Keeps MLIR's passes from the rewrites that change a valid program's answer."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch_mlir import ir

from npu_compile.dialects.base import walk

_WRONG_PATTERNS = (
    "FoldFillWithCopy",  # It forgets that a copy may convert.
    "FoldInsertPadIntoFill",  # It forgets that an insertion may have strides.
    "TruncFSIToFPToSIToFP",  # These two round once where the source rounds twice.
    "TruncFUIToFPToUIToFP",
)
_DISABLED = ",".join(f"{{anonymous}}::{name}" for name in _WRONG_PATTERNS)
_CANONICALIZE = f"canonicalize{{disable-patterns={_DISABLED}}}"

# These passes take a destination for dead if the body does not read it.
_DROP_DESTINATIONS = ("canonicalize", "linalg-fuse-elementwise-ops", "one-shot-bufferize")
_READ = "npu.read"


@contextmanager
def shielded(module: ir.Module, pipeline: str) -> Iterator[str]:
    """
    Lends the pipeline to run in place of `pipeline`.

    A generic that writes only a diagonal, say, keeps the rest of its destination. While the
    pipeline runs, its body hands the old element to an operation that MLIR cannot see through.
    """
    partial = []
    if any(name in pipeline for name in _DROP_DESTINATIONS):
        partial = [old for op in walk(module, "linalg.generic") for old in _partly_written(op)]
    for old in partial:
        ir.Operation.create(_READ, [], [old], ip=ir.InsertionPoint.at_block_begin(old.owner))
    try:
        yield re.sub(r"\bcanonicalize(?![-{])", _CANONICALIZE, pipeline)
    finally:
        for op in walk(module, _READ) if partial else ():
            op.erase()


def _partly_written(op: ir.Operation) -> list[ir.Value]:
    """Lists the block's arguments for the results of which an element may stay unwritten."""
    first = len(op.operands) - len(op.results)
    maps = [attribute.value for attribute in op.attributes["indexing_maps"]]
    shapes = [getattr(value.type, "shape", []) for value in op.operands]
    # A dynamic size is negative here. Such a loop, like an empty one, may have no steps.
    may_be_empty = {
        index.position
        for access, shape in zip(maps, shapes, strict=True)
        for index, size in zip(access.results, shape)
        if isinstance(index, ir.AffineDimExpr) and size <= 0
    }
    return [
        op.regions[0].blocks[0].arguments[number]
        for number in range(first, len(maps))
        if not _covers(maps[number], shapes[number], may_be_empty)
    ]


def _covers(access: ir.AffineMap, shape: Sequence[int], may_be_empty: set[int]) -> bool:
    """It does if each dimension has a loop of its own, and all other loops run."""
    loops = []
    for index, size in zip(access.results, shape, strict=True):
        if isinstance(index, ir.AffineDimExpr):
            loops.append(index.position)
        elif size != 1:
            return False
    return len(set(loops)) == len(loops) and may_be_empty.issubset(loops)
