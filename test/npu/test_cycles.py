"""Compiled code stays fast: each bound is about 3% above the count on RTL when it was set."""

import pytest

from helpers import flow_programs as programs
from helpers.flow import EXAMPLES


@pytest.mark.parametrize(
    ("npu", "program", "most"),
    [
        pytest.param("roomy", programs.matmul(64, 72, 80), 22_100, id="GEMM"),
        pytest.param("cramped", programs.matmul(64, 72, 80), 47_700, id="GEMM in many tiles"),
        pytest.param("roomy", programs.convolution(14, 12), 14_900, id="convolution"),
        pytest.param("transformer", programs.ENCODER_LAYER, 1_480, id="float encoder layer"),
        pytest.param(
            "for_the_model", EXAMPLES / "models/shapes.tflite", 18_150, id="shapes.tflite"
        ),
    ],
    indirect=["npu"],
)
def test_compiled_code_is_as_fast_as_it_was(compiler, npu, program, most):
    assert compiler(program, npu, strict=False).check(stress=False).cycles <= most
