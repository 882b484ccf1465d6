"""From a user's file of any kind to linalg. Call these inside `dialects.base.context`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from torch_mlir import ir

from npu_compile.frontend.entry import select_entry
from npu_compile.frontend.oversize import check_limits
from npu_compile.frontend.read import read_program
from npu_compile.frontend.shapes import Shapes, pin_shapes
from npu_compile.importers.network import Network
from npu_compile.importers.numbers import Numbers
from npu_compile.support import progress
from npu_compile.support.errors import CompileError, Location
from npu_compile.support.extras import missing_extra
from npu_compile.support.files import display_name, read_bytes


@dataclass(frozen=True)
class _Format:
    read: Callable[[bytes, Path, str | None, Shapes, Numbers], ir.Module]
    extra: str
    packages: tuple[str, ...]


def read_source(
    path: Path | str,
    entry: str | None = None,
    shapes: Shapes | None = None,
    numbers: Numbers | None = None,
) -> ir.Module:
    """A program to compile: its entry is marked, and its shapes are static."""
    numbers = numbers or Numbers()
    quantises = numbers.calibration is not None or numbers.weight_bits
    if quantises and Path(path).suffix.lower() not in (".onnx", ".pt2"):
        remedy = "for TFLite, let its converter quantise the model; MLIR is compiled as it is"
        message = "only ONNX and PyTorch models can be quantised"
        raise CompileError(message, Location(display_name(path)), remedy)
    if not is_model(path):
        return read_program(path, entry, shapes)
    data, known = read_bytes(path), _FORMATS[Path(path).suffix.lower()]
    if data.startswith(b"version https://git-lfs"):
        message = "this is a Git LFS pointer, not the model itself"
        raise CompileError(message, Location(display_name(path)), "run git lfs pull")
    _require(known, Path(path))
    with progress.step("importing the model"):
        module = known.read(data, Path(path), entry, shapes or {}, numbers)
    check_limits(module)
    return module


def is_model(path: Path | str) -> bool:
    return Path(path).suffix.lower() in _FORMATS


def is_a_network(path: Path | str) -> bool:
    """A framework wrote it. A kernel in Python is imported too, but means just what it says."""
    return is_model(path) and Path(path).suffix.lower() != ".py"


def has_one_function(path: Path | str) -> bool:
    """Each of several entry points is then the whole model, at shapes of its own."""
    return Path(path).suffix.lower() in (".onnx", ".pt2")


def _require(known: _Format, path: Path) -> None:
    if not all(map(find_spec, known.packages)):
        what = f"reading {path.suffix.lower()} files"
        raise missing_extra(what, known.extra, Location(display_name(path)))


def _read_tflite(
    data: bytes, path: Path, entry: str | None, shapes: Shapes, _: Numbers
) -> ir.Module:
    from npu_compile.importers.tflite.importer import import_tflite

    return import_tflite(data, display_name(path), entry, shapes)


def _read_onnx(
    data: bytes, path: Path, entry: str | None, shapes: Shapes, numbers: Numbers
) -> ir.Module:
    def read() -> Network:
        from npu_compile.importers.onnx.network import read_network

        return read_network(data, path, shapes, numbers.calibration)

    return _imported(read, path, entry, numbers)


def _read_pytorch(
    data: bytes, path: Path, entry: str | None, shapes: Shapes, numbers: Numbers
) -> ir.Module:
    def read() -> Network:
        from npu_compile.importers.pytorch.network import read_network

        return read_network(data, display_name(path), shapes, numbers.calibration)

    return _imported(read, path, entry, numbers)


def _read_python(
    data: bytes, path: Path, entry: str | None, shapes: Shapes, _: Numbers
) -> ir.Module:
    from npu_compile.importers.python_file import import_python

    module = import_python(data, path, entry)
    pin_shapes(module, shapes)
    return module


def _imported(
    read: Callable[[], Network], path: Path, entry: str | None, numbers: Numbers
) -> ir.Module:
    from npu_compile.importers.child import import_network

    module = import_network(read, display_name(path), numbers)
    select_entry(module, entry)
    return module


_FORMATS = {
    ".py": _Format(_read_python, "", ()),
    ".tflite": _Format(_read_tflite, "tflite", ("tflite",)),
    ".onnx": _Format(_read_onnx, "onnx", ("onnx", "onnxruntime")),
    ".pt2": _Format(_read_pytorch, "torch", ("torch",)),
}
