"""An NPU's DMA ports are only as wide as its lanes need, and keys shrink its loops."""

import numpy as np
import pytest

import npu_compile
from helpers.flow import EXAMPLES
from helpers.npu_designs import generate_into
from npu_compile.target.existing import read_description

ALU = EXAMPLES / "alu.mlir"

# No two of its six loops can merge, and the last has more steps than a counter of 10 bits.
DEEP = """
func.func @deep(%a: tensor<2x2x2xi64>, %b: tensor<3x3x1100xi64>) -> tensor<2x3x2x3x2x1100xi64> {
  %out = tensor.empty() : tensor<2x3x2x3x2x1100xi64>
  %y = linalg.generic {
    indexing_maps = [affine_map<(a, b, c, d, e, f) -> (a, c, e)>,
                     affine_map<(a, b, c, d, e, f) -> (b, d, f)>,
                     affine_map<(a, b, c, d, e, f) -> (a, b, c, d, e, f)>],
    iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]}
    ins(%a, %b : tensor<2x2x2xi64>, tensor<3x3x1100xi64>) outs(%out : tensor<2x3x2x3x2x1100xi64>) {
  ^bb0(%x: i64, %z: i64, %unused: i64):
    %sum = arith.addi %x, %z : i64
    linalg.yield %sum : i64
  } -> tensor<2x3x2x3x2x1100xi64>
  return %y : tensor<2x3x2x3x2x1100xi64>
}
"""


def made(folder, source=ALU, **options):
    npu_compile.compile(source, folder, lanes=1, fuse=False, **options)
    return read_description(folder / "hw" / "npu.json")


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ("vector.lanes=1", (32, 16)),
        ("vector.lanes=4", (64, 16)),
        ("vector.lanes=1 dma.gathers=on scratchpad.kib=24", (64, 16)),
        ("vector.lanes=4 dma.port_bits=128 loops.bound_bits=12", (16, 12)),
        ("vector.lanes=1 dma.port_bits=1024 memory.bus_bits=64 scratchpad.kib=1", (8, 16)),
    ],
)
def test_ports_follow_the_lanes(tmp_path, settings, sizes):
    npu = generate_into(tmp_path, {"vector": "add32"}, settings).npu
    assert (npu.transfer_bytes, npu.loops.bound_bits) == sizes


def test_handwritten_firmware_has_every_level(tmp_path):
    assert made(tmp_path).loops.levels == 7


def test_a_shallow_npu_runs_a_deeper_and_longer_nest(tmp_path):
    settings = {"scratchpad.kib": 1, "loops.levels": 4, "loops.bound_bits": 10}
    assert made(tmp_path / "npu", settings=settings).loops.levels == 4
    (source := tmp_path / "deep.mlir").write_text(DEEP)
    model = npu_compile.compile(source, npu=tmp_path / "npu", strict=True, simulator="model")
    a, b = 10_000 * np.arange(8).reshape(2, 2, 2), np.arange(9900).reshape(3, 3, 1100)
    np.testing.assert_array_equal(model(a, b), a.reshape(2, 1, 2, 1, 2, 1) + b[:, None, :, None])
