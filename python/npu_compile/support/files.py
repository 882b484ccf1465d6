"""Reads users' files, however their editor saved them."""

import codecs
import io
import sys
from functools import cache
from pathlib import Path
from typing import BinaryIO

from npu_compile.support import limits
from npu_compile.support.errors import CompileError, Location, did_you_mean

STDIN = "<stdin>"  # what messages call the file "-"

_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    """Text with Unix line ends, from UTF-8, UTF-16, UTF-32 or an old Windows code page."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:4].count(0) == 2:  # UTF-16 without a mark
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        remedy = "check that it is the right file, and that its suffix says what it holds"
        raise CompileError("the file holds binary data, not text", Location(filename), remedy)
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def split_line(location: Location) -> tuple[str, str] | None:
    """The line at `location`, cut at the column, if the file can be read again."""
    try:
        if location.line < 1 or not (location.file == STDIN or Path(location.file).is_file()):
            return None
        lines = read_text("-" if location.file == STDIN else location.file).split("\n")
        line = lines[location.line - 1]
    except (CompileError, IndexError, OSError):
        return None
    before = line.encode()[: max(location.column - 1, 0)].decode(errors="ignore")  # counts bytes
    return before, line[len(before) :]


def location_in(filename: str, text: str, line: int, column: int) -> Location:
    """For a parser that counts characters: our columns count bytes, as MLIR's do."""
    before = "".join(text.split("\n")[line - 1 : line])[: column - 1]
    return Location(filename, line, len(before.encode()) + 1)


@cache
def _stdin() -> bytes:
    return _to_end(sys.stdin.buffer, Location(STDIN)) if sys.stdin else b""


def _to_end(stream: BinaryIO, where: Location) -> bytes:
    """A pipe or a device has no size, and may have no end."""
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
