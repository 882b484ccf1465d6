// DMA in. Bursts run ahead of their beats, so only a transfer's first one waits for main memory.
#pragma once

#include "transfers.h"

class DmaIn : public Direction {
 public:
  Port<kDmaIn> port;

  explicit DmaIn(Machine &m) : Direction(m), port(m, queue.conflict_at) {}

  // The core's stores to the scratchpad go in between beats.
  bool poke(u32 address) {
    if (offered_ || !port.room()) return false;
    port.set(0, address, 4), port.push(true), poked_ = port.pushed;
    return true;
  }

  bool poking() const { return npu.registered && !port.landed(poked_, 1); }

  // The gather's registers are free once it has asked for all its rows.
  bool gathering() const {
    const Transfer *gather = waiting(Transfer::kGather);
    if (gather != job_ || !gather || !picked_rows_) return gather;
    return gather->levels && run_ + kRowsInFlight < gather->counts[0];
  }

  bool finishes() const {
    u32 oldest = queue.finished;
    return walked_ != oldest && port.landed(marks_[oldest % kDeepestQueue], 1 + npu.registered);
  }

  HOT void step() {
    queue.moving = moved_, moved_ = offered_ = false;
    if (!walking() || !(offered_ = m_.now >= arrives_at()) || !port.room()) return;
    u32 bytes = count(), at = m_.placed(scratch_, bytes);
    if (job_->kind == Transfer::kFill) {
      EACH(n, bytes) m_.scratchpad[at + n] = job_->pattern >> (at + n) % 8 * 8;
    } else {
      __builtin_memcpy(m_.scratchpad + at, main_memory(bytes), bytes);
      m_.report.counters[NPU_COUNTER_DMA_BYTES] += bytes;
    }
    port.set(0, at, bytes), port.push(true, job_->urgent), moved_ = true;
    if (left_ == job_->size) began_at_[run_ % kRowsInFlight] = m_.now;
    if (next_beat(bytes)) marks_[(walked_ - 1) % kDeepestQueue] = port.pushed, picked_rows_ = 0;
  }

 private:
  static constexpr u32 kRowsInFlight = 16;
  static constexpr u32 kPickCycles = 4;  // An index is read in three, and its row queued in one.

  Cycle arrives_at() {
    if (job_->kind == Transfer::kFill) return starts_at_ - !npu.registered;
    if (job_->kind != Transfer::kGather) return starts_at_ + npu.latency;
    if (picked_rows_ == run_) pick();
    return asked_at_ + npu.latency;
  }

  // An index is multiplied by the table's stride a byte a cycle.
  COLD void pick() {
    u64 index = 0;
    u32 size = job_->index_bytes;
    __builtin_memcpy(&index, m_.scratchpad + m_.placed(job_->indices + run_ * size, size), size);
    m_.fault_if(index >= job_->rows, NPU_FAULT_INDEX);
    if (index >= job_->rows) index = 0;
    main_ += index * job_->row_stride;
    asked_at_ =
        (run_ ? asked_at_ : starts_at_ + kPickCycles) + (71 - __builtin_clzll(index | 1)) / 8;
    if (run_ >= kRowsInFlight) asked_at_ = most(asked_at_, began_at_[run_ % kRowsInFlight] + 1);
    picked_rows_++, m_.stir();
  }

  u64 marks_[kDeepestQueue], poked_ = 0;
  u32 picked_rows_ = 0;
  Cycle began_at_[kRowsInFlight], asked_at_;
  bool offered_ = false, moved_ = false;
};
