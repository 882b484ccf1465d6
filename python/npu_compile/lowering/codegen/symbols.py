"""Gives every symbol a name of ours, and takes the data out of the module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.constants import constant_array, content_of
from npu_compile.dialects.elements import Array, Element
from npu_compile.lowering.allocate import ALIGNMENT, ARENA
from npu_compile.lowering.codegen.numerics import rename
from npu_compile.lowering.memrefs import buffer_bytes
from npu_compile.lowering.state import state_names
from npu_compile.support.errors import CompileError
from npu_compile.support.memory_map import SCRATCHPAD_SYMBOL


@dataclass(frozen=True)
class Data:
    symbol: str
    element: Element
    size: int  # This is in bytes, on the device.
    values: Array | None  # It is None for a buffer that is not initialised, or state of zeros.
    constant: bool
    state: bool = False

    @property
    def first(self) -> str:
        """A reset copies the state's first values from this symbol."""
        return f"{self.symbol}.first"


def name_functions(module: ir.Module, symbol: str) -> None:
    """Names the entry `symbol`. A dot keeps the other functions apart from anything in C."""
    entry = entry_function(module)
    defined = [op for op in walk(module, "func.func") if not op.opview.is_external]
    for number, op in enumerate(defined):
        if op != entry:
            rename(module, op, f"{symbol}.function{number}")
            op.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    rename(module, entry, symbol)


def name_scratchpad(module: ir.Module, prefix: str) -> str:
    """Gives the scratchpad a symbol per program, since one executable may drive several NPUs."""
    symbol = f"{prefix}.scratchpad"
    for op in walk(module, "memref.global"):
        if op.attributes["sym_name"].value == SCRATCHPAD_SYMBOL:
            rename(module, op, symbol)
    return symbol


class Pool:
    """The data of a library. Its entry points share state, equal constants and the arena."""

    def __init__(self, prefix: str, several: bool = False) -> None:
        self.prefix, self.several = prefix, several
        self._data: dict[object, Data] = {}

    @property
    def data(self) -> list[Data]:
        return list(self._data.values())

    def take(self, module: ir.Module) -> list[Data]:
        """Makes each memref.global external, so that no weights pass through LLVM."""
        defined = [op for op in walk(module, "memref.global") if "initial_value" in op.attributes]
        state, symbols = state_names(module), {}
        taken: dict[str, Data] = {}
        for op in defined:
            name = op.attributes["sym_name"].value
            item = _take(op, f"{self.prefix}.data{len(self._data)}", name in state)
            known = self._data.get(key := self._key(name, item, taken), item)
            self._data[key] = item = replace(known, size=max(known.size, item.size))
            op.attributes["sym_name"] = ir.StringAttr.get(item.symbol)
            symbols[name], taken[item.symbol] = item.symbol, item
        for op in walk(module, "memref.get_global"):
            name = op.attributes["name"].value
            op.attributes["name"] = ir.FlatSymbolRefAttr.get(symbols.get(name, name))
        return list(taken.values())

    def _key(self, name: str, item: Data, taken: Mapping[str, Data]) -> object:
        if item.state or name == ARENA:
            return name
        if self.several and item.values is not None:
            key = content_of(item.element.stored(item.values)), item.constant
            # One module cannot declare a symbol twice.
            if key not in self._data or self._data[key].symbol not in taken:
                return key
        return len(self._data)


def take_data(module: ir.Module, prefix: str) -> list[Data]:
    return Pool(prefix).take(module)


def _take(op: ir.Operation, symbol: str, state: bool) -> Data:
    kind, initial = op.attributes["type"].value, op.attributes["initial_value"]
    try:
        values = None if isinstance(initial, ir.UnitAttr) else constant_array(initial)
    except CompileError as error:
        raise error_at(op, error.message, error.remedy) from None
    del op.attributes["initial_value"]
    op.attributes["sym_visibility"] = ir.StringAttr.get("public")
    element, constant = Element(str(kind.element_type)), "constant" in op.attributes
    if "alignment" in op.attributes:
        del op.attributes["alignment"]  # `write_data` chooses it.
    if constant:
        del op.attributes["constant"]  # MLIR would crash trying to fold a load from it.
    if state and values is not None and not element.stored(values).tobytes().strip(b"\0"):
        values = None
    return Data(symbol, element, buffer_bytes(kind), values, constant, state)


def write_data(data: Sequence[Data], addresses: Mapping[str, int], work: Path) -> None:
    """Writes data.bin, and data.s, which defines `data` from it and symbols for `addresses`."""
    lines = [f".globl {symbol}\n.set {symbol}, {at:#x}" for symbol, at in addresses.items()]
    firsts = [
        replace(item, symbol=item.first, constant=True)
        for item in data
        if item.state and item.values is not None
    ]
    with (work / "data.bin").open("wb") as blob:
        for item in (*data, *firsts):
            if item.values is None:
                name = ".bss.npu_state" if item.state else ".bss.npu_buffers"
                section, contents = f'{name}, "aw", @nobits', f".zero {item.size}"
            else:
                section = '.rodata.npu_constants, "a"' if item.constant else '.data, "aw"'
                contents = f'.incbin "data.bin", {blob.tell()}, {item.size}'
                blob.write(item.element.stored(item.values).data)
            lines += [
                f".section {section}",
                f".balign {ALIGNMENT}",
                f".globl {item.symbol}",
                f".size {item.symbol}, {item.size}",
                f"{item.symbol}: {contents}",
            ]
    (work / "data.s").write_text("\n".join([*lines, ""]))
