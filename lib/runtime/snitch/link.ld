/* A test executable for the Snitch model. __memory, __scratchpad and __stack_bytes are defined
 * on the command line. */

ENTRY(_start)

SECTIONS {
  /* The stack lies at the bottom, so that an overflow is a fault. */
  __stack_top = __scratchpad + __stack_bytes;
  .scratchpad __stack_top (NOLOAD) : { KEEP(*(.bss.scratchpad)) }

  /* Of the 128 KiB, snRuntime keeps 1 KiB for itself and 1 KiB for each of eight other cores. */
  ASSERT(__stack_bytes + SIZEOF(.scratchpad) <= 119K, "the buffers leave no room for snRuntime")

  . = __memory;
  .text : { KEEP(*(.vectors)) *(.text .text.*) }
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  .data : { __state_start = .; *(.data .data.* .sdata .sdata.*) }

  /* The start-up code leaves the state alone, so that it lasts from run to run. */
  .state (NOLOAD) : { *(.bss.npu_state) __state_end = .; }

  .bss (NOLOAD) : ALIGN(4) {
    __bss_start = .;
    *(.sbss .sbss.* .bss .bss.*)
    . = ALIGN(4);
    __bss_end = .;
  }

  /DISCARD/ : { *(.eh_frame .comment) }
}
