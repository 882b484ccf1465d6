"""Runs outside programs, and leaves none behind when it is interrupted."""

import gc
import io
import os
import pickle
import shlex
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import children

T = TypeVar("T")
Command = Sequence[str | Path]
QUOTED_LINES = 20


class Crash(Exception):
    """A child process ended before it answered. The message says how, as `ending` does."""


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
    try:
        with _started(words, cwd, env, subprocess.PIPE) as child:
            printed = child.communicate(stdin, timeout)
        done = subprocess.CompletedProcess(words, child.returncode, *printed)
    except subprocess.TimeoutExpired:
        raise CompileError(f"{name} did not finish within {timeout:g} s") from None
    if check and done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).splitlines()[:QUOTED_LINES]
        raise CompileError(
            "\n  ".join([f"{name} {ending(done.returncode)}", *said]),
            remedy=f"the command was: {shlex.join(words)}",
        )
    return done


def follow(
    command: Command, watch: Callable[[str], None], cwd: Path, env: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """Runs a program, and shows `watch` each line of its stdout and stderr as it comes."""
    words, lines = [str(word) for word in command], []
    with _started(words, cwd, env, subprocess.STDOUT) as child:
        for line in child.stdout or ():
            lines.append(line)
            watch(line)
        return subprocess.CompletedProcess(words, child.wait(), "".join(lines))


@contextmanager
def conversation(command: Command) -> Iterator[Callable[[str], str]]:
    """Keeps a program running. Gives a function that tells it a line, and returns its next."""
    words = [str(word) for word in command]

    def ask(line: str) -> str:
        assert child.stdin and child.stdout and child.stderr
        with suppress(BrokenPipeError):
            print(line, file=child.stdin, flush=True)
        if answer := child.stdout.readline():
            return answer.removesuffix("\n")
        said = child.stderr.read().strip().splitlines()[:QUOTED_LINES]
        raise CompileError("\n  ".join([f"{Path(words[0]).name} {ending(child.wait())}", *said]))

    with _started(words, None, None, subprocess.PIPE) as child:
        yield ask


@contextmanager
def _started(
    words: Sequence[str], cwd: Path | None, env: Mapping[str, str] | None, stderr: int
) -> Iterator["subprocess.Popen[str]"]:
    start = partial(
        subprocess.Popen,
        words,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        encoding="utf-8",
        errors="replace",
    )
    try:
        with children.tracked(start) as child:
            yield child
    except OSError as failure:
        raise CompileError(f"cannot run {words[0]}: {failure.strerror}") from None


def ending(status: int) -> str:
    """Says how a process ended, in words that follow its name: "failed with status 1"."""
    if status < 0:
        return f"was ended by a signal ({signal.strsignal(-status)})"
    return f"failed with status {status}"


def together(*tasks: Callable[[], T]) -> list[T]:
    """Runs tasks that mostly wait for programs, one for each core, and returns their results."""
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


def outcome_of(task: Callable[[], object]) -> bytes:
    """Pickles what `task` returns or raises in a child process, for `replay` in its parent."""
    try:
        return _pickled((task(), None))
    except Exception as error:
        return _pickled((None, error))


def _pickled(outcome: object) -> bytes:
    _ErrorPickler(stream := io.BytesIO()).dump(outcome)
    return stream.getvalue()


class _ErrorPickler(pickle.Pickler):
    """Importing Dask makes exceptions pickle their contexts too, and MLIR's cannot be pickled."""

    def reducer_override(self, obj: object) -> Any:
        return obj.__reduce__() if isinstance(obj, BaseException) else NotImplemented


def replay(outcome: bytes) -> Any:
    result, error = pickle.loads(outcome)
    if error:
        raise error
    return result


def call_isolated(task: Callable[[], T], quiet: bool = False) -> T:
    """Returns or raises what `task` does in a copy of this process, or else raises `Crash`."""
    return call_in_copies([task], quiet)[0]


def call_in_copies(tasks: Sequence[Callable[[], T]], quiet: bool = False) -> list[T]:
    """As `call_isolated`, with a task on each core. The first in order that fails ends them all."""

    def work(number: int) -> None:
        tempfile.tempdir = folder  # So a copy that is killed leaves no file behind.
        Path(folder, str(number)).write_bytes(outcome_of(tasks[number]))

    results, cores = [], os.cpu_count() or 1
    with tempfile.TemporaryDirectory(prefix="npu-compile-") as folder, ExitStack() as running:
        waits: list[Callable[[], int]] = []
        for number in range(len(tasks)):
            for ahead in range(len(waits), min(number + cores, len(tasks))):
                waits.append(running.enter_context(_copy(partial(work, ahead), quiet)))
            if status := waits[number]():
                raise Crash(ending(status))
            results.append(replay(Path(folder, str(number)).read_bytes()))
    return results


def isolated(task: Callable[[], object], quiet: bool = False) -> int:
    """Runs `task` in a copy of this process, and returns its status. `quiet` drops its stderr."""
    with _copy(task, quiet) as wait:
        return wait()


@contextmanager
def _copy(task: Callable[[], object], quiet: bool) -> Iterator[Callable[[], int]]:
    """Gives a function that waits for the copy's status. The copy does not outlive the block."""
    child = 0

    def wait() -> int:
        nonlocal child
        status, child = os.waitpid(child, 0)[1], 0
        return os.waitstatus_to_exitcode(status)

    try:
        with children.uninterrupted(), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # It warns of locks that we avoid.
            if (child := os.fork()) == 0:
                _be_the_copy(task, quiet)
        yield wait
    finally:
        if child:
            with suppress(OSError):
                children.kill_tree(child)
                wait()


def _be_the_copy(task: Callable[[], object], quiet: bool) -> NoReturn:
    try:
        for name in ("SEGV", "BUS", "FPE", "ILL", "ABRT", "TRAP", "INT", "TERM", "HUP"):
            if signal.getsignal(number := signal.Signals[f"SIG{name}"]) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        if quiet:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        gc.freeze()  # Searching the parent's objects for cycles would copy all their pages.
        task()
        os._exit(0)
    finally:
        os._exit(1)
