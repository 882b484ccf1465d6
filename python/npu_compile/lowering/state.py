"""Says which globals are state, and lets bufferization update those of tensors in place.

Upstream copies a global's tensor whenever it is changed. But it writes an argument in place where
that is safe. So the state is an argument and a result while upstream runs, and then a global.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects import marks
from npu_compile.dialects.base import ancestors, behind, defining_op, replace_op, walk
from npu_compile.lowering.memrefs import (
    may_be_written,
    new_copy,
    only_passes_on,
    share_memory,
    uses_of_aliases,
)
from npu_compile.lowering.out_parameters import RESHAPES, replace_alloc
from npu_compile.nest.read import UnreadableError, read_nest

LOAD, STORE = "ml_program.global_load", "ml_program.global_store"


def written_globals(module: ir.Module) -> list[str]:
    """The globals that the module defines, and that some function may write."""
    written = {_symbol(op) for op in walk(module, STORE)}
    written |= {
        _symbol(op) for op in walk(module, "memref.get_global") if may_be_written(op.result)
    }
    return [
        name
        for op in walk(module, "memref.global", "ml_program.global")
        if (name := op.attributes["sym_name"].value) in written and "constant" not in op.attributes
        if "initial_value" in op.attributes or "value" in op.attributes
    ]


def mark_state(module: ir.Module, names: Iterable[str]) -> None:
    if found := list(map(ir.StringAttr.get, names)):
        marks.put(module.operation, marks.STATE, ir.ArrayAttr.get(found))


def state_names(module: ir.Module) -> list[str]:
    attributes = module.operation.attributes
    return [each.value for each in attributes[marks.STATE]] if marks.STATE in attributes else []


def _symbol(op: ir.Operation) -> str:
    name = op.attributes["global" if "global" in op.attributes else "name"]
    return str(ir.SymbolRefAttr(name).value[0])


def state_as_arguments(module: ir.Module, entry: ir.Operation) -> list[ir.Operation]:
    """Threads each mutable tensor through the entry, if only its outermost block touches it."""
    block, accesses = entry.regions[0].blocks[0], walk(module, LOAD, STORE)
    nested = {_symbol(op) for op in accesses if op.block != block}
    plain = {_symbol(op) for op in accesses} - nested
    threaded = [
        op
        for op in walk(module, "ml_program.global")
        if len(entry.regions[0].blocks) == 1 and op.attributes["sym_name"].value in plain
        if "value" in op.attributes and "is_mutable" in op.attributes
        if isinstance(op.attributes["type"].value, ir.RankedTensorType)
    ]
    if not threaded:
        return []
    current = {
        op.attributes["sym_name"].value: block.add_argument(
            op.attributes["type"].value, op.location
        )
        for op in threaded
    }
    for op in (op for op in accesses if _symbol(op) in current):
        if op.name == LOAD:
            replace_op(op, current[_symbol(op)])
        else:
            current[_symbol(op)] = op.operands[0]
            op.erase()
    _set_results(entry, [*_end(entry).operands, *current.values()])
    writable = [ir.DictAttr.get({})] * len(threaded)
    entry.attributes["arg_attrs"] = ir.ArrayAttr.get([*entry.attributes["arg_attrs"], *writable])
    return [_as_memref_global(op) for op in threaded]


def _as_memref_global(op: ir.Operation) -> ir.Operation:
    kind, name = op.attributes["type"].value, op.attributes["sym_name"].value
    with op.location, ir.InsertionPoint(op):
        buffer = ir.MemRefType.get(kind.shape, kind.element_type)
        first = op.attributes["value"]
        made = memref.GlobalOp(name, buffer, sym_visibility="private", initial_value=first)
    op.erase()
    return made.operation


def state_as_globals(entry: ir.Operation, threaded: Sequence[ir.Operation]) -> None:
    """Undoes `state_as_arguments` after bufferization. What was not updated in place is copied."""
    if not threaded:
        return
    block, count, homes = entry.regions[0].blocks[0], len(threaded), []
    for op, argument in zip(threaded, list(block.arguments)[-count:], strict=True):
        with op.location, ir.InsertionPoint.at_block_begin(block):
            homes.append(memref.get_global(argument.type, op.attributes["sym_name"].value))
        argument.replace_all_uses_with(homes[-1])
    for _ in threaded:
        block.erase_argument(len(block.arguments) - 1)
    if "arg_attrs" in entry.attributes:
        del entry.attributes["arg_attrs"]
    values = list(_end(entry).operands)
    moved = {
        number: home
        for number, home in enumerate(homes, len(values) - count)
        if behind(values[number], RESHAPES) != home
    }
    with entry.location, ir.InsertionPoint(_end(entry)):
        # All states change at once, so whatever lies in one that is overwritten is saved first.
        for number in [*range(len(values) - count), *moved]:
            if any(share_memory(values[number], home) for home in moved.values()):
                values[number] = new_copy(values[number])
        copies = [memref.CopyOp(values[number], home).operation for number, home in moved.items()]
    _set_results(entry, values[:-count])
    for copy in copies:
        with copy.location:
            if _may_overwrite(copy) and replace_alloc(copy.operands[0], copy.operands[1], block):
                copy.erase()


def _may_overwrite(copy: ir.Operation) -> bool:
    """Says whether the old state is dead by the time that the new one is computed."""
    new, home = behind(copy.operands[0], RESHAPES), copy.operands[1]
    maker = defining_op(new)
    if maker is None or maker.name != "memref.alloc":
        return False
    first = reduce(lambda a, b: a if a.is_before_in_block(b) else b, _touching(new, copy))
    return all(
        op.is_before_in_block(first) or (op == first and _is_in_step(op, home, new))
        for op in _touching(home, copy) - {copy}
    )


def _touching(buffer: ir.Value, beside: ir.Operation) -> set[ir.Operation]:
    """The operations in the block of `beside` that touch the buffer, or hold one that does."""
    uses = uses_of_aliases(buffer)
    users = (u.owner.operation for u in uses if len(u.owner.regions) or not only_passes_on(u))
    return {next(o for o in (op, *ancestors(op)) if o.parent == beside.parent) for op in users}


def _is_in_step(op: ir.Operation, old: ir.Value, new: ir.Value) -> bool:
    """Says whether each step reads only that element of `old` which it writes of `new`."""
    try:
        nest = read_nest(op)
    except UnreadableError:
        return False
    written = {o.access for o in nest.outputs if behind(o.source, RESHAPES) == new}
    reads = [o for o in nest.inputs if share_memory(o.source, old)]
    loads = any(share_memory(value, old) for inner in walk(op)[1:] for value in inner.operands)
    return not (nest.reduced or loads) and all(
        behind(o.source, RESHAPES) == old and written == {o.access} for o in reads
    )


def _end(function: ir.Operation) -> ir.Operation:
    return function.regions[0].blocks[0].operations[-1].operation


def _set_results(function: ir.Operation, values: Sequence[ir.Value]) -> None:
    end, arguments = _end(function), function.regions[0].blocks[0].arguments
    ir.Operation.create("func.return", [], values, loc=end.location, ip=ir.InsertionPoint(end))
    end.erase()
    kind = ir.FunctionType.get(list(arguments.types), [value.type for value in values])
    function.attributes["function_type"] = ir.TypeAttr.get(kind)
    if "res_attrs" in function.attributes:
        del function.attributes["res_attrs"]
