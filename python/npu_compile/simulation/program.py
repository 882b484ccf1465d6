"""DIR/run/: what npu-run needs to know of a compiled program, and its source for the reference."""

import json
import shlex
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch_mlir import ir

from npu_compile.dialects.base import error_at, walk
from npu_compile.dialects.constants import constant_array, constant_attribute, is_resource
from npu_compile.lowering.allocate import check_fits
from npu_compile.lowering.entries import Library
from npu_compile.lowering.signature import Signature, c_name
from npu_compile.reference.host import Reference
from npu_compile.support.errors import AGAIN, CompileError, Location, did_you_mean
from npu_compile.target.architecture import Memory, Target
from npu_compile.toolchain.cache import digest

RECORD = "run/program.json"
SOURCE = "run/source.mlirbc"


class Program(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    target: Target = "npu"
    signature: Signature
    memory: Memory
    fast_math: bool = False
    # The first release stored this in place of `fast_math`, which is taken as given if it is not 0.
    tolerance: float = Field(default=0, exclude=True)
    seal: str  # This hashes the signatures and the sources, which the host trusts.
    stateful: bool = False
    # Only a program with several entry points has these. `signature` is that of the first.
    entries: dict[str, Signature] = {}
    library: str | None = None  # The files in sw/ have this name.

    @property
    def signatures(self) -> list[Signature]:
        return list(self.entries.values()) or [self.signature]

    def number_of(self, entry: str | None) -> int:
        """The first entry point is the default."""
        if entry is None or (not self.entries and c_name(entry) == self.signature.name):
            return 0
        if entry not in self.entries:
            names = list(self.entries) or [self.signature.name]
            remedy = did_you_mean(entry, names) or f"the program has {', '.join(names)}"
            raise CompileError(f"there is no entry point '{entry}'", remedy=remedy)
        return list(self.entries).index(entry)

    def reference(self, folder: Path, number: int = 0) -> Reference:
        fast_math = self.fast_math or self.tolerance > 0
        return Reference(folder / _source(number), self.signatures[number], fast_math=fast_math)

    def executable(self, folder: Path) -> Path:
        return folder / "sw" / f"{self.library or self.signature.name}.elf"


def save_program(
    module: ir.Module, signature: Signature, folder: Path, memory: Memory, fast_math: bool = False
) -> None:
    save_library(Library.of(module, signature), folder, memory, fast_math, "npu")


def save_library(
    library: Library, folder: Path, memory: Memory, fast_math: bool, target: Target
) -> None:
    """Takes the modules as they were read."""
    (folder / RECORD).parent.mkdir(parents=True, exist_ok=True)
    for number, entry in enumerate(library.entries):
        check_fits(entry.module, memory.mib)
        _inline_resources(entry.module)
        with (folder / _source(number)).open("wb") as stream:
            entry.module.operation.write_bytecode(stream)
    several = len(library.entries) > 1
    program = Program(
        target=target,
        signature=library.entries[0].signature,
        memory=memory,
        fast_math=fast_math,
        seal="",
        stateful=library.stateful,
        entries={entry.name: entry.signature for entry in library.entries if several},
        library=library.name if several else None,
    )
    seal = _seal(program.model_dump_json().encode(), folder)
    program = program.model_copy(update={"seal": seal})
    (folder / RECORD).write_text(program.model_dump_json(indent=1) + "\n")


def _source(number: int) -> str:
    return SOURCE.replace(".", f"{number}.") if number else SOURCE


def _seal(record: bytes, folder: Path) -> str:
    """Hashes the record as it is stored, so that a later release computes the same."""
    stored = json.loads(record)
    signatures = [stored["signature"], *list(stored.get("entries", {}).values())[1:]]
    sources = (_existing(folder / _source(n)).read_bytes() for n in range(len(signatures)))
    return digest([*map(json.dumps, signatures), *sources])


def _inline_resources(module: ir.Module) -> None:
    """Bytecode with a resource in it can be read back only from memory that is aligned for it."""
    for op in walk(module, "arith.constant", "memref.global"):
        key = "value" if op.name == "arith.constant" else "initial_value"
        if key in op.attributes and is_resource(value := op.attributes[key]):
            try:
                values = constant_array(value)
            except CompileError as error:
                raise error_at(op, error.message, error.remedy) from None
            op.attributes[key] = constant_attribute(values, value.type.element_type)


def load_program(folder: Path) -> Program:
    if not (folder / RECORD).is_file():
        raise _not_runnable(folder)
    record = (folder / RECORD).read_bytes()
    try:
        program = Program.model_validate_json(record)
    except ValidationError:
        message = "this file is damaged, or from another version of npu-compile"
        raise CompileError(message, Location(str(folder / RECORD)), AGAIN) from None
    if program.seal != _seal(record, folder):
        message = f"this file is damaged, or {RECORD} is"
        raise CompileError(message, Location(str(folder / SOURCE)), AGAIN)
    _existing(program.executable(folder))
    return program


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise CompileError("this file is missing", Location(str(file)), AGAIN)
    return file


def _not_runnable(folder: Path) -> CompileError:
    where = Location(str(folder))
    if (folder / "sw").is_dir():
        return CompileError(f"there is no {RECORD} beside this firmware", where, AGAIN)
    if (folder / "hw" / "npu.json").is_file() or (folder / "npu.json").is_file():
        command = f"npu-compile SOURCE --npu {shlex.quote(str(folder))}"
        remedy = f"compile a program for it first: {command}"
        return CompileError("this folder holds only hardware, so nothing can run", where, remedy)
    cause = "npu-compile left no program in this folder" if folder.is_dir() else "no such folder"
    if folder.is_file():
        cause = "this is a file, not a folder"
    return CompileError(cause, where, "name the folder that `npu-compile SOURCE -o DIR` wrote")
