"""A full disk or a signal leaves a whole output folder, a sound cache and no process."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from pathlib import Path

import pytest

from npu_compile.cli.compile import main
from npu_compile.cli.signals import unwinding_on_signals
from npu_compile.driver.folders import output_folder
from npu_compile.toolchain import cache, process

ALU = str(Path(__file__).parents[2] / "examples" / "alu.mlir")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def in_session(leader):
    """The names of the live processes that descend from `leader`, even as orphans."""
    names = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            name, _, rest = (folder / "stat").read_text().rpartition(") ")
        except OSError:
            continue
        state, _, _, session, *_ = rest.split()
        names += [name.partition("(")[2]] * (int(session) == leader and state != "Z")
    return names


def test_a_disk_that_fills_at_any_stage(tmp_path, monkeypatch, capfd):
    """A bound on the size of files stands in for it: ever later writes are the first to fail."""
    out, scratch = tmp_path / "out", tmp_path / "scratch"
    assert main([ALU, "--strict", "--lanes=2", "-o", str(out)]) == 0
    earlier = contents(out)
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))

    def compile_within(size):
        def task():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # CIRCT takes it for a crash
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
            os._exit(main([ALU, "--strict", "-o", str(out)]))

        capfd.readouterr()
        return process.isolated(task), capfd.readouterr().err

    for size in (500, 2000, 6000, 20_000):
        status, said = compile_within(size)
        assert (status, "error: " in said, "internal" in said) == (1, True, False), said
        assert contents(out) == earlier
        assert not [*scratch.iterdir(), *tmp_path.glob("cache/*/*partial*")]
    assert compile_within(1 << 30)[0] == 0
    assert contents(out) != earlier


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_the_simulator_is_built(tmp_path, number):
    (tmp_path / "scratch").mkdir()
    assert main([ALU, "--strict", "-o", str(tmp_path / "out")]) == 0
    earlier = contents(tmp_path / "out")
    script = "import sys; from npu_compile.cli.run import main; sys.exit(main())"
    places = {cache.VARIABLE: str(tmp_path / "cache"), "TMPDIR": str(tmp_path / "scratch")}
    command = subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "out"],
        env=os.environ | places,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background job ignores SIGINT
    )
    wait_for(lambda: {"verilator_bin", "cc1plus"} & set(in_session(command.pid)))  # grandchildren
    command.send_signal(number)
    said = command.communicate()[1]
    assert (command.returncode, in_session(command.pid)) == (128 + number, [])
    assert said == (b"interrupted\n" if number == signal.SIGINT else b"")
    assert contents(tmp_path / "out") == earlier
    assert not [*tmp_path.glob("scratch/*"), *tmp_path.glob("cache/simulator/*/")]


def test_signals_during_the_replacement_wait_for_its_end(tmp_path, monkeypatch):
    def write(text):
        with output_folder(tmp_path) as scratch:
            for name in "abc":
                (scratch / name).write_text(text)

    def replace(*names, real=os.replace):
        signal.raise_signal(signal.SIGTERM)
        real(*names)

    write("old")
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(SystemExit), unwinding_on_signals():
        write("new")
    assert [path.read_text() for path in tmp_path.glob("[a-z]*")] == ["new"] * 3
    assert len(list(tmp_path.iterdir())) == 4


def test_a_signal_in_a_finaliser_is_not_lost():
    def doomed():
        pass

    watcher = weakref.ref(doomed, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit), unwinding_on_signals():
        del doomed
        time.sleep(30)
    assert watcher() is None


def test_a_signal_in_a_callback_of_mlir_is_still_a_signal(mlir):
    from torch_mlir import ir

    with pytest.raises(SystemExit), unwinding_on_signals():
        ir.Module.create().operation.walk(lambda _: signal.raise_signal(signal.SIGTERM))
