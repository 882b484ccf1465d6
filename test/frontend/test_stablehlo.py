"""StableHLO against NumPy, where we add to MLIR's lowering or mend it."""

import math

import numpy as np
import pytest

from helpers.reading import evaluated
from npu_compile.cli.compile import main
from npu_compile.simulation import run
from npu_compile.support.errors import CompileError

X = np.float32([0.5, -1, 2, 0])


def program(body, arguments="%x: T", result="T"):
    text = f"func.func public @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result} }}"
    return text.replace(" T", " tensor<4xf32>").replace("(T", "(tensor<4xf32>")


def test_unsigned_products_keep_their_types_and_run_on_the_core(tmp_path):
    body = """%d = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
                : (tensor<2x3xui8>, tensor<3x2xui8>) -> tensor<2x2xui32>
              %r = stablehlo.maximum %d, %c : tensor<2x2xui32>"""
    arguments = "%a: tensor<2x3xui8>, %b: tensor<3x2xui8>, %c: tensor<2x2xui32>"
    (tmp_path / "f.mlir").write_text(program(body, arguments, "tensor<2x2xui32>"))
    assert main([str(tmp_path / "f.mlir"), "--target=cpu", "-o", str(tmp_path / "out")]) == 0
    a, c = np.uint8([[255, 128, 3], [0, 200, 127]]), np.uint32([[0, 2**32 - 1], [5, 7]])
    [result] = run(tmp_path / "out", [a, a.T, c]).outputs
    np.testing.assert_array_equal(result, np.maximum(np.uint32(a) @ a.T, c), strict=True)


def test_a_convolution_of_unsigned_bytes_with_a_negative_pad(tmp_path):
    body = """%r = stablehlo.convolution(%a, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
      window = {pad = [[-1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x4x1xui8>, tensor<2x1x1xui8>) -> tensor<1x3x1xi32>"""
    text = program(body, "%a: tensor<1x4x1xui8>, %w: tensor<2x1x1xui8>", "tensor<1x3x1xi32>")
    a, w = np.uint8([9, 255, 130, 2]), np.uint8([200, 3])
    [result] = evaluated(tmp_path, text, a.reshape(1, 4, 1), w.reshape(2, 1, 1))
    assert result.ravel().tolist() == np.correlate([255, 130, 2, 0], np.int32(w)).tolist()


def test_a_loop(tmp_path):
    body = """%zero = stablehlo.constant dense<0> : tensor<i32>
    %s:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, T
    cond {
      %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %j = stablehlo.add %i, %one : tensor<i32>
      %z = stablehlo.multiply %y, %x : T
      stablehlo.return %j, %z : tensor<i32>, T
    }
    %r = stablehlo.optimization_barrier %s#1 : T"""
    text = program(body, "%x: T, %n: tensor<i32>")
    np.testing.assert_array_equal(evaluated(tmp_path, text, X, np.array(3, np.int32))[0], X**4)


@pytest.mark.parametrize(("index", "wanted"), [(0, -X), (1, X * X), (2, X), (-1, X), (7, X)])
def test_an_index_out_of_range_takes_the_last_branch(tmp_path, index, wanted):
    body = """%r = "stablehlo.case"(%n) (
      { %y = stablehlo.negate %x : T  stablehlo.return %y : T },
      { %y = chlo.square %x : T -> T
        stablehlo.return %y : T },
      { stablehlo.return %x : T }) : (tensor<i32>) -> T"""
    [result] = evaluated(
        tmp_path, program(body, "%x: T, %n: tensor<i32>"), X, np.array(index, np.int32)
    )
    np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("condition", [False, True])
def test_a_branch_with_a_function_of_chlo(tmp_path, condition):
    body = """%r = "stablehlo.if"(%c) (
      { %y = chlo.erf %x : T -> T
        stablehlo.return %y : T },
      { stablehlo.return %x : T }) : (tensor<i1>) -> T"""
    [result] = evaluated(tmp_path, program(body, "%x: T, %c: tensor<i1>"), X, np.array(condition))
    np.testing.assert_allclose(result, [*map(math.erf, X)] if condition else X, rtol=1e-6)


def test_dynamic_shapes_are_pinned(tmp_path):
    kind, x = "tensor<?xui8>", np.uint8([200, 1, 7])
    text = program(f"%r = stablehlo.add %x, %x : {kind}", f"%x: {kind}", kind)
    np.testing.assert_array_equal(evaluated(tmp_path, text, x, shapes={0: (3,)})[0], x + x)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%r = stablehlo.custom_call @mine(%x) : (T) -> T",
            "cannot lower 'stablehlo.custom_call @mine'",
        ),
        ("%r = chlo.lgamma %x : T -> T", "'chlo.lgamma'"),
        (
            """%r = "stablehlo.sort"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
              %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
              stablehlo.return %c : tensor<i1> }) : (T) -> T""",
            "cannot lower 'stablehlo.sort'",
        ),
        (
            """%r = stablehlo.dot_general %x, %x, batching_dims = [0] x [0],
              contracting_dims = [] x [],
              algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16,
              accumulation_type = f32,
              lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
              allow_imprecise_accumulation = false> : (T, T) -> T""",
            "the attribute 'algorithm'",
        ),
    ],
    ids=["custom", "chlo", "sort", "algorithm"],
)
def test_the_rest_is_refused_by_name(tmp_path, body, message):
    with pytest.raises(CompileError, match=rf"f\.mlir:2:\d+: error: .*{message}"):
        evaluated(tmp_path, program(body), X)
