"""
Drops the results of a generic that nothing reads, such as the argmax in PyTorch's softmax.

Upstream's `erase_unnecessary_inputs` does not do this: it leaves that argmax in place.
"""

from torch_mlir import ir
from torch_mlir.dialects import linalg

from npu_compile.dialects.base import is_used, walk


def drop_dead_results(module: ir.Module) -> None:
    for op in walk(module, "linalg.generic"):
        maps = list(op.opview.indexing_maps)[len(op.opview.inputs) :]
        kept = _needed(op)
        # A dropped result must not be the only operand that gives some loop its bound.
        if 0 < len(kept) < len(op.results) and all(each == maps[0] for each in maps):
            _keep(op, kept)


def _needed(op: ir.Operation) -> list[int]:
    """Lists the results that are read, and those on whose old values a needed one depends."""
    block = op.regions[0].blocks[0]
    *operations, end = block.operations
    if any(len(inner.regions) or not len(inner.results) for inner in operations):
        return list(range(len(op.results)))
    old = list(block.arguments)[len(op.opview.inputs) :]
    kept = {n for n, result in enumerate(op.results) if is_used(result)}
    while True:
        live = {end.operands[n] for n in kept}
        for inner in reversed(operations):
            if inner.operation.name == "func.call" or live.intersection(inner.results):
                live.update(inner.operands)
        more = kept | {n for n, value in enumerate(old) if value in live}
        if more == kept:
            return sorted(kept)
        kept = more


def _keep(op: ir.Operation, kept: list[int]) -> None:
    generic, block = op.opview, op.regions[0].blocks[0]
    ins = len(generic.inputs)
    places = [*range(ins), *(ins + n for n in kept)]
    with op.location, ir.InsertionPoint(op):
        made = linalg.GenericOp(
            [op.results[n].type for n in kept],
            list(generic.inputs),
            [generic.outputs[n] for n in kept],
            ir.ArrayAttr.get([generic.indexing_maps[n] for n in places]),
            generic.iterator_types,
        )
        body = made.region.blocks.append(*(block.arguments[n].type for n in places))
        *operations, end = block.operations
        for place, argument in zip(places, body.arguments, strict=True):
            block.arguments[place].replace_all_uses_with(argument)
        gone = set(block.arguments)
        for inner in operations:
            if gone.isdisjoint(inner.operands):
                body.append(inner)
            else:
                gone.update(inner.results)
        with ir.InsertionPoint(body):
            linalg.YieldOp([end.operands[n] for n in kept])
    for number, result in zip(kept, made.results, strict=True):
        op.results[number].replace_all_uses_with(result)
    op.erase()
