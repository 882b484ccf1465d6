"""Random kernels on integers, with any addresses, masks, loops and races."""

import runpy
from random import Random

import numpy as np

from npu_compile import Launch

SIZE = 96
HEAD = """import triton
import triton.language as tl


@triton.jit
def drawn(x, ids, y, z):
    p, q = tl.program_id(0), tl.program_id(1)
    i, j = tl.arange(0, {rows})[:, None], tl.arange(0, {columns})[None, :]
    zero = i * 0 + j * 0
    v = zero + 1
"""


def drawn_launch(seed, folder):
    draw = Random(seed)
    rows, columns = draw.choice([1, 2, 4]), draw.choice([2, 4, 8])

    def index(names):
        a, b = draw.sample(names, 2)
        plain = [f"(p * {rows} + i) * {draw.choice([columns, 7, 16])} + j", f"{a} * 8 + {b}", a]
        plain += [f"(q * 3 + p) * {rows * columns} + i * {columns} + j", f"{a} - {b} * 3 + 9"]
        found = f"({draw.choice(plain)} + {draw.choice(names)} * {draw.choice([0, 0, 1, 8, 32])})"
        n = draw.randint(2, 13)
        twists = [
            f"{found} % {n}",
            f"{found} // {n}",
            f"tl.minimum({found}, {n})",
            f"{found} - {n}",
        ]
        twists += [f"{found} + tl.load(ids + {draw.choice('pqij')}) * {draw.choice([1, 8])}"]
        return f"({draw.choice([found] * 6 + twists)})"

    def test(names):
        tests = [
            f"{index(names)} < {draw.randint(3, 40)}",
            f"j < {draw.randint(1, 7)}",
            "j <= i + p",
        ]
        return f"({draw.choice([*tests, 'j >= 1', 'v % 2 == 0', 'j >= 0', 'j >= 0'])})"

    def block(names, depth):
        lines = []
        for _ in range(draw.randint(1, 3)):
            kind = draw.choice(
                ["load"] * 3 + ["store", "atomic", "mix"] + ["for", "for", "if"] * depth
            )
            if kind in ("load", "store", "atomic"):
                lines += [f"at = {index(names)} + zero"]
                lines += [f"live = (at >= 0) & (at < {SIZE}) & {test(names)}"]
            if kind == "load":
                value = f"tl.load({draw.choice('xxxyz')} + at, live, {draw.choice([0, 0, 5, 'v'])})"
                forms = ["v + {}", "v + {}", "tl.maximum(v, {})", "v * 3 - {}"]
                forms += ["v + tl.sum({}, 1)[:, None]", "v + tl.max({})"]
                lines += [f"v = {draw.choice(forms).format(value)}"]
            elif kind == "store":
                lines += [f"tl.store({draw.choice('yz')} + at, v, live)"]
            elif kind == "atomic":
                call = f"tl.atomic_{draw.choice(['add', 'max', 'xchg'])}(z + at, v, live)"
                lines += [draw.choice([call, call, f"v += tl.where(live, {call}, 0)"])]
            elif kind == "mix":
                lines += [
                    f"v += {draw.choice(['tl.cumsum(v, 1)', 'tl.min(v, 0)[None, :]', 'j + p'])}"
                ]
            elif kind == "if":
                lines += [f"if {draw.choice(['p == 1', 'p + q < 2', 'tl.load(ids + p) > 1'])}:"]
                lines += [f"    {line}" for line in block(names, depth - 1)]
            else:
                bounds = draw.choice(["3", "5", "p + 1", "q, 4, 2", "tl.load(ids + q)"])
                lines += [f"for t{depth} in range({bounds}):"]
                lines += [f"    {line}" for line in block([*names, f"t{depth}"], depth - 1)]
        return lines

    lines = block(list("pqij"), 2)
    lines += [
        f"at = {index(list('pqij'))} + zero",
        f"tl.store(y + at, v, (at >= 0) & (at < {SIZE}))",
    ]
    lines += ["tl.store(y, tl.load(y) + 0)"] if draw.random() < 0.1 else []
    path = folder / f"drawn_{seed}.py"
    path.write_text(HEAD.format(rows=rows, columns=columns) + "".join(f"    {x}\n" for x in lines))
    rng = np.random.default_rng(seed)
    inputs = {name: rng.integers(-99, 99, SIZE, np.int32) for name in "xyz"}
    inputs["ids"] = rng.integers(0, 4, 8, np.int32)
    return Launch(runpy.run_path(path)["drawn"], (draw.randint(1, 3), draw.randint(1, 3)), inputs)
