"""`npu-explore` with real cost models. The slow measurement is a stand-in, until the last tests."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import pytest

from npu_compile import simulation
from npu_compile.cli import compile as compile_command
from npu_compile.cli.explore import main
from npu_compile.explore import evaluation, executors
from npu_compile.explore.points import Failure, Measured, memory_transistors
from npu_compile.target.architecture_file import load_architecture
from npu_compile.toolchain import cache

ALU = (Path(__file__).parents[2] / "examples" / "alu.mlir").read_text().replace("i64", "i8")
ADD = """
func.func @add(%a: tensor<SIZExi8>, %b: tensor<SIZExi8>) -> tensor<SIZExi8> {
  %sum = arith.addi %a, %b : tensor<SIZExi8>
  return %sum : tensor<SIZExi8>
}
"""
BUS = ["--set", "memory.bus_bits=512"]
SMALL = ["alu.mlir", "--lanes", "1,2", "--scratchpad", "1", *BUS, "-o", "out"]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Runs tasks in this process. `measured` lists designs, and `outcomes` overrides by name."""

    class Bench:
        measured, outcomes = [], {}

    def measure(workload, pes, design):
        Bench.measured.append(design.name)
        if isinstance(outcome := Bench.outcomes.get(design.name), BaseException):
            raise outcome
        return outcome or Measured(
            cycles_by_source=((100 if design.fuse else 300) // design.lanes,),
            period_ns=(design.depth or 50) / 10,
            logic=500_000 * design.lanes + 1000 * design.fuse - (design.depth or 0),
            memory=memory_transistors(design.kib),
            depth=9,
            npu_id=0,
        )

    def submit(task):
        future = Future()
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
        return future

    monkeypatch.setattr(evaluation, "measure", measure)
    monkeypatch.setattr(executors, "local", lambda jobs: nullcontext(submit))
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("alu.mlir").write_text(ALU)
    return Bench


def rows(file="out/points.csv"):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def statuses():
    return {row["name"]: row["status"] for row in rows()}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_front_table_and_files(bench, capsys):
    assert main([*SMALL, "--set", "memory.bus_bits=64"]) == 0
    table = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert table[:5] == [
        ["lanes", "KiB", "fusion", "cycles", "ns", "us", "area", "logic", "depth", "status"],
        ["A", "1", "1", "unfused", "300", "5.00", "1.50", "549k", "500k", "9", "front"],
        ["B", "1", "1", "fused", "100", "5.00", "0.500", "550k", "501k", "9", "front"],
        ["C", "2", "1", "fused", "50", "5.00", "0.250", "1.05M", "1M", "9", "front"],
        ["D", "2", "1", "unfused", "150", "5.00", "0.750", "1.05M", "1M", "9", "dominated"],
    ]
    first, *_ = front = rows("out/front.csv")
    assert [row["measured_area"] for row in front] == ["549152", "550152", "1050152"]
    assert first["command"] == (
        "npu-compile alu.mlir --arch out/lanes1-1kib-unfused.toml --no-fuse"
        " -o out/lanes1-1kib-unfused"
    )
    settings = ["memory.bus_bits=64", "vector.lanes=1", "scratchpad.kib=1"]
    wanted = load_architecture(None, settings).model_dump()
    assert load_architecture(Path("out", first["architecture"])).model_dump() == wanted


def test_the_bus_and_the_delay_target_are_axes_and_time_ranks(bench, capsys):
    flags = ["alu.mlir", "--lanes", "1", "--scratchpad", "1", "--fuse", "-o", "out"]
    assert main([*flags, "--bus", "32", "--depth", "48,100"]) == 0
    # By cycles, the larger design would be dominated.
    slow, fast = rows("out/front.csv")
    assert (slow["name"], fast["name"]) == (
        "lanes1-1kib-bus32-depth100",
        "lanes1-1kib-bus32-depth48",
    )
    assert (slow["measured_microseconds"], fast["measured_microseconds"]) == ("1.0", "0.48")
    assert float(fast["estimated_period_ns"]) <= 4.8 < 7.2 <= float(slow["estimated_period_ns"])
    built = load_architecture(Path("out", slow["architecture"]))
    assert (built.memory.bus_bits, built.pipeline.depth) == (32, 100)
    assert "is modelled; --timing measures it" in capsys.readouterr().out


def test_a_run_resumes_but_never_from_stale_results(bench, monkeypatch):
    def measured_by(*flags, status=0):
        bench.measured.clear()
        assert main([*SMALL, "--fuse", *flags]) == status
        return len(bench.measured)

    bench.outcomes["lanes1-1kib"] = KeyboardInterrupt()
    assert measured_by(status=130) == 2
    assert not Path("out").exists()
    bench.outcomes.clear()
    assert measured_by() == 1
    resumed = contents("out")
    assert measured_by() == 0
    for entry in (cache.root() / "explore").iterdir():
        entry.write_bytes(entry.read_bytes()[:20])
    assert measured_by() == 2
    assert contents("out") == resumed
    assert measured_by("--set", "memory.latency=9") == measured_by("--strict") == 2
    Path("alu.mlir").write_text(ALU.replace("xori", "andi"))
    assert measured_by() == 2
    monkeypatch.setitem(evaluation.tools(), "yosys", "99")
    assert measured_by() == 2


def test_the_budget_is_judged_on_measured_area(bench, capsys):
    assert main([*SMALL, "--fuse", "--budget", "1.05M"]) == 0
    assert statuses() == {"lanes1-1kib": "front", "lanes2-1kib": "over budget"}
    assert main([*SMALL, "--fuse", "--budget", "550k"]) == 1
    assert "no design fits the budget of 550k transistors" in capsys.readouterr().err
    assert rows("out/front.csv") == []


def test_failures_are_recorded_and_a_wrong_answer_is_an_error(bench, capsys):
    bench.outcomes["lanes2-1kib"] = KeyError("x")
    assert main([*SMALL, "--fuse"]) == 0
    assert re.fullmatch(r"internal error at \w+\.py:\d+: KeyError: 'x'", rows()[1]["reason"])
    bench.outcomes["lanes2-1kib"] = Failure(reason="element 3", mismatch=True)
    assert main([*SMALL, "--fuse"]) == 1
    assert statuses() == {"lanes1-1kib": "front", "lanes2-1kib": "mismatch"}
    assert "lanes2-1kib differ from the host's: element 3" in capsys.readouterr().err


def test_a_design_that_cannot_compile_is_not_fatal_unless_all_are(bench, capsys):
    Path("add.mlir").write_text(ADD.replace("SIZE", "1000"))
    flags = ["add.mlir", "--lanes", "1", "--operands", "scratchpad", *BUS, "-o", "out"]
    assert main([*flags, "--scratchpad", "1,8"]) == 0
    assert statuses() == {"lanes1-8kib": "front", "lanes1-1kib": "failed"}  # fusion changes nothing
    assert "scratchpad" in rows()[1]["reason"]
    before = contents("out")
    assert main([*flags, "--scratchpad", "1"]) == 1
    assert "no design that was tried compiles; for lanes1-1kib, " in capsys.readouterr().err
    assert contents("out") == before


def test_a_loop_that_depends_on_data_is_still_ranked(bench, capsys):
    Path("loop.mlir").write_text("""
        func.func @loop(%a: tensor<512xi8>, %n: index) -> tensor<512xi8> {
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %r = scf.for %i = %zero to %n step %one iter_args(%x = %a) -> tensor<512xi8> {
            %sum = arith.addi %x, %a : tensor<512xi8>
            scf.yield %sum : tensor<512xi8>
          }
          return %r : tensor<512xi8>
        }""")
    assert main(["loop.mlir", "--lanes", "1,2", "--scratchpad", "4", *BUS, "-o", "out"]) == 0
    narrow, wide = (p["estimated"] for p in json.loads(contents("out")["results.json"])["points"])
    assert not narrow["whole"] and narrow["cycles"] >= wide["cycles"] + 200
    assert "They count each loop that depends on data once" in capsys.readouterr().out


def test_other_files_stay_and_names_stay_text(bench, capsys):
    name = "-<b>&'\n\x01 $x.mlir"
    Path(name).write_text(ALU)
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert main([*SMALL[1:], "--fuse", f"./{name}"]) == 0
    svg = ElementTree.parse("out/pareto.svg").getroot()
    assert svg[0].text == "Time against area for -<b>&'?? $x.mlir"
    point = json.loads(contents("out")["results.json"])["points"][0]
    assert shlex.split(point["commands"][0])[1] == f"./{name}"
    assert load_architecture(Path("out", point["architecture"])).vector.lanes == 1
    assert Path("out/notes.txt").read_text() == "mine"


def test_an_output_of_npu_compile_is_not_replaced(bench, capsys):
    assert compile_command.main(["--ops", "alu.mlir", "-o", "out"]) == 0
    assert main(SMALL) == 1
    assert "holds an output of npu-compile" in capsys.readouterr().err
    assert Path("out/hw/npu.json").exists()


def test_dask_without_the_extra(bench, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main([*SMALL, "--dask", "tcp://127.0.0.1:1"]) == 1
    assert "--dask needs the extra 'dask'" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["-", "--budget 2,5M", "--lanes 1,,2", "-j 0", "-j 2 --dask x"])
def test_wrong_usage(flags):
    with pytest.raises(SystemExit, match="2"):
        main(["alu.mlir", *flags.split()])


def explore_for_real(folder, *flags):
    """One design for two sources, in a process with a folder and a cache of its own."""
    (folder / "alu.mlir").write_text(ALU)
    (folder / "add.mlir").write_text(ADD.replace("SIZE", "40"))
    design = "--lanes 1 --scratchpad 1 --fuse --set memory.bus_bits=32 -o out"
    code = "import sys, npu_compile.cli.explore as command; sys.exit(command.main())"
    done = subprocess.run(
        [sys.executable, "-c", code, "alu.mlir", "add.mlir", *design.split(), *flags],
        cwd=folder,
        env=os.environ | {cache.VARIABLE: str(folder / "cache")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return contents(folder / "out")


def test_a_cluster_and_local_cores_measure_what_the_commands_rebuild(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    remote, local = tmp_path / "remote", tmp_path / "local"
    remote.mkdir()
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        files = explore_for_real(remote, "--dask", cluster.scheduler_address)
    assert [path.name for path in (remote / "cache").iterdir()] == ["explore"]

    (local / "cache").mkdir(parents=True)  # with what the cluster built, but no results
    for built in set(cache.root().iterdir()) - {cache.root() / "explore"}:
        (local / "cache" / built.name).symlink_to(built)
    assert explore_for_real(local, "--jobs", "1") == files

    monkeypatch.chdir(local)
    (point,) = json.loads(files["results.json"])["points"]
    runs = []
    for command in map(shlex.split, point["commands"]):
        assert compile_command.main([*command[1:], "--area"]) == 0
        runs.append(simulation.run(Path(command[-1])))
        report = json.loads(Path(command[-1], "report.json").read_text())
        assert {op["unit"] for op in report["ops"]} == {"vector"}
    assert [(run.match, run.jobs) for run in runs] == [(True, 1), (True, 1)]
    assert [run.cycles for run in runs] == point["measured"]["cycles_by_source"]
    assert report["area"]["logic"] == point["measured"]["logic"]
    npu = json.loads(Path("out", point["name"], "hw/npu.json").read_text())
    assert npu["id"] == point["measured"]["npu_id"]
