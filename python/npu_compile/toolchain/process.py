"""Runs outside programs, and leaves none behind when it is interrupted."""

import os
import shlex
import signal
import subprocess
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import children

T = TypeVar("T")
Command = Sequence[str | Path]
QUOTED_LINES = 20


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end. `env` adds to the environment; `check` makes failure an error."""
    words = [str(word) for word in command]
    name = Path(words[0]).name
    start = partial(
        subprocess.Popen,
        words,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    try:
        with children.tracked(start) as child:
            printed = child.communicate(stdin, timeout)
        done = subprocess.CompletedProcess(words, child.returncode, *printed)
    except subprocess.TimeoutExpired:
        raise CompileError(f"{name} did not finish within {timeout:g} s") from None
    except OSError as failure:
        raise CompileError(f"cannot run {words[0]}: {failure.strerror}") from None
    if check and done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).splitlines()[:QUOTED_LINES]
        raise CompileError(
            "\n  ".join([f"{name} {ending(done.returncode)}", *said]),
            remedy=f"the command was: {shlex.join(words)}",
        )
    return done


def ending(status: int) -> str:
    """How a process with this status ended, to follow its name."""
    if status < 0:
        return f"was ended by a signal ({signal.strsignal(-status)})"
    return f"failed with status {status}"


def together(*tasks: Callable[[], T]) -> list[T]:
    """The results of tasks that mostly wait for programs, run as many at a time as fit."""
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        try:
            return list(pool.map(lambda task: task(), tasks))
        except Exception:
            pool.shutdown(cancel_futures=True)
            raise
    except (KeyboardInterrupt, SystemExit):
        with children.stopping():
            pool.shutdown(cancel_futures=True)
        raise
    finally:
        pool.shutdown()


def isolated(task: Callable[[], object], quiet: bool = False) -> int:
    """Runs native code that may crash in a copy of this process, and returns the copy's status.

    The task hands back its results through shared memory. `quiet` drops its error output.
    """
    child = 0
    try:
        with children.uninterrupted(), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the copy needs no thread's locks
            if (child := os.fork()) == 0:
                _be_the_copy(task, quiet)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except BaseException:
        if child:
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
        raise


def _be_the_copy(task: Callable[[], object], quiet: bool) -> NoReturn:
    try:
        for name in ("SEGV", "BUS", "FPE", "ILL", "ABRT", "TRAP", "INT", "TERM", "HUP"):
            if signal.getsignal(number := signal.Signals[f"SIG{name}"]) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        if quiet:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        task()
        os._exit(0)
    finally:
        os._exit(1)
