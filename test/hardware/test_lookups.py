"""Look-ups in small constant tables, in the lanes."""

import re

import numpy as np
import pytest

from helpers.flow import Compiler
from helpers.linalg_text import Function
from npu_compile.dialects.base import context
from npu_compile.dialects.syntax import parse
from npu_compile.hardware import circt
from npu_compile.hardware.pe import module, table_unit
from npu_compile.hardware.prove.proof import prove
from npu_compile.kernel.lookups import TableSize
from npu_compile.pe.dialect import read_engines
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture_file import load_architecture

SIZE = 1001


def drawn(seed, entries, dtype):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, entries, dtype, True)


def entry(name, table, index):
    return f"%{name} = tensor.extract {table.name}[%{index}] : {table.type}"


def through(*tables, size=SIZE):
    """As TFLite's logistic: signed bytes index each table, which starts at -128."""
    f = Function()
    x = f.argument((size,), "i8")
    for table in map(f.table, tables):
        index = "%w = arith.extsi %a : i8 to i32; %k = arith.constant 128 : i32;"
        index += "%n = arith.addi %w, %k : i32; %i = arith.index_cast %n : i32 to index;"
        x = f.map([x], index + entry("y0", table, "i"), table.element)
    return f.returning(x)


def neighbours(values):
    """The step between two entries of a table of 17."""
    f = Function()
    table = f.table(values)
    body = (
        "%m = arith.constant 15 : i8; %n = arith.andi %a, %m : i8; %one = arith.constant 1 : index;"
        "%i = arith.index_castui %n : i8 to index; %j = arith.addi %i, %one : index;"
        f"{entry('p', table, 'i')}; {entry('q', table, 'j')}; %y0 = arith.subi %q, %p : i16"
    )
    return f.returning(f.map([f.argument((SIZE,), "i8")], body, "i16"))


def at(table, x):
    return table[x.astype(int) + 128]


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    return Compiler(tmp_path_factory.mktemp("tables"))


@pytest.fixture(scope="module")
def made(compiler):
    also = compiler.folder / "also.mlir"
    also.write_text(neighbours(drawn(1, 17, np.int16)))
    architecture = load_architecture(None, ["vector.lanes=3", "scratchpad.kib=2"])
    options = {"also": (also,), "architecture": architecture, "strict_proof": True, "prove": True}
    return compiler(through(drawn(0, 256, np.int8)), None, **options)


def test_the_units_are_proved_for_any_table(made):
    assert [proof.status for proof in made.report.proofs] == ["proved"] * 2


def test_other_tables_run_on_the_same_chip(compiler, made):
    other = drawn(2, 256, np.int8)
    for compiled, table in (
        (made, drawn(0, 256, np.int8)),
        (compiler(through(other), made.folder), other),
    ):
        run = compiled.check()
        assert np.array_equal(run.outputs[0], at(table, run.inputs[0]))


def test_a_job_reads_its_table_twice(compiler, made):
    table = drawn(3, 17, np.int16)
    run = compiler(neighbours(table), made.folder).check()
    assert np.array_equal(run.outputs[0], np.diff(table)[run.inputs[0] & 15])


def test_jobs_take_turns_with_their_tables(compiler, made):
    tables = [drawn(seed, 256, np.int8) for seed in (4, 5)]
    first, root = compiler(through(*tables), made.folder).schedule
    schedule = {first: {"inside": root}, root: {"tile": {"d0": 300}}}
    run = compiler(through(*tables), made.folder, schedule).check()
    assert np.array_equal(run.outputs[0], at(tables[1], at(tables[0], run.inputs[0])))


def test_a_table_is_loaded_once_for_all_tiles(compiler, made):
    table = drawn(6, 256, np.int8)
    compiled = compiler(through(table, size=6000), made.folder)
    run = compiled.check(stress=False)
    assert run.jobs > 6
    assert run.cycles < 6000 / 3 + 1200  # Each load of the table takes about 300.
    assert compiled.report.estimate.cycles == pytest.approx(run.cycles, rel=0.1)


def test_only_the_planes_that_a_job_reads_are_loaded(compiler, made):
    def words(text):
        calls = compiler.to("plan", text, made.folder)
        return re.search(r"table = array<i32: ([^>]*)>", calls)[1].count(",") + 1

    assert words(through(drawn(6, 256, np.int8))) == 64
    assert words(neighbours(drawn(6, 17, np.int16))) == 128


def test_a_table_that_is_too_wide_stays_on_the_core(compiler, made):
    table = drawn(7, 256, np.int32)
    compiled = compiler(through(table), made.folder, strict=False)
    assert compiled.units == {"core"}
    run = compiled.check()
    assert np.array_equal(run.outputs[0], at(table, run.inputs[0]))


def vector_pe(compiler, text, **options):
    merged = compiler.to("phs-aggregate", text, None, **options)
    with context():
        return read_engines(parse(merged)).get("vector")


@pytest.mark.parametrize(
    ("size", "dtype", "expected"),
    [(40, np.int8, None), (4000, np.int8, TableSize(256, 1)), (4000, np.int32, TableSize(256, 4))],
)
def test_a_table_must_earn_its_area(compiler, size, dtype, expected):
    pe = vector_pe(compiler, through(drawn(8, 256, dtype), size=size), strict=False)
    assert (pe and pe.table) == expected


def test_the_proof_finds_a_miswired_table(compiler, monkeypatch):
    def swapped(size, planes, net, modes, width, index):
        return table_unit.look_up(size, planes[::-1], net, modes, width, index)

    datapath = vector_pe(compiler, neighbours(drawn(9, 17, np.int16)))
    monkeypatch.setattr(module, "look_up", swapped)
    with circt.design(), pytest.raises(CompileError, match="does not compute"):
        prove(module.build_pe(datapath, "pe"), datapath)
