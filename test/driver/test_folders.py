"""An output folder is replaced whole or not at all, and users' files are never touched."""

import errno
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

from npu_compile.cli import compile as compile_command
from npu_compile.cli import run as run_command
from npu_compile.driver.folders import MANIFEST, default_output, output_folder
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import process

FIRST = {"hw/rtl/a.sv": "a", "hw/npu.json": "1", "sw/f.elf": "f"}
DEEP = pytest.param("[" * 5000, id="deep")
SECOND = {"hw/npu.json": "2", "report.json": "r"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(path, files, keep=()):
    with output_folder(path, keep) as scratch:
        put(scratch, files)


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and p.name != MANIFEST)
    return {str(p.relative_to(folder)): p.read_text() for p in files}


def test_earlier_output_is_replaced_and_users_files_survive(tmp_path):
    out = tmp_path / "a b" / "out"
    write(out, FIRST)
    assert contents(out) == FIRST
    put(out, {"notes.txt": "mine", "hw/rtl/wrapper.sv": "mine"})
    write(out, SECOND)
    assert contents(out) == SECOND | {"notes.txt": "mine", "hw/rtl/wrapper.sv": "mine"}
    assert sorted(p.name for p in out.iterdir()) == [MANIFEST, "hw", "notes.txt", "report.json"]


def test_added_file_joins_the_output_until_the_next_one(tmp_path):
    write(tmp_path, FIRST)
    with output_folder(tmp_path, add=True) as scratch:
        put(scratch, {"plan.mlir": "p"})
    assert contents(tmp_path) == FIRST | {"plan.mlir": "p"}
    write(tmp_path, SECOND)
    assert contents(tmp_path) == SECOND


def test_failure_writes_nothing_not_even_a_parent(tmp_path):
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path / "build" / "out") as scratch:
        put(scratch, FIRST)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    assert not scratch.exists()


@pytest.mark.parametrize("earlier", [FIRST, None])
def test_fault_at_any_step_of_the_replacement_leaves_what_was_there(tmp_path, monkeypatch, earlier):
    out = tmp_path / "build" / "out"
    if earlier:
        write(out, earlier)
    before = {p: p.is_file() and p.read_bytes() for p in tmp_path.rglob("*")}
    countdown = 0

    def failing(real):
        def call(*arguments):
            nonlocal countdown
            countdown -= 1
            if countdown == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        return call

    monkeypatch.setattr(os, "replace", failing(os.replace))
    monkeypatch.setattr(shutil, "copyfile", failing(shutil.copyfile))
    for step in range(1, 50):
        countdown = step
        try:
            write(out, SECOND)
            break
        except OSError:
            assert {p: p.is_file() and p.read_bytes() for p in tmp_path.rglob("*")} == before
    assert step > 5
    assert contents(out) == SECOND


def test_the_next_compile_mends_a_folder_after_a_kill_at_any_step(tmp_path):
    def killed_after(renames):
        def replace(*names, real=os.replace):
            if not next(left):
                os.kill(os.getpid(), signal.SIGKILL)
            real(*names)

        left, os.replace = count(renames, -1), replace
        write(tmp_path, SECOND)

    for renames in count():
        write(tmp_path, FIRST)
        assert contents(tmp_path) == FIRST
        if process.isolated(partial(killed_after, renames)) == 0:
            break
    assert renames > 5


@pytest.mark.parametrize("theirs", ["report.json", "hw", "hw/npu.json", "report.json/x"])
def test_users_file_in_the_way(tmp_path, theirs):
    put(tmp_path, {theirs: "mine"})
    with pytest.raises(CompileError, match="is in the way, and npu-compile did not write it"):
        write(tmp_path, SECOND)
    assert contents(tmp_path) == {theirs: "mine"}


def test_link_is_not_written_through(tmp_path):
    write(tmp_path / "out", FIRST)
    (tmp_path / "out" / "hw").rename(tmp_path / "released")
    (tmp_path / "out" / "hw").symlink_to(tmp_path / "released")
    with pytest.raises(CompileError, match="'hw' is in the way"):
        write(tmp_path / "out", SECOND)
    assert contents(tmp_path / "released") == {"rtl/a.sv": "a", "npu.json": "1"}


@pytest.mark.parametrize(
    "manifest", ['["../other.txt", "{absolute}", "", "."]', "{{", "[1]", "7", DEEP]
)
def test_damaged_manifest_removes_nothing(tmp_path, manifest):
    put(tmp_path, {"other.txt": "mine"})
    put(tmp_path / "out", {MANIFEST: manifest.format(absolute=tmp_path / "other.txt")})
    write(tmp_path / "out", SECOND)
    assert (tmp_path / "other.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("output", "kept"),
    [("npu", "npu"), ("npu/more", "npu"), ("npu", "npu/hw"), ("npu", "npu/hw/rtl/a.sv")],
)
def test_input_is_never_changed(tmp_path, output, kept):
    write(tmp_path / "npu", FIRST)
    with pytest.raises(CompileError, match=r"the output would change .*, an input"):
        write(tmp_path / output, SECOND, keep=[tmp_path / kept])
    assert contents(tmp_path / "npu") == FIRST


def test_folder_may_hold_the_inputs(tmp_path):
    put(tmp_path, {"f.mlir": "source", "npu/hw/npu.json": "1"})
    write(tmp_path, SECOND, keep=[tmp_path / "f.mlir", tmp_path / "npu"])
    assert contents(tmp_path) == SECOND | {"f.mlir": "source", "npu/hw/npu.json": "1"}


@pytest.mark.parametrize("output", ["file", "file/out"])
def test_file_in_place_of_a_folder(tmp_path, output):
    put(tmp_path, {"file": "mine"})
    with pytest.raises(CompileError, match="is not a folder"):
        write(tmp_path / output, FIRST)


def test_compiles_into_one_folder_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda files: write(tmp_path / "out", files), [FIRST, SECOND] * 10))
    assert contents(tmp_path / "out") in (FIRST, SECOND)


def test_a_run_keeps_its_folder_from_a_second_compile(tmp_path, monkeypatch):
    """The second command starts while the first is about to run, and must wait for it."""
    out, waiting, ran = tmp_path / "out", threading.Event(), []
    for name in ("first", "second"):
        source = (
            f"func.func @{name}(%a: tensor<4xi32>) -> tensor<4xi32> {{ return %a : tensor<4xi32> }}"
        )
        (tmp_path / f"{name}.mlir").write_text(source)

    def command(name):
        options = [str(tmp_path / f"{name}.mlir"), "--target=cpu", "--run", "-o", str(out)]
        return compile_command._compile(compile_command._parser().parse_args(options))

    def run(folder, simulator, real=run_command.run_and_print):
        if not ran:
            ran.append(None)
            second = pool.submit(command, "second")
            second.add_done_callback(lambda _: waiting.set())
            waiting.wait()
            ran[0] = second
        ran.append([file.stem for file in folder.glob("sw/*.elf")])
        return real(folder, simulator)

    def acquire(lock, *arguments, real=FileLock.acquire, **options):
        if ran and Path(lock.lock_file).parent == out:
            try:
                return real(lock, blocking=False)
            except TimeoutError:
                waiting.set()
        return real(lock, *arguments, **options)

    monkeypatch.setattr(run_command, "run_and_print", run)
    monkeypatch.setattr(FileLock, "acquire", acquire)
    with ThreadPoolExecutor(1) as pool:
        assert command("first") == 0
    assert (ran[0].result(), ran[1:]) == (0, [["first"], ["second"]])
    assert not list(out.glob("*.lock"))


def test_default_names():
    source = Path("models/my net.v2.mlir")
    assert default_output(source, (), "npu", False) == Path("build/my net.v2")
    assert default_output(source, (), "cpu", False) == Path("build/my net.v2-cpu")
    assert default_output(source, (), "npu", True) == Path("build/my net.v2-on-npu")
    assert default_output(None, (Path("ops.mlir"),), "npu", False) == Path("build/ops")
    assert default_output(Path("-"), (), "npu", False) == Path("build/stdin")
