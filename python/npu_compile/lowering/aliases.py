"""Follows a buffer through views, casts, branches, loops and calls."""

import math

from torch_mlir import ir

from npu_compile.dialects.base import element_bytes

_READERS = (
    "memref.load", "memref.dim", "memref.rank", "memref.dealloc", "memref.prefetch", "affine.load",
    "affine.vector_load", "vector.load", "vector.transfer_read", "vector.maskedload",
    "vector.gather", "bufferization.to_tensor", "func.return", "func.call",
)  # fmt: skip


def is_buffer(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def buffer_bytes(shaped: ir.ShapedType) -> int:
    element = shaped.element_type
    if isinstance(element, ir.VectorType):  # LLVM pads the last axis to a power of two
        *rows, columns = element.shape
        row = (1 << (columns - 1).bit_length()) * element_bytes(element.element_type)
        return int(math.prod([*shaped.shape, *rows, row]))
    return int(math.prod(shaped.shape)) * element_bytes(element)


def uses_of_aliases(buffer: ir.Value) -> list[ir.OpOperand]:
    """Every use of every value that may be a part of `buffer`."""
    seen, waiting, uses = {buffer}, [buffer], []
    while waiting:
        for use in waiting.pop().uses:
            uses.append(use)
            for value in _passed_to(use):
                if is_buffer(value) and value not in seen:
                    seen.add(value)
                    waiting.append(value)
    return uses


def may_be_written(buffer: ir.Value) -> bool:
    return any(map(_may_write, uses_of_aliases(buffer)))


def only_passes_on(use: ir.OpOperand) -> bool:
    """Whether a use makes an alias without touching the data."""
    return use.owner.operation.name != "func.call" and any(map(is_buffer, _passed_to(use)))


def _passed_to(use: ir.OpOperand) -> list[ir.Value]:
    op, number = use.owner.operation, use.operand_number
    if op.name == "func.call":
        blocks = _callee(op).regions[0].blocks
        return [*op.results, *([blocks[0].arguments[number]] if len(blocks) else [])]
    if op.name in ("scf.for", "scf.yield") and (loop := _for_loop(op)) is not None:
        carried = number - (len(op.operands) - len(loop.results))
        return [loop.results[carried], loop.regions[0].blocks[0].arguments[carried + 1]]
    if op.name in ("scf.yield", "scf.condition", "affine.yield", "memref.alloca_scope.return"):
        op = op.parent
    blocks = [*op.successors, *(region.blocks[0] for region in op.regions if len(region.blocks))]
    return [*op.results, *(argument for block in blocks for argument in block.arguments)]


def _for_loop(op: ir.Operation) -> ir.Operation | None:
    loop = op if op.name == "scf.for" else op.parent
    return loop if loop.name == "scf.for" else None


def _callee(call: ir.Operation) -> ir.Operation:
    module = call.parent
    while module.name != "builtin.module":
        module = module.parent
    return ir.SymbolTable(module)[call.attributes["callee"].value].operation


def _may_write(use: ir.OpOperand) -> bool:
    op, number = use.owner.operation, use.operand_number
    if op.name == "memref.copy":
        return bool(number == 1)
    if op.name.startswith("linalg."):
        return bool(number >= len(op.operands) - _output_count(op))
    return "writable" in op.attributes or not (op.name in _READERS or only_passes_on(use))


def _output_count(op: ir.Operation) -> int:
    if "operandSegmentSizes" in op.attributes:
        return int(op.attributes["operandSegmentSizes"][1])
    return len(op.operands) // 2 if op.name == "linalg.reduce" else 1
