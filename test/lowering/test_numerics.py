"""Floats on the core agree with the host's hardware in every bit, and libm is accurate."""

import math

import ml_dtypes
import numpy as np
import pytest

from helpers.core import compile_for_core, elementwise
from npu_compile.reference.host import differing
from npu_compile.simulation import run

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
COUNT = 400


def hard_floats(element, seed, count=COUNT):
    """Random bits, ordinary numbers, tiny ones, and every special value."""
    rng, dtype = np.random.default_rng(seed), np.dtype(FLOATS[element])
    info, part = ml_dtypes.finfo(dtype), count // 4
    special = [0.0, -0.0, 1, -1, 0.5, 1.5, -2.5, math.inf, -math.inf, math.nan]
    special += [float(info.max), float(info.tiny), float(info.smallest_subnormal)]
    groups = [
        rng.integers(0, 256, part * dtype.itemsize, np.uint8).view(dtype),
        (rng.standard_normal(part) * 4).astype(dtype),
        (rng.standard_normal(part) * float(info.tiny)).astype(dtype),
        rng.choice(special, part).astype(dtype),
    ]
    return rng.permutation(np.concatenate(groups))


@pytest.mark.parametrize("element", FLOATS)
def test_exact_operations(tmp_path, element):
    binary = ["addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf"]
    unary = ["sqrt", "rsqrt", "absf", "floor", "ceil", "trunc", "round", "roundeven"]
    bodies = [f"%y = arith.{name} %a, %b : T" for name in binary]
    bodies += [f"%y = math.{name} %a : T" for name in unary]
    bodies += [
        "%y = math.fma %a, %b, %c : T",
        "%m = arith.mulf %a, %b fastmath<none> : T; %y = arith.addf %m, %c : T",
        "%n = arith.constant -3 : i32; %y = math.fpowi %a, %n : T, i32",
        "%p = arith.cmpf ult, %a, %b : T; %y = arith.select %p, %a, %c : T",
    ]
    a, b, c = inputs = [hard_floats(element, seed) for seed in range(3)]
    result = run(compile_for_core(elementwise(element, 3, COUNT, bodies), tmp_path), inputs)
    assert result.mismatches == ()
    with np.errstate(all="ignore"):
        by_numpy = {0: a + b, 1: a - b, 2: a * b, 3: a / b, 9: np.sqrt(a), -3: a * b + c}
    for number, want in by_numpy.items():
        assert not differing(result.outputs[number], want).any(), bodies[number]


@pytest.mark.parametrize("element", FLOATS)
def test_conversions(tmp_path, element):
    def there_and_back(first, second, other):
        return f"%t = arith.{first} %a : T to {other}; %y = arith.{second} %t : {other} to T"

    bits = f"i{8 * np.dtype(FLOATS[element]).itemsize}"
    bodies = [
        f"%t = arith.bitcast %a : T to {bits}; %y = arith.{name} %t : {bits} to T"
        for name in ("sitofp", "uitofp")
    ]
    bodies += [there_and_back("fptosi", "sitofp", other) for other in ("i8", "i32", "i64")]
    narrower = {"f32": ["f16", "bf16"], "f64": ["f16", "bf16", "f32"]}.get(element, [])
    bodies += [there_and_back("truncf", "extf", other) for other in narrower]
    folder = compile_for_core(elementwise(element, 1, COUNT, bodies), tmp_path)
    assert run(folder, [hard_floats(element, 0)]).mismatches == ()


def test_a_double_is_rounded_to_bf16_only_once(tmp_path):
    body = "%t = arith.truncf %a : T to bf16; %y = arith.extf %t : bf16 to T"
    folder = compile_for_core(elementwise("f64", 1, 2, [body]), tmp_path)
    above_half = 1 + 2**-8 + 2**-40
    result = run(folder, [np.array([above_half, -above_half])])
    assert result.outputs[0].tolist() == [1 + 2**-7, -1 - 2**-7]


def test_bf16_passes_through_a_loop(tmp_path):
    body = """%i = arith.constant 0 : index; %step = arith.constant 1 : index
        ; %b16 = arith.bitcast %a : T to i16; %n = arith.index_castui %b16 : i16 to index
        ; %end = arith.constant 3 : index; %some = arith.andi %n, %end : index
        ; %y = scf.for %k = %i to %some step %step iter_args(%t = %a) -> T {
        ; %u = arith.addf %t, %a : T; scf.yield %u : T }"""
    folder = compile_for_core(elementwise("bf16", 1, COUNT, [body]), tmp_path)
    assert run(folder, [hard_floats("bf16", 0)]).mismatches == ()


@pytest.mark.parametrize("element", ["f16", "f32", "f64"])
def test_math_functions(tmp_path, element):
    names = [
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "cbrt",
        "erf",
        "erfc",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
        "powf",
        "atan2",
    ]
    bodies = [f"%y = math.{n} %a{', %b' * (n in ('powf', 'atan2'))} : T" for n in names]
    inputs = [hard_floats(element, seed, 40) for seed in range(2)]
    result = run(compile_for_core(elementwise(element, 2, 40, bodies), tmp_path), inputs)
    assert result.mismatches == ()
    with np.errstate(all="ignore"):
        a, b = (values.astype(np.float64) for values in inputs)
        others = {"powf": a**b, "atan2": np.atan2(a, b)}
        others |= {name: np.vectorize(getattr(math, name))(a) for name in ("erf", "erfc")}
        for name, got in zip(names, result.outputs):
            want = others[name] if name in others else getattr(np, name)(a)
            np.testing.assert_array_max_ulp(got, want.astype(got.dtype), 4)


def test_math_of_constants_is_not_left_to_the_compilers_libm(tmp_path):
    values = np.linspace(-2, 2, 60)
    bodies = [f"%k = arith.constant {x:.6f} : T; %y = math.atan %k : T" for x in values]
    folder = compile_for_core(elementwise("f32", 1, 1, bodies), tmp_path)
    assert (folder / "sw/f.ll").read_text().count("call float @npu_math_atanf") == len(values)
    assert run(folder).match
