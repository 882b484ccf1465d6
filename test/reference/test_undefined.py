"""Sources that are not defined on all inputs."""

import json

import numpy as np
import pytest

from helpers.core import compile_for_core, elementwise
from npu_compile import driver
from npu_compile.cli.run import main
from npu_compile.simulation import run
from npu_compile.support.errors import CompileError

LOOK_UP = """func.func @f(%table: tensor<5xi32>, %i: i32) -> i32 {
  %at = arith.index_cast %i : i32 to index
  %y = tensor.extract %table[%at] : tensor<5xi32>
  return %y : i32
}"""
COUNT_UP = """func.func @f(%n: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%x = %c1) -> i32 : i32 {
    %square = arith.muli %x, %x : i32
    %next = arith.addi %square, %i : i32
    scf.yield %next : i32
  }
  return %y : i32
}"""


@pytest.mark.parametrize("element", ["i8", "i32", "i64"])
@pytest.mark.parametrize("name", ["divsi", "remsi"])
def test_undefined_quotients_are_left_out(tmp_path, element, name):
    dtype = np.dtype(f"int{element[1:]}")
    folder = compile_for_core(
        elementwise(element, 2, 4, [f"%y = arith.{name} %a, %b : T"]), tmp_path
    )
    result = run(
        folder, [np.array([7, 9, np.iinfo(dtype).min, 0], dtype), np.array([2, 0, -1, 0], dtype)]
    )
    assert (result.match, result.undefined) == (True, 3)
    assert result.outputs[0][0] == (3 if name == "divsi" else 1)
    assert "3 of 4 output elements are undefined" in result.notes[0]
    assert "a division by zero" in result.notes[0]


def test_random_inputs_keep_shifts_defined_and_the_rest_wild(tmp_path):
    result = run(
        compile_for_core(elementwise("i32", 2, 64, ["%y = arith.shrsi %a, %b : T"]), tmp_path)
    )
    a, b = result.inputs
    assert (result.match, result.undefined) == (True, 0)
    assert a.min() == -(2**31)
    assert 16 < b.max() < 32
    assert result.notes == (
        "argument 1 was drawn small and not negative, so that the source is defined",
    )


def test_poison_that_is_not_selected_does_no_harm(tmp_path):
    body = """%c8 = arith.constant 8 : T; %s = arith.shli %a, %b : T;
        %fits = arith.cmpi ult, %b, %c8 : T; %y = arith.select %fits, %s, %a : T"""
    result = run(compile_for_core(elementwise("i8", 2, 64, [body]), tmp_path))
    assert (result.match, result.undefined, result.notes) == (True, 0, ())


def test_nothing_to_compare_is_an_error(tmp_path):
    folder = compile_for_core(elementwise("i8", 2, 2, ["%y = arith.shli %a, %b : T"]), tmp_path)
    with pytest.raises(
        CompileError, match=r":6:\d+: error: no output .* a shift by 8 bits or more"
    ):
        run(folder, [np.int8([1, 2]), np.int8([8, -1])])


def test_a_tensor_that_nothing_wrote(tmp_path):
    folder = compile_for_core(elementwise("f32", 1, 4, ["%y = arith.addf %a, %old : T"]), tmp_path)
    with pytest.raises(CompileError, match="an element that nothing wrote"):
        run(folder)


def test_look_up_out_of_range(tmp_path):
    folder = compile_for_core(LOOK_UP, tmp_path)
    assert run(folder).match
    for index in (5, -1, 2**31 - 1):
        fault = f"index is out of range on axis 0, whose size is 5: it is {index}"
        with pytest.raises(CompileError, match=rf":3:8: error: .* {fault}"):
            run(folder, [np.arange(5, dtype=np.int32), np.int32(index)])


def test_slice_out_of_range(tmp_path):
    text = """func.func @f(%a: tensor<5xi8>, %i: index) -> tensor<2xi8> {
      %y = tensor.extract_slice %a[%i] [2] [2] : tensor<5xi8> to tensor<2xi8>
      return %y : tensor<2xi8>
    }"""
    folder, a = compile_for_core(text, tmp_path), np.arange(5, dtype=np.int8)
    assert run(folder, [a, np.int64(2)]).outputs[0].tolist() == [2, 4]
    with pytest.raises(CompileError, match="a slice is out of range"):
        run(folder, [a, np.int64(3)])


def test_random_loop_bounds_are_short(tmp_path):
    folder = compile_for_core(COUNT_UP, tmp_path)
    assert all(run(folder, seed=seed).cycles < 1_000_000 for seed in range(3))
    with pytest.raises(CompileError, match="this loop does not end in time"):
        run(folder, [np.int32(2**31 - 1)], max_cycles=1000)


def test_an_endless_recursion_is_a_message(tmp_path):
    text = """func.func @f(%a: i32) -> i32 {
      %b = call @f(%a) : (i32) -> i32
      %c = call @f(%b) : (i32) -> i32
      %y = arith.subi %b, %c : i32
      %ok = arith.cmpi ne, %y, %a : i32
      cf.assert %ok, "never reached"
      return %y : i32
    }"""
    with pytest.raises(CompileError, match="the source program's calls go too deep"):
        run(compile_for_core(text, tmp_path), [np.int32(0)])


def test_the_verdict_and_the_json_count_what_was_compared(tmp_path, capsys):
    body = "%c = arith.constant 0 : T; %z = arith.muli %old, %c : T; %q = arith.divui %a, %a : T"
    folder = tmp_path / "out"
    (tmp_path / "f.mlir").write_text(
        elementwise("i8", 1, 4, [f"{body}; %y = arith.addi %q, %z : T"])
    )
    driver.compile(driver.Request(source=tmp_path / "f.mlir", output=folder, target="cpu"))
    np.save(tmp_path / "a.npy", np.int8([3, 0, 5, 7]))
    arguments = [str(folder), "--input", str(tmp_path / "a.npy")]
    assert main(arguments) == 0
    assert "bit for bit; only 3 of 4 elements were compared" in capsys.readouterr().out
    assert "only 3 of 4 elements were compared" in (folder / "report.html").read_text()
    main([*arguments, "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["match"], figures["compared"], figures["undefined"]) == (True, 3, 1)
