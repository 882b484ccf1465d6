/* The interrupt and faults. */
#include "npu_access.h"

void npu_notify(uint32_t flags) { NPU_CONTROL(NOTIFY, 0) = flags; }

void npu_interrupt_enable(uint32_t causes) { NPU_CONTROL(INTERRUPT_ENABLE, 0) = causes; }

uint32_t npu_interrupt_status(void) {
  npu_barrier();
  uint32_t causes = NPU_CONTROL(INTERRUPT_STATUS, 0);
  npu_barrier();
  return causes;
}

void npu_interrupt_clear(uint32_t causes) {
  NPU_CONTROL(INTERRUPT_STATUS, 0) = causes;
  npu_await_stores();
}

uint32_t npu_faults(void) { return NPU_CONTROL(FAULT, 0); }
