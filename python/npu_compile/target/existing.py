"""Reads an NPU that an earlier compile made."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from npu_compile.support.errors import CompileError, Location
from npu_compile.support.files import location_in, read_text
from npu_compile.target.description import Npu
from npu_compile.target.generations import NEWEST
from npu_compile.target.identity import PLATFORM_KEYS, npu_id

_REMAKE = "restore the folder from a copy, or make the NPU again"


@dataclass(frozen=True)
class ExistingNpu:
    hw: Path
    description: Npu
    rtl: tuple[Path, ...]  # They are in compile order.


def load_npu(path: Path) -> ExistingNpu:
    file = find_description(path)
    description = read_description(file)
    return ExistingNpu(file.parent, description, _listed_files(file.parent))


def _listed_files(hw: Path) -> tuple[Path, ...]:
    """The files in files.f. An integrator may have added comments and a simulator's options."""
    listing = hw / "files.f"
    lines = read_text(listing).split("\n") if listing.is_file() else [listing.name]
    names = [re.sub(r"(^|\s)(#|//).*", "", line).strip() for line in lines]
    names = [name for name in names if name and not name.startswith(("+", "-"))]
    for name in names:
        if not _is_file(hw / name):
            raise CompileError(f"the NPU's {name[:200]} is missing", Location(str(hw)), _REMAKE)
    if not names:
        raise CompileError("this list of the NPU's files is empty", Location(str(listing)), _REMAKE)
    return tuple(hw / name for name in names)


def _is_file(path: Path) -> bool:
    with suppress(OSError):  # The name may be too long.
        return path.is_file()
    return False


def find_description(path: Path) -> Path:
    """`path` is an output folder, its hw/, or the npu.json in that."""
    for candidate in (path / "hw" / "npu.json", path / "npu.json", path):
        if candidate.suffix == ".json" and candidate.is_file():
            return candidate
    raise CompileError(
        "there is no NPU here: hw/npu.json is missing" if path.exists() else "no such folder",
        Location(str(path)),
        "name a folder that npu-compile made for the target npu, or its hw/",
    )


def read_description(file: Path) -> Npu:
    text, where = read_text(file), Location(str(file))
    try:
        record = json.loads(text)
    except json.JSONDecodeError as failure:
        where = location_in(str(file), text, failure.lineno, failure.colno)
        raise CompileError(
            f"the NPU's description is damaged: {failure.msg}", where, _REMAKE
        ) from None
    except (RecursionError, ValueError):  # It nests too deeply, or has a huge number.
        record = None
    version = record.get("format") if isinstance(record, dict) else None
    known = Npu.model_fields["format"].default
    if not isinstance(version, int):
        raise CompileError("this is not an NPU's description: it has no format", where, _REMAKE)
    if version > known:
        message = f"the NPU's description has format {version}, but this compiler reads {known}"
        raise CompileError(message, where, "upgrade npu-compile")
    if isinstance(generation := record.get("generation"), int) and generation > NEWEST:
        message = f"the NPU is of generation {generation}, but this compiler knows up to {NEWEST}"
        raise CompileError(message, where, "upgrade npu-compile")
    try:
        npu = Npu.model_validate_json(text)
    except ValidationError as failure:
        fault = failure.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
        raise CompileError(f"the NPU's description is damaged: {cause}", where, _REMAKE) from None
    if npu_id(record) != npu.id:  # Firmware for an edited file would pass its check of the id.
        free = ", ".join(f"memory.{key}" for key in PLATFORM_KEYS)
        message = "the NPU's description does not match its id, so it may not describe the RTL"
        raise CompileError(message, where, f"{_REMAKE}; only {free} may be edited")
    return npu
