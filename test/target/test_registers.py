"""The register map, against itself and its page."""

from itertools import pairwise
from pathlib import Path

from npu_compile.target.generations.second import REGISTERS

PAGE = Path(__file__).parents[2] / "docs/internals/runtime.md"


def test_registers_do_not_overlap_or_leave_their_block():
    spans = []
    for block in REGISTERS.blocks:
        own = [(each.offset, each.offset + 4 * each.count) for each in block.registers]
        assert not block.stride or own[-1][1] <= block.stride
        spans += [(block.base + start, block.base + end) for start, end in own]
    assert all(end <= start for (_, end), (start, _) in pairwise(sorted(spans)))


def test_the_page_lists_every_register_and_fault():
    rows = PAGE.read_text(encoding="utf-8").splitlines()
    for block in REGISTERS.blocks:
        for each in block.registers:
            offset = f"`{each.offset:#04x}`{' + 4i' * (each.count > 1)}"
            assert f"| {offset} | `{each.name}` | {each.meaning} |" in rows
    for bit, meaning in enumerate(REGISTERS.faults.values()):
        assert f"| {bit} | {meaning} |" in rows
    for bit, (name, meaning) in enumerate(REGISTERS.interrupts.items()):
        assert f"| {bit} | `{name}` | {meaning} |" in rows


def test_faults_in_words():
    assert REGISTERS.describe_faults(0b101) == [REGISTERS.faults["axi"], REGISTERS.faults["range"]]
