"""Describes what the firmware's caller passes and gets, and the name that it calls."""

import math
import re
from dataclasses import dataclass

from torch_mlir import ir

from npu_compile.dialects.base import entry_function, error_at
from npu_compile.dialects.elements import SUPPORTED, Element
from npu_compile.lowering.memrefs import is_row_major, may_be_written

LONGEST_NAME = 64

# Importers call every model's entry the same, and two models must link into one program.
_ANONYMOUS = ("main", "main_graph", "forward")

# NAME.h and libNAME.a must not hide a standard header or library from the user's compiler.
_TAKEN = re.compile(
    r"[cm]|g|gcc|gloss|nosys|assert|complex|ctype|errno|fenv|float|inttypes|limits|locale|math"
    r"|setjmp|signal|std[a-z]+|strings?|tgmath|threads|time|uchar|unistd|wchar|wctype|features"
    r"|(npu|snrt)(_.*)?|\d.*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Port:
    """An argument or a result."""

    shape: tuple[int, ...]
    element: Element
    scalar: bool = False  # It is an argument that is passed by value.
    written: bool = False  # It is a result, or a memref argument that the function writes.

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.count * self.element.bytes

    def __str__(self) -> str:
        return "x".join([*map(str, self.shape), self.element.name])


@dataclass(frozen=True)
class Signature:
    name: str  # It is safe in C and in a file's name.
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]

    @property
    def symbol(self) -> str:
        """This names the C function. The suffix keeps it apart from keywords and the C library."""
        return f"{self.name}_run"

    @property
    def ports(self) -> dict[str, Port]:
        """The C function's parameters, by name."""
        named = {f"argument{number}": port for number, port in enumerate(self.arguments)}
        return named | {f"result{number}": port for number, port in enumerate(self.results)}

    @property
    def outputs(self) -> dict[str, Port]:
        """The results in order, then each argument that the function writes."""
        ports = list(self.ports.items())
        ordered = ports[len(self.arguments) :] + ports[: len(self.arguments)]
        return {name: port for name, port in ordered if port.written}


def read_signature(module: ir.Module, stem: str = "model", name: str = "") -> Signature:
    """`stem`, the source file's name, stands in where the entry has no telling name."""
    entry = entry_function(module)
    name = name or entry.attributes["sym_name"].value
    arguments = [
        _port(entry, value.type, isinstance(value.type, ir.MemRefType) and may_be_written(value))
        for value in entry.regions[0].blocks[0].arguments
    ]
    results = [_port(entry, kind, True) for kind in entry.attributes["function_type"].value.results]
    return Signature(c_name(stem if name in _ANONYMOUS else name), tuple(arguments), tuple(results))


def c_name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "model"
    return (f"model_{name}" if _TAKEN.fullmatch(name) else name)[:LONGEST_NAME].rstrip("_")


def _port(entry: ir.Operation, kind: ir.Type, written: bool) -> Port:
    def refuse(remedy: str) -> Exception:
        return error_at(entry, f"the entry function cannot take or return {kind}", remedy)

    shaped = isinstance(kind, ir.RankedTensorType | ir.MemRefType)
    element = Element(str(kind.element_type if shaped else kind))
    if not element.supported:
        raise refuse(f"use scalars, tensors or memrefs of {SUPPORTED}")
    if not shaped:
        if isinstance(kind, ir.ComplexType) and not written:
            raise refuse(f"pass it as tensor<{kind}>")
        return Port((), element, scalar=not written, written=written)
    if not kind.has_static_shape:
        raise refuse("give every size with --shape")
    if isinstance(kind, ir.RankedTensorType) and kind.encoding is not None:
        raise refuse("firmware takes dense row-major arrays: leave out the tensor's encoding")
    if isinstance(kind, ir.MemRefType) and not is_row_major(kind):
        raise refuse("use a row-major memref in the default memory space, and take a view of it")
    return Port(tuple(kind.shape), element, written=written)
