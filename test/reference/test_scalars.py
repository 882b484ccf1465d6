"""The interpreter's arithmetic, against Python's integers and fractions."""

import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from helpers.core import elementwise
from helpers.host import on_the_host

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def integer_oracles(bits):
    def u(x):
        return x % 2**bits

    def quotient(rounding, a, b):
        return None if b == 0 or (a, b) == (-(2 ** (bits - 1)), -1) else rounding(Fraction(a, b))

    return {
        "arith.addi %a, %b": lambda a, b: a + b,
        "arith.subi %a, %b": lambda a, b: a - b,
        "arith.muli %a, %b": lambda a, b: a * b,
        "arith.maxsi %a, %b": max,
        "arith.minui %a, %b": lambda a, b: min(u(a), u(b)),
        "arith.divsi %a, %b": lambda a, b: quotient(math.trunc, a, b),
        "arith.floordivsi %a, %b": lambda a, b: quotient(math.floor, a, b),
        "arith.ceildivsi %a, %b": lambda a, b: quotient(math.ceil, a, b),
        "arith.ceildivui %a, %b": lambda a, b: quotient(math.ceil, u(a), u(b)),
        "arith.remsi %a, %b": lambda a, b: quotient(lambda q: a - math.trunc(q) * b, a, b),
        "arith.remui %a, %b": lambda a, b: u(a) % u(b) if b else None,
        "arith.shli %a, %b": lambda a, b: a << u(b) if u(b) < bits else None,
        "arith.shrsi %a, %b": lambda a, b: a >> u(b) if u(b) < bits else None,
        "arith.shrui %a, %b": lambda a, b: u(a) >> u(b) if u(b) < bits else None,
        "math.absi %a": lambda a, _: abs(a),
        "math.ctpop %a": lambda a, _: u(a).bit_count(),
        "math.ctlz %a": lambda a, _: bits - u(a).bit_length(),
        "math.cttz %a": lambda a, _: (a & -a).bit_length() - 1 if a else bits,
        "math.ipowi %a, %b": lambda a, b: (
            pow(a, b, 2**bits) if b >= 0 else {0: None, 1: 1, -1: 1 - b % 2 * 2}.get(a, 0)
        ),
        "arith.mulsi_extended %a, %b": lambda a, b: a * b >> bits,
        "arith.mului_extended %a, %b": lambda a, b: u(a) * u(b) >> bits,
    }


@pytest.mark.parametrize("bits", [2, 7, 8, 24, 32, 48, 64])
def test_integers(bits):
    rng, half, oracles = random.Random(bits), 2 ** (bits - 1), integer_oracles(bits)
    numbers = [0, 1, -1, -2, half - 1, -half, (bits - 1) % half, bits % half]
    numbers += [rng.randrange(-half, half) >> rng.randrange(bits) for _ in range(8)]
    pairs = [(a, b) for a in numbers for b in numbers]
    bodies = [f"{'%low, ' * ('extended' in op)}%y = {op} : T" for op in oracles]
    got = on_the_host(elementwise(f"i{bits}", 2, len(pairs), bodies), *np.array(pairs).T)
    for op, values, undefined in zip(oracles, got.outputs, got.undefined, strict=True):
        want = [oracles[op](a, b) for a, b in pairs]
        want = [None if x is None else (x + half) % (2 * half) - half for x in want]
        assert [None if bad else x for x, bad in zip(values.tolist(), undefined)] == want, op


def test_integers_wider_than_numpys():
    body = """%p = arith.extsi %a : T to i100; %q = arith.extui %b : T to i100;
        %m = arith.muli %p, %q : i100; %k = arith.constant -36893488147419103233 : i100;
        %d = arith.divsi %m, %k : i100; %y = arith.trunci %d : i100 to T"""
    a, b = [-(2**35), 2**33 + 1, 7], [2**62 + 5, -1, 3]
    (got,) = on_the_host(elementwise("i64", 2, 3, [body]), np.array(a), np.array(b)).outputs
    assert got.tolist() == [
        math.trunc(Fraction(p * (q % 2**64), -(2**65) - 1)) for p, q in zip(a, b)
    ]


def exactly_rounded(exact, dtype, mode="to_nearest_even"):
    """Takes a fraction that is within the format's range."""
    info = ml_dtypes.finfo(dtype)
    exponent = max(
        info.minexp, abs(exact.numerator).bit_length() - exact.denominator.bit_length() - 1
    )
    while abs(exact) >= Fraction(2) ** (exponent + 1):
        exponent += 1
    step = Fraction(2) ** (exponent - info.nmant)
    rounding = {
        "to_nearest_even": round,
        "downward": math.floor,
        "upward": math.ceil,
        "toward_zero": math.trunc,
        "to_nearest_away": lambda x: math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1),
    }[mode]
    return float(rounding(exact / step) * step)


def near_ties(dtype, count=120):
    """Doubles that lie on or just beside the midpoint of two neighbours, subnormals included."""
    rng, info = np.random.default_rng(0), ml_dtypes.finfo(dtype)
    scale = rng.choice([float(info.smallest_subnormal), 2.0**-info.nmant, 2.0], count)
    middles = (rng.integers(2**info.nmant, 2 ** (info.nmant + 1), count) + 0.5) * scale
    return middles * (1 + rng.choice([-1, 0, 1], count) * 2.0**-50) * rng.choice([-1, 1], count)


@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
def test_narrowing_rounds_once_in_each_mode(element):
    modes = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
    bodies = [
        f"%n = arith.truncf %a {mode} : T to {element}; %y = arith.extf %n : {element} to T"
        for mode in modes
    ]
    x = near_ties(FLOATS[element])
    got = on_the_host(elementwise("f64", 1, len(x), bodies), x).outputs
    for mode, values in zip(modes, got, strict=True):
        assert values.tolist() == [exactly_rounded(Fraction(v), FLOATS[element], mode) for v in x]


@pytest.mark.parametrize("element", FLOATS)
def test_a_fused_product_rounds_once(element):
    """The addend nearly cancels the product, or is far too small to do more than break a tie."""
    dtype, rng = FLOATS[element], np.random.default_rng(1)
    a, b = (rng.uniform(1, 2, 300).astype(dtype) for _ in "ab")
    a[200:] = 1.5
    c = np.where(np.arange(300) < 200, -(a * b), ml_dtypes.finfo(dtype).tiny).astype(dtype)
    (got,) = on_the_host(
        elementwise(element, 3, 300, ["%y = math.fma %a, %b, %c : T"]), a, b, c
    ).outputs
    exact = (
        Fraction(float(p)) * Fraction(float(q)) + Fraction(float(r)) for p, q, r in zip(a, b, c)
    )
    assert [float(x) for x in got] == [exactly_rounded(x, dtype) for x in exact]


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_a_long_integer_rounds_once(element):
    tie = 2**62 + 2 ** (61 - ml_dtypes.finfo(FLOATS[element]).nmant)
    x = [tie, tie + 1, tie - 1, -tie - 1]
    body = f"%f = arith.sitofp %a : T to {element}; %y = arith.fptosi %f : {element} to T"
    (got,) = on_the_host(elementwise("i64", 1, 4, [body]), np.array(x)).outputs
    assert got.tolist() == [exactly_rounded(Fraction(n), FLOATS[element]) for n in x]
