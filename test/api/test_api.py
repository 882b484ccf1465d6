"""The public Python API. These run on the core alone, and so build no NPU's simulator."""

import shutil
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import npu_compile
from npu_compile import CompileError

SOURCE = """func.func @f(%a: tensor<?xi8>, %b: tensor<?xi8>) -> (tensor<?xi8>, tensor<?xi8>) {
  %y = arith.addi %a, %b : tensor<?xi8>
  %z = arith.muli %a, %b : tensor<?xi8>
  return %y, %z : tensor<?xi8>, tensor<?xi8>
}"""
SHAPES = {"a": [3], 1: (3,)}
A = np.int8([1, 2, 100])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("api") / "my source.mlir"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def model(source):
    return npu_compile.compile(str(source), source.parent / "out", target="cpu", shapes=SHAPES)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, npu_compile; assert not {'torch_mlir', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(hasattr(npu_compile, name) for name in npu_compile.__all__)
    assert not hasattr(npu_compile, "comple")


def test_call_and_load(model):
    total, product = npu_compile.load(str(model.folder))(A, [3, -4, 2])
    assert (total.tolist(), product.tolist()) == ([4, -2, 102], [3, -8, -56])
    assert model.report["target"] == "cpu"


def test_random_inputs(model):
    run = model.run(seed=3, stress=True)
    assert np.array_equal(run.outputs[0], run.inputs[0] + run.inputs[1])
    assert (run.cycles > 0, run.jobs, run.layers) == (True, 0, ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), r"f takes 2 arguments \(3xi8, 3xi8\), but got 0"),
        ((A, A[:2]), r"argument 1 is 3xi8, of shape \(3,\)"),
        ((A, A.astype(np.int32)), "takes int8, but the input is int32\nnote: .* with astype$"),
        ((A, A.astype(np.float32)), r"float32\nnote: a quantised model takes round\(x / scale"),
        ((A, A.astype(np.uint8)), "uint8\nnote: a quantised model takes"),
        ((A, [1, 2, 300]), "takes int8"),
        ((A, [1, 2, 0.5]), "takes int8"),
    ],
)
def test_wrong_arguments(model, arguments, message):
    with pytest.raises(CompileError, match=message):
        model(*arguments)


def test_a_mismatch_raises(model, tmp_path):
    (tmp_path / "other.mlir").write_text(SOURCE.replace("addi", "subi"))
    other = npu_compile.compile(tmp_path / "other.mlir", target="cpu", shapes=SHAPES)
    shutil.copytree(model.folder / "run", other.folder / "run", dirs_exist_ok=True)
    with pytest.raises(CompileError, match="result 0 differs from the host's in 3 of 3"):
        other(A, A)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"npu": "x", "lanes": 2}, "lanes would change the hardware"),
        ({"target": "cpu", "strict": True}, "strict needs an NPU"),
        ({"target": "gpu"}, "target cannot be 'gpu'"),
        ({"lanes": np.int64(0)}, "vector.lanes cannot be 0"),
        ({"settings": {"vector.lane": 2}}, "did you mean 'vector.lanes'"),
        ({}, "dynamic shape"),
        ({"arch": {"vector.lanes": 2}}, "arch takes a path, not a dict\n.*settings"),
        ({"also": [len]}, "also takes a path, not a builtin"),
        ({"settings": ["vector.lanes=2"]}, "settings must be a dictionary"),
        ({"shapes": {0: "96"}}, "a shape cannot be '96'"),
        ({"simulator": "soc"}, "runs a board's system"),
    ],
)
def test_a_refusal_leaves_nothing(source, options, message, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(CompileError, match=message):
        npu_compile.compile(source, **options)
    assert not list(tmp_path.iterdir())


def test_text_in_place_of_a_path():
    with pytest.raises(CompileError, match=r"^error: the source is a file's path, not its text"):
        npu_compile.compile(SOURCE)


def test_loading_a_folder_without_a_program(tmp_path):
    with pytest.raises(CompileError, match="no program in this folder"):
        npu_compile.load(tmp_path)
