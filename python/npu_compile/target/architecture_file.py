"""Builds an `Architecture` from a TOML file and `KEY=VALUE` settings, which win over it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from npu_compile.support.errors import CompileError, Location, did_you_mean
from npu_compile.support.files import display_name, read_text
from npu_compile.support.toml import key_locations, read_toml
from npu_compile.target.architecture import Architecture


@dataclass(frozen=True)
class _Choice:
    key: str
    value: object
    location: Location | None = None


def keys(model: type[BaseModel] = Architecture, prefix: str = "") -> dict[str, FieldInfo]:
    """Every dotted key."""
    found: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            found |= keys(type(field.default), f"{prefix}{name}.")
        else:
            found[prefix + name] = field
    return found


def load_architecture(file: Path | None = None, settings: Sequence[str] = ()) -> Architecture:
    given = [*(_from_file(file) if file else ()), *map(_from_setting, settings)]
    choices = {choice.key: choice for choice in given}
    tree: dict[str, Any] = {}
    for choice in choices.values():
        if choice.key not in keys():
            raise _unknown_key(choice)
        section, _, name = choice.key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = choice.value
    try:
        return Architecture.model_validate(tree)
    except ValidationError as failure:
        fault = failure.errors()[0]
        path = ".".join(map(str, fault["loc"])) + "."
        choice = next(c for key, c in choices.items() if path.startswith(f"{key}."))
        raise _bad_value(choice, fault["msg"]) from None


def _from_setting(setting: str) -> _Choice:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals or not key:
        remedy = "write KEY=VALUE, as in --set vector.lanes=8"
        raise CompileError(f"the setting '{setting}' lacks a key or a value", remedy=remedy)
    if re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        return _Choice(key, int(text))
    is_switch = key in keys() and keys()[key].annotation in (bool, bool | None)
    if is_switch or text.startswith(("0x", '"', "'", "[")):  # Other words need no quotes.
        with suppress(CompileError):
            return _Choice(key, read_toml(key, f"v = {text}")["v"])
    return _Choice(key, text)


def _from_file(file: Path) -> Iterator[_Choice]:
    name, text = display_name(file), read_text(file)
    table = read_toml(name, text)
    places = {".".join(path): place for path, place in key_locations(name, text).items()}
    for key, value in _flattened(table):
        nearest = (key, key.rpartition(".")[0], key.partition(".")[0])
        yield _Choice(key, value, next((places[k] for k in nearest if k in places), Location(name)))


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        key = prefix + name
        if isinstance(value, dict) and (value or _members(key)) and key not in keys():
            yield from _flattened(value, f"{key}.")
        else:
            yield key, value


def _members(section: str) -> list[str]:
    return [key for key in keys() if key.startswith(f"{section}.")]


def _unknown_key(choice: _Choice) -> CompileError:
    if members := _members(choice.key):
        message = f"'{choice.key}' is a section of the architecture, not a key"
        return CompileError(message, choice.location, f"its keys are {', '.join(members)}")
    spelling = choice.key.lower()
    namesakes = [key for key in keys() if key.split(".")[-1] == spelling.split(".")[-1]]
    remedy = (
        did_you_mean(spelling, namesakes or keys())
        or (f"did you mean '{namesakes[0]}'?" if namesakes else "")
        or f"the keys are {', '.join(keys())}"
    )
    return CompileError(f"unknown architecture key '{choice.key}'", choice.location, remedy)


def _bad_value(choice: _Choice, complaint: str) -> CompileError:
    rule = keys()[choice.key].description or re.sub("^Input should be ", "", complaint)
    value = json.dumps(choice.value, default=str, ensure_ascii=False)
    return CompileError(f"{choice.key} cannot be {value}", choice.location, f"it must be {rule}")
