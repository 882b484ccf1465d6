"""The second generation. It keeps every register of the first, so older firmware still fits."""

from dataclasses import replace

from npu_compile.target.generations import first
from npu_compile.target.registers import Register

_TABLE = Register("table", 0x8000, "word i of the lanes' look-up table, if they have one", 512)
_WINDOW = Register("window", 0x28, "the next matrix job's stride (15:0; 0 is off) and rows (31:16)")
_MOVES = (
    Register("shuffle", 0x60, "bytes in a run; queues a shuffle of i levels", first.DMA_LEVELS + 1),
    Register("element", 0x70, "bytes in an element of a shuffle: 1, 2 or 4"),
    Register("group", 0x74, "elements in a shuffle's group"),
    Register("group_step", 0x78, "from one group to the next, in bytes"),
    Register("offset", 0x7C, "an element of the group (31:27), and its signed offset (26:0)"),
    Register("gather", 0x80, "bytes in a row; queues a gather along level 0"),
    Register("indices", 0x84, "address of the next gather's indices"),
    Register("index_count", 0x88, "how many it has; must equal the count of level 0"),
    Register("index_bytes", 0x8C, "bytes in an index: 4 or 8"),
    Register("rows", 0x90, "rows in the table"),
    Register("row_stride", 0x94, "from one row of the table to the next, in bytes"),
)

REGISTERS = replace(
    first.REGISTERS,
    control=replace(
        first.REGISTERS.control, registers=(*first.REGISTERS.control.registers, _TABLE)
    ),
    engine=replace(first.REGISTERS.engine, registers=(*first.REGISTERS.engine.registers, _WINDOW)),
    dma=replace(first.REGISTERS.dma, registers=first.REGISTERS.dma.registers + _MOVES),
    nibbles=16,
    faults={**first.REGISTERS.faults, "index": "a gather's index was not a row of its table"},
)

# Addresses are pipelined and writes are posted, so work starts and ends a little later.
TIMING = replace(first.TIMING, engine_latency=11, transfer_latency=6, read_to_write=5)
