"""Where the control core finds things. The RTL, the runtime and the simulator all follow this."""

SCRATCHPAD = 0x1000_0000
REGISTERS = 0x1100_0000  # so a scratchpad holds at most 16 MiB
SIMULATOR = 0x2000_0000  # the test bench's own registers
MAIN_MEMORY = 0x8000_0000

SCRATCHPAD_SYMBOL = "npu_scratchpad"  # the linker puts it at SCRATCHPAD

# On an argument of the entry function that lives in the scratchpad: its byte offset there.
SCRATCHPAD_OFFSET = "npu.scratchpad_offset"
