"""Lanes that were made for an int8 model without a sum still run one, a byte at a time."""

import random

import numpy as np
import pytest

from helpers.flow import make_npu
from npu_compile import simulation
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.notation import parse_kernel
from npu_compile.npu.bytewise import bytewise
from tflite_writer import Operator, Tensor, constant, serialise

SHAPE = (1, 8, 8, 8)


@pytest.mark.parametrize("seed", range(12))
def test_the_bytes_add_up_to_the_rescale(seed):
    rng, bits, zeros = random.Random(seed), *[(8, 20), (16, 15), (32, 0)][seed % 3]
    factor, shift = rng.randrange(2**30, 2**31), rng.choice([31, 32, 33, 36, 55])
    zero = rng.choice([-128, 5, 127]) * (bits == 8)
    widened = "i32 arith.extsi 0" if bits < 32 else "i32 arith.ori 0 0"
    kernel = parse_kernel(
        f"i{bits} stream; {widened}; i32 {zero % 2**32}; i32 arith.subi 1 2; i32 {zeros};"
        f" i32 arith.shli 3 4; i64 arith.extsi 5; i64 {factor}; i64 arith.muli 6 7;"
        f" i64 {1 << shift - 1}; i64 arith.addi 8 9; i64 {shift}; i64 arith.shrsi 10 11;"
        " i32 arith.trunci 12; yield 13"
    )
    x = np.linspace(-(1 << bits - 1), (1 << bits - 1) - 1, 256).astype(np.int64)
    form = bytewise(kernel)
    (got,) = evaluate(form, [x.astype(f"i{bits // 8}").view(f"u{bits // 8}")])
    np.testing.assert_array_equal(
        got.view(np.int32), ((x - zero << zeros) * factor + (1 << shift - 1)) >> shift
    )
    taken = sum((op.name, op.type) == ("arith.trunci", "i8") for op in form.operations)
    assert taken <= {8: 1, 16: 2, 32: 4}[bits]


def model(path, inputs, operators):
    path.write_bytes(serialise(inputs, operators, operators[-1].outputs))
    return path


@pytest.fixture(scope="module")
def without_sums(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("bytewise"), np.random.default_rng(0)
    x, y = Tensor("x", (1, 32, 32, 8), scale=0.1), Tensor("y", (1, 32, 32, 8), "int8", 0.2, -128)
    scales = np.geomspace(0.001, 0.02, 8)
    weights = constant("w", rng.integers(-127, 127, (8, 1, 1, 8), np.int8), scales)
    bias = constant("b", rng.integers(-999, 999, 8, np.int32), scales * 0.1)
    strides = {"StrideH": 1, "StrideW": 1}
    window = strides | {"FilterHeight": 4, "FilterWidth": 4, "Padding": 1}
    z = Tensor("z", (1, 29, 29, 8), "int8", 0.2, -128)
    layers = [
        Operator("CONV_2D", [x, weights, bias], [y], "Conv2DOptions", strides),
        Operator("AVERAGE_POOL_2D", [y], [z], "Pool2DOptions", window),
    ]
    source = model(folder / "convolution.tflite", [x], layers)
    return make_npu(folder, [source], {"matrix.shape": "2x2x2", "vector.lanes": 4})


def test_a_sum_needs_no_core(compiler, without_sums, tmp_path):
    terms = [Tensor("a", SHAPE, "int8", 0.031, -128), Tensor("b", SHAPE, "int8", 0.083, 4)]
    total = Operator("ADD", terms, [Tensor("y", SHAPE, "int8", 0.09, -3)], "AddOptions")
    built = compiler(model(tmp_path / "sum.tflite", terms, [total]), without_sums)
    assert built.units == {"vector"} and len(built.report.ops) <= 9
    assert simulation.run(built.folder, simulator="model").match
