"""Sizes that only the run knows, and the static maxima that they stay within.

A slice `[0, %n)` of 4,096 rows has the size `%n` and the maximum 4,096. Memory and tiles are
planned for the maximum, and the loops stop at the size.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from torch_mlir import ir

from npu_compile.dialects.base import ancestors, defining_op
from npu_compile.dialects.elements import INDEX_BITS

SLICES = ("tensor.extract_slice", "memref.subview")
NEW = ("tensor.empty", "memref.alloc", "memref.alloca")
_INSERTION = "tensor.insert_slice"
_SAME_SHAPE = {"tensor.cast": 0, "memref.cast": 0, _INSERTION: 1, "tensor.insert": 1}
_RESHAPES = ("expand_shape", "collapse_shape")
_MOST_STEPS = 12  # An interval looks back through so many operations.

Interval = tuple[float, float]
_ANY: Interval = (-math.inf, math.inf)
_ROOMS: ContextVar[Callable[[ir.Value, ir.Block], float]] = ContextVar("rooms")


def is_open(extent: int) -> bool:
    return bool(ir.ShapedType.is_dynamic_size(extent))


def size_of(value: ir.Value, dim: int) -> ir.Value | None:
    """The index that gives a dynamic dimension its size, if one does."""
    value, dim = _origin(value, dim)
    op = defining_op(value)
    if op is None or op.name not in (*SLICES, *NEW) or not is_open(value.type.shape[dim]):
        return None
    before = sum(map(is_open, value.type.shape[:dim]))
    return op.opview.sizes[before] if op.name in SLICES else op.operands[before]


def most_of(value: ir.Value, dim: int) -> int | None:
    """The largest size that the dimension can have in a valid run, if that is known."""
    value, dim = _origin(value, dim)
    if not is_open(extent := value.type.shape[dim]):
        return int(extent)
    op, size = defining_op(value), size_of(value, dim)
    if op is None or size is None:
        return None
    most = _ROOMS.get(_room_for)(size, op.block)
    most = min(most, _room_in(op, size, deeply=True)) if op.name in SLICES else most
    return None if math.isinf(most) else max(0, int(most))


@contextmanager
def remembering_maxima() -> Iterator[None]:
    """For while no operation is erased. A cache's length has users in every layer of a model."""
    token = _ROOMS.set(cache(_room_for))
    try:
        yield
    finally:
        _ROOMS.reset(token)


def _room_for(size: ir.Value, block: ir.Block) -> float:
    """Each slice that surely runs with the block must fit its source."""
    owner, most = block.owner.operation, interval_of(size)[1]
    blocks = [block, *(each.block for each in (owner, *ancestors(owner)) if each.parent)]
    for user in (use.owner.operation for use in size.uses):
        if user.name in (*SLICES, _INSERTION) and user.block in blocks:
            most = min(most, _room_in(user, size, deeply=False))
    return most


def _room_in(view: ir.Operation, size: ir.Value, deeply: bool) -> float:
    source = view.operands[view.name == _INSERTION]
    given, room = iter(view.opview.sizes), math.inf
    parts = zip(*(view.attributes[f"static_{key}"] for key in ("offsets", "sizes", "strides")))
    for dim, (offset, length, step) in enumerate(parts):
        if is_open(length) and next(given) == size:
            extent = most_of(source, dim) if deeply else source.type.shape[dim]
            if extent is not None and not is_open(extent) and step > 0:
                room = min(room, -(-(extent - max(offset, 0)) // step))
    return room


def _origin(value: ir.Value, dim: int) -> tuple[ir.Value, int]:
    """Follows a dynamic dimension back through the operations that keep it."""
    while is_open(value.type.shape[dim]) and (op := defining_op(value)):
        if op.name in _SAME_SHAPE and op.operands[_SAME_SHAPE[op.name]].type.has_rank:
            value = op.operands[_SAME_SHAPE[op.name]]
        elif op.name.startswith("linalg."):
            value = op.operands[ir.OpResult(value).result_number - len(op.results)]
        elif op.name.startswith(("arith.", "math.")) and len(op.operands):
            if _chooses_a_size(op, dim):
                break
            value = op.operands[len(op.operands) - 1]
        elif op.name.endswith(_RESHAPES) and (found := _before_reshape(op, dim)) is not None:
            value, dim = op.operands[0], found
        else:
            break
    return value, dim


def _chooses_a_size(op: ir.Operation, dim: int) -> bool:
    """With one condition for the whole, the two sides of a choice may differ in size."""
    if op.name != "arith.select" or isinstance(op.operands[0].type, ir.ShapedType):
        return False
    first, second = (size_of(side, dim) or most_of(side, dim) for side in list(op.operands)[1:])
    return first is None or type(first) is not type(second) or first != second


def _before_reshape(op: ir.Operation, dim: int) -> int | None:
    """The dimension may only gain or lose neighbours of size 1."""
    groups = [[each.value for each in group] for group in op.attributes["reassociation"]]
    if op.name.endswith("expand_shape"):
        number, group = next((n, group) for n, group in enumerate(groups) if dim in group)
        return number if all(op.result.type.shape[d] == 1 for d in group if d != dim) else None
    long = [d for d in groups[dim] if op.operands[0].type.shape[d] != 1]
    return long[0] if len(long) == 1 else None


def interval_of(number: ir.Value, steps: int = _MOST_STEPS) -> Interval:
    """The least and the most that a signed integer can be, as far as clamps and constants show."""
    op = defining_op(number)
    if op is None or not steps:
        return _ANY
    if op.name == "arith.constant":
        return (op.attributes["value"].value,) * 2
    if op.name == "affine.min":
        results = op.attributes["map"].value.results
        known = [each.value for each in results if isinstance(each, ir.AffineConstantExpr)]
        return -math.inf, min(known, default=math.inf)
    if op.name not in _RULES:
        return _ANY
    low, high = _RULES[op.name](*(interval_of(value, steps - 1) for value in op.operands))
    may_wrap = op.name == "arith.addi" or _bits(op.operands[0]) > _bits(number)
    half = 1 << _bits(number) - 1
    return _ANY if may_wrap and not -half <= low <= high < half else (low, high)


def _bits(number: ir.Value) -> int:
    return int(number.type.width) if isinstance(number.type, ir.IntegerType) else INDEX_BITS


def _unsigned_minimum(a: Interval, b: Interval) -> Interval:
    most = min((high for low, high in (a, b) if low >= 0), default=None)
    return _ANY if most is None else (0, most)


_RULES: dict[str, Callable[..., Interval]] = {
    "arith.index_cast": lambda a: a,
    "arith.extsi": lambda a: a,
    "arith.addi": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "arith.minsi": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "arith.maxsi": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "arith.minui": _unsigned_minimum,
    "arith.remui": lambda _, b: (0, b[1] - 1) if b[0] > 0 else _ANY,
    "arith.andi": _unsigned_minimum,
    "arith.select": lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
}
