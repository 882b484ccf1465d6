"""Whether a program fits in main memory."""

from torch_mlir import ir

from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.marks import SCRATCHPAD_OFFSET
from npu_compile.lowering.aliases import buffer_bytes
from npu_compile.support import limits
from npu_compile.support.errors import in_units

MIB = 1 << 20


def check_fits(module: ir.Module, memory_mib: int, arena: int = 0) -> None:
    """Works before and after bufferization, so that a hopeless program is refused at once."""
    entry = entry_function(module)
    kind = entry.attributes["function_type"].value
    operands = zip(kind.inputs, entry.opview.arg_attrs, strict=True)
    in_memory = [operand for operand, marks in operands if SCRATCHPAD_OFFSET not in marks]
    defined = [op for op in walk(module, "memref.global") if "initial_value" in op.attributes]
    sizes = {
        "arguments and results": sum(map(_bytes, [*in_memory, *kind.results])),
        "constants": sum(_bytes(op.attributes["type"].value) for op in defined),
        "intermediate buffers": arena,
    }
    total = sum(sizes.values())
    if total > memory_mib * MIB:
        parts = ", ".join(f"{in_units(size)} of {what}" for what, size in sizes.items() if size)
        raise error_at(
            entry,
            f"the program needs {in_units(total)} of main memory ({parts}),"
            f" but memory.mib is {memory_mib}",
            more_memory(total),
        )
    for op in walk(module, "arith.constant"):  # a few bytes of text, which passes would spell out
        size, value = _bytes(op.result.type), op.attributes["value"]
        if size > memory_mib * MIB and isinstance(value, ir.DenseElementsAttr) and value.is_splat:
            message = f"this constant takes {in_units(size)}, but memory.mib is {memory_mib}"
            raise error_at(op, message, more_memory(size))


def more_memory(needed: int) -> str:
    """The remedy for a program that needs so many bytes."""
    if needed // MIB < limits.MEMORY_MIB.most:
        return f"raise it with --set memory.mib={needed // MIB + 1}, or use smaller tensors"
    return f"use smaller tensors: the limit is {limits.MEMORY_MIB.most:,} {limits.MEMORY_MIB.what}"


def _bytes(kind: ir.Type) -> int:
    return buffer_bytes(kind) if isinstance(kind, ir.RankedTensorType | ir.MemRefType) else 0
