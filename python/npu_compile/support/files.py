"""Reads users' files, however their editor saved them."""

import io
import sys
from functools import cache
from pathlib import Path
from typing import BinaryIO

from npu_compile.support import limits
from npu_compile.support.errors import CompileError, Location, did_you_mean

STDIN = "<stdin>"  # Messages call the file "-" so.

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def display_name(path: Path | str) -> str:
    """The path as messages and MLIR locations spell it: always valid Unicode."""
    name = STDIN if str(path) == "-" else str(path)
    return name.encode(errors="surrogateescape").decode(errors="replace")


def read_bytes(path: Path | str) -> bytes:
    where = Location(display_name(path))
    try:
        if str(path) == "-":
            return _stdin()
        with Path(path).open("rb") as stream:
            limits.FILE_BYTES.check(Path(path).stat().st_size, where)
            return _to_end(stream, where)
    except FileNotFoundError:
        raise CompileError("no such file", where, _similar_file(Path(path))) from None
    except IsADirectoryError:
        raise CompileError("this is a folder, not a file", where, "name a file in it") from None
    except OSError as error:
        raise CompileError(f"cannot read the file: {error.strerror}", where) from None


def read_text(path: Path | str) -> str:
    return decode(read_bytes(path), display_name(path))


def decode(data: bytes, filename: str) -> str:
    """The text of a user's file, with Unix line ends."""
    from charset_normalizer import from_bytes

    # Code has far more punctuation than prose, so the default threshold would refuse some.
    match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None or "\0" in str(match):
        remedy = "check that it is the right file, and save it as UTF-8"
        raise CompileError("the file holds binary data, not text", Location(filename), remedy)
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def split_line(location: Location) -> tuple[str, str] | None:
    """The line at `location`, cut at the column's byte, if the file can be read again."""
    try:
        if location.line < 1 or not (location.file == STDIN or Path(location.file).is_file()):
            return None
        lines = read_text("-" if location.file == STDIN else location.file).split("\n")
        line = lines[location.line - 1]
    except (CompileError, IndexError, OSError):
        return None
    before = line.encode()[: max(location.column - 1, 0)].decode(errors="ignore")
    return before, line[len(before) :]


def location_in(filename: str, text: str, line: int, column: int) -> Location:
    """Converts a column that counts characters to ours, which counts bytes as MLIR's does."""
    before = "".join(text.split("\n")[line - 1 : line])[: column - 1]
    return Location(filename, line, len(before.encode()) + 1)


@cache
def _stdin() -> bytes:
    return _to_end(sys.stdin.buffer, Location(STDIN)) if sys.stdin else b""


def _to_end(stream: BinaryIO, where: Location) -> bytes:
    """Reads up to the limit on files, since a pipe or a device has no size and may have no end."""
    data = io.BytesIO()
    while chunk := stream.read(1 << 24):
        data.write(chunk)
        if data.tell() > limits.FILE_BYTES.most:
            raise limits.FILE_BYTES.refusal(where)
    return data.getvalue()


def _similar_file(path: Path) -> str:
    try:
        neighbours = [other.name for other in path.parent.iterdir()]
    except OSError:
        return f"there is no folder '{path.parent}'"
    return did_you_mean(path.name, neighbours) or "check the path"
