"""Float ONNX models become int8. test_pytorch_quantised.py has PyTorch's."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx_models import cnn, floats, run, save

import npu_compile
from helpers.importing import Imported
from npu_compile import CompileError
from npu_compile.cli.compile import main

pytestmark = pytest.mark.usefixtures("mlir")
IMAGES = floats(6, 1, 3, 9, 9)
SHAPES = Path(__file__).parents[2] / "examples/models/shapes.tflite"


def error(got, want):
    return np.linalg.norm(np.subtract(got, want)) / np.linalg.norm(want)


def test_a_cnn_and_its_errors(tmp_path):
    path = cnn(tmp_path)
    model = Imported(path, calibration=[IMAGES[:, 0]])  # A batch of 1 may be left out.
    assert model.contractions == ["i8 i8 i32"] * 3
    assert not model.float_arithmetic
    assert list(model.errors) == ["stem", "residual", "mean", "dense"]
    found = error([model(x) for x in IMAGES], [run(path, x) for x in IMAGES])
    assert found < 0.03
    assert model.errors["dense"] == pytest.approx(found, rel=0.2)


def test_batch_norm_is_folded_first_in_an_old_opset(tmp_path):
    text = """(float[1,3,9,9] x) => (float[1,4,7,7] y) {
        a = Conv(x, w) b = BatchNormalization(a, g, m, m, g) y = Relu(b)
    }"""
    path = save(tmp_path, text, 9, w=floats(4, 3, 3, 3), g=abs(floats(4)) + 0.5, m=floats(4))
    model = Imported(path, calibration=[IMAGES])
    assert not model.float_arithmetic
    assert error(model(IMAGES[0]), run(path, IMAGES[0])) < 0.03


def test_a_mask_is_not_rounded_to_bytes(tmp_path):
    text = """(float[8,8] x, int64[8] hidden) => (float[8,8] y) {
        [scores] a = MatMul(x, w) h = Cast <to=1> (hidden) mask = Mul(h, huge)
        b = Add(a, mask) c = Softmax(b) [values] y = MatMul(c, x)
    }"""
    path = save(tmp_path, text, w=floats(8, 8) / 3, huge=np.float32(-1e30))
    xs, hidden = floats(4, 8, 8), np.tile(np.arange(8) // 6, (4, 1))
    model = Imported(path, calibration=[xs, hidden])
    assert model.contractions == ["i8 i8 i32"] * 2
    assert error(model(xs[0], hidden[0]), run(path, xs[0], hidden[0])) < 0.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], r"has 1 input \(image\), but got calibration data for 0"),
        ([IMAGES, IMAGES], "but got calibration data for 2"),
        ([IMAGES[..., 1:]], r"file 0.*shape \(N, 1, 3, 9, 9\), not \(6, 1, 3, 9, 8\)"),
        ([np.array(1.0)], r"not \(\)"),
        ([IMAGES[:0]], "no samples of 'image'"),
        ([IMAGES.astype(float)], "must be float32, not float64"),
        ([np.stack([IMAGES[0], IMAGES[0] * np.nan])], "sample 1 of 'image' holds a NaN"),
    ],
)
def test_bad_samples(tmp_path, given, message):
    with pytest.raises(CompileError, match=message):
        Imported(cnn(tmp_path), calibration=given)


@pytest.mark.parametrize(
    ("nodes", "count", "message"),
    [
        ("y = MatMul(a, b)", 2, "this has 2 samples, but file 0 has 3"),
        ("y = Add(a, b)", 3, "no convolution or matrix product"),
        ("q = QuantizeLinear(a, s) y = DequantizeLinear(q, s)", 3, "quantised already"),
        ("c = Div(a, zero) y = MatMul(c, b)", 3, "no NaN or infinity"),
    ],
)
def test_what_cannot_be_quantised(tmp_path, nodes, count, message):
    text = f"(float[2,2] a, float[2,2] b) => (float[2,2] y) {{ {nodes} }}"
    path = save(tmp_path, text, s=np.float32(1), zero=np.float32(0))
    with pytest.raises(CompileError, match=message):
        Imported(path, calibration=[floats(3, 2, 2), floats(count, 2, 2)])


@pytest.mark.parametrize("name", ["model.mlir", "model.tflite"])
def test_other_formats_are_refused(tmp_path, name):
    with pytest.raises(CompileError, match="only ONNX and PyTorch models"):
        Imported(tmp_path / name, calibration=[IMAGES])


def test_the_command_reports_errors_and_runs_on_an_npu_made_from_tflite(tmp_path, capsys):
    samples, folder, npu = tmp_path / "my samples.npy", tmp_path / "out", tmp_path / "npu"
    np.save(samples, IMAGES)
    assert main(["--ops", str(SHAPES), "--matrix", "2x2x2", "--lanes", "1", "-o", str(npu)]) == 0
    flags = "--quantize", "int8", "--calibration", samples, "--npu", npu, "-o", folder
    assert main(list(map(str, (cnn(tmp_path), *flags)))) == 0
    report = npu_compile.load(folder).report
    assert {op["unit"] for op in report["ops"] if op["layer"] == "stem"} <= {
        "dma",
        "matrix",
        "vector",
    }
    last = report["quantisation"]["layers"][-1]
    assert re.search(rf"^dense +{last['error']:.2%}$", capsys.readouterr().out, re.M)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int4"}, "it must be 'int8'"),
        ({"calibration": IMAGES}, "calibration needs quantize"),
        ({"quantize": "int8", "calibration": [[1.0]]}, "cannot calibrate on a list"),
        ({"quantize": "int8", "calibration": IMAGES[..., 1:]}, r"calibration\[0\].*the shape"),
        ({"quantize": "int8", "calibration": __file__}, "not a .npy file"),
    ],
)
def test_bad_keywords(tmp_path, options, message):
    with pytest.raises(CompileError, match=message):
        npu_compile.compile(cnn(tmp_path), **options)


def test_a_branch_that_is_also_a_result_is_rounded_before_its_sum(tmp_path):
    text = "(float[4,4] x) => (float[4,4] p, float[4,4] y) { p = MatMul(x, w) y = Add(p, x) }"
    model = Imported(save(tmp_path, text, w=floats(4, 4)), calibration=[floats(3, 4, 4)])
    assert not model.float_arithmetic
