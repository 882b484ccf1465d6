"""The keys that a schedule in Python recorded. They travel with its program, as an attribute."""

import json
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import walk
from npu_compile.support.errors import CompileError, Location
from npu_compile.target.architecture import Architecture
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.description import Npu


@dataclass(frozen=True)
class Setting:
    """A key of the architecture that a schedule needs."""

    key: str
    value: Any
    place: Location

    def refusal(self, found: str, remedy: str) -> CompileError:
        message = f"the schedule needs {self.key} = {json.dumps(self.value)}, but {found}"
        return CompileError(message, self.place, remedy)


def given_keys(module: ir.Module, part: str) -> dict[str, Any]:
    texts = (marks.text(function, marks.GIVEN) for function in walk(module, "func.func"))
    return dict(json.loads(next(filter(None, texts), "{}")).get(part, {}))


def given_settings(module: ir.Module) -> tuple[Setting, ...]:
    found = given_keys(module, "architecture").items()
    return tuple(Setting(key, each["value"], Location(*each["place"])) for key, each in found)


def with_settings(architecture: Architecture, settings: tuple[Setting, ...]) -> Architecture:
    """A flag or an architecture file may set the same keys only to the same values."""
    for setting in settings:
        section, name = setting.key.split(".")
        try:
            asked = load_architecture(None, [f"{setting.key}={json.dumps(setting.value)}"])
        except CompileError as error:
            raise CompileError(error.message, setting.place, error.remedy) from None
        part, value = getattr(architecture, section), getattr(getattr(asked, section), name)
        if name in part.model_fields_set and (other := getattr(part, name)) != value:
            raise setting.refusal(f"it is set to {json.dumps(other)}", "drop one of the two")
        changed = part.model_copy(update={name: value})
        architecture = architecture.model_copy(update={section: changed})
    return architecture


def check_settings(npu: Npu, settings: tuple[Setting, ...]) -> None:
    matrix = npu.matrix
    built = {
        "vector.lanes": npu.vector and npu.vector.lanes,
        "matrix.shape": matrix and "x".join(map(str, matrix.shape)),
        "matrix.dataflow": matrix and list(map(list, matrix.dataflow)),
        "scratchpad.banks": npu.scratchpad.banks,
    }
    for setting in settings:
        if (found := built[setting.key]) != setting.value:
            has = json.dumps(found) if found else "no such engine"
            raise setting.refusal(f"this NPU has {has}", "change the schedule, or make a new NPU")
