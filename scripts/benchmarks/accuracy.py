"""Measures the error of the math functions, as the host reference computes them, in ULP."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ml_dtypes
import mpmath
import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from benchmarks.measure import parser_of
from benchmarks.pe_area import unit_size
from npu_compile.dialects.base import context
from npu_compile.frontend.tosa import lower_tosa
from npu_compile.kernel.math.formulas import FORMULAS
from npu_compile.kernel.math.powers import EXPONENTS
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference
from npu_compile.simulation.program import SOURCE, save_program
from npu_compile.target.architecture import Memory

Array = NDArray[Any]

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
BLOCK = 1 << 16


def _erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.array(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)
    with mpmath.workdps(25):
        sizes = [np.longdouble(str(mpmath.erf(abs(float(each))))) for each in x]
    return np.array(np.copysign(sizes, x))


def _power(exponent: float) -> tuple[str, Callable[[Array], Array]]:
    body = f"%n = arith.constant {exponent:.1f} : T; %y = math.powf %a, %n : T"
    return body, lambda x: np.power(x, np.full_like(x, exponent))


_ORACLES = {"math.erf": _erf, "math.rsqrt": lambda x: 1 / np.sqrt(x)}
# A body that computes %y from %a in the type T (or a TOSA operation), and the true function.
FUNCTIONS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    name[5:]: (f"%y = {name} %a : T", _ORACLES.get(name) or getattr(np, name[5:]))
    for name in FORMULAS
} | {f"x^{exponent}": _power(exponent) for exponent in EXPONENTS}
FUNCTIONS["tosa.sigmoid"] = "tosa.sigmoid", lambda x: np.exp(x.clip(max=0)) / (1 + np.exp(-abs(x)))


def on_the_host(bodies: Sequence[str], element: str, count: int) -> Callable[[Array], list[Array]]:
    tensor = f"tensor<{count}x{element}>"
    lines = [f"%empty = tensor.empty() : {tensor}"]
    for number, body in enumerate(bodies):
        if body.startswith("tosa."):
            lines += [f"%r{number} = {body} %x : ({tensor}) -> {tensor}"]
            continue
        lines += [
            f"%r{number} = linalg.map ins(%x : {tensor}) outs(%empty : {tensor}) (%a: T, %o: T) {{",
            *body.split(";"),
            "linalg.yield %y : T }",
        ]
    results, types = (
        ", ".join(f"%r{n}" for n in range(len(bodies))),
        ", ".join([tensor] * len(bodies)),
    )
    text = [f"func.func @f(%x: {tensor}) -> ({types}) {{", *lines, f"return {results} : {types} }}"]
    with TemporaryDirectory() as folder:
        with context():
            module = ir.Module.parse("\n".join(text).replace("T", element))
            lower_tosa(module)
            signature = read_signature(module, "f")
            save_program(module, signature, Path(folder), Memory(mib=1024))
        reference = Reference(Path(folder) / SOURCE, signature)
    return lambda x: reference.evaluate([x]).outputs


def errors(got: Array, x: Array, oracle: Callable[[Array], Array]) -> Array:
    """Infinity counts as the next power of two. A wrong sign or NaN is an infinite error."""
    wide = np.longdouble if x.dtype == np.float64 else np.float64
    info = ml_dtypes.finfo(x.dtype)  # type: ignore[no-untyped-call]
    with np.errstate(all="ignore"):
        quiet = np.where(np.isnan(x), np.nan, x.astype(wide))  # libm treats signalling NaNs apart
        got, want, top = got.astype(wide), oracle(quiet), wide(2) ** info.maxexp
        distance = abs(got.clip(-top, top) - want.clip(-top, top))
        _, exponent = np.frexp(abs(want).clip(float(info.tiny), float(info.max)))
        ulps = np.ldexp(distance, info.nmant + 1 - exponent)
    wrong = np.isnan(ulps) | (np.signbit(got) != np.signbit(want))
    return np.where(np.isnan(got) & np.isnan(want), 0, np.where(wrong, np.inf, ulps))


def samples(element: str, count: int, seed: int = 0) -> Array:
    """Floats around the special values, and random ones: by bits, by size, and small."""
    rng, dtype = np.random.default_rng(seed), np.dtype(FLOATS[element])
    info, bits = ml_dtypes.finfo(dtype), f"u{dtype.itemsize}"  # type: ignore[no-untyped-call]
    ends = np.array([info.maxexp, info.minexp, info.minexp - info.nmant], float)
    special = [0, 0.25, 0.5, 0.75, 1, 1.5, 2, math.pi / 2, math.pi, math.inf, float(info.tiny)]
    centres = np.array([*special, *ends, *ends * math.log(2)]).astype(dtype)
    near = np.concatenate([centres, -centres]).view(bits)[:, None] + np.arange(-2, 3).astype(bits)
    part = (count - near.size) // 3
    groups = [
        near.reshape(-1).view(dtype),
        rng.integers(0, 256, part * dtype.itemsize, np.uint8).view(dtype),
        (rng.standard_normal(part) * np.exp(rng.uniform(-20, 7, part))).astype(dtype),
        rng.uniform(-4, 4, count - near.size - 2 * part).astype(dtype),
    ]
    return np.concatenate(groups)


def blocks(element: str, count: int) -> Iterator[Array]:
    """Every float, if there are no more than `count`."""
    dtype = np.dtype(FLOATS[element])
    total, bits = 256**dtype.itemsize, f"u{dtype.itemsize}"
    for start in range(0, min(count, total), BLOCK):
        every = np.arange(start, start + BLOCK).astype(bits).view(dtype)
        yield every if total <= count else samples(element, BLOCK, start)


def worst_errors(names: Sequence[str], element: str, count: int) -> dict[str, float]:
    compute = on_the_host([FUNCTIONS[name][0] for name in names], element, BLOCK)
    worst = dict.fromkeys(names, 0.0)
    for x in blocks(element, count):
        for name, got in zip(names, compute(x), strict=True):
            worst[name] = max(worst[name], float(errors(got, x, FUNCTIONS[name][1]).max()))
    return worst


def unit_sizes(names: Sequence[str]) -> Iterator[str]:
    """For a PE with nothing but that function's unit."""
    yield "| Function | f32 transistors | Stages |\n| --- | ---: | ---: |"
    for name in (name for name in names if f"math.{name}" in FORMULAS):
        transistors, stages = unit_size(f"math.{name}", "f32")
        yield f"| {name} | {transistors:,} | {stages} |"


def main() -> None:
    parser = parser_of("accuracy", __doc__)
    parser.add_argument("names", nargs="*", metavar="FUNCTION", help=", ".join(FUNCTIONS))
    parser.add_argument("--f32", type=int, default=22, metavar="N", help="2^N samples; 32: all")
    parser.add_argument("--f64", type=int, default=17, metavar="N", help="2^N samples")
    parser.add_argument("--area", action="store_true", help="give the units' sizes instead")
    options = parser.parse_args()
    if unknown := set(options.names) - set(FUNCTIONS):
        parser.error(f"there is no function '{min(unknown)}'")
    names = options.names or list(FUNCTIONS)
    if options.area:
        print(*unit_sizes(names), sep="\n")
        return
    sizes = {"f16": 16, "bf16": 16, "f32": options.f32, "f64": options.f64}
    columns = [worst_errors(names, element, 1 << size) for element, size in sizes.items()]
    print(f"| Function | {' | '.join(sizes)} |\n| --- |{' ---: |' * len(sizes)}")
    for name in names:
        print(f"| {name} | {' | '.join(f'{column[name]:.2f}' for column in columns)} |")


if __name__ == "__main__":
    main()
