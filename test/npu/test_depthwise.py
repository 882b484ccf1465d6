"""Depthwise layers on the matrix array's window."""

import json

import numpy as np
import pytest

from helpers.flow import make_npu
from helpers.flow_programs import MULTIPLY_ADD
from helpers.linalg_text import Function
from npu_compile.target.registers import Queue


class Layer:
    def __init__(self, size, channels, kernel=(3, 3), stride=1, dilation=1, multiplier=1):
        rng, f = np.random.default_rng(0), Function()
        reach = [(n - 1) * stride + (k - 1) * dilation + 1 for n, k in zip(size, kernel)]
        self.x = rng.integers(-128, 128, (*reach, channels), np.int8)
        w = rng.integers(-128, 128, (*kernel, channels, multiplier), np.int8)
        self.y = np.full((*size, channels, multiplier), 5)
        for r, s in np.ndindex(kernel):
            taps = self.x[r * dilation :: stride, s * dilation :: stride][: size[0], : size[1]]
            self.y += taps[..., None].astype(int) * w[r, s]
        places = f"{stride} * h + {dilation} * r, {stride} * w + {dilation} * s"
        indices = f"{places}, c; r, s, c, m -> h, w, c, m"
        ins = [f.argument(self.x.shape, "i8"), f.table(w)]
        self.text = f.returning(
            f.generic(indices, ins, [f.filled(self.y.shape, "i32", 5)], MULTIPLY_ADD)
        )


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    """N and K differ, and the layer asks for both strides."""
    settings = {"matrix.shape": "8x3x4", "memory.bus_bits": 128, "scratchpad.kib": 8}
    return make_npu(
        tmp_path_factory.mktemp("windowed"), [Layer((4, 4), 4, stride=2).text], settings
    )


def window_of(folder):
    return json.loads((folder / "hw" / "npu.json").read_text())["engines"][-1]["window"]


def test_only_depthwise_layers_ask_for_a_window(windowed, roomy):
    assert window_of(windowed) == {"taps": 3, "stride": 2}
    assert window_of(roomy) is None


@pytest.mark.parametrize(
    ("layer", "slides"),
    [
        (Layer((13, 19), 6), True),
        (Layer((5, 6), 3, stride=2), True),
        (Layer((3, 12), 3, dilation=2), True),
        (Layer((4, 6), 2, kernel=(1, 6)), True),
        (Layer((5, 3), 4, kernel=(5, 5), stride=3), False),
        (Layer((4, 5), 3, multiplier=2), None),
    ],
    ids=["ragged", "strided", "dilated", "long", "one tap a step", "multiplier"],
)
def test_layers_are_right(compiler, windowed, layer, slides):
    compiled = compiler(layer.text, windowed)
    np.testing.assert_array_equal(compiled.check([layer.x]).outputs[0], layer.y)
    assert slides is None or ("depth" in compiled.schedule["generic"]["array"]) == slides


def test_the_window_saves_steps_and_a_diagonal_can_still_be_asked_for(compiler, windowed):
    layer = Layer((12, 12), 3)
    array = {"rows": "d1", "columns": "d6", "depth": "d7"}
    runs = [
        compiler(layer.text, windowed, schedule).check([layer.x], stress=False)
        for schedule in (None, {"generic": {"array": array}})
    ]
    steps = [sum(s.moving for s in run.spans if s.queue == Queue.MATRIX) for run in runs]
    assert steps[0] == 12 * 2 * 3  # Each line has two strips, and each strip three lines of taps.
    assert steps[1] >= 12 * 12 * 9 / 8
