import os
import signal
import sys
import time

import pytest

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import cache, process, tools, verilator

GADGET = tools.Tool("gadget", ("gadget",), "install Gadget 5.6", oldest=(5, 6))


def install(folder, version):
    folder.mkdir()
    (folder / "gadget").write_text(f"#!/bin/sh\necho 'Gadget {version} rev 2'\n")
    (folder / "gadget").chmod(0o755)
    return str(folder)


def test_a_new_enough_tool_wins_over_an_earlier_one(tmp_path, monkeypatch):
    old, new = install(tmp_path / "old", "4.228"), install(tmp_path / "new one", "5.052")
    monkeypatch.setenv("PATH", os.pathsep.join([old, new]))
    with tools.recording() as used:
        assert GADGET.find().path == tmp_path / "new one/gadget"
    assert used == {"gadget": "5.052"}


def test_missing_and_old_tools_name_the_remedy(tmp_path, monkeypatch):
    with pytest.raises(CompileError, match=r"not found on PATH\nnote: install Gadget.*NPU_GADGET"):
        GADGET.find()
    monkeypatch.setenv("NPU_GADGET", install(tmp_path / "old", "5.002") + "/gadget")
    with pytest.raises(CompileError, match=r"old/gadget is version 5\.002"):
        GADGET.find()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import sys; sys.exit('no luck')", "failed with status 1\n  no luck"),
        ("import os; os.abort()", "was ended by a signal"),
        ("import time; time.sleep(60)", "did not finish within"),
    ],
)
def test_a_failing_program(script, message):
    with pytest.raises(CompileError, match=message):
        process.run([sys.executable, "-c", script], timeout=0.2 if "sleep" in script else None)


def test_a_crash_stays_in_the_copy():
    assert process.isolated(lambda: None) == 0
    assert process.isolated(lambda: os.kill(os.getpid(), signal.SIGFPE)) == -signal.SIGFPE


def test_a_copy_returns_raises_or_crashes():
    assert process.call_isolated(lambda: (os.getppid(), bytes(1 << 20))) == (
        os.getpid(),
        bytes(1 << 20),
    )
    with pytest.raises(ZeroDivisionError):
        process.call_isolated(lambda: 1 // 0)
    with pytest.raises(process.Crash, match="failed with status 3"):
        process.call_isolated(lambda: os._exit(3))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "the cache"))


@pytest.mark.usefixtures("empty_cache")
def test_concurrent_users_share_one_build():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "made").write_text("whole")

    def use():
        return (cache.cached("kind", ["key"], build, "") / "made").read_text()

    assert process.together(use, use, use) == ["whole"] * 3
    assert len(builds) == 1


@pytest.mark.usefixtures("empty_cache")
def test_a_killed_or_interrupted_build_leaves_no_entry():
    def killed(folder):
        (folder / "half").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    process.isolated(lambda: cache.cached("kind", ["key"], killed, ""))
    with pytest.raises(KeyboardInterrupt):
        cache.cached("kind", ["key"], interrupted, "")
    entry = cache.cached("kind", ["key"], lambda folder: (folder / "whole").touch(), "")
    assert [path.name for path in cache.root().glob("kind/*/*")] == ["whole"]
    assert entry.is_dir()


def test_an_unwritable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "file"))
    with pytest.raises(CompileError, match="set NPU_COMPILE_CACHE"):
        cache.cached("kind", ["key"], print, "")


def test_verilator_in_a_folder_with_spaces(tmp_path):
    folder = tmp_path / "a b (c)"
    folder.mkdir()
    (folder / "top.sv").write_text("module top(output int y_o); assign y_o = 42; endmodule")
    (folder / "main.cpp").write_text("""
        #include "Vtop.h"
        int main() { Vtop top; top.eval(); return top.y_o; }
    """)
    program = verilator.executable(folder, "top", [folder / "top.sv"], [folder / "main.cpp"])
    assert process.run([program], check=False).returncode == 42


@pytest.mark.usefixtures("empty_cache")
def test_the_cache_drops_what_was_used_least_recently(monkeypatch):
    def use(key):
        return cache.cached("kind", [key], lambda f: (f / "made").write_bytes(bytes(400_000)), "")

    monkeypatch.setenv(cache.SIZE_VARIABLE, "1")
    entries = {key: use(key) for key in "abcd"}
    assert all(entry.is_dir() for entry in entries.values())  # they may still be in use
    theirs, killed = cache.root() / "kind/notes", cache.root() / "kind" / f"{'0' * 24}.partial7"
    for path in (theirs, killed):
        path.mkdir()
        path.with_suffix(".lock").touch()
    for day, path in enumerate([*entries.values(), theirs, killed.with_suffix(".lock")], 1):
        os.utime(path, (86400 * day,) * 2)
    cache._prune()
    assert killed.is_dir()  # the last pruning was only just now
    os.utime(cache.root() / "pruned", (0, 0))
    use("a")
    kept = {entries["a"], entries["d"], use("e"), theirs}
    assert set(cache.root().glob("kind/*")) == kept | {path.with_suffix(".lock") for path in kept}
