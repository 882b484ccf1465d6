"""`--verify-diagnostics`: matches messages against `expected-error` comments, as MLIR does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from npu_compile.support.errors import CompileError, Location

_COMMENT = re.compile(r"expected-(error|warning|note)(-re)?\b")
_DETAIL = re.compile(r"\s*(?:@([+-]\d+|above|below|unknown))?\s*\{\{(.*)\}\}\s*$")


@dataclass(frozen=True)
class _Expected:
    kind: str
    line: int  # The message must name this line, or none if it is 0.
    text: str
    pattern: str
    written_at: Location


def mismatches(
    source: str, filename: str, error: CompileError | None, warnings: Sequence[str]
) -> list[CompileError]:
    """A remedy is a note on its error's line, and need not be expected. Warnings have no line."""
    waiting = list(_expectations(source, filename))

    def is_expected(kind: str, message: str, line: int | None) -> bool:
        for expected in waiting:
            is_placed = line is None or line == expected.line
            if expected.kind == kind and is_placed and re.search(expected.pattern, message):
                waiting.remove(expected)
                return True
        return False

    faults = [
        CompileError(f"unexpected warning: {warning}", Location(filename))
        for warning in warnings
        if not is_expected("warning", warning, None)
    ]
    if error:
        where = error.location
        line = where.line if where and where.file == filename else 0
        if not is_expected("error", error.message, line):
            faults.append(CompileError(f"unexpected error: {error.message}", where, error.remedy))
        is_expected("note", error.remedy, line)
    for missed in waiting:
        message = f'expected {missed.kind} "{missed.text}" was not produced'
        faults.append(CompileError(message, missed.written_at))
    return faults


def _expectations(source: str, filename: str) -> Iterator[_Expected]:
    lines = dict(enumerate(source.split("\n"), 1))
    comments = {n: found for n, line in lines.items() if (found := _COMMENT.search(line))}
    for number, comment in comments.items():
        where = Location(filename, number, len(lines[number][: comment.start()].encode()) + 1)
        detail = _DETAIL.match(lines[number], comment.end())
        if detail is None:
            remedy = "write it as in expected-error @+1 {{part of the message}}"
            raise CompileError("this expectation is malformed", where, remedy)
        place, text = detail.groups()
        if place in ("above", "below"):
            line = number
            while line in comments:
                line += 1 if place == "below" else -1
        else:
            line = 0 if place == "unknown" else number + int(place or 0)
        pattern = _pattern(text, where) if comment[2] else re.escape(text)
        yield _Expected(comment[1], line, text, pattern, where)


def _pattern(text: str, where: Location) -> str:
    """In the -re form, what stands in inner double braces is a regular expression."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    pattern = "".join(f"(?:{part})" if n % 2 else re.escape(part) for n, part in enumerate(parts))
    try:
        return re.compile(pattern).pattern
    except re.error as failure:
        raise CompileError(f"invalid regular expression: {failure.msg}", where) from None
