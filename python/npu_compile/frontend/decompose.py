"""Rewrites the linalg operations that are not one loop nest into ones that are."""

from torch_mlir import ir
from torch_mlir.dialects import bufferization, linalg, tensor, transform
from torch_mlir.dialects.transform import interpreter

from npu_compile.dialects.base import error_at, replace_op, walk
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import run_upstream
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic

# Each operation has a transform that replaces it, and returns handles of these operations.
_TRANSFORMS = {
    "linalg.softmax": ("transform.structured.decompose_interface", []),
    "linalg.pack": (
        "transform.structured.lower_pack",
        ["tensor.pad", "tensor.expand_shape", "linalg.transpose"],
    ),
    "linalg.unpack": (
        "transform.structured.lower_unpack",
        [
            "tensor.empty",
            "linalg.transpose",
            "tensor.collapse_shape",
            "tensor.extract_slice",
            "linalg.copy",
        ],
    ),
}


def decompose_into_nests(module: ir.Module) -> None:
    """Leaves the arithmetic on tensors as linalg operations of one loop nest each."""
    run_upstream(module, "convert-elementwise-to-linalg")
    _decompose(module)
    for op in walk(module, "tensor.generate"):
        if op.result.type.has_static_shape:
            _generate_as_generic(op)
    keep_math_unfolded(module)  # The new bodies have math functions too.


def _decompose(module: ir.Module) -> None:
    for op in walk(module, *_TRANSFORMS):
        refusal = error_at(
            op, f"this '{op.name}' cannot be decomposed", "give it operands of static shape"
        )
        if not len(op.results):
            if not all(getattr(value.type, "has_static_shape", True) for value in op.operands):
                raise refusal
            op = _on_tensors(op)
        script = _script(op.name)
        try:
            interpreter.apply_named_sequence(op, script.body.operations[0], script)
        except ValueError:
            raise refusal from None


def _on_tensors(op: ir.Operation) -> ir.Operation:
    """Upstream decomposes only tensors. The operands are a source, a target and any scalars."""
    source, target, *scalars = op.operands
    kind = ir.RankedTensorType.get(source.type.shape, source.type.element_type)
    with op.location, ir.InsertionPoint(op):
        read = bufferization.to_tensor(kind, source, restrict=True)
        empty = tensor.empty(target.type.shape, target.type.element_type)
        attributes = {name: op.attributes[name] for name in op.attributes}
        made = ir.Operation.create(op.name, [empty.type], [read, empty, *scalars], attributes)
        bufferization.materialize_in_destination(None, made.result, target, writable=True)
    op.erase()
    return made


def _script(name: str) -> ir.Module:
    script = ir.Module.create()
    script.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    consumed = [ir.DictAttr.get({"transform.consumed": ir.UnitAttr.get()})]
    step, made = _TRANSFORMS[name]
    results = [transform.OperationType.get(kind) for kind in made] or [transform.AnyOpType.get()]
    with ir.InsertionPoint(script.body):
        main = transform.NamedSequenceOp(
            "main", [transform.OperationType.get(name)], [], arg_attrs=ir.ArrayAttr.get(consumed)
        )
    with ir.InsertionPoint(main.body):
        ir.Operation.create(step, results, [main.bodyTarget])
        transform.YieldOp([])
    return script


def _generate_as_generic(op: ir.Operation) -> None:
    kind, block = op.result.type, op.regions[0].blocks[0]
    *operations, end = block.operations

    def body(_: list[ir.Value]) -> list[ir.Value]:
        for loop, argument in enumerate(block.arguments):
            argument.replace_all_uses_with(linalg.IndexOp(loop).result)
        for inner in operations:
            ir.InsertionPoint.current.block.append(inner)
        return list(end.operands)

    with op.location, ir.InsertionPoint(op):
        out = tensor.EmptyOp(kind.shape, kind.element_type).result
        indices = [Access.index(loop, kind.rank) for loop in range(kind.rank)]
        generic = build_generic([], [(out, indices)], [False] * kind.rank, body)
    replace_op(op, generic.result)
