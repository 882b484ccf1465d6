"""State and entry points, from MLIR, on every simulator."""

import json
import re

import numpy as np
import pytest

import npu_compile
from npu_compile import CompileError
from npu_compile.cli import compile as compile_command
from npu_compile.cli import run as run_command
from tflite_sweep.graphs import _handle
from tflite_sweep.parts import chained, one
from tflite_writer import Tensor, serialise

# Each state takes the place of the one before it, and the result is the oldest.
DELAY = """
func.func @delay(%x: tensor<8xi32>, %new: tensor<8xi32>, %old: tensor<8xi32>, %calls: i32)
    -> (tensor<8xi32>, tensor<8xi32>, tensor<8xi32>, i32, i32) {
  %sum = arith.addi %x, %new : tensor<8xi32>
  %one = arith.constant 1 : i32
  %more = arith.addi %calls, %one : i32
  return %old, %sum, %new, %more, %calls : tensor<8xi32>, tensor<8xi32>, tensor<8xi32>, i32, i32
}
"""
DELAYED = {1: "new", 2: "old", 3: "calls"}
COUNTER = """
memref.global "private" @total : memref<4xf32> = dense<[1.0, 2.0, 3.0, 4.0]>
func.func @add(%x: memref<4xf32>) {
  %total = memref.get_global @total : memref<4xf32>
  linalg.add ins(%total, %x : memref<4xf32>, memref<4xf32>) outs(%total : memref<4xf32>)
  return
}
func.func @peek(%y: memref<4xf32>) {
  %total = memref.get_global @total : memref<4xf32>
  memref.copy %total, %y : memref<4xf32> to memref<4xf32>
  return
}
func.func @both(%x: memref<4xf32>) {
  call @add(%x) : (memref<4xf32>) -> ()
  call @peek(%x) : (memref<4xf32>) -> ()
  return
}
"""
ROWS = np.arange(32, dtype=np.int32).reshape(4, 8)


def saved(folder, text):
    (folder / "state.mlir").write_text(text)
    return folder / "state.mlir"


@pytest.fixture(scope="module")
def delay(tmp_path_factory):
    source = saved(tmp_path_factory.mktemp("delay"), DELAY)
    return npu_compile.compile(source, state=DELAYED, lanes=2, simulator="model")


def test_state_lasts_until_a_reset_and_moves_between_simulators(delay):
    for simulators in (["model"] * 4, ["rtl", "rtl", "model", "rtl"]):
        delay.reset()
        got = [delay(row, simulator=each) for row, each in zip(ROWS, simulators, strict=True)]
        assert [calls for _, calls in got] == [0, 1, 2, 3]
        np.testing.assert_array_equal([old for old, _ in got[2:]], ROWS.cumsum(0)[:2])
    assert "void delay_reset(void);" in (delay.folder / "sw/delay.h").read_text()


def test_a_call_that_breaks_off_leaves_the_state(delay):
    delay.reset()
    cycles = delay.run(ROWS[1]).cycles
    with pytest.raises(CompileError, match="max-cycles"):
        delay.run(ROWS[2], max_cycles=cycles - 5)
    assert [delay(ROWS[0])[1] for _ in range(2)] == [1, 2]


def test_calls_have_a_first_axis(delay, tmp_path, capsys):
    np.save(tmp_path / "x.npy", ROWS)
    flags = [str(delay.folder), "--simulator=model", f"--input={tmp_path}/x.npy", "--json"]
    assert run_command.main([*flags, "--calls=4", f"--output={tmp_path}/y.npy"]) == 0
    figures = json.loads(capsys.readouterr().out)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy")[2:], ROWS.cumsum(0)[:2])
    for key in ("cycles", "jobs", "dma_bytes"):
        assert figures[key] == sum(call[key] for call in figures["calls"]) > 0
    assert run_command.main([*flags, "--calls=3"]) == 1
    assert "--calls 3 takes the shape (3, 8)" in capsys.readouterr().err
    assert run_command.main(flags) == 1
    assert "add --calls 4" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["cpu", "snitch"])
def test_a_mutable_global_starts_from_its_value(tmp_path, target):
    source = saved(tmp_path, COUNTER.replace("f32", "f64"))
    model = npu_compile.compile(source, entry="both", target=target, simulator="model")
    for _ in range(2):
        assert [model(np.ones(4))[0] for _ in range(3)] == [2, 3, 4]
        model.reset()


def test_entry_points_share_state(tmp_path, capsys):
    source, out = saved(tmp_path, COUNTER), tmp_path / "out"
    flags = ["--entry=peek", "--entry=add", "--target=cpu", "-o", str(out)]
    assert compile_command.main([str(source), *flags]) == 0
    np.save(tmp_path / "x.npy", np.ones((3, 4), np.float32))
    np.save(tmp_path / "y.npy", np.zeros((1, 4), np.float32))
    flags = ["--entry=add", "--calls=3", f"--input={tmp_path}/x.npy", "--simulator=model"]
    flags += ["--entry=peek", "--calls=1", f"--input={tmp_path}/y.npy"]
    assert run_command.main([str(out), *flags, f"--output={tmp_path}/z.npy", "--json"]) == 0
    calls = json.loads(capsys.readouterr().out)["calls"]
    assert [call["entry"] for call in calls] == ["add", "add", "add", "peek"]
    assert np.load(tmp_path / "z.npy").tolist() == [[4, 5, 6, 7]]
    with pytest.raises(CompileError, match="no entry point 'peak'\nnote: did you mean 'peek'"):
        npu_compile.load(out).run(entry="peak")


def test_each_entry_point_has_a_schedule_of_its_own(tmp_path):
    source, entries = (
        saved(tmp_path, COUNTER.replace("f32", "i32").replace(".0", "")),
        ["peek", "add"],
    )
    first = npu_compile.compile(source, entry=entries, lanes=2, strict=True)
    file = first.folder / "schedule-state_add.toml"
    file.write_text(re.sub(r"tile = .*", "tile = {d0 = 2}", file.read_text()))
    asked = {"npu": first, "schedule": first.folder / "schedule.toml", "simulator": "model"}
    second = npu_compile.compile(source, entry=entries, strict=True, **asked)
    assert second.run(entry="add").jobs == 2 * first.run(entry="add", simulator="model").jobs


def test_entry_points_count_a_long_index_only_once(tmp_path):
    places = "tensor<5000xi32>"
    body = f"""(%x: {places}) -> {places} {{
      %y = linalg.map ins(%x : {places}) outs(%x : {places}) (%a: i32, %old: i32) {{
        %n = linalg.index 0 : index
        %place = arith.index_cast %n : index to i32
        %b = arith.xori %a, %place : i32
        linalg.yield %b : i32
      }}
      return %y : {places}
    }}"""
    source = saved(tmp_path, f"func.func @f{body} func.func @g{body}")
    hardware = {"lanes": 2, "settings": {"scratchpad.kib": 8}}
    model = npu_compile.compile(source, entry=["f", "g"], simulator="model", **hardware)
    np.testing.assert_array_equal(model(np.zeros(5000, np.int32)), np.arange(5000))


def test_signatures_of_tflite_share_a_variable(tmp_path):
    x, y = (Tensor(name, (2, 4), "int32") for name in "xy")
    (first, find), (second, find_again) = _handle(), _handle()
    writing = chained(find, one("ASSIGN_VARIABLE", [first, x], [])).operators
    reading = chained(find_again, one("READ_VARIABLE", [second], y)).operators
    data = serialise([x], writing, [x], [([], reading, [y])], signatures=["put", "get"])
    (source := tmp_path / "two.tflite").write_bytes(data)
    model = npu_compile.compile(source, entry=["put", "get"], target="cpu", simulator="model")
    np.testing.assert_array_equal(model(entry="get"), 0)
    model(ROWS[:2, :4], entry="put")
    np.testing.assert_array_equal(model(entry="get"), ROWS[:2, :4])


def test_arguments_for_another_entry_point_name_it(tmp_path):
    source = saved(tmp_path, COUNTER + "func.func @other(%x: i8) -> i8 { return %x : i8 }")
    model = npu_compile.compile(source, entry=["add", "other"], target="cpu", simulator="model")
    with pytest.raises(CompileError, match=r"fit 'other', but the default .*\n.*entry='other'"):
        model(np.int8(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {1: "neu"}}, "names the argument 'neu', which is not there\n.*'new'"),
        ({"state": {5: 1}}, "names the result '5', which is not there\n.*5 results"),
        ({"state": {3: 1}}, "the result '3' is i32, so it cannot be .* tensor<8xi32>"),
        ({"state": {1: 1, 2: "new"}}, "gives the argument 'new' two results"),
        ({"state": {"new": 1}}, "the result first, and then the argument\n.*1=new"),
        ({"entry": ["delay", "delay"]}, "names 'delay' twice"),
    ],
)
def test_refusals(tmp_path, options, message):
    with pytest.raises(CompileError, match=message):
        npu_compile.compile(saved(tmp_path, DELAY), target="cpu", **options)
