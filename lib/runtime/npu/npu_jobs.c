/* Engines' jobs, flags and counters. */
#include "npu_access.h"

void snrt_ssr_enable(void) { NPU_CONTROL(ENABLE, 0) = 1; }

void snrt_ssr_disable(void) { NPU_CONTROL(ENABLE, 0) = 0; }

void npu_loop(uint32_t unit, uint32_t level, uint32_t bound) {
  NPU_ENGINE(unit, BOUND, level) = bound;
}

void npu_shape(uint32_t unit, uint32_t levels, uint32_t reduction_levels, uint32_t row_level,
               uint32_t column_level, uint32_t depth_level, uint32_t interleave_level,
               uint32_t interleave) {
  NPU_ENGINE(unit, SHAPE, 0) =
      levels << NPU_SHAPE_LEVELS_LOW | reduction_levels << NPU_SHAPE_REDUCTION_LEVELS_LOW |
      row_level << NPU_SHAPE_ROW_LEVEL_LOW | column_level << NPU_SHAPE_COLUMN_LEVEL_LOW |
      depth_level << NPU_SHAPE_DEPTH_LEVEL_LOW |
      interleave_level << NPU_SHAPE_INTERLEAVE_LEVEL_LOW |
      (interleave_level == NPU_NO_LEVEL ? 0 : interleave - 1) << NPU_SHAPE_INTERLEAVE_LESS_ONE_LOW;
}

#ifdef NPU_ENGINE_WINDOW
void npu_window(uint32_t stride, uint32_t rows) {
  NPU_ENGINE(NPU_UNIT_MATRIX, WINDOW, 0) = rows << 16 | stride;
}
#endif

void npu_switches(uint32_t unit, uint32_t word, uint32_t value) {
  NPU_SETTINGS(unit, SWITCHES, word) = value;
}

void npu_scalar(uint32_t unit, uint32_t index, uint32_t low, uint32_t high) {
  NPU_SETTINGS(unit, SCALAR, 2 * index) = low;
  NPU_SETTINGS(unit, SCALAR, 2 * index + 1) = high;
}

#ifdef NPU_CONTROL_TABLE
void npu_table(const uint32_t *words, uint32_t count) {
  npu_wait(NPU_FLAG(NPU_UNIT_VECTOR, 1));
#pragma GCC unroll 4
  for (uint32_t i = 0; i < count; i++) NPU_CONTROL(TABLE, i) = words[i];
}
#endif

void npu_start(uint32_t unit) {
  npu_barrier();
  NPU_ENGINE(unit, START, 0) = 0;
}

void npu_after(uint32_t flags) { NPU_CONTROL(AFTER, 0) = flags; }

void npu_wait(uint32_t flags) {
  NPU_CONTROL(WAIT, 0) = flags;
  npu_await_stores();
}

uint32_t npu_counter(uint32_t index) { return NPU_CONTROL(COUNTER, index); }

uint32_t npu_id(void) { return NPU_CONTROL(ID, 0); }
