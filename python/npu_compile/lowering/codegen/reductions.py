"""Loops for reductions that keep their accumulators in registers.

Upstream's loops load and store the output in every step, and LLVM cannot undo that, because it does
not know that two parts of the arena are apart.
"""

from collections.abc import Callable, Sequence

from torch_mlir import ir
from torch_mlir.dialects import affine, memref, scf

from npu_compile.dialects.base import defining_op, index, replace_op, walk
from npu_compile.lowering.memrefs import is_buffer, memory_of, root_of, window_of

Values = list[ir.Value]


def lower_reductions(module: ir.Module) -> None:
    for op in walk(module, "linalg.generic"):
        maps = [attribute.value for attribute in op.attributes["indexing_maps"]]
        kinds = [str(kind) for kind in op.attributes["iterator_types"]]
        reduced = [loop for loop, kind in enumerate(kinds) if "reduction" in kind]
        if reduced and _outputs_stand_alone(op, maps, reduced):
            with op.location, ir.InsertionPoint(op):
                _build_loops(op, maps, reduced)
            op.erase()


def _outputs_stand_alone(op: ir.Operation, maps: list[ir.AffineMap], reduced: list[int]) -> bool:
    """Says whether each output element belongs to one step of the parallel loops alone."""
    buffers = [value for value in op.operands if is_buffer(value)]
    if not all(value.type.has_static_shape for value in buffers):
        return False
    if any(is_buffer(value) for inner in walk(op)[1:] for value in inner.operands):
        return False
    parallel = {ir.AffineDimExpr.get(n) for n in range(maps[0].n_dims) if n not in reduced}
    first = len(buffers) - len(op.opview.outputs)
    return all(
        set(maps[number - len(buffers)].results) == parallel
        and all(_apart(buffers[number], other) for other in buffers[:number])
        for number in range(first, len(buffers))
    )


def _apart(a: ir.Value, b: ir.Value) -> bool:
    one, other, first, second = _memory(a), _memory(b), window_of(a), window_of(b)
    if one is None or other is None or first is None or second is None:
        return False
    return one != other or first.stop <= second.start or second.stop <= first.start


def _memory(buffer: ir.Value) -> object:
    """Only globals and the entry's parameters are known to be apart from each other."""
    if (root := root_of(buffer)) is None:
        return None
    maker = defining_op(root)
    known = (
        maker.name == "memref.get_global"
        if maker
        else "llvm.bareptr" in root.owner.owner.attributes
    )
    return memory_of(root) if known else None


def _build_loops(op: ir.Operation, maps: list[ir.AffineMap], reduced: list[int]) -> None:
    operands = list(zip(op.operands, maps, strict=True))
    inputs, outputs = operands[: len(op.opview.inputs)], operands[len(op.opview.inputs) :]
    sizes = {
        expression.position: size
        for value, access in operands
        if is_buffer(value)
        for expression, size in zip(access.results, value.type.shape, strict=True)
        if isinstance(expression, ir.AffineDimExpr)
    }
    at = [index(0)] * maps[0].n_dims

    def nest(loops: Sequence[int], carried: Values, body: Callable[[Values], Values]) -> Values:
        if not loops:
            return body(carried)
        loop = scf.ForOp(index(0), index(sizes[loops[0]]), index(1), carried)
        at[loops[0]] = loop.induction_variable
        with ir.InsertionPoint(loop.body):
            scf.yield_(nest(loops[1:], list(loop.inner_iter_args), body))
        return list(loop.results)

    def step(accumulators: Values) -> Values:
        return _inline_body(op, [_load(*operand, at) for operand in inputs] + accumulators, at)

    def element(_: Values) -> Values:
        totals = nest(reduced, [_load(*output, at) for output in outputs], step)
        for total, (output, access) in zip(totals, outputs, strict=True):
            memref.store(total, output, _indices(access, at))
        return []

    nest([loop for loop in range(len(at)) if loop not in reduced], [], element)


def _inline_body(op: ir.Operation, arguments: Values, at: Values) -> Values:
    body = op.regions[0].blocks[0]
    for step in walk(op, "linalg.index"):
        replace_op(step, at[step.attributes["dim"].value])
    for parameter, argument in zip(body.arguments, arguments, strict=True):
        parameter.replace_all_uses_with(argument)
    *computing, end = list(body.operations)
    for inner in computing:
        ir.InsertionPoint.current.insert(inner.detach_from_parent())
    return list(end.operands)


def _load(value: ir.Value, access: ir.AffineMap, at: Values) -> ir.Value:
    return memref.load(value, _indices(access, at)) if is_buffer(value) else value


def _indices(access: ir.AffineMap, at: Values) -> Values:
    return [affine.apply(ir.AffineMap.get(len(at), 0, [result]), at) for result in access.results]
