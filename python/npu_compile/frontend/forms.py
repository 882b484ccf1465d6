"""Rewrites or drops what a valid file may hold, but no later pass knows."""

import logging

from torch_mlir import ir

from npu_compile.dialects.base import error_at, source_location, walk
from npu_compile.dialects.constants import constant_array, constant_attribute, is_sparse
from npu_compile.dialects.passes import run_upstream
from npu_compile.support.errors import CompileError

_LOG = logging.getLogger(__name__)
_CONSTANTS = {
    "arith.constant": "value",
    "memref.global": "initial_value",
    "ml_program.global": "value",
    "stablehlo.constant": "value",
    "tosa.const": "values",
}


def drop_transform_scripts(module: ir.Module) -> None:
    """A script tells another compiler how to schedule the program, which we decide ourselves."""
    places = []
    for holder in reversed(walk(module, "builtin.module")):
        body = holder.regions[0].blocks[0].operations
        for script in [op for op in body if op.operation.name.startswith("transform.")]:
            places.append(source_location(script.location))
            script.erase()
        if "transform.with_named_sequence" in holder.attributes:
            del holder.attributes["transform.with_named_sequence"]
        if holder.parent is not None and not len(body):
            holder.erase()
    if places:
        _LOG.warning("%s: the transform script is not applied; see --schedule", places[0])


def unwrap_modules(module: ir.Module) -> None:
    while [op.operation.name for op in module.body.operations] == ["builtin.module"]:
        wrapper = module.body.operations[0]
        for op in list(wrapper.regions[0].blocks[0].operations):
            op.move_before(wrapper)
        wrapper.operation.erase()


def expand_sparse_constants(module: ir.Module) -> None:
    for op in walk(module, *_CONSTANTS):
        key = _CONSTANTS[op.name]
        if key in op.attributes and is_sparse(value := op.attributes[key]):
            if isinstance(value.type, ir.VectorType):
                raise error_at(op, "a vector cannot be sparse here", "write it as dense<...>")
            try:
                op.attributes[key] = constant_attribute(
                    constant_array(value), value.type.element_type
                )
            except CompileError as error:
                raise error_at(op, error.message, error.remedy) from None


def lower_affine_on_tensors(module: ir.Module) -> None:
    """Bufferization knows the loops and branches of `scf`, but not those of `affine`."""
    inner = (
        op
        for loop in walk(module, "affine.for", "affine.if", "affine.parallel")
        for op in walk(loop)
    )
    if any(isinstance(result.type, ir.RankedTensorType) for op in inner for result in op.results):
        run_upstream(module, "lower-affine")
