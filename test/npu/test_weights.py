"""Programs that the bus bounds: weights arrive early, and shared ones are stored once."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

import npu_compile

WIDTH, HIDDEN, WORDS, BUS_BYTES = 96, 200, 800, 4
SETTINGS = {"memory.bus_bits": 8 * BUS_BYTES, "memory.mib": 2, "scratchpad.kib": 16}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """An embedding, two layers with a norm before each, and the embedding's transposition."""
    shapes = {"table": (WORDS, WIDTH), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    shapes |= {"gain": (WIDTH,), "wide_gain": (HIDDEN,)}
    steps = [
        ("Gather", "table", "token"),
        ("RMSNormalization", "0", "gain"),
        ("MatMul", "1", "up"),
        ("RMSNormalization", "2", "wide_gain"),
        ("MatMul", "3", "down"),
        ("Transpose", "table"),
        ("MatMul", "4", "5"),
    ]
    rng, value = np.random.default_rng(0), helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node(kind, inputs, [str(n)]) for n, (kind, *inputs) in enumerate(steps)],
        "step",
        [value("token", TensorProto.INT64, [1])],
        [value("6", TensorProto.FLOAT, [1, WORDS])],
        [numpy_helper.from_array(rng.standard_normal(s, "f"), n) for n, s in shapes.items()],
    )
    path = tmp_path_factory.mktemp("weights") / "step.onnx"
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11), path)
    return path


@pytest.mark.parametrize(("weights", "size", "share"), [("int8", 1, 0.95), ("int4", 0.625, 0.8)])
def test_a_step_takes_little_longer_than_the_bus(source, weights, size, share):
    """A weight takes `size` bytes. With 4 bits, this array has too few banks to keep up."""
    model = npu_compile.compile(
        source, weights=weights, matrix="1x8x1", lanes=2, settings=SETTINGS, simulator="model"
    )
    run = model.run(np.int64([WORDS - 1]))
    needed = size * WIDTH * (2 * HIDDEN + WORDS)
    assert needed < run.dma_bytes < 1.1 * needed
    assert run.cycles < run.dma_bytes / BUS_BYTES / share
    (firmware,) = model.folder.glob("sw/*.elf")
    assert stored_bytes(firmware) < needed + size * WIDTH * WORDS / 2


def stored_bytes(firmware):
    from elftools.elf.elffile import ELFFile

    with firmware.open("rb") as file:
        return ELFFile(file).get_section_by_name(".rodata").data_size
