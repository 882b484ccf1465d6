"""The example model on the small example NPU, as users meet it. All share one simulator."""

import gc
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import npu_compile
from npu_compile.cli.run import main
from npu_compile.simulation.machine import Conditions, simulate
from npu_compile.target.architecture_file import load_architecture

ROOT = Path(__file__).resolve().parents[2]
SHAPES = ROOT / "examples/models/shapes.tflite"
MICRO = ROOT / "examples/architectures/micro.toml"

PRODUCTS = """
func.func @f(%a: tensor<16x16xi8>, %b: tensor<16x16xi8>, %c: tensor<16x16xi32>, %n: index)
    -> tensor<16x16xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %i = %zero to %n step %one iter_args(%sum = %c) -> tensor<16x16xi32> {
    %next = linalg.matmul ins(%a, %b : tensor<16x16xi8>, tensor<16x16xi8>)
      outs(%sum : tensor<16x16xi32>) -> tensor<16x16xi32>
    scf.yield %next : tensor<16x16xi32>
  }
  %z = linalg.matmul ins(%b, %a : tensor<16x16xi8>, tensor<16x16xi8>)
    outs(%y : tensor<16x16xi32>) -> tensor<16x16xi32>
  return %z : tensor<16x16xi32>
}"""


@pytest.fixture(scope="module")
def manual():
    """The variables of the example in docs/guide/python.md, after it has run."""
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/guide/python.md").read_text(), re.S)[1]
    variables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        exec(code, variables)
    yield variables
    folder = variables["model"].folder
    variables.clear()
    gc.collect()
    assert not folder.exists()


def test_the_manuals_example(manual):
    assert manual["scores"].shape == (1, 4)
    assert manual["scores"].argmax() == 1  # a ring
    assert manual["slowest"]["name"] == "head"


def test_layers_account_for_the_run(manual):
    run = manual["run"]
    layers = {layer["name"]: layer for layer in run.layers}
    in_order = ["stem", "depthwise", "pointwise", "head", "dense", "softmax"]
    assert [name for name in layers if name in in_order] == in_order
    assert sum(layer["cycles"] for layer in run.layers) == run.cycles
    assert 0.8 * run.dma_bytes <= sum(layer["dma_bytes"] for layer in run.layers) <= run.dma_bytes
    assert layers["softmax"]["held_back_by"] == "the core"
    assert all(0 < (layer["share_of_peak"] or 1) <= 1 for layer in run.layers)


def test_share_of_peak_counts_only_useful_macs(manual):
    (layer,) = (layer for layer in manual["run"].layers if layer["name"] == "depthwise")
    assert layer["share_of_peak"] == pytest.approx(8 * 8 * 16 * 9 / 64 / layer["cycles"])


def test_table_json_and_trace(manual, capsys, tmp_path):
    folder, trace = str(manual["model"].folder), tmp_path / "trace.json"
    assert main([folder, "--json", "--trace", str(trace)]) == 0
    layers = json.loads(capsys.readouterr().out)["layers"]
    assert main([folder]) == 0
    heading, *rows = capsys.readouterr().out.split("\n\n")[1].splitlines()
    assert re.split("  +", heading)[:3] == ["layer", "unit", "cycles"]
    assert [(row.split()[0], row.split()[2]) for row in rows] == [
        (layer["name"], f"{layer['cycles']:,}") for layer in layers
    ]
    assert {"stem", "head"} <= {e["name"] for e in json.loads(trace.read_text())["traceEvents"]}


def test_no_table_where_the_data_decide(manual, capsys, tmp_path):
    (tmp_path / "loop.mlir").write_text(PRODUCTS)
    model = npu_compile.compile(tmp_path / "loop.mlir", npu=manual["model"])
    assert main([str(model.folder)]) == 0
    assert "no table by layer" in capsys.readouterr().out


def test_every_step_of_a_loop_counts(manual, tmp_path):
    counted = PRODUCTS.replace("%y = scf", "%five = arith.constant 5 : index\n  %y = scf")
    (tmp_path / "loop.mlir").write_text(counted.replace("to %n", "to %five"))
    run = npu_compile.compile(tmp_path / "loop.mlir", npu=manual["model"]).run()
    engine = [layer for layer in run.layers if layer["units"] == ("matrix",)]
    assert [round(layer["share_of_peak"] * layer["cycles"]) for layer in engine] == [5 * 64, 64]
    assert sum(layer["cycles"] for layer in run.layers) == run.cycles


def test_calling_it_from_c(manual, tmp_path):
    folder = shutil.copytree(manual["model"].folder, tmp_path / "my model")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    example = shutil.copytree(ROOT / "examples/firmware", tmp_path / "my example")
    command = [example / "build", folder, tmp_path / "classify.elf"]
    subprocess.run(command, check=True, env=os.environ | {"PATH": path})
    memory = load_architecture(MICRO).memory
    done = simulate(tmp_path / "classify.elf", folder / "hw", memory, {}, {"seen": 4}, Conditions())
    assert np.frombuffer(done.dumps["seen"], "<i4") == 3  # a cross
    assert done.counters["jobs"] == manual["run"].jobs


def test_the_large_npu_takes_the_model():
    model = npu_compile.compile(SHAPES, arch=ROOT / "examples/architectures/large.toml")
    assert {op["unit"] for op in model.report["ops"] if op["name"] == "head"} == {"matrix"}
    assert json.loads((model.folder / "hw/npu.json").read_text())["top_module"].startswith("large")
