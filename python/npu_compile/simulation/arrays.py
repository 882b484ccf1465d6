"""Users' arrays: reading and writing .npy files, and checking them against the signature."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.lowering.signature import Port, Signature
from npu_compile.support.errors import CompileError, Location, counted
from npu_compile.support.files import read_bytes

_SAVE = "write it with numpy.save"


def read_inputs(paths: Sequence[Path], signature: Signature) -> list[Array]:
    check_count(len(paths), signature)
    return [
        conformed(read_array(path), signature, number, Location(str(path)))
        for number, path in enumerate(paths)
    ]


def write_output(path: Path, values: Array) -> None:
    """The .npy format has no bf16, so that is widened."""
    with path.open("wb") as stream:  # Given a name, NumPy would add a suffix to it.
        np.save(stream, values.astype(np.float32) if values.dtype.name == "bfloat16" else values)


def check_count(given: int, signature: Signature) -> None:
    if given != len(signature.arguments):
        wanted = ", ".join(map(str, signature.arguments))
        raise CompileError(
            f"{signature.name} takes {counted(len(signature.arguments), 'argument')} ({wanted}),"
            f" but got {counted(given, 'input')}",
            remedy="give one --input for each argument, in order, or none for random inputs",
        )


def conformed(
    values: Array, signature: Signature, number: int, file: Location | None = None
) -> Array:
    """Gives `values` as argument `number` takes them. Nothing is rounded or cut to fit."""
    port = signature.arguments[number]
    what, element = f"argument {number} is {port}", port.element
    if values.shape != port.shape:
        message = f"{what}, of shape {port.shape}, but the input has shape {values.shape}"
        remedy = "reshape the input, or compile for its shape"
        if file and values.ndim and values.shape[1:] == port.shape:
            remedy = f"to run each along its first axis, add --calls {len(values)}"
        raise CompileError(message, file, remedy)
    if values.dtype.kind in "iufc":
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    values = _reinterpreted(values, port)
    if values.dtype != element.dtype:
        wanted = "uint16 bits, or exact float32" if element.name == "bf16" else element.dtype
        message = f"{what}, which takes {wanted}, but the input is {values.dtype}"
        raise CompileError(message, file, _how_to_convert(values.dtype, element.dtype))
    if element.is_integer and values.size:
        least, most = element.range
        for value in (int(values.min()), int(values.max())):
            if not least <= value <= most:
                message = f"{what}, from {least} to {most}, but the input holds {value}"
                raise CompileError(message, file, "keep its values in that range")
    return values


def _how_to_convert(given: np.dtype[Any], wanted: np.dtype[Any]) -> str:
    """A quantised model would take cast samples or pixels, and give nonsense for them."""
    if wanted in (np.int8, np.uint8, np.int16) and (given.kind == "f" or given == np.uint8):
        return "a quantised model takes round(x / scale) + zero_point; for others, use astype"
    same_size = given.itemsize == wanted.itemsize
    return "convert it with astype" + ", or keep its bits with view" * same_size


def _reinterpreted(values: Array, port: Port) -> Array:
    """Converts the elements for which NumPy has no single type."""
    name, dtype = port.element.name, port.element.dtype
    if name == "index" and values.dtype == np.int32:
        return values.astype(dtype)
    if name == "bf16" and values.dtype in (np.dtype("V2"), np.dtype(np.uint16)):
        return values.view(dtype)
    if name == "bf16" and values.dtype == np.float32 and not (values.view(np.uint32) << 16).any():
        return values.astype(dtype)
    return values


def read_array(path: Path) -> Array:
    data, where = read_bytes(path), Location(str(path))
    if data.startswith(b"PK"):
        raise CompileError(
            "this is an .npz archive", where, "save each of its arrays as a .npy file"
        )
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        raise CompileError("this is not a .npy file", where, _SAVE)
    try:
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as failure:  # NumPy passes on whatever parsing a damaged header raises.
        if "allow_pickle" in str(failure):
            message = "the file holds pickled Python objects, which are never loaded"
            raise CompileError(message, where, "save an array of numbers") from None
        raise CompileError("the .npy file is damaged or cut short", where, _SAVE) from None
