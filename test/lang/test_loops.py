"""A kernel's linalg gives what the kernel gives as Python, with as few loops in order as can be."""

import pytest
from loop_kernels import CASES

from helpers.loops import check_on_the_host
from npu_compile.lang.loops.order import Sequence, ordered
from npu_compile.lang.read.program import read_program
from npu_compile.lang.write.function import write_scalar_module


def in_order(steps):
    sequences = (step for step in steps if isinstance(step, Sequence))
    return [name for each in sequences for name in (each.loop.name, *in_order(each.body))]


@pytest.mark.parametrize("name", CASES)
def test_linalg_agrees_with_python(name):
    kernel, loops, tolerance = CASES[name]
    check_on_the_host(kernel, tolerance=tolerance)
    assert in_order(ordered(read_program(kernel))) == loops


@pytest.mark.parametrize("name", CASES)
def test_scalar_loops_agree_with_python(name):
    kernel, _, tolerance = CASES[name]
    text = check_on_the_host(kernel, tolerance=tolerance, write=write_scalar_module)
    assert "linalg" not in text
