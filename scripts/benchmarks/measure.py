"""Runs the commands as a user would, and measures them.

A child's peak memory is at least its parent's, so this process never imports the compiler.
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WORKERS = 2

Case = TypeVar("Case")
Row = Sequence[object]


class BenchError(Exception):
    """A command failed, or its results differ from the host's."""


@dataclass(frozen=True)
class Finished:
    """Times and memory include the processes that the command started."""

    stdout: str
    seconds: float
    cpu_seconds: float
    peak_mib: int
    stderr: str = ""


def execute(
    *command: str | Path, env: Mapping[str, str] | None = None, together: bool = False
) -> Finished:
    """The memory is that of the largest process, or else of all `together` if that is more."""
    words, start = list(map(str, command)), time.monotonic()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        try:
            child = subprocess.Popen(
                words, stdout=out, stderr=err, env={**os.environ, **(env or {})}
            )
        except OSError as failure:
            raise BenchError(f"cannot start {words[0]}: {failure.strerror}") from None
        peak = _peak_together(child.pid) if together else 0
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.monotonic() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if child.returncode:
            raise BenchError(f"{shlex.join(words)} failed:\n{err.read() or out.read()}")
        cpu, peak = usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss >> 10)
        return Finished(out.read(), seconds, cpu, peak, err.read())


def _peak_together(pid: int) -> int:
    """Samples a process and its children until it ends. A page that they share counts once."""
    process, peak = psutil.Process(pid), 0
    while process.status() != psutil.STATUS_ZOMBIE:
        start = time.process_time()
        with suppress(psutil.Error):
            family = (process, *process.children(recursive=True))
            if sum(each.memory_info().rss for each in family) > peak:  # This is far quicker.
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(max(1, 20 * (time.process_time() - start)))  # It must not slow the command.
    return peak >> 20


@dataclass(frozen=True)
class Build:
    folder: Path
    cost: Finished

    def run(self, *flags: str | Path) -> dict[str, Any]:
        """The figures of `npu-run`, which fails on a mismatch."""
        return self.timed_run(*flags)[0]

    def timed_run(self, *flags: str | Path) -> tuple[dict[str, Any], Finished]:
        done = execute("npu-run", self.folder, "--json", *flags)
        figures = json.loads(done.stdout)
        if figures["undefined"]:
            raise BenchError(f"some outputs were not compared: {figures['notes'][-1]}")
        return figures, done

    @property
    def estimate(self) -> int | None:
        """The cycles that the compiler expects."""
        estimate = json.loads((self.folder / "report.json").read_bytes())["estimate"]
        return int(estimate["cycles"]) if estimate and estimate["cycles"] else None


@dataclass(frozen=True)
class Bench:
    scratch: Path
    models: Path | None
    designs: Sequence[str] = ()  # The section `silicon` measures only these, if any are given.
    networks: Sequence[str] = ()  # Likewise for the section `networks`.
    photos: Path | None = None
    rtl: bool = False  # That section and `text` confirm their modelled cycles on the RTL.
    language_models: Sequence[str] = ()  # The section `text` runs only these, if any are given.
    weights: Sequence[str] = ()

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def source(self, text: str | Iterable[str]) -> Path:
        """A large program comes in pieces."""
        path = self.folder() / "kernel.mlir"
        with path.open("w") as file:
            file.writelines([text] if isinstance(text, str) else text)
        return path

    def compile(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> Build:
        folder = self.folder()
        return Build(folder, execute("npu-compile", *arguments, "-o", folder, env=env))


def ops(files: Iterable[Path]) -> list[str | Path]:
    return [word for file in files for word in ("--ops", file)]


def each(measure: Callable[[Case], Row], cases: Iterable[Case]) -> list[Row]:
    """Side by side, so not for anything that is measured by the clock on the wall."""
    with ThreadPoolExecutor(min(WORKERS, os.cpu_count() or 1)) as pool:
        return list(pool.map(measure, cases))


def table(headings: Sequence[str], rows: Iterable[Row], text_columns: int = 1) -> str:
    """Markdown, with the figures to the right."""
    rule = ["---" if n < text_columns else "---:" for n in range(len(headings))]
    cells = ([f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *cells))


def parser_of(tool: str, usage: str) -> argparse.ArgumentParser:
    """For a tool of `scripts/measure`, whose docstring lays out its usage."""
    as_written = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(
        f"scripts/measure {tool}", description=usage, formatter_class=as_written
    )
