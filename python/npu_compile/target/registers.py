"""The one register map. It yields the RTL's package and the runtime's header."""

from collections.abc import Mapping
from dataclasses import dataclass

from npu_compile.support import memory_map
from npu_compile.support.resources import LIB
from npu_compile.target.description import Npu, Queue

ALL_MOVERS = 31  # Snitch's broadcast number, so no streamer has it
NO_LEVEL = 15
DMA_LEVELS = 3


@dataclass(frozen=True)
class Register:
    """A 32-bit register, or `count` of them in a row."""

    name: str
    offset: int
    meaning: str
    count: int = 1


@dataclass(frozen=True)
class Block:
    """Registers at `base`. With a `stride`, there is one copy for each unit or mover."""

    name: str
    base: int
    stride: int
    registers: tuple[Register, ...]

    def offset(self, name: str) -> int:
        return self.base + next(r.offset for r in self.registers if r.name == name)


# A cycle in which a unit has a job counts as the first of these that holds.
ACTIVITIES = {
    "busy": "it moved data",
    "flag": "its oldest job waited for a flag",
    "conflict": "it lost a scratchpad bank",
    "blocked": "its results had nowhere to go",
    "starved": "its operands had not arrived",
}
COUNTER_NAMES = (
    "jobs",
    "dma_bytes",
    *(f"{unit.name.lower()}_{activity}" for unit in Queue for activity in ACTIVITIES),
)

# The bits of the fault register, lowest first.
FAULTS = {
    "axi": "main memory answered the DMA with an error",
    "dma_ends": "a transfer did not have one end in main memory and one in the scratchpad",
    "range": "a bound, count, size or interleave was 0 or too large for its counter",
    "pointer": "a stream or a transfer went outside the scratchpad",
    "disabled": "a job was started on an engine that is disabled or absent",
}

# The bits of the interrupt's registers, lowest first.
INTERRUPTS = {
    "done": "the flags that were stored to `notify` are set",
    "fault": "the `fault` register gained a bit",
}

# The fields of an engine's shape register, lowest first: their widths.
SHAPE_FIELDS = {
    "levels": 4,
    "reduction_levels": 4,
    "row_level": 4,
    "column_level": 4,
    "depth_level": 4,
    "interleave_level": 4,
    "interleave_less_one": 8,
}

CONTROL = Block(
    "control",
    0x000,
    0,
    (
        Register("id", 0x00, "read: the hash of the hardware"),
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
)
DMA = Block(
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
)
ENGINE = Block(
    "engine",
    0x200,
    0x40,
    (
        Register("bound", 0x00, "of the hardware loop's level i, in elements", 8),
        Register("shape", 0x20, "how the levels map onto the array"),
        Register("start", 0x24, "any value; queues a job"),
    ),
)
STREAM = Block(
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
)
SETTINGS = Block(
    "settings",
    0x10000,
    0x10000,
    (
        Register("scalar", 0x0000, "the low (even i) or high (odd i) half of scalar i / 2", 0x2000),
        Register("switches", 0x8000, "word i of the switches", 0x2000),
    ),
)
BLOCKS = (CONTROL, DMA, ENGINE, STREAM, SETTINGS)

# Offsets from the registers' base. Reading has no effect on the NPU.
ID = CONTROL.offset("id")
FAULT = CONTROL.offset("fault")
COUNTERS = {name: CONTROL.offset("counter") + 4 * i for i, name in enumerate(COUNTER_NAMES)}


def describe_faults(register: int) -> list[str]:
    """What the fault register says."""
    return [meaning for bit, meaning in enumerate(FAULTS.values()) if register >> bit & 1]


def constants(npu: Npu) -> dict[str, int]:
    """The map as snake_case names and values. A register's offset is from its block's base."""
    values = {
        "scratchpad_base": npu.memory.npu_base,
        "registers_base": npu.memory.registers_base,
        "window_bits": memory_map.WINDOW_BITS,
        "all_movers": ALL_MOVERS,
        "no_level": NO_LEVEL,
        "counters": len(COUNTER_NAMES),
        "activities": len(ACTIVITIES),
        "faults": len(FAULTS),
        "interrupts": len(INTERRUPTS),
    }
    values |= {f"unit_{unit.name.lower()}": unit.value for unit in Queue}
    for block in BLOCKS:
        values[f"{block.name}_base"] = block.base
        if block.stride:
            values[f"{block.name}_spacing"] = block.stride
        values |= {f"{block.name}_{r.name}": r.offset for r in block.registers}
    values |= {f"counter_{name}": i for i, name in enumerate(COUNTER_NAMES)}
    values |= {f"activity_{name}": i for i, name in enumerate(ACTIVITIES)}
    values |= {f"fault_{name}": i for i, name in enumerate(FAULTS)}
    values |= {f"interrupt_{name}": i for i, name in enumerate(INTERRUPTS)}
    low = 0
    for name, bits in SHAPE_FIELDS.items():
        values |= {f"shape_{name}_low": low, f"shape_{name}_bits": bits}
        low += bits
    return values


def c_header(npu: Npu) -> str:
    """`npu_registers.h`: the map, and what firmware may need to know of this NPU."""
    values = constants(npu) | {"id": npu.id, "scratchpad_bytes": npu.scratchpad.bytes}
    values["fences"] = int(npu.memory.fences)
    vector_movers = [each.mover for each in npu.vector.streamers] if npu.vector else []
    values["first_matrix_mover"] = max(vector_movers, default=-1) + 1
    lines = [f"#define NPU_{name.upper()} {value:#x}u" for name, value in values.items()]
    return "\n".join(
        [
            "/* Generated by npu-compile from npu.json and its register map. */",
            "#ifndef NPU_REGISTERS_H",
            "#define NPU_REGISTERS_H",
            *lines,
            "#endif\n",
        ]
    )


def sv_package(name: str, npu: Npu, parameters: Mapping[str, int | tuple[int, ...]]) -> str:
    """A SystemVerilog package of the map and `parameters`; a tuple becomes an array."""
    lines = []
    for key, value in {**constants(npu), **parameters}.items():
        camel = key.title().replace("_", "")
        if isinstance(value, tuple):
            items = ", ".join(f"32'd{item}" for item in reversed(value))
            lines.append(f"  localparam logic [{len(value) - 1}:0][31:0] {camel} = {{{items}}};")
        else:
            literal = f"32'h{value:x}" if value >= 256 and key not in parameters else f"32'd{value}"
            lines.append(f"  localparam int unsigned {camel} = {literal};")
    return "\n".join(
        [
            "// Generated by npu-compile: the register map, then this NPU's parameters.",
            f"package {name};",
            "  // verilator lint_off UNUSEDPARAM",
            *lines,
            "  // verilator lint_on UNUSEDPARAM",
            "endpackage\n",
        ]
    )


def runtime_files(npu: Npu) -> dict[str, str]:
    """The C runtime for this NPU: each file's name and text."""
    sources = sorted((LIB / "runtime" / "npu").glob("*.[ch]"))
    files = {path.name: path.read_text(encoding="utf-8") for path in sources}
    return files | {"npu_registers.h": c_header(npu)}
