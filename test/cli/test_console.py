"""Whatever goes wrong in a command ends as a message and an exit status."""

import errno
import logging
import os
import signal
import subprocess
import sys
import threading

import pytest

from npu_compile.cli import console
from npu_compile.support import progress
from npu_compile.support.errors import CompileError, Location


def raising(error):
    def body():
        raise error

    return body


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (CompileError("no", remedy="yes"), 1, "error: no\nnote: yes\n"),
        (KeyboardInterrupt(), 130, "interrupted\n"),
        (OSError(errno.ENOSPC, "No space", "f"), 1, "f: error: No space\nnote: free some space"),
        (MemoryError(), 1, "error: out of memory\n"),
        (KeyError("x"), 1, "error: internal error at test_console.py:"),
    ],
)
def test_failure(capsys, monkeypatch, error, status, said):
    monkeypatch.delenv("NPU_COMPILE_TRACEBACK", raising=False)
    assert console.run_command(raising(error)) == status
    assert capsys.readouterr().err.startswith(said)


def test_caret_stands_under_the_column_of_a_long_line(tmp_path, capsys):
    before = "0" * 10_000 + "\t café "
    (tmp_path / "f").write_text(f"first\n{before}\x1bhere{'0' * 10_000}\n")
    console.print_error(CompileError("no", Location(str(tmp_path / "f"), 2, len(before) + 2)))
    _, quoted, caret = capsys.readouterr().err.expandtabs().splitlines()
    assert len(quoted) < 200
    assert quoted[caret.index("^") :].startswith("?here")


def working():
    with progress.step("building [x]"):
        logging.getLogger("npu_compile.test").warning("mind %s", "this")
    return 0


def test_pipe_gets_warnings_but_no_progress(capsys):
    assert console.run_command(working) == 0
    assert capsys.readouterr() == ("", "warning: mind this\n")


def test_pipe_is_told_of_a_long_step(capsys, monkeypatch):
    monkeypatch.setattr(progress, "REPEAT_SECONDS", 0.01)
    told = threading.Event()

    def long_step():
        with progress.step("simulating"), monkeypatch.context() as patch:
            note = progress.note
            patch.setattr(progress, "note", lambda text: (note(text), told.set()))
            return int(not told.wait(60))

    assert console.run_command(long_step) == 0
    assert "simulating (0:" in capsys.readouterr().err


def test_terminal_gets_progress_too(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert console.run_command(working) == 0
    said = capsys.readouterr().err
    assert "building [x]" in said
    assert "mind this" in said


def test_termination_unwinds():
    with pytest.raises(SystemExit, match="143"):
        console.run_command(lambda: signal.raise_signal(signal.SIGTERM))


def test_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    code = "import sys, npu_compile.cli.console as c; sys.exit(c.run_command(lambda: print(1)))"
    done = subprocess.run([sys.executable, "-c", code], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
