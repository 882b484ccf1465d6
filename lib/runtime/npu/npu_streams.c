/* Streamers' staging registers. */
#include "npu_access.h"

/* The matrix engine's streams take the bounds of its loop. */
void npu_ssr_level(snrt_ssr_dm_t dm, uint32_t level, uint32_t bound, uint32_t stride) {
  if ((int)dm < (int)NPU_FIRST_MATRIX_MOVER || dm == SNRT_SSR_DM_ALL) {
    NPU_STREAM(dm, BOUND, level) = bound;
  }
  NPU_STREAM(dm, STRIDE, level) = stride;
}

void snrt_ssr_loop_1d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t s0) { npu_ssr_level(dm, 0, b0, s0); }

void snrt_ssr_loop_2d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t b1, uint32_t s0, uint32_t s1) {
  snrt_ssr_loop_1d(dm, b0, s0);
  npu_ssr_level(dm, 1, b1, s1);
}

void snrt_ssr_loop_3d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t b1, uint32_t b2, uint32_t s0,
                      uint32_t s1, uint32_t s2) {
  snrt_ssr_loop_2d(dm, b0, b1, s0, s1);
  npu_ssr_level(dm, 2, b2, s2);
}

void snrt_ssr_loop_4d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t b1, uint32_t b2, uint32_t b3,
                      uint32_t s0, uint32_t s1, uint32_t s2, uint32_t s3) {
  snrt_ssr_loop_3d(dm, b0, b1, b2, s0, s1, s2);
  npu_ssr_level(dm, 3, b3, s3);
}

void snrt_ssr_repeat(snrt_ssr_dm_t dm, uint32_t count) { NPU_STREAM(dm, REPEAT, 0) = count; }

void snrt_ssr_read(snrt_ssr_dm_t dm, snrt_ssr_dim_t dim, volatile void *ptr) {
  NPU_STREAM(dm, POINTER, dim) = (uintptr_t)ptr;
}

/* A mover is built as a reader or as a writer, so one register arms either. */
void snrt_ssr_write(snrt_ssr_dm_t dm, snrt_ssr_dim_t dim, volatile void *ptr) {
  snrt_ssr_read(dm, dim, ptr);
}

void npu_ssr_element(snrt_ssr_dm_t dm, uint32_t bytes) { NPU_STREAM(dm, ELEMENT, 0) = bytes; }

void npu_ssr_fold(snrt_ssr_dm_t dm, uint32_t count, uint32_t skip) {
  NPU_STREAM(dm, FOLD_COUNT, 0) = count;
  NPU_STREAM(dm, FOLD_SKIP, 0) = skip;
}

void npu_ssr_constant(snrt_ssr_dm_t dm, uint32_t low, uint32_t high) {
  NPU_STREAM(dm, CONSTANT_LOW, 0) = low;
  NPU_STREAM(dm, CONSTANT_HIGH, 0) = high;
}

void npu_ssr_handover(snrt_ssr_dm_t dm) { NPU_STREAM(dm, HANDOVER, 0) = 0; }

void npu_ssr_feedback(snrt_ssr_dm_t dm, uint32_t result_plus_1_or_0) {
  NPU_STREAM(dm, FEEDBACK, 0) = result_plus_1_or_0;
}
