"""From a user's file to a verified module of linalg. Call these inside `dialects.base.context`."""

from importlib.util import find_spec
from pathlib import Path

from torch_mlir import ir

from npu_compile import progress
from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.syntax import BYTECODE_MAGIC, parse, parse_bytecode
from npu_compile.errors import CompileError, Location
from npu_compile.files import decode, display_name, read_bytes
from npu_compile.frontend.entry import select_entry
from npu_compile.frontend.shapes import Shapes, pin_shapes
from npu_compile.frontend.tosa import lower_tosa, tosa_operations

_MLIR_SUFFIXES = ("", ".mlir", ".mlirbc")
_DIALECTS = {
    *("affine", "arith", "bufferization", "builtin", "cf", "complex", "func", "index", "linalg"),
    *("llvm", "math", "memref", "ml_program", "scf", "tensor", "ub", "vector"),
}


def read_program(
    path: Path | str, entry: str | None = None, shapes: Shapes | None = None
) -> ir.Module:
    """A program to compile: its entry is marked, and its shapes are static."""
    if is_model(path):
        return _read_tflite(path, entry, shapes or {})
    module = _read_mlir(path)
    select_entry(module, entry)
    pin_shapes(module, shapes or {}, batch=1 if tosa_operations(module) else None)
    lower_tosa(module)
    check_supported(entry_function(module))
    return module


def read_module(path: Path | str) -> ir.Module:
    """All the functions in an MLIR file, whatever their shapes."""
    module = _read_mlir(path)
    lower_tosa(module)
    return module


def is_model(path: Path | str) -> bool:
    return Path(path).suffix.lower() == ".tflite"


def _read_tflite(path: Path | str, entry: str | None, shapes: Shapes) -> ir.Module:
    name, data = display_name(path), read_bytes(path)
    if not (find_spec("tosa_converter_for_tflite") and find_spec("tflite")):
        raise CompileError(
            "reading .tflite files needs the extra 'tflite', which is not installed",
            Location(name),
            "in the project's folder, run scripts/setup or pip install '.[tflite]'",
        )
    from npu_compile.importers.tflite.importer import import_tflite

    with progress.step("importing the model"):
        return import_tflite(data, name, entry, shapes)


def _read_mlir(path: Path | str) -> ir.Module:
    name, data, suffix = display_name(path), read_bytes(path), Path(path).suffix.lower()
    if suffix not in _MLIR_SUFFIXES:
        remedy = "give linalg or TOSA in a .mlir file, or a .tflite model"
        raise CompileError(f"cannot read '{suffix}' files", Location(name), remedy)
    if data[4:8] == b"TFL3":
        remedy = "give it as a file whose name ends in .tflite"
        raise CompileError("this is a TensorFlow Lite model, not MLIR", Location(name), remedy)
    if data.startswith(BYTECODE_MAGIC):
        module = parse_bytecode(data, name)
    else:
        module = parse(decode(data, name), name)
    while [op.operation.name for op in module.body.operations] == ["builtin.module"]:
        wrapper = module.body.operations[0]
        for op in list(wrapper.regions[0].blocks[0].operations):
            op.move_before(wrapper)
        wrapper.operation.erase()
    if not len(module.body.operations):
        cause = "the file holds no operations" if data.strip() else "the file is empty"
        raise CompileError(cause, Location(name), "it should hold a func.func with linalg in it")
    return module


def check_supported(entry: ir.Operation) -> None:
    remedy = "lower it to linalg or TOSA first"
    for op in walk(entry):
        if op.name.partition(".")[0] not in _DIALECTS:
            raise error_at(op, f"cannot compile '{op.name}'", remedy)
        for result in op.results:
            is_shaped = isinstance(result.type, ir.ShapedType)
            if isinstance(result.type.element_type if is_shaped else result.type, ir.OpaqueType):
                raise error_at(op, f"unknown type {result.type}", remedy)
