"""Worker processes: they answer, survive each other, and end with their owner."""

import os
import signal
import subprocess
import sys
import threading
from functools import partial

import pytest

from npu_compile.explore import evaluation
from npu_compile.hardware.area.estimate import WEIGHTS
from npu_compile.support.errors import CompileError
from npu_compile.toolchain.process import Crash, outcome_of, replay
from npu_compile.toolchain.workers import Workers


def test_a_worker_is_reused_until_it_crashes():
    with Workers() as workers:
        first = workers.call(os.getpid)
        assert workers.call(partial(print, "this is no answer", flush=True)) is None
        with pytest.raises(ZeroDivisionError):
            workers.call(partial(divmod, 1, 0))
        assert workers.call(os.getpid) == first != os.getpid()
        with pytest.raises(Crash, match="failed with status 3"):
            workers.call(partial(os._exit, 3))
        second = workers.call(os.getpid)
    assert second != first
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_no_process_outlives_the_owner(ending):
    """The worker and the program that it starts both hold the owner's stderr open."""
    code = """if True:
        import functools, signal, subprocess
        from npu_compile.toolchain.workers import call_apart
        signal.signal(signal.SIGINT, signal.default_int_handler)
        call_apart(functools.partial(subprocess.run, "echo started >&2; sleep 100", shell=True))
    """
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as owner:
        assert owner.stderr.readline() == b"started\n"
        owner.send_signal(getattr(signal, ending))
        owner.communicate(timeout=60)
    assert owner.returncode == -getattr(signal, ending)


def test_an_error_crosses_without_its_context_though_dask_is_loaded():
    pytest.importorskip("distributed")

    def fail():
        try:
            raise ValueError(threading.Lock())  # A lock cannot be pickled.
        except ValueError:
            raise CompileError("the cause", remedy="the remedy") from None

    with pytest.raises(CompileError, match="the cause\nnote: the remedy"):
        replay(outcome_of(fail))


def test_a_refitted_area_estimate_is_another_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "PACKAGE", tmp_path)
    weights, hashes = tmp_path / WEIGHTS.name, set()
    for text in ("[1]", "[2]"):
        weights.write_text(text)
        hashes.add(evaluation.compiler.__wrapped__())
    assert len(hashes) == 2
