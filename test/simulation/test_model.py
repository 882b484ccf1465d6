"""The fast model as a user meets it. The tests of the hardware hold it against the RTL too."""

import json
import shutil

import numpy as np
import pytest

import npu_compile
from helpers.flow import EXAMPLES
from helpers.npu_designs import design
from helpers.npu_program import Program, Shape, Stream, build_c, run_on_model
from npu_compile import simulation
from npu_compile.cli import compile as compile_command
from npu_compile.cli.run import main
from npu_compile.simulation import session
from npu_compile.support.errors import CompileError
from npu_compile.toolchain.tools import Tool

ALU = EXAMPLES / "alu.mlir"


@pytest.fixture(scope="module")
def alu(tmp_path_factory):
    return npu_compile.compile(ALU, tmp_path_factory.mktemp("model") / "the alu", simulator="model")


def test_a_run_is_labelled_and_needs_no_outside_program(alu, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Tool, "find", lambda tool: pytest.fail(f"it looked for {tool}"))
    trace = tmp_path / "trace.json"
    assert main([str(alu.folder), "--simulator=model", "--json", f"--trace={trace}"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["cycles_from"], figures["match"]) == ("model", True)
    assert sum(layer["cycles"] for layer in figures["layers"]) == figures["cycles"]
    assert "a model, not RTL" in trace.read_text()
    page = (alu.folder / "report.html").read_text()
    assert "Modelled, not from RTL" in page
    assert "on the RTL" not in page


@pytest.mark.parametrize("target", ["npu", "cpu"])
def test_it_agrees_with_the_rtl(tmp_path, capsys, target):
    flags = [str(ALU), f"--target={target}", "--run", "--simulator=model", "-o", str(tmp_path)]
    assert compile_command.main(flags) == 0
    assert "(modelled)" in capsys.readouterr().out
    real, run = (npu_compile.load(tmp_path).run(simulator=each) for each in ("rtl", "model"))
    assert (real.cycles_from, run.cycles_from) == ("rtl", "model")
    assert (run.jobs, run.dma_bytes) == (real.jobs, real.dma_bytes)
    assert run.cycles == pytest.approx(real.cycles, rel=0.05)


def test_calls_share_their_start_up_until_the_folder_changes(alu, tmp_path, monkeypatch):
    model = npu_compile.load(shutil.copytree(alu.folder, tmp_path / "copy"), simulator="model")
    runs = [alu.run(seed=seed) for seed in range(3)]
    loads, load = [], session.load_program
    monkeypatch.setattr(
        session, "load_program", lambda folder: loads.append(folder) or load(folder)
    )
    for run in runs:
        np.testing.assert_array_equal(model(*run.inputs), run.outputs[0])
    assert len(loads) == 1
    npu_compile.compile(ALU, model.folder, fuse=False)
    assert model.run().jobs > runs[0].jobs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stress": True}, "--stress needs the RTL"),
        ({"max_cycles": 20}, "reached --max-cycles"),
        ({"simulator": "fast"}, "it must be 'rtl' or 'model'"),
    ],
)
def test_refusals(alu, options, message):
    with pytest.raises(CompileError, match=message):
        alu.run(**options)


def test_a_limit_that_is_met_exactly(alu):
    cycles = alu.run().cycles
    assert simulation.run(alu.folder, max_cycles=cycles, simulator="model").match


@pytest.mark.parametrize("missing", [None, "npu_after", "npu_switches"])
def test_firmware_that_forgets_a_call_gets_a_wrong_answer(tmp_path, missing):
    program = Program(design("vector"))
    program.copy(0, program.main, 800)
    x, y, z = (Stream(at, 8, (8,)) for at in (0, 400, 1024))
    program.vector("sub64", Shape((50,)), [x, y], [z])
    program.copy(program.main, 1024, 400)
    program.wait()
    lines = (line for line in program.lines if line.partition("(")[0] != missing)
    build_c(program.design, tmp_path, "\n".join(lines))
    run = run_on_model(program.design, tmp_path, program.initial[program.main :])
    assert (run.dumps["memory"] == program.memory[program.main :].tobytes()) == (not missing)
