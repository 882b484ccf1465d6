"""Random programs with every feature that has hidden a wrong answer, and their right results."""

import random
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from helpers.crooked_steps import CROOKED, CrookedSteps
from helpers.evaluated import Evaluated, Memref
from helpers.linalg_text import Value
from helpers.picked_steps import PICKED, PickedSteps
from helpers.random_programs import LOOPS, RandomProgram, binary, cast
from helpers.scalar_values import (
    OPERATIONS,
    ROUNDINGS,
    converted,
    is_float,
    maximum,
    minimum,
)

# Each is a method of `AnyProgram`, which makes a new value from the last one.
MOVES = (
    *("elementwise", "elementwise", "reduction", "contraction", "convolution", "view", "view"),
    *("partial_write", "diagonal", "insert", "named", "tosa", "load_beside_store"),
    *("insert_in_a_loop", "loop", "call", "branch", *CROOKED),
) * 3
# These are rarer, since the compiler refuses most of them, and the other steps then go unchecked.
MOVES += ("negative_pad", "rounding", "wide_index", *PICKED)
TYPES = (("i8", "i16", "i32"), ("i8", "i32", "f32"), ("f32",), ("f32", "f16", "bf16", "f64"))


@dataclass(frozen=True)
class Recipe:
    """A program in full. Each step has a seed of its own, so that any can be left out."""

    seed: int
    steps: tuple
    largest: int  # This is about the most elements that the first argument has.
    on_memrefs: bool
    types: tuple

    @staticmethod
    def drawn(seed, moves=MOVES):
        rng = random.Random(seed)
        steps = tuple((rng.choice(moves), rng.getrandbits(32)) for _ in range(rng.randint(1, 4)))
        on_memrefs = rng.random() < 0.35 and "tosa" not in dict(steps)
        return Recipe(seed, steps, rng.choice([20, 100, 400]), on_memrefs, rng.choice(TYPES))

    def simpler(self):
        for n in range(len(self.steps)) if len(self.steps) > 1 else ():
            yield replace(self, steps=self.steps[:n] + self.steps[n + 1 :])
        yield from (replace(self, largest=n) for n in (8, 20, 100) if n < self.largest)


class AnyProgram(RandomProgram, CrookedSteps, PickedSteps):
    def __init__(self, recipe):
        self.rng, self.largest, self.types = (
            random.Random(recipe.seed),
            recipe.largest,
            recipe.types,
        )
        self.data = np.random.default_rng(recipe.seed)
        self.f = Evaluated(self.data, recipe.on_memrefs)
        values = [self.f.argument(self.shape(self.rng.randint(1, 3)), self.rng.choice(self.types))]
        self.results = []
        with np.errstate(all="ignore"):
            for move, seed in recipe.steps:
                self.rng.seed(seed)
                x = values[-1] if values[-1].shape else values[0]
                self.results += [values[-1]] * (x is not values[-1] or self.rng.random() < 0.2)
                values.append(getattr(self, move)(x, values))
        self.text = self.f.returning(values[-1], *self.results)

    def shape(self, rank):
        most = max(2, int(self.largest ** (1 / rank)))
        return [self.rng.choice([1, *[self.rng.randint(2, most)] * 6]) for _ in range(rank)]

    def combined(self, a, b, in_place=True):
        """An elementwise operation, whose destination is at times `b` itself."""
        loops, operation = ", ".join(LOOPS[: len(a.shape)]), self.rng.choice(binary(a.element))
        if in_place and self.rng.random() < 0.4:
            body = f"%y0 = arith.{operation} %a, %o0 : {a.element}"
            return self.f.generic(f"{loops} -> {loops}", [a], [b], body)
        return self.f.map([a, b], f"%y0 = arith.{operation} %a, %b : T")

    def written_into(self, x, writes, shape, values):
        """Writes `x` at the indices `writes` of a destination, whose other elements must stay."""
        out, loops = self.first_values(shape, x.element, values), ", ".join(LOOPS[: len(x.shape)])
        operands = self.rng.choice(["%a, %a", "%a, %o0", None])
        body = f"%y0 = arith.{self.rng.choice(binary(x.element))} {operands} : {x.element}"
        body = body if operands else cast("%y0", "%a", x.element, x.element)
        return self.f.generic(f"{loops} -> {', '.join(writes)}", [x], [out], body)

    def partial_write(self, x, values):
        forms = [
            self.rng.choice(
                [(i, n), (f"{i} + 1", n + 2), (f"2 * {i}", 2 * n), (f"{n} - {i}", n + 1)]
            )
            for i, n in zip(LOOPS, x.shape)
        ]
        if len(forms) < 3 and self.rng.random() < 0.5:  # It writes one row of several.
            forms.insert(self.rng.randint(0, len(forms)), (str(self.rng.randrange(3)), 3))
        return self.written_into(x, *zip(*forms), values)

    def diagonal(self, x, values):
        x = self.f.slice(x, [0] * len(x.shape), [min(n, 12) for n in x.shape])
        forms = list(zip(LOOPS, x.shape))
        if len(forms) > 2:
            return self.partial_write(x, values)
        forms.insert(self.rng.randint(0, len(forms)), self.rng.choice(forms))
        square = self.written_into(x, *zip(*forms), values)
        if self.rng.random() < 0.7:
            return square
        self.results.append(square)
        indices = f"{', '.join(i for i, _ in forms)} -> {', '.join(LOOPS[: len(x.shape)])}"
        body = cast("%y0", "%a", x.element, x.element)
        return self.f.generic(indices, [square], [self.f.empty(x.shape, x.element)], body)

    def insert(self, x, values):
        """Upstream folds the insertion of a pad into a fill of the same value."""
        number = self.rng.randint(-2, 2)
        if self.rng.random() < 0.6:
            x = self.f.pad(x, *([self.rng.randint(0, 1) for _ in x.shape] for _ in "lh"), number)
        steps, offsets = ([self.rng.randint(n, n + 1) for _ in x.shape] for n in (1, 0))
        shape = [a + n * step for a, n, step in zip(offsets, x.shape, steps)]
        if self.rng.random() < 0.5:
            return self.f.insert(x, self.f.filled(shape, x.element, number), offsets, steps)
        return self.f.insert(x, self.operand(shape, x.element, values), offsets, steps)

    def negative_pad(self, x, values):
        low, high = ([self.rng.randint(-min(2, (n - 1) // 2), 2) for n in x.shape] for _ in "lh")
        if self.rng.random() < 0.4:  # The type stays the same, but the elements move.
            high = [-n if n < size else 0 for n, size in zip(low, x.shape)]
        return self.f.pad(x, low, high, self.rng.randint(-2, 2))

    def named(self, x, values):
        """A named operation converts its inputs to the type of its result."""
        element = self.rng.choice(TYPES[-1] if is_float(x.element) else TYPES[0])
        other = self.first_values(x.shape, x.element, values)
        if self.rng.random() < 0.5 and {x.element, element} != {"f16", "bf16"}:
            data = converted(self.f[other], element)
            other = self.f.named("copy", [other], self.f.empty(x.shape, element), data)
            return self.f.map([other, x], cast("%y0", "%a", element, x.element), x.element)
        name = self.rng.choice(["add", "sub", "mul"])
        data = OPERATIONS[f"{name}i"](self.f[x], self.f[other])
        if isinstance(x, Memref) or self.rng.random() < 0.5:
            return self.f.named(name, [x, other], self.f.empty(x.shape, x.element), data)
        name += "f" if is_float(x.element) else "i"
        return self.f.result(x, f"arith.{name} {x.name}, {other.name} : $", data)

    def as_f32(self, x):
        return (
            x if x.element == "f32" else self.f.map([x], cast("%y0", "%a", x.element, "f32"), "f32")
        )

    def rounding(self, x, values):
        x, mode = self.as_f32(x), self.rng.choice([*ROUNDINGS, *ROUNDINGS[:1] * 3])
        if self.rng.random() < 0.2:
            other = self.operand(x.shape, "f32", values)
            return self.f.map([x, other], f"%y0 = arith.mulf %a, %b {mode} : f32")
        narrow = self.rng.choice(["f16", "bf16"])
        if self.rng.random() < 0.2:  # The compiler rounds a constant itself.
            x = self.f.table(self.f[x].copy())
        return self.f.map([x], f"%y0 = arith.truncf %a {mode} : f32 to {narrow}", narrow)

    def tosa(self, x, values):
        """Its folds take x * 0 for 0, and its reductions start from the largest finite number."""
        x, f = self.as_f32(x), self.f
        kind = self.rng.choice(
            ["add", "sub", "mul", "maximum", "minimum", "reduce", "clamp", "pool"]
        )
        number = self.rng.choice([0.0, -0.0, 1.0, np.inf, -np.inf])

        def operation(name, ins, data, attributes=""):
            operands = f"{', '.join(v.name for v in ins)} {attributes}"
            types = f"({', '.join(v.type for v in ins)}) -> $"
            return f.result(Value("", data.shape, "f32"), f"tosa.{name} {operands} : {types}", data)

        def constant(array, element):
            text = f'"tosa.const"() {{values = dense<"0x{array.tobytes().hex()}"> : $}} : () -> $'
            return f.result(Value("", array.shape, element), text, array)

        if kind == "reduce":
            axis, name = self.rng.randrange(len(x.shape)), self.rng.choice(["max", "min"])
            data = getattr(np, name)(f[x], axis, keepdims=True)
            y = operation(f"reduce_{name}", [x], data, f"{{axis = {axis} : i32}}")
        elif kind == "clamp":
            limit = self.rng.choice([6.0, np.inf, np.finfo(np.float32).max])
            low, high = (f"0x{np.float32(n).view(np.uint32):08X} : f32" for n in (-limit, limit))
            data = np.clip(f[x], np.float32(-limit), np.float32(limit))
            y = operation("clamp", [x], data, f"{{min_val = {low}, max_val = {high}}}")
        elif kind == "pool":
            x = f.reshape(x, [1, 1, prod(x.shape), 1])
            data = np.maximum(f[x], np.concatenate([f[x][:, :, 1:], f[x][:, :, -1:]], 2))
            window = "kernel = array<i64: 1, 2>, stride = array<i64: 1, 1>"
            y = operation("max_pool2d", [x], data, f"{{{window}, pad = array<i64: 0, 0, 0, 1>}}")
            y = f.reshape(y, [data.size])
        else:
            splat = constant(np.full(x.shape, number, np.float32), "f32")
            ins = self.rng.sample([x, self.rng.choice([splat, splat, x])], 2)
            function = {"maximum": maximum, "minimum": minimum}.get(kind) or OPERATIONS[f"{kind}f"]
            data = function(*(f[v] for v in ins))
            y = operation(
                kind, ins + [constant(np.zeros(1, np.int8), "i8")] * (kind == "mul"), data
            )
            if kind in ("add", "sub", "mul"):
                return y
        # TOSA leaves open which zero is the larger, and adding 0 makes them the same.
        return f.map([y], "%z = arith.constant 0.0 : T; %y0 = arith.addf %a, %z : T")

    def load_beside_store(self, x, values):
        """A load must see the memory as it was, though its only user comes after a store."""
        f, memory = self.f, self.f.argument(x.shape, x.element, memref=True)
        corner = ", ".join(f.scalar(self.rng.randrange(n), "index") for n in x.shape)
        if self.rng.random() < 0.3:
            old = f.compute(f"memref.load {memory.name}[{corner}] : {memory.type}")
            body = cast("%y0", old, x.element, x.element)
        else:
            body = "".join(f"%i{n} = linalg.index {n} : index;" for n in range(len(x.shape)))
            at = ", ".join(f"%i{n}" for n in range(len(x.shape)))
            body += f"%y0 = memref.load {memory.name}[{at}] : {memory.type}"
        loops = ", ".join(LOOPS[: len(x.shape)])
        loaded = f.generic(f" -> {loops}", [], [f.empty(x.shape, x.element)], body)
        if self.rng.random() < 0.5:
            f.fill(memory, 7)
        else:
            f.lines.append(
                f"memref.store {f.scalar(7, x.element)}, {memory.name}[{corner}] : {memory.type}"
            )
            f[memory][tuple(f.data[name] for name in corner.split(", "))] = 7
        return self.combined(loaded, x)

    def wide_index(self, x, values):
        """The product may need more than 32 bits, though the quotient does not."""
        factor = self.rng.choice([2**20, 2**29, 2**31 - 1, 2**31, 2**32 + 1, 2**40])
        body = (
            f"%i = linalg.index 0 : index; %k = arith.constant {factor} : index;"
            f"%q = arith.constant {factor // 3} : index; %p = arith.muli %i, %k : index;"
            "%r = arith.divsi %p, %q : index; %n = arith.index_cast %r : index to i32;"
        )
        body += cast("%m", "%n", "i32", x.element)
        return self.f.map([x], f"{body}; %y0 = arith.{binary(x.element)[0]} %a, %m : T")

    def repeatable(self, body):
        """A loop's body runs once for each step, and must make the same choices every time."""
        seed = self.rng.getrandbits(32)

        def again(*arguments):
            self.rng.seed(seed)
            return body(*arguments)

        return again

    def insert_in_a_loop(self, x, values):
        """On tensors, each step inserts into the same old value, not into the last step's."""
        f, trips, rest = self.f, self.rng.randint(1, 3), [0] * (len(x.shape) - 1)
        shape = [x.shape[0] * trips, *x.shape[1:]]
        outside, first = (self.first_values(shape, x.element, values) for _ in range(2))
        outside = f.own(self.combined(outside, first, in_place=False))

        def body(index, carried):
            part = self.combined(x, f.slice(carried, [index, *rest], x.shape), in_place=False)
            if self.rng.random() < 0.3:
                return [f.insert(part, carried, [index, *rest])]
            return [self.combined(f.insert(part, outside, [index, *rest]), carried)]

        self.results += [outside] * (self.rng.random() < 0.3)
        return f.loop(range(0, shape[0], x.shape[0]), [first], self.repeatable(body))[0]

    def two_of(self, *given):
        """Two values to yield or return, which are often the same one."""
        new = self.combined(*self.rng.sample(given, 2), in_place=False)
        return self.rng.choice([[new, new], self.rng.choices([new, *given], k=2)])

    def after(self, first, second):
        """Writing one of two results must not change the other, unless they are memrefs."""
        self.results.append(first)
        return self.combined(first, second)

    def pair(self, x, values):
        return self.f.own(x), self.f.own(self.operand(x.shape, x.element, values))

    def loop(self, x, values):
        first = self.pair(x, values)

        def body(_, p, q):
            return self.two_of(p, self.combined(p, q), *first[: self.rng.randint(0, 1)])

        return self.after(*self.f.loop(range(self.rng.randint(1, 3)), first, self.repeatable(body)))

    def call(self, x, values):
        def body(p, q):
            return self.two_of(p, self.combined(p, q))

        return self.after(*self.f.call(self.pair(x, values), body))

    def branch(self, x, values):
        f, (p, q) = self.f, self.pair(x, values)
        corner = ", ".join([f.scalar(0, "index")] * len(x.shape))
        load = "memref.load" if isinstance(p, Memref) else "tensor.extract"
        one, zero = f.compute(f"{load} {p.name}[{corner}] : {p.type}"), f.scalar(0, x.element)
        less = "cmpf olt" if is_float(x.element) else "cmpi slt"
        condition = f.compute(f"arith.{less}, {one}, {zero} : {x.element}")
        return self.after(
            *f.branch(condition, lambda: self.two_of(p, q), lambda: self.two_of(p, q))
        )
