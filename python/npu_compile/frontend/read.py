"""From a user's MLIR to a verified module of linalg. Call these inside `dialects.base.context`."""

from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.syntax import BYTECODE_MAGIC, parse_bytecode
from npu_compile.frontend import forms
from npu_compile.frontend.entry import select_entry
from npu_compile.frontend.oversize import check_limits
from npu_compile.frontend.shapes import Shapes, pin_shapes
from npu_compile.frontend.spellings import parse_any_version
from npu_compile.frontend.stablehlo import lower_stablehlo, register_stablehlo
from npu_compile.frontend.tosa import lower_tosa, tosa_operations
from npu_compile.frontend.unfilled import warn_of_unfilled_sums
from npu_compile.frontend.unsupported import refuse_negative_pads
from npu_compile.support.errors import CompileError, Location
from npu_compile.support.files import decode, display_name, read_bytes

_MLIR_SUFFIXES = ("", ".mlir", ".mlirbc")
_DIALECTS = {
    *("affine", "arith", "bufferization", "builtin", "cf", "complex", "func", "index", "linalg"),
    *("llvm", "math", "memref", "ml_program", "scf", "tensor", "ub", "vector"),
}


def read_program(
    path: Path | str, entry: str | None = None, shapes: Shapes | None = None
) -> ir.Module:
    """A program to compile: its entry is marked, and its shapes are static."""
    module = _read_mlir(path)
    select_entry(module, entry)
    warn_of_unfilled_sums(module)
    refuse_negative_pads(module)  # The steps below may fold one away.
    lower_stablehlo(module)
    pin_shapes(module, shapes or {}, batch=1 if tosa_operations(module) else None)
    lower_tosa(module)
    check_supported(entry_function(module))
    check_limits(module)
    return module


def read_module(path: Path | str) -> ir.Module:
    """All the functions in an MLIR file, whatever their shapes."""
    module = _read_mlir(path)
    lower_stablehlo(module)
    lower_tosa(module)
    return module


def _read_mlir(path: Path | str) -> ir.Module:
    name, data, suffix = display_name(path), read_bytes(path), Path(path).suffix.lower()
    if suffix not in _MLIR_SUFFIXES:
        remedy = (
            "give linalg or TOSA in a .mlir file, a .py kernel, or a .tflite, .onnx or .pt2 model"
        )
        raise CompileError(f"cannot read '{suffix}' files", Location(name), remedy)
    if data[4:8] == b"TFL3":
        remedy = "give it as a file whose name ends in .tflite"
        raise CompileError("this is a TensorFlow Lite model, not MLIR", Location(name), remedy)
    if data.startswith(BYTECODE_MAGIC) and b"StableHLO_v" in data[:64]:
        remedy = "export it as text, as jax.jit(f).lower(...).as_text() does"
        raise CompileError("cannot read StableHLO's portable format", Location(name), remedy)
    text = None if data.startswith(BYTECODE_MAGIC) else decode(data, name)
    if b"stablehlo" in data if text is None else "stablehlo" in text or "chlo." in text:
        register_stablehlo()
    module = parse_bytecode(data, name) if text is None else parse_any_version(text, name)
    forms.drop_transform_scripts(module)
    forms.unwrap_modules(module)
    if not len(module.body.operations):
        cause = "the file holds no operations" if data.strip() else "the file is empty"
        raise CompileError(cause, Location(name), "it should hold a func.func with linalg in it")
    check_limits(module)
    forms.expand_sparse_constants(module)
    forms.lower_affine_on_tensors(module)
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
