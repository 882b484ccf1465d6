"""ONNX models in floats: what they become, their shapes, and their files."""

import random

import numpy as np
import onnx
import pytest
from onnx_models import agrees, cnn, floats, run, save

import onnx_node_tests
from helpers.importing import Imported
from npu_compile.dialects.base import walk
from npu_compile.importers.onnx.opsets import upgraded
from npu_compile.support.errors import CompileError
from onnx_node_tests import FAMILIES

pytestmark = pytest.mark.usefixtures("mlir")


def test_a_cnn_has_a_batch_of_one_and_its_own_names(tmp_path):
    model = agrees(cnn(tmp_path), floats(1, 3, 9, 9))
    assert model.layers == {"stem", "relu", "depthwise", "residual", "pool", "mean", "dense"}
    assert "arith.divf" not in model.operations


def test_batch_norm_goes_into_the_weights_unless_another_layer_reads_its_input(tmp_path):
    text = """(float[2,4,3,3] x, float[2,4] v) => (a, b, c, d, e, kept) {
        [conv] a0 = Conv(x, w)
        a = BatchNormalization(a0, scale, bias, mean, variance)
        [up] b0 = ConvTranspose <group=2, strides=[2,1]> (x, half, bias)
        b = BatchNormalization <epsilon=0.5> (b0, scale, bias, mean, variance)
        [gemm] c0 = Gemm <transB=1, alpha=2.0, beta=3.0> (v, m, bias)
        c = BatchNormalization(c0, scale, bias, mean, variance)
        t = Transpose(m)
        [matmul] d0 = MatMul(v, t)
        d1 = Add(bias, d0)
        d = BatchNormalization(d1, scale, bias, mean, variance)
        [shared] kept = MatMul(v, m)
        [norm] e = BatchNormalization(kept, scale, bias, mean, variance)
    }"""
    vectors = {name: floats(4, seed=n) for n, name in enumerate(("scale", "bias", "mean"))}
    weights = {"w": floats(4, 4, 2, 2), "half": floats(4, 2, 3, 2), "m": floats(4, 4)}
    path = save(tmp_path, text, variance=np.exp(floats(4)), **vectors, **weights)
    model = agrees(path, floats(2, 4, 3, 3), floats(2, 4))
    assert model.layers == {"conv", "up", "gemm", "matmul", "shared", "norm"}


def test_what_follows_from_constants_and_shapes_is_computed_at_once(tmp_path):
    text = """(float[n,2,3] x) => (y) {
        shape = Shape <end=1> (x)
        flat = Concat <axis=0> (shape, rest)
        rows = Reshape(x, flat)
        single = Equal(shape, one)
        waves = Sin(w)
        y = If(single) <
            then_branch = a () => (p) { [yes] p = Mul(rows, waves) },
            else_branch = b () => (q) { [no] q = Sub(rows, waves) }>
    }"""
    path = save(tmp_path, text, rest=[-1], one=[1], w=floats(6))
    assert agrees(path, floats(1, 2, 3)).layers == {"yes"}
    assert agrees(path, floats(4, 2, 3), shapes={"x": (4, 2, 3)}).layers == {"no"}


def test_a_masked_transformer_block_needs_no_wide_floats(tmp_path):
    text = """(int64[n,length] tokens, int64[n,length] mask) => (y) {
        [embed] x = Gather(table, tokens)
        q, k = Split <axis=-1, num_outputs=2> (x)
        kt = Transpose <perm=[0,2,1]> (k)
        scores = MatMul(q, kt)
        seen = Cast <to=1> (mask)
        hidden = Sub(one, seen)
        penalty = Mul(hidden, lowest)
        masked = Add(scores, penalty)
        weights = Softmax(masked)
        mixed = MatMul(weights, x)
        active = Gelu(mixed)
        y = LayerNormalization(active, gain)
    }"""
    numbers = {"one": np.float32(1), "lowest": np.finfo(np.float32).min}
    path = save(tmp_path, text, 20, table=floats(11, 8), gain=floats(8), **numbers)
    inputs = np.array([[10, 0, -3, 7]]), np.array([[1, 1, 1, 0]])
    model = agrees(path, *inputs, shapes={"mask": (1, 4)})  # which pins the tokens too
    assert "f64" not in str(model.module)
    assert model.operations["tensor.extract"] == 1


def test_old_opsets_keep_their_meanings(tmp_path):
    text = """(float[1,2,3,4] x) => (a, b, c, d, e, f) {
        a = Softmax(x)
        b = Clip <min=-0.5> (x)
        c = Pad <pads=[0,0,1,0,0,0,-1,2], value=3.0> (x)
        d = Slice <starts=[1], ends=[99], axes=[-1]> (x)
        e = Upsample(x, scales)
        f = ArgMax <axis=2> (x)
    }"""
    agrees(save(tmp_path, text, 9, scales=np.float32([1, 1, 2, 3])), floats(1, 2, 3, 4))


def test_opset_6_broadcasts_in_its_own_ways(tmp_path):
    """The last axis is as long as the channels', so NumPy's broadcasting would go unnoticed."""
    text = "(float[1,3,2,3] x) => (a, b) { a = PRelu(x, s) b = Add <broadcast=1, axis=1> (x, s) }"
    x, s = floats(1, 3, 2, 3), np.float32([0.1, 0.2, 0.3])
    a, b = Imported(save(tmp_path, text, 6, s=s))(x)
    np.testing.assert_array_equal(a, np.where(x < 0, x * s[:, None, None], x))
    np.testing.assert_array_equal(b, x + s[:, None, None])


def test_a_conversion_keeps_the_meaning_of_upsample(tmp_path):
    text = """(float[1,1,3,4] x) => (a, b) {
        a = Upsample(x, s) c = Upsample <mode="linear"> (x, s) b = Softmax(c)
    }"""
    old, x = save(tmp_path, text, 9, s=np.float32([1, 1, 2, 3])), floats(1, 1, 3, 4)
    onnx.save(upgraded(onnx.load(old), 13, ""), tmp_path / "new.onnx")
    assert onnx.load(tmp_path / "new.onnx").opset_import[0].version == 13
    np.testing.assert_allclose(run(tmp_path / "new.onnx", x), run(old, x), rtol=1e-6)


def test_operators_that_torch_mlir_knows_only_in_later_opsets(tmp_path):
    text = "(float[6] x) => (a, b) { a = Softsign(x) b = Selu(x) }"
    agrees(save(tmp_path, text, 11), floats(6))


def test_functions_and_scans_are_expanded_under_their_layers_names(tmp_path):
    text = """(float[1,2,3,4] q, float[2,3] x) => (y, last, all) {
        [attend] y = Attention <is_causal=1> (q, q, q)
        [scan] last, all = Scan <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], body = step (float[2] old, float[2] item) => (new, out) {
                scaled = Mul(old, k) new = Add(scaled, item) out = Neg(new) }> (k, x)
    }"""
    model = agrees(save(tmp_path, text, 23, k=floats(2)), floats(1, 2, 3, 4), floats(2, 3))
    assert {name.partition("/")[0] for name in model.layers} == {"attend", "scan"}


def test_windows_of_any_geometry(tmp_path):
    rng, nodes, weights = random.Random(0), [], {}
    for n, operator in enumerate(["Conv", "ConvTranspose", "MaxPool", "AveragePool"] * 4):
        taps, strides, dilations = ([rng.randint(1, top) for _ in "hw"] for top in (4, 3, 2))
        dilations = [1, 1] if n == 15 else dilations  # ONNX leaves this pool in doubt otherwise
        pads = [rng.randrange(size) for size in taps * 2]
        attributes = f"kernel_shape={taps}, strides={strides}, dilations={dilations}, pads={pads}"
        if "Pool" in operator:
            attributes += f", ceil_mode={n // 4 % 2}"
            attributes += f", count_include_pad={n // 8}" * (operator == "AveragePool")
            nodes.append(f"y{n} = {operator} <{attributes}> (x)")
        else:
            group = rng.choice([1, 2, 4])
            weights[f"w{n}"] = floats(4, 4 // group, *taps)
            nodes.append(f"y{n} = {operator} <{attributes}, group={group}> (x, w{n})")
    outputs = ", ".join(f"y{n}" for n in range(len(nodes)))
    text = f"(float[2,4,9,8] x) => ({outputs}) {{ {' '.join(nodes)} }}"
    agrees(save(tmp_path, text, 22, **weights), floats(2, 4, 9, 8))


def test_division_by_a_constant_stays_exact(tmp_path):
    path = save(tmp_path, "(float[1] x) => (y) { q = Div(x, d) y = Floor(q) }", d=np.float32(41))
    assert Imported(path)(np.float32([41]))[0] == 1


def test_unsigned_inputs_and_outputs(tmp_path):
    text = "(uint8[4] a, uint8[4] b) => (y, less) { y = Div(a, b) less = Less(a, b) }"
    agrees(save(tmp_path, text), np.uint8([200, 3, 255, 128]), np.uint8([3, 200, 128, 127]))


def test_shapes_that_are_missing_or_contradict_each_other(tmp_path):
    path = save(tmp_path, "(float[n,m] a, float[n,m] b) => (y) { y = Add(a, b) }")
    for shapes, message in [
        ({}, "pin it, as in --shape 0=16x16"),
        ({"a": (1, 2), 1: (1, 3)}, "--shape makes 'm' both 2 and 3"),
        ({"c": (1, 2)}, "0 or a, 1 or b"),
        ({"a": (2**20, 2**20)}, "elements"),
    ]:
        with pytest.raises(CompileError, match=message):
            Imported(path, shapes)


def test_external_data(tmp_path):
    path = tmp_path / "my models" / "größe 1.ONNX"
    path.parent.mkdir()
    weights = floats(8, 64)
    model = onnx.load(save(tmp_path, "(float[1,8] x) => (y) { y = MatMul(x, w) }", w=weights))
    onnx.save(model, path, "protobuf", save_as_external_data=True, location="weights.bin")
    np.testing.assert_allclose(Imported(path)(np.eye(1, 8, dtype="f"))[0], weights[:1])
    (path.parent / "weights.bin").unlink()
    with pytest.raises(CompileError, match=r"external data: .*weights\.bin"):
        Imported(path)


def test_the_same_model_gives_the_same_ir(tmp_path):
    first, second = (Imported(cnn(tmp_path)).module for _ in range(2))
    assert walk(first, "linalg.generic") and str(first) == str(second)


def test_some_of_onnx_s_node_tests():
    """scripts/onnx_node_tests.py runs them all."""
    chosen = [c for c in onnx_node_tests.cases() if onnx_node_tests.group(c) in FAMILIES][::45]
    verdicts = {case.name: onnx_node_tests.judge(case) for case in chosen}
    assert not {name: why for name, (verdict, why) in verdicts.items() if verdict == "wrong"}
    assert sum(verdict == "right" for verdict, _ in verdicts.values()) > 0.85 * len(chosen)
