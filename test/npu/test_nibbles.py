"""Constant 4-bit weights, which stay two to a byte."""

import numpy as np
import pytest

from helpers.flow_programs import MULTIPLY_ADD
from helpers.linalg_text import Function
from helpers.npu_designs import design
from npu_compile.support.errors import CompileError

PRODUCT = MULTIPLY_ADD.replace("%b : i8", "%b : i4")
MIXED = (
    "%w = arith.extsi %b : i4 to i32; %m = arith.xori %a, %w : i32; %y0 = arith.addi %o0, %m : i32"
)


def weighted(indices, x, w_shape, y_shape, body=PRODUCT):
    f, w = Function(), np.random.default_rng(1).integers(-8, 8, w_shape)
    ins = [f.argument(x.shape, f"i{8 * x.itemsize}")]
    ins.append(f.op(w_shape, "i4", f"arith.constant dense<{w.tolist()}> : $"))
    return f.returning(f.generic(indices, ins, [f.filled(y_shape, "i32")], body)), w


def drawn(*shape, dtype=np.int8):
    return np.random.default_rng(0).integers(-128, 128, shape).astype(dtype)


def test_only_readers_of_4_bit_elements_take_nibbles():
    npu = design("sparing").npu
    assert [each.nibbles for each in npu.matrix.streamers] == [False, True, False, False]
    assert sum(each.nibbles for each in npu.vector.streamers) == 1


@pytest.mark.parametrize(
    ("m", "k", "n", "packed"), [(1, 256, 64, True), (5, 36, 7, True), (3, 33, 8, False)]
)
def test_a_product_moves_half_a_byte_for_each_weight(compiler, m, k, n, packed):
    x = drawn(m, k)
    text, w = weighted("i, k; k, j -> i, j", x, (k, n), (m, n))
    compiled = compiler(text, design("sparing").hw)
    run = compiled.check([x])
    np.testing.assert_array_equal(run.outputs[0], x.astype(int) @ w)
    assert compiled.units == {"matrix"}
    assert (run.counters["dma_bytes"] - x.size - 4 * m * n < 0.75 * w.size) == packed


def test_a_convolution_in_tiles_along_its_sum(compiler):
    x = drawn(9, 8)
    text, w = weighted("h + r, c; r, c, f -> h, f", x, (3, 8, 5), (7, 5))
    compiled = compiler(text, design("sparing").hw, {"generic": {"tile": {"d1": 2, "d3": 3}}})
    expected = sum(x[r : r + 7].astype(int) @ w[r] for r in range(3))
    np.testing.assert_array_equal(compiled.check([x]).outputs[0], expected)
    with pytest.raises(CompileError, match="cuts d4, whose two steps read the 4-bit halves"):
        compiler(text, design("sparing").hw, {"generic": {"tile": {"d4": 1}}})


def test_a_reduction_on_the_lanes(compiler):
    x = drawn(16, 40, dtype=np.int32)
    text, w = weighted("k, i; k, i -> i", x, x.shape, (40,), MIXED)
    compiled = compiler(text, design("sparing").hw)
    run = compiled.check([x])
    np.testing.assert_array_equal(run.outputs[0], (x ^ w).sum(0))
    assert compiled.units == {"vector"}
    assert run.counters["dma_bytes"] - x.nbytes - 4 * 40 < 0.75 * w.size


def test_unsigned_weights_with_a_zero_point_and_an_epilogue(compiler):
    x, y, f = drawn(4, 64), drawn(4, 16, dtype=np.int32), Function()
    w = np.random.default_rng(1).integers(0, 16, (16, 64))
    ins = [
        f.argument(x.shape, "i8"),
        f.op(w.shape, "i4", f"arith.constant dense<{w.tolist()}> : $"),
    ]
    body = (
        f"%u = arith.extsi %a : i8 to i32; %v = arith.extui %b : i4 to i32;"
        f"%w = arith.subi %v, {f.scalar(8, 'i32')} : i32;"
        "%m = arith.muli %u, %w : i32; %y0 = arith.addi %o0, %m : i32"
    )
    sums = f.generic("i, k; j, k -> i, j", ins, [f.filled(y.shape, "i32")], body)
    text = f.returning(f.map([sums, f.argument(y.shape, "i32")], "%y0 = arith.addi %a, %b : T"))
    compiled = compiler(text, design("sparing").hw)
    run = compiled.check([x, y])
    np.testing.assert_array_equal(run.outputs[0], x.astype(int) @ (w - 8).T + y)
    assert run.counters["dma_bytes"] - x.size - 2 * y.nbytes < 0.75 * w.size
