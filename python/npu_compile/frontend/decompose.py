"""Rewrites the linalg operations that are not one loop nest into ones that are."""

from torch_mlir import ir
from torch_mlir.dialects import transform
from torch_mlir.dialects.transform import interpreter

from npu_compile.dialects.base import error_at, walk

# For each, the transform that replaces it, and the operations whose handles that returns.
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


def decompose(module: ir.Module) -> None:
    for op in walk(module, *_TRANSFORMS):
        refusal = error_at(
            op, f"this '{op.name}' cannot be decomposed", "give it tensors of static shape"
        )
        if not len(op.results):
            raise refusal
        script = _script(op.name)
        try:
            interpreter.apply_named_sequence(op, script.body.operations[0], script)
        except ValueError:
            raise refusal from None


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
