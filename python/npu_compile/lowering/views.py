"""Which memory a memref is a view of."""

from collections.abc import Sequence

from torch_mlir import ir

from npu_compile.dialects.base import defining_op
from npu_compile.lowering.aliases import is_buffer
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.read import UnreadableError

VIEWS = (
    "memref.subview", "memref.collapse_shape", "memref.expand_shape", "memref.reinterpret_cast",
    "memref.cast", "memref.transpose", "memref.extract_strided_metadata", "memref.reshape",
)  # fmt: skip
DYNAMIC = ir.ShapedType.get_dynamic_stride_or_offset()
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
    """An access to a memref's elements, with its strides applied. Its offset is not added."""
    shape, strides = list(value.type.shape), value.type.get_strides_and_offset()[0]
    indices = coordinates(access, bounds, Access.row_major(shape), shape)
    if indices is None or DYNAMIC in strides:
        raise UnreadableError("an operand's strides are known only at run time")
    return Access(0, tuple(strides)).through(indices, len(bounds))


def base_of(value: ir.Value) -> ir.Value:
    """The memref whose pointer `value` shares, and whose start its offset counts from."""
    while (op := defining_op(value)) and op.name in VIEWS:
        value = op.operands[0]
    return value


def root_of(value: ir.Value) -> ir.Value | None:
    """The allocation, global or argument of the function; None if a branch or a call decides."""
    base = base_of(value)
    op = defining_op(base)
    if op is None:
        return base if _function_of(base) else None
    if op.name == "memref.view":
        return root_of(op.operands[0])
    return base if op.name in ROOTS else None


def memories_of(value: ir.Value) -> frozenset[object]:
    """All that `value` may be a part of, through branches and loops: roots, or globals' names."""
    found: set[object] = set()
    seen, waiting = set(), [value]
    while waiting:
        base = base_of(waiting.pop())
        if base in seen:
            continue
        seen.add(base)
        if (root := root_of(base)) is not None:
            maker = defining_op(root)
            found.add(
                maker.attributes["name"] if maker and maker.name == "memref.get_global" else root
            )
            continue
        op = defining_op(base) or base.owner.owner.operation
        ends = [block.operations[-1] for region in op.regions for block in region.blocks]
        waiting += [v for each in (op, *ends) for v in each.operands if is_buffer(v)]
        found.add(base)
    return frozenset(found)


def argument_mark(value: ir.Value | None, key: str) -> int | None:
    """An integer attribute of a function's argument."""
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
