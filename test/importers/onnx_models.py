"""Small ONNX models, written in ONNX's text form."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

from helpers.importing import Imported


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def save(path, text, opset=19, **weights):
    """`text` is `(inputs) => (outputs) { nodes }`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = parser.parse_model(f"{header} graph {text}")
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    path = path / "model.onnx" if path.is_dir() else path
    onnx.save(model, path)
    return path


def run(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs)})


def agrees(path, *inputs, shapes=None):
    model = Imported(path, shapes)
    for got, want in zip(model(*inputs), run(path, *inputs), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
    return model


def cnn(folder):
    """A stem, a depthwise layer with a residual, and a classifier."""
    text = """(float[batch,3,9,9] image) => (float[batch,5] scores) {
        [stem] a = Conv <pads=[1,1,1,1], strides=[2,2]> (image, w1, b1)
        [relu] b = Relu(a)
        [depthwise] c = Conv <pads=[1,1,1,1], group=8> (b, w2)
        [residual] d = Add(b, c)
        [pool] e = MaxPool <kernel_shape=[2,2]> (d)
        [mean] f = GlobalAveragePool(e)
        [flat] g = Flatten(f)
        [dense] scores = Gemm <transB=1> (g, w3, b3)
    }"""
    weights = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (5, 8), "b3": (5,)}
    return save(folder, text, **{name: floats(*shape) / 3 for name, shape in weights.items()})
