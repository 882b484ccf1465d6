"""Measures one int8 multiply-accumulate between registers as --timing would, and prints JSON."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from npu_compile.hardware.silicon.chip import Chip
from npu_compile.hardware.silicon.clock import time
from npu_compile.hardware.silicon.energy import Activity
from npu_compile.hardware.silicon.prices import energy_model
from npu_compile.toolchain.flat import Design
from npu_compile.toolchain.technologies import Liberty

RTL = """
module baseline (
  input  logic               clk_i, rst_ni,
  input  logic signed [7:0]  a_i, b_i,
  output logic signed [31:0] total_o
);
  logic signed [7:0] a_q, b_q;

  always_ff @(posedge clk_i) begin
    a_q <= a_i;
    b_q <= b_i;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) total_o <= '0;
    else total_o <= total_o + a_q * b_q;
  end
endmodule
"""
CYCLES = 2048


def measure() -> dict[str, float]:
    """The energy is that of one cycle, on random operands."""
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "baseline.sv")
        source.write_text(RTL)
        Path(scratch, "files.f").write_text(f"{source.name}\n")
        chip = Chip(Design(Path(scratch), (source,), "baseline"), Liberty.open_library())
    clock, blocks = time(chip)
    model = energy_model(chip, banks=1, bits=0)
    a, b = np.random.default_rng(0).integers(-128, 128, (2, CYCLES + 2))
    values = {"a_i": a[1:], "b_i": b[1:], "a_q": a[:-1], "b_q": b[:-1]}
    values |= {"total_o": (np.cumsum(a * b) - a * b)[:-1], "clk_i": 0 * a[1:]}
    values["rst_ni"] = 1 + values["clk_i"]
    columns = (values[name].astype(f"<i{size}") for name, size in zip(model.variables, model.sizes))
    states = np.hstack([column[:, None].view(np.uint8) for column in columns])
    activity = Activity(CYCLES, np.stack([states[:-1], states[1:]], axis=1))
    energy = model.estimate(activity, CYCLES, clock.period_ns, 0)
    return {
        "period_ns": clock.period_ns,
        "um2": sum(block.logic for block in blocks),
        "picojoules": 1e6 * sum(block.microjoules for block in energy) / CYCLES,
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
