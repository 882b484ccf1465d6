"""Finds the bit of the RTL that one of Yosys's names stands for, from the types that slang sees."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pyslang.ast import Compilation, SymbolKind
from pyslang.syntax import SyntaxTree

from npu_compile.toolchain.flat import Design

# Yosys writes a memory's word or a port's bit in brackets, and any other bit in parentheses.
_NAME = re.compile(r"(.*?)(?:\[(\d+)\])?(?:\((\d+)\))?")


@dataclass(frozen=True)
class Bit:
    variable: str  # This is its path from the top, as in "u_fabric.u_control.flags_q".
    selection: str  # This leads from the variable to the bit, as in "[1].bounds[3]".
    offset: int  # Verilator stores it so many bits into the variable.
    bytes: int  # Verilator stores the variable in so many.

    def __str__(self) -> str:
        return self.variable + self.selection


def from_the_driver(names: Sequence[str]) -> list[str]:
    """Orders the names of one net, starting with that in the module which drives it."""
    parts = {name: re.sub(r"[\[(][^.]*$", "", name).rpartition(".") for name in names}
    entered = tuple(scope + dot for scope, dot, leaf in parts.values() if dot and leaf[-2:] == "_i")

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        leaf = parts[name][2]
        is_register = re.search(r"_q\d*$", leaf) is not None
        is_minor = leaf.startswith(("_", "unused"))
        return not is_register, name.startswith(entered), is_minor, -name.count(".")

    return sorted(names, key=rank)


class Signals:
    def __init__(self, design: Design) -> None:
        self._compilation = Compilation()
        texts = (file.read_text("utf-8-sig", "replace") for file in design.files)
        self._compilation.addSyntaxTree(SyntaxTree.fromText("\n".join(texts)))
        tops = {each.name: each for each in self._compilation.getRoot().topInstances}
        self._scope = _instance_of(design.top, tops.values())
        self._types: dict[str, Any] = {}

    def best(self, names: Sequence[str]) -> Bit | None:
        return next(filter(None, map(self.bit, from_the_driver(names))), None)

    def bit(self, name: str) -> Bit | None:
        found = _NAME.fullmatch(name)
        assert found
        variable, word, bit = found.groups()
        if (kind := self._type(variable)) is None:
            return None
        ranges = []
        while kind.isUnpackedArray:
            ranges.append(kind.fixedRange)
            kind = kind.arrayElementType.canonicalType
        if not kind.isIntegral:
            return None
        if not ranges:
            number = _position(kind, int(bit or word or 0))
            return Bit(variable, _selection(kind, number), number, _stored_bytes(kind.bitWidth))
        element, number = divmod(int(bit or 0), kind.bitWidth)
        indices: list[int] = []
        # Yosys puts an array's rightmost element in the low bits.
        for each in reversed(ranges[1:] if word else ranges):
            element, step = divmod(element, each.width)
            indices.insert(0, _index(each, step))
        indices = [int(word), *indices] if word else indices
        place = 0
        for index, each in zip(indices, ranges, strict=True):
            place = place * each.width + index - each.lower
        size = _stored_bytes(kind.bitWidth)
        selection = "".join(f"[{index}]" for index in indices) + _selection(kind, number)
        elements = math.prod(each.width for each in ranges)
        return Bit(variable, selection, 8 * size * place + number, size * elements)

    def _type(self, variable: str) -> Any:
        if variable not in self._types:
            is_path = re.fullmatch(r"[\w.\[\]]+", variable)
            symbol: Any = self._scope.lookupName(variable) if is_path else None
            is_signal = symbol is not None and symbol.kind in (SymbolKind.Variable, SymbolKind.Net)
            self._types[variable] = symbol.type.canonicalType if is_signal else None
        return self._types[variable]


def _instance_of(module: str, instances: Iterable[Any]) -> Any:
    """The body of `module`, which may lie inside a wrapper."""
    waiting = list(instances)
    for each in waiting:
        if each.definition.name == module:
            return each.body
        waiting += [member for member in each.body if member.kind == SymbolKind.Instance]
    raise LookupError(module)


def _position(kind: Any, index: int) -> int:
    """Yosys numbers the bits of a plain vector as they were declared, and others from 0."""
    if kind.kind == SymbolKind.PackedArrayType and kind.arrayElementType.bitWidth == 1:
        return abs(index - int(kind.fixedRange.right)) if kind.bitWidth > 1 else 0
    return index


def _index(span: Any, steps: int) -> int:
    """The index that lies so many steps from the right end of a range."""
    return int(span.right + (steps if span.left >= span.right else -steps))


def _stored_bytes(bits: int) -> int:
    return next((size for size in (1, 2, 4, 8) if bits <= 8 * size), 4 * -(-bits // 32))


def _selection(kind: Any, bit: int) -> str:
    """Names a bit of a packed type by its fields and indices."""
    kind = kind.canonicalType
    if kind.kind == SymbolKind.PackedStructType:
        field = max((f for f in kind if f.bitOffset <= bit), key=lambda f: f.bitOffset)
        return f".{field.name}{_selection(field.type, bit - field.bitOffset)}"
    if kind.kind == SymbolKind.PackedArrayType:
        step, bit = divmod(bit, kind.arrayElementType.bitWidth)
        return f"[{_index(kind.fixedRange, step)}]{_selection(kind.arrayElementType, bit)}"
    return f"[{bit}]" if kind.bitWidth > 1 else ""
