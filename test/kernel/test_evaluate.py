"""`evaluate` is the other tests' oracle, so it is checked against MLIR's own folder."""

import random

import numpy as np
import pytest

from helpers.kernels import binary, corner, kernel
from npu_compile.dialects.base import ir
from npu_compile.dialects.passes import run_upstream
from npu_compile.kernel.bodies import build_body, build_constant, constant_of
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.kernel import Constant, Input, Kernel
from npu_compile.kernel.operations import DIVISIONS, INTEGER_OPERATIONS, SHIFTS, spelled

ARITHMETIC = [
    key for key, scalar in INTEGER_OPERATIONS.items() if scalar.mode not in ("cast", "select")
]


def folded(source, values):
    """The result's bits, or None where MLIR does not fold: an undefined case."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        pairs = zip(source.inputs, values, strict=True)
        results = build_body(source, [build_constant(Constant(i.type, v)) for i, v in pairs])
        sink = ir.Operation.create("test.sink", operands=results)
    run_upstream(module, "canonicalize")
    constant = constant_of(sink.operands[0].owner.operation)
    return constant and constant.bits


@pytest.mark.parametrize("key", ARITHMETIC)
@pytest.mark.parametrize("width", [1, 7, 64])
def test_agrees_with_mlir(mlir, key, width):
    scalar, rng = INTEGER_OPERATIONS[key], random.Random(key)
    operation = spelled(key, tuple(range(scalar.arity)), "i1" if "cmpi" in key else f"i{width}")
    source = Kernel((*[Input(f"i{width}")] * scalar.arity, operation), (scalar.arity,))
    compared = 0
    for _ in range(12):
        values = [corner(rng, width) for _ in range(scalar.arity)]
        if scalar.mode in SHIFTS:
            values[1] %= width
        if scalar.mode in DIVISIONS:
            values[1] = values[1] or 1
        if (expected := folded(source, values)) is not None:
            compared += 1
            assert evaluate(source, [np.uint64(v) for v in values]) == [expected], values
    assert compared


def test_extended_products_need_128_bits():
    signed = kernel("i64 i64", "%y, %z = mulsi_extended %a, %b : i64", "i64 i64")
    a, b = np.array([-(2**63), 2**63 - 1, -3]), np.array([-(2**63), 2**63 - 1, 5])
    low, high = evaluate(signed, [a, b])
    assert high.view(np.int64).tolist() == [2**62, 2**62 - 1, -1]
    assert low.view(np.int64).tolist() == [0, 1, -15]


def test_carry_of_an_extended_sum():
    source = kernel("i8 i8", "%y, %z = addui_extended %a, %b : i8, i1", "i8 i1")
    total, carry = evaluate(source, [np.uint8([200, 1]), np.uint8([100, 2])])
    assert (total.tolist(), carry.tolist()) == ([44, 3], [1, 0])


def test_inputs_broadcast_and_floats_are_bits():
    source = kernel("i1 f32", "%c = constant -0.0 : f32; %y = select %a, %b, %c : f32", "f32")
    (result,) = evaluate(source, [np.array([[True], [False]]), np.float32([1.5, 2.5])])
    assert result.tolist() == [[0x3FC00000, 0x40200000], [0x80000000] * 2]


def test_undefined_inputs_do_no_harm():
    for name in ("divsi", "remui", "shli"):
        evaluate(binary(name), [np.int32([-(2**31), 5]), np.int32([-1, 0])])[0].tolist()
    assert evaluate(binary("remf", "f32"), [np.float32([1])] * 2) is None
