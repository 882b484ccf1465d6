/* Main memory on the simulated platform. __memory is defined on the command line. */

ENTRY(_start)

SECTIONS {
  /* The stack lies at the bottom, so that an overflow traps. */
  __stack_top = __memory + 64K;
  . = __stack_top;

  .text : { KEEP(*(.vectors)) *(.text .text.*) }
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  .data : { __state_start = .; *(.data .data.* .sdata .sdata.*) }

  /* The start-up code leaves the state alone, so that it lasts from run to run. */
  .state (NOLOAD) : { *(.bss.npu_state) __state_end = .; }

  /* Arguments, results and the arena need no zeros. */
  .buffers (NOLOAD) : { KEEP(*(.bss.npu_buffers)) }

  .bss (NOLOAD) : ALIGN(4) {
    __bss_start = .;
    *(.sbss .sbss.* .bss .bss.*)
    . = ALIGN(4);
    __bss_end = .;
  }

  /DISCARD/ : { *(.eh_frame .comment) }
}
