"""Schedule files: a user's choices for any operation, or all of the planner's."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from tomlkit.items import InlineTable, KeyType, SingleKey
from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, walk
from npu_compile.dialects.passes import Pass
from npu_compile.support.errors import CompileError, Location, did_you_mean
from npu_compile.support.files import display_name, read_text
from npu_compile.support.toml import key_locations, read_toml
from npu_compile.support.units import Unit
from npu_compile.target.given import given_keys

Loop = Annotated[str, Field(pattern=r"^d\d{1,3}$")]
Count = Annotated[int, Field(ge=1)]
BY_SOURCE = re.compile(r"arg\d+|from .+")  # Such a key names inputs by where they come from.
OPERAND = re.compile(rf"(in|init|out)\d+|{BY_SOURCE.pattern}")
MOST_BUFFERS = 64
HEADING = "# The planner's choices. Edit any, delete the rest, and give the file to --schedule.\n"
_IN_BRACES = "it must be a table of key = value in braces, as in schedule.toml"
_RULES = {  # Pydantic's own words for these faults would not help.
    "string_pattern_mismatch": "name a loop by d and its number, as schedule.toml does",
    "dict_type": _IN_BRACES,
    "model_type": _IN_BRACES,
}


class ScheduleError(CompileError):
    """A schedule does not fit the program or the NPU."""


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class OperandChoices(Table):
    memory: Literal["main", "scratchpad"] | None = None
    buffers: Annotated[int, Field(ge=1, le=MOST_BUFFERS)] | None = None
    reuse: bool | None = None
    reuse_at: Loop | None = None
    buffer_at: Loop | None = None
    transpose: bool | None = None
    padding: Annotated[int, Field(ge=0)] | None = None


class Choices(Table):
    """None leaves a choice to the planner. docs/guide/schedules.md says what each means."""

    unit: Annotated[Unit, Field(strict=False)] | None = None
    handover: bool | None = None
    partial_results: Count | None = None
    array: dict[Literal["rows", "columns", "depth"], Loop] | None = None
    swap: bool | None = None
    inside: str | Literal[False] | None = None
    at: Loop | None = None
    tile: dict[Loop, Count] | None = None
    order: list[Loop] | None = None
    operands: dict[str, OperandChoices] = Field(default_factory=dict)

    @property
    def named_loops(self) -> int:
        """Counts the loops that the operation must have, for those named here to exist."""
        names = [*(self.array or {}).values(), *(self.tile or {}), *(self.order or ())]
        return max((int(name[1:]) + 1 for name in names), default=0)


@dataclass(frozen=True)
class Schedule:
    ops: Mapping[str, Choices] = field(default_factory=dict)
    places: Mapping[str, Location] = field(default_factory=dict)
    loops: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Python's names for d0...

    def of(self, name: str) -> Choices:
        return self.ops.get(name) or Choices()

    def refusal(self, name: str, message: str, remedy: str = "") -> CompileError:
        names = {f"d{number}": each for number, each in enumerate(self.loops.get(name, ()))}
        message, remedy = (
            re.sub(r"\bd\d+\b", lambda loop: names.get(loop[0], loop[0]), text)
            for text in (message, remedy)
        )
        return ScheduleError(f"the schedule of '{name}' {message}", self.places.get(name), remedy)


def schedule_of(module: ir.Module, path: Path | None) -> Schedule:
    """A file's tables take the place of those that a schedule in Python gave."""
    file = read_schedule(path)
    given = {name: each for name, each in given_keys(module, "op").items() if name not in file.ops}
    places = {name: Location(*each["place"]) for name, each in given.items()}
    loops = {name: each["loops"] for name, each in given.items()}
    own = Schedule({}, {**places, **file.places}, loops)
    ops = {name: _choices(own, name, each["keys"]) for name, each in given.items()}
    return replace(own, ops={**ops, **file.ops})


def read_schedule(path: Path | None) -> Schedule:
    if path is None:
        return Schedule()
    file, text = display_name(path), read_text(path)
    table = read_toml(file, text)
    tables = table.pop("op", {})
    version = table.pop("format", 1)
    if isinstance(version, int) and version > 1:
        raise CompileError(
            "this schedule has a newer format", Location(file), "upgrade npu-compile"
        )
    if version != 1:
        raise CompileError("a schedule's format is a number", Location(file), "write format = 1")
    if table or not isinstance(tables, dict):
        message = f"a schedule has no key '{next(iter(table), 'op')}' outside an operation's table"
        raise CompileError(message, Location(file), 'start each table with [op."NAME"]')
    places = key_locations(file, text)
    schedule = Schedule({}, {name: places.get(("op", name), Location(file)) for name in tables})
    return Schedule({n: _choices(schedule, n, keys) for n, keys in tables.items()}, schedule.places)


def _choices(schedule: Schedule, name: str, keys: object) -> Choices:
    if not isinstance(keys, dict):
        raise schedule.refusal(name, "is not a table")
    operands = {key: keys.pop(key) for key in list(keys) if OPERAND.fullmatch(key)}
    try:
        return Choices.model_validate(keys | {"operands": operands})
    except ValidationError as failure:
        fault = failure.errors()[0]
        path = [str(step) for step in fault["loc"] if step != "operands"]
        if fault["type"] == "extra_forbidden":
            known = [*Choices.model_fields, *OperandChoices.model_fields]
            remedy = did_you_mean(path[-1], known) or "docs/guide/schedules.md lists the keys"
            raise schedule.refusal(
                name, f"has the unknown key '{'.'.join(path)}'", remedy
            ) from None
        value = json.dumps(fault["input"], default=str)
        rule = fault["msg"].replace("Input should be", "it must be").lower()
        remedy = _RULES.get(fault["type"], rule)
        raise schedule.refusal(name, f"cannot have {value} in '{path[0]}'", remedy) from None


def schedule_text(choices: Mapping[str, Choices], notes: Mapping[str, str]) -> str:
    operations = tomlkit.table(is_super_table=True)
    for name, chosen in choices.items():
        table = tomlkit.table()
        if name in notes:
            table.add(tomlkit.comment(notes[name]))
        # Naming a unit would also change which hardware is made, so that is left to the user.
        table.add(tomlkit.comment(f'unit = "{chosen.unit}"'))
        keys = chosen.model_dump(exclude_none=True, exclude={"unit"})
        keys |= keys.pop("operands")
        for key, value in keys.items():
            table[key] = _inline(value) if isinstance(value, dict) else value
        operations.add(SingleKey(name, KeyType.Basic), table)
    return HEADING + tomlkit.dumps({"format": 1, "op": operations})


def _inline(keys: dict[str, object]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(keys)
    return table


@dataclass(frozen=True)
class ChooseUnits(Pass):
    """Marks the generics for which a schedule names a unit, before hardware is made for them."""

    name: ClassVar[str] = "choose-units"
    schedule: Path | None = None
    as_written: bool = False

    def apply(self, module: ir.Module) -> None:
        if self.as_written:
            marks.put(entry_function(module), marks.AS_WRITTEN, ir.UnitAttr.get())
        schedule = schedule_of(module, self.schedule)
        for op in walk(module, "linalg.generic"):
            if unit := schedule.of(marks.text(op, marks.NAME) or "").unit:
                marks.put(op, marks.UNIT, unit)
