"""The math functions against NumPy and mpmath, on the host. scripts/ has the long form."""

import hashlib

import numpy as np
import pytest

from benchmarks.accuracy import FLOATS, FUNCTIONS, blocks, errors, on_the_host, samples
from npu_compile.kernel.math.formulas import FORMULAS
from npu_compile.reference.host import differing

# In ULP. Below 1, a result that a float can hold is exact.
BOUNDS = (
    dict.fromkeys(FUNCTIONS, 1) | dict.fromkeys(("x^-2", "x^3", "x^4"), 2) | {"tosa.sigmoid": 3}
)


def inputs(element):
    if element in ("f16", "bf16"):
        return next(blocks(element, 1 << 16))
    return samples(element, 30_000 if element == "f32" else 3_000)


@pytest.mark.parametrize("element", FLOATS)
def test_errors_and_special_values(element):
    x = inputs(element)
    results = on_the_host([body for body, _ in FUNCTIONS.values()], element, x.size)(x)
    for (name, (_, oracle)), got in zip(FUNCTIONS.items(), results):
        ulps = errors(got, x, oracle)
        assert ulps.max() < BOUNDS[name], f"{name} of {x[ulps.argmax()]}"


def test_the_measure_sees_a_last_bit_and_a_sign():
    x = np.float32([1, 1e-45, 0, np.inf, np.nan])
    got = np.float32([1 + 2**-23, 3e-45, -0.0, np.finfo(np.float32).max, 1])
    assert errors(got, x, lambda x: x).tolist() == [1, 1, np.inf, 1, np.inf]


def test_a_power_is_the_same_whether_or_not_its_exponent_is_constant():
    def hidden(n):  # no compiler sees through this
        return f"""%b = arith.bitcast %a : T to i32; %c = math.ctpop %b : i32
            ; %k = arith.constant 6 : i32; %z = arith.shrui %c, %k : i32
            ; %m = arith.constant {n} : i32; %n = arith.addi %z, %m : i32"""

    x, counts = samples("f32", 2_000), (-7, -2, 3, 8)
    bodies = [FUNCTIONS[f"x^{n}"][0] for n in counts]
    bodies += [
        f"{hidden(n)}; %f = arith.sitofp %n : i32 to T; %y = math.powf %a, %f : T" for n in counts
    ]
    bodies += [f"{hidden(n)}; %y = math.fpowi %a, %n : T, i32" for n in (*counts, 41)]
    *results, large = on_the_host(bodies, "f32", x.size)(x)
    for number, got in enumerate(results):
        assert not differing(got, results[number % len(counts)]).any(), bodies[number]
    assert errors(large, x, lambda x: x**41).max() < 1


@pytest.mark.parametrize(
    ("element", "digest"),
    [
        ("f16", "da58dad2a7d6"),
        ("bf16", "0f69eeccccd0"),
        ("f32", "a5d6c2a0b933"),
        ("f64", "43e4aa262d00"),
    ],
)
def test_results_never_change(element, digest):
    """A chip holds these functions, and must agree with every later host."""
    dtype = np.dtype(FLOATS[element])
    bits = np.arange(1 << 16, dtype=np.uint64) * np.uint64(0x9E37_79B9_7F4A_7C15)
    x = bits.astype(f"u{dtype.itemsize}").view(dtype)
    x = np.concatenate([x, (bits.view(np.int64) * 2.0**-60).astype(dtype)])
    results = on_the_host([f"%y = {name} %a : T" for name in FORMULAS], element, x.size)(x)
    data = b"".join(np.where(np.isnan(y), dtype.type(0), y).tobytes() for y in results)
    assert hashlib.sha256(data).hexdigest()[:12] == digest
