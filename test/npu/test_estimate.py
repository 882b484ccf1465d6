"""The estimate where the core computes, the data steer or the banks are few, and its warning."""

import re

import numpy as np
import pytest

import npu_compile
from helpers.linalg_text import Function
from npu_compile.cli.compile import main

SCALED = (
    "%f = arith.sitofp %a : T to f32; %k = arith.constant 0.37 : f32;"
    "%m = arith.mulf %f, %k : f32; %y0 = arith.fptosi %m : f32 to T"
)
STEERED = """func.func @loop(%a: tensor<64xi8>, %n: index) -> tensor<64xi8> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r = scf.for %i = %zero to %n step %one iter_args(%x = %a) -> tensor<64xi8> {
    %sum = arith.addi %x, %a : tensor<64xi8>
    scf.yield %sum : tensor<64xi8>
  }
  return %r : tensor<64xi8>
}"""


def beside_a_sum(on_core, on_npu):
    f = Function()
    few, many = f.argument((on_core,), "i8"), f.argument((on_npu,), "i8")
    return f.returning(f.map([few], SCALED), f.map([many], "%y0 = arith.addi %a, %a : T"))


def test_the_cores_cycles_are_estimated_and_the_warning_gives_their_share(
    compiler, cramped, caplog
):
    compiled = compiler(beside_a_sum(40, 2000), cramped, strict=False)
    expected = compiled.report.estimate
    assert expected.cycles == pytest.approx(compiled.check(stress=False).cycles, rel=0.3)
    assert not expected.guessed
    (warning,) = caplog.messages
    assert f"in an estimated {expected.core_cycles / expected.cycles:.0%} of the cycles" in warning


def test_negligible_work_on_the_core_gets_no_warning(compiler, cramped, caplog):
    compiled = compiler(beside_a_sum(2, 200_000), cramped, strict=False)
    assert "core" in compiled.units
    assert not caplog.messages


def test_few_banks_are_in_the_estimate_and_the_weights_share_their_words(tmp_path):
    f, weights = Function(), np.random.default_rng(0).integers(-128, 128, (256, 32), np.int8)
    operands = [f.argument((128, 256), "i8"), f.table(weights)]
    product = f.named("matmul", operands, f.filled((128, 32), "i32"))
    (source := tmp_path / "layer.mlir").write_text(f.returning(product))
    settings = {"scratchpad.banks": 4, "memory.bus_bits": 128}
    model = npu_compile.compile(source, matrix="4x4x8", settings=settings, simulator="model")
    run, steps = model.run(), 128 * 256 * 32 // (4 * 4 * 8)
    assert model.report["estimate"]["cycles"] == pytest.approx(run.cycles, rel=0.15)
    assert run.cycles < 2.1 * steps  # A word for each row would take 2 cycles a step, at the least.


@pytest.mark.parametrize("target", ["npu", "cpu"])
def test_the_command_prints_the_estimate_and_says_what_it_guessed(
    cramped, tmp_path, capsys, target
):
    (tmp_path / "loop.mlir").write_text(STEERED)
    flags = ["--npu", str(cramped)] if target == "npu" else ["--target", "cpu"]
    assert main([str(tmp_path / "loop.mlir"), "-o", str(tmp_path / "out"), *flags]) == 0
    said = capsys.readouterr().err
    assert re.search(r"^estimate: [1-9][\d,]* cycles.* the data steer counts once$", said, re.M)
