// The registers through which firmware talks to the simulator (lib/sim), which shares this file.
// TEST_BENCH, their address, is defined on the command line.

#ifndef NPU_TEST_BENCH_H
#define NPU_TEST_BENCH_H

#define TEST_BENCH_CALL 0x00        // The timed call starts.
#define TEST_BENCH_RETURN 0x04      // The timed call has returned.
#define TEST_BENCH_TRAP_PC 0x08     // This takes mepc.
#define TEST_BENCH_TRAP_VALUE 0x0c  // This takes mtval.

// A write to one of these ends the simulation.
#define TEST_BENCH_EXIT 0x10       // This takes main's result.
#define TEST_BENCH_TRAP 0x14       // This takes mcause.
#define TEST_BENCH_ASSERT 0x18     // This takes the address of a failed assertion's message.
#define TEST_BENCH_WRONG_NPU 0x1c  // The firmware was compiled for another NPU.

#define TEST_BENCH_WRITE(offset, value)                        \
  do {                                                         \
    __asm__ volatile("" ::: "memory");                         \
    *(volatile unsigned *)(TEST_BENCH + (offset)) = (value);   \
    __asm__ volatile("" ::: "memory");                         \
  } while (0)

#endif
