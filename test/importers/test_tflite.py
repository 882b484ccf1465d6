"""Imported models give TensorFlow Lite Micro's bits, or are refused by name."""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import make_shapes
from npu_compile.dialects.base import layer_name, source_location, walk
from npu_compile.importers.read import read_source
from npu_compile.importers.tflite.operators import OPERATORS
from npu_compile.lowering.signature import read_signature
from npu_compile.support.errors import CompileError
from tflite_sweep import graphs, layers
from tflite_sweep.cases import all_cases
from tflite_sweep.judge import judge, on_host, on_micro
from tflite_sweep.parts import IMAGE, Maker, chained, ints, like, one
from tflite_writer import Tensor, serialise

SHAPES = Path(make_shapes.__file__).with_name("shapes.tflite")
CASES, MAKE = all_cases(), Maker(1)

pytestmark = pytest.mark.usefixtures("mlir")


def first(*words):
    return next(n for n in CASES if n.split()[0] == words[0] and all(w in n for w in words))


def one_for_each_operator():
    """The sweep has the rest. These are on int8, unless Micro runs the operator only on floats."""
    chosen = {}
    for name in CASES:
        kind = name.split()[0]
        if kind not in chosen or (" int8" in name and " int8" not in chosen[kind]):
            chosen[kind] = name
    return [*chosen.values()]


HARDER = [
    ("CONV_2D", "float32", "(3,1) (2,2)"),
    ("CONV_2D", "int16 int8 int32"),
    ("CONV_2D", "int16 int8 int64", "(2,5)"),
    ("CONV_2D", "int4"),
    ("DEPTHWISE_CONV_2D", "int16 int8 int32", "(2,5)"),
    ("TRANSPOSE_CONV", "int8", "(4,3) (2,2)"),
    ("FULLY_CONNECTED", "int16 int8 int32"),
    ("BATCH_MATMUL", "int8 (2,1,2) (3,2) True False"),
    ("AVERAGE_POOL_2D", "large"),
    ("RESIZE_NEAREST_NEIGHBOR", "int8 (1,150) Half"),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32 (2,6,4)"),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8 (2,6,4)"),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "int16 (6,2,4)"),
    ("SVDF", "int8 int16 twice"),
    ("SUB", "int16 with a constant"),
    ("LEAKY_RELU", "int16 -0.3"),
    ("TANH", "int16 6"),
    ("LOGISTIC", "int16 40"),
    ("SOFTMAX", "int8 to int16", "0.3"),
    ("SOFTMAX", "SOFTMAX int16"),
    ("SOFTMAX", "int8 (2, 1001)"),
    ("QUANTIZE", "interface of uint8"),
    ("STRIDED_SLICE", "int8 1"),
    ("GATHER", "int8 computed -1"),
    ("RESHAPE", "Keras"),
    ("WHILE", "int8 with a variable"),
]


@pytest.mark.parametrize("name", [*one_for_each_operator(), *(first(*words) for words in HARDER)])
def test_operator_matches_micro(name, caplog):
    verdict, detail = judge(CASES[name])
    assert verdict.startswith("agrees"), detail
    assert not caplog.messages


@pytest.fixture
def saved(tmp_path):
    def save(model):
        path = tmp_path / "my model.tflite"
        path.write_bytes(model if isinstance(model, bytes) else model.flatbuffer())
        return path

    return save


def test_example_matches_micro_and_knows_its_shapes():
    images, labels = make_shapes.draw(np.random.default_rng(7), 40)
    images, data = make_shapes.to_int8(images), SHAPES.read_bytes()
    ((got,),) = on_host(data, [[images]], shapes={"image": images.shape})
    want = on_micro(data, [[image[None]] for image in images])
    np.testing.assert_array_equal(got, np.reshape(want, got.shape))
    assert np.mean(got.argmax(1) == labels) > 0.9


def test_shape_flows_through_a_computed_reshape():
    case = graphs.keras_flatten(MAKE)
    rows = [case.sample(MAKE.rng) for _ in range(3)]
    batch = np.concatenate([row for (row,) in rows])
    ((got,),) = on_host(case.flatbuffer(), [[batch]], shapes={0: batch.shape})
    np.testing.assert_array_equal(got, np.reshape(on_micro(case.flatbuffer(), rows), (3, 5)))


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


@pytest.mark.parametrize(
    ("given", "name"), [("model/relu;model/norm;model/conv", "model/relu"), ("", "relu_0")]
)
def test_name_of_a_layer(saved, given, name):
    case = one("RELU", [MAKE.tensor("int8")], MAKE.tensor("int8", name=given))
    (op, *_) = walk(read_source(saved(case)), "linalg.generic")
    assert str(source_location(op.location)).endswith(f"my model.tflite({name})")


def test_name_that_is_not_utf8_is_no_damage(saved):
    module = read_source(saved(SHAPES.read_bytes().replace(b"residual", b"r\xe9sidual")))
    assert "r\ufffdsidual" in {layer_name(op.location) for op in walk(module)}


def test_signatures_are_entries(saved):
    x, y = Tensor("x", (3,), "float32"), Tensor("y", (3,), "float32")
    negate, square = (([x], one(kind, [x], y).operators, [y]) for kind in ("NEG", "SQUARE"))
    data = serialise(*negate, [square], ["negate", "square"])
    assert on_host(data, [[np.float32([1, 2, 3])]], entry="square")[0][0].tolist() == [1, 4, 9]
    with pytest.raises(CompileError, match="could be the entry: negate, square"):
        read_source(saved(data))
    with pytest.raises(CompileError, match=r"no signature 'squar'\n.*did you mean 'square'"):
        read_source(saved(data), "squar")


def after_a_layer(kind, output=None, *operands, **options):
    a, b, c = (MAKE.tensor("int8", name=name) for name in ("x", "first", "second"))
    return chained(one("RELU", [a], b), one(kind, [b, *operands], output or c, **options))


def test_wrong_lowering_is_caught_at_import(saved, monkeypatch):
    monkeypatch.setitem(OPERATORS, "ABS", OPERATORS["RELU"])
    message = "ABS in the layer 'second': .* the import differs from TensorFlow Lite Micro"
    with pytest.raises(CompileError, match=message):
        read_source(saved(after_a_layer("ABS")))


def test_check_goes_on_behind_a_layer_that_ends_micro(saved, monkeypatch, caplog):
    """Micro aborts on a softmax whose exponentials add up to 512."""
    x = Tensor("x", (1, 600), "int8", 1e-5)
    flat = one("SOFTMAX", [x], Tensor("flat", x.shape, "int8", 2**-8, -128), "Softmax", Beta=1.0)
    case = chained(flat, after_a_layer("ABS"))
    read_source(saved(case))
    assert (
        "this SOFTMAX on int8, which leaves 1 layer unchecked; the first is 'flat'" in caplog.text
    )
    monkeypatch.setitem(OPERATORS, "ABS", OPERATORS["RELU"])
    with pytest.raises(CompileError, match="ABS in the layer 'second'"):
        read_source(saved(case))


def test_without_micro_it_compiles_and_says_so(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    assert walk(read_source(SHAPES), "linalg.generic")
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "no layer is checked, since TensorFlow Lite Micro is missing" in caplog.text


def with_peepholes():
    case = layers.lstm(MAKE, "float32", (1, 2, 4))
    case.operators[0].inputs[9] = case.operators[0].inputs[12]
    return case


def convolved(filters):
    weights = MAKE.weights(MAKE.tensor("int8"), filters)
    return after_a_layer("CONV_2D", None, weights, options="Conv2D", StrideH=1, StrideW=1)


TEXT, OPEN = Tensor("text", (4,), "string"), MAKE.tensor("int8", (1, -1))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (after_a_layer("UNIQUE"), "the operator UNIQUE in the layer 'second': it is not supported"),
        (after_a_layer("MyOperator"), "the custom operator MyOperator in the layer 'second'"),
        (after_a_layer("SOFTMAX"), "SOFTMAX in the layer 'second': its result must have the scale"),
        (after_a_layer("ADD"), "ADD in the layer 'second': its operands do not fit it"),
        (
            after_a_layer("CAST", replace(TEXT, name="y")),
            "CAST in the layer 'y': tensors of string",
        ),
        (after_a_layer("MEAN", None, Tensor("axis", (1,), "int32")), "MEAN .* must be a constant"),
        (after_a_layer("SQUEEZE", like(OPEN, (5,)), ints(0)), "SQUEEZE in the layer 'y'"),
        (
            convolved((3, 1, 1, 4)),
            r"gives the shape \[1, 7, 6, 3\], but the file says \[1, 7, 6, 4",
        ),
        (convolved((4, 1, 1, 3)), "CONV_2D in the layer 'second': its weights do not match"),
        (with_peepholes(), "UNIDIRECTIONAL_SEQUENCE_LSTM in the layer 'y': it has peepholes"),
        (one("RELU", [OPEN], like(OPEN, (1, -1))), r"dynamic shape tensor<1x\?xi8>\n.*--shape 0="),
        (one("RELU", [TEXT], like(OPEN, IMAGE)), "cannot import 'text': tensors of string"),
        (b"", "the file is empty"),
        (b"func.func @main()", "this is not a TensorFlow Lite model"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (SHAPES.read_bytes()[:3000], "my model.tflite: error: the model is damaged or cut short"),
        (SHAPES.read_bytes()[:-40], "damaged or cut short"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusal(saved, model, message):
    with pytest.raises(CompileError, match=message):
        read_source(saved(model))


def test_shape_that_the_model_does_not_allow():
    with pytest.raises(CompileError, match=r"tensor<\?x16x16x1xi8>, so --shape cannot make it 1x8"):
        read_source(SHAPES, shapes={0: (1, 8, 8, 1)})


def test_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite", None)
    with pytest.raises(CompileError, match=r"needs the extra 'tflite'.*\n.*pip install"):
        read_source(SHAPES)
