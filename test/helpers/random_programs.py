"""Seeded random programs: bodies, maps, reductions, contractions and views, chained."""

import random
from math import prod

import numpy as np

from helpers.evaluated import Evaluated, literal
from helpers.linalg_text import Function
from helpers.scalar_values import DTYPES, is_float, random_array

TYPES = ("i8", "i16", "i32")
BINARY = ("addi", "subi", "muli", "xori", "andi", "maxsi", "minui")
REDUCERS = ("addi", "maxsi", "xori", "subi")
FLOAT_BINARY = ("addf", "subf", "mulf", "divf", "maximumf", "minimumf")
LOOPS = "ijkl"


def supported_operations():
    """An --ops file for an NPU that can run every random program."""
    f = Function()
    results = []
    for element in TYPES:
        a, b = (f.argument((8,), element) for _ in range(2))
        results += [f.map([a, b], f"%y0 = arith.{op} %a, %b : T") for op in BINARY]
        others = [other for other in TYPES if other != element]
        results += [f.map([a], cast("%y0", "%a", element, other), other) for other in others]
    a, b = f.argument((8, 8), "i8"), f.argument((8, 8), "i8")
    results.append(f.named("matmul", [a, b], f.filled((8, 8), "i32")))
    c = f.argument((8,), "i32")
    results.append(f.map([c, c, c], "%m = arith.muli %a, %b : T; %y0 = arith.addi %m, %c : T"))
    return f.returning(*results)


def binary(element):
    return FLOAT_BINARY if is_float(element) else BINARY


def cast(result, value, have, want):
    wider = DTYPES[want].itemsize > DTYPES[have].itemsize
    if have == want:
        kind = "bitcast"
    elif not is_float(have):
        kind = "sitofp" if is_float(want) else "extsi" if wider else "trunci"
    elif not is_float(want):  # The cast is undefined for a NaN, or out of range.
        return (
            f"{result}l = arith.constant -99.0 : {have}; {result}h = arith.constant 99.0 : {have};"
            f"{result}a = arith.maxnumf {value}, {result}l : {have};"
            f"{result}b = arith.minnumf {result}a, {result}h : {have};"
            f"{result} = arith.fptosi {result}b : {have} to {want}"
        )
    elif {have, want} == {"f16", "bf16"}:
        return (
            f"{cast(f'{result}w', value, have, 'f32')}; {cast(result, f'{result}w', 'f32', want)}"
        )
    else:
        kind = "extf" if wider else "truncf"
    return f"{result} = arith.{kind} {value} : {have} to {want}"


class RandomProgram:
    """An NPU for `supported_operations` runs it alone. `f` has its inputs and right results."""

    types = TYPES

    def __init__(self, seed, steps=4, largest=3000):
        self.rng, self.largest = random.Random(seed), largest
        self.data = np.random.default_rng(seed)
        self.f = Evaluated(np.random.default_rng([seed, 1]))
        values = [self.f.argument(self.shape(self.rng.randint(1, 3)), self.rng.choice(TYPES))]
        moves = [self.elementwise] * 3 + [self.reduction, self.contraction, self.convolution]
        moves += [self.view] * 2
        for _ in range(self.rng.randint(1, steps)):
            values.append(self.rng.choice(moves)(values[-1], values))
        extra = self.rng.sample(values[1:-1], min(len(values) - 2, self.rng.random() < 0.3))
        self.text = self.f.returning(values[-1], *extra)

    def shape(self, rank):
        most = int(self.largest ** (1 / rank))
        return [self.rng.choice([1, 8, *[self.rng.randint(2, most)] * 6]) for _ in range(rank)]

    def operand(self, shape, element, values):
        earlier = [v for v in values if (list(v.shape), v.element) == (list(shape), element)]
        if earlier and self.rng.random() < 0.6:
            return self.rng.choice(earlier)
        if shape and self.rng.random() < 0.4:
            if is_float(element):
                return self.f.table(random_array(self.data, tuple(shape), element))
            return self.f.table(self.data.integers(-128, 128, shape).astype(DTYPES[element]))
        return self.f.argument(shape, element)

    def accessed(self, bounds, element, values):
        """An operand over some of the loops, in any order, direction and stride."""
        loops = self.rng.sample(list(bounds), self.rng.randint(0, len(bounds)))
        if self.rng.random() < 0.5:
            loops = list(bounds)
        forms = [
            self.rng.choice([(n, b)] * 6 + [(f"{b - 1} - {n}", b), (f"2 * {n} + 1", 2 * b)])
            for n, b in ((loop, bounds[loop]) for loop in loops)
        ]
        return ", ".join(t for t, _ in forms), self.operand([n for _, n in forms], element, values)

    def elementwise(self, x, values):
        bounds = dict(zip(LOOPS, x.shape, strict=False))
        element, result = (self.rng.choice([x.element, *self.types]) for _ in range(2))
        others = [self.accessed(bounds, element, values) for _ in range(self.rng.randint(0, 2))]
        lines, names = [cast("%t", "%a", x.element, element)], ["%t", *["%b", "%c"][: len(others)]]
        lines.append(
            f"%k = arith.constant {literal(self.rng.randint(-9, 99), element)} : {element}"
        )
        if bounds and not is_float(element) and self.rng.random() < 0.15:
            lines.append(f"%i = linalg.index {self.rng.randrange(len(bounds))} : index")
            lines.append(f"%n = arith.index_cast %i : index to {element}")
            names.append("%n")
        last = "%t"
        for n in range(self.rng.randint(1, 3)):
            other = self.rng.choice([*names, "%k"])
            lines.append(
                f"%s{n} = arith.{self.rng.choice(binary(element))} {last}, {other} : {element}"
            )
            last = f"%s{n}"
        order = self.rng.sample(list(bounds), len(bounds)) if self.rng.random() < 0.2 else bounds
        indices = f"{'; '.join([', '.join(bounds), *(t for t, _ in others)])} -> {', '.join(order)}"
        out = self.f.empty([bounds[n] for n in order], result)
        body = "; ".join([*lines, cast("%y0", last, element, result)])
        return self.f.generic(indices, [x, *(v for _, v in others)], [out], body)

    def first_values(self, shape, element, values):
        if self.rng.random() < 0.6:
            return self.f.filled(shape, element, self.rng.randint(-3, 3))
        return self.operand(shape, element, values)

    def reduction(self, x, values):
        bounds = dict(zip(LOOPS, x.shape, strict=False))
        kept = self.rng.sample(list(bounds), self.rng.randint(0, max(0, len(bounds) - 1)))
        out = self.first_values([bounds[n] for n in kept], x.element, values)
        operands = self.rng.choice(["%o0, %a", "%a, %o0"])
        reducers = FLOAT_BINARY if is_float(x.element) else REDUCERS
        body = f"%y0 = arith.{self.rng.choice(reducers)} {operands} : {x.element}"
        return self.f.generic(f"{', '.join(bounds)} -> {', '.join(kept)}", [x], [out], body)

    def multiply_add(self, indices, x, weights, shape, values):
        if is_float(element := x.element):
            ins = [x, self.operand(weights, element, values)]
            body = f"%m = arith.mulf %a, %b : {element}; %y0 = arith.addf %o0, %m : {element}"
            return self.f.generic(indices, ins, [self.first_values(shape, element, values)], body)
        if x.element != "i8":
            x = self.f.map([x], "%y0 = arith.trunci %a : T to i8", "i8")
        ins = [x, self.operand(weights, "i8", values)]
        body = (
            "%u = arith.extsi %a : i8 to i32; %w = arith.extsi %b : i8 to i32;"
            "%m = arith.muli %u, %w : i32; %y0 = arith.addi %o0, %m : i32"
        )
        return self.f.generic(indices, ins, [self.first_values(shape, "i32", values)], body)

    def contraction(self, x, values):
        if not x.shape or len(x.shape) > 3:
            return self.elementwise(x, values)
        bounds = dict(zip(LOOPS, x.shape, strict=False))
        own, summed = ", ".join(bounds), self.rng.choice(list(bounds))
        kept = [n for n in bounds if n != summed]
        bounds["n"] = self.rng.randint(
            1, max(2, min(40, 2 * self.largest * bounds[summed] // prod(x.shape)))
        )
        weights = [summed, "n", *self.rng.sample(kept, self.rng.random() < 0.3 and len(kept) > 0)]
        out = [*kept, "n"]
        for loops in (weights, out):
            if self.rng.random() < 0.35:
                self.rng.shuffle(loops)
        shapes = ([bounds[n] for n in loops] for loops in (weights, out))
        return self.multiply_add(
            f"{own}; {', '.join(weights)} -> {', '.join(out)}", x, *shapes, values
        )

    def convolution(self, x, values):
        if len(x.shape) != 3:
            x = self.f.argument(
                [self.rng.randint(3, 12), self.rng.randint(3, 12), self.rng.randint(1, 16)], "i8"
            )
        if self.rng.random() < 0.5:
            x = self.f.pad(x, (1, self.rng.randint(0, 1), 0), (1, 1, 0), self.rng.randint(-3, 3))
        stride, dilation = self.rng.choice([(1, 1), (1, 1), (2, 1), (1, 2), (2, 3)])
        window = [self.rng.randint(1, min(3, (n - 1) // dilation + 1)) for n in x.shape[:2]]
        size = [
            (n - (k - 1) * dilation - 1) // stride + 1
            for n, k in zip(x.shape, window, strict=False)
        ]
        read = f"h * {stride} + r * {dilation}, w * {stride} + s * {dilation}, c"
        channels, filters = x.shape[2], self.rng.randint(1, 12)
        if self.rng.random() < 0.35:
            shapes = [*window, channels], [*size, channels]
            return self.multiply_add(f"{read}; r, s, c -> h, w, c", x, *shapes, values)
        shapes = [filters, *window, channels], [*size, filters]
        return self.multiply_add(f"{read}; f, r, s, c -> h, w, f", x, *shapes, values)

    def view(self, x, values):
        rank, kind = len(x.shape), self.rng.choice(["slice", "pad", "concat", "reshape", "turn"])
        if not rank:
            return self.elementwise(x, values)
        if kind == "slice":
            steps = [self.rng.choice([1, 1, 2]) for _ in x.shape]
            offsets = [self.rng.randrange((n + 3) // 4) for n in x.shape]
            sizes = [(n - o - 1) // s + 1 for n, o, s in zip(x.shape, offsets, steps, strict=True)]
            return self.f.slice(
                x, offsets, [self.rng.randint((n + 1) // 2, n) for n in sizes], steps
            )
        if kind == "pad":
            low, high = ([self.rng.randint(0, 2) for _ in x.shape] for _ in range(2))
            return self.f.pad(x, low, high, self.rng.randint(-5, 5))
        if kind == "concat":
            return self.f.concat(
                self.rng.randrange(rank), x, self.operand(x.shape, x.element, values)
            )
        if kind == "reshape":
            size = prod(x.shape)
            rows = self.rng.choice([n for n in range(1, size + 1) if size % n == 0])
            return self.f.reshape(x, [rows, size // rows])
        loops = list(LOOPS[:rank])
        order = self.rng.sample(loops, rank)
        out = self.f.empty([x.shape[loops.index(n)] for n in order], x.element)
        body = cast("%y0", "%a", x.element, x.element)
        return self.f.generic(f"{', '.join(loops)} -> {', '.join(order)}", [x], [out], body)
