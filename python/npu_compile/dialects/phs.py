"""The `phs` dialect (td/phs.td): builders and verifiers."""

from collections.abc import Sequence

from torch_mlir import ir

from npu_compile.dialects._phs_ops_gen import ChooseOp, MuxOp, PEOp, YieldOp
from npu_compile.dialects.base import walk
from npu_compile.dialects.checks import attribute, expect_counts, require, same_types, single_block

__all__ = ["VERIFIERS", "ChooseOp", "MuxOp", "PEOp", "YieldOp", "choose", "mux", "pe", "yield_"]

_SCALARS = (ir.IntegerType, ir.FloatType, ir.IndexType, ir.ComplexType)


def pe(name: str, data: Sequence[ir.Type], results: Sequence[ir.Type], switches: int) -> PEOp:
    """A PE with an empty body, whose arguments are the data and then the switches."""
    inputs = [*data, *[ir.IndexType.get()] * switches]
    op = PEOp(name, ir.FunctionType.get(inputs, list(results)), switches)
    op.body.blocks.append(*inputs)
    return op


def choose(
    name: str, results: Sequence[ir.Type], data: Sequence[ir.Value], switch: ir.Value, cases: int
) -> ChooseOp:
    """A choice whose cases are empty blocks, with one argument for each of `data`."""
    op = ChooseOp(results, name, data, switch, cases)
    for case in op.regions:
        case.blocks.append(*(value.type for value in data))
    return op


def mux(lhs: ir.Value, rhs: ir.Value, switch: ir.Value) -> ir.Value:
    return MuxOp(lhs.type, lhs, rhs, switch).result


def yield_(values: Sequence[ir.Value]) -> YieldOp:
    return YieldOp(values)


def _verify_pe(op: ir.Operation) -> None:
    expect_counts(op, operands=0, results=0, regions=1)
    attribute(op, "sym_name", ir.StringAttr, "a string")
    signature = attribute(op, "function_type", ir.TypeAttr, "a function type").value
    is_function = isinstance(signature, ir.FunctionType)
    require(op, is_function, "needs a function type as its attribute 'function_type'")
    count = attribute(op, "switch_no", ir.IntegerAttr, "an integer").value
    body = single_block(op, op.regions[0], "phs.yield")
    same_types(op, "arguments", body.arguments.types, signature.inputs)
    total = len(signature.inputs)
    require(op, 0 <= count <= total, f"cannot have {count} switches among {total} arguments")
    same_types(op, "switches", signature.inputs[total - count :], [ir.IndexType.get()] * count)
    for port in (*signature.inputs, *signature.results):
        require(op, isinstance(port, _SCALARS), f"works on scalars, not on {port}")
    _verify_yielded(body, signature.results)
    arguments = list(body.arguments)
    _verify_wiring(body, set(arguments[: total - count]), set(arguments[total - count :]))
    names = set()
    for choice in walk(op, "phs.choose"):
        name = attribute(choice, "sym_name", ir.StringAttr, "a string").value
        require(choice, name not in names, f"has the name @{name} of an earlier choice in its PE")
        names.add(name)


def _verify_wiring(block: ir.Block, data: set[ir.Value], switches: set[ir.Value]) -> None:
    """MLIR checks no dominance inside operations that it does not know, so we do."""
    for view in block.operations:
        op = view.operation
        operands = list(op.operands)
        if op.name in ("phs.choose", "phs.mux"):
            require(op, operands and operands.pop() in switches, "needs a switch of its PE")
        for number, value in enumerate(operands):
            require(op, value not in switches, f"uses a switch as its operand #{number}")
            require(op, value in data, f"cannot use its operand #{number}: {_why_hidden(op)}")
        if op.name == "phs.choose":
            for case in (case for region in op.regions for case in region.blocks):
                _verify_wiring(case, set(list(case.arguments) or operands), switches)
        else:
            require(op, not len(op.regions), "has a region, which a PE cannot hold")
        data.update(op.results)


def _why_hidden(op: ir.Operation) -> str:
    if op.parent.name == "phs.pe":
        return "it is not defined earlier in the PE"
    return "it is neither an input of this case nor defined earlier in it"


def _verify_choose(op: ir.Operation) -> None:
    require(op, op.parent.name == "phs.pe", "must stand directly in a 'phs.pe'")
    require(op, len(op.regions), "needs at least one case")
    for region in op.regions:
        case = single_block(op, region, "phs.yield")
        if len(case.arguments):
            same_types(op, "case arguments", case.arguments.types, _operand_types(op)[:-1])
        _verify_yielded(case, op.results.types)


def _verify_mux(op: ir.Operation) -> None:
    require(op, op.parent.name == "phs.pe", "must stand directly in a 'phs.pe'")
    expect_counts(op, operands=3, results=1, regions=0)
    same_types(op, "inputs", _operand_types(op)[:2], [op.result.type] * 2)


def _verify_yield(op: ir.Operation) -> None:
    expect_counts(op, results=0, regions=0)
    is_last = op.parent.name in ("phs.pe", "phs.choose") and _last(op.block) == op
    require(op, is_last, "must end a 'phs.pe' or a case of a 'phs.choose'")


def _verify_yielded(block: ir.Block, expected: Sequence[ir.Type]) -> None:
    same_types(_last(block), "operands", _operand_types(_last(block)), expected)


def _last(block: ir.Block) -> ir.Operation:
    return block.operations[-1].operation


def _operand_types(op: ir.Operation) -> list[ir.Type]:
    return [value.type for value in op.operands]


VERIFIERS = {
    "phs.pe": _verify_pe,
    "phs.choose": _verify_choose,
    "phs.mux": _verify_mux,
    "phs.yield": _verify_yield,
}
