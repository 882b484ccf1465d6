"""Stops attention at the length so far, where a mask hides the rest of a cache.

A mask such as `arange(4096) <= position` is false from some length on. That *tail* passes through
the layers: the masked scores are -inf there, their exponentials 0, and so are the weights of the
values. A reduction to which the tail adds nothing may stop where the tail starts.

A mask may also be a huge finite number, which swallows a score but not another such number. A
softmax across the queries subtracts the mask from itself, for example. So nothing is concluded from
a value in which a finite mask has left its tail, until an exponential has made it small again.

This takes the scores and the values to be finite and far smaller than a mask, and each query to see
a key. That is why it is a part of the import, and not of the compiler, which keeps every bit.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, scf

from npu_compile.dialects.base import behind, defining_op, index, walk
from npu_compile.dialects.constants import constant_array
from npu_compile.dialects.elements import Element
from npu_compile.fusion.graph import VIEWS, behind_views
from npu_compile.importers.tails import KEPT, Known, is_finite_mask, results_in_tail
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Operation
from npu_compile.nest.digits import Digit
from npu_compile.nest.elements import element_at
from npu_compile.nest.inline import producer_inputs
from npu_compile.nest.limits import limit_loop
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.read import UnreadableError, is_shaped, read_nest
from npu_compile.nest.tables import Tensor, gather

SHORTEST = 16  # A shorter cache is summed whole.
MOST_POSITIONS = 1 << 12  # The core goes through a mask's positions one by one.

_P = arith.CmpIPredicate
# `index RELATION position` has this value from `index == position + offset` on.
_TAILS = {_P.slt: (0, 0), _P.sle: (0, 1), _P.sge: (1, 0), _P.sgt: (1, 1)}
_MIRRORED = {_P.slt: _P.sgt, _P.sle: _P.sge, _P.sge: _P.sle, _P.sgt: _P.slt}


@dataclass(frozen=True)
class Length:
    """The largest of `positions` plus `offset`. Every row of a mask has its tail from there on."""

    positions: ir.Value
    offset: int
    most: int

    @cached_property
    def value(self) -> ir.Value:
        """If a row has nothing before its tail, the length is `most`, as without this rewrite."""
        wide, maker = ir.IntegerType.get_signless(64), defining_op(self.positions)
        place = ir.InsertionPoint.after(maker) if maker else None
        with (
            self.positions.location,
            place or ir.InsertionPoint.at_block_begin(self.positions.owner),
        ):

            def length(row: ir.Value | int) -> ir.Value:
                position = element_at(self.positions, row)
                position = position if position.type == wide else arith.extsi(wide, position)
                low, high = (arith.constant(wide, n - self.offset) for n in (1, self.most))
                is_empty = arith.cmpi(_P.slt, position, low)
                inside = arith.select(is_empty, high, arith.minsi(position, high))
                total = arith.addi(inside, arith.constant(wide, self.offset))
                return arith.index_cast(ir.IndexType.get(), total)

            one, longest = index(1), length(0)
            if (rows := int(np.prod(self.positions.type.shape))) > 1:
                loop = scf.ForOp(one, index(rows), one, [longest])
                with ir.InsertionPoint(loop.body):
                    (so_far,) = loop.inner_iter_args
                    scf.YieldOp([arith.maxsi(so_far, length(loop.induction_variable))])
                longest = loop.result
            return arith.maxsi(longest, one)  # This shows later passes that it is never 0.


Tails = dict[Length, tuple[Digit, int]]  # Along this axis, all elements from there have these bits.


Finding = tuple[Length, int, Sequence[Known]]  # From the length on, a loop has these results.


def stop_at_masks(function: ir.Operation) -> None:
    tails: dict[ir.Value, Tails] = {}
    lengths: dict[Length, Length] = {}  # Equal ones are built once.
    stops: dict[ir.Operation, tuple[int, Length]] = {}
    huge: set[ir.Value] = set()  # These may hold a finite mask's number anywhere.
    for op in (each.operation for each in function.regions[0].blocks[0].operations):
        if op.name in VIEWS:
            continue
        read = {behind(value, VIEWS) for inner in walk(op) for value in inner.operands}
        has_tails, reads_huge = not tails.keys().isdisjoint(read), not huge.isdisjoint(read)
        may_find = not reads_huge and (has_tails or walk(op, "arith.cmpi"))
        if may_find and (nest := _nest_of(op)):
            for length, loop, results in (*_comparisons(nest), *_passed_on(nest, tails)):
                length = lengths.setdefault(length, length)
                if loop in nest.reduced and all(result is KEPT for result in results):
                    stops[op] = loop, length
                for value, output, result in zip(op.results, nest.outputs, results, strict=True):
                    axis = Digit.of(output.access, nest.bounds, loop)
                    whole = output.access.elements(nest.bounds) == np.prod(value.type.shape)
                    if axis and whole and isinstance(result, int):
                        tails.setdefault(value, {})[length] = axis, result
        masked = reads_huge or any(_has_finite_mask(v, tails[v]) for v in read if v in tails)
        if masked and op not in stops and not walk(op, "math.exp"):
            huge.update(v for v in op.results if v not in tails and _element(v) in FORMATS)
    for op, (loop, length) in stops.items():
        limit_loop(op, loop, length.value)


def _nest_of(op: ir.Operation) -> Nest[Tensor] | None:
    """It has the generic's own loops, and reads through views."""
    if op.name != "linalg.generic" or not op.results:
        return None
    try:
        nest = read_nest(op)
    except UnreadableError:
        return None
    if len(nest.bounds) != op.opview.indexing_maps[0].value.n_dims:
        return None
    return replace(nest, inputs=tuple(behind_views(each, nest.bounds) for each in nest.inputs))


def _has_finite_mask(value: ir.Value, tails: Tails) -> bool:
    return any(is_finite_mask(bits, _element(value)) for _, bits in tails.values())


def _element(value: ir.Value) -> str:
    return str(value.type.element_type if is_shaped(value) else value.type)


def _passed_on(nest: Nest[Tensor], tails: Mapping[ir.Value, Tails]) -> Iterator[Finding]:
    known: dict[tuple[Length, int], dict[int, int]] = {}
    for number in nest.streamed:
        operand = nest.inputs[number]
        for length, (axis, bits) in tails.get(operand.source, {}).items():
            if (loop := axis.loop_in(operand.access, nest.bounds)) is not None:
                known.setdefault((length, loop), {})[number] = bits
    for (length, loop), given in known.items():
        if loop in nest.reduced or not nest.reduced:
            yield length, loop, results_in_tail(nest, _uniform(nest) | given)


def _uniform(nest: Nest[Tensor]) -> dict[int, int]:
    """The bits of the inputs that are one constant."""
    found = {}
    for number, operand in enumerate(nest.inputs):
        values = None if number in nest.accumulators else _constant(operand, nest.bounds)
        if values is not None and values.size == 1:
            found[number] = int(np.array(values).view(f"u{values.itemsize}").item())
    return found


def _constant(operand: Operand[Tensor], bounds: tuple[int, ...]) -> np.ndarray | None:
    op = defining_op(operand.source) if isinstance(operand.source, ir.Value) else None
    if op is None or op.name != "arith.constant":
        return None
    if not is_shaped(op.result):
        return np.array(op.attributes["value"].value).astype(Element(str(op.result.type)).dtype)
    return gather(
        np.ascontiguousarray(constant_array(op.attributes["value"])), operand.access, bounds
    )


def _comparisons(nest: Nest[Tensor]) -> Iterator[Finding]:
    """Finds a body that compares a constant count along one loop with positions."""
    test = nest.kernel.nodes[nest.kernel.results[0]]
    if nest.reduced or len(nest.outputs) > 1 or not isinstance(test, Operation):
        return
    if test.name != "arith.cmpi" or max(test.operands) >= len(nest.inputs):
        return
    written = _P(int(dict(test.attributes)["predicate"]))
    sides = [_before_copies(nest.inputs[number], nest.bounds) for number in test.operands]
    orders = ((sides, written), (sides[::-1], _MIRRORED.get(written)))
    for (count, positions), relation in orders if written in _TAILS else ():
        values, source = _constant(count, nest.bounds), positions.source
        if values is None or not (isinstance(source, ir.Value) and is_shaped(source)):
            continue
        moving = [n for n in range(values.ndim) if np.diff(values, axis=n).any()]
        if len(moving) != 1 or (np.diff(values, axis=moving[0]) != 1).any():
            continue
        (loop,), (bits, offset), first = moving, _TAILS[relation], int(values.flat[0])
        varies = _constant(positions, nest.bounds) is None and not positions.access.strides[loop]
        few = np.prod(source.type.shape) <= MOST_POSITIONS and abs(first) < 2**31
        if varies and few and nest.bounds[loop] >= SHORTEST:
            yield Length(source, offset - first, nest.bounds[loop]), loop, [bits]


def _before_copies(operand: Operand[Tensor], bounds: tuple[int, ...]) -> Operand[Tensor]:
    """An exporter may broadcast the positions before it compares them."""
    while isinstance(operand.source, ir.Value) and (op := defining_op(operand.source)):
        try:
            copy = read_nest(op).simplified() if op.name == "linalg.generic" else None
        except UnreadableError:
            break
        whole = copy and copy.is_copy and copy.size == np.prod(operand.source.type.shape)
        found = producer_inputs(copy, 0, operand.access, bounds) if copy and whole else None
        if not found:
            break
        operand = behind_views(found[0], bounds)
    return operand
