"""The pass that turns tensors into memrefs, and the entry's results into out-parameters."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import bufferization, linalg, memref, tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, entry_function, error_at, replace_op, users, walk
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.lowering.copies import add_missing_copies
from npu_compile.lowering.largest import allocate_the_largest
from npu_compile.lowering.loop_buffers import (
    give_loops_their_own_buffers,
    mark_carried_memrefs,
)
from npu_compile.lowering.memrefs import buffer_bytes
from npu_compile.lowering.out_parameters import results_to_parameters
from npu_compile.lowering.state import state_as_arguments, state_as_globals
from npu_compile.nest.limits import as_first_part

MOST_INSERTIONS = 32  # Upstream's analysis of a chain of them takes cubic time.

_ONE_SHOT = (
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map}"
)


@dataclass(frozen=True)
class Bufferize(Pass):
    """Turns tensors into memrefs, and the entry's results into out-parameters."""

    name: ClassVar[str] = "bufferize"

    def apply(self, module: ir.Module) -> None:
        _isolate_entry(module)
        run_upstream(module, "inline{default-pipeline=}", "symbol-dce")
        run_upstream(module, "convert-elementwise-to-linalg")
        state = state_as_arguments(module, entry_function(module))
        long = _long_concatenations(module)
        for op in walk(module, "tensor.pad", "tensor.concat"):
            if op not in long:
                _assemble_in_place(op)
        for op in walk(module, "linalg.fill", "tensor.empty")[::-1]:
            _clone_for_each_writer(op)
        for op in long:
            _assemble_in_memory(op)
        add_missing_copies(module)
        mark_carried_memrefs(module)
        run_upstream(module, "eliminate-empty-tensors")
        _one_shot(module)
        run_upstream(module, "cse", "canonicalize")
        allocate_the_largest(module)
        give_loops_their_own_buffers(module)
        run_upstream(module, "canonicalize")
        state_as_globals(entry_function(module), state)
        results_to_parameters(entry_function(module))
        for copy in walk(module, "memref.copy"):
            source = copy.operands[0].type
            if source.has_static_shape and buffer_bytes(source) == 0:
                copy.erase()
        run_upstream(module, "buffer-results-to-out-params", "cse", "canonicalize")


def _one_shot(module: ir.Module) -> None:
    for op in walk(module, "tensor.gather", "tensor.scatter", "tensor.bitcast"):
        raise error_at(
            op,
            f"MLIR cannot bufferize '{op.name}'",
            "write it as a linalg.generic, with tensor.extract where it looks up",
        )
    run_upstream(module, _ONE_SHOT)


def _isolate_entry(module: ir.Module) -> None:
    """Leaves the entry as the only public function, and keeps its tensors from being written."""
    entry = entry_function(module)
    name = entry.attributes["sym_name"].value
    if any(call.attributes["callee"].value == name for call in walk(module, "func.call")):
        inner = entry.clone(ir.InsertionPoint(module.body))  # The entry's own type will change.
        if marks.ENTRY in inner.attributes:
            del inner.attributes[marks.ENTRY]
        ir.SymbolTable.set_symbol_name(inner, f"npu.{name}")
        ir.SymbolTable.replace_all_symbol_uses(name, f"npu.{name}", module.operation)
    for function in walk(module, "func.func"):
        function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    del entry.attributes["sym_visibility"]
    read_only = ir.DictAttr.get({"bufferization.writable": ir.BoolAttr.get(False)})
    entry.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [
            read_only if isinstance(argument.type, ir.RankedTensorType) else ir.DictAttr.get({})
            for argument in entry.regions[0].blocks[0].arguments
        ]
    )


def _assemble_in_place(op: ir.Operation) -> None:
    """Turns a static pad or concat into insertions, whose sources can then be made in place."""
    parts = _pad_parts(op) if op.name == "tensor.pad" else _concat_parts(op)
    if not parts or not all(v.type.has_static_shape for v in [op.result, *(p for p, _ in parts)]):
        return
    kind = op.result.type
    with op.location, ir.InsertionPoint.at_block_begin(op.block):
        whole = tensor.empty(kind.shape, kind.element_type)
    if op.name == "tensor.pad":
        value = op.regions[0].blocks[0].operations[-1].operands[0]
        with op.location, ir.InsertionPoint(_earliest_place(op, value)):
            whole = linalg.fill(value, outs=[whole])
    with op.location, ir.InsertionPoint(op):
        for part, offsets in parts:
            shape = part.type.shape
            whole = tensor.insert_slice(part, whole, [], [], [], offsets, shape, [1] * len(shape))
    replace_op(op, whole)


def _long_concatenations(module: ir.Module) -> list[ir.Operation]:
    """Lists the static ones with many parts. The parts of a nested one count too."""
    parts: Counter[ir.Value] = Counter()
    found = []
    for op in walk(module, "tensor.concat"):
        count = sum(parts[value] or 1 for value in op.operands)
        if count <= MOST_INSERTIONS:
            parts[op.result] = count
        elif all(value.type.has_static_shape for value in (op.result, *op.operands)):
            found.append(op)
    return found


def _assemble_in_memory(concat: ir.Operation) -> None:
    """Gives each part a view of one buffer. To upstream, the views have nothing in common."""
    kind, parts = concat.result.type, _concat_parts(concat)
    with concat.location, ir.InsertionPoint.at_block_begin(concat.block):
        whole = memref.alloc(ir.MemRefType.get(kind.shape, kind.element_type), [], [])
        views = [memref.subview(whole, at, part.type.shape, [1] * kind.rank) for part, at in parts]
    with concat.location, ir.InsertionPoint(concat):
        alone = [_has_a_buffer_to_itself(part) for part, _ in parts]
        for (part, _), view, restrict in zip(parts, views, alone, strict=True):
            # With `restrict`, upstream computes the part in the view.
            bufferization.materialize_in_destination(
                None, part, view, restrict=restrict, writable=True
            )
        replace_op(concat, bufferization.to_tensor(kind, whole, restrict=True, writable=True))


def _has_a_buffer_to_itself(value: ir.Value) -> bool:
    """Says whether it comes from a new tensor through linalg operations, with no other reader."""
    while (maker := defining_op(value)) and len(users(value)) == 1:
        if not maker.name.startswith("linalg.") or len(maker.results) != 1:
            return bool(maker.name == "tensor.empty")
        value = maker.operands[-1]
    return False


def _pad_parts(pad: ir.Operation) -> list[tuple[ir.Value, list[int]]]:
    body = pad.regions[0].blocks[0]
    value = body.operations[-1].operands[0]
    maker = defining_op(value)
    if maker is not None and maker.name == "arith.constant" and maker.block == body:
        maker.move_before(pad)
    if len(pad.operands) > 1 or (value.owner if maker is None else maker.block) == body:
        return []  # The amounts or the value vary.
    return [(pad.operands[0], list(pad.attributes["static_low"]))]


def _concat_parts(concat: ir.Operation) -> list[tuple[ir.Value, list[int]]]:
    axis, offsets, parts = concat.attributes["dim"].value, [0] * concat.result.type.rank, []
    for part in concat.operands:
        parts.append((part, list(offsets)))
        offsets[axis] += part.type.shape[axis]
    return parts


def _earliest_place(pad: ir.Operation, value: ir.Value) -> ir.Operation:
    """Finds where to fill a pad's result: before the chain of writers that makes its source."""
    maker = defining_op(value)
    place, source = pad, pad.operands[0]
    while (writer := defining_op(source)) is not None and writer.block == pad.block:
        if not writer.name.startswith("linalg."):
            break
        if maker is not None and maker.block == pad.block and not maker.is_before_in_block(writer):
            if maker.name != "arith.constant":
                break
            maker.move_before(writer)
        place = writer
        source = writer.operands[source.result_number - len(writer.results)]
    return place


def _is_filled_in_part(whole: ir.Value) -> bool:
    """Says whether a first part of it is taken, written, and put back, which needs no copy."""
    takers = sorted(users(whole), key=lambda user: user.name)
    names = [user.name for user in takers]
    paired = names == ["tensor.extract_slice", "tensor.insert_slice"]
    return paired and bool(as_first_part(takers[0].result)[1])


def _clone_for_each_writer(op: ir.Operation) -> None:
    """Filling again is cheaper than the copy that sharing one destination would cost."""
    if not len(op.results) or _is_filled_in_part(op.result):
        return
    for use in list(op.result.uses):
        user = use.owner.operation
        outputs = range(len(user.operands) - len(user.results), len(user.operands))
        is_output = user.name.startswith("linalg.") and use.operand_number in outputs
        shared = len(list(op.result.uses)) > 1
        if shared and (is_output or op.name == "tensor.empty"):
            user.operands[use.operand_number] = op.clone(ir.InsertionPoint(user)).result
