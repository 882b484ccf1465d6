"""Every import is compared with Triton's interpreter, and warns if it had to give up a form."""

import logging
import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import npu_compile
from helpers.host import on_the_host
from npu_compile import CompileError, Launch
from npu_compile.dialects.base import context, walk
from npu_compile.dialects.passes import run_upstream

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402
from triton_kernels import CASES  # noqa: E402
from triton_kernels.cases import blank, normal  # noqa: E402
from triton_kernels.drawn import drawn_launch  # noqa: E402

from npu_compile.importers.triton.graph import tables  # noqa: E402
from npu_compile.importers.triton.trace import loops, operations  # noqa: E402

EXAMPLES = Path(__file__).parents[2] / "examples" / "triton"
GAVE_UP = "interpreter|analysis fails"
NPU = {"matrix": "4x4x1", "lanes": 4, "simulator": "model"}


def imported(launch, caplog):
    """The number of loops and of generics, and the warnings."""
    with context(), caplog.at_level(logging.WARNING, "npu_compile"):
        module = launch.build_module()
        run_upstream(module, "canonicalize")
        counts = len(walk(module, "scf.for", "scf.while")), len(walk(module, "linalg.generic"))
    return *counts, "\n".join(caplog.messages)


def changed(name, **inputs):
    launch = CASES[name].launch
    return replace(launch, inputs=launch.inputs | inputs)


def line_of(kernel, text):
    lines = (n for n, line in enumerate(kernel.raw_src) if text in line)
    return (
        f"{Path(kernel.fn.__code__.co_filename).name}:{kernel.starting_line_number + next(lines)}:"
    )


@pytest.mark.parametrize("name", CASES)
def test_kernel(name, caplog):
    case = CASES[name]
    kept, _, warnings = imported(case.launch, caplog)
    assert bool(kept) == case.loops
    assert case.warning in warnings if case.warning else not warnings
    assert not re.search(GAVE_UP, warnings)


@pytest.mark.parametrize("name", ["descriptors", "split_k"])
def test_tiles_become_one_product(name, caplog):
    assert imported(CASES[name].launch, caplog)[1] <= 2  # The other one gives its first values.


@pytest.mark.parametrize("seed", range(6))
def test_random_kernel(seed, tmp_path, caplog):
    assert not re.search(GAVE_UP, imported(drawn_launch(seed, tmp_path), caplog)[2])


def test_a_wrong_import_is_refused(monkeypatch, caplog):
    monkeypatch.setitem(operations.OPERATIONS, "arith.addf", lambda call: call.operands[0])
    with pytest.raises(CompileError, match=r"differs from Triton's interpreter: out\[0\] is"):
        imported(CASES["scale"].launch, caplog)


def test_a_wrong_analysis_falls_back(monkeypatch, caplog):
    monkeypatch.setattr(loops, "hazard", lambda *_: None)
    kept, _, warnings = imported(CASES["programs_in_order"].launch, caplog)
    assert kept
    assert "not that of Triton's interpreter" in warnings


def test_a_failing_analysis_falls_back(monkeypatch, caplog):
    monkeypatch.setattr(loops, "hazard", None)
    kept, _, warnings = imported(CASES["scale"].launch, caplog)
    assert kept
    assert "analysis fails with TypeError" in warnings


def test_a_large_grid_runs_in_order(monkeypatch, caplog):
    monkeypatch.setattr(tables, "MOST_ENTRIES", 100)
    kept, _, warnings = imported(CASES["scale"].launch, caplog)
    assert kept
    assert "too many steps" in warnings


def test_flash_attention_from_a_file(tmp_path):
    source = tmp_path / "flash attention.py"
    text = (EXAMPLES / "flash_attention.py").read_text()
    source.write_text(text, "utf-8-sig", newline="\r\n")
    model = npu_compile.compile(source, strict=True, **NPU)
    q, k, v = normal(3, 1, 64, 32)
    run = model.run(q, k, v, blank(1, 64, 32))
    powers = np.exp(q[0] @ k[0].T / 32**0.5)
    want = powers @ v[0] / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(run.outputs[0][0], want, atol=1e-5)
    assert run.dma_bytes <= 1.01 * 4 * q.nbytes
    assert run.cycles <= 2 * 64 * 64 * 32 / 16 / 0.7


def test_a_ragged_grid_moves_each_element_once():
    add = runpy.run_path(EXAMPLES / "add.py")["launch"]
    model = npu_compile.compile(add.kernel, grid=add.grid, inputs=add.inputs, strict=True, **NPU)
    x, y, out = normal(3, 1000)
    run = model.run(x, y, out)
    np.testing.assert_array_equal(run.outputs[0], x + y)
    assert run.dma_bytes == 3 * x.nbytes


def test_rows_that_data_choose_are_checked_in_each_run():
    launch = CASES["cache"].launch
    model = npu_compile.compile(launch, strict=True, **NPU)
    new, cache = normal(4, 12), normal(6, 12)
    want = cache.copy()
    want[[1, 4]] = new[[0, 3]]
    np.testing.assert_array_equal(model(new, cache, np.array([1, -1, -1, 4])), want)
    with pytest.raises(CompileError, match=line_of(launch.kernel, "tl.store")):
        model(new, cache, np.array([1, -1, 6, 4]))


def test_an_access_past_an_array_is_refused_at_its_line(caplog):
    launch = changed("scale", out=blank(99))
    message = "store reaches element 99 of 'out', which has 99 elements"
    with pytest.raises(CompileError, match=f"{line_of(launch.kernel.fn, 'tl.store')}.*{message}"):
        imported(launch, caplog)
    launch = changed("embedding_bag", ids=np.full((3, 5), 9, np.int32))
    with pytest.raises(CompileError, match=f"{line_of(launch.kernel, 'total +=')}.*outside"):
        imported(launch, caplog)


def test_only_sums_that_decide_nothing_may_be_reordered():
    @triton.jit
    def kernel(x, out):
        total = tl.sum(tl.load(x + tl.arange(0, 8)))
        tl.store(out, total.to(out.dtype.element_ty))

    for dtype, is_free in ((np.float32, True), (np.int32, False)):
        with context():
            launch = Launch(kernel, (1,), {"x": normal(8), "out": blank(1, dtype=dtype)})
            assert ("reassoc" in str(launch.build_module())) == is_free


def test_a_product_that_is_left_out_may_be_a_nan():
    @triton.jit
    def kernel(x, out):
        total = tl.zeros([4], tl.float32)
        for row in range(3):
            v = tl.load(x + 4 * row + tl.arange(0, 4))
            total = tl.where(v == v, total + v * v, total)
        tl.store(out + tl.arange(0, 4), total)

    with context():
        text = str(Launch(kernel, (1,), {"x": normal(3, 4), "out": blank(4)}).build_module())
    x = np.where(np.eye(3, 4), np.nan, normal(3, 4))
    np.testing.assert_allclose(on_the_host(text, x, blank(4)).outputs[0], np.nansum(x * x, 0), 1e-6)


@triton.jit
def refused(x, HOW: tl.constexpr):
    v = tl.load(x)
    if HOW == "range":
        v += tl.sum(tl.arange(0, 3))
    elif HOW == "bessel":
        v = libdevice.j0(v)
    elif HOW == "fp8":
        v = v.to(tl.float8e5).to(tl.float32)
    elif HOW == "bytes":
        v += tl.load(x.to(tl.pointer_type(tl.int8)))
    tl.store(x, v)


@pytest.mark.parametrize(
    ("how", "text", "message"),
    [
        ("range", "arange", "power of 2"),
        ("bessel", "j0", "__nv_j0f is not supported"),
        ("fp8", "float8e5", "type f8E5M2 is not supported"),
        ("bytes", "tl.int8", "not the size of"),
    ],
)
def test_refusals_name_their_line(how, text, message):
    with pytest.raises(CompileError, match=f"{line_of(refused, text)}.*{message}"):
        npu_compile.compile(refused, grid=(1,), inputs={"x": normal(1), "HOW": how})


@pytest.mark.parametrize(
    ("grid", "inputs", "message"),
    [
        (None, {"x": blank(1), "HOW": ""}, "needs a grid"),
        ((0,), {"x": blank(1), "HOW": ""}, r"the grid cannot be \(0,\)"),
        (lambda meta: meta["N"], {"x": blank(1), "HOW": ""}, "the grid failed: KeyError"),
        ((1,), None, "needs example inputs"),
        ((1,), {"x": blank(1)}, "needs a value for 'HOW'"),
        ((1,), {"x": blank(1), "HOWW": ""}, "did you mean 'HOW'"),
        ((1,), {"x": [1.0], "HOW": ""}, "'x' is a list"),
        ((1,), {"x": blank(4)[::-1], "HOW": ""}, "negative"),
        ((1,), {"x": blank(1, dtype=complex), "HOW": ""}, "complex128"),
    ],
)
def test_bad_launches(grid, inputs, message):
    with pytest.raises(CompileError, match=message):
        npu_compile.compile(refused, grid=grid, inputs=inputs)
