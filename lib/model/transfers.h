// What both directions of the DMA have: a queue of transfers, and a walk through their beats.
#pragma once

#include "banks.h"
#include "queue.h"

constexpr u32 kDmaLevels = 3;

struct Transfer {
  enum Kind { kCopy, kFill, kShuffle, kGather };

  Kind kind;
  bool urgent;
  u32 main, scratch, size;
  u32 levels;  // Only those that repeat are kept.
  u32 counts[kDmaLevels], main_strides[kDmaLevels], scratch_strides[kDmaLevels];
  u64 pattern;
  u32 indices, index_bytes, rows, row_stride;  // These describe a gather's table.
};

class Direction : protected Part {
 public:
  Queue queue;
  u32 records = 0;  // A transfer holds one until it starts, and one for each level until it ends.

  explicit Direction(Machine &m) : Part(m) {}

  bool has_record() const { return !npu.records || records < npu.records; }
  bool has_room() const { return queue.unfinished() < npu.dma_jobs && has_record(); }

  void push(const Transfer &transfer, const Flags &flags) {
    transfers_[queue.pushed % kDeepestQueue] = transfer, records++;
    queue.push(flags, m_);
  }

  // Finds the latest transfer of this kind that has beats left.
  const Transfer *waiting(Transfer::Kind kind) const {
    for (u32 n = queue.pushed; n-- > walked_;) {
      if (transfers_[n % kDeepestQueue].kind == kind) return &transfers_[n % kDeepestQueue];
    }
    return nullptr;
  }

 protected:
  // Says whether a transfer is open. Its first burst can leave at `starts_at_`.
  HOT bool walking() {
    if (!job_ && walked_ != queue.pushed) {
      job_ = &transfers_[walked_ % kDeepestQueue], records--, run_ = 0, m_.stir();
      EACH(l, kDmaLevels) index_[l] = 0;
      locate();
    }
    if (!job_ || walked_ == queue.opened) return false;
    u32 entry = walked_ % kDeepestQueue;
    starts_at_ = most(queue.opened_at[entry] + 1, queue.pushed_at[entry] + npu.dma_lead);
    return true;
  }

  // The beat has so many bytes. A fill is cut by its place in the scratchpad.
  u32 count() const {
    u32 address = job_->kind == Transfer::kFill ? scratch_ : main_;
    return least(left_, bus_ - (address & (bus_ - 1)));
  }

  u8 *main_memory(u32 bytes) {
    u8 *at = m_.in_memory(main_, bytes);
    if (!at) m_.stop("axi", main_ & -bus_, "a burst lies outside main memory");
    return at ?: m_.memory;
  }

  // Moves past the beat, and says whether that ends the transfer.
  bool next_beat(u32 bytes) {
    main_ += bytes, scratch_ += bytes;
    if (left_ -= bytes) return false;
    if (job_->kind == Transfer::kGather) m_.stir();
    EACH(l, job_->levels) {
      if (++index_[l] < job_->counts[l]) return run_++, locate(), false;
      index_[l] = 0;
    }
    records -= job_->levels, job_ = nullptr, walked_++, m_.stir();
    return true;
  }

  const u32 bus_ = npu.bus_bytes;
  const Transfer *job_ = nullptr;
  u32 walked_ = 0, run_, main_, scratch_, left_;
  Cycle starts_at_;

 private:
  void locate() {
    main_ = job_->main, scratch_ = job_->scratch, left_ = job_->size;
    EACH(l, job_->levels) {
      main_ += index_[l] * job_->main_strides[l], scratch_ += index_[l] * job_->scratch_strides[l];
    }
  }

  Transfer transfers_[kDeepestQueue];
  u32 index_[kDmaLevels];
};
