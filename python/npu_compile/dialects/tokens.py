"""Just enough of a scanner for MLIR's text to find our operations in it and step over the rest."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_SPACE = re.compile(r"(?:\s+|//[^\n]*)*")
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_TOKEN = re.compile(rf"@?{_STRING}|%[\w$.-]+(?:#\d+)?|[@^#!]?[\w$.]+|->|>=|.|", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class SyntaxFault(Exception):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


class Scanner:
    """`token` is the next token ("" at the end) and starts at `start`; the last ended at `end`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.token = ""
        self.start = self.end = 0
        self.take()

    def take(self) -> str:
        taken, self.end = self.token, self.start + len(self.token)
        space = _SPACE.match(self.text, self.end)
        token = _TOKEN.match(self.text, space.end() if space else self.end)
        assert token  # Both patterns match the empty string.
        self.token, self.start = token.group(), token.start()
        return taken

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.expected(f"'{token}'")

    def expected(self, what: str) -> SyntaxFault:
        if not self.token:
            return SyntaxFault(f"expected {what} before the end of the file", self.end)
        return SyntaxFault(f"expected {what}, but found '{self.token[:40]}'", self.start)

    def name(self, sigil: str, what: str) -> str:
        if not self.token.startswith(sigil) or self.token == sigil:
            raise self.expected(what)
        return self.take()

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, item: Callable[[], T], opener: str = "(") -> list[T]:
        self.expect(opener)
        items = [] if self.token == _CLOSERS[opener] else self.separated(item)
        self.expect(_CLOSERS[opener])
        return items

    def skip_group(self) -> None:
        """Steps over one token, or over a bracket and all up to its partner."""
        waiting: list[str] = []
        while True:
            if waiting and not self.token:
                raise self.expected(f"'{waiting[-1]}'")
            token = self.take()
            if token in _CLOSERS:
                waiting.append(_CLOSERS[token])
            elif waiting and token == waiting[-1]:
                waiting.pop()
            if not waiting:
                return

    def item(self) -> str:
        """The text up to the next comma or closing bracket."""
        start = self.start
        while self.token not in ("", ",", *_CLOSERS.values()):
            self.skip_group()
        return self.text[start : self.end]

    def type(self) -> str:
        start = self.start
        if not re.match(r"[A-Za-z!]", self.token):
            raise self.expected("a type")
        self.take()
        if self.token == "<":
            self.skip_group()
        return self.text[start : self.end]

    def skip_location(self) -> None:
        if self.accept("loc"):
            self.skip_group()
