"""Reads and marks the symbols of object files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from npu_compile.support.errors import AGAIN, CompileError, Location

_GLOBAL, _WEAK = 1, 2


def symbols(path: Path) -> dict[str, int | None]:
    """The address of each symbol that is not local, or None where it is undefined."""
    with _opened(path) as elf:
        table = _symbol_table(elf)
        shared = map(table.get_symbol, range(table["sh_info"], table.num_symbols()))
        return {s.name: None if s["st_shndx"] == "SHN_UNDEF" else s["st_value"] for s in shared}


def undefined(path: Path) -> set[str]:
    return {name for name, address in symbols(path).items() if address is None}


def segments(path: Path) -> list[tuple[int, bytes]]:
    """Gives the address and the bytes of each part that a loader copies."""
    image = path.read_bytes()
    with _opened(path) as elf:
        parts = [part for part in elf.iter_segments("PT_LOAD") if part["p_filesz"]]
    return [(p["p_paddr"], image[p["p_offset"] : p["p_offset"] + p["p_filesz"]]) for p in parts]


def weaken(path: Path) -> None:
    """Makes each definition weak and visible, so that it clashes with no user's library."""
    data = bytearray(path.read_bytes())
    with _opened(path) as elf:
        table = _symbol_table(elf)
        first_st_info = table["sh_offset"] + (12 if elf.elfclass == 32 else 4)
        for number, symbol in enumerate(table.iter_symbols()):
            at = first_st_info + number * table["sh_entsize"]
            if symbol["st_shndx"] != "SHN_UNDEF" and data[at] >> 4 in (_GLOBAL, _WEAK):
                data[at : at + 2] = (_WEAK << 4 | data[at] & 0xF, 0)
    path.write_bytes(data)


def damaged(path: Path) -> CompileError:
    message = "this file is damaged, or its symbols were stripped"
    return CompileError(message, Location(str(path)), AGAIN)


def _symbol_table(elf: ELFFile) -> SymbolTableSection:
    table = elf.get_section_by_name(".symtab")
    if not isinstance(table, SymbolTableSection):
        raise ELFError
    return table


@contextmanager
def _opened(path: Path) -> Iterator[ELFFile]:
    try:
        with path.open("rb") as stream:
            yield ELFFile(stream)
    except ELFError:
        raise damaged(path) from None
