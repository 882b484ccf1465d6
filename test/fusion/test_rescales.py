"""A rescale becomes a shift only where that changes no result."""

from itertools import product

import numpy as np

from npu_compile.fusion.rescales import with_plain_rescales
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.kernel import Constant, Input, KernelBuilder, Operation


def rescale(extend, factor, rounding, right, shift):
    """From i8 to i8, through i16."""
    builder = KernelBuilder()
    value = builder.add(Operation(f"arith.{extend}", (builder.add(Input("i8")),), "i16"))
    for name, bits in ("muli", factor), ("addi", rounding), (right, shift):
        operands = (value, builder.add(Constant("i16", bits)))
        value = builder.add(Operation(f"arith.{name}", operands, "i16"))
    return builder.finish([builder.add(Operation("arith.trunci", (value,), "i8"))])


def test_no_result_changes():
    every, rewritten = [np.arange(256, dtype=np.uint8)], 0
    factors = (0, 1, 2, 16, 24, 256, 512, 1 << 14, 1 << 15)
    cases = product(("extsi", "extui"), factors, ("shrsi", "shrui"), (0, 1, 4, 5, 8, 9, 15))
    for extend, factor, right, shift in cases:
        for rounding in 0, (1 << shift) - 1, 1 << shift, 0xFFFF:
            kernel = rescale(extend, factor, rounding, right, shift)
            shifted = with_plain_rescales(kernel)
            np.testing.assert_array_equal(evaluate(shifted, every), evaluate(kernel, every))
            rewritten += shifted != kernel
    assert rewritten > 20


def test_an_exact_rescale_needs_no_multiplier():
    shifted = with_plain_rescales(rescale("extsi", 64, 8, "shrsi", 4))
    assert [operation.name for operation in shifted.operations] == ["arith.shli"]
