"""Decides whether the matrix array gets a window for depthwise layers, and how large it is."""

from collections.abc import Iterable, Iterator
from itertools import permutations, product

from torch_mlir import ir

from npu_compile.hardware.arrays.dataflow import Dataflow, Shape
from npu_compile.nest.contraction import channel_loop
from npu_compile.nest.nest import Nest, Source
from npu_compile.support.errors import CompileError
from npu_compile.target.description import Window

WINDOW = "phs.window"  # A module of PEs has the most taps and the longest stride of its layers.
LONGEST_STRIDE = 2


def windows_of(nest: Nest[Source]) -> Iterator[Window]:
    """Finds the taps that slide over a stream, in a contraction whose channels do not mix."""
    channel = channel_loop(nest, nest.streamed) if len(nest.streamed) == 2 else None
    if channel is None:
        return
    yield Window(taps=1, stride=1)
    for data, weights in permutations(nest.inputs[n].access.strides for n in nest.streamed):
        for row, tap in product(nest.parallel, nest.reduced):
            if weights[row] or data[row] * data[tap] <= 0 or nest.bounds[row] == 1:
                continue
            if data[tap] % data[row] == 0:  # Dilated taps are neighbours in every d-th pixel.
                yield Window(taps=nest.bounds[tap], stride=1)
            elif data[row] == LONGEST_STRIDE * data[tap]:
                yield Window(taps=nest.bounds[tap], stride=LONGEST_STRIDE)


def noted_window(module: ir.Module) -> Window | None:
    attributes = module.operation.attributes
    if WINDOW not in attributes:
        return None
    noted = attributes[WINDOW]
    if not isinstance(noted, ir.DenseI64ArrayAttr) or len(noted) != 2 or min(noted) < 1:
        raise CompileError(f"'{WINDOW}' must be an array<i64> of the taps and the stride")
    return Window(taps=noted[0], stride=min(noted[1], LONGEST_STRIDE))


def note_windows(module: ir.Module, windows: Iterable[Window | None]) -> None:
    """Widens the module's window until it serves these too."""
    if found := [each for each in (*windows, noted_window(module)) if each]:
        sizes = [max(each.taps for each in found), max(each.stride for each in found)]
        module.operation.attributes[WINDOW] = ir.DenseI64ArrayAttr.get(sizes)


def array_window(
    asked: int | None, needed: Window | None, shape: Shape, dataflow: Dataflow
) -> Window | None:
    """Fits the window that `matrix.window` asks for, or else that the layers need, to the array."""
    rows, columns, depth = shape
    possible = min(columns, depth) > 1 and not any(dataflow.delays)
    if asked:
        if not possible or asked > min(shape):
            raise CompileError(
                f"matrix.window asks for {asked} taps, which this array cannot have",
                remedy="use the broadcast dataflow, with N and K above 1, and no more taps "
                "than M, N or K; or leave matrix.window out",
            )
        return Window(taps=asked, stride=LONGEST_STRIDE)
    if asked == 0 or needed is None or not possible:
        return None
    taps = min(needed.taps, columns, depth, rows // 2 + 1)  # More taps would leave too few results.
    # A strided strip must give more than the rows that one tap at a time would fill.
    strides = needed.stride > 1 and any(
        ((rows - n) // needed.stride + 1) * n > rows for n in range(2, taps + 1)
    )
    return Window(taps=taps, stride=needed.stride if strides else 1)
