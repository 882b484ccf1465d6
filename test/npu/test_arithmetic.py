"""Elementwise bodies, on RTL."""

from string import ascii_lowercase

import numpy as np
import pytest

from helpers import flow_programs as programs
from helpers.flow import EXAMPLES
from helpers.linalg_text import Function


@pytest.mark.parametrize(("fuse", "jobs"), [(False, 4), (True, 1)])
def test_the_alu_example(compiler, wide, fuse, jobs):
    run = compiler(EXAMPLES / "alu.mlir", wide, fuse=fuse).check(stress=False)
    a, b = run.inputs
    np.testing.assert_array_equal(run.outputs[0], a ^ (a * (a - (a + b))))
    assert run.jobs == jobs


@pytest.mark.parametrize("width", programs.WIDTHS)
def test_every_integer_operation(compiler, wide, width):
    rng, size = np.random.default_rng(width), 48
    inputs = [rng.integers(0, 2, size).astype(bool) for _ in range(3)]
    if width > 1:
        kind = np.dtype(f"int{width}")
        low, high = np.iinfo(kind).min, np.iinfo(kind).max
        a, b, divisor = rng.integers(low, high, (3, size), kind)
        # Upstream's signed roundings negate the dividend, so it is not the lowest number.
        corners = [low + 1, -1, 0, 1, high]
        a[:25], b[:25] = np.repeat(corners, 5), np.tile([low, *corners[1:]], 5)
        a[a == low] = 1
        divisor[:25] = np.tile([-7, -1, 3, 1, high], 5)
        divisor[divisor == 0] = 2
        inputs = [a, b, inputs[2], (np.arange(size) % width).astype(kind), divisor]
    compiler(programs.arithmetic(width, size), wide).check(inputs)


def test_mixed_widths_in_one_body(compiler, wide):
    f = Function()
    ins = [f.argument((5, 9), element) for element in ("i8", "i16", "i64", "i1")]
    body = (
        "%p = arith.extui %a : i8 to i64; %q = arith.extsi %b : i16 to i64;"
        "%m = arith.muli %p, %q : i64; %s = arith.select %d, %m, %c : i64;"
        "%y0 = arith.trunci %s : i64 to i32"
    )
    run = compiler(f.returning(f.map(ins, body, "i32")), wide).check()
    a, b, c, d = run.inputs
    expected = np.where(d, a.view(np.uint8).astype(np.int64) * b, c).astype(np.int32)
    np.testing.assert_array_equal(run.outputs[0], expected)


@pytest.mark.parametrize("element", ["i3", "i12", "i24", "i33"])
def test_odd_widths_wrap(compiler, wide, element):
    f = Function()
    ins = [f.argument((19,), element) for _ in range(2)]
    body = "%s = arith.addi %a, %b : T; %y0 = arith.maxsi %s, %b : T"
    compiler(f.returning(f.map(ins, body)), wide, strict=False).check()


@pytest.mark.parametrize("element", ["i8", "i32", "i64"])
def test_scalars_as_operands_and_captured(compiler, wide, element):
    text = """
    #each = affine_map<(i) -> (i)>
    func.func @kernel(%x: tensor<21xT>, %scale: T, %shift: T) -> tensor<21xT> {
      %out = tensor.empty() : tensor<21xT>
      %y = linalg.generic {indexing_maps = [#each, affine_map<(i) -> ()>, #each],
          iterator_types = ["parallel"]}
          ins(%x, %scale : tensor<21xT>, T) outs(%out : tensor<21xT>) {
      ^bb0(%a: T, %s: T, %o: T):
        %m = arith.muli %a, %s : T
        %r = arith.subi %shift, %m : T
        linalg.yield %r : T
      } -> tensor<21xT>
      return %y : tensor<21xT>
    }"""
    run = compiler(text.replace("T", element), wide).check()
    x, scale, shift = run.inputs
    np.testing.assert_array_equal(run.outputs[0], shift - x * scale)


def test_more_results_than_writers(compiler, cramped):
    """One of them is an input, and two are the same."""
    f = Function()
    ins = [f.argument((300,), "i32") for _ in range(2)]
    body = (
        "%y0 = arith.addi %a, %b : i32; %y1 = arith.muli %y0, %b : i32;"
        "%y2 = arith.bitcast %a : i32 to i32; %y3 = arith.bitcast %y1 : i32 to i32"
    )
    results = f.generic("i; i -> i", ins, [f.empty((300,), "i32") for _ in range(4)], body)
    run = compiler(f.returning(*results), cramped).check()
    a, b = run.inputs
    np.testing.assert_array_equal(run.outputs, [a + b, (a + b) * b, a, (a + b) * b])


def test_twenty_inputs(compiler, cramped):
    f = Function()
    ins = [f.argument((70,), "i16") for _ in range(20)]
    names = [*(f"%s{n}" for n in range(19)), "%y0"]
    lines = [
        f"{names[n]} = arith.subi %{ascii_lowercase[n]}, {names[n - 1]} : T" for n in range(1, 20)
    ]
    body = ";".join(["%s0 = arith.addi %a, %a : T", *lines])
    run = compiler(f.returning(f.map(ins, body)), cramped).check()
    expected = run.inputs[0] * 2
    for each in run.inputs[1:]:
        expected = each - expected
    np.testing.assert_array_equal(run.outputs[0], expected)


def test_a_clamp_and_then_an_extension(compiler, roomy):
    f = Function()
    body = "%k = arith.constant 2 : T; %m = arith.minui %a, %k : T; %y0 = arith.extsi %m : T to i16"
    run = compiler(f.returning(f.map([f.argument((88,), "i8")], body, "i16")), roomy).check()
    np.testing.assert_array_equal(run.outputs[0], np.minimum(run.inputs[0].view(np.uint8), 2))
