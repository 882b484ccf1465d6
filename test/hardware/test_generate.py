"""The hw folder: clean RTL, its manifest, and the sizes that the generator chooses."""

import json
import re
import subprocess
from dataclasses import replace

import pytest

from helpers.kernels import kernel
from helpers.npu_designs import DESIGNS, MAC, design, generate_into
from npu_compile.hardware.generate import generate_from
from npu_compile.pe.merge.merger import merge
from npu_compile.support.errors import CompileError
from npu_compile.support.resources import LIB
from npu_compile.target.architecture import Architecture
from npu_compile.target.description import Npu

SHORT = {"combine": "xor16", "reduce": "horner"}


def tool(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def contents(hw):
    return {path.relative_to(hw): path.read_bytes() for path in hw.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", DESIGNS)
def test_verilator_has_no_warning(name):
    tool("verilator", "--lint-only", "-Wall", "-F", "files.f", cwd=design(name).hw)


@pytest.mark.parametrize("name", ["backwards", "no-readers"])
def test_yosys_finds_no_loop_or_undriven_wire(name):
    script = f"read_slang -F files.f --top {design(name).npu.top_module}; proc; check -assert"
    tool("yosys", "-q", "-p", script, cwd=design(name).hw)


def test_manifest_and_description():
    hw, npu = design("broadcast").hw, design("broadcast").npu
    listed = (hw / "files.f").read_text().split()
    assert sorted(listed) == sorted(f"rtl/{path.name}" for path in (hw / "rtl").iterdir())
    library = {f"rtl/{path.name}" for path in (LIB / "rtl").rglob("*.sv")}
    assert library - set(listed) == {"rtl/npu_table_ram.sv"}  # Only an FPGA's tables need it.
    assert {f"rtl/{engine.pe_module}.sv" for engine in npu.engines} <= set(listed)
    assert Npu.model_validate_json((hw / "npu.json").read_text()) == npu
    assert not list((design("dma").hw / "rtl").glob("*engine*"))


def test_every_module_takes_the_prefix():
    for path in (design("backwards").hw / "rtl").iterdir():
        text = path.read_text()
        assert path.stem.startswith("other_")
        assert re.findall(r"^(?:module|package) (\w+)", text, re.MULTILINE) == [path.stem]
        assert "npu_" not in text


def test_output_depends_only_on_the_input(tmp_path):
    again = generate_into(tmp_path / "a folder", *DESIGNS["broadcast"])
    assert contents(again.hw) == contents(design("broadcast").hw)
    assert len({design(name).npu.id for name in DESIGNS}) == len(DESIGNS)


@pytest.mark.parametrize(
    ("engines", "settings", "shape"),
    [
        (MAC, "", (8, 8, 8)),
        (MAC, "matrix.dataflow=output-stationary", (8, 8, 1)),
        (MAC, "matrix.dataflow=weight-stationary", (1, 8, 8)),
        ({"combine": "add32", "reduce": "min32"}, "", (4, 4, 2)),
        (SHORT, "", (4, 8, 1)),
    ],
)
def test_default_shape(tmp_path, engines, settings, shape):
    assert generate_into(tmp_path, engines, settings).npu.matrix.shape == shape


@pytest.mark.parametrize(
    ("lanes", "piece"), [(1, (1, 1)), (5, (1, 3)), (8, (1, 6)), (12, (2, 6)), (18, (1, 6))]
)
def test_hand_over_tiles_the_block(tmp_path, lanes, piece):
    settings = f"matrix.shape=4x6x1 vector.lanes={lanes}"
    npu = generate_into(tmp_path, {"vector": "add32", **MAC}, settings).npu
    assert npu.matrix.handover == piece
    assert {(s.rows, s.columns) for s in npu.vector.readers} == {(piece[0], lanes // piece[0])}


def test_only_an_associative_reduce_is_reordered():
    assert design("broadcast").npu.matrix.reorders
    assert not design("in-order").npu.matrix.reorders


@pytest.mark.parametrize(
    ("settings", "taps"),
    [("", (32, 64)), ("scratchpad.taps=16", (16, 32)), ("scratchpad.taps=128", (64, 64))],
)
def test_taps_follow_the_key_up_to_the_banks(tmp_path, settings, taps):
    generate_into(tmp_path, MAC, f"scratchpad.banks=64 {settings}")
    scratchpad = json.loads((tmp_path / "npu.json").read_text())["scratchpad"]
    assert (scratchpad["taps"], scratchpad["a_taps"]) == taps


@pytest.mark.parametrize(
    ("settings", "banks"),
    [("vector.lanes=1", 16), ("vector.lanes=1 dma.shuffles=on", 32), ("vector.lanes=4", 32)],
)
def test_a_dma_that_only_feeds_a_narrow_engine_gets_fewer_banks(tmp_path, settings, banks):
    assert generate_into(tmp_path, {"vector": "add32"}, settings).npu.scratchpad.banks == banks


def test_streamer_holds_a_whole_element_of_which_the_pe_uses_a_part(tmp_path):
    whole = merge([("cut", kernel("i32", "%y = trunci %a : i32 to i8", "i8"))])
    made = generate_from({"vector": replace(whole, streams=(8,))}, Architecture(), tmp_path)
    assert [reader.bytes for reader in made.description.vector.readers] == [4]
    tool("verilator", "--lint-only", "-Wall", "-F", "files.f", cwd=tmp_path)


@pytest.mark.parametrize(
    ("engines", "settings", "message"),
    [
        (MAC, "matrix.shape=65x1x1", "matrix.shape 65x1x1 is too large"),
        (MAC, "matrix.shape=64x64x8", "matrix.shape 64x64x8 is too large"),
        ({}, "scratchpad.banks=8", "scratchpad.banks is 8, but a port of 64 bytes needs 16"),
        (SHORT, "matrix.shape=1x1x16 matrix.stages=40", "would take 321 cycles to update"),
        ({"combine": "multiply"}, "", "a matrix engine needs a PE named 'reduce'"),
    ],
)
def test_refusal(tmp_path, engines, settings, message):
    with pytest.raises(CompileError, match=message):
        generate_into(tmp_path / "hw", engines, settings)
    assert not (tmp_path / "hw").exists()
