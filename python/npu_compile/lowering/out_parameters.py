"""
Turns a function's results into buffers that its caller provides.

Upstream's `buffer-results-to-out-params` is not enough for the entry: it goes on returning scalars,
and it copies a result that is a reshape of its buffer.
"""

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects.base import defining_op, replace_op, walk
from npu_compile.lowering.memrefs import is_buffer, is_row_major

RESHAPES = ("memref.expand_shape", "memref.collapse_shape", "memref.cast")


def results_to_parameters(function: ir.Operation) -> None:
    """A result that was allocated is computed in its parameter instead."""
    body, returns = function.regions[0].blocks[0], walk(function, "func.return")
    parameters = [
        body.add_argument(_parameter_type(kind), function.location)
        for kind in function.attributes["function_type"].value.results
    ]
    for end in returns:
        for number, parameter in enumerate(parameters):
            value = end.operands[number]
            with end.location, ir.InsertionPoint(end):
                if not is_buffer(value):
                    memref.store(value, parameter, [])
                elif not (len(returns) == 1 and replace_alloc(value, parameter, body)):
                    memref.copy(value, parameter)
        ir.Operation.create("func.return", loc=end.location, ip=ir.InsertionPoint(end))
        end.erase()
    inputs = [argument.type for argument in body.arguments]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, []))
    for stale in ("arg_attrs", "res_attrs"):
        if stale in function.attributes:
            del function.attributes[stale]


def _parameter_type(result: ir.Type) -> ir.Type:
    return result if isinstance(result, ir.MemRefType) else ir.MemRefType.get([], result)


def replace_alloc(value: ir.Value, parameter: ir.Value, body: ir.Block) -> bool:
    """Puts `parameter` in the place of the allocation that `value` is a reshape of, if it is."""
    reshapes = []
    while (maker := defining_op(value)) is not None and maker.name in RESHAPES:
        reshapes.append(maker)
        value = maker.operands[0]
    if maker is None or maker.name != "memref.alloc" or maker.block != body:
        return False
    if not all(is_row_major(op.result.type) for op in [maker, *reshapes]):
        return False
    with ir.InsertionPoint(maker):
        for reshape in reshapes:
            parameter = _undo(reshape, parameter)
    replace_op(maker, parameter)
    return True


def _undo(reshape: ir.Operation, value: ir.Value) -> ir.Value:
    source = reshape.operands[0].type
    if reshape.name == "memref.cast":
        return value
    groups = reshape.attributes["reassociation"]
    if reshape.name == "memref.expand_shape":
        return memref.collapse_shape(source, value, groups)
    return memref.expand_shape(source, value, groups, [], source.shape)
