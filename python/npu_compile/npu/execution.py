"""Finds the order in which the core will queue jobs and touch memory, as far as it is known."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from math import inf, prod

from torch_mlir import ir
from torch_mlir.dialects import arith, scf

from npu_compile.dialects import marks
from npu_compile.dialects.base import DYNAMIC, defining_op, element_bytes, walk
from npu_compile.lowering.memrefs import PASSIVE, is_buffer, memory_of, root_of, window_of
from npu_compile.nest.access import Access
from npu_compile.nest.limits import as_first_part
from npu_compile.nest.sizes import interval_of
from npu_compile.target.registers import Queue

MOST_STEPS = 1 << 20  # A loop with more is treated like one whose bounds are unknown.
EVERYWHERE = (-(1 << 62), 1 << 62)

Steps = dict[ir.Value, int]  # This holds the induction variables of the open loops.
Known = Callable[[Steps], int]


@dataclass(frozen=True)
class Touch:
    """An access to bytes `start + low` up to `start + high` of `memory`, or of any if None."""

    memory: object
    start: Known
    low: int
    high: int
    writes: bool


@dataclass(frozen=True, eq=False)
class Site:
    """A job, or an operation of the core, which has no queue."""

    op: ir.Operation
    queue: Queue | None
    touches: tuple[Touch, ...]
    takes_handover: bool = False

    def starting(self, steps: Steps) -> int:
        """Counts the loops around it, from the innermost, that are all in their first step."""
        for count, (variable, first) in enumerate(self._loops):
            if steps.get(variable) != first:
                return count
        return len(self._loops)

    @cached_property
    def _loops(self) -> list[tuple[ir.Value, int]]:
        known = ((loop, most_steps(loop.operation)) for loop in loops_around(self.op))
        counted = takewhile(lambda both: both[1], known)
        return [(loop.induction_variable, steps.start) for loop, steps in counted if steps]


@dataclass(frozen=True)
class Loop:
    variable: ir.Value
    steps: range
    body: list["Item"]
    may_end_early: bool = False  # The run takes only the first of its steps, or none.


@dataclass(frozen=True)
class Border:
    """The start or the end of a loop that may end early."""

    is_start: bool
    variable: ir.Value


@dataclass(frozen=True)
class Guard:
    """An `scf.if` whose condition follows from the steps of the loops around it."""

    condition: Known
    body: list["Item"]


@dataclass(frozen=True)
class Unknown:
    """Control flow that holds jobs, and whose path only the run will tell."""

    op: ir.Operation
    blocks: list[ir.Block]


Item = Site | Loop | Guard | Unknown


def read_block(block: ir.Block, open_loops: frozenset[ir.Value] = frozenset()) -> list[Item]:
    items: list[Item] = []
    for op in (each.operation for each in block.operations):
        if marks.QUEUE in op.attributes:
            items.append(_job(op, open_loops))
        elif any(
            marks.QUEUE in inner.attributes for inner in (walk(op) if len(op.regions) else ())
        ):
            items.append(_control_flow(op, open_loops))
        elif op.name not in PASSIVE and not op.name.startswith("stream."):
            touches = [touch for inner in walk(op) for touch in _core_touches(inner, open_loops)]
            items += [Site(op, None, tuple(touches))] if touches else []
    return items


def executed(items: list[Item], steps: Steps) -> Iterator[Site | Unknown | Border]:
    """Yields the sites in the order of the run, and keeps `steps` up to date for each."""
    for item in items:
        if isinstance(item, Loop):
            yield from [Border(True, item.variable)] * item.may_end_early
            for step in item.steps:
                steps[item.variable] = step
                yield from executed(item.body, steps)
            yield from [Border(False, item.variable)] * item.may_end_early
        elif isinstance(item, Guard):
            if item.condition(steps):
                yield from executed(item.body, steps)
        else:
            yield item


def loops_around(op: ir.Operation) -> Iterator[scf.ForOp]:
    """The innermost comes first."""
    while op := op.parent:
        if op.name == "scf.for":
            yield op.opview


def constant_steps(op: ir.Operation) -> range | None:
    """Returns the steps of an `scf.for` whose bounds are constants."""
    if op.name != "scf.for" or "unsignedCmp" in op.attributes:
        return None
    bounds = [known({}) for v in list(op.operands)[:3] if (known := _known(v, frozenset()))]
    return range(*bounds) if len(bounds) == 3 and bounds[2] > 0 else None


def most_steps(op: ir.Operation) -> range | None:
    """Returns the steps of an `scf.for` whose end has a static maximum, if it runs to that."""
    if (steps := constant_steps(op)) is not None or op.name != "scf.for":
        return steps
    (start, last), (_, end), (step, largest) = map(interval_of, list(op.operands)[:3])
    known = (
        start == last and 0 < step == largest and end < inf and "unsignedCmp" not in op.attributes
    )
    return range(int(start), int(end), int(step)) if known else None


def _length(items: list[Item]) -> int:
    return sum(
        len(getattr(item, "steps", [0])) * _length(item.body)
        if isinstance(item, Loop | Guard)
        else 1
        for item in items
    )


def _control_flow(op: ir.Operation, open_loops: frozenset[ir.Value]) -> Item:
    blocks = [block for region in op.regions for block in region.blocks]
    if op.name == "scf.if" and len(blocks) == 1 and (test := _known(op.operands[0], open_loops)):
        return Guard(test, read_block(blocks[0], open_loops))
    if (steps := most_steps(op)) is not None:
        variable = blocks[0].arguments[0]
        body = read_block(blocks[0], open_loops | {variable})
        loop = Loop(variable, steps, body, may_end_early=constant_steps(op) is None)
        if _length([loop]) <= MOST_STEPS:
            return loop
    return Unknown(op, blocks)


def _job(op: ir.Operation, open_loops: frozenset[ir.Value]) -> Site:
    queue = Queue(marks.number(op, marks.QUEUE) or 0)
    if op.name != "stream.generic":
        values = enumerate(op.operands)
        touches = [_touch(value, n == 1, open_loops) for n, value in values if is_buffer(value)]
        touches += [_touch(load.operands[0], False, open_loops) for load in walk(op, "memref.load")]
        return Site(op, queue, tuple(touches))
    makers = [maker for maker in map(defining_op, op.operands) if maker]
    touches = [
        _touch(maker.operands[0], maker.name.endswith("write"), open_loops)
        for maker in makers
        if maker.name.startswith("stream.strided")
    ]
    handed = queue == Queue.VECTOR and any(maker.name == "stream.channel" for maker in makers)
    return Site(op, queue, tuple(touches), handed)


def _core_touches(op: ir.Operation, open_loops: frozenset[ir.Value]) -> list[Touch]:
    if op.name in ("func.call", "func.call_indirect"):
        return [Touch(None, lambda _: 0, *EVERYWHERE, writes=True)]
    if op.name in PASSIVE or op.name == "memref.dim" or op.name.endswith(".yield"):
        return []
    read = len(op.opview.inputs) if op.name == "linalg.generic" else 0
    loads = op.name.endswith(".load")
    return [
        _touch(value, not loads and number >= read, open_loops)
        for number, value in enumerate(op.operands)
        if is_buffer(value)
    ]


def _touch(value: ir.Value, writes: bool, open_loops: frozenset[ir.Value]) -> Touch:
    value, _ = as_first_part(value)
    root, window, offset = root_of(value), window_of(value), _offset(value, open_loops)
    memory = None if root is None else memory_of(root)
    if window is None:
        return Touch(memory, lambda _: 0, *EVERYWHERE, writes)
    if offset is None:
        return Touch(memory, lambda _: 0, window.start, window.stop, writes)
    shift = window.start
    item = element_bytes(value.type.element_type)
    low, high = Access(0, tuple(value.type.get_strides_and_offset()[0])).span(value.type.shape)
    return Touch(
        memory, lambda steps: shift + item * offset(steps), item * low, item * (high + 1), writes
    )


def _offset(value: ir.Value, open_loops: frozenset[ir.Value]) -> Known | None:
    kind = value.type
    plain = isinstance(kind, ir.MemRefType) and not isinstance(kind.element_type, ir.VectorType)
    if not (plain and kind.has_static_shape and prod(kind.shape)):
        return None
    strides, offset = kind.get_strides_and_offset()
    if DYNAMIC in strides:
        return None
    if offset != DYNAMIC:
        return lambda _: int(offset)
    cast = defining_op(value)
    if cast and cast.name == "memref.reinterpret_cast" and len(cast.opview.offsets):
        return _known(cast.opview.offsets[0], open_loops)
    return None


def _known(value: ir.Value, open_loops: frozenset[ir.Value]) -> Known | None:
    """Reads `value` as a function of the open loops' steps."""
    op = defining_op(value)
    if op is None:
        return (lambda steps: steps[value]) if value in open_loops else None
    if op.name == "arith.constant" and isinstance(op.attributes["value"], ir.IntegerAttr):
        constant = int(op.attributes["value"].value)
        return lambda _: constant
    if op.name not in ("affine.apply", "arith.cmpi"):
        return None
    operands = [known for operand in op.operands if (known := _known(operand, open_loops))]
    if len(operands) < len(op.operands):
        return None
    if op.name == "affine.apply":
        return _expression(op.attributes["map"].value.results[0], operands)
    holds = _RELATIONS.get(op.attributes["predicate"].value)
    return (lambda steps: holds(operands[0](steps), operands[1](steps))) if holds else None


_RELATIONS = {int(arith.CmpIPredicate.eq): int.__eq__, int(arith.CmpIPredicate.sge): int.__ge__}
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ir.AffineAddExpr: int.__add__,
    ir.AffineMulExpr: int.__mul__,
    ir.AffineModExpr: int.__mod__,
}


def _expression(expr: ir.AffineExpr, dims: list[Known]) -> Known | None:
    if isinstance(expr, ir.AffineDimExpr):
        return dims[int(expr.position)]
    if isinstance(expr, ir.AffineConstantExpr):
        constant = int(expr.value)
        return lambda _: constant
    if (apply := _ARITHMETIC.get(type(expr))) is None:
        return None
    left, right = _expression(expr.lhs, dims), _expression(expr.rhs, dims)
    return (lambda steps: apply(left(steps), right(steps))) if left and right else None
