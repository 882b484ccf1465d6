"""What the commands share: how errors, warnings and progress reach the user."""

import argparse
import difflib
import errno
import gc
import io
import logging
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from npu_compile import __version__
from npu_compile.cli.signals import unwinding_on_signals
from npu_compile.support import progress
from npu_compile.support.errors import CompileError, Location, did_you_mean, internal_error
from npu_compile.support.files import split_line

if TYPE_CHECKING:
    from rich.status import Status

_CONTEXT = 80  # So many characters are quoted around the column, as a line may have millions.
_COLLECTION_THRESHOLDS = 50_000, 100  # A compile makes millions of objects, and few cycles.
_BOLD, _RED, _GREEN, _MAGENTA = "1", "1;31", "1;32", "1;35"


def parser(prog: str, description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=prog, description=description, allow_abbrev=False)
    made.add_argument("--version", action="version", version=f"{prog} {__version__}")
    return made


def parse(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, advice: Callable[[str], str]
) -> argparse.Namespace:
    """Parses as argparse does. `advice` may have a remedy for the first word that is left over."""
    options, left = parser.parse_known_args(argv)
    if left:
        word = left[0].partition("=")[0]
        close = difflib.get_close_matches(word, flags_of(parser), cutoff=0.8)  # All share dashes.
        remedy = advice(word) or did_you_mean(word, close)
        parser.error(
            f"unrecognized arguments: {' '.join(left)}" + f"\nnote: {remedy}" * bool(remedy)
        )
    return options


def flags_of(parser: argparse.ArgumentParser) -> list[str]:
    return list(parser._option_string_actions)  # argparse has no public way to list them.


def positive(text: str) -> int:
    """The type of a flag that takes a count."""
    if not re.fullmatch("[0-9]{1,18}", text) or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def aligned(rows: Iterable[Sequence[str]], words: Container[str]) -> list[str]:
    """The lines of a table. Columns are set to the right, unless their heading is in `words`."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    specs = [f"{'<' if name in words else '>'}{width}" for name, width in zip(table[0], widths)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in table]


def run_command(body: Callable[[], int]) -> int:
    """Runs `body` and turns whatever goes wrong into a message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    try:
        with _showing_logs(), unwinding_on_signals():
            status = body()
            sys.stdout.flush()
            return status
    except CompileError as error:
        print_error(error)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except OSError as error:
        print_error(_from_system(error))
        _discard_output()
    except MemoryError:
        print_error(CompileError("out of memory", remedy="try a smaller program or NPU"))
    except Exception as error:
        if os.environ.get("NPU_COMPILE_TRACEBACK"):
            raise
        advice = ", with what the same command prints when NPU_COMPILE_TRACEBACK=1"
        print_error(internal_error(error, advice))
    return 1


def print_error(error: CompileError) -> None:
    where = _styled(f"{error.location}: ", _BOLD) if error.location else ""
    lines = [f"{where}{_styled('error:', _RED)} {error.message}"]
    if error.location:
        lines += _quotation(error.location)
    if error.remedy:
        lines.append(f"{_styled('note:', _BOLD)} {error.remedy}")
    print(*lines, sep="\n", file=sys.stderr)


def _quotation(location: Location) -> list[str]:
    parts = split_line(location)
    if parts is None or not "".join(parts).strip():
        return []
    before, after = parts
    before = before if len(before) <= _CONTEXT else "..." + before[-_CONTEXT:]
    after = after if len(after) <= _CONTEXT else after[:_CONTEXT] + "..."
    shown = "".join(c if c.isprintable() or c == "\t" else "?" for c in before + after)
    margin = "".join(c if c == "\t" else " " for c in before)
    return [shown, margin + _styled("^", _GREEN)]


def _from_system(error: OSError) -> CompileError:
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):
        _, target, cause = error.args[0][0]  # This is the first of copytree's failures.
        return CompileError(f"cannot copy to this file: {cause}", Location(str(target)))
    where = Location(str(error.filename)) if error.filename else None
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = "free some space for the output, the cache and $TMPDIR" if is_full else ""
    return CompileError(error.strerror or str(error), where, remedy)


def _discard_output() -> None:
    """Python flushes stdout once more when it exits, and would complain again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _styled(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if _is_terminal() and not os.getenv("NO_COLOR") else text


class _Display(logging.Handler):
    """Prints warnings, and shows the innermost step that is under way.

    A terminal has a spinner for that. A file gets a line whenever it has long had none.
    """

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[str] = []
        self.spinner: Status | None = None
        self.printed = time.monotonic()

    def overdue(self) -> str | None:
        """The step to name, unless it has just reported its own progress."""
        silent = time.monotonic() - self.printed > 0.99 * progress.REPEAT_SECONDS
        return next(reversed(self.steps), "working") if silent and not _is_terminal() else None

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno >= logging.WARNING:
            self.hide()
            print(f"{_styled('warning:', _MAGENTA)} {text}", file=sys.stderr)
        elif record.name == progress.NOTES.name:
            self.hide()
            print(text, file=sys.stderr)
            self.printed = time.monotonic()
        elif record.name == progress.LOG.name:
            self.steps = [*self.steps, text] if text else self.steps[:-1]
        if self.steps and _is_terminal():
            self.show(self.steps[-1])
        else:
            self.hide()

    def show(self, doing: str) -> None:
        from rich.console import Console  # It is slow to import, and a pipe never needs it.
        from rich.text import Text

        self.spinner = self.spinner or Console(stderr=True).status("")
        self.spinner.update(Text(doing))
        self.spinner.start()

    def hide(self) -> None:
        if self.spinner:
            self.spinner.stop()
            self.spinner = None


@contextmanager
def _showing_logs() -> Iterator[None]:
    logger, display = logging.getLogger("npu_compile"), _Display()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(display)
    try:
        with progress.repeating(display.overdue):
            yield
    finally:
        display.hide()
        logger.removeHandler(display)
        logger.setLevel(level)
