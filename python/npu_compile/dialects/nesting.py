"""Refuses text on which MLIR, which reads by recursion, would overflow its stack."""

import re

from npu_compile.support import limits
from npu_compile.support.errors import Location

# Brackets do not count in strings, in comments, or in arrows and comparisons.
_NOT_STRUCTURE = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|//.*|->|<=| >=')
_BRACKET = re.compile(r"([(\[{<])|[)\]}>]")
_LONG_EXPRESSION = re.compile(
    rf"(?:(?:[-+*]|mod|div)(?:(?!mod|div)[^-+*,=:])*+){{{limits.OPERATORS.most + 1}}}"
)
_ALIAS = re.compile(r"^[ \t]*([#!][\w$.-]+)[ \t]*=(.*)", re.MULTILINE)
_REFERENCE = re.compile(r"[#!][\w$.-]+")


def check_nesting(text: str, filename: str) -> None:
    code = _NOT_STRUCTURE.sub("", text)  # Lines keep their numbers, but columns shift.

    def place(found: re.Match[str]) -> Location:
        return Location(filename, code.count("\n", 0, found.start()) + 1, 1)

    depth = 0
    for bracket in _BRACKET.finditer(code):
        depth += 1 if bracket[1] else -1
        if depth > limits.NESTING.most:
            raise limits.NESTING.refusal(place(bracket))
    if expression := _LONG_EXPRESSION.search(code):
        raise limits.OPERATORS.refusal(place(expression))
    depths: dict[str, int] = {}
    for alias in _ALIAS.finditer(code):
        used = (depths.get(name, 0) for name in _REFERENCE.findall(alias[2]))
        depths[alias[1]] = 1 + max(used, default=0)
        if depths[alias[1]] > limits.NESTING.most:
            raise limits.NESTING.refusal(place(alias))
