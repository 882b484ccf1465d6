"""The one exception that users see."""

import difflib
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

AGAIN = "compile the program again"  # This is the remedy for a damaged output folder.


@dataclass(frozen=True, order=True)
class Location:
    """A place in a user's file. Line 0 stands for the whole file."""

    file: str
    line: int = 0
    column: int = 0
    layer: str = ""  # A model has named layers in place of lines.

    def __str__(self) -> str:
        if self.line:
            return f"{self.file}:{self.line}:{self.column}"
        return f"{self.file}({self.layer})" if self.layer else self.file


class CompileError(Exception):
    """Bad input or a refusal: `message` names the cause and `remedy` what to do about it."""

    def __init__(self, message: str, location: Location | None = None, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.remedy = remedy

    def __str__(self) -> str:
        where = f"{self.location}: " if self.location else ""
        return f"{where}error: {self.message}" + (f"\nnote: {self.remedy}" if self.remedy else "")


def internal_error(error: Exception, advice: str = "") -> CompileError:
    """Turns an exception that no input should cause into a message."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    message = f"internal error at {place}: {type(error).__name__}: {error}"
    return CompileError(message, remedy=f"this is a bug in npu-compile; please report it{advice}")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A remedy for a misspelt word, or nothing if no choice is close."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"did you mean '{close[0]}'?" if close else ""


def in_units(size: int) -> str:
    """A number of bytes as people say it, rounded up: "96 KiB", "1.5 MiB"."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{-(-size * 10 >> shift) / 10:.1f}".removesuffix(".0") + f" {unit}"
    return counted(size, "byte")
