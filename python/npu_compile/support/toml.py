"""Reads users' TOML files, and says where in them a key is written."""

import re
import tomllib
import unicodedata
from contextlib import suppress
from typing import Any

from npu_compile.support import limits
from npu_compile.support.errors import CompileError, Location
from npu_compile.support.files import location_in

_MOST_DOTS = 8 * limits.NESTING.most  # tomllib's time grows with the square of a key's parts.
_LOOKALIKES = ("Zs", "Pi", "Pf", "Pd", "Cf")  # Web pages have such spaces, quotes and dashes.
_KEY = re.compile(r"""\s*+(\[*+)((?:[\w\s.-]|"(?:\\.|[^"\\])*+"|'[^']*+')++)[=\]]""")


def read_toml(name: str, text: str) -> dict[str, Any]:
    limits.TOML_BYTES.check(len(text), Location(name))
    if any(line.count(".") > _MOST_DOTS for line in text.split("\n")):
        raise limits.NESTING.refusal(Location(name))
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as failure:
        cause, _, place = str(failure).rpartition(" (at ")
        numbers = [int(number) for number in re.findall(r"\d+", place)]
        line, column = numbers or (text.rstrip().count("\n") + 1, len(text))
        remedy = "write each key once, as key = value, with text in quotes"
        there = text.split("\n")[line - 1][column - 1 : column]
        if not there.isascii() and unicodedata.category(there) in _LOOKALIKES:
            remedy = f"retype this {unicodedata.name(there).lower()} in plain ASCII"
        raise CompileError(
            f"this is not valid TOML: {cause[:1].lower()}{cause[1:]}",
            location_in(name, text, line, column),
            remedy,
        ) from None
    except RecursionError:
        raise limits.NESTING.refusal(Location(name)) from None
    except ValueError:
        raise _too_large(name) from None
    _check_values(name, table)
    return table


def key_locations(name: str, text: str) -> dict[tuple[str, ...], Location]:
    """Where each table and key is first written, by its path. No TOML library says this.

    A line `lanes = 8` under `[vector]` has the path ("vector", "lanes").
    """
    places: dict[tuple[str, ...], Location] = {}
    section: tuple[str, ...] = ()
    for number, line in enumerate(text.split("\n"), 1):
        if found := _KEY.match(line):
            with suppress(CompileError):  # A row of a long array may look like a header.
                path, nested = () if found[1] else section, read_toml(name, f"{found[2]} = 0")
                while nested:
                    [(part, nested)] = nested.items()
                    path = (*path, part)
                    places.setdefault(path, Location(name, number, found.start(1) + 1))
                section = path if found[1] else section
    return places


def _check_values(name: str, value: object, depth: int = 0) -> None:
    limits.NESTING.check(depth, Location(name))
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_values(name, item, depth + 1)
    elif isinstance(value, int) and value.bit_length() > 63:
        raise _too_large(name)


def _too_large(name: str) -> CompileError:
    return CompileError("a number is too large", Location(name), "TOML's integers have 64 bits")
