"""Jobs in which each column of the matrix array has its own channel of `a`."""

from dataclasses import replace

import pytest

from helpers.npu_designs import design
from helpers.npu_program import HANDOVER, NO_LEVEL, Shape, Stream
from helpers.npu_random import REGION, REGIONS, RandomProgram
from npu_compile.hardware.arrays.dataflow import read_dataflow
from npu_compile.hardware.arrays.matrix_window import array_window
from npu_compile.support.errors import CompileError
from npu_compile.target.description import Window
from npu_compile.target.registers import Queue


class WindowProgram(RandomProgram):
    strip = None

    def depthwise(self, names, sizes, stride, initial, result, pitch=None, interleave=1):
        """The levels are the taps, the lines of taps, the channels, a strip's rows and strips."""
        taps, _, channels, rows, strips = sizes
        pixel = pitch or channels + self.rng.randint(0, 3)
        line = pixel * (stride * rows * strips + taps)
        a = Stream(1, 1, (pixel, line, 1, stride * pixel, stride * rows * pixel))
        b = Stream(3 * REGION, 1, (channels, taps * channels, 1, 0, 0))
        shape = Shape(sizes, 2, 3, 2, 0 if taps > 1 else NO_LEVEL, 4, interleave)
        self.strip = (stride, (rows - 1) * stride + taps) if taps > 1 else (1, 0)
        self.call("npu_window", *self.strip)
        sums = self.matrix(names, shape, a, b, initial, result)
        self.strip = None
        return sums

    def _arm(self, streamer, stream, bounds, function):
        if self.strip and self.strip[1] and streamer == self.npu.matrix.a:
            tap, line, channel, _, strip = stream.strides
            stream = replace(stream, strides=(tap, line, channel, tap, strip))
            bounds = (*bounds[:3], self.strip[1], bounds[4])
        super()._arm(streamer, stream, bounds, function)

    def add_depthwise(self):
        rng, engine = self.rng, self.npu.matrix
        names = [rng.choice(part.kernels).name for part in (engine.combine, engine.reduce)]
        taps, stride = rng.randint(1, engine.window.taps), rng.randint(1, 2)
        rows = rng.randint(1, (engine.shape[0] - taps) // stride + 1 if taps > 1 else 12)
        channels = rng.randint(1, 19)
        dense = (0, 0, 4, 4 * channels, 4 * channels * rows)
        initial = rng.choice([7, Stream(4 * REGION, 4, (0, 0, 4, 0, 0)), Stream(0, 4, dense)])
        sizes = taps, rng.randint(1, 3), channels, rows, rng.randint(1, 3)
        result = Stream(5 * REGION, 4, dense)
        self.depthwise(names, sizes, stride, initial, result, interleave=rng.randint(1, 2))


@pytest.mark.parametrize(("name", "stress"), [("broadcast", True), ("cube", False)])
def test_windows_among_other_jobs(tmp_path, name, stress):
    program = WindowProgram(design(name), 1)
    for _ in range(25):
        for add in (program.add_depthwise, program.add_any):
            add()
            program.keep_results()
    program.run(tmp_path, stress)


def test_a_strip_takes_a_cycle_for_each_line_of_taps(tmp_path):
    """That is 6 x 8 results of a 3x3 kernel in three cycles, which the lanes just keep up with."""
    program = WindowProgram(design("cube"), 0)
    program.wait()
    bias, y = Stream(4 * REGION, 4, (0, 0, 4, 0, 0)), Stream(5 * REGION, 1, (1, 32, 192))
    sums = program.depthwise(("multiply", "add32"), (3, 3, 32, 6, 16), 1, bias, HANDOVER, 40)
    program.vector("narrow", Shape((32, 6, 16), 0, 1, 0), [HANDOVER, 1], [y], sums)
    program.copy(program.main, 0, REGION * REGIONS)
    (span,) = [each for each in program.run(tmp_path).spans if each.queue == Queue.VECTOR]
    assert span.end - span.start <= 1.15 * 3 * 64 + 24


@pytest.mark.parametrize(
    ("needed", "shape", "dataflow", "window"),
    [
        (None, (8, 8, 8), "broadcast", None),
        ((3, 2), (8, 8, 8), "broadcast", (3, 2)),
        ((7, 1), (8, 8, 8), "broadcast", (5, 1)),
        ((3, 2), (4, 4, 4), "broadcast", (3, 1)),
        ((3, 1), (4, 4, 1), "broadcast", None),
        ((3, 1), (1, 4, 4), "weight-stationary", None),
    ],
)
def test_an_array_gets_the_window_that_it_can_use(needed, shape, dataflow, window):
    needed = needed and Window(taps=needed[0], stride=needed[1])
    found = array_window(None, needed, shape, read_dataflow(dataflow))
    assert (found and (found.taps, found.stride)) == window
    assert array_window(0, needed, shape, read_dataflow(dataflow)) is None


def test_a_window_that_does_not_fit_is_refused():
    with pytest.raises(CompileError, match="asks for 5 taps"):
        array_window(5, None, (4, 4, 4), read_dataflow("broadcast"))
