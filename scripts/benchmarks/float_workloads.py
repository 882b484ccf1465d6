"""Float programs as MLIR text, built from the layers of a transformer."""

import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

PRODUCT = "%p = arith.mulf %a, %b : T; %y = arith.addf %old, %p : T"
SUM = "%y = arith.addf %a, %old : T"
GELU = """%k = arith.constant 0.707106781 : T; %half = arith.constant 0.5 : T
    ; %one = arith.constant 1.0 : T; %s = arith.mulf %a, %k : T; %e = math.erf %s : T
    ; %t = arith.addf %e, %one : T; %h = arith.mulf %a, %half : T; %y = arith.mulf %h, %t : T"""


@dataclass(frozen=True)
class Tensor:
    name: str
    axes: str  # a letter for each loop


class Program:
    """Tensors of f32 whose axes have names, as in Einstein's notation."""

    def __init__(self, **sizes: int) -> None:
        self.sizes = sizes
        self.arguments: list[Tensor] = []
        self.lines: list[str] = []

    def argument(self, axes: str) -> Tensor:
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", axes))
        return self.arguments[-1]

    def weights(self, axes: str) -> Tensor:
        rng, count = random.Random(len(self.lines)), prod(self.sizes[axis] for axis in axes)
        data = struct.pack(f"<{count}f", *(rng.uniform(-0.25, 0.25) for _ in range(count)))
        return self._add(axes, f'arith.constant dense<"0x{data.hex()}"> : {self._type(axes)}')

    def apply(self, body: str, *ins: Tensor, to: str | None = None, first: str = "0.0") -> Tensor:
        """`body` makes %y from %a, %b, ... and %old. The axes that `to` lacks are reduced."""
        axes = ins[0].axes if to is None else to
        loops = list(dict.fromkeys(axes + "".join(each.axes for each in ins)))
        kind, out = self._type(axes), self._add(axes, f"tensor.empty() : {self._type(axes)}")
        if len(loops) > len(axes):
            start = self._add("", f"arith.constant {first} : f32").name
            out = self._add(
                axes, f"linalg.fill ins({start} : f32) outs({self._typed([out])}) -> {kind}"
            )
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(t.axes)})>" for t in (*ins, out))
        kinds = ('"parallel"' if loop in axes else '"reduction"' for loop in loops)
        scalars = (f"%{name}: f32" for name in [*"abcde"[: len(ins)], "old"])
        statements = "\n".join(body.replace("T", "f32").split(";"))
        return self._add(
            axes,
            f"""linalg.generic
            {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
            ins({self._typed(ins)}) outs({self._typed([out])}) {{
            ^bb0({", ".join(scalars)}): {statements}
            linalg.yield %y : f32 }} -> {kind}""",
        )

    def binary(self, name: str, a: Tensor, b: Tensor) -> Tensor:
        return self.apply(f"%y = arith.{name} %a, %b : T", a, b)

    def scaled(self, name: str, a: Tensor, constant: float) -> Tensor:
        return self.apply(
            f"%k = arith.constant {constant:.8e} : T; %y = arith.{name} %a, %k : T", a
        )

    def linear(self, x: Tensor, summed: str, made: str) -> Tensor:
        kept = "".join(axis for axis in x.axes if axis not in summed)
        product = self.apply(PRODUCT, x, self.weights(made + summed), to=kept + made)
        return self.binary("addf", product, self.weights(made))

    def softmax(self, x: Tensor) -> Tensor:
        rows, largest = x.axes[:-1], "%y = arith.maximumf %a, %old : T"
        shifted = self.binary("subf", x, self.apply(largest, x, to=rows, first="0xFF800000"))
        powers = self.apply("%y = math.exp %a : T", shifted)
        return self.binary("divf", powers, self.apply(SUM, powers, to=rows))

    def layer_norm(self, x: Tensor) -> Tensor:
        rows, last = x.axes[:-1], x.axes[-1]

        def mean(terms: Tensor) -> Tensor:
            return self.scaled("divf", self.apply(SUM, terms, to=rows), self.sizes[last])

        centred = self.binary("subf", x, mean(x))
        variance = self.scaled("addf", mean(self.binary("mulf", centred, centred)), 1e-5)
        normal = self.binary("mulf", centred, self.apply("%y = math.rsqrt %a : T", variance))
        return self.binary(
            "addf", self.binary("mulf", normal, self.weights(last)), self.weights(last)
        )

    def returning(self, result: Tensor) -> str:
        arguments = ", ".join(f"{each.name}: {self._type(each.axes)}" for each in self.arguments)
        head = f"func.func @kernel({arguments}) -> {self._type(result.axes)} {{"
        return "\n".join([head, *self.lines, f"return {self._typed([result])}", "}\n"])

    def _add(self, axes: str, text: str) -> Tensor:
        made = Tensor(f"%v{len(self.lines)}", axes)
        self.lines.append(f"{made.name} = {text}")
        return made

    def _type(self, axes: str) -> str:
        return f"tensor<{''.join(f'{self.sizes[axis]}x' for axis in axes)}f32>"

    def _typed(self, tensors: Sequence[Tensor]) -> str:
        types = ", ".join(self._type(each.axes) for each in tensors)
        return f"{', '.join(each.name for each in tensors)} : {types}"


def elementwise(body: str, size: int) -> str:
    p = Program(i=size)
    return p.returning(p.apply(body, p.argument("i")))


def sums(steps: int, count: int) -> str:
    """So many sums, side by side in memory."""
    p = Program(k=steps, i=count)
    return p.returning(p.apply(SUM, p.argument("ki"), to="i"))


def matmul(m: int, n: int, k: int) -> str:
    p = Program(i=m, j=n, k=k)
    return p.returning(p.apply(PRODUCT, p.argument("ik"), p.argument("kj"), to="ij"))


def softmax(rows: int, length: int) -> str:
    p = Program(i=rows, j=length)
    return p.returning(p.softmax(p.argument("ij")))


def layer_norm(rows: int, length: int) -> str:
    p = Program(i=rows, j=length)
    return p.returning(p.layer_norm(p.argument("ij")))


def encoder_layer(tokens: int, width: int, heads: int, hidden: int) -> str:
    """Attention and a GELU MLP, each with a residual and a LayerNorm."""
    p = Program(s=tokens, t=tokens, d=width, h=heads, e=width // heads, f=hidden)
    x = p.argument("sd")
    others = Tensor(x.name, "td")
    queries, keys, values = (p.linear(each, "d", "he") for each in (x, others, others))
    scores = p.scaled("mulf", p.apply(PRODUCT, queries, keys, to="hst"), (width // heads) ** -0.5)
    mixed = p.apply(PRODUCT, p.softmax(scores), values, to="she")
    x = p.layer_norm(p.binary("addf", x, p.linear(mixed, "he", "d")))
    inner = p.apply(GELU, p.linear(x, "d", "f"))
    return p.returning(p.layer_norm(p.binary("addf", x, p.linear(inner, "f", "d"))))
