"""
Answers which memory a memref is a part of, and what else may touch that.

A memref's base is the one whose pointer it shares, and its root is the allocation, global or
argument behind that. The two differ for a `memref.view`, such as a buffer in the arena. A memref's
aliases are all that come from it through views, casts, branches, loops and calls.
"""

import math
from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import linalg, memref

from npu_compile.dialects.base import DYNAMIC, ancestors, behind, defining_op, element_bytes, walk
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.nest import Operand
from npu_compile.nest.read import UnreadableError, is_shaped, shape_of

VIEWS = (
    "memref.subview", "memref.collapse_shape", "memref.expand_shape", "memref.reinterpret_cast",
    "memref.cast", "memref.transpose", "memref.extract_strided_metadata", "memref.reshape",
)  # fmt: skip
ROOTS = ("memref.alloc", "memref.alloca", "memref.get_global")
# These neither read nor write memory.
PASSIVE = (
    *VIEWS,
    *ROOTS,
    "memref.view",
    "arith.constant",
    "affine.apply",
    "ub.poison",
    "stream.channel",
)


def in_memory(value: ir.Value, access: Access, bounds: Sequence[int]) -> Access:
    """Applies a memref's strides to an access. The memref's offset is not added."""
    shape, strides = shape_of(value), value.type.get_strides_and_offset()[0]
    indices = coordinates(access, bounds, Access.row_major(shape), shape)
    if indices is None or DYNAMIC in strides:
        raise UnreadableError("an operand's strides are known only at run time")
    return Access(0, tuple(strides)).through(indices, len(bounds))


def operand_in_memory(operand: Operand[ir.Value], bounds: Sequence[int]) -> Operand[ir.Value]:
    value, access = operand.source, operand.access
    return Operand(value, in_memory(value, access, bounds)) if is_shaped(value) else operand


def base_of(value: ir.Value) -> ir.Value:
    """Finds the memref whose pointer `value` shares, and from whose start its offset counts."""
    return behind(value, VIEWS)


def root_of(value: ir.Value) -> ir.Value | None:
    """Finds the allocation, global or argument. It is None if a branch or a call decides."""
    base = base_of(value)
    op = defining_op(base)
    if op is None:
        return base if _function_of(base) else None
    if op.name == "memref.view":
        return root_of(op.operands[0])
    return base if op.name in ROOTS else None


def memory_of(root: ir.Value) -> object:
    """Identifies the memory of a root. A global goes by its name, since many values load it."""
    maker = defining_op(root)
    return maker.attributes["name"] if maker and maker.name == "memref.get_global" else root


def window_of(value: ir.Value) -> range | None:
    """Finds the bytes of its root that `base_of(value)` has, such as its part of the arena."""
    base = base_of(value)
    view = defining_op(base)
    if view is None or view.name != "memref.view":
        return range(1 << 62)
    whole, shift = view.operands[0], defining_op(view.operands[1])
    if (
        whole != root_of(value)
        or not is_static(base)
        or not shift
        or shift.name != "arith.constant"
    ):
        return None
    start = shift.attributes["value"].value
    return range(start, start + buffer_bytes(base.type))


def memories_of(value: ir.Value) -> frozenset[object]:
    """Collects every memory that `value` may be a part of, through branches and loops."""
    found: set[object] = set()
    seen, waiting = set(), [value]
    while waiting:
        base = base_of(waiting.pop())
        if base in seen:
            continue
        seen.add(base)
        if (root := root_of(base)) is not None:
            found.add(memory_of(root))
            continue
        op = defining_op(base) or base.owner.owner.operation
        ends = [block.operations[-1] for region in op.regions for block in region.blocks]
        waiting += [v for each in (op, *ends) for v in each.operands if is_buffer(v)]
        found.add(base)
    return frozenset(found)


def share_memory(one: object, other: object) -> bool:
    """Says whether both are memrefs that may be parts of one allocation."""
    if not all(isinstance(value, ir.Value) and is_buffer(value) for value in (one, other)):
        return False
    return not memories_of(one).isdisjoint(memories_of(other))


def before_casts(value: ir.Value) -> ir.Value:
    """Undoes the casts that hide a memref's static sizes, strides or offset."""
    while (op := defining_op(value)) and op.name == "memref.cast" and is_static(op.operands[0]):
        value = op.operands[0]
    return value


def new_copy(value: ir.Value) -> ir.Value:
    """Allocates a row-major buffer, and copies `value` into it."""
    buffer = memref.alloc(ir.MemRefType.get(value.type.shape, value.type.element_type), [], [])
    memref.copy(value, buffer)
    return buffer


def copy_with_linalg(copy: ir.Operation) -> None:
    with copy.location, ir.InsertionPoint(copy):
        linalg.copy(copy.operands[0], outs=[copy.operands[1]])
    copy.erase()


def argument_mark(value: ir.Value | None, key: str) -> int | None:
    """Reads an integer attribute of a function's argument."""
    if value is None or not isinstance(value, ir.BlockArgument):
        return None
    function = _function_of(value)
    if function is None or "arg_attrs" not in function.attributes:
        return None
    attributes = function.attributes["arg_attrs"][value.arg_number]
    return int(attributes[key].value) if key in attributes else None


def _function_of(argument: ir.Value) -> ir.Operation | None:
    parent = argument.owner.owner.operation
    is_entry_block = parent.name == "func.func" and parent.regions[0].blocks[0] == argument.owner
    return parent if is_entry_block else None


_READERS = (
    "memref.load", "memref.dim", "memref.rank", "memref.dealloc", "memref.prefetch", "affine.load",
    "affine.vector_load", "vector.load", "vector.transfer_read", "vector.maskedload",
    "vector.gather", "bufferization.to_tensor", "func.return", "func.call",
)  # fmt: skip


def is_buffer(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType | ir.UnrankedMemRefType)


def is_static(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType) and value.type.has_static_shape


def is_row_major(kind: ir.Type) -> bool:
    """Says whether it is a memref of static shape, in the default layout and memory space."""
    static = isinstance(kind, ir.MemRefType) and kind.has_static_shape
    return static and kind == ir.MemRefType.get(kind.shape, kind.element_type)


def buffer_bytes(shaped: ir.ShapedType) -> int:
    element = shaped.element_type
    if isinstance(element, ir.VectorType):  # LLVM pads the last axis to a power of two.
        *rows, columns = element.shape
        row = (1 << (columns - 1).bit_length()) * element_bytes(element.element_type)
        return int(math.prod([*shaped.shape, *rows, row]))
    return int(math.prod(shaped.shape)) * element_bytes(element)


def has_effects(op: ir.Operation) -> bool:
    """Says whether its body loads, stores or calls, so that it matters when `op` runs."""
    return any(
        inner.name.startswith("func.call") or any(map(is_buffer, inner.operands))
        for inner in walk(op)[1:]
    )


def uses_of_aliases(buffer: ir.Value) -> list[ir.OpOperand]:
    """Lists every use of every value that may be a part of `buffer`."""
    seen, waiting, uses = {buffer}, [buffer], []
    while waiting:
        for use in waiting.pop().uses:
            uses.append(use)
            for value in _passed_to(use):
                if is_buffer(value) and value not in seen:
                    seen.add(value)
                    waiting.append(value)
    return uses


def writers_of(buffer: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in uses_of_aliases(buffer) if _may_write(use)]


def may_be_written(buffer: ir.Value) -> bool:
    return bool(writers_of(buffer))


def is_constant_global(memory: object, module: ir.Module) -> bool:
    """Takes what `memories_of` gives."""
    symbols = ir.SymbolTable(module.operation)
    return (
        isinstance(memory, ir.FlatSymbolRefAttr) and "constant" in symbols[memory.value].attributes
    )


def only_passes_on(use: ir.OpOperand) -> bool:
    """Says whether a use makes an alias without touching the data."""
    return use.owner.operation.name != "func.call" and any(map(is_buffer, _passed_to(use)))


def _passed_to(use: ir.OpOperand) -> list[ir.Value]:
    """Lists the values that the operand may become."""
    op, number = use.owner.operation, use.operand_number
    if op.name == "func.call":
        blocks = _callee(op).regions[0].blocks
        return [*op.results, *([blocks[0].arguments[number]] if len(blocks) else [])]
    loop = op.parent if op.name == "scf.yield" else op
    if loop.name == "scf.for":
        carried = number - (len(op.operands) - len(loop.results))
        return [loop.results[carried], loop.regions[0].blocks[0].arguments[carried + 1]]
    if op.name in ("scf.yield", "scf.condition", "affine.yield", "memref.alloca_scope.return"):
        op = op.parent
    blocks = [*op.successors, *(region.blocks[0] for region in op.regions if len(region.blocks))]
    return [*op.results, *(argument for block in blocks for argument in block.arguments)]


def _callee(call: ir.Operation) -> ir.Operation:
    module = next(op for op in ancestors(call) if op.name == "builtin.module")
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
