"""Writes small linalg programs, so that a test can state its shapes beside its oracle."""

from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    element: str

    @property
    def type(self):
        return f"tensor<{''.join(f'{n}x' for n in self.shape)}{self.element}>"


class Function:
    def __init__(self):
        self.arguments, self.lines = [], []

    def argument(self, shape, element):
        self.arguments.append(Value(f"%arg{len(self.arguments)}", tuple(shape), element))
        return self.arguments[-1]

    def op(self, shape, element, text):
        """`$` in the text is the result's type."""
        value = Value(f"%v{len(self.lines)}", tuple(shape), element)
        self.lines.append(f"{value.name} = {text.replace('$', value.type)}")
        return value

    def empty(self, shape, element):
        return self.op(shape, element, "tensor.empty() : $")

    def table(self, array):
        text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : $'
        return self.op(
            array.shape, f"{array.dtype.kind.replace('u', 'i')}{8 * array.itemsize}", text
        )

    def scalar(self, number, element):
        return self.op((), element, f"arith.constant {number} : {element}").name

    def filled(self, shape, element, number=0):
        scalar, out = self.scalar(number, element), self.empty(shape, element)
        return self.op(
            shape, element, f"linalg.fill ins({scalar} : {element}) outs({out.name} : $) -> $"
        )

    def named(self, name, ins, out):
        return self.op(
            out.shape, out.element, f"linalg.{name} ins({typed(ins)}) outs({out.name} : $) -> $"
        )

    def generic(self, indices, ins, outs, body):
        """
        `indices`, as "i, k; k, j -> i, j": the loops that no output has are reduced. The body's
        statements, separated by ";", make %y0.. from %a, %b.. and the outputs' old values %o0..
        """
        maps, parallel, reduced = loops_of(indices, len(ins), len(outs))
        loops = parallel + reduced
        kinds = ", ".join(['"parallel"'] * len(parallel) + ['"reduction"'] * len(reduced))
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({text})>" for text in maps)
        block = [f"%{name}: {v.element}" for name, v in zip(ascii_lowercase, ins, strict=False)]
        block += [f"%o{n}: {v.element}" for n, v in enumerate(outs)]
        name = f"%v{len(self.lines)}"
        yielded = ", ".join(f"%y{n}" for n in range(len(outs)))
        self.lines.append("\n".join([
            f"{name}:{len(outs)} = linalg.generic",
            f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"{f'ins({typed(ins)})' if ins else ''} outs({typed(outs)}) {{",
            f"^bb0({', '.join(block)}):",
            *(statement.strip() for statement in body.split(";")),
            f"linalg.yield {yielded} : {', '.join(v.element for v in outs)}",
            f"}} -> ({', '.join(v.type for v in outs)})",
        ]))  # fmt: skip
        results = [Value(f"{name}#{n}", out.shape, out.element) for n, out in enumerate(outs)]
        return results[0] if len(outs) == 1 else results

    def map(self, ins, body, element=None):
        """Elementwise. `T` in the body is the first input's type."""
        loops = ", ".join("ijklmnpqrstuvw"[: len(ins[0].shape)])
        out = self.empty(ins[0].shape, element or ins[0].element)
        indices = f"{'; '.join([loops] * len(ins))} -> {loops}"
        return self.generic(indices, ins, [out], body.replace("T", ins[0].element))

    def pad(self, source, low, high, number):
        shape = np.add(source.shape, np.add(low, high)).tolist()
        scalar = self.scalar(number, source.element)
        block = ", ".join(f"%p{d}: index" for d in range(len(shape)))
        return self.op(
            shape,
            source.element,
            f"tensor.pad {source.name} low{list(low)} high{list(high)} {{\n^bb0({block}):\n"
            f"tensor.yield {scalar} : {source.element}\n}} : {source.type} to $",
        )

    def slice(self, source, offsets, shape, steps=None):
        where = f"{list(offsets)} {list(shape)} {list(steps or [1] * len(shape))}"
        return self.op(
            shape, source.element, f"tensor.extract_slice {source.name}{where} : {source.type} to $"
        )

    def concat(self, axis, *parts):
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        names, types = (", ".join(getattr(part, key) for part in parts) for key in ("name", "type"))
        return self.op(
            shape, parts[0].element, f"tensor.concat dim({axis}) {names} : ({types}) -> $"
        )

    def reshape(self, source, shape):
        if len(source.shape) > 1:
            group = list(range(len(source.shape)))
            text = f"tensor.collapse_shape {source.name} [{group}] : {source.type} into $"
            source = self.op([int(np.prod(shape))], source.element, text)
        if len(shape) == 1:
            return source
        group = list(range(len(shape)))
        text = f"tensor.expand_shape {source.name} [{group}] output_shape {list(shape)}"
        return self.op(shape, source.element, f"{text} : {source.type} into $")

    def returning(self, *results):
        arguments = ", ".join(f"{a.name}: {a.type}" for a in self.arguments)
        head = f"func.func @kernel({arguments}) -> ({', '.join(r.type for r in results)}) {{"
        return "\n".join([head, *self.lines, f"return {typed(results)}", "}", ""])


def typed(values):
    return f"{', '.join(v.name for v in values)} : {', '.join(v.type for v in values)}"


def loops_of(indices, ins, outs):
    """The map of each of so many operands, the parallel loops, and the reduced loops."""
    reads, _, writes = indices.partition("->")
    maps = [part.strip() for part in reads.split(";")][:ins] + [writes.strip()] * outs
    return maps, _letters(writes), sorted(set(_letters(reads)) - set(_letters(writes)))


def _letters(text):
    words = text.replace("floordiv", "").replace("mod", "")
    return list(dict.fromkeys(c for c in words if c.isalpha()))
