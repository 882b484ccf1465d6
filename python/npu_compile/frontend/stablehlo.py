"""Lowers StableHLO, which JAX exports, to linalg on tensors.

StableHLO's own pass does most of it. We add control flow, and mend what that pass gets wrong.
"""

import re
from collections.abc import Callable
from importlib import import_module

from torch_mlir import ir
from torch_mlir.dialects import arith, scf, tensor

from npu_compile.dialects.base import error_at, replace_op, walk
from npu_compile.dialects.passes import run_upstream
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic
from npu_compile.toolchain import process

_RETYPE = "builtin.unrealized_conversion_cast"
_PASSES = ("stablehlo-legalize-to-linalg", "reconcile-unrealized-casts")
_OTHERS = "compute it with other operations, or outside the program"
_INSTEAD = {"stablehlo.scatter": "in JAX, write x.at[...] as lax.dynamic_update_slice or jnp.where"}


def register_stablehlo() -> None:
    import_module("torch_mlir._mlir_libs._torchMlir")  # Loading it registers StableHLO's passes.
    import_module("torch_mlir._mlir_libs._stablehlo").register_dialect(ir.Context.current)


def lower_stablehlo(module: ir.Module) -> None:
    if not _operations(module):
        return
    for op in reversed(walk(module, *_REWRITES)):
        with op.location, ir.InsertionPoint(op):
            _REWRITES[op.name](op)
    if (status := process.isolated(lambda: run_upstream(module, *_PASSES), quiet=True)) < 0:
        message = f"cannot lower this StableHLO: the pass that does it {process.ending(status)}"
        raise error_at(module.operation, message, _OTHERS)
    run_upstream(module, *_PASSES)
    for op in walk(module, _RETYPE):
        if isinstance(op.result.type, ir.RankedTensorType):
            with op.location, ir.InsertionPoint(op):
                replace_op(op, _retyped(op.operands[0], op.result.type.element_type))
    if left := _operations(module):
        name = left[0].name
        if "call_target_name" in left[0].attributes:
            name += f" @{left[0].attributes['call_target_name'].value}"
        raise error_at(left[0], f"cannot lower '{name}' to linalg", _INSTEAD.get(name, _OTHERS))


def _operations(module: ir.Module) -> list[ir.Operation]:
    return [op for op in walk(module) if op.name.startswith("stablehlo.")]


def _retyped(value: ir.Value, element: ir.Type) -> ir.Value:
    """The same bits, as signed or as unsigned elements."""
    rank = value.type.rank
    indices = [Access.index(loop, rank) for loop in range(rank)]
    sizes = [
        size if size >= 0 else tensor.dim(value, arith.constant(ir.IndexType.get(), axis))
        for axis, size in enumerate(value.type.shape)
    ]
    out = tensor.empty(sizes, element)

    def body(arguments: list[ir.Value]) -> list[ir.Value]:
        return [ir.Operation.create(_RETYPE, [element], arguments[:1]).result]

    return build_generic([(value, indices)], [(out, indices)], [False] * rank, body).result


def _scalar(value: ir.Value) -> ir.Value:
    return tensor.extract(value, [])


def _with_regions(
    name: str,
    old: ir.Operation,
    operands: list[ir.Value],
    order: list[int],
    **attributes: ir.Attribute,
) -> ir.Operation:
    """Replaces `old` by an operation of `scf`, which takes over its regions in this order."""
    new = ir.Operation.create(name, old.results.types, operands, attributes, regions=len(order))
    for region, number in zip(new.regions, order):
        old.regions[number].blocks[0].append_to(region)
    for number, region in enumerate(new.regions):
        *_, end = region.blocks[0].operations
        with ir.InsertionPoint(end):
            if name == "scf.while" and number == 0:
                scf.condition(_scalar(end.operands[0]), list(region.blocks[0].arguments))
            else:
                scf.YieldOp(list(end.operands))
        end.erase()
    replace_op(old, *new.results)
    return new


def _case(op: ir.Operation) -> None:
    """The last branch takes every index that no other has, as `scf`'s default does."""
    *others, last = range(len(op.regions))
    index = arith.index_cast(ir.IndexType.get(), _scalar(op.operands[0]))
    cases = ir.DenseI64ArrayAttr.get(others)
    _with_regions("scf.index_switch", op, [index], [last, *others], cases=cases)


def _product(op: ir.Operation) -> None:
    """The pass would extend an unsigned or boolean operand by its sign."""
    if "algorithm" in op.attributes:
        remedy = "convert the operands to the type that you want instead"
        raise error_at(op, f"the attribute 'algorithm' of '{op.name}' is not supported", remedy)
    wide = op.result.type.element_type
    for position, value in enumerate(op.operands):
        narrow = value.type.element_type
        if narrow != wide and re.fullmatch(r"ui\d+|i1", str(narrow)):
            kind = ir.RankedTensorType.get(value.type.shape, wide)
            op.operands[position] = ir.Operation.create("stablehlo.convert", [kind], [value]).result


_REWRITES: dict[str, Callable[[ir.Operation], object]] = {
    "stablehlo.while": lambda op: _with_regions("scf.while", op, list(op.operands), [0, 1]),
    "stablehlo.if": lambda op: _with_regions("scf.if", op, [_scalar(op.operands[0])], [0, 1]),
    "stablehlo.case": _case,
    "stablehlo.convolution": _product,
    "stablehlo.dot": _product,
    "stablehlo.dot_general": _product,
    "stablehlo.optimization_barrier": lambda op: replace_op(op, *op.operands),
}
