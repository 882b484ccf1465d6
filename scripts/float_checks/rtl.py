"""One PE's SystemVerilog on Verilator, fed an element a cycle."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.hardware import circt
from npu_compile.hardware.arrays.settings import settings_words
from npu_compile.hardware.arrays.vector_array import build_vector_array
from npu_compile.hardware.export.verilog import export
from npu_compile.hardware.pe.module import build_pe
from npu_compile.kernel.bits import ones
from npu_compile.pe.datapath import Argument, Datapath, Feed, Mapping
from npu_compile.toolchain import process, verilator


class Bench:
    def __init__(self, datapath: Datapath, folder: Path, stages: int) -> None:
        with circt.design() as top:
            pe = build_pe(datapath, "pe", stages)
            build_vector_array("pe_bench", pe, datapath, lanes=1)
            files = export(top)
        for name, text in files.items():
            (folder / name).write_text(text)
        sources, harness = [folder / name for name in files], Path(__file__).with_name("bench.cpp")
        self.program = verilator.executable(folder, "pe_bench", sources, [harness])
        self.datapath, self.folder, self.stages = datapath, folder, pe.stages

    def run(self, mapping: Mapping, inputs: Sequence[Array]) -> list[Array]:
        """The bits of the kernel's results, from those of its inputs."""
        datapath, count = self.datapath, len(inputs[0])

        def fed(feed: Feed) -> Array:
            if isinstance(feed, Argument):
                return inputs[feed.number]
            return np.full(count, feed.bits if feed else 0, np.uint64)

        words = [half for feed in mapping.registers for half in fed(feed)[:1].view(np.uint32)]
        settings = np.zeros(settings_words([datapath]), np.uint32)
        words += datapath.switch_words(mapping)
        settings[: len(words)] = words
        operands = _packed([fed(feed) for feed in mapping.streams], datapath.streams)
        size = -(-sum(datapath.results) // 8)
        given, taken = self.folder / "in.bin", self.folder / "out.bin"
        given.write_bytes(settings.tobytes() + operands.tobytes())
        sizes = (self.stages, settings.nbytes, operands.shape[1], size)
        process.run([self.program, *map(str, sizes), given, taken])
        ports = _unpacked(np.fromfile(taken, np.uint8).reshape(count, size), datapath.results)
        return [ports[port] for port in mapping.results]


def _packed(columns: Sequence[Array], widths: Sequence[int]) -> Array:
    """A row of bytes for each element, with its fields side by side."""
    words = np.zeros((len(columns[0]), sum(widths) // 64 + 2), np.uint64)
    for column, width, low in zip(columns, widths, accumulate(widths, initial=0)):
        word, shift = divmod(low, 64)
        field = column & np.uint64(ones(width))
        words[:, word] |= field << shift
        words[:, word + 1] |= field >> 1 >> 63 - shift
    return words.view(np.uint8)[:, : -(-sum(widths) // 8)]


def _unpacked(rows: Array, widths: Sequence[int]) -> list[Array]:
    words = np.pad(rows, ((0, 0), (0, 16 - rows.shape[1] % 8))).view(np.uint64)
    columns = []
    for width, low in zip(widths, accumulate(widths, initial=0)):
        word, shift = divmod(low, 64)
        field = words[:, word] >> shift | words[:, word + 1] << 1 << 63 - shift
        columns.append(field & np.uint64(ones(width)))
    return columns
