"""Reductions, affine accesses and contractions, on RTL."""

import numpy as np
import pytest

from helpers import flow_programs as programs
from helpers.flow_programs import MULTIPLY_ADD
from helpers.linalg_text import Function

COPY = "%y0 = arith.bitcast %a : i16 to i16"
ADD = "%y0 = arith.addi %a, %b : i16"

# The indices, and the shapes of both operands and of the result.
CONTRACTIONS = {
    "matmul": ("i, k; k, j -> i, j", (13, 21), (21, 10), (13, 10)),
    "a transposed": ("k, i; k, j -> i, j", (21, 13), (21, 10), (13, 10)),
    "b transposed": ("i, k; j, k -> i, j", (13, 21), (10, 21), (13, 10)),
    "all transposed": ("k, i; j, k -> j, i", (21, 13), (10, 21), (10, 13)),
    "batched": ("b, i, k; b, k, j -> b, i, j", (3, 5, 9), (3, 9, 7), (3, 5, 7)),
    "matvec": ("i, k; k -> i", (45, 70), (70,), (45,)),
    "vecmat": ("k; k, j -> j", (70,), (70, 45), (45,)),
    "depth of one": ("i, k; k, j -> i, j", (17, 1), (1, 19), (17, 19)),
    "nchw": (
        "n, c, 2 * h + r, w + 2 * s; f, c, r, s -> n, f, h, w",
        (2, 3, 9, 10), (5, 3, 3, 2), (2, 5, 4, 8),
    ),
    "depthwise": ("h + r, w + s, c; r, s, c -> h, w, c", (8, 9, 7), (3, 3, 7), (6, 7, 7)),
    "3-d, nine loops": (
        "n, d + q, h + r, w + s, c; q, r, s, c, f -> n, d, h, w, f",
        (2, 3, 4, 4, 3), (2, 2, 3, 3, 4), (2, 2, 3, 2, 4),
    ),
}  # fmt: skip


@pytest.mark.parametrize("npu", ["roomy", "cramped"], indirect=True)
@pytest.mark.parametrize("name", CONTRACTIONS)
def test_contractions(compiler, npu, name):
    indices, left, right, result = CONTRACTIONS[name]
    f = Function()
    ins = [f.argument(left, "i8"), f.argument(right, "i8")]
    text = f.returning(f.generic(indices, ins, [f.filled(result, "i32", 5)], MULTIPLY_ADD))
    compiled = compiler(text, npu)
    assert name == "depthwise" or "matrix" in compiled.units
    compiled.check()


def test_min_plus(compiler, roomy):
    compiled = compiler(programs.min_plus(7, 9, 11), roomy)
    assert compiled.units == {"matrix"}
    a, b = np.random.default_rng(0).integers(1, 9000, (2, 11, 11), np.int16)
    run = compiled.check([a[:7], b[:, :9]])  # all positive: lanes past the end must not add zeros
    np.testing.assert_array_equal(run.outputs[0], (a[:7, :, None] + b[:, :9]).min(1))


@pytest.mark.parametrize("constant", [True, False], ids=["constant weights", "weights as argument"])
def test_quantized_matmul(compiler, roomy, constant):
    """Less their zero point, the weights still fit the array's 8 bits."""
    rng, f = np.random.default_rng(0), Function()
    x, w = rng.integers(-128, 128, (9, 20), np.int8), rng.integers(-125, 128, (20, 11), np.int8)
    a, b = f.argument(x.shape, "i8"), f.table(w) if constant else f.argument(w.shape, "i8")
    zeros, out = f"{f.scalar(-7, 'i32')}, {f.scalar(3, 'i32')}", f.filled((9, 11), "i32")
    ins = f"ins({a.name}, {b.name}, {zeros} : {a.type}, {b.type}, i32, i32)"
    y = f.op(out.shape, "i32", f"linalg.quantized_matmul {ins} outs({out.name} : $) -> $")
    compiled = compiler(f.returning(y), roomy)
    assert "matrix" in compiled.units or not constant
    run = compiled.check([x] if constant else [x, w])
    np.testing.assert_array_equal(run.outputs[0], (x.astype(int) + 7) @ (w.astype(int) - 3))


@pytest.mark.parametrize("shape", [(11, 23), (1, 700), (3, 20_001)])
def test_argmax_keeps_the_first_of_equals(compiler, roomy, shape):
    x = np.random.default_rng(0).integers(-4, 4, shape, np.int8)
    run = compiler(programs.argmax(*shape), roomy).check([x])
    np.testing.assert_array_equal(run.outputs, [x.max(1), x.argmax(1)])


def test_pooling_with_padding(compiler, cramped):
    f = Function()
    padded = f.pad(f.argument((1, 12, 14, 5), "i8"), (0, 1, 1, 0), (0, 1, 1, 0), -128)
    name = "pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}"
    y = f.named(name, [padded, f.empty((3, 3), "i8")], f.filled((1, 6, 7, 5), "i8", -128))
    run = compiler(f.returning(y), cramped).check()
    x = np.pad(run.inputs[0], [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-128)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    np.testing.assert_array_equal(run.outputs[0], windows[:, ::2, ::2].max((4, 5)))


@pytest.mark.parametrize(
    ("index", "shape", "expected"),
    [
        ("i floordiv 4", (6,), lambda x: x.repeat(4)),
        ("i mod 8", (8,), lambda x: np.tile(x, 3)),
        ("i mod 6, i floordiv 6", (6, 4), lambda x: x.T.ravel()),
        ("(i floordiv 2) mod 3", (3,), lambda x: np.tile(x.repeat(2), 4)),
    ],
)
def test_maps_that_divide(compiler, cramped, index, shape, expected):
    f = Function()
    ins = [f.argument(shape, "i16"), f.argument((24,), "i16")]
    text = f.returning(f.generic(f"{index}; i -> i", ins, [f.empty((24,), "i16")], ADD))
    run = compiler(text, cramped).check()
    np.testing.assert_array_equal(run.outputs[0], expected(run.inputs[0]) + run.inputs[1])


def test_an_elementwise_loop_longer_than_a_counter(compiler, roomy):
    compiler(programs.add(70_001, "i8"), roomy).check(stress=False)


@pytest.mark.parametrize("reducer", ["addi", "subi"])
def test_a_reduction_longer_than_a_counter(compiler, roomy, reducer):
    """Its operands are so small that memory alone would not split the loop."""
    f = Function()
    ins = [f.argument((), "i32"), f.argument((70_001, 1), "i8")]
    body = f"%y0 = arith.{reducer} %o0, %a : i32"
    text = f.returning(f.generic("; k, i -> i", ins, [f.filled((1,), "i32")], body))
    run = compiler(text, roomy).check([np.int32(3), np.zeros((70_001, 1), np.int8)], stress=False)
    assert run.outputs[0].tolist() == [210_003 if reducer == "addi" else -210_003]


@pytest.mark.parametrize(("body", "unit"), [(COPY, "dma"), (ADD, "vector")], ids=["dma", "vector"])
def test_nine_loops_that_do_not_merge(compiler, roomy, body, unit):
    f, shape = Function(), (2, 3, 2, 2, 3, 2, 2, 2, 3)
    loops, turned = ", ".join("ijklmnpqr"), ", ".join("rqpnmlkji")
    ins = [f.argument(shape[::-1], "i16"), f.argument(shape, "i16")]
    y = f.generic(f"{turned}; {loops} -> {loops}", ins, [f.empty(shape, "i16")], body)
    compiled = compiler(f.returning(y), roomy)
    assert compiled.units == {unit}
    run = compiled.check()
    np.testing.assert_array_equal(run.outputs[0], run.inputs[0].T + run.inputs[1] * (body == ADD))


@pytest.mark.parametrize("text", [programs.add(101), programs.matmul(9, 10, 11)], ids=["add", "mm"])
def test_operands_in_the_scratchpad_need_no_dma(compiler, roomy, text):
    assert compiler(text, roomy, operands="scratchpad").check().dma_bytes == 0


@pytest.mark.parametrize(
    ("index", "shape", "written"),
    [("i, i", (40, 40), np.diag_indices(40)), ("79 - 2 * i", (80,), np.s_[::-2])],
    ids=["diagonal", "backwards"],
)
def test_elements_that_no_iteration_writes_are_kept(compiler, cramped, index, shape, written):
    f = Function()
    x, first = f.argument((40,), "i32"), f.argument(shape, "i32")
    y = f.generic(f"i -> {index}", [x], [first], "%y0 = arith.addi %a, %o0 : i32")
    run = compiler(f.returning(y), cramped).check()
    expected = run.inputs[1].copy()
    expected[written] += run.inputs[0]
    np.testing.assert_array_equal(run.outputs[0], expected)


def test_a_product_of_no_terms(compiler, cramped):
    run = compiler(programs.matmul(5, 6, 0), cramped).check()
    np.testing.assert_array_equal(run.outputs[0], np.zeros((5, 6)))


def test_a_stencil(compiler, cramped):
    f = Function()
    x, indices = f.argument((40, 50), "i16"), "i + 1, j + 2; i + 2, 47 - j; 39 - i, j + 1 -> i, j"
    body = "%s = arith.addi %a, %b : i16; %y0 = arith.subi %s, %c : i16"
    y = f.generic(indices, [x] * 3, [f.empty((38, 48), "i16")], body)
    run = compiler(f.returning(y), cramped).check()
    (x,) = run.inputs
    np.testing.assert_array_equal(run.outputs[0], x[1:-1, 2:] + x[2:, 47::-1] - x[:1:-1, 1:-1])


def test_a_producer_with_two_users(compiler, cramped):
    """As in softmax: each row less its largest element."""
    f = Function()
    x = f.map([f.argument((30, 60), "i16")], "%y0 = arith.muli %a, %a : T")
    lowest = f.filled((30,), "i16", -32768)
    top = f.generic("i, k -> i", [x], [lowest], "%y0 = arith.maxsi %a, %o0 : i16")
    body = "%y0 = arith.subi %a, %b : i16"
    y = f.generic("i, j; i -> i, j", [x, top], [f.empty((30, 60), "i16")], body)
    run = compiler(f.returning(y), cramped).check()
    squares = run.inputs[0] ** 2
    np.testing.assert_array_equal(run.outputs[0], squares - squares.max(1, keepdims=True))


def test_a_loop_of_one_step_in_a_results_index(compiler, roomy):
    f = Function()
    x, first = f.argument((64, 1), "i32"), f.argument((70,), "i32")
    y = f.generic("i, j -> i + j", [x], [first], "%y0 = arith.addi %a, %o0 : i32")
    compiler(f.returning(y), roomy).check()


def test_sum_pooling(compiler, roomy):
    f = Function()
    ins = [f.argument((1, 9, 9, 8), "i8"), f.empty((3, 3), "i8")]
    y = f.named("pooling_nhwc_sum", ins, f.filled((1, 7, 7, 8), "i32"))
    run = compiler(f.returning(y), roomy).check()
    windows = np.lib.stride_tricks.sliding_window_view(run.inputs[0], (3, 3), (1, 2))
    np.testing.assert_array_equal(run.outputs[0], windows.sum((4, 5)))
