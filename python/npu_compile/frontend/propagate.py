"""Spreads static shapes through a program.

A value that becomes static is cast back to its old type, so the IR is valid at every step.
MLIR's canonicaliser moves these casts through most operations; this file has the others.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch_mlir import ir
from torch_mlir.dialects import memref, tensor

from npu_compile.dialects.base import defining_op, entry_function, error_at, walk
from npu_compile.dialects.passes import run_upstream

_CASTS = ("tensor.cast", "memref.cast")


class _Tie(NamedTuple):
    """Operands and values that have one shape. It is known once all `witnesses` are static."""

    witnesses: list[ir.Value]
    operands: list[tuple[ir.Operation, int]]
    values: list[ir.Value]


def is_dynamic(type_: ir.Type) -> bool:
    return isinstance(type_, ir.ShapedType) and not type_.has_static_shape


def with_shape(shaped: ir.ShapedType, shape: Sequence[int]) -> ir.Type:
    if isinstance(shaped, ir.MemRefType | ir.UnrankedMemRefType):
        return ir.MemRefType.get(list(shape), shaped.element_type, None, shaped.memory_space)
    return ir.RankedTensorType.get(list(shape), shaped.element_type)


def static_source(value: ir.Value) -> ir.Value | None:
    """The value itself if it is static, or the static value of which it is a cast."""
    while is_dynamic(value.type):
        cast = defining_op(value)
        if cast is None or cast.name not in _CASTS:
            return None
        value = cast.operands[0]
    return value


def refine(value: ir.Value, static: ir.Type) -> None:
    producer = defining_op(value)
    place = ir.InsertionPoint.after(producer) if producer else None
    with place or ir.InsertionPoint.at_block_begin(value.owner), value.location:
        relaxed = _cast(value, value.type)
    value.replace_all_uses_except(relaxed, relaxed.owner.operation)
    value.set_type(static)


def propagate(module: ir.Module) -> None:
    """Raises a CompileError where two shapes contradict each other."""
    entry = entry_function(module)
    _update_signature(entry)
    for function in walk(module, "func.func"):
        if function != entry:
            function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    run_upstream(module, "symbol-dce")
    if walk(module, "func.call"):  # each call may have shapes of its own
        run_upstream(module, "inline")
    progress = True
    while progress:
        before = _dynamic_sizes(module)
        _infer_tosa(module)
        run_upstream(module, "resolve-shaped-type-result-dims", "canonicalize")
        _check_agreement(module)
        tied = [_apply(tie) for op in walk(module) for tie in _ties(op)]
        reshaped = [
            _infer_from_sizes(op) for op in walk(module, "tensor.reshape", "memref.reshape")
        ]
        progress = any(tied) or any(reshaped) or _dynamic_sizes(module) < before
    _update_signature(entry_function(module))
    run_upstream(module, "canonicalize")


def _dynamic_sizes(module: ir.Module) -> int:
    types = [result.type for op in walk(module) for result in op.results]
    return sum(sum(s < 0 for s in t.shape) if t.has_rank else 99 for t in filter(is_dynamic, types))


def _cast(value: ir.Value, type_: ir.Type) -> ir.Value:
    is_memref = isinstance(type_, ir.MemRefType | ir.UnrankedMemRefType)
    return (memref.CastOp if is_memref else tensor.CastOp)(type_, value).result


def _update_signature(function: ir.Operation) -> None:
    returns = walk(function, "func.return")
    for position, values in enumerate(zip(*(op.operands for op in returns))):
        sources = [static_source(value) for value in values]
        if all(source is not None and source.type == sources[0].type for source in sources):
            for op, source in zip(returns, sources):
                op.operands[position] = source
    results = function.attributes["function_type"].value.results
    results = [value.type for value in returns[0].operands] if returns else results
    signature = ir.FunctionType.get(function.regions[0].blocks[0].arguments.types, results)
    function.attributes["function_type"] = ir.TypeAttr.get(signature)


def _infer_tosa(module: ir.Module) -> None:
    operations = [op for op in walk(module) if op.name.startswith("tosa.")]
    for op in operations:
        for position, value in enumerate(op.operands):
            if (source := static_source(value)) is not None:
                op.operands[position] = source
    if operations:
        run_upstream(module, "func.func(tosa-infer-shapes)")


def _check_agreement(module: ir.Module) -> None:
    for op in walk(module, *_CASTS):
        source, wanted = static_source(op.operands[0]), op.result.type
        if source is not None and wanted.has_rank:
            sizes = source.type.shape
            if len(sizes) != wanted.rank or any(0 <= w != s for w, s in zip(wanted.shape, sizes)):
                user = next((use.owner for use in op.result.uses), op)
                raise error_at(user, f"a {source.type} is used as a {wanted}")
    for op in walk(module, "cf.assert"):
        condition = defining_op(op.operands[0])
        is_false = condition is not None and condition.name == "arith.constant"
        if is_false and op.parent.name == "func.func":  # a true one has been folded away
            raise error_at(op, op.attributes["msg"].value)


def _ties(op: ir.Operation) -> Iterator[_Tie]:
    blocks = [block for region in op.regions for block in region.blocks]
    ends = [block.operations[len(block.operations) - 1].operation for block in blocks]
    if op.name in ("scf.if", "scf.index_switch"):
        for n, result in enumerate(op.results):
            yield _Tie([end.operands[n] for end in ends], [(end, n) for end in ends], [result])
    elif op.name in ("scf.for", "affine.for"):
        first = len(op.operands) - len(op.results)
        for n, result in enumerate(op.results):
            carried = [result, blocks[0].arguments[n + 1]]
            yield _Tie([op.operands[first + n]], [(op, first + n), (ends[0], n)], carried)
    elif op.name == "scf.while":
        for n, initial in enumerate(op.operands):
            yield _Tie([initial], [(op, n), (ends[1], n)], [blocks[0].arguments[n]])
        for n, result in enumerate(op.results):
            passed = [result, blocks[1].arguments[n]]
            yield _Tie([ends[0].operands[n + 1]], [(ends[0], n + 1)], passed)
    elif op.name.startswith(("arith.", "math.")) or op.name in ("tensor.insert", "tensor.bitcast"):
        shaped = [n for n, v in enumerate(op.operands) if isinstance(v.type, ir.ShapedType)]
        if shaped:
            operands = [(op, n) for n in shaped]
            yield _Tie([op.operands[n] for n in shaped], operands, list(op.results))


def _apply(tie: _Tie) -> bool:
    """Whether anything became static."""
    if not is_dynamic(tie.values[0].type):
        return False
    sources = [source for value in tie.witnesses if (source := static_source(value)) is not None]
    if len(sources) < len(tie.witnesses) or any(_has_layout(source.type) for source in sources):
        return False
    shape = sources[0].type.shape
    for op, position in tie.operands:
        with ir.InsertionPoint(op), op.location:
            value = op.operands[position]
            op.operands[position] = _cast(value, with_shape(value.type, shape))
    for value in tie.values:
        refine(value, with_shape(value.type, shape))
    return True


def _has_layout(shaped: ir.ShapedType) -> bool:
    return bool(shaped != with_shape(shaped, shaped.shape))


def _infer_from_sizes(reshape: ir.Operation) -> bool:
    sizes = defining_op(reshape.operands[1])
    if not is_dynamic(reshape.result.type) or sizes is None or sizes.name != "arith.constant":
        return False
    shape = [int(size) for size in sizes.attributes["value"]]
    if (source := static_source(reshape.operands[0])) is None or min(shape, default=0) < 0:
        return False
    reshape.operands[0] = source  # so that the verifier counts the elements
    refine(reshape.result, with_shape(reshape.result.type, shape))
    return True
