"""Moves the checks of positions to the start of the entry, before anything is written.

A call that fails one then leaves the state as it was. And the core has every position and size
at hand before the first job, so it need not wait for the NPU between the jobs.
"""

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, walk
from npu_compile.nest.elements import compute_alone

_PURE = (
    *("arith.", "affine.apply", "affine.min", "affine.max", "index.", "tensor.extract"),
    *("tensor.collapse_shape", "tensor.expand_shape", "cf.assert", "scf.for", "scf.yield"),
)


def check_first(entry: ir.Operation) -> None:
    """A check stays where it is if it needs more than arguments, state and scalar arithmetic."""
    compute_alone(entry)
    block = entry.regions[0].blocks[0]
    operations = [each.operation for each in block.operations]
    checks = [op for op in operations if not len(op.results) and walk(op, "cf.assert")]
    slices = [op for op in operations if op.name == "tensor.extract_slice"]
    sizes = filter(None, (defining_op(size) for op in slices for size in op.opview.sizes))
    places = {op: number for number, op in enumerate(operations)}
    stores = walk(entry, "ml_program.global_store", "func.call")
    first_store = min(
        (places.get(_outermost(op, block), len(places)) for op in stores), default=len(places)
    )
    early: dict[ir.Operation, None] = {}
    # A position says more than an index that follows from it, so positions are checked first.
    for check in (
        *sorted(checks, key=lambda op: not _checks_a_position(op)),
        *dict.fromkeys(sizes),
    ):
        cone = _cone(check, block)
        if all(_is_pure(op) or (_is_load(op) and places[op] < first_store) for op in cone):
            early |= dict.fromkeys(sorted(cone, key=places.__getitem__))
    anchor = next(op for op in operations if op not in early)
    for op in early:
        op.move_before(anchor)


def _checks_a_position(op: ir.Operation) -> bool:
    return any(marks.CHECKS_POSITION in each.attributes for each in walk(op, "cf.assert"))


def _is_pure(op: ir.Operation) -> bool:
    return all(inner.name.startswith(_PURE) for inner in walk(op))


def _is_load(op: ir.Operation) -> bool:
    return bool(op.name == "ml_program.global_load")


def _outermost(op: ir.Operation, block: ir.Block) -> ir.Operation:
    while op.parent != block.owner.operation:
        op = op.parent
    return op


def _cone(op: ir.Operation, block: ir.Block) -> set[ir.Operation]:
    """`op` and what it needs, as far as the first operation that cannot move."""
    found, waiting = {op}, [op]
    while waiting:
        operands = [value for inner in walk(waiting.pop()) for value in inner.operands]
        new = {_outermost(maker, block) for maker in map(defining_op, operands) if maker} - found
        found |= new
        waiting += filter(_is_pure, new)
    return found
