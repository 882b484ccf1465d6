"""What cannot be imported is refused by name, and so is whatever would come out wrong."""

import os
import sys

import numpy as np
import pytest
from onnx_models import cnn, floats, save

from npu_compile.importers.lower import function
from npu_compile.importers.lower.tensors import elementwise
from npu_compile.importers.read import read_source
from npu_compile.support.errors import CompileError

pytestmark = pytest.mark.usefixtures("mlir")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[it] y = com.microsoft.Rfft(x)", "com.microsoft.Rfft .* not one of ONNX's own"),
        ("[it] y = Nonsense(x)", "Nonsense .* does not know it"),
        ("[it] y = NonZero(x)", "NonZero .* shape depends on the data"),
        ("[it] z = NonZero(x) y = Shape(z)", "NonZero .* shape depends on the data"),
        ("[it] y = Expand(x, n)", "Expand .* shape depends on the data"),
        ("[it] r = RandomUniformLike(x) y = Add(x, r)", "RandomUniformLike .* random"),
        ("[it] s = Cast <to=8> (x) y = Cast <to=1> (s)", "Cast .* tensors of object"),
        (
            "c = Cast <to=9> (n) [it] y = If(c) <then_branch = a () => (p) { p = Neg(x) },"
            " else_branch = b () => (q) { q = Abs(x) }>",
            "If .* condition depends on the data",
        ),
    ],
)
def test_operators(tmp_path, nodes, message):
    path = save(tmp_path, f"(float[1] x, int64[1] n) => (y) {{ {nodes} }}")
    with pytest.raises(CompileError, match=message) as caught:
        read_source(path)
    assert "in the layer 'it'" in caught.value.message


def test_an_image_decoder_is_not_taken_for_its_empty_samples(tmp_path):
    pytest.importorskip("PIL")  # With it, onnx.reference decodes random bytes to no pixels.
    path = save(tmp_path, "(uint8[40] x) => (uint8[h, w, c] y) { y = ImageDecoder(x) }", opset=20)
    with pytest.raises(CompileError, match=r"ImageDecoder.* shape depends on the data"):
        read_source(path)


def test_a_model_that_its_framework_cannot_run(tmp_path):
    path = save(tmp_path, "(float[2] a, float[3] b) => (y) { [sum] y = Add(a, b) }")
    with pytest.raises(CompileError, match=r"ONNX Runtime cannot run the model: .*sum"):
        read_source(path)


def test_damaged_files(tmp_path):
    path = cnn(tmp_path)
    whole = path.read_bytes()
    garbled = whole.replace(b"Relu", b"R\xc8lu")
    for data in (b"", b"func.func @f()", whole[:-9], whole[: len(whole) // 2], garbled):
        path.write_bytes(data)
        with pytest.raises(CompileError, match=r"model\.onnx: error: this file is damaged"):
            read_source(path)


@pytest.mark.parametrize("name", ["model.onnx", "model.pt2"])
def test_a_pointer_in_place_of_the_model(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\nsize 99\n")
    with pytest.raises(CompileError, match=r"Git LFS pointer.*\nnote: run git lfs pull"):
        read_source(tmp_path / name)


@pytest.mark.parametrize(("suffix", "package"), [("onnx", "onnxruntime"), ("pt2", "torch")])
def test_a_missing_extra(tmp_path, monkeypatch, suffix, package):
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / f"model.{suffix}").touch()
    with pytest.raises(CompileError, match=r"needs the extra '(onnx|torch)'.*\n.*pip install"):
        read_source(tmp_path / f"model.{suffix}")


def test_a_crash_names_its_layer(tmp_path, monkeypatch):
    monkeypatch.setitem(function.OPERATORS, "MaxPool", lambda *_, **__: os.kill(os.getpid(), 9))
    with pytest.raises(CompileError, match=r"MaxPool in the layer 'pool': .* by a signal"):
        read_source(cnn(tmp_path))


def test_the_check_names_the_first_wrong_layer(tmp_path, monkeypatch):
    wrong = {
        "Add": lambda _, a, b: elementwise(lambda a, b: (a + b) * 1.002, a, b),
        "Flatten": lambda result, x: elementwise(lambda x: -x, x).reshaped(result.shape),
    }
    for operator, lowering in wrong.items():
        monkeypatch.setitem(function.OPERATORS, operator, lowering)
    with pytest.raises(CompileError, match=r"'residual': .* differs from ONNX Runtime in \d+ of"):
        read_source(cnn(tmp_path))


@pytest.mark.parametrize(
    ("element", "operator", "body"),
    [
        ("float", "Round", lambda x: x.math("round")),  # differs only at ties
        ("float", "Log", lambda x: x.math("log2")),  # half of its inputs give NaN
        ("float", "Softsign", lambda x: x / (x.math("absf") + 1) * x / x),  # differs only at 0
        ("float", "Gelu", lambda x: x / ((x * -1.702).math("exp") + 1)),  # an approximation
        ("int64", "Abs", lambda x: x),  # differs only below 0
    ],
)
def test_the_samples_find_subtle_faults(tmp_path, monkeypatch, element, operator, body):
    monkeypatch.setitem(function.OPERATORS, operator, lambda _, x: elementwise(body, x))
    path = save(tmp_path, f"({element}[64] x) => (y) {{ y = {operator}(x) }}", 20)
    with pytest.raises(CompileError, match="differs from ONNX Runtime"):
        read_source(path)


def test_the_samples_find_a_fault_that_only_infinities_show(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(function.OPERATORS, "Neg", lambda _, x: elementwise(lambda x: x * 0 - x, x))
    read_source(save(tmp_path, "(float[8] x) => (y) { [it] y = Neg(x) }"))
    assert "layer 'it': on infinite inputs, the import differs" in caplog.text


def test_a_cast_is_checked_only_where_it_is_defined(tmp_path, monkeypatch):
    """Half of the samples are negative, and no uint32 stands for those."""
    path = save(tmp_path, "(float[64] x) => (y) { y = Cast <to=12> (x) }")
    assert read_source(path).body.operations
    rounds = lambda result, x, to: elementwise(lambda x: x.math("ceil").to(result.dtype), x)  # noqa: E731
    monkeypatch.setitem(function.OPERATORS, "Cast", rounds)
    with pytest.raises(CompileError, match="differs from ONNX Runtime"):
        read_source(path)


def test_a_sum_that_cancels_is_no_fault(tmp_path):
    text = """(float[4,300] x) => (y) {
        big = Mul(x, k) n = LayerNormalization(big, gain) y = ReduceSum(n, axes)
    }"""
    path = save(tmp_path, text, k=floats(300), gain=np.full(300, 50, "f"), axes=[1])
    assert read_source(path).body.operations
