"""Steps of a random program that the compiler has to rewrite before an engine can run them."""

from dataclasses import replace

import numpy as np

from helpers.evaluated import Memref
from helpers.random_programs import LOOPS, binary, cast
from helpers.scalar_values import DTYPES, is_float, maximum, minimum

CROOKED = ("load_at", "branch_in_a_body", "divided_map", "short_last_tile", "loop_over_rows")
CROOKED += ("argmax", "short_rows", "long_index", "loop_in_memory")


class CrookedSteps:
    """Each step's result comes from NumPy's indexing, or from running its loop."""

    def load(self, result, x, at):
        name = "memref.load" if isinstance(x, Memref) else "tensor.extract"
        return f"{result} = {name} {x.name}[{', '.join(at)}] : {x.type}"

    def index_form(self, d, n):
        """Statements that make an index from %i{d}, its name, and its values, all below `n`."""
        k, m = self.rng.randint(1, 4), self.rng.randint(1, n)
        i, text = np.arange(self.rng.randint(1, n + 5)), []

        def op(name, *operands):
            names = [self.f.scalar(o, "index") if isinstance(o, int) else o for o in operands]
            text.append(f"%t{d}_{len(text)} = {name} {', '.join(names)} : index")
            return text[-1].split()[0]

        def mapped(name, expression):
            text.append(f"%t{d}_m = affine.{name} affine_map<(i) -> ({expression})>(%i{d})")
            return f"%t{d}_m"

        def shifted():  # Only the run knows where it starts.
            start = self.f.argument((1,), "i8")
            text.append(self.load(f"%s{d}", start, [self.f.scalar(0, "index")]))
            text.append(f"%w{d} = arith.index_castui %s{d} : i8 to index")
            offset = int(self.f[start].view(np.uint8)[0]) % (n - m + 1)
            return op("arith.addi", op("arith.remui", f"%w{d}", n - m + 1), at), np.arange(
                m
            ) + offset

        at = f"%i{d}"
        return text, *self.rng.choice([
            lambda: (at, np.arange(m)),
            lambda: (op("arith.subi", n - 1, at), n - 1 - np.arange(m)),
            lambda: (op("arith.muli", at, k), np.arange(0, n, k)),
            lambda: (op("arith.addi", m - 1, 0), np.full(len(i), m - 1)),
            lambda: (op("arith.remui", op("arith.addi", at, k), n), (i + k) % n),
            lambda: (op("arith.divui", at, k), np.arange(n * k - m % k) // k),
            lambda: (op("arith.shrui", op("arith.addi", at, 1), 1), np.arange(1, 2 * n) // 2),
            lambda: (op("arith.andi", at, int(n > 1)), i & (n > 1)),
            lambda: (op("arith.minsi", op("arith.maxsi", op("arith.subi", at, k), 0), n - 1),
                     np.clip(i - k, 0, n - 1)),
            lambda: (op("math.absi", op("arith.subi", at, m - 1)), abs(np.arange(n) - m + 1)),
            lambda: (mapped("apply", f"({k} - i * 3) mod {n}"), (k - i * 3) % n),
            lambda: (mapped("apply", f"(i * 2 floordiv 3) mod {n}"), i * 2 // 3 % n),
            lambda: (mapped("min", f"i ceildiv {k}, {n - 1}"), np.minimum(-(-i // k), n - 1)),
            shifted,
        ])()  # fmt: skip

    def indexed(self, shape, element, body, data, ins=()):
        """A generic that yields %r, from the indices %i0 and so on. At times it reduces that."""
        loops, kept = ", ".join(LOOPS[: len(shape)]), len(shape)
        body = [f"%i{d} = linalg.index {d} : index" for d in range(len(shape))] + body
        if self.rng.random() < 0.7:
            out = self.f.empty(shape, element)
            body.append(cast("%y0", "%r", element, element))
        else:  # The order of the steps matters to this reduction.
            kept, kind = self.rng.randrange(len(shape)), "f" if is_float(element) else "i"
            out = self.f.filled(shape[:kept], element, 1)
            ins = ins or [self.f.argument(shape, "i8")]
            body.append(f"%y0 = arith.sub{kind} %r, %o0 : {element}")
            terms, data = np.moveaxis(data.reshape(*shape[:kept], -1), -1, 0), self.f[out]
            for term in terms:
                data = term - data
        indices = f"{'; '.join([loops] * len(ins))} -> {', '.join(LOOPS[:kept])}"
        return self.f.generic(indices, list(ins), [out], ";".join(body), np.asarray(data))

    def load_at(self, x, values):
        """Mirrors, rolls, clamps and other indices that follow from the loops."""
        forms = [self.index_form(d, n) for d, n in enumerate(x.shape)]
        body = [line for text, _, _ in forms for line in text]
        body.append(self.load("%r", x, [name for _, name, _ in forms]))
        data = self.f[x][np.ix_(*(places for _, _, places in forms))]
        return self.indexed(data.shape, x.element, body, data)

    def branch_in_a_body(self, x, values):
        """The side that is not taken would divide by zero, or load from outside its tensor."""
        kind, t, rank = self.rng.choice(["pad", "band", "divide"]), x.element, len(x.shape)
        other = self.f.scalar(3, t)
        ends = f"scf.yield %u : {t} }} else {{ scf.yield {other} : {t} }}"
        if kind == "divide":
            small = self.f.argument(x.shape, "i8")
            body = [
                "%z = arith.constant 0 : i8; %m = arith.constant 3 : i8",
                "%d = arith.andi %b, %m : i8; %c = arith.cmpi ne, %d, %z : i8",
                f"%r = scf.if %c -> {t} {{; %q = arith.divui %m, %d : i8",
                *(cast("%n", "%q", "i8", t), f"%u = arith.{binary(t)[0]} %a, %n : {t}", ends),
            ]
            divisor = self.f[small] & 3
            taken = self.f[x] + (3 // np.maximum(divisor, 1)).astype(self.f[x].dtype)
            data = np.where(divisor != 0, taken, self.f.data[other])
            return self.indexed(x.shape, t, body, data, [x, small])
        shape = [n + self.rng.randint(0, 3) for n in x.shape]
        grid, body = list(np.indices(shape)), ["%c0 = arith.constant true"]
        for d, n in enumerate(x.shape):
            k = self.rng.randint(0, 2)
            by = "%i0" if kind == "band" and d else f"%k{d}"
            grid[d] = grid[d] - (np.indices(shape)[0] if by == "%i0" else k)
            body += [
                f"%k{d} = arith.constant {k} : index; %n{d} = arith.constant {n} : index",
                f"%j{d} = arith.subi %i{d}, {by} : index",
                f"%l{d} = arith.cmpi ult, %j{d}, %n{d} : index",
                f"%c{d + 1} = arith.andi %c{d}, %l{d} : i1",
            ]
        at = [f"%j{d}" for d in range(rank)]
        body += [f"%r = scf.if %c{rank} -> {t} {{", self.load("%u", x, at), ends]
        inside = np.all([(i >= 0) & (i < n) for i, n in zip(grid, x.shape)], 0)
        taken = self.f[x][tuple(np.where(inside, i, 0) for i in grid)]
        return self.indexed(shape, t, body, np.where(inside, taken, self.f.data[other]))

    def divided_map(self, x, values):
        forms = []
        for i, n in zip(LOOPS, x.shape):
            k = self.rng.randint(2, 4)
            steps, shift = np.arange(self.rng.randint(1, (n - 1) * k + 1)), self.rng.randrange(k)
            forms.append(self.rng.choice([
                (i, np.arange(n)),
                (f"({i} + {shift}) floordiv {k}", (steps + shift) // k),
                (f"({i} + {shift}) mod {n}", (steps + shift) % n),
            ]))  # fmt: skip
        data = self.f[x][np.ix_(*(places for _, places in forms))]
        indices = f"{', '.join(text for text, _ in forms)} -> {', '.join(LOOPS[: len(forms)])}"
        body = f"%y0 = arith.{binary(x.element)[0]} %a, %a : {x.element}"
        return self.f.generic(
            indices, [x], [self.f.empty(data.shape, x.element)], body, data + data
        )

    def short_last_tile(self, x, values):
        """Tiles of `x + y`, from loops over the first dimensions."""
        f, x, y = self.f, *self.pair(x, values)
        out, forall = f.filled(x.shape, x.element), self.rng.random() < 0.3
        depth = 1 if forall else self.rng.randint(1, len(x.shape))
        p, on_tensors, text, whole = f"%v{len(f.lines)}", not isinstance(x, Memref), [], out.name
        for d, n in enumerate(x.shape[:depth]):
            tile = self.rng.randint(1, n)
            bounds = [f.scalar(each, "index") for each in (0, n, tile)]
            if forall:
                carried = f"shared_outs({p}_o{d} = {whole}) -> {out.type}"
                head = f"scf.forall ({p}_i{d}) = (0) to ({n}) step ({tile})"
            else:
                carried = f"iter_args({p}_o{d} = {whole}) -> {out.type}"
                head = f"scf.for {p}_i{d} = {bounds[0]} to {bounds[1]} step {bounds[2]}"
            text.append(f"{p}_r{d} = {head} {carried} {{" if on_tensors else f"{head} {{")
            text.append(self.rng.choice([
                f"{p}_n{d} = affine.min affine_map<(i) -> ({tile}, {n} - i)>({p}_i{d})",
                f"{p}_m{d} = arith.subi {bounds[1]}, {p}_i{d} : index\n"
                f"{p}_n{d} = arith.minui {p}_m{d}, {bounds[2]} : index",
            ]))  # fmt: skip
            whole = f"{p}_o{d}" if on_tensors else whole
        offsets = [f"{p}_i{d}" if d < depth else "0" for d in range(len(x.shape))]
        sizes = [f"{p}_n{d}" if d < depth else str(n) for d, n in enumerate(x.shape)]
        where = f"[{', '.join(offsets)}] [{', '.join(sizes)}] {[1] * len(sizes)}"
        part = replace(x, shape=("?",) * depth + x.shape[depth:])
        if not on_tensors:
            strides = [int(np.prod(x.shape[d + 1 :])) for d in range(len(x.shape))]
            part = replace(part, layout=f", strided<{strides}, offset: ?>")
        taking, kind = "tensor.extract_slice" if on_tensors else "memref.subview", part.type
        for name, source in zip("abc", (x.name, y.name, whole)):
            text.append(f"{p}_{name} = {taking} {source}{where} : {x.type} to {kind}")
        add = f"linalg.add ins({p}_a, {p}_b : {kind}, {kind}) outs({p}_c : {kind})"
        if not on_tensors:
            f.lines += [*text, add, "}" * depth]
            f[out][...] = f[x] + f[y]
            return out
        text.append(f"{p}_s = {add} -> {kind}")
        insertion = f"{p}_s into {whole}{where} : {kind} into {out.type}"
        if forall:
            text.append(f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {insertion} }} }}")
        else:
            text.append(f"{p}_r{depth} = tensor.insert_slice {insertion}")
            text += [f"scf.yield {p}_r{d} : {out.type} }}" for d in range(depth, 0, -1)]
        f.lines += text
        return f.known(replace(out, name=f"{p}_r0"), f[x] + f[y])

    def loop_over_rows(self, x, values):
        """Each step updates a state, and collects that or something made from it."""
        f, rest = self.f, [0] * (len(x.shape) - 1)
        if rest and f[x].size < 300 and self.rng.random() < 0.3:
            x = f.reshape(x, [f[x].size, *[1] * len(rest)])
        row = [self.rng.randint(1, min(2, x.shape[0])), *x.shape[1:]]
        last = x.shape[0] - row[0]  # The rows that it writes may overlap, or leave gaps.
        steps = range(self.rng.randint(0, min(1, last)), last + 1, self.rng.randint(1, 3))
        first = [self.first_values(shape, x.element, values) for shape in (x.shape, row)]
        first = [f.own(value, copy=True) for value in first]

        def step(a, b):
            return self.combined(*self.rng.sample([a, b], 2), in_place=not isinstance(a, Memref))

        def body(index, out, state):
            taken = f.slice(x, [index, *rest], row)
            if self.rng.random() < 0.3:
                taken = step(taken, f.slice(out, [index, *rest], row))
            if self.rng.random() < 0.3:  # Each step has a scalar of its own.
                at = [index, *(f.scalar(0, "index") for _ in rest)]
                scalar = f.compute(self.load("", x, at).removeprefix(" = "))
                if not is_float(x.element):
                    count = f.compute(f"arith.index_cast {index} : index to {x.element}")
                    scalar = f.compute(f"arith.addi {scalar}, {count} : {x.element}")
                taken = f.map([taken], f"%y0 = arith.{binary(x.element)[1]} %a, {scalar} : T")
            new = step(taken, step(state, taken) if self.rng.random() < 0.3 else state)
            part = self.rng.choice([new, new, state, taken, None]) or step(new, taken)
            return [f.insert(part, out, [index, *rest]), new]

        out, state = f.loop(steps, first, self.repeatable(body))
        self.results += [state] * (self.rng.random() < 0.5)
        return out

    def loop_in_memory(self, x, values):
        """Steps work on rows of two memrefs, and at times on a row that another step writes."""
        f, rest, was = self.f, [0] * (len(x.shape) - 1), self.f.on_memrefs
        f.on_memrefs, rows = True, self.rng.choice([3, 9, 40])
        source, target = (f.argument((rows, *x.shape[1:]), x.element) for _ in range(2))
        name, bounds = f"%row{len(f.lines)}", [f.scalar(n, "index") for n in (1, rows, 1)]
        f.lines.append(f"scf.for {name} = {bounds[0]} to {bounds[1]} step {bounds[2]} {{")

        def body():
            places = [name, f.compute(f"arith.subi {name}, {bounds[0]} : index"), 0]

            def row(whole, weights):
                return f.slice(
                    whole, [*self.rng.choices(places, weights), *rest], [1, *x.shape[1:]]
                )

            taken, loops = row(source, [1, 1, 1]), ", ".join(LOOPS[: len(x.shape)])
            for _ in range(self.rng.choice([1, 1, 2])):
                if self.rng.random() < 0.2:
                    taken = f.copy(taken, f.empty(taken.shape, x.element))
                ins, out = [taken, row(target, [3, 2, 1])], row(target, [4, 0, 1])
                text = f"%y0 = arith.{self.rng.choice(binary(x.element))} %a, %b : {x.element}"
                f.generic(f"{loops}; {loops} -> {loops}", ins, [out], text)

        start, again = len(f.lines), self.repeatable(body)
        for step in range(1, rows):
            del f.lines[start:]
            f.data[name] = np.asarray(step)
            again()
        f.lines.append("}")
        f.on_memrefs = was
        return x

    def argmax(self, x, values):
        """Long rows with many equal values, in the forms that importers and people write."""
        f, t, floats = self.f, x.element, is_float(x.element)
        shape = self.rng.choice([[], [1], [2], [5]])
        axis = self.rng.choice([len(shape), self.rng.randint(0, len(shape))])
        row = f.argument([*shape[:axis], self.rng.randint(32, 400), *shape[axis:]], t)
        few = self.data.choice(f[row].reshape(-1), self.rng.choice([2, 5, 100]))
        f.inputs[-1][...] = f[row][...] = self.data.choice(few, row.shape)
        largest, strict = self.rng.random() < 0.5, self.rng.random() < 0.85
        form = self.rng.choice(["select", "negated", "extreme", *["nan wins"] * floats])
        sign = "o" if floats else self.rng.choice("su")
        compare, order = "arith.cmpf" if floats else "arith.cmpi", "g" if largest else "l"
        order += "t" if strict else "e"
        body = "%j = linalg.index LAST : index; %k = arith.index_cast %j : index to i32;"
        body += f"%g = {compare} {sign}{order}, %a, %o0 : {t};"
        if form == "nan wins":
            body += f"%n = arith.cmpf uno, %a, %a : {t}; %p = arith.cmpf ord, %o0, %o0 : {t};"
            body += "%m = arith.andi %n, %p : i1; %w = arith.ori %g, %m : i1;"
        else:
            body += f"%z = arith.constant {str(form == 'negated').lower()};"
            body += "%w = arith.xori %g, %z : i1;"
        sides = ("%o0, %a", "%o1, %k") if form == "negated" else ("%a, %o0", "%k, %o1")
        name = ("max" if largest else "min") + ("imumf" if floats else f"{sign}i")
        value = f"{name} %a, %o0" if form == "extreme" else f"select %w, {sides[0]}"
        body += f"%y0 = arith.{value} : {t}; %y1 = arith.select %w, {sides[1]} : i32"
        outs = [f.own(self.first_values(shape, each, []), copy=True) for each in (t, "i32")]
        best, place = (f[out].copy() for out in outs)
        seen_as = f"u{best.itemsize}" if sign == "u" else best.dtype
        for step, term in enumerate(np.moveaxis(f[row], axis, 0)):
            a, b = (np.asarray(each).view(seen_as) for each in (term, best))
            wins = {"gt": a > b, "ge": a >= b, "lt": a < b, "le": a <= b}[order]
            wins |= (form == "nan wins") & (a != a) & (b == b)
            if form == "extreme" and floats:
                best = (maximum if largest else minimum)(term, best)
            else:
                best = np.where(wins, term, best)
            place = np.where(wins, step, place).astype(np.int32)
        kept = ["i"] * len(shape)
        indices = f"{', '.join([*kept[:axis], 'j', *kept[axis:]])} -> {', '.join(kept)}"
        made = f.generic(indices, [row], outs, body.replace("LAST", str(len(shape))), best)
        f[made[1]][...] = place
        self.results += made
        return x

    def short_rows(self, x, values):
        """One short row, such as a bias, meets each of many."""
        shape = [self.rng.randint(1, 2), self.rng.randint(500, 700), self.rng.randint(2, 3)]
        rows, t = self.f.argument(shape, x.element), x.element
        index, size = self.rng.choice([("k", shape[2:]), ("i, k", shape[::2])])
        body = f"%y0 = arith.{self.rng.choice(binary(t))} %a, %b : {t}"
        ins, out = [rows, self.operand(size, t, values)], self.f.empty(shape, t)
        self.results.append(self.f.generic(f"i, j, k; {index} -> i, j, k", ins, [out], body))
        return x

    def long_index(self, x, values):
        """An index with more values than a tile has, which is at times summed."""
        shape = self.rng.sample([self.rng.randint(1, 4), self.rng.randint(257, 700)], 2)
        a, b = (self.rng.choice([0, 1, -1, 3, 1000]) for _ in shape)
        y, (i, j) = self.f.argument(shape, "i32"), np.indices(shape)
        body = [
            f"%n = affine.apply affine_map<(i, j) -> (i * {a} + j * {b} - 7)>(%i0, %i1)",
            "%k = arith.index_cast %n : index to i32; %r = arith.xori %a, %k : i32",
        ]
        data = self.f[y] ^ (i * a + j * b - 7).astype(DTYPES["i32"])
        self.results.append(self.indexed(shape, "i32", body, data, [y]))
        return x
