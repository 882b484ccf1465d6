"""The estimate where the core computes or the data steer, and the warning that rests on it."""

import re

import pytest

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


@pytest.mark.parametrize("target", ["npu", "cpu"])
def test_the_command_prints_the_estimate_and_says_what_it_guessed(
    cramped, tmp_path, capsys, target
):
    (tmp_path / "loop.mlir").write_text(STEERED)
    flags = ["--npu", str(cramped)] if target == "npu" else ["--target", "cpu"]
    assert main([str(tmp_path / "loop.mlir"), "-o", str(tmp_path / "out"), *flags]) == 0
    said = capsys.readouterr().err
    assert re.search(r"^estimate: [1-9][\d,]* cycles.* the data steer counts once$", said, re.M)
