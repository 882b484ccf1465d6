/* Register accesses, private to the runtime. */
#ifndef NPU_ACCESS_H
#define NPU_ACCESS_H

#include "npu_runtime.h"

#define NPU_AT(offset) (*(volatile uint32_t *)(NPU_REGISTERS_BASE + (offset)))

/* Register `name` of a block; `i` counts registers in a row. */
#define NPU_CONTROL(name, i) NPU_AT(NPU_CONTROL_BASE + NPU_CONTROL_##name + 4 * (i))
#define NPU_DMA(name, i) NPU_AT(NPU_DMA_BASE + NPU_DMA_##name + 4 * (i))
#define NPU_COPY_OF(block, copy, name, i) \
  NPU_AT(NPU_##block##_BASE + NPU_##block##_SPACING * (copy) + NPU_##block##_##name + 4 * (i))
#define NPU_STREAM(dm, name, i) NPU_COPY_OF(STREAM, dm, name, i)
#define NPU_ENGINE(unit, name, i) NPU_COPY_OF(ENGINE, unit, name, i)
#define NPU_SETTINGS(unit, name, i) NPU_COPY_OF(SETTINGS, unit, name, i)

/* Jobs read and write memory, so the core's own accesses must not move across them. */
static inline void npu_barrier(void) {
  if (NPU_FENCES) __asm__ volatile("fence iorw, iorw" ::: "memory");
  __asm__ volatile("" ::: "memory");
}

/* A bus may acknowledge a store before the NPU has ended it, but no load overtakes it. */
static inline void npu_await_stores(void) {
  npu_barrier();
  if (NPU_FENCES) {
    (void)NPU_CONTROL(ID, 0);
    npu_barrier();
  }
}

#endif
