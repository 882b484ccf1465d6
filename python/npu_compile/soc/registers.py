"""The numbers that the system's RTL and the host agree on."""

from enum import IntEnum

LINK_WORDS = 512  # One request moves at most so many.
LINK_WRITE = 1 << 15  # A command has this bit if it writes.
SILENCE_BITS = 20  # After 2**20 cycles of silence, the link forgets a damaged request.
HANG_BITS = 18  # An NPU that has work and does none for 2**18 cycles hangs.


class Control(IntEnum):
    """The host's registers. They follow the test bench's, which firmware writes."""

    ID = 0x40  # This is a hash of the system's RTL and of the NPU's id.
    RUN = 0x44  # While it is 0, the core and the NPU are in reset.
    STOP = 0x48
    VALUE = 0x4C  # Firmware stored this to end the run.
    PC = 0x50
    TRAP_VALUE = 0x54
    UNITS = 0x58  # The queues that are pending have bits 3:0, and those that run 7:4.
    CYCLES_HIGH = 0x5C
    CYCLES = 0x60


class Stop(IntEnum):
    """Why a run ended. The register is 0 until it has."""

    EXIT = 1
    TRAP = 2
    ASSERT = 3
    WRONG_NPU = 4
    FAULT = 5
    HANG = 6
    UNFINISHED = 7
