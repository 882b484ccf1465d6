"""Quantised ONNX models sum in integers, in whichever form they come."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx_models import cnn, floats, run, save
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

import npu_compile
from helpers.importing import Imported
from npu_compile.driver import flow
from npu_compile.importers.read import Numbers

pytestmark = pytest.mark.usefixtures("mlir")
IMAGE = floats(1, 3, 9, 9, seed=9)


def quantised(folder, form, activations, weights, per_channel):
    images = ({"image": floats(1, 3, 9, 9, seed=seed)} for seed in range(4))
    quantize_static(
        cnn(folder),
        folder / "quantised.onnx",
        SimpleNamespace(get_next=lambda: next(images, None)),
        QuantFormat[form],
        per_channel=per_channel,
        reduce_range=True,  # or ONNX Runtime's own kernels may saturate
        activation_type=QuantType[activations],
        weight_type=QuantType[weights],
    )
    return folder / "quantised.onnx"


def assert_within_a_step(model, path):
    (step,) = (x for x in onnx.load(path).graph.initializer if x.name == "scores_scale")
    got, step = np.reshape(model(IMAGE), (1, -1)), onnx.numpy_helper.to_array(step)
    np.testing.assert_allclose(got, run(path, IMAGE)[0], rtol=0, atol=1.01 * step)


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        ("QDQ", "QInt8", "QInt8", True),
        ("QDQ", "QUInt8", "QUInt8", False),
        ("QOperator", "QUInt8", "QInt8", True),
    ],
)
def test_what_onnx_runtime_s_quantiser_writes(tmp_path, form, activations, weights, per_channel):
    path = quantised(tmp_path, form, activations, weights, per_channel)
    model = Imported(path)
    assert model.contractions == ["i8 i8 i32"] * 3
    assert not model.float_arithmetic
    assert_within_a_step(model, path)


def test_rescales_in_floats_for_lanes_that_were_made_for_them(tmp_path):
    path = quantised(tmp_path, "QDQ", "QInt8", "QInt8", True)
    model = Imported(path, float_rescales=True)
    assert model.contractions == ["i8 i8 i32"] * 3
    assert "arith.shrsi" not in model.operations
    assert "arith.maximumf" not in model.operations  # the pool takes integers too
    assert_within_a_step(model, path)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_layers_between_quantisers_need_no_floats(tmp_path, dtype):
    layers = [
        "Sub(a, b)",
        "Mul(a, b)",
        "Concat <axis=1> (a, b)",
        "Clip(a, low, high)",
        "Pad(a, pads, high)",
        "Slice(a, first, last)",
        "Resize(a, , twice)",
        "AveragePool <kernel_shape=[3,3], pads=[1,1,1,1]> (a)",
        "AveragePool <kernel_shape=[2,2], pads=[1,0,0,1], count_include_pad=1> (a)",
        "ReduceMean <keepdims=0> (a, first)",
        "Mul(a, gate)",
        "Relu(residual)",
    ]
    ends = "".join(
        f"r{n} = {layer} q{n} = QuantizeLinear(r{n}, u, w) y{n} = DequantizeLinear(q{n}, u, w) "
        for n, layer in enumerate(layers)
    )
    text = f"""(float[1,4,5,5] x, float[1,4,5,5] y) => ({",".join(f"y{n}" for n in range(12))}) {{
        p = QuantizeLinear(x, s, z) a = DequantizeLinear(p, s, z)
        q = QuantizeLinear(y, t, w) b = DequantizeLinear(q, t, w)
        gate = Sigmoid(a) filters = DequantizeLinear(k, dead)
        conv = Conv(a, filters, bias) residual = Add(conv, b) {ends}
    }}""".replace("DequantizeLinear(k", "DequantizeLinear <axis=0> (k")
    numbers = {"s": 0.0213, "t": 0.0171, "u": 0.0307, "low": -0.5, "high": 1.1}
    numbers |= {"twice": [1, 1, 2, 2], "bias": [0.5, -1, 2, 1], "dead": [0.01, 0.01, 1e-12, 0.02]}
    middle = np.iinfo(dtype).min + 128
    path = save(
        tmp_path,
        text,
        **{name: np.float32(value) for name, value in numbers.items()},
        z=dtype(middle + 9),
        w=dtype(middle - 20),
        k=np.int8(30 * floats(4, 4, 1, 1)),
        pads=[0, 0, 1, 2, 0, 0, 0, 1],
        first=[0, 1],
        last=[1, 3],
    )
    model, inputs = Imported(path), [floats(1, 4, 5, 5, seed=seed) for seed in (1, 2)]
    assert not model.float_arithmetic
    assert not model.sums_unsigned
    for got, want in zip(model(*inputs), run(path, *inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1.01 * numbers["u"])
        assert np.mean(got != want) < 0.3  # Rounding twice moves up to a quarter of them.


@pytest.mark.parametrize("scale", [1e-9, 0.02, 1, 3e7])
def test_an_input_is_quantised_from_its_bits(tmp_path, scale):
    text = "(float[4000] x) => (y) { y = QuantizeLinear(x, s, z) }"
    model = Imported(save(tmp_path, text, s=np.float32(scale), z=np.int8(-100)))
    x = np.float32(150 * scale) * floats(4000)
    x[:9] = 0, -0.0, 1e-45, -1e-45, 1e-30, np.inf, -np.inf, 3e38, -3e38
    exact = np.clip(x.astype(float) / np.float32(scale) - 100, -128, 127)
    assert not model.float_arithmetic
    assert abs(model(x)[0] - exact).max() <= 0.5 + 2**-13


def test_dynamic_quantisation(tmp_path):
    path = tmp_path / "dynamic.onnx"
    quantize_dynamic(cnn(tmp_path), path, weight_type=QuantType.QUInt8, reduce_range=True)
    model = Imported(path)
    assert model.contractions == ["i16 i8 i32"] * 3
    np.testing.assert_allclose(model(IMAGE)[0], run(path, IMAGE)[0], atol=1e-4)


def test_the_largest_products_do_not_saturate(tmp_path):
    """ONNX Runtime's do on some processors, which must not fail the check."""
    text = "(uint8[2,8] x) => (y) { y = MatMulInteger(x, w) }"
    path = save(tmp_path, text, w=np.full((8, 4), -128, np.int8))
    assert (Imported(path)(np.full((2, 8), 255, np.uint8))[0] == -128 * 255 * 8).all()


def test_sums_that_outgrow_32_bits(tmp_path):
    text = """(int16[1,4] x) => (y) {
        a = DequantizeLinear(x, s) b = DequantizeLinear(w, s) y = MatMul(a, b)
    }"""
    path = save(tmp_path, text, 21, w=np.full((4, 2), 2**15 - 1, np.int16), s=np.float32(1))
    assert (Imported(path)(np.full((1, 4), -(2**15), np.int16))[0] == -(2**17) * (2**15 - 1)).all()


@pytest.mark.parametrize("operator", ["Conv", "Gemm <transB=1>"])
def test_a_dead_channel_s_bias_does_not_overflow_the_sum(tmp_path, operator):
    """Its weights are tiny, so its bias nearly fills an int32."""
    pixel = (1, 1) if operator == "Conv" else ()
    text = f"""(uint8{[1, 8, *pixel]} x) => (y) {{
        a = DequantizeLinear(x, one) b = DequantizeLinear <axis=0> (w, scales)
        c = DequantizeLinear <axis=0> (bias, scales) y = {operator} (a, b, c)
    }}"""
    weights = {"w": np.full((2, 8, *pixel), -100, np.int8), "bias": np.int32([5, 1000 - 2**31])}
    path = save(tmp_path, text, one=np.float32(1), scales=np.float32([1, 2**-31]), **weights)
    model = Imported(path)
    (got,) = model(np.full((1, 8, *pixel), 255, np.uint8))
    np.testing.assert_allclose(got.reshape(-1), [-203995, -1 - 203000 / 2**31], rtol=1e-6)
    assert model.contractions == ["i8 i8 i32"]


@pytest.mark.parametrize(("axis", "types"), [(0, "i8 i8 i32"), (1, "f32 f32 f32")])
def test_scales_follow_a_transposition_but_must_not_vary_in_a_sum(tmp_path, caplog, axis, types):
    text = f"""(int8[2,3] x) => (y) {{
        a = DequantizeLinear(x, s)
        q = QuantizeLinear <axis={axis}> (w, scales, zeros)
        b = DequantizeLinear <axis={axis}> (q, scales, zeros)
        t = Transpose(b)
        [dense] y = MatMul(a, t)
    }}"""
    parameters = {"scales": np.float32([0.1, 0.2, 0.3]), "zeros": np.int8([1, 2, 3])}
    path = save(tmp_path, text, w=floats(3, 3), s=np.float32(0.5), **parameters)
    model, x = Imported(path), np.int8([[1, -128, 127], [5, 6, 7]])
    np.testing.assert_allclose(model(x)[0], run(path, x)[0], atol=1e-4)
    assert model.contractions == [types]
    assert ("'dense' computes in floats" in caplog.text) == (axis == 1)


def test_a_model_runs_wholly_on_the_npu(tmp_path):
    path = quantised(tmp_path, "QDQ", "QInt8", "QInt8", True)
    settings = {"memory.bus_bits": 64, "scratchpad.kib": 16}
    model = npu_compile.compile(path, strict=True, lanes=1, matrix="2x2x2", settings=settings)
    assert_within_a_step(model, path)
    on_the_array = {op["layer"] for op in model.report["ops"] if op["unit"] == "matrix"}
    assert on_the_array >= {"stem", "dense"}
    assert {"onnx", "onnxruntime"} <= model.report["tools"].keys()


def test_lanes_that_rescale_in_floats_keep_the_model(tmp_path, monkeypatch):
    """The first release made such lanes for these models."""
    path = quantised(tmp_path, "QDQ", "QInt8", "QInt8", True)
    with monkeypatch.context() as released:
        released.setattr(flow, "numbers_for", lambda *_: Numbers(float_rescales=True))
        old = npu_compile.compile(path, strict=True, lanes=1, matrix="2x2x2")
    assert npu_compile.compile(path, strict=True, npu=old).report["ops"] == old.report["ops"]


@pytest.mark.parametrize("total", ["Add(p, r)", "Sub(p, r)", "Sub(r, p)"])
@pytest.mark.parametrize("scale", [0.003, 0.37, 400.0])
def test_a_product_that_goes_unrounded_into_a_sum(tmp_path, total, scale):
    text = f"""(int8[16,8] x, int8[16,8] skip) => (y) {{
        a = DequantizeLinear(x, s, zero) b = DequantizeLinear(w, s) p = MatMul(a, b)
        r = DequantizeLinear(skip, scale, zero) t = {total} y = QuantizeLinear(t, step, zero)
    }}"""
    rng = np.random.default_rng(0)
    w, x, skip = (rng.integers(-128, 128, (rows, 8), np.int8) for rows in (8, 16, 16))
    numbers = {"s": 0.03, "scale": scale, "step": 0.41}
    numbers = {name: np.float32(value) for name, value in numbers.items()}
    path = save(tmp_path, text, w=w, zero=np.int8(-7), **numbers)
    model = Imported(path)
    assert not model.float_arithmetic
    errors = abs(np.int32(model(x, skip)[0]) - run(path, x, skip)[0])
    assert errors.max() <= 1 and errors.mean() < 0.05
