"""Kernels for tests: written as text or drawn at random, and checked on a PE's CIRCT module."""

import math
import operator
import random
from dataclasses import replace
from functools import reduce

import numpy as np

from float_checks.cases import floats, specials
from npu_compile.dialects.base import context, ir, walk
from npu_compile.dialects.elements import storage_bits
from npu_compile.hardware import circt
from npu_compile.hardware.pe.module import build_pe
from npu_compile.kernel.bits import ones
from npu_compile.kernel.bodies import constant_of, read_body
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.ieee import encode
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder
from npu_compile.kernel.operations import (
    DIVISIONS,
    INTEGER_OPERATIONS,
    OPERATIONS,
    PREDICATES,
    SHIFTS,
    bit_width,
    spelled,
    uses_floats,
)
from npu_compile.pe.datapath import Argument, Literal
from npu_compile.pe.merge.merger import merge

FLOAT_KEYS = (
    *(f"arith.{name}f" for name in ("add", "sub", "mul", "div", "neg", "maximum", "minnum")),
    *("math.fma", "math.absf", "math.floor", "math.sqrt", "select"),
)


def kernel(inputs, body, results="i32"):
    """`kernel("i8 i8", "%y = addi %a, %b : i8", "i8")`: the results are %y, %z, ...

    Statements are separated by ";". A type that ends in "!" is uniform, and a constant whose name
    starts with "%L" is learned.
    """
    types, results = inputs.split(), results.split()
    arguments = ", ".join(
        f"%{'abcdefghijklmnopqrst'[k]}: {t.rstrip('!')}" for k, t in enumerate(types)
    )
    lines = []
    for line in filter(str.strip, body.split(";")):
        name, _, rest = line.strip().partition(" = ")
        lines.append(f"{name} = {'' if '.' in rest.split()[0] else 'arith.'}{rest}")
    names = ", ".join(f"%{name}" for name in ("y", "z", "z2", "z3")[: len(results)])
    text = "\n".join([
        f"func.func @f({arguments}) -> ({', '.join(results)}) {{",
        *lines,
        f"return {names} : {', '.join(results)} }}",
    ])  # fmt: skip
    with context():
        module = ir.Module.parse(text)
        block = walk(module, "func.func")[0].regions[0].blocks[0]
        read, _ = read_body(block, [k for k, t in enumerate(types) if t.endswith("!")])
        named = zip(lines, block.operations, strict=False)
        learned = {constant_of(op.operation) for line, op in named if line.startswith("%L")}
    nodes = tuple(replace(n, learned=True) if n in learned else n for n in read.nodes)
    return Kernel(nodes, read.results)


def binary(operation, element="i32"):
    result = "i1" if operation.startswith("cmp") else element
    return kernel(f"{element} {element}", f"%y = {operation} %a, %b : {element}", result)


def merged(*kernels, **options):
    return merge([(f"k{number}", each) for number, each in enumerate(kernels)], **options)


def requantisation(scale, shift, zero_point, per_channel=False):
    """As TOSA's rescale lowers: a 32 x 32 -> 64-bit product, rounded twice, and clamped."""
    rounding = (
        """%m = extsi %b : i32 to i64; %s = extui %c : i8 to i64; %one = constant 1 : i64
        ; %whole = shli %one, %s : i64; %half = shrui %whole, %one : i64"""
        if per_channel
        else f"%Lm = constant {scale} : i64; %Ls = constant {shift} : i64"
        f"; %Lhalf = constant {1 << shift - 1} : i64"
    )
    m, s, half = (f"%{'' if per_channel else 'L'}{name}" for name in ("m", "s", "half"))
    body = f"""{rounding}; %x = extsi %a : i32 to i64; %p = muli %x, {m} : i64
        ; %once = addi %p, {half} : i64; %zero = constant 0 : i32
        ; %up = constant 1073741824 : i64; %down = constant -1073741824 : i64
        ; %positive = cmpi sge, %a, %zero : i32; %nudge = select %positive, %up, %down : i64
        ; %twice = addi %nudge, %once : i64; %q = shrsi %twice, {s} : i64
        ; %n = trunci %q : i64 to i32; %Lzp = constant {zero_point} : i32
        ; %Llo = constant -128 : i32; %Lhi = constant 127 : i32; %v = addi %n, %Lzp : i32
        ; %u = maxsi %v, %Llo : i32; %t = minsi %u, %Lhi : i32; %y = trunci %t : i32 to i8"""
    return kernel("i32 i32 i8" if per_channel else "i32", body, "i8")


def quantised_sum(headroom=20, scale=1_500_000_000, zero_point=-3):
    """A byte is widened and scaled, and then its sum with another term is scaled."""
    body = f"""%Lzp = constant {zero_point} : i32; %Lroom = constant {headroom} : i32
        ; %Lm = constant {scale} : i64; %Ln = constant 1100000000 : i64; %Ls = constant 33 : i64
        ; %x = extsi %a : i8 to i32; %d = subi %x, %Lzp : i32; %w = shli %d, %Lroom : i32
        ; %e = extsi %w : i32 to i64; %p = muli %e, %Lm : i64; %q = shrsi %p, %Ls : i64
        ; %t = trunci %q : i64 to i32; %s = addi %t, %b : i32; %f = extsi %s : i32 to i64
        ; %r = muli %f, %Ln : i64; %u = shrsi %r, %Ls : i64; %y = trunci %u : i64 to i32"""
    return kernel("i8 i32", body)


def corner(rng, width):
    """Bits that are often at an edge of their range."""
    special = [0, 1, 2, 3, -1, -2, 1 << width - 1, ones(width - 1), 1 << rng.randrange(width)]
    some = [rng.choice(special), rng.getrandbits(width), rng.getrandbits(rng.randint(1, width))]
    return rng.choice(some) & ones(width)


def random_kernel(rng, widths=(1, 5, 8, 16, 32, 64), operations=6, keys=tuple(INTEGER_OPERATIONS)):
    """Any integer operations, guarded against zero divisors and long shifts."""
    builder = KernelBuilder()
    usual = rng.choice(widths)

    def any_width():
        return rng.choice([usual, usual, rng.choice(widths)])

    pool = [
        builder.add(Input(f"i{min(64, any_width())}", rng.random() < 0.1))
        for _ in range(rng.randint(1, 4))
    ]

    def add(key, width, *operands):
        return builder.add(spelled(key, operands, f"i{width}"))

    def constant(width, bits, learned=False):
        return builder.add(Constant(f"i{width}", bits & ones(width), learned))

    def cast(value, width):
        have = bit_width(builder.nodes[value].type)
        key = "arith.trunci" if have > width else rng.choice(["arith.extsi", "arith.extui"])
        return value if have == width else add(key, width, value)

    def operand(width):
        if rng.random() < 0.25:
            return constant(width, corner(rng, width), rng.random() < 0.2)
        return cast(rng.choice([pool[-1], rng.choice(pool)]), width)

    for _ in range(rng.randint(0, operations)):
        key, width = rng.choice(keys), rng.choice([usual, usual, usual, rng.choice(widths)])
        scalar = OPERATIONS[key]
        operands = [operand(width) for _ in range(scalar.arity)]
        if scalar.mode == "cast":
            pool.append(operands[0])
            continue
        if scalar.mode == "select":
            operands[0] = operand(1)
        elif scalar.mode in SHIFTS:
            varying = add("arith.minui", width, operands[1], constant(width, width - 1))
            operands[1] = rng.choice([varying, constant(width, rng.randrange(width))])
        elif scalar.mode in DIVISIONS:
            operands[1] = add("arith.ori", width, operands[1], constant(width, 1))
            if rng.random() < 0.4:
                operands[1] = constant(width, corner(rng, width) or 1)
        pool.append(add(key, 1 if "cmpi" in key else width, *operands))
    results = [pool[-1], *rng.choices(pool, k=rng.choice([0, 0, 0, 1, 2]))]
    narrow = [cast(r, min(64, bit_width(builder.nodes[r].type))) for r in results]
    return builder.finish(narrow)


def random_float_kernel(rng, formats=("f16",), operations=4, keys=None):
    """Nothing in it depends on the bits of a computed NaN, or on an integer that overflows."""
    builder = KernelBuilder()
    inputs = [Input(rng.choice(formats), k > 0 and rng.random() < 0.2) for k in range(3)]
    pool = [builder.add(each) for each in inputs[: rng.randint(1, 3)]]

    def add(key, result, *operands):
        return builder.add(spelled(key, operands, result))

    def operand(form):
        if rng.random() < 0.3:
            number = rng.choice([0.0, -0.0, 1.0, -1.0, 2.0, 0.25, 3.0, math.inf, rng.random()])
            bits = int(encode(np.array([number]), FORMATS[form])[0])
            return builder.add(Constant(form, bits, rng.random() < 0.3))
        value = rng.choice([pool[-1], rng.choice(pool)])
        longer = np.sign(bit_width(form) - bit_width(have := builder.nodes[value].type))
        key = ["convertf", "extf", "truncf"][longer]
        return value if have == form else add(f"arith.{key}", form, value)

    for _ in range(rng.randint(1, operations)):
        key, form = rng.choice(keys or FLOAT_KEYS), rng.choice(formats)
        if key == "select":
            a, b = operand(form), operand(form)
            test = add(f"arith.cmpf {rng.choice(PREDICATES['arith.cmpf'])}", "i1", a, b)
            pool.append(add("arith.select", form, test, *rng.sample([a, b], 2)))
        else:
            pool.append(add(key, form, *(operand(form) for _ in range(OPERATIONS[key].arity))))
    return builder.finish(pool[-1:])


def canonical_nans(values, scalar_type):
    form = FORMATS.get(scalar_type)
    return [form.nan if form and v & ~form.sign > form.infinity else v for v in values]


def _signed(value, width):
    return value - (value >> width - 1 << width)


class Simulator:
    """Interprets a PE's CIRCT module, with every register loading in every cycle."""

    def __init__(self, datapath, stages=0, edit=lambda pe: None, **options):
        self.datapath = datapath
        with circt.design() as top:
            self.pe = build_pe(datapath, "pe", stages, **options)
            edit(self.pe)
            top.operation.verify()
            block = self.pe.op.entry_block
            numbers = {value: k for k, value in enumerate(block.arguments)}
            self.ports = list(self.pe.op.type.input_names)
            self.steps = []
            for op in block.operations:
                operands = [numbers[value] for value in op.operands]
                self.steps.append((self._function(op), operands))
                numbers.update(dict.fromkeys(op.results, len(numbers)))
                self.outputs = operands

    @staticmethod
    def _function(op):
        name = op.operation.name.partition(".")[2]
        if name in ("output", "wire", "to_clock", "compreg.ce"):
            return name
        width, widths = circt.width(op.result), [circt.width(value) for value in op.operands]
        if name == "constant":
            text = str(op.attributes["value"]).split()[0]
            value = int(text == "true") if text.isalpha() else int(text)
            function = lambda: value  # noqa: E731
        elif name == "extract":
            low = op.attributes["lowBit"].value
            function = lambda a: a >> low  # noqa: E731
        elif name == "icmp":
            compare = {0: operator.eq, 2: operator.lt}[op.attributes["predicate"].value]
            function = lambda *both: compare(*map(_signed, both, widths))  # noqa: E731
        else:
            function = {
                "concat": lambda *v: sum(x << sum(widths[k + 1 :]) for k, x in enumerate(v)),
                "replicate": lambda a: -a,
                "mux": lambda condition, a, b: a if condition else b,
                "add": lambda *v: sum(v),
                "sub": operator.sub,
                "mul": lambda *v: math.prod(v),
                "shl": operator.lshift,
                "shru": operator.rshift,
                "and": operator.and_,
                "or": operator.or_,
                "xor": lambda *v: reduce(operator.xor, v),
            }[name]
        return lambda *operands: function(*operands) & ones(width)

    def run(self, mapping, elements, rng):
        """The result ports for each element's inputs, one element a cycle."""
        datapath, held, results = self.datapath, {}, []
        steady = {"switches_i": datapath.switch_value(mapping), "clk_i": 0, "enable_i": -1}
        steady |= self._ports("register", mapping.registers, datapath.registers, elements[0], rng)
        for inputs in elements + elements[:1] * self.pe.stages:
            ports = steady | self._ports("stream", mapping.streams, datapath.streams, inputs, rng)
            values = [ports[name] for name in self.ports]
            for function, operands in self.steps[:-1]:
                if function == "compreg.ce":
                    value, held[len(values)] = held.get(len(values), 0), values[operands[0]]
                else:
                    value = (
                        0 if isinstance(function, str) else function(*[values[k] for k in operands])
                    )
                values.append(value)
            results.append([values[k] for k in self.outputs])
        return results[self.pe.stages :]

    @staticmethod
    def _ports(kind, feeds, widths, inputs, rng):
        def bits(feed):
            if isinstance(feed, Argument):
                return inputs[feed.number]
            return feed.bits if isinstance(feed, Literal) else rng.getrandbits(64)

        pairs = enumerate(zip(feeds, widths, strict=True))
        return {f"{kind}_{k}_i": bits(feed) & ones(width) for k, (feed, width) in pairs}

    def check(self, source, mapping, count=24, seed=0, exact_nans=False):
        """Compares with `evaluate`. Inputs carry junk between their type and their storage."""
        rng = random.Random(seed)
        assert not any(
            isinstance(feed, Argument) and not source.inputs[feed.number].uniform
            for feed in mapping.registers
        )
        columns = []
        for each in source.inputs:
            width = bit_width(each.type)
            junk = storage_bits(width) - width
            drawn = [corner(rng, width) | rng.getrandbits(junk) << width for _ in range(count)]
            if form := FORMATS.get(each.type):
                hard = [*specials(form), *floats(np.random.default_rng(drawn), form, count)]
                drawn = [int(rng.choice(hard)) for _ in drawn]
            columns.append(drawn[:1] * count if each.uniform else drawn)
        expected = evaluate(source, [np.array(column, np.uint64) for column in columns])
        got = self.run(mapping, [[column[k] for column in columns] for k in range(count)], rng)
        for want, port, node in zip(expected, mapping.results, source.results, strict=True):
            stored = [ports[port] & ones(8 * want.itemsize) for ports in got]
            both = stored, np.broadcast_to(want, (count,)).tolist()
            if uses_floats(source) and not exact_nans:
                both = [canonical_nans(each, source.nodes[node].type) for each in both]
            assert both[0] == both[1], (source, columns)
