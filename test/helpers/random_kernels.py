"""Seeded random kernels, as Python text: nests with guards, triangles and dependences."""

import random

SIZE = 14  # Subscripts stay inside this, whatever the loops do.
MOST_LINES = 16
HEAD = f"""\
from npu_compile.lang import *

@kernel
def drawn(a: i32[{SIZE}, {SIZE}], b: i8[{SIZE}, {SIZE}], c: u16[{SIZE}], p: i16):
    d = full(i32[{SIZE}], 3)
    s, t = i32(1), p
"""


class RandomKernel:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        while len(body := self.loop([], ["s", "t"]) + self.loop([], ["s", "t"])) > MOST_LINES:
            pass
        self.text = HEAD + "".join(f"    {line}\n" for line in [*body, "return a, b, c, d, s"])

    def loop(self, loops, names):
        name, outer = "ijk"[len(loops)], self.rng.choice([*loops, "1", "0"])
        steps = ["4", "5", "1, 5", "4, -1, -1", "0, 5, 2", outer, f"{outer}, 5", f"4, {outer}, -1"]
        steps.append(f"{outer}, min({outer} + 2, 5)")
        return self.nested(f"for {name} in range({self.rng.choice(steps)}):", [*loops, name], names)

    def nested(self, head, loops, names):
        names, count = list(names), self.rng.choice([1, 1, 1, 2, 3])
        return [head, *(f"    {n}" for _ in range(count) for n in self.statement(loops, names))]

    def statement(self, loops, names):
        rng, kind = self.rng, self.rng.random()
        if kind < (0.6, 0.35, 0)[len(loops) - 1]:
            return self.loop(loops, names)
        if rng.random() < 0.2:
            lines = self.nested(f"if {self.test(loops, names)}:", loops, names)
            return lines + (self.nested("else:", loops, names) if rng.random() < 0.4 else [])
        value = self.value(loops, names, 2)
        if rng.random() < 0.15:
            names.append(rng.choice("uv"))
            return [f"{names[-1]} = i32({value})"]
        target = rng.choice(names) if rng.random() < 0.2 else self.element(loops)
        return [f"{target} {rng.choice(['=', '+=', '+=', '^='])} i32({value})"]

    def index(self, loops):
        x, y = self.rng.choice(loops), self.rng.choice(loops)
        forms = [f"{x} + 1", f"{x} + {y}", f"5 - {x}", f"2 * {x} + {y}", f"{x} - {y} + 4", "2"]
        return self.rng.choice([*[x] * 9, *forms, f"min({x} + {y}, 5)"])

    def element(self, loops):
        name = self.rng.choice("aabbcd")
        return f"{name}[{', '.join(self.index(loops) for _ in range(1 + (name < 'c')))}]"

    def test(self, loops, names):
        x, y = self.rng.choice(loops), self.rng.choice([*loops, "2"])
        counted = f"{x} {self.rng.choice(['<', '>=', '==', '!='])} {y}"
        on_data = f"{self.value(loops, names, 0)} & 2"
        joined = f"{counted} {self.rng.choice(['and', 'or'])} {on_data}"
        return self.rng.choice([counted, counted, on_data, joined, f"{x} % 2"])

    def value(self, loops, names, depth):
        rng = self.rng
        if depth == 0 or rng.random() < 0.25:
            return rng.choice([*[self.element(loops)] * 5, rng.choice(names), rng.choice(loops)])
        a, b = (self.value(loops, names, depth - 1) for _ in "ab")
        at, guard = f"{rng.choice(loops)} - {rng.choice([*loops, '1'])}", self.test(loops, names)
        forms = [f"{a} {symbol} {b}" for symbol in "+-**"]
        forms += [f"max({a}, {b})", f"{a} // 3", f"{a} if {guard} else {b}"]
        return f"({rng.choice([*forms, f'c[{at}] if {at} >= 0 else 0'])})"
