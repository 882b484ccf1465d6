"""Respells the custom syntax of `phs` in generic form, which MLIR's parser reads.

Every piece of the new text remembers where it came from, so that errors point into the old.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

from npu_compile.dialects.tokens import Scanner, SyntaxFault

_CUSTOM = re.compile(r'phs\.(?:pe|choose|mux|yield)(?![\w$."])')


class Span(NamedTuple):
    """A piece of the user's text."""

    text: str
    offset: int


@dataclass(frozen=True)
class Respelled:
    text: str
    starts: list[int]  # The pieces start here in `text`.
    origins: list[tuple[int, bool]]  # Each piece came from here, and may be a copy.

    def origin(self, offset: int) -> int:
        piece = bisect_right(self.starts, offset) - 1
        origin, copied = self.origins[piece]
        return origin + (offset - self.starts[piece] if copied else 0)


def to_generic(text: str) -> Respelled | None:
    """None if the text has no custom `phs` operation. A PE's `function_type` is left as `unit`."""
    return _Reader(text).read() if _CUSTOM.search(text) else None


class _Reader:
    def __init__(self, text: str) -> None:
        self.scan = Scanner(text)
        self.pieces: list[tuple[Span, bool]] = []
        self.operation = 0  # The operation that is being respelled starts here.

    def read(self) -> Respelled:
        self.copy_operations(0, inside=False)
        starts = [0]
        for span, _ in self.pieces[:-1]:
            starts.append(starts[-1] + len(span.text))
        text = "".join(span.text for span, _ in self.pieces)
        return Respelled(text, starts, [(span.offset, copied) for span, copied in self.pieces])

    def write(self, *parts: str | Span | list[Span]) -> None:
        """Strings are new text; a list is written with commas."""
        for part in parts:
            if isinstance(part, list):
                for number, span in enumerate(part):
                    self.write(", " if number else "", span)
            elif isinstance(part, Span):
                self.pieces.append((part, True))
            elif part:
                self.pieces.append((Span(part, self.operation), False))

    def copy_operations(self, start: int, inside: bool = True) -> None:
        """Copies from `start` to the end of the region or the file, respelling what is ours."""
        scan, depth, outer = self.scan, 0, self.operation
        readers = {
            "phs.pe": self.pe,
            "phs.choose": self.choose,
            "phs.mux": self.mux,
            "phs.yield": self.yield_,
        }
        while scan.token and not (inside and depth == 0 and scan.token == "}"):
            self.operation, token = scan.start, scan.take()
            depth += (token == "{") - (token == "}")
            if token in readers and scan.token not in ("=", ","):  # Or it is an attribute.
                self.write(Span(scan.text[start : self.operation], start), f'"{token}"')
                readers[token]()
                start = scan.end
        self.write(Span(scan.text[start : scan.start], start))
        self.operation = outer

    def pe(self) -> None:
        name = self.symbol("the PE's name, as in @name")
        has_switches = self.scan.accept("with") and self.scan.token != "("
        switches = self.scan.separated(self.value) if has_switches else []
        arguments = self.scan.enclosed(self.typed_value)
        extra = self.attributes()
        self.write("() (")
        self.region([*arguments, *((s, Span("index", s.offset)) for s in switches)])
        self.write(f") {{sym_name = {name}, function_type, switch_no = {len(switches)}")
        self.write(", " if extra else "", extra, "} : () -> ()")

    def choose(self) -> None:
        name = self.symbol("the choice's name, as in @name")
        types, results = self.switched_operands()
        extra = self.attributes()
        self.write(" (")
        cases = 0
        while not cases or self.scan.token.isdecimal():
            if not self.scan.accept(str(cases)):
                raise self.scan.expected(f"the case '{cases})'")
            self.scan.expect(")")
            self.write(", " if cases else "")
            self.region(self.case_arguments(types))
            cases += 1
        self.write(f") {{sym_name = {name}", ", " if extra else "", extra, "}")
        self.signature(types, results)

    def mux(self) -> None:
        types, results = self.switched_operands()
        self.write(" {", self.attributes(), "}")
        self.signature(types, results)

    def yield_(self) -> None:
        values, types = [], []
        if self.scan.token.startswith("%"):
            values = self.scan.separated(self.value)
            self.scan.expect(":")
            types = self.scan.separated(self.type)
        self.write("(", values, ") {", self.attributes(), "} : (", types, ") -> ()")

    def switched_operands(self) -> tuple[list[Span], list[Span]]:
        """Respells `with %s (%a : T, ...) -> U, ...` and returns the Ts and Us."""
        self.scan.expect("with")
        switch = self.value()
        data = self.scan.enclosed(self.typed_value)
        self.write("(", [*(value for value, _ in data), switch], ")")
        self.scan.expect("->")
        several = self.scan.enclosed if self.scan.token == "(" else self.scan.separated
        return [type_ for _, type_ in data], several(self.type)

    def signature(self, data: list[Span], results: list[Span]) -> None:
        self.write(" : (", data, ", " if data else "", "index) -> (", results, ")")

    def case_arguments(self, types: list[Span]) -> list[tuple[Span, Span]]:
        start = self.scan.start
        names = self.scan.enclosed(self.value) if self.scan.token == "(" else []
        if names and len(names) != len(types):
            message = f"a case needs one argument for each of the {len(types)} operands, or none"
            raise SyntaxFault(message, start)
        return list(zip(names, types))

    def region(self, arguments: list[tuple[Span, Span]]) -> None:
        self.scan.expect("{")
        self.write("{ ^phs_entry(")
        for number, (name, type_) in enumerate(arguments):
            self.write(", " if number else "", name, ": ", type_)
        self.write("): ")
        self.copy_operations(self.scan.end)
        self.scan.expect("}")
        self.write("}")

    def attributes(self) -> list[Span]:
        """An optional `attributes {...}`."""
        return self.scan.enclosed(self.entry, "{") if self.scan.accept("attributes") else []

    def symbol(self, what: str) -> str:
        name = self.scan.name("@", what)[1:]
        return name if name.startswith('"') else f'"{name}"'

    def typed_value(self) -> tuple[Span, Span]:
        value = self.value()
        self.scan.expect(":")
        return value, self.type()

    def value(self) -> Span:
        return Span(offset=self.scan.start, text=self.scan.name("%", "a value, as in %name"))

    def type(self) -> Span:
        return Span(offset=self.scan.start, text=self.scan.type())

    def entry(self) -> Span:
        return Span(offset=self.scan.start, text=self.scan.item())
