// DMA out. A beat is read when its access is queued, and reaches main memory with its response.
#pragma once

#include "transfers.h"

class DmaOut : public Direction {
 public:
  // A shuffle's element k of group g lies at `g * step + offsets[k]`.
  struct Pattern {
    u32 element = 1, group = 1, step = 0, offsets[32] = {};
  } pattern;

  Port<kDmaOut> port;

  explicit DmaOut(Machine &m)
      : Direction(m),
        port(m, queue.conflict_at),
        beats_(m, m.sizes.latency + 2 * kBurstBeats + kMostLabels) {
    u8 *data = m.make<u8>(beats_.places() * bus_);
    EACH(n, beats_.places()) beats_[n].data = data + n * bus_;
  }

  bool finishes() const {
    return answered_ != queue.finished && m_.now > answered_at_[queue.finished % kDeepestQueue] + 1;
  }

  void step() {
    queue.moving = moved_;
    queue.blocked = beats_.size() && sent_ == beats_.tail;
    bool has_label = beats_.tail - sent_ < npu.ports[kDmaOut].depth + (lanes() ? 4 : 1);
    respond();
    if ((moved_ = port.has_beat())) send();
    // The shuffler has two more registers, and the first generation one fewer.
    u32 delay = npu.registered + (lanes() ? 2 : 0);
    if (walking() && m_.now + 1 >= starts_at_ + delay && has_label && port.room()) read();
  }

 private:
  static constexpr u32 kMostLabels = 8, kBurstBeats = 256, kPage = 4096;

  struct Beat {
    u8 *data, *to;
    u32 bytes;
    bool ends_burst, ends_job;
    Cycle due;
  };

  u32 lanes() const { return npu.dma_lanes; }

  void read() {
    Beat &beat = beats_[beats_.tail];
    u32 bytes = count();
    port.clear();
    if (job_->kind == Transfer::kShuffle) {
      read_piece(beat.data, bytes);
    } else {
      u32 at = m_.placed(scratch_, bytes);
      __builtin_memcpy(beat.data, m_.scratchpad + at, filled_ = bytes), port.set(0, at, bytes);
    }
    port.push(filled_ >= bytes, job_->urgent);
    if (filled_ < bytes) return;
    beat.to = main_memory(bytes), beat.bytes = bytes, filled_ = 0;
    beat.ends_burst = bytes == left_ || (main_ + bytes) % least(kPage, kBurstBeats * bus_) == 0;
    beat.ends_job = next_beat(bytes), beats_.push();
  }

  // A cycle reads what a group has in common with a beat.
  void read_piece(u8 *data, u32 bytes) {
    u32 size = pattern.element, passed = job_->size - left_, number = (passed + filled_) / size;
    m_.fault_if((main_ | bytes) % size, NPU_FAULT_RANGE);
    u32 group = scratch_ - passed + number / pattern.group * pattern.step;
    for (u32 k = number % pattern.group; k < pattern.group && filled_ < bytes;
         k++, filled_ += size) {
      u32 at = m_.placed(group + pattern.offsets[k], size);
      __builtin_memcpy(data + filled_, m_.scratchpad + at, size);
      port.set((main_ % bus_ + filled_) / size % lanes(), at, size);
    }
  }

  void send() {
    Beat &beat = beats_[sent_++];
    port.popped++, m_.report.counters[NPU_COUNTER_DMA_BYTES] += beat.bytes;
    if (!beat.ends_burst) return;
    for (; dated_ != sent_; dated_++) beats_[dated_].due = m_.now + npu.latency;
  }

  void respond() {
    while (beats_.head != dated_ && beats_.front().due <= m_.now) {
      const Beat &beat = beats_.pop();
      __builtin_memcpy(beat.to, beat.data, beat.bytes);
      if (beat.ends_job) answered_at_[answered_++ % kDeepestQueue] = m_.now;
    }
  }

  Ring<Beat> beats_;
  u32 sent_ = 0, dated_ = 0;  // So many beats have left, and so many in whole bursts.
  u32 filled_ = 0, answered_ = 0;
  Cycle answered_at_[kDeepestQueue];
  bool moved_ = false;
};
