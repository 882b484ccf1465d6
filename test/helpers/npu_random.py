"""Random transfers and jobs for `npu_program.Program`."""

import math
import random
from dataclasses import replace

import numpy as np

from helpers.npu_program import HANDOVER, MAIN_BYTES, NO_LEVEL, Program, Shape, Stream
from npu_compile.kernel.operations import bit_width

REGION = 4096  # each stream of a job has one of these to itself
REGIONS = 6


class RandomProgram(Program):
    def __init__(self, design, seed):
        super().__init__(design, seed)
        self.rng = random.Random(seed)
        self.kept = self.main + REGION * REGIONS
        self.lists = self.main + MAIN_BYTES  # Lists of indices grow down from here.
        self.copy(0, self.main, REGION * REGIONS)

    def add_any(self):
        choices = [self.add_transfer]
        choices += [self.add_shuffle] * bool(self.npu.dma.lanes)
        choices += [self.add_gather] * self.npu.dma.gathers
        choices += [self.add_vector_job] * 2 * bool(self.npu.vector)
        choices += [self.add_matrix_job] * 3 * bool(self.npu.matrix)
        self.free = self.rng.sample(range(0, REGION * REGIONS, REGION), REGIONS)
        self.rng.choice(choices)()

    def keep_results(self):
        """Copies out what was just written, before a later job can overwrite a wrong value."""
        for written in self.latest.writes:
            first, size = int(written.min()), int(written.max() - written.min()) + 1
            if first < self.main:
                self.copy(self.kept, first, size)
                self.kept += size

    def add_transfer(self):
        rng = self.rng
        counts = [rng.randint(1, 3) for _ in range(rng.randint(0, 3))]
        bounds = (rng.randint(1, rng.choice([4, 40, 2000]) if not counts else 40), *counts)
        kind = rng.choice(["in", "out", "fill"])
        inner = self._stream(bounds, 1, kind != "out", contiguous=0)
        self.free.append(self.main + rng.randrange(REGION * (REGIONS - 1)))
        outer = self._stream(bounds, 1, kind == "out", contiguous=0)
        destination, source = (outer, inner) if kind == "out" else (inner, outer)
        levels = list(zip(bounds, destination.strides, source.strides, strict=True))[1:]
        start = rng.randbytes(8) if kind == "fill" else source.pointer
        self.copy(destination.pointer, start, bounds[0], levels, rng.random() < 0.3)

    def add_shuffle(self):
        rng, element = self.rng, self.rng.choice([1, 2, 4])
        lanes, unit = self.npu.dma.lanes, rng.choice([1, element, 8])
        offsets = [unit * rng.randint(-20, 20) for _ in range(rng.randint(1, lanes))]
        count = rng.randint(1, 6 * lanes)
        step = rng.randint(-1, 1) * rng.randint(0, 800 // -(-count // len(offsets)))
        counts = [rng.randint(1, 2) for _ in range(rng.randint(0, 3))]
        source = self.free.pop() + REGION // 2 + rng.randrange(8)
        self.free.append(self.main + element * rng.randrange(REGION * (REGIONS - 1) // element))
        outer = self._stream((count, *counts), element, True, contiguous=0)
        while outer.strides[0] != element:
            self.free.append(self.main)
            outer = self._stream((count, *counts), element, True, contiguous=0)
        levels = [(n, to, rng.randint(-99, 99)) for n, to in zip(counts, outer.strides[1:])]
        self.shuffle(outer.pointer, source, count, element, offsets, step, levels)

    def add_gather(self):
        rng, index_bytes = self.rng, self.rng.choice([4, 8])
        size, count = rng.randint(1, rng.choice([8, 100])), rng.randint(1, 30)
        rows = rng.choice([1, 200, 5000, 70000])
        stride = rng.randint(0, 150_000 // rows)
        picks = np.array([rng.randrange(rows) for _ in range(count)], f"<i{index_bytes}")
        self.lists -= picks.nbytes
        self.put(self.lists, picks)
        indices, to = self.free.pop() + rng.randrange(99), self.free.pop() + rng.randrange(99)
        self.copy(indices, self.lists, picks.nbytes)
        table, pitch = self.main + rng.randrange(99), size + rng.randint(0, 9)
        self.gather(to, pitch, table, (rows, stride), size, indices, count, index_bytes)

    def add_vector_job(self):
        rng, engine = self.rng, self.npu.vector
        body = rng.choice(engine.datapath.kernels)
        can_reduce = not body.kernel.inputs[0].uniform and body.name != "narrow"
        levels = rng.randint(1, self.npu.loops.levels)
        reduced = rng.choice([0, rng.randint(0, levels)]) if can_reduce else 0
        row, column = (rng.choice([*range(reduced, levels)] * 4 + [NO_LEVEL]) for _ in range(2))
        column = rng.choice([row, row, column])
        shape = self._shape(engine, levels, reduced, row, column, NO_LEVEL, engine.lanes)
        self._vector_job(body, shape)

    def add_matrix_job(self):
        rng, engine = self.rng, self.npu.matrix
        names = [rng.choice(part.kernels).name for part in (engine.combine, engine.reduce)]
        levels = rng.randint(1, self.npu.loops.levels)
        reduced = rng.randint(0, min(3, levels))
        depths = range(reduced if engine.reorders else min(1, reduced))
        row, column = [*rng.sample(range(reduced, levels), levels - reduced), *[NO_LEVEL] * 2][:2]
        row, column = rng.sample([row, column], 2)
        depth = rng.choice([*depths] * 6 + [NO_LEVEL])
        shape = self._shape(engine, levels, reduced, row, column, depth, max(engine.shape))
        a = self._source(shape, shape.bounds, engine.a.bytes, rng.choice([depth, depth, row]))
        b_shape = replace(shape, row=NO_LEVEL)
        b = self._source(b_shape, shape.bounds, engine.b.bytes, rng.choice([column, column, depth]))
        a, b = _still_along(a, column), _still_along(b, row)
        initial = self._source(shape, shape.outer_bounds, engine.initial.bytes, column)
        if engine.handover and rng.random() < 0.5:
            handed = self.matrix(names, shape, a, b, initial, HANDOVER, rng.randint(2, 3))
            axes = (row, column, NO_LEVEL, shape.interleaved)
            axes = (level if level == NO_LEVEL else level - reduced for level in axes)
            shape = Shape(shape.bounds[reduced:] or (1,), 0, *axes, shape.interleave)
            self._vector_job(rng.choice(self.npu.vector.datapath.kernels), shape, handed)
        else:
            result = self._folded(shape, shape.outer_bounds, engine.result.bytes, True, column)
            self.matrix(names, shape, a, b, initial, result, rng.randint(2, 3))

    def _vector_job(self, body, shape, handed=None):
        inputs = []
        for number, each in enumerate(body.kernel.inputs):
            bounds = shape.bounds if number else shape.outer_bounds
            size = bit_width(each.type) // 8
            source = self.rng.randint(2, 3) if each.uniform else None
            inputs.append(source or self._source(shape, bounds, size, shape.column))
        if handed is not None:
            inputs[self.rng.randrange(len(inputs))] = HANDOVER
        sizes = [bit_width(body.kernel.nodes[node].type) // 8 for node in body.kernel.results]
        outputs = [self._folded(shape, shape.outer_bounds, n, True, shape.column) for n in sizes]
        if len(outputs) > 1 and self.rng.random() < 0.3:
            outputs[0] = None
        self.vector(body.name, shape, inputs, outputs, handed)

    def _shape(self, engine, levels, reduced, row, column, depth, width):
        rng = self.rng
        interleaved = rng.choice([*range(reduced, levels), row, row, NO_LEVEL])
        interleave = 1 if interleaved == NO_LEVEL else rng.randint(1, engine.interleave)
        bounds = [rng.randint(1, 3) for _ in range(levels)]
        for level in sorted({row, column, depth, interleaved} - {NO_LEVEL}):
            bounds[level] = rng.randint(1, width * rng.choice([1, 3, 5]))
        while math.prod(bounds) > 2000 or math.prod(bounds[reduced:]) > 400:
            level = rng.randrange(levels)
            bounds[level] = (bounds[level] + 1) // 2
        return Shape(tuple(bounds), reduced, row, column, depth, interleaved, interleave)

    def _source(self, shape, bounds, size, contiguous):
        if self.rng.random() < 0.15:
            return self.rng.getrandbits(8 * size)
        return self._folded(shape, bounds, size, False, contiguous)

    def _folded(self, shape, bounds, size, distinct, contiguous):
        """Sometimes splits the row level in two, and folds them back into one."""
        level, contiguous = shape.row, self.rng.choice([contiguous] * 3 + [NO_LEVEL])
        if level in (NO_LEVEL, shape.column) or self.rng.random() < 0.6:
            return self._stream(bounds, size, distinct, contiguous)
        count = self.rng.randint(1, bounds[level])
        split = (*bounds[:level], count, *bounds[level + 1 :], -(-bounds[level] // count))
        if distinct and math.prod(split) * size > REGION:
            return self._stream(bounds, size, distinct, contiguous)
        stream = self._stream(split, size, distinct, contiguous)
        *strides, outer = stream.strides
        return Stream(stream.pointer, size, tuple(strides), (count, outer - count * strides[level]))

    def _stream(self, bounds, size, distinct, contiguous):
        """Within a free region. With `distinct`, no two elements overlap."""
        rng, extent = self.rng, REGION + 1
        while extent > REGION:
            order = rng.sample(range(len(bounds)), len(bounds))
            strides, step, padded = [0] * len(bounds), 1, rng.random() < 0.7
            for level in sorted(order, key=lambda level: level != contiguous):
                if level != contiguous:
                    step += rng.choice([0, 0, 1, 5]) * padded
                strides[level] = step if distinct else rng.choice([step, step, 0, 1, 3])
                strides[level] *= size * rng.choice([1, 1, 1, -1])
                step *= bounds[level]
            if contiguous < len(bounds) and (size == 1 or rng.random() < 0.7):
                strides[contiguous] = size
            reach = [(bound - 1) * stride for bound, stride in zip(bounds, strides, strict=True)]
            extent = sum(map(abs, reach)) + size
        start = self.free.pop() + rng.randrange(0, REGION - extent + 1, size)
        return Stream(start - sum(n for n in reach if n < 0), size, tuple(strides))


def _still_along(source, level):
    """One `a` serves all of a block's columns, and one `b` all of its rows."""
    if not isinstance(source, Stream):
        return source
    return replace(source, strides=tuple(n * (k != level) for k, n in enumerate(source.strides)))
