"""A kernel's linalg gives what the kernel gives as Python, with as few loops in order as can be."""

import runpy

import pytest
from loop_kernels import CASES

from helpers.loops import check_on_the_host
from helpers.random_kernels import RandomKernel
from npu_compile.lang import f32, grid, i8, i32, kernel
from npu_compile.lang.loops import order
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


@pytest.mark.parametrize("name", list(CASES)[::3])
def test_scalar_loops_agree_with_python(name):
    kernel, _, tolerance = CASES[name]
    text = check_on_the_host(kernel, tolerance=tolerance, write=write_scalar_module)
    assert "linalg" not in text


@pytest.mark.parametrize("seed", range(40))
def test_a_random_kernel_agrees_with_python(seed, tmp_path, monkeypatch):
    if seed % 2:  # Even the shortest wavefront is taken.
        monkeypatch.setattr(order, "CYCLES_PER_JOB", 0)
    (path := tmp_path / "drawn.py").write_text(RandomKernel(seed).text)
    check_on_the_host(runpy.run_path(str(path))["drawn"])


def test_a_choice_keeps_every_bit_of_an_integer():
    @kernel
    def f(a: i32[8], b: i8[8]):
        for i in range(8):
            a[i] = a[i] if i % 2 else 0.0
            b[i] = b[i] if i % 2 else 0.5

    check_on_the_host(f)


def test_a_grid_reads_its_bounds_once():
    @kernel
    def f(a: i32[4], b: i8[1]):
        for i, _ in grid(4, min(abs(b[0]) + 2, 4)):
            b[0] = -1
            a[i] += 1

    check_on_the_host(f)


def test_a_loop_chooses_its_row_once():
    @kernel
    def f(a: i32[2, 8], k: i8[1], b: i32[8]):
        for j, x in enumerate(a[k[0] & 1]):
            k[0] += 1
            b[j] = x

    check_on_the_host(f)


def test_or_keeps_every_bit_as_a_value_and_takes_any_types_as_a_test():
    @kernel
    def f(a: i32[8], x: f32[8], b: i32[8]):
        for i in range(8):
            b[i] = a[i] or 0.0
            if not (a[i] & 1 and x[i]) or (a[i] & 2 and x[i]):
                b[i] += 1

    check_on_the_host(f)


def test_a_loop_on_the_core_is_warned_of(caplog):
    check_on_the_host(CASES["histogram"][0])
    assert "loop_kernels.py" in caplog.text
    assert "runs on the core: it writes an element whose subscript" in caplog.text
