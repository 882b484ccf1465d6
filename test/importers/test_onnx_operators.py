"""Rankings, scatters, recurrent layers and resampling, in forms that the node tests lack."""

from itertools import product

import numpy as np
import pytest
from onnx_models import agrees, floats, run, save

import npu_compile
from helpers.importing import Imported
from npu_compile import CompileError

pytestmark = pytest.mark.usefixtures("mlir")


def graph(inputs, nodes):
    """Every node's result is an output."""
    outputs = ", ".join(f"y{n}" for n in range(len(nodes)))
    body = " ".join(f"y{n} = {node}" for n, node in enumerate(nodes))
    return f"({inputs}) => ({outputs}) {{ {body} }}"


def test_top_k_with_ties_infinities_and_nan(tmp_path):
    text = """(float[6,1] x) => (top, first, last) {
        top, first = TopK <axis=0, sorted=0> (x, k) unused, last = TopK <axis=0, largest=0> (x, k)
    }"""
    x = np.float32([[2], [-np.inf], [np.nan], [2], [-np.inf], [np.inf]])
    top, first, last = (y.ravel() for y in Imported(save(tmp_path, text, k=[6]))(x))
    np.testing.assert_array_equal(top, [np.nan, np.inf, 2, 2, -np.inf, -np.inf])
    assert (first.tolist(), last.tolist()) == ([2, 5, 0, 3, 1, 4], [1, 4, 0, 3, 5, 2])


def test_scatters_with_repeated_and_negative_indices(tmp_path):
    nodes = [f'ScatterND <reduction="{how}"> (x, i, u)' for how in ("none", "add", "mul", "max")]
    nodes += ['ScatterElements <axis=0, reduction="min"> (x, i, v)', "GatherND(x, i)", "Neg(x)"]
    path = save(tmp_path, graph("float[4,2] x, int64[3,1] i, float[3,2] u, float[3,1] v", nodes))
    x, updates = floats(4, 2), (floats(3, 2), floats(3, 1))
    model = agrees(path, x, np.array([[3], [0], [-1]]), *updates)
    with pytest.raises(CompileError, match="an index is out of range"):
        model(x, np.array([[3], [4], [0]]), *updates)


@pytest.mark.parametrize(
    ("operator", "gates", "options"),
    [
        ("GRU", 3, "linear_before_reset=1"),
        ("GRU", 3, "clip=0.7"),
        ("LSTM", 4, "input_forget=1, clip=0.9"),
        ("RNN", 1, 'activations=["Relu", "LeakyRelu"], activation_alpha=[0.3]'),
    ],
)
def test_bidirectional_layers_with_lengths(tmp_path, caplog, operator, gates, options):
    more = (", c", ", h0, p") if operator == "LSTM" else ("", "")
    text = f"""(float[4,3,2] x, int32[3] lengths) => (y, h{more[0]}) {{
        y, h{more[0]} = {operator} <direction="bidirectional", hidden_size=3, {options}>
            (x, w, r, b, lengths, h0{more[1]})
    }}"""
    shapes = {"w": (3 * gates, 2), "r": (3 * gates, 3), "b": (6 * gates,), "h0": (3, 3), "p": (9,)}
    weights = {name: floats(2, *shape, seed=ord(name[0])) / 2 for name, shape in shapes.items()}
    agrees(save(tmp_path, text, 17, **weights), floats(4, 3, 2), np.int32([4, 0, 2]))
    assert not caplog.text


def test_grid_sample_in_every_mode(tmp_path, caplog):
    forms = product(("nearest", "linear", "cubic"), ("zeros", "border", "reflection"))
    nodes = [
        f'GridSample <mode="{mode}", padding_mode="{padding}", align_corners={n % 2}> (x, grid)'
        for n, (mode, padding) in enumerate(forms)
    ]
    path = save(tmp_path, graph("float[2,2,3,4] x, float[2,3,5,2] grid", nodes), 20)
    agrees(path, floats(2, 2, 3, 4), floats(2, 3, 5, 2))
    assert not caplog.text


def test_resizes_by_uneven_factors_keep_an_infinity_where_it_is(tmp_path, caplog):
    forms = product(("linear", "cubic"), ("half_pixel", "align_corners"), ("up", "down"))
    nodes = [
        f'Resize <mode="{mode}", coordinate_transformation_mode="{places}"> (x, "", "", {size})'
        for mode, places, size in forms
    ]
    path = save(tmp_path, graph("float[1,2,9,47] x", nodes), up=[1, 2, 18, 185], down=[1, 2, 7, 31])
    x = floats(1, 2, 9, 47)
    model = agrees(path, x)
    x[0, 0, 0, 0] = -np.inf
    got, want = model(x)[0], run(path, x)[0]
    assert np.isneginf(want).any()
    np.testing.assert_allclose(got[~np.isnan(want)], want[~np.isnan(want)], rtol=1e-4, atol=1e-5)
    assert not caplog.text


def test_the_loops_and_look_ups_run_as_firmware(tmp_path):
    text = """(float[3,1,2] x, int64[2,1] i) => (y, best, rows) {
        y = GRU <direction="bidirectional", hidden_size=2> (x, w, r)
        top, best = TopK <axis=0> (y, k)
        rows = ScatterND <reduction="add"> (y, i, top)
    }"""
    path = save(tmp_path, text, w=floats(2, 6, 2), r=floats(2, 6, 2, seed=1), k=[2])
    inputs = floats(3, 1, 2), np.array([[2], [-1]])
    for got, want in zip(npu_compile.compile(path, target="cpu")(*inputs), run(path, *inputs)):
        np.testing.assert_allclose(got, want, atol=1e-5, strict=True)
