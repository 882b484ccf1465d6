"""Whole programs, compiled for the core, run on Ibex and compared with the host and with NumPy."""

from pathlib import Path

import numpy as np
import pytest

from helpers.core import compile_for_core, elementwise
from npu_compile.simulation import run

PROGRAMS = Path(__file__).parent / "programs"


def compiled(name, tmp_path):
    return compile_for_core((PROGRAMS / f"{name}.mlir").read_text(), tmp_path)


@pytest.mark.parametrize("name", sorted(path.stem for path in PROGRAMS.glob("*.mlir")))
def test_program_matches_the_host(tmp_path, name):
    result = run(compiled(name, tmp_path), stress=True, seed=1)
    assert (result.mismatches, result.undefined) == ((), 0)


def test_every_kind_of_result(tmp_path):
    a = np.arange(6, dtype=np.int32).reshape(2, 3)
    scalars = [np.int16(-7), np.float32(0.1), np.float64(3), np.int64(2**40)]
    result = run(compiled("results", tmp_path), [a, *scalars, np.zeros((0, 3), np.int8), True])
    y = a * a
    want = [a, [1, -2, 3], y, y, y.ravel(), -14, 9, scalars[1], np.zeros((0, 3)), 2**40 + 1, y[1:]]
    for got, expected in zip(result.outputs, want, strict=True):
        np.testing.assert_array_equal(got, expected)


def test_odd_elements_keep_their_values(tmp_path):
    result = run(compiled("elements", tmp_path))
    (a, b, c, _, e, *_, r), got = result.inputs, result.outputs
    np.testing.assert_array_equal(got[0], a ^ [True, False, True])
    np.testing.assert_array_equal(got[1], np.maximum(b, [1, -2, 7]))
    np.testing.assert_array_equal(got[2], (c * np.array([1, -2, 70000]) + 2**23) % 2**24 - 2**23)
    np.testing.assert_array_equal(got[4], e + np.array([1, -200, 7]))
    np.testing.assert_array_equal(got[-1], r + np.array([1, 2, -1], np.int32))


def test_carried_tensors_are_values(tmp_path):
    result = run(compiled("loops", tmp_path))
    x, y, _ = result.inputs
    for _ in range(5):
        x, y = y, x - y[::-1]
    np.testing.assert_array_equal(result.outputs[:2], [x, y])


def test_written_memrefs_follow_the_results(tmp_path):
    result = run(compiled("memrefs", tmp_path))
    a, b, _ = result.inputs
    factorial, both, _ = result.outputs
    assert factorial == 362880
    np.testing.assert_array_equal(both, np.hstack([b[:, :3], (a + b)[:, ::2]]))


@pytest.mark.parametrize("element", ["i8", "i32", "i64"])
def test_integer_operations(tmp_path, element):
    binary = ["divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi"]
    bodies = [f"%y = arith.{name} %a, %b : T" for name in binary]
    bodies += [f"%y = math.{name} %a : T" for name in ("absi", "ctlz", "cttz", "ctpop")]
    bodies += [
        "%l, %y = arith.mulsi_extended %a, %b : T",
        "%k = arith.constant 5 : T; %y = math.ipowi %a, %k : T",
        "%s = arith.addi %a, %b overflow<nsw> : T; %y = arith.maxsi %s, %a : T",
    ]
    result = run(compile_for_core(elementwise(element, 2, 64, bodies), tmp_path))
    assert (result.mismatches, result.undefined) == ((), 0)
    np.testing.assert_array_equal(result.outputs[6], result.inputs[0] // result.inputs[1])


def test_unsigned_tensors_of_importers(tmp_path):
    body = """%s = builtin.unrealized_conversion_cast %a : T to i8; %t = arith.addi %s, %s : i8;
        %y = builtin.unrealized_conversion_cast %t : i8 to T"""
    result = run(compile_for_core(elementwise("ui8", 1, 16, [body]), tmp_path))
    np.testing.assert_array_equal(result.outputs[0], result.inputs[0] * 2, strict=True)


def test_copies_at_every_alignment(tmp_path):
    cases = [(start, size) for start in range(4) for size in (11, 45, 83)]
    slices = [
        f"%s{n} = tensor.extract_slice %a[{start}][{size}][1] : tensor<90xi8> to tensor<{size}xi8>"
        for n, (start, size) in enumerate(cases)
    ]
    total = sum(size for _, size in cases)
    text = f"""func.func @f(%a: tensor<90xi8>) -> tensor<{total}xi8> {{
      {" ".join(slices)}
      %y = tensor.concat dim(0) {", ".join(f"%s{n}" for n in range(len(cases)))}
        : ({", ".join(f"tensor<{size}xi8>" for _, size in cases)}) -> tensor<{total}xi8>
      return %y : tensor<{total}xi8>
    }}"""
    folder = compile_for_core(text, tmp_path)
    assert "llvm.memcpy" in (folder / "sw/f.ll").read_text()
    result = run(folder)
    parts = [result.inputs[0][start : start + size] for start, size in cases]
    np.testing.assert_array_equal(result.outputs[0], np.concatenate(parts))
