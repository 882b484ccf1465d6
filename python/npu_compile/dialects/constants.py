"""The values of constant tensors, read and written without passing through text."""

import ctypes
import io
from hashlib import sha256
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir._mlir_libs import _mlir

from npu_compile.dialects.elements import SUPPORTED, Array, Element
from npu_compile.support.errors import CompileError

_RESOURCE_SECTION = 5  # MLIR's bytecode numbers it so.

_CAPSULE = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_NEW_CAPSULE = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_C_API = ctypes.CDLL(_mlir.__file__)
_CAPSULE_NAME = b"torch_mlir.ir.Attribute._CAPIPtr"


def _ask(function: str, attribute: ir.Attribute, result: Any = ctypes.c_void_p) -> Any:
    """Calls a function of MLIR's C API that the bindings do not offer."""
    call = ctypes.CFUNCTYPE(result, ctypes.c_void_p)((function, _C_API))
    return call(_CAPSULE(attribute._CAPIPtr, _CAPSULE_NAME))


def _as_dense(attribute: ir.Attribute) -> ir.Attribute:
    """Stands in for the bindings' own downcast, which fails on complex elements."""
    # A cast that fails prints the whole constant into its message, so each is asked about first.
    if _ask("mlirAttributeIsADenseIntElements", attribute, ctypes.c_bool):
        return ir.DenseIntElementsAttr(attribute)
    if _ask("mlirAttributeIsADenseFPElements", attribute, ctypes.c_bool):
        return ir.DenseFPElementsAttr(attribute)
    return ir.DenseElementsAttr(attribute)


with ir.Context():
    _DENSE = ir.Attribute.parse("dense<0> : tensor<i8>").typeid
    _mlir.register_type_caster(_DENSE, replace=True)(_as_dense)


def constant_array(attribute: ir.Attribute) -> Array:
    """The values of a dense, sparse or dense_resource attribute. The array is read-only."""
    element, shape = Element(str(attribute.type.element_type)), attribute.type.shape
    if not element.supported:
        raise CompileError(
            f"constants of {element.name} are not supported", remedy=f"use {SUPPORTED}"
        )
    if 0 in shape:
        return np.zeros(shape, element.dtype)
    if isinstance(attribute, ir.DenseElementsAttr):
        return np.broadcast_to(_dense_array(attribute, element), shape)
    if is_sparse(attribute):
        return _sparse_array(attribute, element)
    if not is_resource(attribute):
        raise CompileError("this constant is not dense", remedy="write it as dense<...>")
    return _resource_array(attribute, element).reshape(shape)


def content_of(values: Array) -> str:
    """A digest of the bytes, which tells equal constants whatever their shapes."""
    return sha256(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data).hexdigest()


def is_sparse(attribute: ir.Attribute) -> bool:
    return bool(_ask("mlirAttributeIsASparseElements", attribute, ctypes.c_bool))


def is_resource(attribute: ir.Attribute) -> bool:
    return bool(_ask("mlirAttributeIsADenseResourceElements", attribute, ctypes.c_bool))


def constant_attribute(values: Array, element_type: ir.Type) -> ir.Attribute:
    """A dense tensor of `values`, which hold either the element's values or its bits."""
    element = Element(str(element_type))
    data = values.astype(np.int64) if element.name == "index" else element.stored(values)
    data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
    if element.name != "index":
        data = np.ascontiguousarray(data.reshape(-1, element.bytes)[:, : _raw_bytes(element)])
    kind = ir.RankedTensorType.get(values.shape, element_type)
    return ir.DenseElementsAttr.get(data.reshape(-1), type=kind)


def _raw_bytes(element: Element) -> int:
    """An element's size inside an attribute."""
    return 8 if element.name == "index" else -(-element.bits // 8)


def _dense_array(attribute: ir.Attribute, element: Element) -> Array:
    """Python's buffer protocol lacks bf16, complex and odd widths, so this asks MLIR's C API."""
    shape = () if attribute.is_splat else attribute.type.shape
    width, count = _raw_bytes(element), int(np.prod(shape))
    address = _ask("mlirDenseElementsAttrGetRawData", attribute)
    raw = (ctypes.c_uint8 * (count * width)).from_address(address)
    vars(raw)["owner"] = attribute  # The bytes are its context's, which must last as long.
    data = np.frombuffer(memoryview(raw).toreadonly(), np.uint8).reshape(count, width)
    if width == element.dtype.itemsize and element.bits % 8 == 0:
        return data.view(element.dtype).reshape(shape)
    if width < element.bytes:
        data = np.pad(data, [(0, 0), (0, element.bytes - width)])
    return element.loaded(data).reshape(shape)


def _sparse_array(attribute: ir.Attribute, element: Element) -> Array:
    def part(name: str) -> Array:
        pointer = _ask(f"mlirSparseElementsAttrGet{name}", attribute)
        capsule = _NEW_CAPSULE(pointer, _CAPSULE_NAME, None)
        return constant_array(ir.Attribute._CAPICreate(capsule).maybe_downcast())

    values, dense = part("Values"), np.zeros(attribute.type.shape, element.dtype)
    steps = np.array(dense.strides, np.int64) // dense.itemsize
    places = part("Indices").reshape(len(values), dense.ndim) @ steps
    places, first = np.unique(places, return_index=True)  # MLIR takes an index's first value.
    dense.reshape(-1)[places] = values[first]
    return dense


def _resource_array(attribute: ir.Attribute, element: Element) -> Array:
    """The bindings hide a resource's data, so this cuts it from bytecode that holds only it."""
    holder = ir.Module.create()
    holder.operation.attributes["npu.value"] = attribute
    stream = io.BytesIO()
    holder.operation.write_bytecode(stream)
    section = _section(stream.getbuffer(), _RESOURCE_SECTION)
    size = int(np.prod(attribute.type.shape)) * element.dtype.itemsize
    if len(section) < size:
        raise CompileError(
            "the data of a dense_resource constant is missing",
            remedy="export the model with its weights, not with large constants elided",
        )
    return np.frombuffer(section[len(section) - size :], element.dtype)


def _section(code: memoryview, wanted: int) -> memoryview:
    at = bytes(code[:256]).index(0, _varint(code, 4)[1]) + 1  # This skips the file's header.
    while at < len(code):
        kind = code[at]
        size, at = _varint(code, at + 1)
        if kind & 0x80:
            alignment, at = _varint(code, at)
            at += -at % alignment
        if kind & 0x7F == wanted:
            return code[at : at + size]
        at += size
    return code[:0]


def _varint(code: memoryview, at: int) -> tuple[int, int]:
    """Returns a number and the offset after it. Its first byte's trailing zeros give its length."""
    length = (code[at] & -code[at]).bit_length()
    return int.from_bytes(code[at : at + length], "little") >> length, at + length
