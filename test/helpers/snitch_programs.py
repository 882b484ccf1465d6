"""Seeded random f64 programs, many of which exceed one of Snitch's limits."""

import random
from math import prod

import numpy as np

from helpers.linalg_text import Function
from helpers.random_programs import RandomProgram

LOOPS = "ijklnpq"
ARITHMETIC = ("addf", "subf", "mulf")
EXTREMES = ("maxnumf", "minnumf", "maximumf", "minimumf")
PREDICATES = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno".split()  # noqa: SIM905
SPECIAL = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, -np.nan, 5e-324, -5e-324, 1.7e308)


class Doubles(Function):
    def scalar(self, number, element):
        return super().scalar(float(number), element)

    def table(self, array):
        return self.op(array.shape, "f64", f'arith.constant dense<"0x{array.tobytes().hex()}"> : $')


class RandomDoubles(RandomProgram):
    """Nests of up to seven loops, five inputs and three results, and views between them."""

    def __init__(self, seed, steps=3, largest=700):
        self.rng, self.largest = random.Random(seed), largest
        self.data, self.f = np.random.default_rng(seed), Doubles()
        values = [self.f.argument(self.shape(self.rng.choice([1, 2, 2, 3, 3, 5, 6])), "f64")]
        self.kept = []
        for _ in range(self.rng.randint(1, steps)):
            small = prod(values[-1].shape) < largest and len(values[-1].shape) <= 4
            moves = [self.elementwise, self.reduction] * 2 + [self.view] * small
            values.append(self.rng.choice(moves)(values[-1], values))
        self.text = self.f.returning(values[-1], *self.kept)

    def shape(self, rank):
        most = max(2, int(self.largest ** (1 / rank)))
        return [self.rng.choice([1, most, *[self.rng.randint(2, most)] * 6]) for _ in range(rank)]

    def inputs(self, special):
        """Small whole numbers give one sum in any order, and compare equal now and then."""
        drawn = [self.data.integers(-3, 4, a.shape).astype(float) for a in self.f.arguments]
        for array in drawn if special else ():
            array += self.data.standard_normal(array.shape) * (self.data.random(array.shape) < 0.7)
            spots = self.data.random(array.shape) < self.rng.choice([0.002, 0.1])
            array[spots] = self.data.choice(SPECIAL, spots.sum())
        return drawn

    def operand(self, shape, element, values):
        earlier = [v for v in values if list(v.shape) == list(shape)]
        if earlier and self.rng.random() < 0.4:
            return self.rng.choice(earlier)
        if shape and self.rng.random() < 0.2:
            return self.f.table(self.data.integers(-3, 4, shape).astype(float))
        return self.f.argument(shape, element)

    def accessed(self, bounds, element, values):
        loops = self.rng.sample(list(bounds), self.rng.randint(0, len(bounds)))
        while prod(bounds[n] for n in loops) > self.largest:
            loops.pop()
        forms = [self.rng.choice([n, n, n, f"{bounds[n] - 1} - {n}"]) for n in loops]
        shape = [bounds[n] for n in loops]
        if len(loops) > 1 and self.rng.random() < 0.3:  # a window
            forms[:2] = [f"2 * {loops[0]} + {loops[1]}"]
            shape[:2] = [2 * shape[0] + shape[1] - 2]
        return ", ".join(forms), self.operand(shape, element, values)

    def body(self, names, length):
        """Statements that use every name, and all the values that they define."""
        rng, lines, names = self.rng, [], list(names)
        unused = names[1:]
        for n in range(max(length, len(unused))):
            lines.append(
                f"%k{n} = arith.constant {rng.choice([0.0, -0.0, 2.0, rng.random()]):.6f} : f64"
            )
            a = names[-1] if n else names[0]
            b = unused.pop() if unused else rng.choice([*names, f"%k{n}", f"%k{n}"])
            c, kind = rng.choice(names), rng.random()
            a, b = rng.sample([a, b], 2)
            if kind < 0.1:
                lines.append(f"%c{n} = arith.cmpf {rng.choice(PREDICATES)}, {a}, {b} : f64")
                text = f"arith.select %c{n}, {rng.choice([a, b])}, {rng.choice([a, b, c])}"
            elif kind < 0.15:
                text = f"math.fma {a}, {b}, {c}"
            elif kind < 0.2:
                lines.append(f"%c{n} = {rng.choice(['arith.negf', 'math.absf'])} {a} : f64")
                text = f"arith.addf %c{n}, {b}"
            else:
                text = f"arith.{rng.choice(ARITHMETIC * 4 + EXTREMES)} {a}, {b}"
            lines.append(f"%s{n} = {text} : f64")
            names.append(f"%s{n}")
        return lines, names

    def nest(self, x, bounds, kept, values):
        rng, reduces = self.rng, len(kept) < len(bounds)
        count = rng.choice([0, 1, 1, 1, 2, 3, 4])
        others = [self.accessed(bounds, "f64", values) for _ in range(count)]
        length = rng.choice([0, 1, 1, 2, 3, 6, 14, 40 if prod(bounds.values()) < 300 else 4])
        lines, names = self.body([f"%{name}" for name in "abcde"[: count + 1]], length)
        shape, outs = [bounds[n] for n in kept], []
        for n in range(rng.choice([1, 1, 1, 2, 3])):
            value = rng.choice(names) if n else names[-1]
            if reduces or rng.random() < 0.2:
                old = f"%o{rng.choice([n, n, n, 0]) if reduces else n}"
                name = rng.choice(["addf", "addf", "addf", "subf", *EXTREMES])
                lines.append(f"%u{n} = arith.addf {old}, %o{n} : f64")
                carried = f"%o{n}" if old == f"%o{n}" else f"%u{n}"
                lines.append(
                    f"%y{n} = arith.{name} {', '.join(rng.sample([carried, value], 2))} : f64"
                )
                outs.append(self.first_values(shape, "f64", values))
            else:
                lines.append(f"%y{n} = arith.bitcast {value} : f64 to f64")
                outs.append(self.f.empty(shape, "f64"))
        # A loop takes its size from an operand that it alone indexes.
        reads = [", ".join(LOOPS[: len(x.shape)]), *(text for text, _ in others)]
        sizers = [(n, self.f.empty([bounds[n]], "f64")) for n in list(bounds)[len(x.shape) :]]
        reads += [n for n, _ in sizers]
        ins = [x, *(value for _, value in others + sizers)]
        results = self.f.generic(
            f"{'; '.join(reads)} -> {', '.join(kept)}", ins, outs, ";".join(lines)
        )
        first, *rest = results if len(outs) > 1 else [results]
        self.kept += rest
        return first

    def widened(self, x):
        bounds = dict(zip(LOOPS, x.shape, strict=False))
        room = min(23, 2 * self.largest // prod(x.shape))
        if len(bounds) < len(LOOPS) and room and self.rng.random() < 0.5:
            bounds[LOOPS[len(bounds)]] = self.rng.randint(1, room)
        return bounds

    def elementwise(self, x, values):
        bounds = self.widened(x)
        order = self.rng.sample(list(bounds), len(bounds))
        return self.nest(x, bounds, order if self.rng.random() < 0.3 else list(bounds), values)

    def reduction(self, x, values):
        bounds = self.widened(x)
        kept = self.rng.sample(list(bounds), self.rng.randint(0, max(0, len(bounds) - 1)))
        return self.nest(x, bounds, kept, values)
