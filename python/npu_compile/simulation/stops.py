"""Puts into words why a simulation ended early, or cannot start."""

from collections.abc import Sequence
from dataclasses import dataclass

from npu_compile.simulation.simulator import BOOT_ADDRESS
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError
from npu_compile.target import registers
from npu_compile.target.architecture import Memory
from npu_compile.target.registers import Queue

QUEUE_NAMES = {
    Queue.DMA_IN: "DMA in",
    Queue.DMA_OUT: "DMA out",
    Queue.VECTOR: "vector engine",
    Queue.MATRIX: "matrix engine",
}

_TRAPS = {
    1: "it fetched an instruction from {value:#010x}, where there is no memory",
    2: "an illegal instruction",
    3: "a breakpoint",
    5: "it loaded from {value:#010x}, where there is no memory",
    7: "it stored to {value:#010x}, where there is no memory",
}
_STALLS = {
    Queue.DMA_IN: "for main memory or the scratchpad",
    Queue.DMA_OUT: "for main memory or the scratchpad",
    Queue.VECTOR: "for operands from its streams, or for them to take its results",
    Queue.MATRIX: "for operands from its streams, or for its results to be taken",
}
_STACK_BYTES = BOOT_ADDRESS - memory_map.MAIN_MEMORY
_ID_OFFSET = memory_map.REGISTERS_OFFSET + registers.ID
_LOOK = "compile again if the folder was edited; --waves FILE shows what the hardware did"


@dataclass(frozen=True)
class Ending:
    """How a simulation ended, as lib/sim/main.cpp reports it."""

    stop: str
    value: int
    detail: str
    pc: int
    trap_value: int
    pending: int
    running: int
    cycles: int
    message: str


def check_platform(memory: Memory) -> None:
    """Any base makes hardware and firmware, but the simulated platform has places of its own."""
    in_main_memory = 0 <= memory.npu_base - memory_map.MAIN_MEMORY < memory.mib << 20
    if in_main_memory or memory.npu_base == memory_map.SIMULATOR:
        raise CompileError(
            f"the NPU is at {memory.npu_base:#x}, where the simulated platform has its"
            f" {'main memory' if in_main_memory else 'test bench'}",
            remedy="to simulate this design, make it once more with another memory.npu_base",
        )


def explain(end: Ending, faults: Sequence[str], finished: Sequence[Queue] | None) -> CompileError:
    """`finished` has the queue of each job that ended, if the platform knows."""
    when, remedy = f"after {end.cycles:,} cycles", _LOOK
    if end.stop == "wrong_npu":
        return CompileError(
            "the firmware was compiled for another NPU than the one in hw/",
            remedy="compile the program for this one, with --npu",
        )
    if end.stop == "trap" and end.trap_value % memory_map.WINDOW_BYTES == _ID_OFFSET:
        return CompileError(
            "the firmware was compiled for an NPU, but hw/ is missing",
            remedy="restore it, or compile the program again",
        )
    if end.stop == "assert":
        text = bytes.fromhex(end.message).decode(errors="replace")
        what, remedy = f"an assertion failed on the core {when}: {text}", ""
    elif end.stop == "limit":
        what = f"the run reached --max-cycles, with the core near {end.pc:#010x}"
        remedy = "raise the limit, or leave it out"
    else:
        what = {
            "exit": f"the firmware's main function returned {end.value}",
            "hang": f"the NPU hangs: nothing moves any more {when}",
            "unfinished": "the entry function returned before the NPU had finished",
            "trap": f"the core trapped at {end.pc:#010x} {when}: {_trap(end)}",
            "fault": f"the NPU faulted {when}: {'; '.join(faults)}",
            "axi": f"the DMA broke a rule of AXI4 {when}: {end.detail}"
            + (f" ({end.value:#010x})" if end.value else ""),
        }[end.stop]
    queues = [_state(queue, end, finished) for queue in Queue if end.pending >> queue & 1]
    if end.stop == "hang":
        queues.append(f"core: near {end.pc:#010x}")
    return CompileError("\n  ".join([what, *queues]), remedy=remedy)


def _trap(end: Ending) -> str:
    if end.value in (5, 7) and 0 < memory_map.MAIN_MEMORY - end.trap_value <= _STACK_BYTES:
        return f"its stack of {_STACK_BYTES >> 10} KiB overflowed"
    return _TRAPS.get(end.value, f"exception {end.value}").format(value=end.trap_value)


def _state(queue: Queue, end: Ending, finished: Sequence[Queue] | None) -> str:
    job = QUEUE_NAMES[queue] + ("" if finished is None else f", job {finished.count(queue) + 1}")
    if not end.running >> queue & 1:
        return f"{job}: waiting for another unit's flag"
    return f"{job}: waiting {_STALLS[queue]}" if end.stop == "hang" else f"{job}: running"
