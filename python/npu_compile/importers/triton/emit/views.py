"""Views of tensors over named loops, and the generics that compute one from others."""

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any, TypeVar, cast

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import tensor

from npu_compile.dialects.base import index
from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.tensors import reshaped
from npu_compile.importers.triton.graph.arithmetic import dtype_of, evaluator
from npu_compile.importers.triton.graph.fitting import (
    Digits,
    counted,
    edges_of,
    fit,
    is_chain,
    stride_at,
)
from npu_compile.importers.triton.graph.tables import Axis, Table, bits
from npu_compile.kernel.bodies import build_body, build_constant
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Operation
from npu_compile.kernel.operations import spelled
from npu_compile.nest import tables
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.read import is_shaped, shape_of
from npu_compile.nest.tables import Index, Tensor
from npu_compile.nest.write import write_nest

T = TypeVar("T")


@dataclass(frozen=True)
class View:
    """An element for each step of some loops. It stands still along any other loop."""

    source: ir.Value | Constant | Index  # A value is a tensor or a scalar.
    type: str
    offset: int = 0
    digits: tuple[tuple[Axis, Digits], ...] = ()

    @staticmethod
    def constant(value: Any, kind: str) -> "View":
        return View(Constant(kind, int(bits(np.asarray(value, dtype_of(kind))))), kind)

    @staticmethod
    def fitted(source: ir.Value | Constant | Index, kind: str, offsets: Table) -> "View | None":
        if (digits := fit(offsets.data)) is None:
            return None
        return View(source, kind, int(offsets.data.flat[0]), tuple(zip(offsets.axes, digits)))

    @staticmethod
    def dense(source: ir.Value, loops: Sequence[Axis]) -> "View":
        strides = Access.row_major([loop.size for loop in loops]).strides
        digits = ((loop, ((loop.size, n),)) for loop, n in zip(loops, strides) if loop.size > 1)
        return View(source, str(source.type.element_type), 0, tuple(digits))

    @property
    def loops(self) -> list[Axis]:
        return [loop for loop, _ in self.digits]

    @property
    def offsets(self) -> Table:
        lines = np.ix_(*(counted(digits) for _, digits in self.digits))
        return Table.of(np.int32(self.offset) + sum(lines), self.loops)

    @property
    def value(self) -> Array | None:
        """A constant's."""
        if not isinstance(self.source, Constant):
            return None
        dtype = dtype_of(self.type)
        return np.array(self.source.bits, f"u{dtype.itemsize}").view(dtype)

    @property
    def is_stored(self) -> bool:
        return isinstance(self.source, ir.Value) and is_shaped(self.source)

    def scalar(self) -> ir.Value:
        """The one element of a view that stands still."""
        if isinstance(self.source, Constant):
            return build_constant(self.source)
        if not self.is_stored:
            return self.source
        place = np.unravel_index(self.offset, shape_of(self.source))
        return tensor.extract(self.source, [index(int(n)) for n in place])


@dataclass(frozen=True)
class _Level:
    """One loop of a generic: a digit of a named loop, in which one step is `edge` of those."""

    loop: Axis
    edge: int
    size: int
    strides: tuple[int, ...]


class Generics:
    """Builds each generic only once. `made` remembers those whose results can be used here."""

    def __init__(self, made: MutableMapping[Hashable, Any]) -> None:
        self.made = made

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self.made:
            self.made[key] = make()
        return cast(T, self.made[key])

    def apply(self, op: str, *views: View, kind: str | None = None) -> View:
        """Integers that are the same in all steps are left to the core, as addresses are."""
        kind = kind or views[-1].type
        values = [view.value for view in views]
        if all(each is not None for each in values) and (evaluate := evaluator(op, kind)):
            return View.constant(evaluate(*values), kind)
        body = _single(op, views, kind)
        is_integer = all(each[0] == "i" for each in (kind, *(view.type for view in views)))
        if any(view.digits or (view.is_stored and not is_integer) for view in views):
            return self.compute(body, views)[0]
        made = self.once((body, views), lambda: build_body(body, [v.scalar() for v in views])[0])
        return View(made, kind)

    def cast(self, op: str, view: View, kind: str) -> View:
        return self.compute(_single(op, [view], kind), [view])[0]

    def compute(
        self, body: Kernel, views: Sequence[View], reduced: Axis | None = None, rows: bool = False
    ) -> list[View]:
        """With a loop to reduce, the last views are the first values, one for each result.

        With `rows`, the result is laid out as the last view is, so that rows of that stay rows.
        """
        views = self._aligned(views)
        levels = [
            each for each in _levels(views, [reduced] if reduced else [])
            if each.loop == reduced or any(each.strides)
        ]  # fmt: skip
        if rows:
            levels.sort(key=lambda each: -abs(each.strides[-1] or np.inf))
        levels.sort(key=lambda each: each.loop == reduced)
        kept = [each for each in levels if each.loop != reduced]
        strides = Access.row_major([each.size for each in kept]).strides
        results = self._generic(body, views, _merged(levels, views, reduced), reduced)
        digits = []
        for loop in sorted({each.loop for each in kept}):
            own = {e.edge: (e.size, n) for e, n in zip(kept, strides) if e.loop == loop}
            edges = sorted({1, loop.size, *own, *(edge * size for edge, (size, _) in own.items())})
            digits.append((loop, tuple(own.get(a, (b // a, 0)) for a, b in pairwise(edges))))
        return [View(each, str(each.type.element_type), 0, tuple(digits)) for each in results]

    def copy(self, view: View, into: View) -> ir.Value:
        """Returns the tensor behind `into` with these elements in it."""
        if not _is_aligned([view, into]):
            view = View.dense(self.spread(view, into.loops), into.loops)
        views = [view, into]
        levels = _merged(_levels(views, into.loops), views, None)
        bounds = tuple(each.size for each in levels)
        source, target = (
            Access(each.offset, tuple(level.strides[n] for level in levels))
            for n, each in enumerate(views)
        )
        return copied(bounds, view, source, into.source, target)

    def spread(self, view: View, loops: Sequence[Axis]) -> ir.Value:
        """A flat tensor with an element for each step of these loops, the last one fastest."""
        size = prod(loop.size for loop in loops)
        is_all = view.is_stored and prod(shape_of(view.source)) == size
        if is_all and view.offsets.as_indices().key == Table.counting(*loops).key:
            return flat(view.source)

        def make() -> ir.Value:
            return self.copy(view, View.dense(empty(size, view.type), loops))

        return self.once((view, tuple(loops)), make)

    def _aligned(self, views: Sequence[View]) -> Sequence[View]:
        """Copies those views whose loops carry at places where the others' cannot."""
        if _is_aligned(views):
            return views
        found: list[View] = []
        for view in views:
            view = View.fitted(view.source, view.type, view.offsets) or view
            if not _is_aligned([*found, view]):
                view = View.dense(self.spread(view, view.loops), view.loops)
            found.append(view)
        return found

    def _generic(
        self, body: Kernel, views: Sequence[View], levels: Sequence[_Level], reduced: Axis | None
    ) -> list[ir.Value]:
        bounds = tuple(each.size for each in levels) or (1,)
        summed = frozenset(n for n, each in enumerate(levels) if each.loop == reduced)
        accesses = [
            Access(view.offset, tuple(level.strides[n] for level in levels) or (0,))
            for n, view in enumerate(views)
        ]
        key = body, bounds, summed, tuple((v.source, a) for v, a in zip(views, accesses))
        return self.once(key, lambda: _written(body, views, accesses, bounds, summed))


def _single(op: str, views: Sequence[View], kind: str) -> Kernel:
    builder = KernelBuilder()
    operands = tuple(builder.add(Input(view.type)) for view in views)
    return builder.finish([builder.add(spelled(op, operands, kind))])


def _written(
    body: Kernel,
    views: Sequence[View],
    accesses: Sequence[Access],
    bounds: tuple[int, ...],
    summed: frozenset[int],
) -> list[ir.Value]:
    shape = [size for n, size in enumerate(bounds) if n not in summed]
    written = Access(0, (*Access.row_major(shape).strides, *[0] * len(summed))).within(bounds)
    kinds = [ir.Type.parse(body.nodes[n].type) for n in body.results]
    outputs = tuple(Operand[Tensor](tensor.empty(shape, kind), written) for kind in kinds)
    carried = len(kinds) if summed else 0
    kernel, inputs = _bound(body, views, accesses, carried)
    firsts = tuple(range(len(inputs) - carried, len(inputs))) or (None,) * len(kinds)
    return list(write_nest(Nest(bounds, summed, inputs, outputs, firsts, kernel))[0].results)


def _bound(
    body: Kernel, views: Sequence[View], accesses: Sequence[Access], carried: int = 0
) -> tuple[Kernel, tuple[Operand[Tensor], ...]]:
    """The body with constants in place, and the operands that are left."""
    builder, arguments, inputs = KernelBuilder(), [], list[Operand[Tensor]]()
    for number, (view, access) in enumerate(zip(views, accesses, strict=True)):
        source, is_first = view.source, number >= len(views) - carried
        if isinstance(source, Constant) and not is_first:
            arguments.append(builder.add(source))
            continue
        if isinstance(source, Index) and not is_first:
            place = builder.add(Input("index"))
            is_plain = view.type == "index"
            cast_to = Operation("arith.index_cast", (place,), view.type)
            arguments.append(place if is_plain else builder.add(cast_to))
        else:
            is_uniform = body.inputs[number].uniform or not (view.is_stored or is_first)
            arguments.append(builder.add(Input(view.type, is_uniform)))
        if isinstance(source, Constant):
            source = tables.scalar_table(source)
        elif isinstance(source, Index) and is_first:
            counting = np.arange(int(view.offsets.data.max()) + 1)
            source = tables.Table(bits(counting.astype(dtype_of(view.type))), view.type)
        inputs.append(Operand(source, access))
    return builder.finish(builder.inline(body, arguments)), tuple(inputs)


def copied(
    bounds: tuple[int, ...], view: View, read: Access, target: ir.Value, written: Access
) -> ir.Value:
    """Copies from the source of `view` into a part of `target`."""
    if not bounds:
        bounds, read, written = (1,), Access.fixed(read.offset, 1), Access.fixed(written.offset, 1)
    kernel, inputs = _bound(Kernel((Input(view.type),), (0,)), [view], [read])
    outputs = (Operand[Tensor](target, written),)
    return write_nest(Nest(bounds, frozenset(), inputs, outputs, (None,), kernel))[0].result


def _edges(views: Sequence[View], loop: Axis) -> list[int]:
    found = (edges_of(dict(view.digits).get(loop, ())) for view in views)
    return sorted({1, loop.size}.union(*found))


def _is_aligned(views: Sequence[View]) -> bool:
    return all(is_chain(_edges(views, loop)) for view in views for loop in view.loops)


def _levels(views: Sequence[View], more: Sequence[Axis]) -> list[_Level]:
    loops = sorted({*more, *(loop for view in views for loop in view.loops)})
    return [
        _Level(loop, a, b // a, tuple(stride_at(dict(v.digits).get(loop, ()), a) for v in views))
        for loop in loops
        for a, b in list(pairwise(_edges(views, loop)))[::-1]
    ]


def _merged(levels: Sequence[_Level], views: Sequence[View], reduced: Axis | None) -> list[_Level]:
    """Joins loops that continue each other, unless they are two loops of an operand's producer.

    Fusion could not put the producer inside a loop that runs on from one of its rows into the next.
    """

    def follows_rows(trial: Sequence[_Level]) -> list[bool]:
        bounds, found = [each.size for each in trial], []
        for n, view in enumerate(views):
            if view.is_stored:
                access = Access(view.offset, tuple(each.strides[n] for each in trial))
                shape = shape_of(view.source)
                found.append(
                    coordinates(access, bounds, Access.row_major(shape), shape) is not None
                )
        return found

    merged = list(levels)
    for n in reversed(range(len(levels) - 1)):
        outer, inner = merged[n : n + 2]
        if (outer.loop == reduced) != (inner.loop == reduced):
            continue
        if all(a == b * inner.size for a, b in zip(outer.strides, inner.strides)):
            trial = [*merged[:n], replace(inner, size=outer.size * inner.size), *merged[n + 2 :]]
            merged = trial if follows_rows(trial) == follows_rows(merged) else merged
    return merged


def empty(size: int, kind: str) -> ir.Value:
    return tensor.empty([size], ir.Type.parse(kind))


def flat(value: ir.Value) -> ir.Value:
    return reshaped(value, [prod(value.type.shape)])
