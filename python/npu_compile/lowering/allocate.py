"""Makes every buffer a part of one static arena, and checks that the program fits in memory."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects import marks
from npu_compile.dialects.base import ancestors, entry_function, error_at, index, replace_op, walk
from npu_compile.dialects.marks import SCRATCHPAD_OFFSET
from npu_compile.dialects.passes import Pass
from npu_compile.lowering.memrefs import buffer_bytes, is_row_major, only_passes_on, uses_of_aliases
from npu_compile.lowering.packing import Block, pack
from npu_compile.support import limits
from npu_compile.support.errors import in_units

MIB = 1 << 20
ARENA = "npu_arena"
ALIGNMENT = 128  # The widest bus moves so many bytes at once.
LARGEST_ON_STACK = 256  # It counts bytes.

_LOOPS = ("scf.for", "scf.while", "affine.for")

# After these, the buffer may be used in ways that cannot be followed.
_ESCAPES = ("memref.extract_aligned_pointer_as_index", "builtin.unrealized_conversion_cast")

Spans = dict[ir.Operation, tuple[int, int]]


@dataclass(frozen=True)
class Allocate(Pass):
    """Places every buffer in one static arena, which buffers share over time."""

    name: ClassVar[str] = "allocate"
    removes: ClassVar[tuple[str, ...]] = ("memref.alloc", "memref.dealloc")

    memory_mib: int = 64

    def apply(self, module: ir.Module) -> None:
        for op in walk(module, "memref.dealloc"):
            op.erase()
        buffers = walk(module, "memref.alloc", "memref.alloca", "memref.realloc")
        buffers = [op for op in buffers if _needs_arena(op)]
        spans: Spans = {}
        _number(module.operation, count(), spans)
        entry = entry_function(module)
        _refuse_recursion(module, buffers)
        packing = pack([_lifetime(op, entry, spans) for op in buffers], ALIGNMENT)
        check_fits(module, self.memory_mib, arena=packing.size)
        if buffers:
            arena = _declare_arena(module, packing.size)
            for op, offset in zip(buffers, packing.offsets, strict=True):
                _replace_with_view(op, arena, offset)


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
    for op in walk(module, "arith.constant"):  # Later passes would spell a splat out.
        size, value = _bytes(op.result.type), op.attributes["value"]
        if size > memory_mib * MIB and isinstance(value, ir.DenseElementsAttr) and value.is_splat:
            message = f"this constant takes {in_units(size)}, but memory.mib is {memory_mib}"
            raise error_at(op, message, more_memory(size))


def check_weights_fit(module: ir.Module, memory_mib: int) -> None:
    """Refuses an imported model before any hardware is made. It keeps all of its constants."""
    kinds = [op.result.type for op in walk(module, "arith.constant") if _bytes(op.result.type)]
    plain = Counter(_bytes(kind) for kind in kinds if str(kind.element_type) != "i4")
    packed = Counter(_bytes(kind) // 2 for kind in kinds if str(kind.element_type) == "i4")
    total = sum((plain | packed).elements())  # An embedding may share 4-bit weights, as bytes.
    if total > memory_mib * MIB:
        message = f"the model's weights take {in_units(total)}, but memory.mib is {memory_mib}"
        remedy = more_memory(total).replace(
            "use smaller tensors", "make them smaller with --weights"
        )
        raise error_at(entry_function(module), message, remedy)


def more_memory(needed: int) -> str:
    """Words the remedy for a program that needs so many bytes."""
    if needed // MIB < limits.MEMORY_MIB.most:
        return f"raise it with --set memory.mib={needed // MIB + 1}, or use smaller tensors"
    return f"use smaller tensors: the limit is {limits.MEMORY_MIB.most:,} {limits.MEMORY_MIB.what}"


def _bytes(kind: ir.Type) -> int:
    return buffer_bytes(kind) if isinstance(kind, ir.RankedTensorType | ir.MemRefType) else 0


def _needs_arena(op: ir.Operation) -> bool:
    kind = op.result.type
    if not kind.has_static_shape or op.name == "memref.realloc":
        raise error_at(
            op,
            f"the size of this buffer, {kind}, is known only at run time",
            "firmware has static memory only: give it its largest size, and take a slice of it",
        )
    if op.name == "memref.alloca" and buffer_bytes(kind) <= LARGEST_ON_STACK:
        return False
    if not is_row_major(kind):
        raise error_at(
            op,
            f"cannot allocate {kind}",
            "allocate a row-major memref in the default memory space, and take a view of it",
        )
    return True


def _number(op: ir.Operation, clock: Iterator[int], spans: Spans) -> None:
    """Gives each operation the times at which it starts and ends, in source order."""
    start = next(clock)
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                _number(inner.operation, clock, spans)
    spans[op] = (start, next(clock))


def _lifetime(op: ir.Operation, entry: ir.Operation, spans: Spans) -> Block:
    """A buffer lives from its first use to its last. A use in a loop lasts as long as the loop."""
    uses = uses_of_aliases(op.result)
    _check_one_at_a_time(op, uses)
    size, around = buffer_bytes(op.result.type), list(ancestors(op))
    is_plain = entry in around and all(len(r.blocks) <= 1 for a in around for r in a.regions)
    escapes = any(use.owner.name in _ESCAPES for use in uses)
    if escapes and (marks.number(op, "alignment") or 0) > ALIGNMENT:
        message = f"the address of this buffer is used, but is aligned to only {ALIGNMENT} bytes"
        raise error_at(op, message, "allocate more, and take an aligned view of that")
    if not is_plain or escapes:
        return Block(size, *spans[around[-1]])
    times: list[int] = []
    for use in uses:
        user = use.owner.operation
        if user.name.startswith("stream.strided"):  # Its generic is what touches the buffer.
            user = next(iter(user.result.uses)).owner.operation
        if entry in ancestors(user) and not (only_passes_on(use) and not len(user.regions)):
            times += spans[next(a for a in [user, *ancestors(user)] if a.parent in around)]
    return Block(size, min(times or spans[op]), max(times or spans[op]))


def _check_one_at_a_time(op: ir.Operation, uses: list[ir.OpOperand]) -> None:
    """Each allocation has one address, so its previous buffer must be dead when it runs again."""
    around = list(ancestors(op))
    for use in uses:
        user = use.owner.operation
        if user.parent not in around:
            continue
        loops = user.name.endswith(".yield") and user.parent.name in _LOOPS
        jumps = len(user.successors) and op.block != op.block.region.blocks[0]
        if loops or jumps or user.name == "func.return":
            raise error_at(
                op,
                "this buffer outlives the loop step or the call that allocates it",
                "firmware has static memory only: allocate it outside, and copy into it",
            )


def _refuse_recursion(module: ir.Module, buffers: list[ir.Operation]) -> None:
    recursive = [f for f in walk(module, "func.func") if f in _called_from(f)]
    for op in buffers:
        if any(function in ancestors(op) for function in recursive):
            raise error_at(
                op,
                "a recursive function cannot have buffers of its own",
                "firmware has static memory only: write the recursion as a loop",
            )


def _called_from(function: ir.Operation) -> set[ir.Operation]:
    symbols = ir.SymbolTable(function.parent)
    called: set[ir.Operation] = set()
    waiting = [function]
    while waiting:
        calls = walk(waiting.pop(), "func.call")
        new = {symbols[call.attributes["callee"].value].operation for call in calls} - called
        called |= new
        waiting += new
    return called


def _declare_arena(module: ir.Module, size: int) -> ir.Type:
    kind = ir.MemRefType.get([size], ir.IntegerType.get_signless(8))
    with ir.InsertionPoint.at_block_begin(module.body):
        memref.global_(
            ARENA,
            kind,
            sym_visibility="private",
            initial_value=ir.UnitAttr.get(),
            alignment=ALIGNMENT,
        )
    return kind


def _replace_with_view(op: ir.Operation, arena: ir.Type, offset: int) -> None:
    with op.location, ir.InsertionPoint(op):
        start = index(offset)
        view = memref.view(op.result.type, memref.get_global(arena, ARENA), start, [])
    replace_op(op, view)
