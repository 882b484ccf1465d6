"""Steps of a random program that pick, mask or interleave enough elements to be rewritten."""

import numpy as np

from helpers.random_programs import binary
from helpers.scalar_values import is_float

PICKED = ("picked_rows", "interleaved", "masked_reduction", "bits_of_an_index")


class PickedSteps:
    def picked_rows(self, x, values):
        """Each index of a table is a loop's, is data, or is the sum of both."""
        f, rng, count = self.f, self.rng, self.rng.randint(9, 20)
        shape = [count, *rng.choice([[33], [3, 12], [9, 5]])]
        steps = np.indices(shape)
        forms = [(rng.random() < 0.4, loop) for loop in range(1, len(shape))]
        forms += [(True, None)] * rng.randint(not any(data for data, _ in forms), 2)
        if rng.random() < 0.6:
            forms.sort(key=lambda form: form[1] or 0)
        else:
            rng.shuffle(forms)
        body, places, extents = [], [], []
        for d, (has_data, loop) in enumerate(forms):
            room, shift = rng.randint(2, 6), rng.choice([0, 0, 3])
            body.append(f"%c{d} = arith.constant {shift} : index")
            term, place = f"%c{d}", np.full(shape, shift)
            if has_data:
                kind = rng.choice(["i8", "i32", "i64"])
                starts = f.argument([count], kind)
                f.inputs[-1][...] = f[starts][...] = self.data.integers(room, size=count) - shift
                body.append(self.load(f"%s{d}", starts, ["%i0"]))
                body.append(f"%t{d} = arith.index_cast %s{d} : {kind} to index")
                body.append(f"%u{d} = arith.addi %t{d}, {term} : index")
                term, place = f"%u{d}", place + f[starts][steps[0]]
                if kind == "i32":  # These data are offsets from the row's own place.
                    f.inputs[-1][...] = f[starts][...] = f[starts] - np.arange(count)
                    body.append(f"%own{d} = arith.addi {term}, %i0 : index")
                    term = f"%own{d}"
            if loop:
                body.append(f"%w{d} = arith.addi {term}, %i{loop} : index")
                term, place = f"%w{d}", place + steps[loop]
            places.append((term, place))
            extents.append(int(place.max()) + 1)
        table = f.argument(extents, x.element)
        body.append(self.load("%r", table, [term for term, _ in places]))
        data = f[table][tuple(place for _, place in places)]
        self.results.append(self.indexed(shape, x.element, body, data))
        return x

    def interleaved(self, x, values):
        """Some of the residues of a period are written, and at times read in between."""
        f, rng, t = self.f, self.rng, x.element
        period, rows, start = rng.choice([2, 2, 3, 4]), rng.choice([1, 1, 5]), rng.choice([0, 0, 5])
        count = rng.randint(1050, 1300) // rows
        shape = [rows, start + count * period + rng.choice([0, 0, 1])]
        whole = f.filled(shape, t, 3) if rng.random() < 0.5 else f.argument(shape, t)
        for residue in rng.sample(range(period), rng.choice([1, period, period])):
            part = f.argument([rows, count - rng.choice([0, 0, 1])], t)
            if rng.random() < 0.3:
                other = f.slice(whole, [0, start], part.shape, [1, period])
                part = f.map([part, other], f"%y0 = arith.{rng.choice(binary(t))} %a, %b : T")
            whole = f.insert(part, whole, [0, start + residue], [1, period])
        self.results.append(whole)
        return x

    def masked_reduction(self, x, values):
        f, rng, t = self.f, self.rng, x.element
        terms = f.argument([rng.choice([1, 3, 40]), rng.randint(20, 90)], t)
        compare = "cmpf olt" if is_float(t) else "cmpi slt"
        body = f"%g = arith.{compare}, %a, {rng.choice(['%b', '%b', '%b', '%o0'])} : {t};"
        body += f"%n = arith.{rng.choice(binary(t))} {rng.choice(['%a, %o0', '%o0, %a'])} : {t};"
        body += f"%y0 = arith.select %g, {rng.choice(['%n, %o0', '%o0, %n'])} : {t}"
        out = f.own(self.first_values(terms.shape[:1], t, []), copy=True)
        ins = [terms, f.argument(terms.shape, t)]
        self.results.append(f.generic("i, j; i, j -> i", ins, [out], body))
        return x

    def bits_of_an_index(self, x, values):
        """An index meets a constant mask, or the low bit of another index."""
        rng = self.rng
        shape, mask = [rng.randint(2, 5), rng.randint(8, 70)], rng.choice([1, 2, 3, 6, 21, -4, -7])
        name = rng.choice(["and", "or", "xor"] if mask > 0 else ["and"])
        i, j = np.indices(shape)
        operand, bits = rng.choice([("%m", mask), ("%m", mask), ("%low", i & 1)])
        places = getattr(np, f"bitwise_{name}")(j, bits)
        source = self.f.argument([int(places.max()) + 1], x.element)
        body = [f"%m = arith.constant {mask} : index", "%one = arith.constant 1 : index"]
        body += [
            "%low = arith.andi %i0, %one : index",
            f"%k = arith.{name}i %i1, {operand} : index",
        ]
        body.append(self.load("%r", source, ["%k"]))
        self.results.append(self.indexed(shape, x.element, body, self.f[source][places]))
        return x
