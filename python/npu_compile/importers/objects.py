"""Turns the objects that a caller in Python gives into the files and arrays of a compile."""

import inspect
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_compile.importers import python_file
from npu_compile.lang.schedule import whole_schedule
from npu_compile.lowering.signature import Port
from npu_compile.support.errors import CompileError


@contextmanager
def as_files(
    source: object, inputs: Any, entry: str | Sequence[str] | None
) -> Iterator[tuple[Path, dict[str, Path]]]:
    """Gives the source as a file. Each entry point of a PyTorch module has one of its own."""
    torch = _loaded_torch()
    if not (entry and inputs is not None and torch and isinstance(source, torch.nn.Module)):
        with _as_file(source, inputs) as file:
            yield file, {}
        return
    from npu_compile.importers.pytorch.program import export_entries

    if isinstance(entry, str):
        if entry != "main" and not hasattr(source, entry):
            raise CompileError(f"the module has no method '{entry}'", remedy="leave entry out")
        inputs, entry = {entry: inputs}, [entry]
    if not isinstance(inputs, Mapping) or set(inputs) != set(entry):
        example = ", ".join(f"{name!r}: (...)" for name in entry)
        remedy = f"pass inputs={{{example}}}"
        raise CompileError("each entry point needs example inputs of its own", remedy=remedy)
    with tempfile.TemporaryDirectory(prefix="npu-module-") as folder:
        files = export_entries(source, {name: inputs[name] for name in entry}, Path(folder))
        yield files[entry[0]], files


@contextmanager
def _as_file(source: object, inputs: Any) -> Iterator[Path]:
    if isinstance(source, str | PathLike):
        if isinstance(source, str) and "\n" in source and not os.path.lexists(source):
            remedy = "save the text in a .mlir file, and give that"
            raise CompileError("the source is a file's path, not its text", remedy=remedy)
        if inputs is not None:
            raise CompileError("inputs is for a torch.nn.Module", remedy="for a file, use shapes")
        yield Path(source)
        return
    if python_file.is_program(source := whole_schedule(source)):
        if inputs is not None:
            raise CompileError("a kernel needs no inputs", remedy="its arguments have their types")
        with tempfile.TemporaryDirectory(prefix="npu-kernel-") as folder:
            yield python_file.export(source, Path(folder))
        return
    if not ((torch := _loaded_torch()) and isinstance(source, torch.nn.Module)):
        remedy = "give a kernel, its schedule or a torch.nn.Module, or save it and give the path"
        if inspect.isfunction(source):
            remedy = "decorate it with @kernel from npu_compile.lang, or with @triton.jit"
        raise CompileError(f"cannot compile a {type(source).__name__}", remedy=remedy)
    if inputs is None:
        remedy = "pass the arguments of one call, as in inputs=(x,)"
        raise CompileError("a torch.nn.Module needs example inputs", remedy=remedy)
    from npu_compile.importers.pytorch.program import export

    with tempfile.TemporaryDirectory(prefix="npu-module-") as folder:
        yield export(source, inputs, Path(folder))


def as_array(value: object) -> NDArray[Any] | None:
    """A NumPy array or a PyTorch tensor is one, and anything else is not."""
    if (torch := _loaded_torch()) and isinstance(value, torch.Tensor):
        from npu_compile.importers.pytorch.arrays import to_array

        return to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray) else None


def as_samples(given: Any) -> tuple[Path | NDArray[Any], ...]:
    def samples(each: Any) -> Path | NDArray[Any]:
        if isinstance(each, str | PathLike):
            return Path(each)
        if (array := as_array(each)) is None:
            remedy = "give an array, a tensor or a .npy file for each input, in order"
            raise CompileError(f"cannot calibrate on a {type(each).__name__}", remedy=remedy)
        return array

    several = isinstance(given, list | tuple)
    return tuple(map(samples, given if several else () if given is None else [given]))


def as_argument(value: ArrayLike, port: Port) -> NDArray[Any]:
    """Python's numbers have no width, so they take the argument's. Arrays are never converted."""
    if (array := as_array(value)) is not None:
        return array
    try:
        array = np.asarray(value)
    except ValueError:
        message = f"an argument is {port}, but got lists of different lengths"
        raise CompileError(message, remedy=f"give it the shape {port.shape}") from None
    if isinstance(value, np.generic) or array.dtype.kind not in "biufc":
        return array
    if not port.element.is_integer:
        return array.astype(port.element.dtype) if array.dtype.kind != "c" else array
    with np.errstate(invalid="ignore"):
        converted = array.real.astype(port.element.dtype)
    return converted if np.array_equal(converted, array) else array


def _loaded_torch() -> Any:
    """Whoever has a module or a tensor has imported PyTorch. Nobody else should wait for it."""
    return sys.modules.get("torch")
