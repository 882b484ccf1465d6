/* A test executable for the Snitch model. __memory, __scratchpad and __scratchpad_bytes are defined
 * on the command line. */

ENTRY(_start)

SECTIONS {
  /* The stack has what the buffers leave. It lies at the bottom, so that an overflow is a fault. */
  __stack_top = (__scratchpad + __scratchpad_bytes - SIZEOF(.scratchpad)) & ~15;
  .scratchpad __stack_top (NOLOAD) : { KEEP(*(.bss.scratchpad)) }

  . = __memory;
  .text : { KEEP(*(.vectors)) *(.text .text.*) }
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  .data : { *(.data .data.* .sdata .sdata.*) }

  .bss (NOLOAD) : ALIGN(4) {
    __bss_start = .;
    *(.sbss .sbss.* .bss .bss.*)
    . = ALIGN(4);
    __bss_end = .;
  }

  /DISCARD/ : { *(.eh_frame .comment) }
}
