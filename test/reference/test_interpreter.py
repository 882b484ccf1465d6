"""The interpreter's loops, memory and control flow."""

from pathlib import Path

import numpy as np
import pytest

from helpers.core import compile_for_core
from helpers.host import on_the_host, reference_of
from helpers.linalg_text import Function
from helpers.random_programs import RandomProgram
from npu_compile.reference.operations import folds, linalg
from npu_compile.reference.random_inputs import draw_inputs
from npu_compile.simulation import run
from npu_compile.support.errors import CompileError

PROGRAMS = Path(__file__).with_name("programs")


def test_the_rarer_operations_agree_with_the_core(tmp_path):
    result = run(compile_for_core((PROGRAMS / "long_tail.mlir").read_text(), tmp_path), stress=True)
    assert (result.mismatches, result.undefined) == ((), 0)


@pytest.mark.parametrize("seed", range(25))
def test_lanes_give_what_one_iteration_at_a_time_gives(seed, monkeypatch):
    text = RandomProgram(seed, steps=3, largest=150).text
    inputs, whole, _ = draw_inputs(reference_of(text), seed)
    monkeypatch.setattr(linalg, "MOST_LANES", 5)
    monkeypatch.setattr(linalg, "MOST_TERMS", 17)
    monkeypatch.setattr(linalg, "MOST_PRODUCTS", 17)
    tiled = on_the_host(text, *inputs)
    monkeypatch.setattr(linalg, "has_lanes", lambda *_: False)
    for a, b, want in zip(whole.outputs, tiled.outputs, on_the_host(text, *inputs).outputs):
        assert a.tobytes() == b.tobytes() == want.tobytes()


@pytest.mark.parametrize("columns", [1, 3, folds.FEW_LANES + 1])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_float_sum_keeps_its_order(columns, dtype, monkeypatch):
    monkeypatch.setattr(linalg, "MOST_TERMS", 40 * columns)
    f, element = Function(), f"f{8 * np.dtype(dtype).itemsize}"
    given = [f.argument((100, columns), element)], [f.argument((columns,), element)]
    text = f.returning(f.generic("k, i -> i", *given, f"%y0 = arith.addf %o0, %a : {element}"))
    x = np.random.default_rng(0).standard_normal((101, columns)).astype(dtype)
    want = x[0]
    for row in x[1:]:
        want = want + row
    np.testing.assert_array_equal(on_the_host(text, x[1:], x[0]).outputs[0], want)


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("order", ["random", "rising", "tied"])
def test_a_long_argmax_takes_the_first_of_the_largest(columns, order, monkeypatch):
    monkeypatch.setattr(linalg, "MOST_TERMS", 700 * columns)
    f = Function()
    given = [f.argument((1000, columns), "f32"), f.argument((1000,), "i32")]
    firsts = [f.argument((columns,), "f32"), f.argument((columns,), "i32")]
    body = """%more = arith.cmpf ogt, %a, %o0 : f32
        %y0 = arith.maximumf %a, %o0 : f32
        %y1 = arith.select %more, %b, %o1 : i32"""
    text = f.returning(*f.generic("k, i; k -> i", given, firsts, body))
    x = np.random.default_rng(0).standard_normal((1000, columns), np.float32)
    x = {"random": x, "rising": np.sort(x, 0), "tied": x.round()}[order]
    lowest, none = np.full(columns, -np.inf, np.float32), np.full(columns, -1, np.int32)
    got = on_the_host(text, x, np.arange(1000, dtype=np.int32), lowest, none).outputs
    np.testing.assert_array_equal(got, [x.max(0), x.argmax(0)])


@pytest.mark.parametrize(
    ("bits", "reach"), [(8, 7), (32, 7), (32, 20), (32, 31), (64, 22), (64, 63)]
)
def test_sums_of_products_wrap_and_lose_no_bit(bits, reach, monkeypatch):
    monkeypatch.setattr(linalg, "MOST_PRODUCTS", 30 * 40)
    f, element, shapes = Function(), f"i{bits}", [(5, 100), (100, 6), (5, 6)]
    a, b, c = (f.argument(shape, element) for shape in shapes)
    body = f"%p = arith.muli %a, %b : {element}\n%y0 = arith.addi %o0, %p : {element}"
    text = f.returning(f.generic("i, k; k, j -> i, j", [a, b], [c], body))
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-(2**reach), 2**reach, shape, f"i{bits // 8}") for shape in shapes)
    np.testing.assert_array_equal(on_the_host(text, a, b, c).outputs[0], a @ b + c)


def test_a_tensor_that_is_yielded_twice_is_two_values():
    text = """func.func @f(%a: tensor<2xi8>, %v: i8) -> (tensor<2xi8>, tensor<2xi8>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r:2 = scf.for %i = %c0 to %c1 step %c1 iter_args(%x = %a, %y = %a) -> (tensor<2xi8>, tensor<2xi8>) {
        %s = arith.addi %x, %y : tensor<2xi8>
        scf.yield %s, %s : tensor<2xi8>, tensor<2xi8>
      }
      %changed = tensor.insert %v into %r#0[%c0] : tensor<2xi8>
      return %changed, %r#1 : tensor<2xi8>, tensor<2xi8>
    }"""  # noqa: E501
    got = on_the_host(text, np.int8([1, 2]), np.int8(9)).outputs
    assert [each.tolist() for each in got] == [[9, 4], [2, 4]]


def test_memory_that_a_generic_reads_and_writes_is_updated_in_order():
    text = """func.func @f(%m: memref<5xi8>) {
      %from = memref.subview %m[0] [4] [1] : memref<5xi8> to memref<4xi8, strided<[1]>>
      %to = memref.subview %m[1] [4] [1] : memref<5xi8> to memref<4xi8, strided<[1], offset: 1>>
      linalg.add ins(%from, %to : memref<4xi8, strided<[1]>>, memref<4xi8, strided<[1], offset: 1>>)
          outs(%to : memref<4xi8, strided<[1], offset: 1>>)
      return
    }"""
    assert on_the_host(text, np.int8([1, 2, 3, 4, 5])).outputs[0].tolist() == [1, 3, 6, 10, 15]


DIAGONAL = """func.func @f(%a: tensor<3xi8>, %given: tensor<3x3xi8>) -> tensor<3x3xi8> {
  %empty = tensor.empty() : tensor<3x3xi8>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
      iterator_types = ["parallel"]} ins(%a : tensor<3xi8>) outs(OUT : tensor<3x3xi8>) {
  ^bb0(%x: i8, %old: i8):
    linalg.yield %x : i8
  } -> tensor<3x3xi8>
  return %y : tensor<3x3xi8>
}"""


def test_only_what_the_source_leaves_unwritten_is_undefined():
    inputs, diagonal = (np.int8([1, 2, 3]), np.full((3, 3), 7, np.int8)), np.eye(3, dtype=bool)
    kept = on_the_host(DIAGONAL.replace("OUT", "%given"), *inputs)
    assert kept.outputs[0].tolist() == [[1, 7, 7], [7, 2, 7], [7, 7, 3]]
    assert not kept.undefined[0].any()
    left = on_the_host(DIAGONAL.replace("OUT", "%empty"), *inputs)
    np.testing.assert_array_equal(left.undefined[0], ~diagonal)
    assert left.outputs[0][diagonal].tolist() == [1, 2, 3]


def test_a_negative_pad_cuts():
    text = """func.func @f(%a: tensor<5xi8>, %v: i8) -> tensor<4xi8> {
      %y = tensor.pad %a low[-2] high[1] { ^bb0(%i: index): tensor.yield %v : i8 }
          : tensor<5xi8> to tensor<4xi8>
      return %y : tensor<4xi8>
    }"""
    assert on_the_host(text, np.int8([1, 2, 3, 4, 5]), np.int8(9)).outputs[0].tolist() == [
        3,
        4,
        5,
        9,
    ]


def test_an_operation_without_a_meaning_is_named():
    text = """func.func @f(%m: memref<4xi8>) -> index {
      %p = memref.extract_aligned_pointer_as_index %m : memref<4xi8> -> index
      return %p : index
    }"""
    with pytest.raises(CompileError, match=r":2:\d+: error: the host cannot run 'memref.extract_"):
        reference_of(text)
