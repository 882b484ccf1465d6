"""Reads a function's generics as nests, seeing through views, copies and constants."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, replace_op, users, walk
from npu_compile.fusion.assertions import assertions_in, yielding_its_conditions
from npu_compile.fusion.fold import computed
from npu_compile.fusion.rescales import with_plain_rescales
from npu_compile.fusion.weights import with_bias_moved, without_zero_points
from npu_compile.kernel.bodies import constant_of
from npu_compile.kernel.float_forms import plain_form
from npu_compile.kernel.kernel import Input
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.inline import copied_from, inline_producer, producer_inputs
from npu_compile.nest.nest import Nest, Operand, copy_nest
from npu_compile.nest.read import (
    UnreadableError,
    has_bounded_size,
    has_static_shapes,
    is_shaped,
    read_nest,
    shape_of,
)
from npu_compile.nest.tables import (
    Bits,
    Table,
    Tensor,
    fits_a_word,
    gather,
    read_bits,
    scalar_table,
)

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "tensor.cast")
VIEWS = (*RESHAPES, "tensor.extract_slice")


@dataclass(frozen=True)
class NestNode:
    """The nest that now computes the results of `op`."""

    op: ir.Operation
    nest: Nest[Tensor]
    fused: tuple[ir.Operation, ...] = ()  # It has taken in the bodies of these.

    @property
    def name(self) -> str:
        return marks.text(self.op, marks.NAME) or "generic"

    @property
    def fused_names(self) -> list[str]:
        return list(dict.fromkeys(marks.text(op, marks.NAME) or "" for op in self.fused))

    @property
    def is_pure(self) -> bool:
        """A pure node returns tensors, and computes all of their elements."""
        pairs = zip(self.op.results, self.nest.outputs, strict=False)
        return bool(self.op.results) and all(
            output.access.elements(self.nest.bounds) == prod(shape_of(result))
            for result, output in pairs
        )

    def reads(self) -> Iterator[Tensor]:
        yield from (operand.source for operand in self.nest.inputs)
        if not self.is_pure:
            yield from (operand.source for operand in self.nest.outputs)


class NestGraph:
    def __init__(self, function: ir.Operation, move_biases: bool, any_size: bool = False) -> None:
        """With `any_size`, dynamic shapes are read too: only the bodies will matter."""
        self.function, self.move_biases, self.any_size = function, move_biases, any_size
        self.nodes: dict[ir.Operation, NestNode] = {}
        self.unreadable: dict[ir.Operation, str] = {}
        self.tables: dict[ir.Value, Table] = {}
        for op in walk(function, "linalg.generic"):
            if _erased_if_empty(op):
                continue
            try:
                self._add(op)
            except UnreadableError as reason:
                self.unreadable[op] = str(reason)
        self.originals = dict(self.nodes)  # Fusion changes `nodes`, and leaves these.
        self.drop_dead()

    def producer(self, source: Tensor) -> tuple[NestNode, int] | None:
        """Finds the node that computes `source`, and which of its results that is."""
        if isinstance(source, ir.OpResult) and source.owner.operation in self.nodes:
            return self.nodes[source.owner.operation], source.result_number
        return None

    def escapes(self, value: ir.Value, read: set[Tensor]) -> bool:
        """Says whether anything but a node uses `value`, or a view of it is among the `read`."""
        for use in value.uses:
            user = use.owner.operation
            if user.name in VIEWS:
                if user.result in read or self.escapes(user.result, read):
                    return True
            elif user not in self.originals and user.parent not in self.originals:
                return True
        return False

    def drop_dead(self) -> None:
        read: set[Tensor] = set()
        for op, node in reversed(list(self.nodes.items())):
            if op.results and not any(r in read or self.escapes(r, read) for r in op.results):
                del self.nodes[op]
            else:
                read.update(node.reads())

    def _add(self, op: ir.Operation) -> None:
        if op.parent.name.startswith("linalg."):
            raise UnreadableError("it is inside another operation's body")
        self._drop_proved_assertions(op)
        if self.any_size and has_bounded_size(op):
            self.nodes[op] = NestNode(op, in_plain_form(read_nest(op, any_size=True)))
            return
        node = NestNode(op, self._read(op))
        if node.is_pure and (results := computed(node.nest)):
            self.nodes[op] = self._folded(node, results)
            return
        nest = node.nest.simplified(_uniform_constants(node.nest))
        nest = replace(nest, kernel=with_plain_rescales(plain_form(nest.kernel))).simplified()
        nest = without_zero_points(nest) or nest
        self.nodes[op] = NestNode(op, self._without_bias(op, nest) if self.move_biases else nest)

    def _read(self, op: ir.Operation) -> Nest[Tensor]:
        nest = read_nest(op, self.any_size)
        if has_static_shapes(op) and not all(_inside(o, nest) for o in nest.inputs + nest.outputs):
            raise UnreadableError("it reaches outside an operand")
        nest = nest.simplified(_uniform_constants(nest))
        number = 0
        while number < len(nest.inputs):
            nest = self._resolved(nest, number)
            number += 1
        return replace(nest, kernel=plain_form(nest.kernel)).simplified()

    def _drop_proved_assertions(self, op: ir.Operation) -> None:
        """PyTorch checks that a BatchNorm's constant variances are not zero."""
        if assertions_in(op):
            with yielding_its_conditions(op) as twin:
                nest = self._read(twin)
                holds = None if nest.reduced else computed(nest)
            for assertion in assertions_in(op) if holds and holds[0].all() else ():
                assertion.erase()

    def _without_bias(self, op: ir.Operation, nest: Nest[Tensor]) -> Nest[Tensor]:
        """Moves a bias that `nest` adds to a sum into the first values of that sum."""
        sources = [operand.source for operand in nest.inputs]
        for number in nest.streamed:
            found = self.producer(sources[number])
            if found and found[0].is_pure and users(found[0].op.results[0], VIEWS) == [op]:
                total = found[0]
                if moved := with_bias_moved(total.nest, nest, number):
                    self.nodes[total.op] = replace(total, nest=moved[0])
                    return moved[1]
        return nest

    def _resolved(self, nest: Nest[Tensor], number: int) -> Nest[Tensor]:
        """Reads input `number` from where its data really is."""
        if nest.kernel.inputs[number].uniform:
            return nest
        operand = behind_views(nest.inputs[number], nest.bounds)
        if isinstance(operand.source, ir.Value) and (table := self._table(operand.source)):
            operand = replace(operand, source=table)
        nest = nest.with_input(number, operand)
        found = self.producer(operand.source)
        if not found or not found[0].nest.is_copy or not found[0].is_pure:
            return nest
        copy = found[0].nest
        operands = producer_inputs(copy, 0, operand.access, nest.bounds)
        if operands is None or not all(_as_easy_to_read(o, operand, nest) for o in operands):
            return nest
        if number not in nest.accumulators:
            return inline_producer(nest, number, copy, 0) or nest
        if not fits_a_word(ir.Type.parse(nest.kernel.inputs[number].type)):
            return nest
        first = copied_from(copy, operand.access, nest.bounds, scalar_table)
        return nest.with_input(number, first or operand)

    def _table(self, value: ir.Value) -> Table | None:
        op = defining_op(value)
        if value not in self.tables and op and op.name == "arith.constant" and is_shaped(value):
            element = value.type.element_type
            if fits_a_word(element):
                bits = read_bits(op.attributes["value"], str(element))
                self.tables[value] = Table(bits, str(element), value)
        return self.tables.get(value)

    def _folded(self, node: NestNode, results: list[Bits]) -> NestNode:
        """Records the results as tables for other nodes. For other readers, it copies the table."""
        nest = node.nest
        for value, output, result in zip(node.op.results, nest.outputs, results, strict=True):
            data = np.empty(shape_of(value), result.dtype)
            places = gather(np.arange(data.size, dtype=np.uint32), output.access, nest.bounds)
            data.reshape(-1)[places] = result
            self.tables[value] = Table(data, str(value.type.element_type))
        if len(results) > 1:
            return node
        table, (output,) = self.tables[node.op.result], nest.outputs
        copy = copy_nest(
            nest.result_bounds, Input(table.element), replace(output, source=table), output
        )
        return replace(node, nest=copy)


def in_plain_form(nest: Nest[Tensor]) -> Nest[Tensor]:
    """This is all that happens to a nest of a dynamic size, which keeps its loops and operands."""
    nest = nest.simplified(_uniform_constants(nest))
    return replace(nest, kernel=with_plain_rescales(plain_form(nest.kernel))).simplified()


def _erased_if_empty(op: ir.Operation) -> bool:
    """An operation with no iterations leaves its destinations as they are."""
    generic = op.opview
    for value, attribute in zip(op.operands, generic.indexing_maps, strict=True):
        extents = zip(attribute.value.results, shape_of(value), strict=True)
        if any(n == 0 and isinstance(index, ir.AffineDimExpr) for index, n in extents):
            replace_op(op, *list(generic.outputs)[: len(op.results)])
            return True
    return False


def _inside(operand: Operand[Tensor], nest: Nest[Tensor]) -> bool:
    if not isinstance(operand.source, ir.Value) or not operand.access.moving():
        return True
    shape = shape_of(operand.source)
    return coordinates(operand.access, nest.bounds, Access.row_major(shape), shape) is not None


def behind_views(operand: Operand[Tensor], bounds: tuple[int, ...]) -> Operand[Tensor]:
    """Follows an operand back through static slices and reshapes, while its access stays affine."""
    while isinstance(operand.source, ir.Value):
        view = defining_op(operand.source)
        if not view or view.name not in VIEWS:
            break
        source = view.operands[0]
        if not (is_shaped(source) and source.type.has_static_shape):
            break
        access = operand.access
        if view.name not in RESHAPES:
            if len(view.operands) > 1:  # An offset, a size or a stride is dynamic.
                break
            offsets, sizes, steps = (
                list(view.attributes[f"static_{key}"]) for key in ("offsets", "sizes", "strides")
            )
            indices = coordinates(access, bounds, Access.row_major(sizes), sizes)
            if indices is None:
                break
            rows = Access.row_major(shape_of(source)).strides
            start = sum(offset * row for offset, row in zip(offsets, rows, strict=True))
            strides = tuple(step * row for step, row in zip(steps, rows, strict=True))
            access = Access(start, strides).through(indices, len(bounds))
        operand = Operand(source, access)
    return operand


def _as_easy_to_read(before: Operand[Tensor], after: Operand[Tensor], nest: Nest[Tensor]) -> bool:
    """Is false if a transposition made rows contiguous that a reduction reads many times."""
    if not nest.reduced or after.access.elements(nest.bounds) == nest.size:
        return True
    steps = zip(before.access.strides, after.access.strides, strict=True)
    return all(old in (0, 1) for old, new in steps if new == 1)


def _uniform_constants(nest: Nest[Tensor]) -> dict[int, int]:
    """Finds the inputs that are one constant. Weights that merely happen to agree stay tables."""
    found = {}
    for number, operand in enumerate(nest.inputs):
        scalar = isinstance(operand.source, ir.Value) and constant_of(defining_op(operand.source))
        if scalar and number not in nest.accumulators:
            found[number] = scalar.bits
    for number in nest.streamed:
        table, access = nest.inputs[number].source, nest.inputs[number].access
        if isinstance(table, Table) and access.elements(nest.bounds) in (1, nest.size):
            data = gather(table.data, access, nest.bounds)
            if data.min() == data.max() and not (nest.reduced and data.size > 1):
                found[number] = int(data.flat[0])
    return found
