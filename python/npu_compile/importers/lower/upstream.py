"""Hands one layer to torch-mlir, and takes its linalg into the function that is being built."""

from collections.abc import Sequence

from torch_mlir import ir

from npu_compile.dialects.base import entry_function, walk
from npu_compile.dialects.constants import constant_array, constant_attribute, is_resource
from npu_compile.dialects.elements import Array
from npu_compile.dialects.passes import run_upstream
from npu_compile.frontend.read import check_supported
from npu_compile.frontend.shapes import pin_shapes
from npu_compile.importers.lower.scalars import UnsupportedError
from npu_compile.importers.lower.tensors import Tensor, tensor_type
from npu_compile.importers.network import Kind, Upstream, first_line
from npu_compile.support.errors import CompileError

# torch-mlir must see axes and sizes, but weights would only be copied from one form to another.
_MOST_SHOWN = 64
_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"


def lower_upstream(
    upstream: Upstream, operands: Sequence[Tensor | None], results: Sequence[Kind | None]
) -> list[Tensor | None]:
    shown = [_shown(upstream, x) if x else None for x in operands]
    try:
        module = upstream.function(shown, list(map(bool, results)))
    except Exception as failure:  # Its importers raise exceptions of any class.
        raise UnsupportedError(f"torch-mlir says: {first_line(failure)}") from None
    try:
        run_upstream(module, upstream.pipeline, _TO_LINALG)
        pin_shapes(module, {})
        check_supported(entry_function(module))
    except CompileError as error:
        raise UnsupportedError(_reason(error)) from None
    if walk(module, "ml_program.global_load"):
        raise UnsupportedError("its results are random")
    passed = [x.stored() for x, how in zip(operands, shown) if x and isinstance(how, Kind)]
    values = iter(_inlined(entry_function(module), passed))
    return [_result(next(values), kind) if kind else None for kind in results]


def _reason(error: CompileError) -> str:
    if error.message.startswith(("failed to legalize", "cannot compile")):
        return "torch-mlir has no lowering for it"
    return f"torch-mlir says: {first_line(error.message)}"


def _shown(upstream: Upstream, x: Tensor) -> Kind | Array:
    is_small = x.is_constant and x.size <= _MOST_SHOWN
    return x.array if upstream.sees_constants and is_small else Kind(x.shape, x.dtype)


def _result(value: ir.Value, kind: Kind) -> Tensor:
    if value.type != (wanted := tensor_type(kind.shape, kind.dtype)):
        raise UnsupportedError(f"torch-mlir gives a {value.type}, not a {wanted}")
    return Tensor.of(value, kind.dtype)


def _inlined(function: ir.Operation, arguments: Sequence[ir.Value]) -> list[ir.Value]:
    for op in walk(function):
        op.location = ir.Location.current
        if op.name == "arith.constant" and is_resource(value := op.attributes["value"]):
            element = value.type.element_type
            op.attributes["value"] = constant_attribute(constant_array(value), element)
    block = function.regions[0].blocks[0]
    for parameter, argument in zip(block.arguments, arguments, strict=True):
        parameter.replace_all_uses_with(argument)
    *body, end = block.operations
    for op in body:
        ir.InsertionPoint.current.block.append(op)
    results = list(end.operands)
    end.erase()
    return results
