"""Area with Yosys: on a toy whose cells can be counted by hand, and on a small NPU."""

import gzip

import pytest

from helpers.npu_designs import MAC, generate_into
from npu_compile.cli.area_table import area_table
from npu_compile.hardware.area.estimate import estimate
from npu_compile.hardware.area.measure import measure
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import rtlil, yosys
from npu_compile.toolchain.technologies import Fpga, Gates, Liberty

TOY = """
module leaf #(parameter int Width = 2) (
  input logic clk, rst_n, input logic [Width-1:0] a, b, output logic [Width-1:0] y
);
  always_ff @(posedge clk or negedge rst_n) if (!rst_n) y <= '0; else y <= ~(a & b);
endmodule

module store (input logic clk, we, input logic [8:0] at, input logic [7:0] a, b,
              output logic [15:0] y);
  logic [15:0] words[512];
  always_ff @(posedge clk) if (we) words[at] <= a * b; else y <= words[at];
endmodule

module toy (input logic clk, rst_n, we, input logic [8:0] a, b, output logic [23:0] y);
  leaf u_one (.clk, .rst_n, .a(a[1:0]), .b(b[1:0]), .y(y[1:0]));
  leaf u_two (.clk, .rst_n, .a(a[3:2]), .b(b[3:2]), .y(y[3:2]));
  leaf #(3) u_wide (.clk, .rst_n, .a(a[6:4]), .b(b[6:4]), .y(y[6:4]));
  store u_store (.clk, .we, .at(a), .a(a[7:0]), .b(b[7:0]), .y(y[22:7]));
  always_ff @(posedge clk) if (we) y[23] <= a[8];
endmodule
"""


def gate(name, area, function, inputs):
    """Every path through it takes 0.25 ns, and more under a load."""
    tables = "".join(
        f'{table}(delay) {{ values("0.25, 0.5, 0.75", "0.25, 0.5, 0.75"); }}\n'
        for table in ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
    )
    sense = "negative_unate" if "!" in function else "positive_unate"
    arcs = (
        f'timing() {{ related_pin: "{p}"; timing_sense: {sense};\n{tables} }}\n' for p in inputs
    )
    return (
        f"cell({name}) {{ area: {area};\n{pins(inputs)}"
        f'pin(Y) {{ direction: output; function: "{function}";\n{"".join(arcs)} }} }}\n'
    )


def pins(names):
    return "".join(f"pin({name}) {{ direction: input; capacitance: 0.001; }}\n" for name in names)


FLIP_FLOP = f"""cell(DFFR) {{ area: 5;
ff(IQ, IQN) {{ next_state: "D"; clocked_on: "C"; clear: "!R"; }}
{pins("CDR")} pin(Q) {{ direction: output; function: "IQ"; }} }}
"""
LIBRARY = f"""library(toy) {{
time_unit: "1ns"; capacitive_load_unit(1, pf);
lu_table_template(delay) {{
variable_1: input_net_transition; variable_2: total_output_net_capacitance;
index_1("0.01, 1"); index_2("0, 0.1, 0.2"); }}
{gate("INV", 0.5, "!A", "A")}{gate("BUF", 1, "A", "A")}
{gate("NAND", 0.75, "!(A&B)", "AB")}{gate("NOR", 0.75, "!(A|B)", "AB")}{FLIP_FLOP}}}
"""


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    (folder / "toy.sv").write_text(TOY)
    (folder / "files.f").write_text("toy.sv\n")
    parts = rtlil.parts(yosys.elaborate(folder, "toy"), {"leaf", "store"})
    return {part.path: part.text for part in parts}


def mapped(part, technology):
    return yosys.map_part(part, technology, "testing")


def test_parts_are_equal_if_their_parameters_are(toy):
    assert toy["u_one"] == toy["u_two"] != toy["u_wide"]


def test_every_kind_of_flip_flop_is_counted_and_no_part_twice(toy):
    wide, top = mapped(toy["u_wide"], Gates()), mapped(toy[""], Gates())
    assert (wide.logic, wide.flip_flops, wide.depth) == (3 * (4 + 20), 3, 1)
    assert top.flip_flops == 1
    assert 16 + 12 <= top.logic <= 16 + 16  # the enable is three gates and an inverter or two


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig"))],
    ids=["plain", "gzip-bom-crlf"],
)
def test_liberty_gives_the_areas_and_delays_of_its_cells(toy, tmp_path, encode):
    path = tmp_path / "my cells; v1.lib"
    path.write_bytes(encode(LIBRARY))
    figures = mapped(toy["u_wide"], Liberty(path))
    assert (figures.logic, figures.flip_flops, figures.depth) == (3 * (0.75 + 5), 3, 0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read the Liberty file: No such file"),
        ("module cells;", "not a Liberty file"),
        (LIBRARY[:500], "cannot map to this library"),
        (LIBRARY.replace(FLIP_FLOP, ""), "cannot map to this library"),
    ],
    ids=["missing", "verilog", "cut-short", "no-flip-flop"],
)
def test_a_bad_liberty_file_is_named(toy, tmp_path, text, message):
    path = tmp_path / "cells.lib"
    if text:
        path.write_text(text)
    with pytest.raises(CompileError, match=f"cells.lib: error: .*{message}"):
        mapped(toy["u_wide"], Liberty(path))


def test_an_fpga_has_dsps_and_block_rams(toy):
    store, wide = (mapped(toy[path], Fpga("ecp5")) for path in ("u_store", "u_wide"))
    assert store.resources == {"DSPs": 1, "block RAMs": 1}
    assert (wide.flip_flops, wide.depth) == (3, 1)
    assert wide.logic >= 3


def test_an_unknown_family_is_refused():
    with pytest.raises(CompileError, match="the families are xc7, xcup, ecp5, ice40"):
        Fpga("stratix")


def test_a_small_npu_is_near_its_estimate(tmp_path):
    """This is the smallest of the three designs that the estimate was fitted to."""
    small = generate_into(tmp_path, MAC, "matrix.shape=2x2x2 memory.bus_bits=64 scratchpad.kib=8")
    area, guess = measure(small.hw), estimate(small.npu)
    assert guess.estimated
    assert not area.estimated
    assert guess.logic == pytest.approx(area.logic, rel=0.04)
    assert [block.name for block in area.blocks if block.kind == "engine"] == ["matrix array"]
    assert area.memory_bits == 8 * 8 * 1024
    assert f"{area.logic:,.0f}" in area_table(area)
