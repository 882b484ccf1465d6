"""Refuses a program that is past a limit, before any pass spends time or memory on it."""

import math
from collections import Counter
from graphlib import CycleError, TopologicalSorter

from torch_mlir import ir

from npu_compile.dialects.base import element_bytes, source_location, walk
from npu_compile.support import limits

Count = tuple[limits.Limit, int]


def check_limits(module: ir.Module) -> None:
    seen: set[ir.Type] = set()
    for op in walk(module):
        blocks = [block for region in op.regions for block in region.blocks]
        values = [*op.results, *(argument for block in blocks for argument in block.arguments)]
        types = [value.type for value in values]
        if op.name == "memref.global":
            types.append(op.attributes["type"].value)
        counts = [count for kind in types if kind not in seen for count in _type_counts(kind)]
        seen.update(types)
        if op.name in ("arith.constant", "tosa.const", "memref.global"):
            counts.append((limits.CONSTANT_BYTES, _bytes(types[0])))
        if _is_linalg(op):
            counts += _linalg_counts(op)
        for limit, found in counts:
            if found > limit.most:
                raise limit.refusal(source_location(op.location), found)
    _check_totals(module)


def _type_counts(kind: ir.Type) -> list[Count]:
    if isinstance(kind, ir.IntegerType):
        return [(limits.INTEGER_BITS, kind.width)]
    if not isinstance(kind, ir.RankedTensorType | ir.MemRefType | ir.VectorType):
        return []
    size = limits.VECTOR_ELEMENTS if isinstance(kind, ir.VectorType) else limits.ELEMENTS
    return [(limits.RANK, kind.rank), (size, _elements(kind)), *_type_counts(kind.element_type)]


def _elements(kind: ir.Type) -> int:
    """A size that is dynamic or 0 counts as 1: the others must fit an index all the same."""
    return int(math.prod(max(size, 1) for size in kind.shape))


def _bytes(kind: ir.Type) -> int:
    shaped = isinstance(kind, ir.RankedTensorType | ir.MemRefType)
    if shaped and isinstance(kind.element_type, ir.IntegerType | ir.FloatType):
        return _elements(kind) * element_bytes(kind.element_type)
    return 0


def _is_linalg(op: ir.Operation) -> bool:
    return op.name.startswith("linalg.") and len(op.regions) > 0


def _linalg_counts(op: ir.Operation) -> list[Count]:
    loops = len(op.attributes["iterator_types"]) if "iterator_types" in op.attributes else 0
    in_body = len(walk(op)) - 2  # The operation itself and its yield do not count.
    return [(limits.LOOPS, loops), (limits.BODY_OPERATIONS, in_body)]


def _check_totals(module: ir.Module) -> None:
    """Every call is inlined, so a few functions that call each other twice can be too many."""
    functions = {op.attributes["sym_name"].value: op for op in walk(module, "func.func")}
    calls = {
        name: Counter(call.attributes["callee"].value for call in walk(op, "func.call"))
        for name, op in functions.items()
    }
    totals: dict[str, tuple[int, int]] = {}
    for name in _callees_first(calls):
        own = walk(functions[name])
        every, linalg = len(own), sum(map(_is_linalg, own))
        for callee, times in calls[name].items():
            inlined = totals.get(callee, (0, 0))
            every, linalg = every + times * inlined[0], linalg + times * inlined[1]
        where = source_location(functions[name].location)
        limits.LINALG_OPERATIONS.check(linalg, where)
        limits.OPERATIONS.check(every, where)
        totals[name] = every, linalg


def _callees_first(calls: dict[str, Counter[str]]) -> list[str]:
    callees = {name: [each for each in called if each in calls] for name, called in calls.items()}
    while True:
        try:
            return list(TopologicalSorter(callees).static_order())
        except CycleError as recursion:  # A recursive call is not inlined.
            callee, caller, *_ = recursion.args[1]
            callees[caller].remove(callee)
