"""The second generation. It keeps every register of the first, so older firmware still fits."""

from dataclasses import replace

from npu_compile.target.generations import first
from npu_compile.target.registers import Register

_TABLE = Register("table", 0x8000, "word i of the lanes' look-up table, if they have one", 512)

REGISTERS = replace(
    first.REGISTERS,
    control=replace(
        first.REGISTERS.control, registers=(*first.REGISTERS.control.registers, _TABLE)
    ),
)

TIMING = replace(first.TIMING)
