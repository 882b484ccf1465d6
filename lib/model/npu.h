// The whole NPU, and its control port.
#pragma once

#include "arbiter.h"

// The core's access to one word.
struct Access {
  u32 address, data, strobes;
  bool writes, error;
};

class Npu {
 public:
  Npu(Machine &m, const StreamerSizes *streamers)
      : m_(m), matrix_(m), vector_(m, matrix_, streamers), dma_(m), loads_(m, loads_conflict_at_) {}

  Engine &engine(u32 unit) {
    return unit == NPU_UNIT_VECTOR ? static_cast<Engine &>(vector_) : matrix_;
  }

  // Takes an access in one cycle. From the next on, `step` says when it has been answered.
  void request(Access &access) {
    access_ = &access, quiet_ = 0, m_.stir();
    if (!access.writes && m_.in_scratchpad(access.address)) {
      if ((asked_ = !dma_.in.poking())) ask();
    }
  }

  bool idle() const { return quiet_ > kQuietCycles; }
  u32 pending() const {
    return mask([](const Queue &queue) { return queue.unfinished(); });
  }
  u32 running() const {
    return mask([](const Queue &queue) { return queue.running(); });
  }

  HOT bool step() {
    arbitrate(matrix_, vector_, dma_, loads_);
    bool progress = false;
    if (dma_.in.finishes()) finish(NPU_UNIT_DMA_IN), progress = true;
    if (dma_.out.finishes()) finish(NPU_UNIT_DMA_OUT), progress = true;
    if (vector_.finishes()) finish(NPU_UNIT_VECTOR), progress = true;
    if (matrix_.finishes()) finish(NPU_UNIT_MATRIX), progress = true;
    if (m_.stirred()) check_flags();

    // The port sees the engines as the last cycle left them, and what DMA in wants in this one.
    const u32 active = active_;
    dma_.step(active);
    bool answered = access_ && m_.stirred() && answer(*access_);
    if (answered) progress |= m_.in_scratchpad(access_->address), access_ = nullptr;
    if (active >> NPU_UNIT_VECTOR & 1) vector_.step();
    if (active >> NPU_UNIT_MATRIX & 1) matrix_.step();
    else matrix_.favours_vector = false;

    auto count = [&](u32 unit, Queue &queue) INLINED {
      if (!(active >> unit & 1)) return;
      const u32 counter = NPU_COUNTER_DMA_IN_BUSY + unit * NPU_ACTIVITIES;
      m_.report.counters[counter + queue.activity(m_.now)]++;
      queue.moved += queue.moving, progress |= queue.moving;
    };
    count(NPU_UNIT_DMA_IN, dma_.in.queue), count(NPU_UNIT_DMA_OUT, dma_.out.queue);
    count(NPU_UNIT_VECTOR, vector_.queue), count(NPU_UNIT_MATRIX, matrix_.queue);
    bool busy = active || access_ || answered;
    quiet_ = busy ? 0 : quiet_ + 1, stuck_ = progress || !(active || access_) ? 0 : stuck_ + 1;
    if (stuck_ > kHangCycles + m_.sizes.latency) m_.stop("hang");
    return answered;
  }

 private:
  static constexpr u32 kQuietCycles = 16, kHangCycles = 20000;

  template <class Holds>
  u32 mask(Holds holds) const {
    u32 bits = 0;
    EACH(unit, kUnits) bits |= (holds(*queues_[unit]) != 0) << unit;
    return bits;
  }

  COLD void finish(u32 unit) {
    Queue &queue = *queues_[unit];
    Report &report = m_.report;
    u64 *span = report.spans + 4 * report.span_count++;
    span[0] = unit, span[1] = queue.started ?: m_.now - 1, span[2] = m_.now;
    span[3] = queue.moved, queue.started = queue.moved = 0, queue.finished++, m_.stir();
    report.counters[NPU_COUNTER_JOBS] += unit >= NPU_UNIT_VECTOR;
  }

  HOT void check_flags() {
    for (Queue *queue : queues_) {
      open(*queue);
      if (queue->running() && !queue->started) queue->started = m_.now;
    }
    if (notifies_ && are_set(notified_)) notifies_ = false, raised_ |= 1u << NPU_INTERRUPT_DONE;
    active_ = pending();
  }

  void open(Queue &queue) {
    if (queue.opened == queue.pushed || !are_set(queue.awaited[queue.opened % kDeepestQueue]))
      return;
    queue.opened_at[queue.opened++ % kDeepestQueue] = m_.now, m_.stir();
  }

  bool are_set(const Flags &flags) const {
    EACH(unit, kUnits)
      if (queues_[unit]->finished < flags.jobs[unit]) return false;
    return true;
  }

  // Each byte names the n-th latest job of a unit, or none.
  Flags flags_of(u32 word) const {
    Flags flags;
    EACH(unit, kUnits) {
      u32 n = word >> 8 * unit & 0xff, pushed = queues_[unit]->pushed;
      flags.jobs[unit] = n && n <= pushed ? pushed - n + 1 : 0;
    }
    return flags;
  }

  void ask() { loads_.set(0, access_->address - m_.sizes.base, 4), loads_.push(true); }

  COLD bool answer(Access &access) {
    u32 offset = access.address - m_.sizes.base;
    if (m_.in_scratchpad(access.address))
      return m_.stir(), use_scratchpad(access, m_.scratchpad + offset);
    if (dma_.in.poking()) return m_.stir(), false;
    offset -= REGISTERS_OFFSET;
    access.error = offset >= REGISTER_BYTES || (access.writes && access.strobes != 0xf);
    if (access.error) return true;
    if (!access.writes) return access.data = load(offset), true;
    u32 jobs = queued();
    bool done = store(offset, access.data);
    if (queued() != jobs) after_ = 0;
    return done;
  }

  bool use_scratchpad(Access &access, u8 *word) {
    if (access.writes) {
      if (!dma_.in.poke(word - m_.scratchpad)) return false;
      EACH(n, 4)
        if (access.strobes >> n & 1) word[n] = access.data >> 8 * n;
      return true;
    }
    if (!asked_ && (asked_ = dma_.in.port.idle() || !dma_.in.poking()))
      ask();
    if (!loads_.has_beat(1)) return false;
    loads_.popped++, __builtin_memcpy(&access.data, word, 4);
    return true;
  }

  u32 queued() const {
    u32 jobs = 0;
    for (const Queue *queue : queues_) jobs += queue->pushed;
    return jobs;
  }

  u32 load(u32 offset) const {
    if (hits(offset, NPU_CONTROL_COUNTER, NPU_COUNTERS)) {
      return m_.report.counters[(offset - NPU_CONTROL_COUNTER) / 4];
    }
    switch (offset) {
      case NPU_CONTROL_ID: return m_.sizes.id;
      case NPU_CONTROL_QUEUED: return (dma_.in.queue.pushed & 0xffff) | dma_.out.queue.pushed << 16;
      case NPU_CONTROL_INTERRUPT_ENABLE: return interrupts_;
      case NPU_CONTROL_INTERRUPT_STATUS: return raised_;
      default: return 0;  // The run ends at the first fault, so that register is always 0.
    }
  }

  // Returns false if the store stalls.
  bool store(u32 offset, u32 data) {
    auto is_engine = [](u32 unit) { return unit == NPU_UNIT_VECTOR || unit == NPU_UNIT_MATRIX; };
    if (u32 at = offset - NPU_STREAM_BASE; at / NPU_STREAM_SPACING <= NPU_ALL_MOVERS) {
      u32 mover = at / NPU_STREAM_SPACING;
      at %= NPU_STREAM_SPACING;
      if (vector_.stalls_stream(mover, at) || matrix_.stalls_stream(mover, at)) return false;
      vector_.store_stream(mover, at, data), matrix_.store_stream(mover, at, data);
    } else if (u32 at = offset - NPU_ENGINE_BASE; is_engine(at / NPU_ENGINE_SPACING)) {
      return engine(at / NPU_ENGINE_SPACING)
          .store(at % NPU_ENGINE_SPACING, data, enabled_, flags_of(after_));
    } else if (u32 at = offset - NPU_SETTINGS_BASE; is_engine(at / NPU_SETTINGS_SPACING)) {
      return engine(at / NPU_SETTINGS_SPACING).store_settings(at % NPU_SETTINGS_SPACING, data);
    } else if (offset >= NPU_DMA_BASE && offset < NPU_ENGINE_BASE) {
      return dma_.store(offset - NPU_DMA_BASE, data, flags_of(after_));
    } else if (hits(offset, NPU_CONTROL_TABLE, m_.sizes.table_words)) {
      if (vector_.queue.unfinished()) m_.stop("table");
      __builtin_memcpy(vector_.table + offset - NPU_CONTROL_TABLE, &data, 4);
    }
    switch (offset) {
      case NPU_CONTROL_WAIT: return are_set(flags_of(data));
      case NPU_CONTROL_ENABLE: enabled_ = data & 1; break;
      case NPU_CONTROL_AFTER: after_ = data; break;
      case NPU_CONTROL_NOTIFY: notified_ = flags_of(data), notifies_ = true; break;
      case NPU_CONTROL_INTERRUPT_ENABLE: interrupts_ = data & ((1u << NPU_INTERRUPTS) - 1); break;
      case NPU_CONTROL_INTERRUPT_STATUS: raised_ &= ~data; break;
    }
    return true;
  }

  Machine &m_;
  Matrix matrix_;
  Vector vector_;
  Dma dma_;
  Cycle loads_conflict_at_;
  Port<kLoads> loads_;
  Queue *const queues_[kUnits] = {&dma_.in.queue, &dma_.out.queue, &vector_.queue, &matrix_.queue};
  Access *access_ = nullptr;
  Flags notified_;
  u32 active_ = 0, after_ = 0, interrupts_ = 0, raised_ = 0, quiet_ = 0, stuck_ = 0;
  bool enabled_ = false, notifies_ = false, asked_ = false;
};
