"""The first generation. Its chips exist, so its register map never changes."""

from npu_compile.target.registers import COUNTER_NAMES, ID, Block, Register, RegisterMap
from npu_compile.target.timing import Timing

DMA_LEVELS = 3

REGISTERS = RegisterMap(
    control=Block(
        "control",
        0x000,
        0,
        (
            Register("id", ID, "read: the hash of `npu.json`"),
            Register("fault", 0x04, "read: one sticky bit for each kind of fault"),
            Register("queued", 0x08, "read: jobs ever queued, DMA in (15:0) and DMA out (31:16)"),
            Register("enable", 0x0C, "1 lets the engines take jobs"),
            Register("after", 0x10, "flags that the next job queued waits for"),
            Register("wait", 0x14, "flags; the store ends when they are set"),
            Register("notify", 0x18, "flags; raises `done` when they are set"),
            Register("interrupt_enable", 0x1C, "read and write: the causes that drive the line"),
            Register("interrupt_status", 0x20, "read: the causes that are raised; a 1 clears one"),
            Register("counter", 0x80, "read: the counters", len(COUNTER_NAMES)),
        ),
    ),
    dma=Block(
        "dma",
        0x100,
        0,
        (
            Register("destination", 0x00, "address"),
            Register("source", 0x04, "address, or the low half of a fill's pattern"),
            Register("pattern_high", 0x08, "the high half of a fill's pattern"),
            Register("urgent", 0x0C, "1: the next transfer wins bank conflicts"),
            Register("count", 0x10, "of level i", DMA_LEVELS),
            Register("destination_stride", 0x20, "of level i, in bytes", DMA_LEVELS),
            Register("source_stride", 0x30, "of level i, in bytes", DMA_LEVELS),
            Register("copy", 0x40, "bytes in a run; queues a copy of i levels", DMA_LEVELS + 1),
            Register("fill", 0x50, "bytes in a run; queues a fill of i levels", DMA_LEVELS + 1),
        ),
    ),
    engine=Block(
        "engine",
        0x200,
        0x40,
        (
            Register("bound", 0x00, "of the hardware loop's level i, in elements", 8),
            Register("shape", 0x20, "how the levels map onto the array"),
            Register("start", 0x24, "any value; queues a job"),
        ),
    ),
    stream=Block(
        "stream",
        0x400,
        0x80,
        (
            Register("bound", 0x00, "of level i, in elements", 8),
            Register("stride", 0x20, "of level i, in bytes", 8),
            Register("pointer", 0x40, "address; arms a stream of i + 1 levels", 8),
            Register("element", 0x60, "bytes in an element: 1, 2, 4 or 8"),
            Register("repeat", 0x64, "how often each beat is delivered"),
            Register("fold_count", 0x68, "rows between skips; 0 is off"),
            Register("fold_skip", 0x6C, "extra bytes"),
            Register("constant_low", 0x70, "arms a constant"),
            Register("constant_high", 0x74, "its high half"),
            Register("handover", 0x78, "any value; arms the hand-over"),
            Register("feedback", 0x7C, "the result that this reader accumulates, plus 1; 0 is off"),
        ),
    ),
    settings=Block(
        "settings",
        0x10000,
        0x10000,
        (
            Register(
                "scalar", 0x0000, "the low (even i) or high (odd i) half of scalar i / 2", 0x2000
            ),
            Register("switches", 0x8000, "word i of the switches", 0x2000),
        ),
    ),
    faults={
        "axi": "main memory answered the DMA with an error",
        "dma_ends": "a transfer did not have one end in main memory and one in the scratchpad",
        "range": "a bound, count, size or interleave was 0 or too large for its counter",
        "pointer": "a stream or a transfer went outside the scratchpad",
        "disabled": "a job was started on an engine that is disabled or absent",
    },
    interrupts={
        "done": "the flags that were stored to `notify` are set",
        "fault": "the `fault` register gained a bit",
    },
    shape_fields={
        "levels": 4,
        "reduction_levels": 4,
        "row_level": 4,
        "column_level": 4,
        "depth_level": 4,
        "interleave_level": 4,
        "interleave_less_one": 8,
    },
    all_movers=31,  # This is Snitch's number for it.
    no_level=15,
    dma_levels=DMA_LEVELS,
)

TIMING = Timing(
    engine_latency=8,
    transfer_latency=4,
    read_to_write=3,
    job_gap=2,
    jitter=1.1,
    job_in_core_operations=100,
    helper_job=30,
    dependent_job=40,
    call=5,
    core_per_transfer=16,
    core_per_stream=9,
    core_per_level=3,
    most_retries=2.5,
    in_step=0.6,
    urgent_cost={"in": 1.3, "out": 3.0},
    lost_to_a=2.3,
    lasting_conflicts=1 / 3,
    drain_slowdown=1.2,
    few_banks=1 / 16,
    banks_in_use=0.88,
)
