/* Transfers between main memory and the scratchpad. */
#include "npu_access.h"

void npu_dma_level(uint32_t level, uint32_t count, uint32_t dst_stride, uint32_t src_stride) {
  NPU_DMA(COUNT, level) = count;
  NPU_DMA(DESTINATION_STRIDE, level) = dst_stride;
  NPU_DMA(SOURCE_STRIDE, level) = src_stride;
}

void npu_dma_urgent(uint32_t on) { NPU_DMA(URGENT, 0) = on; }

void npu_dma_start(volatile void *dst, volatile void *src, uint32_t size, uint32_t levels) {
  NPU_DMA(DESTINATION, 0) = (uintptr_t)dst;
  NPU_DMA(SOURCE, 0) = (uintptr_t)src;
  npu_barrier();
  NPU_DMA(COPY, levels) = size;
}

void npu_dma_fill(volatile void *dst, uint32_t size, uint32_t levels, uint32_t low, uint32_t high) {
  NPU_DMA(DESTINATION, 0) = (uintptr_t)dst;
  NPU_DMA(SOURCE, 0) = low;
  NPU_DMA(PATTERN_HIGH, 0) = high;
  npu_barrier();
  NPU_DMA(FILL, levels) = size;
}

#if NPU_DMA_LANES
enum { OFFSET_BITS = 27 };

void npu_dma_pattern(uint32_t element_bytes, uint32_t count, uint32_t step) {
  NPU_DMA(ELEMENT, 0) = element_bytes;
  NPU_DMA(GROUP, 0) = count;
  NPU_DMA(GROUP_STEP, 0) = step;
}

void npu_dma_offset(uint32_t k, uint32_t offset) {
  NPU_DMA(OFFSET, 0) = k << OFFSET_BITS | offset % (1u << OFFSET_BITS);
}

void npu_dma_shuffle(volatile void *dst, volatile void *src, uint32_t size, uint32_t levels) {
  NPU_DMA(DESTINATION, 0) = (uintptr_t)dst;
  NPU_DMA(SOURCE, 0) = (uintptr_t)src;
  npu_barrier();
  NPU_DMA(SHUFFLE, levels) = size;
}
#endif

#if NPU_DMA_GATHERS
void npu_dma_table(uint32_t rows, uint32_t row_stride, uint32_t index_bytes) {
  NPU_DMA(ROWS, 0) = rows;
  NPU_DMA(ROW_STRIDE, 0) = row_stride;
  NPU_DMA(INDEX_BYTES, 0) = index_bytes;
}

void npu_dma_gather(volatile void *dst, volatile void *table, uint32_t size, uint32_t dst_stride,
                    volatile void *indices, uint32_t count) {
  npu_dma_level(0, count, dst_stride, 0);
  NPU_DMA(DESTINATION, 0) = (uintptr_t)dst;
  NPU_DMA(SOURCE, 0) = (uintptr_t)table;
  NPU_DMA(INDICES, 0) = (uintptr_t)indices;
  NPU_DMA(INDEX_COUNT, 0) = count;
  npu_barrier();
  NPU_DMA(GATHER, 0) = size;
}
#endif

/* A transfer's id is the number of jobs on each queue up to it. The barriers hold the load in
 * place; it is not volatile, so that it costs nothing where the id is dropped. */
static snrt_dma_txid_t latest_id(void) {
  npu_barrier();
  snrt_dma_txid_t id = *(const uint32_t *)&NPU_CONTROL(QUEUED, 0);
  npu_barrier();
  return id;
}

/* The flag of the job that has `later` (modulo 2^16) jobs after it on its queue. */
static uint32_t flag_before(uint32_t unit, uint16_t later) {
  return later < 255 ? NPU_FLAG(unit, later + 1) : 0;
}

snrt_dma_txid_t snrt_dma_start_1d(volatile void *dst, volatile void *src, uint32_t size) {
  if (size) npu_dma_start(dst, src, size, 0);
  return latest_id();
}

snrt_dma_txid_t snrt_dma_start_2d(volatile void *dst, volatile void *src, uint32_t size,
                                  uint32_t dst_stride, uint32_t src_stride, uint32_t repeat) {
  if (size && repeat) {
    npu_dma_level(0, repeat, dst_stride, src_stride);
    npu_dma_start(dst, src, size, 1);
  }
  return latest_id();
}

void snrt_dma_wait(snrt_dma_txid_t txid) {
  snrt_dma_txid_t now = latest_id();
  npu_wait(flag_before(NPU_UNIT_DMA_IN, now - txid) |
           flag_before(NPU_UNIT_DMA_OUT, (now >> 16) - (txid >> 16)));
}

void snrt_dma_wait_all(void) {
  npu_wait(NPU_FLAG(NPU_UNIT_DMA_IN, 1) | NPU_FLAG(NPU_UNIT_DMA_OUT, 1));
}
