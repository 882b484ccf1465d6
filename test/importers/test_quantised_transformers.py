"""Softmax, the norms, masks and embeddings of a quantised model compute in integers.

The importer's own check holds each of them to one step of ONNX Runtime's result.
"""

import numpy as np
import pytest
from onnx_models import floats, run, save

from helpers.importing import Imported

pytestmark = pytest.mark.usefixtures("mlir")
TOKENS = floats(4, 2, 12, 16)
SHOWN = np.tile(np.arange(12) < 9, (4, 1))
CONSTANTS = {"huge": -3e38, "large": -1e4, "none": -np.inf, "zero": 0, "one": 1, "root": 4}
CONSTANTS = {name: np.float32(value) for name, value in CONSTANTS.items()}


def error(model, path, *inputs):
    (got,), (want,) = model(*inputs), run(path, *inputs)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def attention(folder, masking):
    text = f"""(float[2,12,16] x, bool[12] shown) => (float[2,12,16] y) {{
        q = MatMul(x, w1) k = MatMul(x, w2) v = MatMul(x, w3) t = Transpose <perm=[0,2,1]> (k)
        p = MatMul(q, t) s = Div(p, root) {masking} a = Softmax(m) y = MatMul(a, v)
    }}"""
    weights = {f"w{n}": floats(16, 16, seed=n) / 3 for n in (1, 2, 3)}
    causal = np.triu(np.full((12, 12), -np.inf, np.float32), 1)
    others = {"causal": causal, "bias": floats(2, 12, 12), "square": np.array([12, 12])}
    return save(folder, text, **weights, **CONSTANTS, **others)


@pytest.mark.parametrize(
    "masking",
    [
        "m = Identity(s)",
        "m = Where(shown, s, none)",
        "h = Where(shown, zero, huge) m = Add(h, s)",
        "b = Add(s, bias) c = Add(b, causal) m = Where(shown, c, huge)",
    ],
)
def test_attention_has_no_floats(tmp_path, masking):
    path = attention(tmp_path, masking)
    model = Imported(path, calibration=[TOKENS, SHOWN])
    assert not model.float_arithmetic
    assert error(model, path, TOKENS[0], np.arange(12) % 3 != 1) < 0.06


@pytest.mark.parametrize("amount", ["huge", "large"])
def test_a_mask_of_floats_is_computed_once_for_all_queries(tmp_path, amount):
    masking = "e = Expand(shown, square) f = Cast <to=1> (e) g = Sub(one, f)"
    path = attention(tmp_path, f"{masking} h = Mul(g, {amount}) m = Add(s, h)")
    model = Imported(path, calibration=[TOKENS, SHOWN])
    assert model.float_arithmetic == {"arith.uitofp", "arith.subf", "arith.mulf"}
    assert "12x12xf32" not in str(model.module)
    assert error(model, path, TOKENS[0], np.arange(12) % 3 != 1) < 0.06


def test_a_hidden_position_has_no_effect(tmp_path):
    model = Imported(attention(tmp_path, "m = Where(shown, s, none)"), calibration=[TOKENS, SHOWN])
    changed = np.where(SHOWN[0, :, None], TOKENS[0], 3 * TOKENS[1])
    (before,), (after,) = model(TOKENS[0], SHOWN[0]), model(changed, SHOWN[0])
    np.testing.assert_array_equal(before[:, :9], after[:, :9])


def test_an_outlier_in_one_row_does_not_blunt_the_others(tmp_path):
    """The product's result is 300 times as large in the first row. Bytes would lose the rest."""
    text = """(float[12,16] x) => (float[12,16] y) {
        p = MatMul(x, w) s = Add(p, x) y = LayerNormalization(s, gain, bias)
    }"""
    x, w = TOKENS[:, 0].copy(), floats(16, 16) / 4
    x[..., 0], w[0], w[:, 0] = 0, 0, 0
    x[:, 0, 0], w[0, 0] = 3, 300
    path = save(tmp_path, text, w=w, gain=floats(16), bias=floats(16, seed=1))
    model = Imported(path, calibration=[x])
    assert not model.float_arithmetic
    assert error(model, path, x[0]) < 0.04


@pytest.mark.parametrize(
    ("opset", "norm"),
    [
        (19, "{y} = LayerNormalization <epsilon=0.5> ({x}, gain, bias)"),
        (23, "{y} = RMSNormalization({x}, gain)"),
        (
            11,
            "{y}m = ReduceMean <axes=[-1]> ({x}) {y}d = Sub({x}, {y}m) {y}q = Pow({y}d, two)"
            " {y}v = ReduceMean <axes=[-1]> ({y}q) {y}e = Add({y}v, tiny) {y}r = Sqrt({y}e)"
            " {y}u = Div({y}d, {y}r) {y}g = Mul({y}u, gain) {y} = Add({y}g, bias)",
        ),
    ],
)
def test_embeddings_and_a_residual_stream(tmp_path, opset, norm):
    blocks = " ".join(
        norm.format(x=f"s{n}", y=f"n{n}")
        + f" p{n} = MatMul(n{n}, w{n}) b{n} = Add(p{n}, bias) s{n + 1} = Add(s{n}, b{n})"
        for n in range(2)
    )
    text = f"""(int64[1,12] tokens) => (float[1,12,16] y) {{
        e = Gather(table, tokens) s0 = Add(e, places) {blocks} {norm.format(x="s2", y="y")}
    }}"""
    weights = {"table": floats(40, 16), "places": floats(12, 16), "bias": floats(16)}
    weights |= {"w0": floats(16, 16) / 4, "w1": floats(16, 16), "gain": 1 + floats(16) / 4}
    path = save(tmp_path, text, opset, **weights, two=np.float32(2), tiny=np.float32(1e-12))
    tokens = np.arange(48).reshape(4, 1, 12) - 8
    model = Imported(path, calibration=[tokens])
    assert not model.float_arithmetic and model.contractions.count("i8 i8 i32") == 2
    assert "tensor<40x16xi8>" in str(model.module)
    assert error(model, path, tokens[0]) < 0.03


def test_a_norm_without_an_epsilon_is_imported(tmp_path):
    text = """(float[12,16] x) => (float[12,16] y) {
        p = MatMul(x, w) y = LayerNormalization <epsilon=0.0> (p, gain)
    }"""
    path = save(tmp_path, text, w=floats(16, 16), gain=floats(16))
    assert error(Imported(path, calibration=[TOKENS[:, 0]]), path, TOKENS[0, 0]) < 0.04


def test_a_formula_is_one_table_and_a_last_softmax_has_no_floats(tmp_path):
    text = """(float[12,16] x) => (float[12,16] y) {
        p = MatMul(x, w) c = Pow(p, three) d = Mul(c, small) e = Add(p, d) t = Tanh(e)
        u = Add(t, one) g = Mul(p, u) q = MatMul(g, w) y = Softmax(q)
    }"""
    numbers = {"three": np.float32(3), "small": np.float32(0.04), "one": np.float32(1)}
    path = save(tmp_path, text, w=floats(16, 16) / 4, **numbers)
    model = Imported(path, calibration=[TOKENS[:, 0]])
    assert not model.float_arithmetic and list(model.errors) == ["p", "g", "y"]
    assert error(model, path, TOKENS[0, 0]) < 0.05
