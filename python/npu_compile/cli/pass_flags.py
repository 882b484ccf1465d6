"""Turns `--name="option=value"` flags and `--pass-pipeline` into passes."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.support.errors import CompileError, did_you_mean
from npu_compile.target.architecture import Architecture
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.description import Npu
from npu_compile.target.existing import find_description, read_description

# The value of an option of these types is spelled as a path.
_LOADERS: dict[object, Callable[[Path], object]] = {
    Architecture: load_architecture,
    Npu: lambda path: read_description(find_description(path)),
}


class UsageError(CompileError):
    """A flag that names no pass, or an option that a pass does not have."""


@dataclasses.dataclass(frozen=True)
class UpstreamPass(Pass):
    """One of MLIR's own passes, nested under functions if it cannot run on a module."""

    name: ClassVar[str] = "upstream"
    pipeline: str

    def apply(self, module: ir.Module) -> None:
        run_upstream(module, self.pipeline)


@dataclasses.dataclass(frozen=True)
class PassMaker:
    ours: Mapping[str, type[Pass]]
    shared: Mapping[object, object]  # An omitted option gets the value that its type has here.

    def from_flag(self, flag: str) -> list[tuple[str, Pass]]:
        """The passes of one flag, with their names."""
        name, _, options = flag.lstrip("-").partition("=")
        if name == "pass-pipeline":
            whole = re.fullmatch(r"\s*builtin\.module\s*\((.*)\)\s*", options, re.DOTALL)
            elements = _split_pipeline(whole[1] if whole else options)
            return [self.from_element(element) for element in elements]
        return [self.from_element(f"{name}{{{options}}}" if options else name)]

    def from_element(self, element: str) -> tuple[str, Pass]:
        name, _, options = element.partition("{")
        if name in self.ours:
            return name, self.configured(self.ours[name], options.removesuffix("}"))
        complaint = ""
        for pipeline in (element, f"func.func({element})"):
            try:
                manager = PassManager.parse(f"builtin.module({pipeline})")
                manager.run(ir.Module.create().operation)  # MLIR checks the nesting only on a run.
            except ValueError as failure:
                complaint = complaint or str(failure)
                continue
            except ir.MLIRError as failure:
                if "unable to schedule" in str(failure):
                    continue
            return name, UpstreamPass(pipeline)
        if unknown := re.search(r"'([^']*)' does not refer to a registered pass", complaint):
            remedy = did_you_mean(unknown[1], self.ours) or "--help lists the flags and the passes"
            raise UsageError(f"there is no pass or flag '{unknown[1]}'", remedy=remedy)
        cause = re.search(r"error: (.*)", complaint)
        raise UsageError(f"cannot run '{element}': {cause[1] if cause else complaint.strip()}")

    def configured(self, kind: type[Pass], options: str) -> Pass:
        fields, types = options_of(kind), get_type_hints(kind)
        values: dict[str, Any] = {}
        flags = "|".join(map(re.escape, fields)) or "$"
        for option in filter(None, re.split(rf"\s+(?=[\w-]+=|(?:{flags})(?!\S))", options.strip())):
            key, equals, text = option.partition("=")
            if key not in fields:
                remedy = did_you_mean(key, fields) or f"its options: {', '.join(fields) or 'none'}"
                raise UsageError(f"the pass {kind.name} has no option '{key}'", remedy=remedy)
            name = fields[key].name
            values[name] = _convert(key, types[name], text.strip("'\"") if equals else "true")
        for key, field in fields.items():
            if field.name in values:
                continue
            if _required(types[field.name]) in self.shared:
                values[field.name] = self.shared[_required(types[field.name])]
            elif field.default is field.default_factory is dataclasses.MISSING:
                remedy = f'write --{kind.name}="{key}=..."'
                raise UsageError(f"the pass {kind.name} needs the option '{key}'", remedy=remedy)
        return kind(**values)


def options_of(kind: type[Pass]) -> dict[str, dataclasses.Field[Any]]:
    return {f.name.replace("_", "-"): f for f in dataclasses.fields(kind) if f.init}


def _required(type_: Any) -> Any:
    """Gives T for `T | None`, and any other type as it is."""
    members = [member for member in get_args(type_) if member is not NoneType]
    return members[0] if get_origin(type_) in (Union, UnionType) and len(members) == 1 else type_


def _convert(key: str, type_: Any, text: str) -> object:
    type_ = _required(type_)
    if type_ in _LOADERS:
        return _LOADERS[type_](Path(text))
    is_list = get_origin(type_) in (tuple, frozenset)
    try:
        return TypeAdapter(type_).validate_python(text.split(",") if is_list else text)
    except ValidationError as failure:
        remedy = failure.errors()[0]["msg"].replace("Input should be", "it must be")
        raise UsageError(f"the option '{key}' cannot be '{text}'", remedy=remedy) from None


def _split_pipeline(text: str) -> list[str]:
    elements, depth = [""], 0
    for character in text:
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            elements.append("")
        else:
            elements[-1] += character
    return [element.strip() for element in elements if element.strip()]
