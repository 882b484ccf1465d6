"""Bounds the stack that linked code needs, from its instructions.

snRuntime gives a core 1 KiB, with the next core's stack below it and no guard between them. Some
math functions need most of that, and so does a body with many spills.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from npu_compile.kernel.bits import as_signed

_IMMEDIATE, _AUIPC, _REGISTER, _JALR, _JAL = 0x13, 0x17, 0x33, 0x67, 0x6F
_SP, _SUB = 2, 0x20


def stack_bytes(executable: Path, function: str) -> int | None:
    """The most that `function` and its callees take. None means recursion or a computed frame."""
    with executable.open("rb") as stream:
        elf = ELFFile(stream)
        text, table = elf.get_section_by_name(".text"), elf.get_section_by_name(".symtab")
        assert text is not None and isinstance(table, SymbolTableSection)
        words = np.frombuffer(text.data(), "<u4").tolist()
        code = {text["sh_addr"] + 4 * n: word for n, word in enumerate(words)}
        functions = [s for s in table.iter_symbols() if s["st_info"]["type"] == "STT_FUNC"]
    entry = next(s["st_value"] for s in functions if s.name == function)
    # Private functions have no symbols, but they start where calls lead.
    called = filter(None, (_target(code, at) for at, word in code.items() if word >> 7 & 31))
    starts: list[int] = sorted({text["sh_addr"], *called, *(s["st_value"] for s in functions)})

    def owner(address: int) -> int:
        return starts[bisect_right(starts, address) - 1]

    frames, callees, unbounded = Counter[int](), defaultdict[int, set[int]](set), set[int]()
    for address, word in code.items():
        here, opcode, rd = owner(address), word & 0x7F, word >> 7 & 31
        if (target := _target(code, address)) is not None:
            if rd or owner(target) != here:  # It is a call or a tail call, not a local jump.
                callees[here].add(owner(target))
        elif opcode == _IMMEDIATE and rd == _SP:
            frames[here] += max(0, -as_signed(word >> 20, 12))
        elif (opcode == _JALR and rd) or (opcode, rd, word >> 25) == (_REGISTER, _SP, _SUB):
            unbounded.add(here)

    reached, waiting = {}, [entry]
    while waiting:
        here = waiting.pop()
        reached[here] = callees[here]
        waiting += callees[here] - reached.keys()
    depths: dict[int, int] = {}
    try:
        for here in TopologicalSorter(reached).static_order():
            depths[here] = frames[here] + max((depths[n] for n in callees[here]), default=0)
    except CycleError:
        return None
    return None if unbounded & reached.keys() else depths[entry]


def _target(code: dict[int, int], address: int) -> int | None:
    """Where the instruction at `address` jumps, if it is a jal or a jalr after an auipc."""
    word, before = code[address], code.get(address - 4, 0)
    if word & 0x7F == _JAL:
        offset = word >> 31 << 20 | word & 0xFF000 | word >> 9 & 0x800 | word >> 20 & 0x7FE
        return address + as_signed(offset, 21)
    if word & 0x7F == _JALR and before & 0xFFF == (word >> 15 & 31) << 7 | _AUIPC:
        return address - 4 + as_signed(before & ~0xFFF, 32) + as_signed(word >> 20, 12)
    return None
