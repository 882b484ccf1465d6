// Start-up code for the simulated platform.

#include "test_bench.h"

  .section .vectors, "ax"
  j trap              // Ibex takes every exception at its boot address.
  .org 0x80           // It starts here after a reset.

  .globl _start
_start:
  la sp, __stack_top
  la t0, __bss_start
  la t1, __bss_end
1:
  bgeu t0, t1, 2f
  sw zero, 0(t0)
  addi t0, t0, 4
  j 1b
2:
  call main
  li t0, TEST_BENCH
  sw a0, TEST_BENCH_EXIT(t0)
  j .

trap:
  li t0, TEST_BENCH
  csrr t1, mepc
  sw t1, TEST_BENCH_TRAP_PC(t0)
  csrr t1, mtval
  sw t1, TEST_BENCH_TRAP_VALUE(t0)
  csrr t1, mcause
  sw t1, TEST_BENCH_TRAP(t0)
  j .
