/* Snitch's stream and DMA calls, with Snitch's names, argument order and meaning.
 * Level 0 is the innermost loop. Bounds count elements, and strides are signed bytes. */
#ifndef SNRT_H
#define SNRT_H

#include <stdint.h>

/* A mover's number is in npu.json. */
typedef uint32_t snrt_ssr_dm_t;
enum { SNRT_SSR_DM0, SNRT_SSR_DM1, SNRT_SSR_DM2, SNRT_SSR_DM_ALL = 31 };

/* The number of levels, less one. It may exceed SNRT_SSR_4D. */
typedef uint32_t snrt_ssr_dim_t;
enum { SNRT_SSR_1D, SNRT_SSR_2D, SNRT_SSR_3D, SNRT_SSR_4D };

typedef uint32_t snrt_dma_txid_t;

/* Starting an engine's job while disabled is a fault. Queued jobs always finish. */
void snrt_ssr_enable(void);
void snrt_ssr_disable(void);

/* Bounds and strides persist from job to job. */
void snrt_ssr_loop_1d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t s0);
void snrt_ssr_loop_2d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t b1, uint32_t s0, uint32_t s1);
void snrt_ssr_loop_3d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t b1, uint32_t b2, uint32_t s0,
                      uint32_t s1, uint32_t s2);
void snrt_ssr_loop_4d(snrt_ssr_dm_t dm, uint32_t b0, uint32_t b1, uint32_t b2, uint32_t b3,
                      uint32_t s0, uint32_t s1, uint32_t s2, uint32_t s3);

/* In the next job only, the reader delivers each beat `count` times. */
void snrt_ssr_repeat(snrt_ssr_dm_t dm, uint32_t count);

/* Arm a stream for its engine's next job. Levels above `dim` count as 1. */
void snrt_ssr_read(snrt_ssr_dm_t dm, snrt_ssr_dim_t dim, volatile void *ptr);
void snrt_ssr_write(snrt_ssr_dm_t dm, snrt_ssr_dim_t dim, volatile void *ptr);

/* One end is in main memory and the other in the scratchpad. An empty transfer queues no job.
 * The 2-D form overwrites npu_dma_level's level 0. */
snrt_dma_txid_t snrt_dma_start_1d(volatile void *dst, volatile void *src, uint32_t size);
snrt_dma_txid_t snrt_dma_start_2d(volatile void *dst, volatile void *src, uint32_t size,
                                  uint32_t dst_stride, uint32_t src_stride, uint32_t repeat);

/* Returns when that transfer and all before it, in both directions, have finished. */
void snrt_dma_wait(snrt_dma_txid_t txid);
void snrt_dma_wait_all(void);

#endif
