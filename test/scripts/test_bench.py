"""scripts/bench's parts. The benchmarks themselves are too slow for the tests."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import npu_compile
from benchmarks import models, workloads
from benchmarks.__main__ import main
from benchmarks.measure import Bench, BenchError, execute, table

SMALL = {
    "blend": lambda: workloads.blend((2, 2, 3)),
    "batch": lambda: workloads.matmul(2, 3, 4, batch=[2]),
    "matvec": lambda: workloads.matvec(3, 5),
    "convolution": lambda: workloads.convolution(4, 2, 3),
    "depthwise": lambda: workloads.depthwise(4, 2),
    "dense": lambda: workloads.dense_layers(2, 2, 4),
}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    return Bench(tmp_path, None)


@pytest.mark.parametrize("name", SMALL)
def test_workloads_compute_something(bench, name):
    run = npu_compile.compile(bench.source(SMALL[name]()), target="cpu").run()
    assert len(np.unique(run.outputs[0])) > 1
    assert not run.notes


def test_a_mismatch_fails_the_benchmark(bench):
    text = "".join(workloads.add(4, "i32"))
    build = bench.compile(bench.source(text), "--target", "cpu")
    other = npu_compile.compile(bench.source(text.replace("addi", "subi")), target="cpu")
    shutil.copytree(other.folder / "run", build.folder / "run", dirs_exist_ok=True)
    with pytest.raises(BenchError, match="differs from the host's"):
        build.run()


def test_a_missing_program_is_named():
    with pytest.raises(BenchError, match="cannot start no-such-program"):
        execute("no-such-program")


def test_models_are_skipped_aloud(monkeypatch, capsys):
    monkeypatch.delenv(models.VARIABLE, raising=False)
    monkeypatch.setattr(sys, "argv", ["bench", "models"])
    assert main() == 0
    assert "Skipped: name the MLPerf Tiny models' folder" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [(["kernel"], "no section 'kernel'"), (["--models", "nowhere"], "ad01.tflite' is missing")],
)
def test_wrong_usage(words, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["bench", *words])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err


def test_table():
    assert table(("a", "b"), [("x", 1234)]) == "| a | b |\n| --- | ---: |\n| x | 1,234 |"
