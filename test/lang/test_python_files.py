"""A `.py` file as a source, and the hardware that its schedule asks for."""

import runpy
import sys

import pytest

import npu_compile
from helpers.flow import EXAMPLES
from npu_compile import CompileError, driver
from npu_compile.explore.sources import read_source
from npu_compile.explore.space import Axes, fixed_by
from npu_compile.importers.objects import as_files
from npu_compile.target.architecture import Memory
from npu_compile.target.architecture_file import load_architecture

GEMM = EXAMPLES / "kernels" / "gemm.py"
TWO = """\
from __future__ import annotations
from npu_compile.lang import *
from sizes import N

def adder(size):
    @kernel
    def add(a: i32[size]):
        for i in range(len(a)):
            a[i] += 1
    return add

small, large = adder(N), adder(2 * N)
if __name__ == "__main__":
    raise SystemExit("this must not run")
"""


def request(source, settings=(), entry=None, **flags):
    architecture = load_architecture(None, settings)
    flags["entries"] = (entry,) if entry else ()
    return driver.Request(output=source, source=source, architecture=architecture, **flags)


def imported(source, **flags):
    return driver.compile_to(request(source, **flags), "import")


@pytest.fixture
def write(tmp_path):
    (tmp_path / "sizes.py").write_text("N = 3")

    def written(text, name="my kernels.py"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return written


def test_entry_names_a_global_however_the_file_was_saved(write):
    text = imported(write(TWO), entry="large")
    assert "tensor<6xi32>" in text
    assert imported(write("\ufeff" + TWO.replace("\n", "\r\n")), entry="large") == text


def test_a_schedule_is_the_entry_rather_than_its_kernel():
    assert "npu.given" in imported(EXAMPLES / "kernels" / "blur.py")


def test_a_chain_of_calls_stands_for_its_schedule(write):
    chain = "from npu_compile.lang import Schedule\nchain = Schedule(gemm).c.tile(i=4)"
    file = write(GEMM.read_text().partition("# Rows")[0] + chain)
    assert "npu.given" in imported(file)
    with as_files(runpy.run_path(str(file))["chain"], None, None) as (exported, _):
        assert "npu.given" in imported(exported)


@pytest.mark.parametrize(
    ("text", "entry", "message"),
    [
        (TWO, None, "could be the entry: small, large"),
        (TWO, "larg", "no kernel or schedule 'larg'\nnote: did you mean 'large'"),
        ("x = 1", None, "defines nothing to compile"),
        ("x = 1\ny = (", None, r"\.py:2:5: error: this is not valid Python"),
        ("x = 1\ny = 1 / 0", None, r"\.py:2:5: error: running the file raised ZeroDivisionError"),
        ("from npu_compile.lang import *\nf32[0]", None, r"\.py:2:1: error: an array's sizes"),
        ("import no_such_thing", None, "No module named 'no_such_thing'\nnote: install it for"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(write, text, entry, message):
    with pytest.raises(CompileError, match=message):
        imported(write(text), entry=entry)


def test_a_missing_framework_names_its_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(CompileError, match=r":1:1: error: importing triton needs the extra 'tri"):
        imported(write("import triton"))


def test_what_the_file_prints_stays_out_of_our_output(write, capsys):
    imported(write(TWO + "print('hello')"), entry="small")
    assert capsys.readouterr() == ("", "hello\n")


def test_state_goes_by_the_names_of_a_kernel(write):
    options = {"entry": "small", "target": "cpu", "simulator": "model"}
    source = write(TWO.replace("a[i] += 1\n", "a[i] += 1\n        return a[0]\n"))
    model = npu_compile.compile(source, state={"a": "a"}, **options)
    assert [model() for _ in range(3)] == [1, 2, 3]


def test_a_schedule_sets_the_hardware_and_keeps_its_order():
    systolic, rows = (driver.forecast(request(GEMM, entry=n)).npu for n in ("systolic", "row_wise"))
    assert systolic.matrix.shape == (4, 4, 1)
    assert systolic.matrix.dataflow == ((1, 0, 0), (0, 1, 0), (1, 1, 1))
    assert (rows.matrix, rows.vector.lanes) == (None, 4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"settings": ["matrix.shape=8x8x1"]}, 'needs matrix.shape = "4x4x1", but it is set to'),
        ({"target": "cpu"}, "a schedule needs an NPU"),
    ],
)
def test_a_flag_against_the_schedule_is_refused(flags, message):
    with pytest.raises(CompileError, match=rf"gemm\.py:\d+:1: error: .*{message}"):
        imported(GEMM, entry="systolic", **flags)


def test_a_search_keeps_the_axes_that_a_schedule_sets():
    settings = read_source(GEMM, Memory(), "systolic", {}).settings
    assert fixed_by(settings, Axes()).shapes == ((4, 4, 1),)
    with pytest.raises(CompileError, match="other values are to be searched"):
        fixed_by(settings, Axes(shapes=((2, 2, 1), (4, 4, 1))))
