"""QONNX's quantisers, against values that were worked out from their definitions."""

import numpy as np
import pytest
from onnx_models import save

from helpers.importing import Imported
from npu_compile import CompileError

pytestmark = pytest.mark.usefixtures("mlir")
Q = "qonnx.custom_op.general"
NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "four": 4, "eight": 8}
NUMBERS = {name: np.float32(value) for name, value in NUMBERS.items()}


def test_ranges_and_roundings(tmp_path):
    steps = np.float32([-9, -2.5, -0.4, 0, 0.5, 1.5, 2.2, 9])
    wide = 'Quant <signed=1, narrow=0, rounding_mode="{}"> (x, half, zero, three)'.format
    expected = {
        wide("ROUND"): [-4, -2, 0, 0, 0, 2, 2, 3],
        wide("FLOOR"): [-4, -3, -1, 0, 0, 1, 2, 3],
        wide("CEIL"): [-4, -2, 0, 0, 1, 2, 3, 3],
        wide("UP"): [-4, -3, -1, 0, 1, 2, 3, 3],
        wide("DOWN"): [-4, -2, 0, 0, 0, 1, 2, 3],
        wide("HALF_UP"): [-4, -3, 0, 0, 1, 2, 2, 3],
        wide("half_down"): [-4, -2, 0, 0, 0, 1, 2, 3],
        "IntQuant <signed=1, narrow=1> (x, half, zero, three)": [-3, -2, 0, 0, 0, 2, 2, 3],
        "Quant <signed=0, narrow=1> (x, half, one, three)": [-1, -1, 0, 0, 1, 1, 2, 5],
        "Quant <signed=1, narrow=0> (x, half, zero, one)": [-1, -1, -1, 1, 1, 1, 1, 1],
        "BipolarQuant(x, half)": [-1, -1, -1, 1, 1, 1, 1, 1],
        "Trunc(x, half, zero, four, three)": [-5, -1, 0, 0, 0, 1, 1, 4],
        "Trunc(x, half, zero, eight, one, two)": [-4, -2, 0, 0, 0, 2, 2, 2],
    }
    outputs = ", ".join(f"y{n}" for n in range(len(expected)))
    nodes = " ".join(f"y{n} = {Q}.{node}" for n, node in enumerate(expected))
    path = save(tmp_path, f"(float[8] x) => ({outputs}) {{ {nodes} }}", 9, **NUMBERS)
    got = [(2 * y).tolist() for y in Imported(path)(steps / 2)]
    assert dict(zip(expected, got)) == expected


def test_a_product_of_quantised_operands_sums_in_integers(tmp_path):
    text = f"""(float[1,2] x) => (y) {{
        a = {Q}.Quant <signed=0, narrow=0> (x, half, zero, four)
        b = {Q}.Quant <signed=1, narrow=1> (w, scales, zero, two)
        y = MatMul(a, b)
    }}"""
    weights = {"w": np.float32([[0.9, -5], [-0.6, 2.1]]), "scales": np.float32([[1, 2]])}
    model = Imported(save(tmp_path, text, **weights, **NUMBERS))
    assert model(np.float32([[1.2, 99]]))[0].tolist() == [[1 - 7.5, -2 + 15]]
    assert model.contractions == ["i8 i8 i32"]


def test_another_operator_is_refused_with_a_way_out(tmp_path):
    text = f"(float[1,1] x) => (y) {{ [it] y = {Q}.MultiThreshold(x, x) }}"
    with pytest.raises(
        CompileError, match=r"MultiThreshold in the layer 'it'.*\n.*export_onnx_qcdq"
    ):
        Imported(save(tmp_path, text))
