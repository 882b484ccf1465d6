"""What a release wrote still opens, and its chips are still targets.

`format-1/` holds output folders, schedules and architecture files as commit faedde3 had them. They
stand for what users have stored, so nothing may ever regenerate or edit them.
"""

import json
import re
import shutil
import tarfile
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers.flow import EXAMPLES, Compiled, Compiler
from helpers.linalg_text import Function
from npu_compile import simulation
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.existing import load_npu
from npu_compile.target.generations import GENERATIONS, NEWEST
from npu_compile.target.identity import npu_id
from npu_compile.target.register_files import c_header, sv_package

STORED = Path(__file__).with_name("format-1")
# The release's own firmware takes these.
CYCLES = {"alu": 112, "shapes": 12451, "attention": 11309}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for name in CYCLES:
        with tarfile.open(STORED / f"{name}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def compiler(tmp_path):
    return Compiler(tmp_path)


@pytest.mark.parametrize("name", CYCLES)
def test_an_old_folder_runs(released, name):
    run = simulation.run(released / name)
    assert (run.match, run.undefined, run.cycles) == (True, 0, CYCLES[name])


@pytest.mark.parametrize("name", CYCLES)
def test_an_old_folder_runs_on_the_model(released, name):
    run = simulation.run(released / name, simulator="model")
    assert (run.match, run.undefined) == (True, 0)
    assert run.cycles == pytest.approx(CYCLES[name], rel=0.02)


@pytest.mark.parametrize("name", CYCLES)
def test_an_old_schedule_is_followed_and_is_no_slower(released, compiler, name):
    old = released / name
    source = {"shapes": EXAMPLES / "models" / "shapes.tflite"}.get(name, old / "run/source.mlirbc")
    compiled = compiler(source, old, old / "schedule.toml", strict=False, fuse=name != "alu")
    assert compiled.schedule == Compiled(old, None).schedule
    assert compiled.check(stress=False).cycles <= CYCLES[name]


@pytest.mark.parametrize("name", ["row_loop_scan", "argmax_1d", "embedding"])
def test_an_old_schedule_holds_where_a_rewrite_would_change_its_operations(compiler, name):
    source, stored = (STORED / "schedules" / f"{name}.{suffix}" for suffix in ("mlir", "toml"))
    architecture = load_architecture(None, ["memory.bus_bits=128"])
    compiled = compiler(source, None, stored, strict=False, architecture=architecture)
    assert compiled.schedule == tomllib.loads(stored.read_text())["op"]


def test_a_new_program_on_the_old_alu(released, compiler):
    f = Function()
    a, b = (f.argument((7, 150), "i64") for _ in "ab")
    text = f.returning(f.map([a, b], "%p = arith.muli %a, %b : T; %y0 = arith.subi %p, %a : T"))
    run = compiler(text, released / "alu").check()
    a, b = run.inputs
    np.testing.assert_array_equal(run.outputs[0], a * b - a)


@pytest.mark.parametrize(
    ("name", "element", "sums", "zero"),
    [("shapes", "i8", "i32", 0), ("attention", "f32", "f32", 0.0)],
)
def test_a_new_product_on_an_old_array(released, compiler, name, element, sums, zero):
    f = Function()
    operands = [f.argument((13, 21), element), f.argument((21, 10), element)]
    compiled = compiler(
        f.returning(f.named("matmul", operands, f.filled((13, 10), sums, zero))), released / name
    )
    assert "matrix" in compiled.units
    run = compiled.check()
    a, b = (x.astype(np.float64) for x in run.inputs)
    np.testing.assert_allclose(run.outputs[0], a @ b, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", CYCLES)
def test_the_first_register_map_is_what_the_chips_have(released, name):
    npu = load_npu(released / name)
    (package,) = (path for path in npu.rtl if path.name.endswith("_params_pkg.sv"))
    ours = re.findall(r"localparam .*", sv_package("ours", npu.description, {}))
    assert npu.description.generation == 1
    assert ours == re.findall(r"localparam .*", package.read_text())[: len(ours)] != []


def edited(folder, tmp_path, **keys):
    """A copy of an NPU with these keys in its description, and with the id that they give."""
    hw = shutil.copytree(folder / "hw", tmp_path / "hw")
    record = json.loads((hw / "npu.json").read_text()) | keys
    (hw / "npu.json").write_text(json.dumps(record | {"id": npu_id(record)}))
    return hw


def test_naming_the_first_generation_changes_nothing(released, tmp_path):
    named = load_npu(edited(released / "alu", tmp_path, generation=1))
    assert named.description == load_npu(released / "alu").description


@pytest.mark.parametrize(
    ("generation", "message"),
    [(NEWEST + 1, "of generation.*upgrade"), (0, "damaged: generation"), ("1", "damaged")],
)
def test_an_unknown_generation_is_refused(released, tmp_path, generation, message):
    with pytest.raises(CompileError, match=f"(?s){message}"):
        load_npu(edited(released / "alu", tmp_path, generation=generation))


def test_registers_timing_and_id_follow_the_generation(released, compiler, tmp_path, monkeypatch):
    """A made-up generation moves the DMA's registers, and has a core that is slow to call."""
    registers, timing = GENERATIONS[1]
    moved = replace(registers, dma=replace(registers.dma, base=0x300))
    other = GENERATIONS[1]._replace(registers=moved, timing=replace(timing, call=timing.call + 500))
    monkeypatch.setitem(GENERATIONS, 99, other)
    monkeypatch.setattr("npu_compile.target.existing.NEWEST", 99)
    npus = [released / "alu", edited(released / "alu", tmp_path, generation=99)]
    first, later = (compiler(EXAMPLES / "alu.mlir", npu) for npu in npus)
    assert later.report.estimate.cycles == first.report.estimate.cycles + 2 * 500
    assert load_npu(npus[0]).description.id != load_npu(npus[1]).description.id
    with pytest.raises(CompileError, match="compiled for another NPU"):
        simulation.run(later.folder)
    assert "#define NPU_DMA_BASE 0x300u" in c_header(load_npu(npus[1]).description)


@pytest.mark.parametrize(
    ("name", "sizes"), [("micro", (2, "4x4x4", 32, 64)), ("large", (32, "16x16x8", 1024, 1024))]
)
def test_an_old_architecture_file_opens(name, sizes):
    read = load_architecture(STORED / f"{name}.toml", [])
    assert read.name == name
    assert (
        read.vector.lanes,
        read.matrix.shape,
        read.scratchpad.kib,
        read.memory.bus_bits,
    ) == sizes
