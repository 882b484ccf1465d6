/* What the NPU adds to Snitch's calls. Each call is a few stores.
 * A `unit` is one of NPU_UNIT_DMA_IN, _DMA_OUT, _VECTOR and _MATRIX.
 * A setting persists from job to job, unless it says "next job only". */
#ifndef NPU_RUNTIME_H
#define NPU_RUNTIME_H

#include "npu_registers.h"
#include "snrt.h"

/* The flag of the n-th latest job queued on `unit`, for n from 1 to 255. Combine with |. */
#define NPU_FLAG(unit, n) ((uint32_t)(n) << (8 * (unit)))

/* The next job queued, on any unit, starts only when these flags are set. */
void npu_after(uint32_t flags);
/* Stalls the core until these flags are set. */
void npu_wait(uint32_t flags);

void npu_ssr_level(snrt_ssr_dm_t dm, uint32_t level, uint32_t bound, uint32_t stride);
/* 1, 2, 4 or 8, and no more than the streamer's widest. With NPU_ELEMENT_NIBBLES, a reader that
 * has them reads bytes, and delivers the low half in even steps of level 0 and the high in odd. */
void npu_ssr_element(snrt_ssr_dm_t dm, uint32_t bytes);
/* Next job only: on the row level, the address gains `skip` bytes after every `count` elements. */
void npu_ssr_fold(snrt_ssr_dm_t dm, uint32_t count, uint32_t skip);
/* Next job only: the reader delivers this value in every position. */
void npu_ssr_constant(snrt_ssr_dm_t dm, uint32_t low, uint32_t high);
/* Next job only: the matrix engine's result goes to the vector engine, or a reader takes it. */
void npu_ssr_handover(snrt_ssr_dm_t dm);
/* Next job only: after a reduction's first step, the reader delivers that result of the PE. */
void npu_ssr_feedback(snrt_ssr_dm_t dm, uint32_t result_plus_1_or_0);

/* Where NPU_ZERO_TRIPS is 1, a bound may be 0. The job then only sets its flag. */
void npu_loop(uint32_t unit, uint32_t level, uint32_t bound);
/* Levels below `reduction_levels` are reduced. An axis without a level takes NPU_NO_LEVEL. */
void npu_shape(uint32_t unit, uint32_t levels, uint32_t reduction_levels, uint32_t row_level,
               uint32_t column_level, uint32_t depth_level, uint32_t interleave_level,
               uint32_t interleave);
/* Next matrix job only, if npu.json has a window: `a` gives each column its own channel. A step
 * reads `rows` rows, and result i takes its taps from row i * `stride` on. 0 rows, with a
 * stride of 1, mean one tap a step. */
void npu_window(uint32_t stride, uint32_t rows);
void npu_switches(uint32_t unit, uint32_t word, uint32_t value);
void npu_scalar(uint32_t unit, uint32_t index, uint32_t low, uint32_t high);
#ifdef NPU_CONTROL_TABLE
/* Waits for the vector engine's jobs, and then loads the table that its lanes look up. The words
 * hold byte 0 of every entry, then byte 1, and so on. */
void npu_table(const uint32_t *words, uint32_t count);
#endif
/* Queues the job. The core stalls only while the queue is full. */
void npu_start(uint32_t unit);

void npu_dma_level(uint32_t level, uint32_t count, uint32_t dst_stride, uint32_t src_stride);
/* Next job only: the transfer wins every bank conflict. */
void npu_dma_urgent(uint32_t on);
/* Queues a copy of `size` contiguous bytes inside levels 0 to `levels` - 1. */
void npu_dma_start(volatile void *dst, volatile void *src, uint32_t size, uint32_t levels);
/* Queues a fill on DMA in: the byte at address a gets byte a % 8 of the pattern. */
void npu_dma_fill(volatile void *dst, uint32_t size, uint32_t levels, uint32_t low, uint32_t high);

#if NPU_DMA_LANES
/* A shuffle reads groups of `count` elements, at most NPU_DMA_LANES, each of 1, 2 or 4 bytes.
 * Element k of group g lies g * step + offset k bytes after a run's source.
 * Both calls stall until the queued shuffles have been read. */
void npu_dma_pattern(uint32_t element_bytes, uint32_t count, uint32_t step);
void npu_dma_offset(uint32_t k, uint32_t offset);
/* Like npu_dma_start to main memory, but each run is read by the pattern.
 * Each run's destination and `size` must be multiples of the element's size. */
void npu_dma_shuffle(volatile void *dst, volatile void *src, uint32_t size, uint32_t levels);
#endif

#if NPU_DMA_GATHERS
/* An index has 4 or 8 bytes. This call and the next stall until a queued gather has its indices. */
void npu_dma_table(uint32_t rows, uint32_t row_stride, uint32_t index_bytes);
/* Queues a copy of `size` bytes from row indices[i] of the table to dst + i * dst_stride, for each
 * i below `count`. Only the table is in main memory. This call sets level 0. */
void npu_dma_gather(volatile void *dst, volatile void *table, uint32_t size, uint32_t dst_stride,
                    volatile void *indices, uint32_t count);
#endif

/* The interrupt's causes. Combine with |. */
#define NPU_ON_DONE (1u << NPU_INTERRUPT_DONE)
#define NPU_ON_FAULT (1u << NPU_INTERRUPT_FAULT)

/* Returns at once; NPU_ON_DONE is raised when these flags are set. Replaces an earlier request. */
void npu_notify(uint32_t flags);
/* The line is high while one of these causes is raised. At reset there is none. */
void npu_interrupt_enable(uint32_t causes);
/* The causes that are raised, enabled or not. Each stays until it is cleared. */
uint32_t npu_interrupt_status(void);
void npu_interrupt_clear(uint32_t causes);
/* Bit NPU_FAULT_* for each kind of fault since reset. */
uint32_t npu_faults(void);

/* `index` is one of NPU_COUNTER_*. Counters start at reset and wrap. */
uint32_t npu_counter(uint32_t index);
/* Equal to NPU_ID on the NPU that this runtime was made for. */
uint32_t npu_id(void);

#endif
