"""Attention and rotary embeddings, as ONNX, ONNX Runtime and Hugging Face's models spell them."""

import numpy as np
import pytest
from onnx_models import agrees, floats, save

from helpers.importing import Imported
from npu_compile.dialects.base import walk

pytestmark = pytest.mark.usefixtures("mlir")
ANGLES = np.outer(np.arange(9), [1, 0.3, 0.1, 0.03])
TABLES = {"cos": np.float32(np.cos(ANGLES)), "sin": np.float32(np.sin(ANGLES))}


def largest_tensor(model):
    generics = walk(model.module, "linalg.generic")
    return max(np.prod(value.type.shape) for op in generics for value in op.operands)


@pytest.mark.parametrize(
    ("shape", "node"),
    [
        ((2, 3, 2, 8), "RotaryEmbedding <interleaved=1> (x, cos, sin, at)"),
        ((2, 2, 24), "RotaryEmbedding <num_heads=2, rotary_embedding_dim=8> (x, cos, sin, at)"),
        ((2, 2, 24), "com.microsoft.RotaryEmbedding (x, at, cos, sin)"),
    ],
)
def test_rotary_embeddings(tmp_path, shape, node):
    text = f"(float{list(shape)} x, int64[2,2] at) => (y) {{ y = {node} }}"
    agrees(save(tmp_path, text, 23, **TABLES), floats(*shape), np.int64([[8, 0], [3, 4]]))


@pytest.mark.parametrize("attributes", ["is_causal=0", "is_causal=1, softcap=2.0"])
def test_heads_share_a_cache_without_copying_it(tmp_path, attributes):
    text = f"""(float[2,4,2,8] q, float[2,2,9,8] k, float[2,2,9,8] v, int64[2] n) => (y) {{
        y = Attention <{attributes}> (q, k, v, "", "", "", n)
    }}"""
    k, v = floats(2, 2, 9, 8), floats(2, 2, 9, 8, seed=1)
    model = agrees(save(tmp_path, text, 24), floats(2, 4, 2, 8), k, v, np.int64([9, 4]))
    assert largest_tensor(model) == k.size


@pytest.mark.parametrize("count", [1, 3])
def test_onnx_runtime_s_grouped_attention(tmp_path, count):
    text = f"""(float[1,{count},64] qkv, float[1,1,9,16] k, float[1,1,9,16] v, int32[1] last,
        int32 total) => (y, new_k, new_v) {{
        y, new_k, new_v = com.microsoft.GroupQueryAttention
            <num_heads=2, kv_num_heads=1, do_rotary=1, local_window_size=4>
            (qkv, "", "", k, v, last, total, cos, sin)
    }}"""
    path = save(tmp_path, text, **{key: np.tile(x, 2) for key, x in TABLES.items()})
    k, v = floats(2, 1, 1, 9, 16) * (np.arange(9) < 7 - count)[:, None]
    agrees(path, floats(1, count, 64), k, v, np.int32([6]), np.array(7, np.int32))


def test_onnx_runtime_s_fused_layers(tmp_path):
    text = """(float[2,3,8] x, int32[2,3] mask) => (y, sum) {
        a = SimplifiedLayerNormalization <epsilon=0.001> (x, gain)
        b = com.microsoft.MultiHeadAttention <num_heads=2, unidirectional=1> (a, x, a, biases, mask)
        c, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization (b, x, gain, bias)
        d = com.microsoft.FastGelu (c, bias)
        e = com.microsoft.SkipLayerNormalization (d, sum, gain, bias)
        f = com.microsoft.BiasGelu (e, bias)
        y = com.microsoft.QuickGelu (f)
    }"""
    path = save(tmp_path, text, gain=floats(8), bias=floats(8, seed=1), biases=floats(24))
    agrees(path, floats(2, 3, 8), np.int32([[1, 1, 1], [1, 0, 1]]))


@pytest.mark.parametrize("fused", [True, False])
def test_hugging_face_s_spellings_move_no_data(tmp_path, fused):
    torch = pytest.importorskip("torch")
    from npu_compile.importers.pytorch.program import export

    class Heads(torch.nn.Module):
        def forward(self, q, k, v, cos, sin):
            q = q * cos + torch.cat((-q[..., 4:], q[..., :4]), -1) * sin
            k, v = (x[:, :, None].expand(1, 2, 3, 9, 8).reshape(1, 6, 9, 8) for x in (k, v))
            if fused:
                return torch.nn.functional.scaled_dot_product_attention(q, k, v)
            return (q @ k.transpose(2, 3)).softmax(-1) @ v

    shapes = (1, 6, 2, 8), (1, 2, 9, 8), (1, 2, 9, 8), (1, 1, 2, 8), (1, 1, 2, 8)
    inputs = [floats(*shape, seed=n) for n, shape in enumerate(shapes)]
    model = Imported(export(Heads(), inputs, tmp_path))
    np.testing.assert_allclose(model(*inputs)[0], Heads()(*map(torch.tensor, inputs)), atol=1e-5)
    assert largest_tensor(model) == inputs[1].size
    assert all(op.result.type.shape == [1, 1, 2, 8] for op in walk(model.module, "tensor.concat"))
