"""Timing and energy, on toys. scripts/check-energy and scripts/bench try whole NPUs."""

import gzip
import json
import logging
import re
import shutil
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import npu_compile
from benchmarks import workloads
from gate_level.cells import read_cells
from gate_level.circuit import Circuit
from helpers.pages import Page
from npu_compile.cli import compile as compile_command
from npu_compile.cli import run as run_command
from npu_compile.hardware.silicon import clock, measure, stored
from npu_compile.hardware.silicon.chip import Chip
from npu_compile.hardware.silicon.energy import Activity
from npu_compile.hardware.silicon.prices import energy_model
from npu_compile.hardware.silicon.signals import Signals, from_the_driver
from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import flat, technologies
from npu_compile.toolchain.liberty import Library, truth_table
from npu_compile.toolchain.technologies import OPEN_LIBRARY, Liberty

needs_tools = pytest.mark.skipif(
    not (shutil.which("sta") and OPEN_LIBRARY.exists()), reason="needs OpenSTA and its library"
)

BOXES = """
module toy_sram (input logic clk_i, req_i, output logic [7:0] rdata_o);
endmodule
module toy_gate (input logic clk_i, enable_i, output logic clk_o);
endmodule
"""
# A lane of `words_q` is constant, which Yosys would remove from a memory.
TOY = """
module product (input logic clk_i, input logic [15:0] pair_i, output logic [15:0] total_o);
  struct packed { logic [7:0] left, right; } pair_q;
  always_ff @(posedge clk_i) begin
    pair_q  <= pair_i;
    total_o <= pair_q.left * pair_q.right;
  end
endmodule

module toy (input logic clk_i, rst_ni, on_i, input logic [7:0] a_i, output logic [15:0] y_o,
            output logic [8:0] z_o);
  logic clock;
  logic [7:0] loaded;
  logic [8:0] words_q[2];
  toy_gate u_gate (.clk_i, .enable_i(on_i), .clk_o(clock));
  toy_sram u_sram (.clk_i, .req_i(a_i[0]), .rdata_o(loaded));
  product u_matrix (.clk_i(clock), .pair_i({a_i, loaded}), .total_o(y_o));
  always_ff @(posedge clk_i) words_q[a_i[7]] <= {~a_i, 1'b0};
  assign z_o = words_q[a_i[6]];
endmodule
"""


def design(folder, text, top):
    folder.mkdir(exist_ok=True)
    (folder / "toy.sv").write_text(BOXES + text)
    (folder / "files.f").write_text("toy.sv\n")
    boxes = {flat.MEMORY: "toy_sram", flat.GATE: "toy_gate"}
    return flat.Design(folder, (folder / "toy.sv",), top, boxes)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return design(tmp_path_factory.mktemp("toy") / "a [b] $c", TOY, "toy")


@pytest.fixture(scope="module")
def chip(toy):
    return Chip(toy, Liberty.open_library())


@pytest.mark.parametrize(
    ("function", "truth"),
    [("A B", 0x88), ("(!(A&B))", 0x77), ("A'*B + C", 0xF4), ("A ^ B C", 0x60), ("!A | 0", 0x55)],
)
def test_a_function_becomes_a_truth_table(function, truth):
    assert truth_table(function, "ABC") == truth


def test_a_library_is_read_in_its_own_units():
    def gate(name, function, inputs):
        pins = "".join(f"pin({pin}) {{ direction : input; capacitance : 2; }}" for pin in inputs)
        table = 'cell_rise(t) { values ("10, 30", \\\n "20, 40"); } /* } */'
        return f"""cell({name}) {{ area : 1; leakage_power() {{ value : 5; }} {pins}
            pin(Y) {{ direction : output; function : "{function}"; timing() {{ {table} }} }} }}"""

    library = Library(f"""library("a b") {{
        time_unit : "1ps"; capacitive_load_unit(1, ff); leakage_power_unit : 1pW
        lu_table_template(t) {{ index_1("0, 8"); index_2("0, 100");
            variable_1 : total_output_net_capacitance; variable_2 : input_net_transition; }}
        {gate("I", "A'", "A")} {gate("B", "A", "A")} {gate("N", "!(A B)", "AB")} }}""")
    assert [each.name for each in (library.inverter, library.buffer, library.nand)] == list("IBN")
    assert (library.unit_load, library.nand.leakage) == pytest.approx((0.002, 0.005))
    (delay,) = library.inverter.outputs["Y"].delays
    assert delay([0.05, 0.2], [0.004, 0]) == pytest.approx([0.025, 0.05])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("odd(5)", ("odd[5]", 1, 1)),
        ("rising(2)", ("rising[2]", 3, 1)),
        ("rows[3](9)", ("rows[3][9]", 2 * 16 + 9, 6)),
        ("rows(0)", ("rows[3][0]", 2 * 16, 6)),
        ("grid[1](3)", ("grid[1][1][1]", 4 * 8 + 1, 6)),
        ("wide(70)", ("wide.high[0][6]", 70, 12)),
    ],
)
def test_a_name_leads_to_the_bit_that_verilator_stores(tmp_path, name, expected):
    text = """module top;
      logic [9:4] odd; logic [2:5] rising; logic [9:0] rows[1:3]; logic [1:0] grid[2][3];
      struct packed { logic [1:0][7:0] high; logic [63:0] low; } wide;
    endmodule"""
    bit = Signals(design(tmp_path, text, "top")).bit(name)
    assert (str(bit), bit.offset, bit.bytes) == expected


def test_a_net_is_named_where_it_is_driven():
    names = ["u_a.u_b.u_c.x_o(1)", "u_a.u_b.x_i(1)", "u_a.x(1)", "u_a.u_d.sum_o(1)"]
    assert from_the_driver(names)[0] == "u_a.u_d.sum_o(1)"


@needs_tools
def test_the_longest_path_has_the_rtls_names(chip):
    found, blocks = clock.time(chip)
    start, *_, end = found.path
    assert re.fullmatch(r"u_matrix\.pair_q\.(left|right)\[\d]", start.signal)
    assert re.fullmatch(r"u_matrix\.total_o\[1\d]", end.signal)
    assert {step.block for step in found.path} == {"matrix array"}
    assert 1.5 < end.ns < end.ns + found.setup_ns == pytest.approx(found.period_ns, abs=0.002)
    array = next(block for block in blocks if block.name == "matrix array")
    assert (array.flip_flops, array.depth) == (32, found.period_ns)
    verilog = gzip.decompress((chip.netlists / flat.VERILOG).read_bytes()).decode()
    areas = dict(re.findall(r"cell \((\w+)\) {[^{]*?area : (\d+)", OPEN_LIBRARY.read_text()))
    cells = re.findall(r"^  (\w+) \w+ \($", verilog, re.M)
    assert sum(block.logic for block in blocks) == sum(int(areas[cell]) for cell in cells)


@needs_tools
def test_a_library_in_other_units_gives_the_same_path_scaled(chip, toy, tmp_path):
    text = OPEN_LIBRARY.read_text().replace('time_unit : "1ns"', 'time_unit : "100ps"')
    (tmp_path / "quick cells.lib").write_text(text.replace("BUFX2", "OTHER"))
    quick, usual = (
        clock.time(c)[0] for c in (Chip(toy, Liberty(tmp_path / "quick cells.lib")), chip)
    )
    assert quick.input_delay_ns == pytest.approx(usual.input_delay_ns / 10, rel=0.02)
    assert quick.period_ns == pytest.approx(usual.period_ns / 10, rel=0.15)


def toy_states(cycles):
    """The toy's variables in each cycle. Its gate closes only while the product is at rest."""
    random, words, pair, total = np.random.default_rng(1), [0, 0], 0, 0
    for now in range(cycles):
        a, loaded = random.integers(256, size=2).tolist() if 0 < now < cycles // 2 else (0, 0)
        state = {"clk_i": 0, "clock": 0, "rst_ni": 1, "on_i": int(now < cycles // 2 + 2)}
        state |= {"a_i": a, "loaded": loaded, "words_q": words[0] | words[1] << 16}
        yield state | {"u_matrix.pair_q": pair, "u_matrix.total_o": total, "u_matrix.clk_i": 0}
        words[a >> 7] = (255 - a) << 1
        pair, total = a << 8 | loaded, (pair >> 8) * (pair & 255)


def activity_of(model, states):
    sizes = dict(zip(model.variables, model.sizes))
    data = b"".join(
        s[name].to_bytes(size, "little") for s in states for name, size in sizes.items()
    )
    rows = np.frombuffer(data, np.uint8).reshape(len(states), -1)
    return Activity(len(states) - 1, np.stack([rows[:-1], rows[1:]], axis=1))


@needs_tools
def test_the_energy_is_that_of_a_simulation_of_the_gates(chip):
    model, states = energy_model(chip, 1, 64), list(toy_states(101))
    *blocks, sram, main = model.estimate(activity_of(model, states), 100, 5, main_bytes=10)
    verilog = gzip.decompress((chip.netlists / flat.VERILOG).read_bytes()).decode()
    circuit = Circuit(verilog, read_cells(OPEN_LIBRARY.read_text()))
    for before, state in pairwise(states):
        ports = {"a_i": state["a_i"], "memory0_rdata_o": state["loaded"]}
        inputs = {f"{port}[{n}]": value >> n & 1 for port, value in ports.items() for n in range(8)}
        circuit.cycle(inputs, {"clk_i", *["gate0_clk_o"] * before["on_i"]}, 0.9)
    for part, error in (("switching", 1e-6), ("clock", 0.01), ("internal", 0.1)):
        estimate = 1e6 * sum(getattr(block, part) for block in blocks)
        assert estimate == pytest.approx(circuit.settled[part], rel=error), part
    requests = sum(state["a_i"] & 1 for state in states[:-1])
    assert 1e6 * sram.accesses == pytest.approx(requests * 16 * 8 * 0.00932 * 1.8**2, rel=0.01)
    assert 1e6 * main.microjoules == pytest.approx(1600)


@needs_tools
def test_samples_that_the_netlist_contradicts_give_no_energy(chip):
    model, states = energy_model(chip, 1, 64), list(toy_states(41))
    with pytest.raises(CompileError, match="does not behave as the RTL did"):
        model.estimate(activity_of(model, states[::2]), 20, 5, 0)


# Two lanes each add, multiply and add again, with a register after each of the first two steps.
LANES = """
module lane (input logic clk_i, enable_i, input logic [7:0] stream_i, register_i, unused_i,
             output logic [7:0] result_o);
  logic [7:0] sum_q, product_q;
  always_ff @(posedge clk_i) if (enable_i) sum_q <= stream_i + 8'd77;
  always_ff @(posedge clk_i) if (enable_i) product_q <= sum_q * register_i;
  assign result_o = product_q + 8'd3;
endmodule

module toy (input logic clk_i, rst_ni, on_i, input logic [7:0] a_i, b_i,
            output logic [7:0] y_o, z_o);
  logic [7:0] factor_q, second_q, loaded;
  toy_sram u_sram (.clk_i, .req_i(on_i), .rdata_o(loaded));
  always_ff @(posedge clk_i) {factor_q, second_q} <= {loaded, b_i};
  lane u_vector_0 (clk_i, on_i, a_i, factor_q, a_i, y_o);
  lane u_vector_1 (clk_i, on_i, second_q, factor_q, a_i, z_o);
endmodule
"""


@needs_tools
def test_a_module_that_is_mapped_once_gives_the_same_circuit(tmp_path):
    whole = design(tmp_path, LANES, "toy")
    copied = replace(whole, repeated=(flat.Repeated("lane", ("stream_*",)),))
    chips = [Chip(each, Liberty.open_library()) for each in (whole, copied)]
    (usual, before), (found, after) = map(clock.time, chips)
    assert (usual.mapped_once, found.mapped_once) == ([], ["lane"])
    assert found.period_ns == pytest.approx(usual.period_ns, rel=0.2)
    assert re.fullmatch(r"u_vector_\d\.product_q\[\d]", found.path[-1].signal)
    assert [(b.name, b.flip_flops) for b in after] == [(b.name, b.flip_flops) for b in before]
    assert sum(b.logic for b in after) == pytest.approx(sum(b.logic for b in before), rel=0.15)

    # The estimate fails unless the netlist's next state is the one that is computed here.
    model, random, states = energy_model(chips[1], 1, 64), np.random.default_rng(2), []
    held = {f"u_vector_{n}.{name}_q": 0 for n in (0, 1) for name in ("sum", "product")}
    held |= {"factor_q": 0, "second_q": 0, "clk_i": 0, "rst_ni": 1}
    for a, b, loaded, on in random.integers([256, 256, 256, 2], size=(60, 4)).tolist():
        states.append(now := held | {"a_i": a, "b_i": b, "loaded": loaded, "on_i": on})
        held = held | {"factor_q": loaded, "second_q": b}
        for lane, stream in {"u_vector_0": a, "u_vector_1": now["second_q"]}.items() if on else ():
            held[f"{lane}.sum_q"] = (stream + 77) % 256
            held[f"{lane}.product_q"] = now[f"{lane}.sum_q"] * now["factor_q"] % 256
    assert model.estimate(activity_of(model, states), 59, 5, 0)[0].switching > 0


# It stands in for an NPU's netlist, and sees only the NPU's ports.
STAND_IN = """
module npu_top (input logic clk_i, rst_ni, m_axi_bvalid_i, input logic [31:0] ctrl_wdata_i,
                output logic ctrl_err_o);
  toy_sram u_sram (.clk_i, .req_i(m_axi_bvalid_i), .rdata_o());
  assign ctrl_err_o = ^ctrl_wdata_i;
endmodule
"""
TINY = ["--lanes", "1", "--set", "memory.bus_bits=32", "--set", "scratchpad.kib=1"]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "add.mlir").write_text("".join(workloads.add(16, "i8")))
    return str(tmp_path / "add.mlir")


@needs_tools
def test_a_timed_folder_gives_time_and_energy(source, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(measure, "design_of", lambda _: design(tmp_path / "t", STAND_IN, "npu_top"))
    folder = tmp_path / "out"
    assert compile_command.main([source, "-o", str(folder), *TINY, "--timing", "--run"]) == 0
    model, said = npu_compile.load(folder), capsys.readouterr().out
    period, area = model.report["timing"]["period_ns"], model.report["area"]
    assert f"period {period:.2f} ns" in said
    assert re.search(r"\ntime +[\d.]+ us, [\d,]+ inferences a second \(estimated", said)
    assert re.search(r"\nenergy +[\d.]+ uJ \(estimated in osu018", said)
    assert area["total"] - area["logic"] == 8 * 1024 * 12
    assert {"timing", "area", "energy"} <= set(Page(folder).sections)

    run = model.run(period=2)
    assert run.estimates["inferences_per_second"] == pytest.approx(1e9 / 2 / run.cycles)
    *_, sram, main = run.estimates["energy"]
    # The results leave in one burst, whose response is the stand-in's one access.
    assert 1e6 * sram["accesses"] == pytest.approx(stored.load(folder).energy.sram_access)
    assert 1e6 * main["microjoules"] == pytest.approx(160 * run.dma_bytes)

    (folder / stored.FILE).write_bytes((folder / stored.FILE).read_bytes()[:-200])
    with pytest.raises(CompileError, match=r"silicon\.npz: error: this file is damaged"):
        model.run()


def test_a_stated_period_gives_the_time_of_any_target(source, capsys):
    model = npu_compile.compile(source, target="cpu")
    assert model.run().estimates is None
    assert run_command.main([str(model.folder), "--period", "2.5", "--json"]) == 0
    run = json.loads(capsys.readouterr().out)
    assert run["estimates"]["microseconds"] == pytest.approx(run["cycles"] / 400)
    assert (run["estimates"]["period_from"], run["estimates"]["microjoules"]) == ("user", None)
    for period in (0, float("nan")):
        with pytest.raises(CompileError, match="the period cannot be"):
            model.run(period=period)


def test_what_cannot_be_timed_is_refused_at_once(source, tmp_path, monkeypatch):
    def refused(message, **options):
        with pytest.raises(CompileError, match=message):
            npu_compile.compile(source, timing=True, **options)

    refused("xc7 cannot be timed", fpga="xc7")
    refused("timing needs an NPU", target="cpu")
    (tmp_path / "empty.lib").write_text("library(empty) { }")
    refused("empty.lib: error: .* it has no inverter", liberty=tmp_path / "empty.lib")
    monkeypatch.setattr(technologies, "OPEN_LIBRARY", tmp_path / "absent.lib")
    refused("apt install qflow-tech-osu018")


@needs_tools
def test_a_missing_timer_is_named(source, monkeypatch):
    monkeypatch.setenv("NPU_STA", "no-such-program")
    with pytest.raises(CompileError, match=r"sta was not found .*\nnote: install OpenSTA"):
        npu_compile.compile(source, timing=True)


def test_a_long_step_says_that_it_goes_on(monkeypatch, caplog):
    monkeypatch.setattr(progress, "REPEAT_SECONDS", 0.001)
    with caplog.at_level(logging.INFO), progress.repeating(lambda: "mapping"):
        while len(caplog.messages) < 2:
            time.sleep(0.001)
    assert re.fullmatch(r"mapping \(\d+:\d\d so far\)", caplog.messages[1])
