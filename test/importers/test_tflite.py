"""Imported models give TensorFlow Lite Micro's bits, or are refused by name."""

import sys
from pathlib import Path

import numpy as np
import pytest
from tflite_cases import CASES, EDGES, IMAGE, conv, interface, ints, like_x, one, pool, wide, x, y
from tflite_micro.python.tflite_micro.runtime import Interpreter

import make_shapes
from npu_compile.dialects.base import layer_name, source_location, walk
from npu_compile.importers.read import read_source
from npu_compile.importers.tflite import importer
from npu_compile.importers.tflite.checked import CHECKED, quantised_type
from npu_compile.importers.tflite.model import read_model
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference
from npu_compile.support.errors import CompileError
from npu_compile.toolchain.tosa_converter import Conversion
from tflite_writer import Tensor, serialise

SHAPES = Path(make_shapes.__file__).with_name("shapes.tflite")

pytestmark = pytest.mark.usefixtures("mlir")


def flatbuffer(operators):
    inputs, outputs = interface(operators)
    return serialise(inputs, operators, outputs)


@pytest.fixture
def saved(tmp_path):
    def save(model):
        path = tmp_path / "my model.tflite"
        path.write_bytes(model if isinstance(model, bytes) else flatbuffer(model))
        return path

    return save


@pytest.fixture
def on_host(tmp_path):
    def compiled(module):
        with (tmp_path / "source.mlirbc").open("wb") as stream:
            module.operation.write_bytecode(stream)
        reference = Reference(tmp_path / "source.mlirbc", read_signature(module))
        return lambda *inputs: reference.evaluate(inputs).outputs

    return compiled


def on_micro(data, inputs, count=1):
    interpreter = Interpreter.from_bytes(data, arena_size=1 << 18)
    for index, array in enumerate(inputs):
        interpreter.set_input(array, index)
    interpreter.invoke()
    return [interpreter.get_output(index) for index in range(count)]


def sample(rng, tensor):
    shape = np.abs(tensor.shape)
    if tensor.dtype == "float32":  # halves of a quantisation step, and values out of range
        return np.float32(rng.integers(-600, 600, shape)) * np.float32(0.015)
    limits = np.iinfo(tensor.dtype)
    return rng.integers(limits.min, limits.max, shape, tensor.dtype, endpoint=True)


@pytest.mark.parametrize("case", CASES)
def test_operator_matches_micro(case, saved, on_host, caplog):
    rng, path = np.random.default_rng(1), saved(CASES[case])
    run = on_host(read_source(path))
    for _ in range(2):
        inputs = [sample(rng, tensor) for tensor in interface(CASES[case])[0]]
        outputs = run(*inputs)
        for got, want in zip(outputs, on_micro(path.read_bytes(), inputs, len(outputs))):
            if case == "conv float":  # the bias is added first, not last
                np.testing.assert_allclose(got, want, atol=1e-4)
            else:
                np.testing.assert_array_equal(got, want, strict=True)
    assert not caplog.messages


def test_every_operator_that_is_called_checked_has_a_case():
    layers = [x for case in CASES.values() for x in read_model(flatbuffer(case), "").layers]
    tested = {(quantised_type(layer), layer.kind) for layer in layers}
    assert {(type_, kind) for type_, kinds in CHECKED.items() for kind in kinds} <= tested


def test_example_matches_micro_and_knows_its_shapes(on_host):
    images, labels = make_shapes.draw(np.random.default_rng(7), 40)
    images = make_shapes.to_int8(images)
    (got,) = on_host(read_source(SHAPES, shapes={"image": images.shape}))(images)
    want = [on_micro(SHAPES.read_bytes(), [image[None]])[0][0] for image in images]
    np.testing.assert_array_equal(got, want)
    assert np.mean(got.argmax(1) == labels) > 0.9


def test_batch_becomes_one_and_layers_keep_their_names():
    module = read_source(SHAPES)
    assert [str(port) for port in read_signature(module).ports.values()] == [
        "1x16x16x1xi8",
        "1x4xi8",
    ]
    work = [op for op in walk(module) if op.name.startswith("linalg.")]
    names = {"stem", "pool", "depthwise", "pointwise", "residual", "head", "average", "dense"}
    assert {layer_name(op.location) for op in work} == names | {"softmax"}
    assert {source_location(op.location).file for op in walk(module)} == {str(SHAPES)}


def test_fused_layer_is_named_after_its_last_part(saved):
    (layer,) = one("RELU", [x()], y(name="model/relu;model/norm;model/conv"))
    (op, *_) = walk(read_source(saved([layer])), "linalg.generic")
    assert str(source_location(op.location)).endswith("my model.tflite(model/relu)")


def test_space_to_batch_pads_with_the_zero_point(saved, on_host, caplog):
    model = one("SPACE_TO_BATCH_ND", [x((1, 4, 6, 3)), ints(2, 2), EDGES], like_x((4, 3, 4, 3)))
    (got,) = on_host(read_source(saved(model)))(np.ones((1, 4, 6, 3), np.int8))
    assert sorted(got.flat) == [-9] * 72 + [1] * 72
    assert "may differ from TensorFlow Lite Micro's in SPACE_TO_BATCH_ND on int8" in caplog.text


def after_conv(kind, output=None, *options):
    (first,) = conv((1, 7, 6, 5))
    (second,) = one(kind, first.outputs, output or y((1, 7, 6, 5), name="second"), *options)
    return [first, second, *one("RELU", second.outputs, y((1, 7, 6, 5), name="third"))]


def nameless_pool():
    (layer,) = pool("MAX_POOL_2D", IMAGE, FusedActivationFunction=1)
    layer.outputs[0].name = ""
    return [layer]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (after_conv("LOG_SOFTMAX"), "the operator LOG_SOFTMAX on int8 in the layer 'second'"),
        (after_conv("ELU"), "the operator ELU on int8 in the layer 'second': "),
        (after_conv("MyOperator"), "the custom operator MyOperator in the layer 'second'"),
        (
            one("SOFTMAX", [wide("x")], wide("y", scale=2**-15), "SoftmaxOptions", Beta=1.0),
            "SOFTMAX on int16 in the layer 'y': the TOSA converter gets it wrong",
        ),
        (nameless_pool(), "MAX_POOL_2D: its output has no name of its own"),
        (pool("MAX_POOL_2D", IMAGE, FusedActivationFunction=4), "fused activation is no ReLU"),
        (one("RELU", [x((1, -1))], y((1, -1))), r"dynamic shape tensor<1x\?xi8>\n.*--shape 0="),
        (one("RELU", [Tensor("x", (4,), "string")], y((4,))), "my model.tflite: error: "),
        (b"", "the file is empty"),
        (b"func.func @main()", "this is not a TensorFlow Lite model"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (SHAPES.read_bytes()[:3000], "my model.tflite: error: the model is damaged or cut short"),
        (SHAPES.read_bytes().replace(b"residual", b"r\xe9sidual"), "the model is damaged"),
        (SHAPES.read_bytes()[:-40], "damaged or cut short"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusal(saved, model, message):
    with pytest.raises(CompileError, match=message):
        read_source(saved(model))


def test_crash_of_the_converter_names_the_layer(saved, monkeypatch):
    def crashes_on_tanh(data):
        crashes = any(layer.kind == "TANH" for layer in read_model(data, "").layers)
        return Conversion(None if crashes else b"", "", crashes)

    monkeypatch.setattr(importer, "convert", crashes_on_tanh)
    with pytest.raises(CompileError, match=r"TANH on int8 in the layer 'second': the .* crashed"):
        read_source(saved(after_conv("TANH")))


def test_shape_that_the_model_does_not_allow():
    with pytest.raises(CompileError, match=r"tensor<\?x16x16x1xi8>, so --shape cannot make it 1x8"):
        read_source(SHAPES, shapes={0: (1, 8, 8, 1)})


def test_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tosa_converter_for_tflite", None)
    with pytest.raises(CompileError, match=r"needs the extra 'tflite'.*\n.*pip install"):
        read_source(SHAPES)
