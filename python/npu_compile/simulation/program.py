"""DIR/run/: what npu-run needs to know of a compiled program, and its source for the reference."""

import io
import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch_mlir import ir

from npu_compile.dialects.base import error_at, walk
from npu_compile.dialects.constants import constant_array, constant_attribute, is_resource
from npu_compile.lowering.allocate import check_fits
from npu_compile.lowering.signature import Signature
from npu_compile.reference.host import Reference
from npu_compile.support.errors import AGAIN, CompileError, Location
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
    seal: str  # This hashes the signature and the source, which the host trusts.

    def reference(self, folder: Path) -> Reference:
        fast_math = self.fast_math or self.tolerance > 0
        return Reference(folder / SOURCE, self.signature, fast_math=fast_math)

    def executable(self, folder: Path) -> Path:
        return folder / "sw" / f"{self.signature.name}.elf"


def save_program(
    module: ir.Module,
    signature: Signature,
    folder: Path,
    memory: Memory,
    reordered: bool = False,
    target: Target = "npu",
) -> None:
    """Takes the module as it was read. `reordered` says that --fast-math was given."""
    check_fits(module, memory.mib)
    _inline_resources(module)
    module.operation.write_bytecode(source := io.BytesIO())
    program = Program(
        target=target, signature=signature, memory=memory, fast_math=reordered, seal=""
    )
    seal = _seal(program.model_dump_json().encode(), source.getvalue())
    program = program.model_copy(update={"seal": seal})
    (folder / RECORD).parent.mkdir(parents=True, exist_ok=True)
    (folder / RECORD).write_text(program.model_dump_json(indent=1) + "\n")
    (folder / SOURCE).write_bytes(source.getvalue())


def _seal(record: bytes, source: bytes) -> str:
    """Hashes the record as it is stored, so that a later release computes the same."""
    return digest([json.dumps(json.loads(record)["signature"]), source])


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
    if program.seal != _seal(record, _existing(folder / SOURCE).read_bytes()):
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
        remedy = f"compile a program for it first: npu-compile SOURCE --npu {folder}"
        return CompileError("this folder holds only hardware, so nothing can run", where, remedy)
    cause = "npu-compile left no program in this folder" if folder.is_dir() else "no such folder"
    if folder.is_file():
        cause = "this is a file, not a folder"
    return CompileError(cause, where, "name the folder that `npu-compile SOURCE -o DIR` wrote")
