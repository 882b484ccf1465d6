"""Where the control core finds things. The RTL, the runtime and the simulator all follow this."""

SCRATCHPAD = 0x1000_0000  # the address of Snitch's scratchpad

# The NPU's window starts at the architecture's `memory.npu_base`, with the scratchpad.
DEFAULT_NPU_BASE = SCRATCHPAD
REGISTERS_OFFSET = 0x100_0000  # This bounds a scratchpad at 16 MiB.
WINDOW_BITS = 25
WINDOW_BYTES = 1 << WINDOW_BITS

# The rest of the simulated platform.
SIMULATOR = 0x2000_0000  # the test bench's own registers
MAIN_MEMORY = 0x8000_0000
BOOT_ADDRESS = MAIN_MEMORY + 0x10000  # link.ld puts the stack below it.

SCRATCHPAD_SYMBOL = "npu_scratchpad"  # the linker puts it at the NPU's base
