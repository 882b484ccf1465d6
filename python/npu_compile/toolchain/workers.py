"""Python processes that run calls: a crash costs one call, and no process outlives its owner.

The pools of `concurrent.futures` and loky promise neither, and cannot start inside a Dask worker.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Self, TypeVar, cast

from npu_compile.toolchain.process import Crash, ending, outcome_of, replay

T = TypeVar("T")
GRACE_SECONDS = 5  # A worker gets this long to remove its temporary files.


class Workers:
    """Starts a process for each concurrent call, and keeps it for later calls."""

    def __init__(self) -> None:
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._lock, self._closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            _signal(worker, signal.SIGTERM)
        for worker in self._all:
            _reap(worker)

    def call(self, task: Callable[[], T]) -> T:
        """Returns or raises what `task` does. It and its result must pickle."""
        worker = self._take()
        assert worker.stdin and worker.stdout
        try:
            _send(worker.stdin, pickle.dumps(task))
            outcome = pickle.load(worker.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _signal(worker, signal.SIGTERM)  # This ends the programs that it started.
            raise Crash(ending(_reap(worker))) from None
        self._idle.append(worker)
        return cast(T, replay(outcome))

    def _take(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise Crash("was not started")
            if self._idle:
                return self._idle.pop()
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                process_group=0,  # One signal then reaches it and all that it started.
            )
            self._all.append(worker)
            return worker


def call_apart(task: Callable[[], T]) -> T:
    with Workers() as workers:
        return workers.call(task)


def _send(pipe: IO[bytes], value: object) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _signal(worker: "subprocess.Popen[bytes]", number: int) -> None:
    if worker.returncode is None:  # Once it is reaped, its id may be another process's.
        with suppress(OSError):
            os.killpg(worker.pid, number)


def _reap(worker: "subprocess.Popen[bytes]") -> int:
    with suppress(subprocess.TimeoutExpired):
        worker.wait(GRACE_SECONDS)
    _signal(worker, signal.SIGKILL)
    for pipe in filter(None, (worker.stdin, worker.stdout)):
        with suppress(OSError):
            pipe.close()
    return worker.wait()


def _serve() -> None:
    tasks: SimpleQueue[bytes] = SimpleQueue()
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for standard in (0, 1):  # What a library reads or prints must stay out of our pipes.
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    logging.disable()  # Only the owner speaks to the user.
    signal.signal(signal.SIGTERM, _unwind)
    threading.Thread(target=_listen, args=(requests, tasks), daemon=True).start()
    while True:
        _send(answers, outcome_of(lambda: pickle.loads(tasks.get())()))


def _listen(requests: IO[bytes], tasks: "SimpleQueue[bytes]") -> None:
    """Queues the owner's tasks. Ends this worker once the owner is gone, even by SIGKILL."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            tasks.put(pickle.load(requests))
    os.killpg(0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _unwind(number: int, _: object) -> None:
    signal.signal(number, lambda *_: None)  # A second signal would cut the clean-up short.
    raise SystemExit(128 + number)


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
