"""Every linalg operation that has maps and a body, on tensors or on memrefs.

Its meaning is a nest of loops that run in order. To be quick, the interpreter runs many iterations
at once, as lanes, wherever that cannot change a bit. Take `c[i] += a[i, k] * b[k]`:

- Different values of `i` write different elements, so `i` is spread over the lanes.
- The products do not depend on `c`, so they are computed for many values of `k` at once.
- The additions depend on `c`, so they are done for one `k` after another.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import linalg

from npu_compile.dialects.base import walk
from npu_compile.reference.buffers import Buffer, row_major
from npu_compile.reference.interpreter import Interpreter, Step
from npu_compile.reference.operations.folds import (
    FEW_LANES,
    as_rows,
    folded,
    only_selects,
    part,
    rows_alike,
    summed_products,
)
from npu_compile.reference.operations.indices import checked
from npu_compile.reference.operations.lanes import has_lanes
from npu_compile.reference.operations.maps import evaluator, loops_in, loops_told_apart, plain_loops
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import Data, Value, index, varies

MOST_LANES = 1 << 14  # More would leave the processor's cache.
MOST_TERMS = 1 << 18  # This bounds the lanes times the steps of a reduction that are made at once.
MOST_PRODUCTS = 1 << 22  # A sum of integer products takes more, as it never stores them.


def is_nest(op: ir.Operation) -> bool:
    return op.name.startswith("linalg.") and linalg.get_indexing_maps(op) is not None


class LoopRunner:
    def __init__(self, interpreter: Interpreter, op: ir.Operation) -> None:
        self.interpreter, self.op = interpreter, op
        self.maps = maps = [each.value for each in linalg.get_indexing_maps(op)]
        self.indices, self.plain = list(map(evaluator, maps)), list(map(plain_loops, maps))
        self.body = interpreter.block(op.regions[0].blocks[0])
        self.inputs = len(maps) - len(self.body.yielded)
        self.counters = {
            interpreter.slot(each.result): each.attributes["dim"].value
            for each in walk(op, "linalg.index")
            if _nest_around(each) == op
        }
        self.read = set(self.body.yielded).union(*(step.reads for step in self.body.steps))
        self.has_lanes = has_lanes(interpreter, op)

        loops, outputs = set(range(maps[0].n_dims)), maps[self.inputs :]
        self.moving = {n for m in outputs for e in m.results for n in loops_in(e)}
        self.told_apart = loops.intersection(*map(loops_told_apart, outputs))
        self.early, self.late = self._split_body()
        self.only_selects = only_selects(self.late, self.body.yielded)
        self._spread_over(self.told_apart)

    def _spread_over(self, loops: set[int]) -> None:
        self.spread = sorted(loops)
        self.ordered = [n for n in range(self.maps[0].n_dims) if n not in loops]
        # Otherwise an output moves with an ordered loop, as in `c[i + k] += ..`.
        self.reduces = self.moving <= loops
        self.sums_products = self._sums_products()

    def _lie_apart(self, outputs: Sequence[Buffer], bounds: Sequence[int]) -> bool:
        """Whether all moving steps write different elements, as `8 * i + j` does for j below 8."""
        sizes = [bound if n in self.moving else 1 for n, bound in enumerate(bounds)]
        if not 0 < prod(sizes) <= min(prod(each.shape) for each in outputs):
            return False
        point = np.ix_(*map(np.arange, sizes))
        places = (b.places(at(point)) for b, at in zip(outputs, self.indices[self.inputs :]))
        return all(np.size(x) == prod(sizes) and np.diff(np.sort(x, None)).all() for x in places)

    def _split_body(self) -> tuple[list[Step], list[Step]]:
        """The steps that do not depend on the outputs' old values, and those that do."""
        early, late, dependent = [], [], set(self.body.arguments[self.inputs :])
        for step in self.body.steps:
            if step.reads & dependent:
                late.append(step)
                dependent.update(step.results)
            else:
                early.append(step)
        return early, late

    def _sums_products(self) -> bool:
        """Whether the body ends in `c + a * b` on integers, and `c` has no other use."""
        if len(self.late) != 1 or not self.early or not self.reduces:
            return False
        multiply, add = self.early[-1], self.late[0]
        return (
            (multiply.op.name, add.op.name) == ("arith.muli", "arith.addi")
            and {*add.operands} == {*multiply.results, *self.body.arguments[self.inputs :]}
            and add.results == self.body.yielded
        )

    def __call__(self, *operands: Any) -> list[Value]:
        inputs, outputs = operands[: self.inputs], operands[self.inputs :]
        buffers = [
            each if isinstance(each, Buffer) else Buffer.viewing(each) for each in inputs
        ] + [each if isinstance(each, Buffer) else Buffer.holding(each) for each in outputs]
        bounds = self._bounds(buffers)
        if self.has_lanes and not self.moving <= self.told_apart:
            apart = self._lie_apart(buffers[self.inputs :], bounds)
            self._spread_over(self.moving if apart else self.told_apart)
        if self.has_lanes and not self._overlaps(buffers):
            for tile in self._tiles(bounds):
                self._run_tile(buffers, tile)
        else:
            for point in product(*map(range, bounds)):
                self._run_point(buffers, point)
        written = zip(buffers[self.inputs :], outputs, strict=True)
        return [buffer.frozen() for buffer, output in written if isinstance(output, Value)]

    def _bounds(self, buffers: Sequence[Buffer]) -> list[int]:
        sizes: dict[int | None, int] = {}
        for loops, buffer in zip(self.plain, buffers, strict=True):
            sizes = dict(zip(loops, buffer.shape)) | sizes
        return [sizes[loop] for loop in range(len(self.spread) + len(self.ordered))]

    def _overlaps(self, buffers: Sequence[Buffer]) -> bool:
        """Whether an iteration may touch what one in another lane writes."""
        frame = self.interpreter.frame
        captured = [frame[slot] for slot in self.read if isinstance(frame.get(slot), Buffer)]
        for number, output in enumerate(buffers[self.inputs :], self.inputs):
            if _folds_onto_itself(output):
                return True
            for n, other in enumerate([*buffers, *captured]):
                in_step = n < self.inputs and not self.ordered and self.maps[n] == self.maps[number]
                if n != number and not (in_step and _same(output, other)) and _meet(output, other):
                    return True
        return False

    def _tiles(self, bounds: Sequence[int]) -> Iterator[dict[int, range]]:
        """Boxes of iterations, in an order that keeps the order of each element's updates."""
        sizes = dict.fromkeys(range(len(bounds)), 1)
        terms = MOST_PRODUCTS if self.sums_products else MOST_TERMS
        for loops, most in ((self.spread, MOST_LANES), (self.ordered * self.reduces, terms)):
            for loop in reversed(loops):
                sizes[loop] = max(1, min(bounds[loop], most // prod(sizes.values())))
                if sizes[loop] < bounds[loop]:
                    break
        order = self.spread + self.ordered
        for starts in product(*(range(0, bounds[loop], sizes[loop]) for loop in order)):
            yield {n: range(at, min(at + sizes[n], bounds[n])) for n, at in zip(order, starts)}

    def _run_point(self, buffers: Sequence[Buffer], point: Sequence[Data]) -> None:
        places = self._enter(buffers, point)
        self.interpreter.perform(self.body.steps)
        self._leave(buffers, places)

    def _run_tile(self, buffers: Sequence[Buffer], tile: dict[int, range]) -> None:
        order = self.ordered + self.spread
        axes = np.ix_(*(np.arange(tile[loop].start, tile[loop].stop) for loop in order))
        point = [axes[order.index(loop)] for loop in range(len(order))]
        steps = tuple(len(tile[loop]) for loop in self.ordered)
        if prod(steps) == 1:
            return self._run_point(buffers, point)
        places = self._enter(buffers, point)
        self.interpreter.perform(self.early[:-1])
        if not (self.sums_products and self._add_products(steps)):
            self.interpreter.perform(self.early[-1:])
            self._reduce(steps, tile)
        return self._leave(buffers, places)

    def _add_products(self, steps: tuple[int, ...]) -> bool:
        """Does the last two steps for all points at once, if there is a quick way."""
        frame, multiply = self.interpreter.frame, self.early[-1]
        total = summed_products(multiply, *(frame[slot] for slot in multiply.operands), steps=steps)
        if total is not None:
            frame[multiply.results[0]] = total
            self.interpreter.perform(self.late)
        return total is not None

    def _enter(self, buffers: Sequence[Buffer], point: Sequence[Data]) -> list[Data]:
        """Gives the body its arguments and indices, and returns where its results go."""
        frame, found = self.interpreter.frame, []
        frame.update({slot: index(point[loop]) for slot, loop in self.counters.items()})
        for n, (buffer, slot) in enumerate(zip(buffers, self.body.arguments, strict=True)):
            if slot in self.read or n >= self.inputs:
                at = checked(self.interpreter, self.op, buffer.shape, self.indices[n](point))
                found.append(buffer.places(at))
            if slot in self.read:
                frame[slot] = buffer.read(found[-1])
        return found[len(found) - len(self.body.yielded) :]

    def _leave(self, buffers: Sequence[Buffer], places: Sequence[Data]) -> None:
        for buffer, at, slot in zip(buffers[self.inputs :], places, self.body.yielded, strict=True):
            value = self.interpreter.frame[slot].doubted(self.interpreter.control)
            if value.shape:
                at = np.broadcast_to(at, np.broadcast_shapes(np.shape(at), value.shape))
            buffer.write(at, value)

    def _reduce(self, steps: tuple[int, ...], tile: dict[int, range]) -> None:
        """Runs the late steps for each point of the ordered loops, which are the leading axes."""
        lanes = prod(len(tile[loop]) for loop in self.spread)
        frame, accumulators = self.interpreter.frame, self.body.arguments[self.inputs :]
        varying = {*self.body.arguments[: self.inputs], *self.counters}
        varying.update(*(s.results for s in self.early if s.op.name != "arith.constant"))
        needed = set(self.body.yielded).union(*(step.reads for step in self.late))
        terms = {slot: self._by_step(frame[slot], steps) for slot in varying & needed}
        if len(self.late) == len(terms) == len(accumulators) == 1:
            (step,), (rows,) = self.late, terms.values()
            if {*step.operands} == {*accumulators, *terms} and step.results == self.body.yielded:
                total = folded(step, frame[accumulators[0]], rows, lanes)
                if total is not None:
                    frame[step.results[0]] = total
                    return
        if self.only_selects and lanes < FEW_LANES < prod(steps):
            shape = tuple(len(tile[loop]) for loop in self.spread)
            self._select(terms, prod(steps), shape)
            return
        for number in range(prod(steps)):
            if number:
                frame.update(zip(accumulators, [frame[slot] for slot in self.body.yielded]))
            for slot, (data, doubts) in terms.items():
                doubts = doubts[number, ...] if varies(doubts) else doubts
                frame[slot] = Value(data[number, ...], doubts)
            self.interpreter.perform(self.late)

    def _select(self, terms: dict[int, Value], count: int, lanes: tuple[int, ...]) -> None:
        """Tries many terms at once against what is kept, and goes on after the first that tells.

        An argmax of 50,000 random terms changes its mind some ten times.
        """
        frame, accumulators = self.interpreter.frame, self.body.arguments[self.inputs :]
        kept = [as_rows(frame[slot], 1, lanes) for slot in accumulators]
        start, width = 0, 1
        while width := min(width, count - start):
            frame.update(zip(accumulators, kept))
            frame.update({slot: part(x, start, start + width) for slot, x in terms.items()})
            self.interpreter.perform(self.late)
            made = [as_rows(frame[slot], width, lanes) for slot in self.body.yielded]
            taken = min(width, *(1 + rows_alike(*both) for both in zip(made, kept)))
            kept = [part(x, taken - 1, taken) for x in made]
            start, width = start + taken, 2 * taken
        frame.update(zip(self.body.yielded, kept))

    def _by_step(self, value: Value, steps: tuple[int, ...]) -> Value:
        """Makes one leading axis of the ordered loops."""
        rest = value.shape[len(steps) :] if value.shape else (1,) * len(self.spread)
        return value.moved(lambda x: np.broadcast_to(x, steps + rest).reshape(-1, *rest))


def _folds_onto_itself(buffer: Buffer) -> bool:
    is_plain = buffer.strides == row_major(buffer.shape)
    return not is_plain and len(np.unique(buffer.places())) < prod(buffer.shape)


def _meet(a: Buffer, b: Buffer) -> bool:
    if a.data is b.data:
        return bool(np.isin(a.places(), b.places()).any())
    return np.may_share_memory(a.data, b.data)


def _same(a: Buffer, b: Buffer) -> bool:
    return a.data is b.data and (a.shape, a.strides, a.offset) == (b.shape, b.strides, b.offset)


def _nest_around(op: ir.Operation) -> ir.Operation:
    parent = op.parent.operation
    return parent if parent.name.startswith("linalg.") else _nest_around(parent)


@means("linalg.index")
def _index(_: Interpreter, __: ir.Operation) -> None:
    """The nest puts its indices into the frame."""
