"""From a user's file to a verified module of linalg. Call these inside `dialects.base.context`."""

from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.syntax import BYTECODE_MAGIC, parse, parse_bytecode
from npu_compile.errors import CompileError, Location
from npu_compile.files import decode, display_name, read_bytes
from npu_compile.frontend.entry import select_entry
from npu_compile.frontend.shapes import Shapes, pin_shapes

_MLIR_SUFFIXES = ("", ".mlir", ".mlirbc")
_DIALECTS = {
    *("affine", "arith", "bufferization", "builtin", "cf", "complex", "func", "index", "linalg"),
    *("llvm", "math", "memref", "ml_program", "scf", "tensor", "tosa", "ub", "vector"),
}


def read_program(
    path: Path | str, entry: str | None = None, shapes: Shapes | None = None
) -> ir.Module:
    """A program to compile: its entry is marked, and its shapes are static."""
    module = _read(path)
    select_entry(module, entry)
    pin_shapes(module, shapes or {})
    _check_operations(entry_function(module))
    return module


def read_module(path: Path | str) -> ir.Module:
    """The functions in a file as they are written, whatever their shapes."""
    return _read(path)


def is_model(path: Path | str) -> bool:
    return Path(path).suffix.lower() == ".tflite"


def _read(path: Path | str) -> ir.Module:
    name, data, suffix = display_name(path), read_bytes(path), Path(path).suffix.lower()
    if suffix not in _MLIR_SUFFIXES:
        raise CompileError(
            f"cannot read '{suffix}' files",
            Location(name),
            "give linalg or TOSA in a .mlir file, or a .tflite model",
        )
    if data.startswith(BYTECODE_MAGIC):
        module = parse_bytecode(data, name)
    else:
        module = parse(decode(data, name), name)
    if not len(module.body.operations):
        remedy = "it should hold a func.func with linalg operations"
        raise CompileError(
            "the file is empty" if not data.strip() else "the file holds no operations",
            Location(name),
            remedy,
        )
    return module


def _check_operations(entry: ir.Operation) -> None:
    for op in walk(entry):
        if op.name.partition(".")[0] not in _DIALECTS:
            raise error_at(op, f"cannot compile '{op.name}'", "lower it to linalg or TOSA first")
