"""Finds the tokens of SystemVerilog with slang's lexer, which sees both sides of an `ifdef."""

from collections.abc import Iterator

import pyslang
from pyslang.parsing import Lexer, TokenKind


def tokens(source: bytes) -> Iterator[tuple[int, str]]:
    """Gives each token's offset and text. Comments are not tokens."""
    manager, memory = pyslang.SourceManager(), pyslang.BumpAllocator()
    diagnostics = pyslang.Diagnostics()
    lexer = Lexer(manager.assignText(source.decode()), memory, diagnostics, manager)
    while (token := lexer.lex()).kind != TokenKind.EndOfFile:
        yield token.location.offset, token.rawText
