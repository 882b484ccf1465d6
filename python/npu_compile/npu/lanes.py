"""Writes a job of the vector engine in a form that keeps its lanes busy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from torch_mlir import ir

from npu_compile.fusion.extremes import NOWHERE, Extreme, as_extreme
from npu_compile.fusion.helpers import with_tile_starts
from npu_compile.fusion.layouts import Copy, Rates
from npu_compile.kernel.bodies import build_constant
from npu_compile.kernel.kernel import Constant, Input, Kernel
from npu_compile.nest.access import Access, Level, coalesce
from npu_compile.nest.nest import Nest, Operand, copy_nest, elementwise_nest
from npu_compile.nest.tables import Index, Table, Tensor, gather, laid_out, scalar_table
from npu_compile.nest.write import dense_temporary, temporary, with_index_tables
from npu_compile.npu.pe_settings import vector_settings
from npu_compile.npu.pieces import Assignment, write_assigned
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu, VectorEngine

MOST_ROWS = 64  # So many short rows may be joined into one.
COPIES = {"row": "it repeats a short row", "in": "it lays an operand out for the lanes"}
CORE_STEP = 12  # The core takes about so many cycles to gather one share.


@dataclass(frozen=True)
class LaneWriter:
    """`reason`, `name` and `fused` are those of the operation that is being written."""

    npu: Npu
    engine: VectorEngine
    strict: bool
    reason: str
    name: str
    fused: Sequence[str]

    def write(self, nest: Nest[Tensor], is_epilogue: bool) -> list[ir.Value] | None:
        """Takes a nest that maps as one job, and declines if it is best as it is."""
        if (extreme := as_extreme(nest)) and (count := self._shares(extreme)):
            return self._write_extreme(extreme, count)
        # An epilogue keeps the loops of its contraction.
        if not is_epilogue and (rows := self._rows_to_join(nest)):
            return self._write_joined(nest, *rows)
        rates = Rates(self.engine.lanes, self.engine.latency, self.npu.transfer_bytes)
        may_copy = self.npu.dma.lanes and not is_epilogue and not rates.turns_its_result(nest)
        if may_copy and (better := rates.rearrangement(nest)):
            for number, copy in better.copies.items():
                nest = nest.with_input(number, self._copied(nest, number, copy, "in"))
            return self._job(nest)
        return self._job(nest) if with_tile_starts(nest, None) else None

    def _job(self, nest: Nest[Tensor], suffix: str = "") -> list[ir.Value]:
        """Only gathering may find no place on the lanes."""
        nest = nest.with_accesses(lambda access: access.within(nest.bounds))
        zero = build_constant(Constant("i32", 0))
        forms = filter(None, (with_tile_starts(nest, zero), with_index_tables(nest)))
        assignment = Assignment(Unit.CORE, "this NPU's lanes cannot gather their shares")
        for form in forms:
            if settings := vector_settings(self.engine, form.kernel):
                nest, assignment = form, Assignment(Unit.VECTOR, self.reason, settings)
                break
        return write_assigned(nest, assignment, self.name + suffix, () if suffix else self.fused)

    def _cycles(self, nest: Nest[Tensor]) -> float:
        """Lanes lie along one loop, and each accumulator waits for its last step."""
        streams = [nest.inputs[n].access for n in nest.streamed]
        widths = [
            min(self.engine.lanes, nest.bounds[loop])
            for loop in nest.parallel
            if all(access.strides[loop] in (0, 1) for access in streams)
        ]
        waiting = prod(nest.reduction_bounds) * self.engine.latency
        return max(nest.size / max(widths, default=1), waiting) + self.npu.timing.helper_job

    def _maps(self, kernel: Kernel) -> bool:
        return vector_settings(self.engine, kernel) is not None

    def _shares(self, extreme: Extreme) -> int | None:
        """Chooses among how many accumulators the terms are shared, if that is faster."""
        nest, lanes, interleave = extreme.nest, self.engine.lanes, self.engine.interleave
        on_lanes, results = self._maps(extreme.gathering()), prod(nest.result_bounds)
        if extreme.stops:
            anywhere = Operand[Tensor](None, nest.outputs[0].access)
            parts = extreme.first_nan(anywhere, anywhere), extreme.up_to(anywhere)
            kernels = [extreme.with_nan(), *(with_index_tables(part).kernel for part in parts)]
            if not all(map(self._maps, kernels)):
                return None
        if self.strict and not on_lanes:
            return None

        def cycles(count: int) -> float:
            shared = self._cycles(_shared(nest, extreme.loop, count)) * (2 if extreme.stops else 1)
            last = min(count, lanes) * max(results, self.engine.latency)
            gathering = last + count / lanes * results if on_lanes else count * results * CORE_STEP
            return shared + gathering + 3 * self.npu.timing.helper_job

        counts = {lanes, interleave, lanes * interleave}
        counts = {count for count in counts if 1 < count <= nest.bounds[extreme.loop] // 2}
        best = min(sorted(counts), key=cycles, default=None)
        return best if best and cycles(best) < self._cycles(nest) else None

    def _made(self, nest: Nest[Tensor], suffix: str) -> tuple[Operand[Tensor], ...]:
        values = self._job(nest, suffix) or [output.source for output in nest.outputs]
        return tuple(replace(o, source=v) for o, v in zip(nest.outputs, values, strict=True))

    def _write_extreme(self, extreme: Extreme, count: int) -> list[ir.Value]:
        nest, loop, stop = extreme.nest, extreme.loop, None
        if extreme.stops:
            nowhere = Operand[Tensor](scalar_table(NOWHERE), Access.fixed(0, len(nest.bounds)))
            (stop,) = self._made(extreme.first_nan(_room(nest, "i32"), nowhere), "/nan")
            nest = extreme.up_to(stop)
        split = _shared(nest, loop, count)
        made = self._made(replace(split, outputs=tuple(_room(split, t) for t in extreme.types)), "")
        if rest := nest.bounds[loop] % count:
            done = split.bounds[loop]
            later = split.advanced(loop, done)
            for accumulator, operand in zip(later.accumulators, made, strict=True):
                later = later.with_input(accumulator or 0, operand)
            bounds = (*split.bounds[:loop], 1, *split.bounds[loop + 1 : -1], rest)
            made = self._made(replace(later, bounds=bounds, outputs=made), "/rest")
        firsts = tuple(split.inputs[number or 0] for number in split.accumulators)
        bounds, last = split.result_bounds, frozenset([len(nest.bounds)])
        gather = Nest(bounds, last, (*made, *firsts), split.outputs, (2, 3), extreme.gathering())
        lanes = self.engine.lanes
        if count > lanes > 1 and count % lanes == 0 and self._maps(gather.kernel):
            wide = _shared(gather, len(nest.bounds), lanes)
            rooms = tuple(_room(wide, kind) for kind in extreme.types)
            made = self._made(replace(wide, outputs=rooms), "/lanes")
            gather = replace(wide, bounds=wide.result_bounds, inputs=(*made, *wide.inputs[2:]))
            gather = replace(gather, reduced=frozenset([len(bounds)]))
        if stop is None:
            return self._job(gather, "/gather")
        outputs, value = list(gather.outputs), extreme.value
        outputs[value] = _room(gather, extreme.types[value])
        made = self._made(replace(gather, outputs=tuple(outputs)), "/gather")
        found = replace(
            made[value], access=Access(0, made[value].access.strides[: len(nest.bounds)])
        )
        ending = elementwise_nest(
            nest.result_bounds, [found, stop], [nest.outputs[value]], extreme.with_nan()
        )
        results = [operand.source for operand in made]
        values = self._job(ending, "/value")
        results[value : value + 1] = values
        return results if values else []

    def _rows_to_join(self, nest: Nest[Tensor]) -> tuple[int, int, int] | None:
        """
        Finds the loops along and over the short rows of an elementwise nest, and how many to join.

        Rows that follow each other in memory already count as one, unless an operand has the same
        row for all, as a bias has. With that row repeated, several of them do.
        """
        lanes, operands = self.engine.lanes, _streams(nest)
        if nest.reduced or any(isinstance(o.source, Index) for o in operands):
            return None
        levels = coalesce(
            [
                Level(bound, tuple(o.access.strides[loop] for o in operands), (loop,))
                for loop, bound in enumerate(nest.bounds)
            ],
            nest.size,
        )
        row = next((level for level in levels if set(level.strides) <= {0, 1}), None)
        if row is None or row.bound >= lanes:
            return None

        def cycles(rows: int) -> float:
            beats = -(-rows * row.bound // lanes) * nest.size / (rows * row.bound)
            return beats + (rows > 1) * 3 * (rows + self.npu.timing.helper_job)

        for level in levels:
            pairs = zip(row.strides, level.strides, strict=True)
            if level is row or any(step not in (0, row.bound * fine) for fine, step in pairs):
                continue
            bound = nest.bounds[level.loops[0]]
            counts = range(1, min(MOST_ROWS, bound // 4) + 1)
            # Rows that are left over take a job of their own.
            best = min(counts, key=lambda n: cycles(n) * (1.2 if bound % n else 1), default=1)
            if 1.5 * cycles(best) < cycles(1):
                return row.loops[0], level.loops[0], best
        return None

    def _write_joined(self, nest: Nest[Tensor], along: int, loop: int, rows: int) -> list[ir.Value]:
        split = nest.split_loop(loop, rows)
        for number in split.streamed:
            operand, kind = split.inputs[number], split.kernel.inputs[number]
            if operand.access.strides[along] and not operand.access.strides[loop]:
                split = split.with_input(number, self._repeated(split, operand, kind, number))
        values, rest = self._job(split), nest.bounds[loop] % rows
        if not rest:
            return values
        done = nest.bounds[loop] - rest
        later = nest.advanced(loop, done)
        outputs = (
            tuple(replace(o, source=v) for o, v in zip(later.outputs, values)) or later.outputs
        )
        bounds = (*nest.bounds[:loop], rest, *nest.bounds[loop + 1 :])
        return self._job(replace(later, bounds=bounds, outputs=outputs), "/rest")

    def _repeated(
        self, nest: Nest[Tensor], operand: Operand[Tensor], kind: Input, number: int
    ) -> Operand[Tensor]:
        """Stores the operand again, for each step of the last loop, in the result's order."""
        kept, like = [*operand.access.moving(), len(nest.bounds) - 1], nest.outputs[0]
        loops = sorted(kept, key=lambda loop: -abs(like.access.strides[loop]))
        bounds = tuple(n if loop in kept else 1 for loop, n in enumerate(nest.bounds))
        access = Access.dense_like(like.access, bounds)
        if isinstance(operand.source, Table):
            data = np.broadcast_to(gather(operand.source.data, operand.access, bounds), bounds)
            order = [*loops, *(loop for loop in range(len(bounds)) if loop not in kept)]
            return Operand(laid_out(data.transpose(order), kind.type)[0], access)
        return self._copied(nest, number, Copy(loops, access), "row")

    def _copied(self, nest: Nest[Tensor], number: int, copy: Copy, what: str) -> Operand[Tensor]:
        kind, shape = nest.kernel.inputs[number], [nest.bounds[n] for n in copy.loops]
        room = temporary(shape, ir.Type.parse(kind.type), nest.outputs[0].source)
        moving = copy_nest(nest.bounds, kind, nest.inputs[number], Operand(room, copy.access))
        moved = Assignment(Unit.DMA, COPIES[what])
        values = write_assigned(moving.with_loops(copy.loops), moved, f"{self.name}/{what}{number}")
        return Operand(values[0] if values else room, copy.access)


def _streams(nest: Nest[Tensor]) -> list[Operand[Tensor]]:
    return [*(nest.inputs[number] for number in nest.streamed), *nest.outputs]


def _shared(nest: Nest[Tensor], loop: int, count: int) -> Nest[Tensor]:
    """Gives every `count`th step of a reduced loop to one step of a new last loop."""
    return replace(nest.split_loop(loop, count), reduced=nest.reduced)


def _room(nest: Nest[Tensor], element: str) -> Operand[Tensor]:
    """Makes room for one of a reduction's results, laid out like its largest stream."""
    streams = (nest.inputs[number].access for number in nest.streamed)
    model = max(streams, key=lambda access: access.elements(nest.bounds))
    return dense_temporary(model, nest.result_bounds, element, nest.outputs[0].source)
