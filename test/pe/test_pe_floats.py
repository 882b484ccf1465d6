"""Float units among the others: merged, cut into stages, and set for kernels that came later."""

import random
import re

import numpy as np
import pytest
from pydantic import TypeAdapter

from helpers.kernels import FLOAT_KEYS, Simulator, binary, kernel, merged, random_float_kernel
from npu_compile.dialects.base import ir
from npu_compile.hardware import circt
from npu_compile.hardware.arrays.matrix_pe import MatrixArithmetic, build_matrix_pe
from npu_compile.hardware.export.verilog import export
from npu_compile.hardware.pe.delays import DELAYS
from npu_compile.hardware.pe.module import build_pe
from npu_compile.hardware.prove.proof import prove
from npu_compile.kernel.operations import PREDICATES
from npu_compile.kernel.queries import reduction_identity
from npu_compile.pe.datapath import Datapath
from npu_compile.pe.dialect import read_pe, write_pe
from npu_compile.pe.mapping import mapper as mapping
from npu_compile.pe.mapping.mapper import map_kernel
from npu_compile.pe.merge import merger as merge
from npu_compile.pe.merge.draft import area_alone
from npu_compile.pe.split import split_kernel
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Architecture
from npu_compile.toolchain import process
from npu_compile.toolchain.verilator import VERILATOR

JSON = TypeAdapter(Datapath)
AXPY = "%m = mulf %a, %b : T; %y = addf %m, %c : T"
FMA = "%y = math.fma %a, %b, %c : T"
CHOSEN_RELU = "%k = constant 0.0 : T; %p = cmpf ugt, %a, %k : T; %y = select %p, %a, %k : T"
RELU = "%k = constant 0.0 : T; %y = maximumf %a, %k : T"


def three(body, element="f32"):
    return kernel(f"{element} " * 3, body.replace("T", element), element)


def kinds(*kernels, **options):
    """Of the merged PE's units, once every kernel has been checked on it."""
    datapath = merged(*kernels, **options)
    simulator = Simulator(datapath)
    for each in kernels:
        simulator.check(each, map_kernel(datapath, each), count=48)
    return sorted(unit.kind for unit in datapath.units)


def maps(datapath, source, **options):
    found = map_kernel(datapath, source)
    if found:
        Simulator(datapath).check(source, found, count=48, **options)
    return found is not None


def test_one_unit_serves_a_family():
    assert kinds(binary("addf", "f32"), binary("subf", "f32")) == ["f32_adder"]
    tests = [binary(f"cmpf {each},", "f16") for each in PREDICATES["arith.cmpf"]]
    assert kinds(*tests) == ["f16_comparator"]
    names = ("minimumf", "maximumf", "minnumf", "maxnumf")
    assert kinds(*(binary(name, "bf16") for name in names)) == ["bf16_minmax"]
    names = ("roundeven", "round", "floor", "ceil", "trunc")
    assert kinds(*(three(f"%y = math.{name} %a : T") for name in names)) == ["f32_rounder"]


def test_signs_are_wiring():
    body = "%n = negf %a : T; %m = math.absf %b : T; %y = math.copysign %m, %n : T"
    assert kinds(three(body)) == []


def test_a_fused_unit_also_adds_and_multiplies_but_a_sum_is_never_fused():
    assert kinds(three(FMA), binary("addf", "f32"), binary("mulf", "f32")) == ["f32_fma"]
    assert len(kinds(three(FMA), three(AXPY))) == 2
    assert not maps(merged(three(FMA)), three(AXPY))
    assert not maps(merged(three(AXPY)), three(FMA))


def test_formats_share_a_unit_only_where_that_is_smaller():
    shared = kinds(binary("divf", "f32"), binary("divf", "f16"), binary("divf", "bf16"))
    assert [kind for kind in shared if "divider" in kind] == ["f32_divider"]
    apart = kinds(binary("maximumf", "f32"), binary("maximumf", "f16"))
    assert apart == ["f16_minmax", "f32_minmax"]
    assert kinds(three(FMA), three(FMA, "f16")) == ["f16_fma", "f32_fma"]  # it would round twice


@pytest.mark.parametrize("narrow", ["f16", "bf16"])
def test_widened_operands_need_only_a_small_multiplier(narrow):
    body = "%p = extf %a : T to f32; %q = extf %b : T to f32; %y = mulf %p, %q : f32"
    source = kernel(f"{narrow} {narrow}", body.replace("T", narrow), "f32")
    assert "f32_multiplier" in kinds(source)
    assert area_alone(source) < 0.5 * area_alone(binary("mulf", "f32"))


@pytest.mark.parametrize(
    ("given", "body", "result"),
    [
        ("f64", "%i = fptosi %a : f64 to i256; %y = trunci %i : i256 to i8", "i8"),
        ("f16", "%y = fptoui %a : f16 to i64", "i64"),
        ("i64", "%i = extsi %a : i64 to i128; %y = uitofp %i : i128 to f32", "f32"),
        ("f32", "%k = constant 0.3 : f32; %e = math.exp %k : f32; %y = mulf %a, %e : f32", "f32"),
        ("f32", "%k = constant 7 : i8; %e = sitofp %k : i8 to f32; %y = divf %e, %a : f32", "f32"),
    ],
)
def test_wide_integers_and_constant_operands(mlir, given, body, result):
    source = kernel(given, body, result)
    datapath = merged(source)
    assert len(datapath.units) == 1
    if "fptoui" not in body:  # which is undefined for most operands
        assert maps(datapath, source)
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        assert read_pe(write_pe(datapath, "vector")) == datapath


def test_only_a_power_of_two_has_an_exact_reciprocal():
    def by(number, element="f16"):
        return three(f"%k = constant {number} : T; %y = divf %a, %k : T", element)

    assert kinds(by(-8.0)) == ["f16_multiplier"]
    assert kinds(by(3.0)) == kinds(by(32768.0)) == kinds(by("0x0001")) == ["f16_divider"]


def test_learned_constants_are_registers():
    def scaled(scale, bias):
        body = f"%Ls = constant {scale} : T; %Lb = constant {bias} : T"
        return three(f"{body}; %m = mulf %a, %Ls : T; %y = addf %m, %Lb : T")

    datapath = merged(scaled(0.5, 1.0))
    assert datapath.registers == (32, 32)
    assert maps(datapath, scaled(-0.3, "1.0e-40"))
    assert maps(datapath, three("%k = constant 0.7 : T; %y = subf %a, %k : T"))
    assert maps(datapath, three("%k = constant 4.0 : T; %y = divf %a, %k : T"))
    assert not maps(datapath, three("%k = constant 3.0 : T; %y = divf %a, %k : T"))


@pytest.mark.parametrize("made_for", [AXPY, FMA])
@pytest.mark.parametrize("body", ["%y = addf %b, %a : T", "%y = mulf %c, %c : T"])
def test_a_part_of_a_kernel_maps(made_for, body):
    assert maps(merged(three(made_for)), three(body))


def test_a_multiplier_negates():
    datapath = merged(three(AXPY))
    assert maps(datapath, binary("subf", "f32"))
    assert maps(datapath, three("%y = negf %a : T"), exact_nans=True)


@pytest.mark.parametrize("made_for", ["addf", "mulf", "divf", "minimumf", "maxnumf", "fma"])
@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_any_bits_pass_through_unchanged(made_for, element):
    """Signalling NaNs and -0 too, so integers may take the same way."""
    datapath = merged(three(FMA, element) if made_for == "fma" else binary(made_for, element))
    integer = f"i{element[-2:]}"
    copy = kernel(element, f"%y = bitcast %a : {element} to {integer}", integer)
    assert maps(datapath, copy, seed=1)


def test_both_spellings_of_relu_map_onto_either():
    learned = CHOSEN_RELU.replace("%k", "%Lk")
    for made_for in (RELU, CHOSEN_RELU, learned):
        datapath = merged(three(made_for))
        assert maps(datapath, three(RELU))
        assert maps(datapath, three(CHOSEN_RELU))
    for other in ("uge", "ogt"):  # one keeps -0, and the other loses a NaN
        assert not maps(merged(three(RELU)), three(CHOSEN_RELU.replace("ugt", other)))


@pytest.mark.parametrize(
    "source",
    [
        three("%y = addf %a, %b upward : T"),
        three("%y = remf %a, %b : T"),
        three("%y = addf %a, %b : T", "f8E4M3FN"),
    ],
)
def test_what_has_no_unit(source):
    with pytest.raises(CompileError, match="a PE has no unit for"):
        merged(source)
    assert not maps(merged(binary("addf", "f32")), source)


@pytest.mark.parametrize("seed", range(16))
def test_random_kernels_on_random_pes(mlir, monkeypatch, seed):
    monkeypatch.setattr(merge, "WORK_FOR_A_DEMAND", 100)
    rng = random.Random(seed)
    formats = rng.choice([("f16",), ("bf16",), ("f16", "bf16", "f32")])
    keys = rng.sample(FLOAT_KEYS, 3)
    kernels = [random_float_kernel(rng, formats, 3, keys) for _ in range(3)]
    datapath = merged(*kernels, constants=rng.choice(["auto", "registers"]))
    simulator = Simulator(datapath, stages=rng.choice([0, 3]))
    for later in (random_float_kernel(rng, formats, 3, keys) for _ in range(4)):
        for piece in split_kernel(datapath, later).pieces:
            if not piece.on_core:
                simulator.check(piece.kernel, piece.mapping)
    monkeypatch.setattr(mapping, "search", None)  # a supported kernel needs none
    for each in kernels:
        simulator.check(each, map_kernel(datapath, each))
    assert JSON.validate_json(JSON.dump_json(datapath)) == datapath
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        pe = write_pe(datapath, "vector")
    module.operation.verify()
    assert read_pe(pe) == datapath


@pytest.mark.parametrize("name", ["addf", "mulf", "divf"])
def test_stages_cut_through_float_units_evenly(name):
    source = binary(name, "f32")
    datapath = merged(source)
    whole = Simulator(datapath).pe.depth
    for stages in (2, 4):
        simulator = Simulator(datapath, stages)
        simulator.check(source, datapath.kernels[0].mapping)
        assert simulator.pe.stages == stages
        overhead = DELAYS.overhead(enabled=True)
        assert simulator.pe.depth - overhead <= 1.35 * (whole - overhead) / (stages + 1)


def test_a_wide_multiplier_meets_a_short_target():
    with circt.design():
        for depth in (24, 48):
            assert build_pe(merged(binary("mulf", "f64")), f"pe{depth}", depth=depth).depth <= depth


@pytest.mark.parametrize(("flags", "is_tree"), [("", False), ("fastmath<reassoc>", True)])
def test_a_float_sum_is_a_chain_unless_it_may_be_reordered(flags, is_tree):
    total = kernel("f32 f32", f"%y = addf %a, %b {flags} : f32", "f32")
    assert reduction_identity(total) == (0x8000_0000 if is_tree else None)
    parts = [merged(each, fixed_streams=True) for each in (binary("mulf", "f32"), total)]
    arithmetic = MatrixArithmetic(*(JSON.validate_json(JSON.dump_json(each)) for each in parts))
    with circt.design():
        pe = build_matrix_pe(Architecture(), arithmetic, depth=4, link=0)
    assert (pe.latency == pe.reduce.stages + 1) == is_tree


def test_identities_of_the_extremes():
    names = ("maximumf", "minimumf", "maxnumf")
    identities = np.uint16([reduction_identity(binary(name, "f16")) for name in names])
    np.testing.assert_array_equal(identities.view(np.float16), [-np.inf, np.inf, np.nan])


def test_integer_kernels_are_proved_beside_float_ones():
    choice = kernel("i1 f32 f32", "%y = select %a, %b, %c : f32", "f32")
    datapath = merged(binary("addi"), three(AXPY), binary("maxsi"), choice)
    with circt.design():
        statuses = prove(build_pe(datapath, "pe"), datapath, seconds=120)
    assert [status for _, status in statuses] == ["proved", "not covered", "proved", "proved"]


def test_systemverilog_is_lint_clean(tmp_path):
    rng = random.Random(0)
    kernels = [random_float_kernel(rng, ("f16", "bf16"), 1, [key]) for key in FLOAT_KEYS]
    kernels += [kernel("i8", "%f = sitofp %a : i8 to f16; %y = fptoui %f : f16 to i32")]
    with circt.design() as top:
        build_pe(merged(*kernels, binary("addf", "f64")), "pe")
        text = export(top)["pe.sv"]
    assert "f64_adder0_normalise" in text
    assert not re.search(r"'[bh]x|automatic", text)
    (tmp_path / "pe.sv").write_text(text)
    process.run([VERILATOR.find().path, "--lint-only", "-Wall", "pe.sv"], cwd=tmp_path)
