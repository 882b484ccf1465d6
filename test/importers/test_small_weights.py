"""Weights of 8 and 4 bits stay integers, however a model spells them."""

import ml_dtypes
import numpy as np
import pytest
from onnx_models import agrees, cnn, floats, run, save

import npu_compile
from helpers.importing import Imported
from npu_compile import CompileError
from npu_compile.importers.numbers import Product

pytestmark = pytest.mark.usefixtures("mlir")


def digits(low, high, *shape, dtype=np.int8):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def dequantised(folder, attributes, w, s, z=None, real="float"):
    text = f"""({real}[3,40] x) => (y) {{
        b = DequantizeLinear <{attributes}> (w, s{"" if z is None else ", z"})
        [dense] y = MatMul(x, b)
    }}"""
    return save(folder, text, 21, w=w, s=s, **({} if z is None else {"z": z}))


BYTES, NIBBLES = digits(-128, 128, 40, 9), digits(-8, 8, 40, 9, dtype=ml_dtypes.int4)
UNSIGNED = digits(0, 256, 40, 9, dtype=np.uint8)


@pytest.mark.parametrize(
    ("attributes", "operands", "stored"),
    [
        ("axis=1", (BYTES, floats(9)), "i8"),
        ("axis=0", (BYTES, floats(40)), "i8"),
        ("axis=1", (UNSIGNED, floats(9), digits(100, 150, 9, dtype=np.uint8)), "i8"),
        ("axis=0, block_size=16", (BYTES, floats(3, 9), digits(-9, 9, 3, 9)), "i8"),
        ("axis=0, block_size=16", (NIBBLES, floats(3, 9)), "i4"),
    ],
    ids=["by column", "by row", "zero points", "a short last block", "4 bits"],
)
def test_dequantised_weights_widen_in_the_product(tmp_path, caplog, attributes, operands, stored):
    w, s, *z = operands
    model = agrees(dequantised(tmp_path, attributes, w, s / 300, *z), floats(3, 40))
    assert model.contractions[0] == f"f32 {stored} f32"
    assert not caplog.text


def test_activations_may_have_16_bits(tmp_path):
    path = dequantised(tmp_path, "axis=1", BYTES, np.float16(floats(9) / 300), real="float16")
    model, x = Imported(path), np.float16(floats(3, 40))
    np.testing.assert_allclose(model(x)[0], run(path, x)[0], rtol=4e-3, atol=4e-3)
    assert model.contractions == ["f16 i8 f32"]


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "packed"), (4, "floats"), (8, "packed")]
)
def test_onnx_runtime_s_packed_product(tmp_path, bits, zeros):
    given = {"packed": digits(0, 256, 9, -(-3 * bits // 8), dtype=np.uint8), "floats": floats(9, 3)}
    text = f"""(float[1,2,40] x) => (y) {{
        y = com.microsoft.MatMulNBits <K=40, N=9, bits={bits}, block_size=16, accuracy_level=0>
            (x, w, s, {"z" if zeros else '""'}, "", b)
    }}"""
    w, more = digits(0, 256, 9, 3, 2 * bits, dtype=np.uint8), {"z": given[zeros]} if zeros else {}
    path = save(tmp_path, text, w=w, s=floats(9, 3) / 2**bits, b=floats(9), **more)
    assert agrees(path, floats(1, 2, 40)).contractions[0] == f"f32 i{bits} f32"


def test_onnx_runtime_s_packed_embedding(tmp_path, caplog):
    text = """(int64[2,2] at) => (y) {
        y = com.microsoft.GatherBlockQuantized <block_size=16, bits=4> (w, at, s)
    }"""
    path = save(tmp_path, text, 21, w=digits(0, 256, 12, 16, dtype=np.uint8), s=floats(12, 2))
    agrees(path, np.int64([[11, 0], [-2, 3]]))
    assert not caplog.text


@pytest.mark.parametrize(
    ("products", "stored", "wider"), [({Product(True, 8)}, "i8", "bytes"), (set(), "f32", "floats")]
)
def test_weights_that_the_npu_cannot_widen_get_a_warning(tmp_path, caplog, products, stored, wider):
    path = dequantised(tmp_path, "axis=0, block_size=16", NIBBLES, floats(3, 9))
    assert Imported(path, products=frozenset(products)).contractions[0] == f"f32 {stored} f32"
    assert f"of 1 layer, such as 'dense', are widened to {wider} in memory" in caplog.text


@pytest.mark.parametrize(("bits", "error"), [(8, 0.01), (4, 0.15)])
def test_float_weights_are_rounded_on_request(tmp_path, bits, error):
    text = """(int64[3] at) => (y) {
        x = Gather(table, at)
        h = Gemm (x, w, b)
        t = Transpose(table)
        y = MatMul(h, t)
    }"""
    path = save(tmp_path, text, table=floats(20, 70), w=floats(70, 70), b=floats(70))
    model, at = Imported(path, weight_bits=bits), np.int64([19, 0, 7])
    (got,), (want,) = model(at), run(path, at)
    assert error / 20 < np.linalg.norm(got - want) / np.linalg.norm(want) < 2 * error
    assert model.contractions.count(f"f32 i{bits} f32") == 2


def test_a_convolution_s_weights_are_rounded_too(tmp_path):
    text = "(float[1,8,5,5] x) => (y) { y = Conv <pads=[1,1,1,1]> (x, w, b) }"
    path, x = save(tmp_path, text, w=floats(4, 8, 3, 3), b=floats(4)), floats(1, 8, 5, 5)
    model = Imported(path, weight_bits=8)
    np.testing.assert_allclose(model(x)[0], run(path, x)[0], atol=0.3)
    assert model.contractions == ["f32 i8 f32"]


def test_a_table_of_biases_and_masks_is_not_rounded(tmp_path):
    table = np.where(np.tri(128, dtype=bool), floats(128, 128), np.float32(-1e9))
    path = save(tmp_path, "(int64[2] at) => (y) { y = Gather(table, at) }", table=table)
    (got,) = Imported(path, weight_bits=8)(np.int64([5, 100]))
    np.testing.assert_array_equal(got, table[[5, 100]])


def test_the_flag_says_where_it_does_nothing(tmp_path, caplog):
    Imported(cnn(tmp_path), weight_bits=8)
    assert "--weights finds no float weights" in caplog.text
    with pytest.raises(CompileError, match="only ONNX and PyTorch models"):
        npu_compile.compile(tmp_path / "kernel.mlir", weights="int8")


def test_weights_past_the_memory_are_refused_with_a_remedy(tmp_path):
    path = save(tmp_path, "(float[1,600] x) => (y) { y = MatMul(x, w) }", w=floats(600, 500))
    with pytest.raises(CompileError, match=r"weights take .* but memory.mib is 1\n.*--weights"):
        npu_compile.compile(path, settings={"memory.mib": 1})


def test_a_module_past_the_limit_is_refused_before_it_is_traced():
    torch = pytest.importorskip("torch")
    module = torch.nn.Linear(20_000, 20_000, device="meta")
    with pytest.raises(CompileError, match=r"bytes of weights in a model.* has 1,600,080,000"):
        npu_compile.compile(module, inputs=torch.zeros(1, 20_000))


@pytest.mark.parametrize(
    ("flow", "contraction"), [("int8", "f32 i8 f32"), ("int4", "f32 i4 f32"), ("8da4w", "i4 i32")]
)
def test_torchao_s_weights(tmp_path, caplog, flow, contraction):
    torch = pytest.importorskip("torch")
    ao = pytest.importorskip("torchao.quantization")
    from npu_compile.importers.pytorch.program import export

    torch.manual_seed(0)
    module, x, groups = torch.nn.Linear(64, 8).eval(), torch.randn(2, 64), ao.PerGroup(32)
    configs = {
        "int8": ao.Int8WeightOnlyConfig(),
        "int4": ao.IntxWeightOnlyConfig(torch.int4, groups),
        "8da4w": ao.Int8DynamicActivationIntxWeightConfig(torch.int4, groups),
    }
    ao.quantize_(module, configs[flow])
    model = Imported(export(module, (x,), tmp_path))
    np.testing.assert_allclose(model(x.numpy())[0], module(x).detach(), atol=1e-4)
    assert model.contractions[0].endswith(contraction)
    assert "widened" not in caplog.text
