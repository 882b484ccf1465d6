"""Writes a program and evaluates it in NumPy at the same time, on tensors or on memrefs.

A memref's data is a NumPy array that operations change in place, and a subview is a NumPy view.
So NumPy itself keeps track of what aliases what.
"""

from dataclasses import dataclass, replace
from itertools import product
from string import ascii_lowercase

import numpy as np

from helpers.linalg_text import Function, Value, loops_of, typed
from helpers.scalar_values import DTYPES, is_float, random_array, statement_function


@dataclass(frozen=True)
class Memref(Value):
    layout: str = ""

    @property
    def type(self):
        return f"memref{super().type.removeprefix('tensor')[:-1]}{self.layout}>"


class Evaluated(Function):
    def __init__(self, rng, on_memrefs=False):
        super().__init__()
        self.rng, self.on_memrefs = rng, on_memrefs
        self.inputs, self.data, self.outside = [], {}, []

    def __getitem__(self, value):
        return self.data[value.name]

    def known(self, value, data):
        self.data[value.name] = data
        return value

    def argument(self, shape, element, memref=False):
        value = super().argument(shape, element)
        if memref or self.on_memrefs:
            value = self.arguments[-1] = Memref(value.name, value.shape, element)
        self.inputs.append(random_array(self.rng, value.shape, element))
        return self.known(value, self.inputs[-1].copy())

    def result(self, like, text, data):
        """`$` in the text is the type of `like`."""
        value = replace(like, name=f"%v{len(self.lines)}")
        self.lines.append(f"{value.name} = {text.replace('$', value.type)}")
        return self.known(value, data)

    def compute(self, statement):
        """One scalar operation outside a body. Returns its name."""
        name, function = statement_function(f"%v{len(self.lines)} = {statement}")
        self.lines.append(f"{name} = {statement}")
        self.data[name] = function(self.data).copy()
        return name

    def scalar(self, number, element):
        return self.compute(f"arith.constant {literal(number, element)} : {element}")

    def empty(self, shape, element):
        data = np.zeros(shape, DTYPES[element])
        if self.on_memrefs:
            return self.result(Memref("", data.shape, element), "memref.alloc() : $", data)
        return self.known(super().empty(shape, element), data)

    def table(self, array):
        element = next(name for name, dtype in DTYPES.items() if dtype == array.dtype)
        values, array.flags.writeable = f'dense<"0x{array.tobytes().hex()}">', False
        if not self.on_memrefs:
            return self.result(
                Value("", array.shape, element), f"arith.constant {values} : $", array
            )
        name, kind = f"@table{len(self.lines)}", Memref("", array.shape, element)
        self.outside.append(f'memref.global "private" constant {name} : {kind.type} = {values}')
        return self.result(kind, f"memref.get_global {name} : $", array)

    def written(self, out, text, data):
        """An operation whose `outs` is `out`, and which gives it the values `data`."""
        if not isinstance(out, Memref):
            return self.result(out, f"{text} -> $", np.broadcast_to(data, out.shape))
        self.lines.append(text)
        self[out][...] = data
        return out

    def fill(self, out, number):
        scalar = self.scalar(number, out.element)
        text = f"linalg.fill ins({scalar} : {out.element}) outs({typed([out])})"
        return self.written(out, text, self.data[scalar])

    def filled(self, shape, element, number=0):
        return self.fill(self.empty(shape, element), number)

    def named(self, name, ins, out, data):
        return self.written(out, f"linalg.{name} ins({typed(ins)}) outs({typed([out])})", data)

    def own(self, value, copy=False):
        """The value in a form that can be written, passed and returned."""
        if isinstance(value, Memref) and (copy or value.layout or not self[value].flags.writeable):
            return self.copy(value, self.empty(value.shape, value.element))
        return value

    def copy(self, source, target):
        self.lines.append(
            f"memref.copy {source.name}, {target.name} : {source.type} to {target.type}"
        )
        self[target][...] = self[source]
        return target

    def generic(self, indices, ins, outs, body, data=None):
        """`data` is the first result, for a body or a map that `run_generic` cannot read."""
        outs = [out if self[out].flags.writeable else self.own(out) for out in outs]
        results = super().generic(indices, ins, outs, body)
        results = [results] if len(outs) == 1 else results
        if isinstance(outs[0], Memref):  # The operation has no results.
            lines = self.lines[-1].split("\n")
            self.lines[-1], results = "\n".join(["linalg.generic", *lines[1:-1], "}"]), outs
        else:
            results = [self.known(new, self[old].copy()) for new, old in zip(results, outs)]
        if data is None:
            arrays = [self[v] for v in ins], [self[v] for v in results]
            run_generic(indices, *arrays, body, self.data)
        else:
            self[results[0]][...] = data
        return results[0] if len(outs) == 1 else results

    def slice(self, source, offsets, shape, steps=None):
        """An offset is a number, or the name of an index."""
        steps = steps or [1] * len(shape)
        data = self[source][self._window(offsets, shape, steps)]
        where = f"{source.name}{_where(offsets, shape, steps)} : {source.type} to $"
        if not isinstance(source, Memref):
            return self.result(
                replace(source, shape=data.shape), f"tensor.extract_slice {where}", data
            )
        *strides, offset = _layout(source)
        moves = list(zip(offsets, strides))
        dynamic = offset == "?" or any(isinstance(each, str) for each in offsets)
        offset = "?" if dynamic else offset + sum(n * stride for n, stride in moves)
        layout = f", strided<{[a * b for a, b in zip(strides, steps)]}, offset: {offset}>"
        like = Memref("", data.shape, source.element, layout)
        return self.result(like, f"memref.subview {where}", data)

    def insert(self, part, whole, offsets, steps=None):
        steps = steps or [1] * len(part.shape)
        if isinstance(whole, Memref):
            whole = self.own(whole, copy=np.may_share_memory(self[part], self[whole]))
            self.copy(part, self.slice(whole, offsets, part.shape, steps))
            return whole
        data = self[whole].copy()
        data[self._window(offsets, part.shape, steps)] = self[part]
        where = f"{whole.name}{_where(offsets, part.shape, steps)}"
        return self.result(
            whole, f"tensor.insert_slice {part.name} into {where} : {part.type} into $", data
        )

    def _window(self, offsets, shape, steps):
        starts = [int(self.data.get(each, each)) for each in offsets]
        return tuple(slice(a, a + (n - 1) * s + 1, s) for a, n, s in zip(starts, shape, steps))

    def pad(self, source, low, high, number):
        """A negative amount cuts elements off."""
        cut, before = [max(0, -n) for n in low], [max(0, n) for n in low]
        kept = [n - a - max(0, -b) for n, a, b in zip(source.shape, cut, high)]
        shape = np.add(source.shape, np.add(low, high)).tolist()
        if isinstance(source, Memref):
            whole = self.filled(shape, source.element, number)
            return self.insert(self.slice(source, cut, kept), whole, before)
        data, ones = np.full(shape, number, self[source].dtype), [1] * len(shape)
        data[self._window(before, kept, ones)] = self[source][self._window(cut, kept, ones)]
        return self.known(super().pad(source, low, high, number), data)

    def concat(self, axis, *parts):
        data = np.concatenate([self[part] for part in parts], axis)
        if not isinstance(parts[0], Memref):
            return self.known(super().concat(axis, *parts), data)
        whole, offsets = self.empty(data.shape, parts[0].element), [0] * data.ndim
        for part in parts:
            self.insert(part, whole, offsets)
            offsets[axis] += part.shape[axis]
        return whole

    def reshape(self, source, shape):
        if not isinstance(source, Memref):
            return self.known(super().reshape(source, shape), self[source].reshape(shape))
        source = self.own(source)
        if len(source.shape) > 1:
            text = f"{source.name} [{list(range(len(source.shape)))}] : {source.type} into $"
            flat = self[source].reshape(-1)
            source = self.result(
                replace(source, shape=flat.shape), f"memref.collapse_shape {text}", flat
            )
        text = (
            f"{source.name} [{list(range(len(shape)))}] output_shape {shape} : {source.type} into $"
        )
        data = self[source].reshape(shape)
        return self.result(replace(source, shape=data.shape), f"memref.expand_shape {text}", data)

    def loop(self, steps, first, body):
        """An scf.for over a range. `body(index, *carried)` must write the same text every time."""
        bounds = [self.scalar(n, "index") for n in (steps.start, steps.stop, steps.step)]
        first, name = [self.own(value) for value in first], f"%v{len(self.lines)}"
        carried = [replace(value, name=f"{name}_{n}") for n, value in enumerate(first)]
        pairs = ", ".join(f"{inner.name} = {outer.name}" for inner, outer in zip(carried, first))
        self.lines.append(
            f"{name}:{len(first)} = scf.for {name}_i = {bounds[0]} to {bounds[1]} step {bounds[2]}"
            f" iter_args({pairs}) -> ({_types(first)}) {{"
        )
        start, data = len(self.lines), [self[value] for value in first]
        for step in steps:
            del self.lines[start:]
            self.data[f"{name}_i"] = np.asarray(step)
            yielded = body(f"{name}_i", *map(self.known, carried, data))
            data = [self[value] for value in yielded]
        self.lines.append(f"scf.yield {typed(yielded)} }}")
        return self._results(name, first, data)

    def branch(self, condition, then, otherwise):
        """An scf.if. Both branches are evaluated, so they must write only what they allocate."""
        name, start = f"%v{len(self.lines)}", len(self.lines)
        self.lines.append("")
        outcomes = []
        for body, end in (then, "} else {"), (otherwise, "}"):
            outcomes.append(values := body())
            self.lines.append(f"scf.yield {typed(values)} {end}")
        self.lines[start] = f"{name}:{len(values)} = scf.if {condition} -> ({_types(values)}) {{"
        return self._results(name, values, [self[v] for v in outcomes[not self.data[condition]]])

    def call(self, arguments, body):
        """A call of a new function, whose `body` may use only its parameters."""
        arguments = [self.own(value) for value in arguments]
        name, start = f"%v{len(self.lines)}", len(self.lines) + 1
        self.lines.append("")
        inner = [
            self.known(replace(v, name=f"{name}_{n}"), self[v]) for n, v in enumerate(arguments)
        ]
        results = body(*inner)
        callee, kinds = f"@callee{start}", f"({_types(results)})"
        parameters = ", ".join(f"{value.name}: {value.type}" for value in inner)
        self.outside += [f"func.func private {callee}({parameters}) -> {kinds} {{"]
        self.outside += [*self.lines[start:], f"return {typed(results)} }}"]
        given = f"({', '.join(value.name for value in arguments)}) : ({_types(arguments)})"
        self.lines[start - 1 :] = [f"{name}:{len(results)} = func.call {callee}{given} -> {kinds}"]
        data = [self[value] for value in results]
        return self._results(name, results, data)

    def _results(self, name, like, data):
        return [self.known(replace(v, name=f"{name}#{n}"), data[n]) for n, v in enumerate(like)]

    def returning(self, *results):
        """Also sets `expected`: the results, and the final contents of every argument."""
        results = [self.own(value) for value in results]
        self.expected = {f"argument{n}": self[value] for n, value in enumerate(self.arguments)}
        self.expected |= {f"result{n}": self[value] for n, value in enumerate(results)}
        return "\n".join([*self.outside, super().returning(*results)])


def literal(number, element):
    return float(number) if is_float(element) else number


def run_generic(indices, ins, outs, body, outer):
    """Changes `outs` in place. The parallel loops run all at once, unless operands overlap."""
    maps, parallel, reduced = loops_of(indices, len(ins), len(outs))
    maps = [[index.strip() for index in text.split(",") if index.strip()] for text in maps]
    bounds = {i: n for m, array in zip(maps, [*ins, *outs]) for i, n in zip(m, array.shape)}
    overlap = any(np.may_share_memory(a, b) for a in ins for b in outs)
    together, in_turn = ([], parallel + reduced) if overlap else (parallel, reduced)
    grid = dict(zip(together, np.indices([bounds[loop] for loop in together])))
    places = [compile(f"({''.join(f'{i},' for i in m)})", "map", "eval") for m in maps]
    statements = [statement_function(text) for text in body.split(";")]
    names = [f"%{name}" for name in ascii_lowercase[: len(ins)]]
    names += [f"%o{n}" for n in range(len(outs))]
    known = dict(outer)
    for steps in product(*(range(bounds[loop]) for loop in in_turn)):
        at = grid | dict(zip(in_turn, steps))
        known |= {str(n): np.asarray(at[loop]) for n, loop in enumerate(parallel + reduced)}
        where = [eval(place, {}, at) for place in places]
        known |= {name: np.array(x[i]) for name, x, i in zip(names, [*ins, *outs], where)}
        for name, function in statements:
            known[name] = function(known)
        for n, out in enumerate(outs):
            out[where[len(ins) + n]] = known[f"%y{n}"]


def _layout(value):
    """A memref's strides, and then its offset."""
    if not value.layout:
        return [*(int(np.prod(value.shape[n + 1 :])) for n in range(len(value.shape))), 0]
    strides, offset = value.layout.removeprefix(", strided<[")[:-1].split("], offset: ")
    return [*map(int, strides.split(",")), offset if offset == "?" else int(offset)]


def _where(offsets, shape, steps):
    return f"[{', '.join(map(str, offsets))}] {list(shape)} {list(steps)}"


def _types(values):
    return ", ".join(value.type for value in values)
