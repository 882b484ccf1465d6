"""Spreads static shapes through a program.

A value that becomes static is cast back to its old type, so the IR is valid at every step.
MLIR's canonicaliser moves these casts through most operations; this file has the others.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torch_mlir import ir
from torch_mlir.dialects import memref, tensor

from npu_compile.dialects.base import defining_op, entry_function, error_at, walk
from npu_compile.dialects.passes import run_upstream
from npu_compile.frontend.tosa_folds import safe_folds

_CASTS = ("tensor.cast", "memref.cast")
_LOOPS = ("scf.for", "scf.while", "affine.for")

# The canonicaliser takes it on trust that a loop keeps the shapes that it starts with. This
# operation, which it does not know, hides those shapes until they are proved.
_BARRIER = "npu.shape_barrier"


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


def propagate(module: ir.Module) -> list[ir.Operation]:
    """Returns the loops that may change a shape. Contradicting shapes are a CompileError."""
    _update_signature(entry_function(module))
    _inline_calls(module)
    for loop in walk(module, *_LOOPS):
        for position, value in enumerate(loop.operands):
            if is_dynamic(value.type):
                _convert_operand(loop, position, value.type, _barrier)
    progress = True
    while progress:
        before = _dynamic_sizes(module)
        _infer_tosa(module)
        _canonicalise(module, "resolve-shaped-type-result-dims")
        changes = [_lift(barrier) for barrier in walk(module, _BARRIER)]
        changes += [_apply(tie) for op in walk(module) for tie in _ties(op)]
        changes += [_infer_result(op) for op in walk(module, *_SHAPE_RULES)]
        _check_agreement(module)
        progress = any(changes) or _dynamic_sizes(module) < before
    unproved = [b.parent for b in walk(module, _BARRIER) if not is_dynamic(b.result.type)]
    if not unproved:
        for barrier in walk(module, _BARRIER):
            _replace(barrier, barrier.operands[0])
        _update_signature(entry_function(module))
        _canonicalise(module)
    return unproved


def _canonicalise(module: ir.Module, *before: str) -> None:
    with safe_folds(module):
        run_upstream(module, *before, "canonicalize")


def _inline_calls(module: ir.Module) -> None:
    """Each call may have shapes of its own. What the entry does not call is dropped."""
    entry = entry_function(module)
    for function in walk(module, "func.func"):
        if function != entry:
            function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    run_upstream(module, "symbol-dce")
    if walk(module, "func.call"):
        run_upstream(module, "inline{default-pipeline=cse}")


def _dynamic_sizes(module: ir.Module) -> int:
    types = [result.type for op in walk(module) for result in op.results]
    return sum(sum(s < 0 for s in t.shape) if t.has_rank else 99 for t in filter(is_dynamic, types))


def _cast(value: ir.Value, type_: ir.Type) -> ir.Value:
    is_memref = isinstance(type_, ir.MemRefType | ir.UnrankedMemRefType)
    return (memref.CastOp if is_memref else tensor.CastOp)(type_, value).result


def _update_signature(function: ir.Operation) -> None:
    returns = walk(function, "func.return")
    for position, values in enumerate(zip(*(op.operands for op in returns))):
        sources = [source for value in values if (source := static_source(value)) is not None]
        if len(sources) == len(values) and len({source.type for source in sources}) == 1:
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
        is_false = _constant(op.operands[0]) is not None  # A true one has been folded away.
        if is_false and op.parent.name == "func.func":
            raise error_at(op, op.attributes["msg"].value)


def _ties(op: ir.Operation) -> Iterator[_Tie]:
    blocks = [block for region in op.regions for block in region.blocks if len(block.operations)]
    ends = [block.operations[-1].operation for block in blocks]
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
    """Makes the tied values static if their shape is known, and says whether it did."""
    if not is_dynamic(tie.values[0].type):
        return False
    sources = [source for v in tie.witnesses if (source := static_source(_behind(v))) is not None]
    if len(sources) < len(tie.witnesses) or any(_has_layout(source.type) for source in sources):
        return False
    shape = sources[0].type.shape
    for op, position in tie.operands:
        value = op.operands[position]
        static = with_shape(value.type, shape)
        if _behind(value) != value:
            _replace(value.owner, _behind(value))
        is_known = static_source(op.operands[position]) is not None
        _convert_operand(op, position, static, _cast if is_known else _barrier)
    for value in tie.values:
        refine(value, with_shape(value.type, shape))
    return True


def _has_layout(shaped: ir.ShapedType) -> bool:
    return bool(shaped != with_shape(shaped, shaped.shape))


def _convert_operand(
    op: ir.Operation, position: int, type_: ir.Type, convert: Callable[..., ir.Value]
) -> None:
    with ir.InsertionPoint(op), op.location:
        op.operands[position] = convert(op.operands[position], type_)


def _barrier(value: ir.Value, type_: ir.Type) -> ir.Value:
    return ir.Operation.create(_BARRIER, [type_], [value]).result


def _behind(value: ir.Value) -> ir.Value:
    producer = defining_op(value)
    return producer.operands[0] if producer is not None and producer.name == _BARRIER else value


def _lift(barrier: ir.Operation) -> bool:
    """Turns an assumed shape into a cast, once the real one is known."""
    if is_dynamic(barrier.result.type) or static_source(barrier.operands[0]) is None:
        return False
    _convert_operand(barrier, 0, barrier.result.type, _cast)
    _replace(barrier, barrier.operands[0])
    return True


def _replace(op: ir.Operation, value: ir.Value) -> None:
    op.result.replace_all_uses_with(value)
    op.erase()


def _infer_result(op: ir.Operation) -> bool:
    sources = [static_source(value) for value in op.operands]
    if not is_dynamic(op.result.type) or any(source is None for source in sources):
        return False
    if (shape := _SHAPE_RULES[op.name](op, sources)) is None or min(shape, default=0) < 0:
        return False
    for position, source in enumerate(sources):  # The verifier then compares the sizes.
        op.operands[position] = source
    if op.name == "tensor.splat":  # It takes an operand for each dynamic size.
        with ir.InsertionPoint(op), op.location:
            static = tensor.SplatOp(with_shape(op.result.type, shape), sources[0], []).result
            _replace(op, _cast(static, op.result.type))
    else:
        refine(op.result, with_shape(op.result.type, shape))
    return True


def _constant(value: ir.Value) -> ir.Attribute | None:
    producer = defining_op(value)
    is_constant = producer is not None and producer.name == "arith.constant"
    return value.owner.attributes["value"] if is_constant else None


def _reshaped(_: ir.Operation, operands: list[ir.Value]) -> list[int] | None:
    sizes = _constant(operands[1])
    return None if sizes is None else [int(size) for size in sizes]


def _concatenated(op: ir.Operation, operands: list[ir.Value]) -> list[int] | None:
    shape, axis = list(operands[0].type.shape), op.attributes["dim"].value
    shape[axis] = sum(operand.type.shape[axis] for operand in operands)
    return shape


def _splatted(op: ir.Operation, operands: list[ir.Value]) -> list[int] | None:
    given = [size.value for size in map(_constant, operands[1:]) if size is not None]
    if len(given) < len(operands) - 1:
        return None
    return [size if size >= 0 else given.pop(0) for size in op.result.type.shape]


_SHAPE_RULES = {
    "tensor.concat": _concatenated,
    "tensor.reshape": _reshaped,
    "tensor.splat": _splatted,
}
