"""Reductions stop at a mask's length only where that keeps the framework's result."""

import numpy as np
import pytest
from onnx_models import floats, run, save

from helpers.importing import Imported
from npu_compile.dialects.base import entry_function
from npu_compile.importers.masks import stop_at_masks

pytestmark = pytest.mark.usefixtures("mlir")
CONSTANTS = {"places": np.arange(24), "huge": np.float32(-1e9), "zero": np.float32(0)}


@pytest.mark.parametrize(
    ("weights", "stops"),
    [
        ("w = Softmax(m)", True),
        ("d = Greater(p, places) h = Where(d, zero, huge) n = Add(m, h) w = Softmax(n)", True),
        # In these, the mask is subtracted from itself.
        ("w = Softmax <axis=0> (m)", False),
        ("t = ReduceMax <axes=[0]> (m) u = Neg(t) n = Add(m, u) w = Softmax(n)", False),
        ("t = ReduceMin <axes=[1]> (m) n = Sub(m, t) w = Sigmoid(n)", False),
    ],
    ids=["attention", "two masks", "across the queries", "by a sum", "less the least"],
)
def test_a_finite_mask(tmp_path, weights, stops):
    text = f"""(float[3,24] scores, int64[3,1] p, float[24,4] v) => (float[3,4] y) {{
        c = LessOrEqual(places, p) m = Where(c, scores, huge) {weights} y = MatMul(w, v)
    }}"""
    path = save(tmp_path, text, 17, **CONSTANTS)
    model = Imported(path)
    stop_at_masks(entry_function(model.module))
    for positions in ([9, 2, 7], [-1, 2, 3], [5, 24, 2**40]):
        inputs = floats(3, 24), np.int64(positions)[:, None], floats(24, 4)
        np.testing.assert_allclose(model(*inputs)[0], run(path, *inputs)[0], atol=1e-4)
    assert ("tensor<?x4xf32>" in str(model.module)) == stops
