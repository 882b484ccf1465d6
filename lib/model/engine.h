// What both engines have: a queue, staging registers, streamers and the PEs' settings.
#pragma once

#include "streamers.h"

class Engine : protected Part {
 public:
  struct Job {
    Shape shape;
    u64 *scalars;
    void *datapath;  // This is native code for the PEs, as the job's switches set them.
    bool changes;
    u32 window;
    Cycle passed_at;  // The last of its results left the engine then.
  };

  Queue queue;
  u32 *const switches;

  Engine(Machine &m, u32 unit, const EngineSizes &sizes)
      : Part(m),
        switches(m.make<u32>(sizes.switch_words)),
        unit_(unit),
        sizes_(sizes),
        scalars_(m.make<u32>(2 * sizes.scalars)) {
    for (Job &job : jobs_) job.scalars = m.make<u64>(sizes.scalars);
  }

  // The host answers a request for a datapath before the next cycle.
  void supply(void *datapath) { datapath_ = job(queue.pushed - 1).datapath = datapath; }

  bool stalls_stream(u32 mover, u32 offset) {
    bool constant = offset == NPU_STREAM_CONSTANT_LOW || offset == NPU_STREAM_CONSTANT_HIGH;
    bool constant_waits = npu.registered && constant && issued_ + 1 < queue.pushed;
    EACH(s, streamer_count_) {
      const StreamRegisters &each = *streamers_[s];
      if (mover != NPU_ALL_MOVERS && mover != each.own.mover) continue;
      if (each.stream_waits() || (constant_waits && each.own.depth)) return true;
    }
    return false;
  }

  void store_stream(u32 mover, u32 offset, u32 data) {
    EACH(s, streamer_count_) {
      bool named = mover == streamers_[s]->own.mover;
      if (named || mover == NPU_ALL_MOVERS) streamers_[s]->store(offset, data, named);
    }
  }

  // This and the next return false if the store stalls.
  bool store_settings(u32 offset, u32 data) {
    bool behind = retired_ + 1 < queue.pushed;
    if (npu.registered && behind && job(queue.pushed - 1).changes) return false;
    if (hits(offset, NPU_SETTINGS_SCALAR, 2 * sizes_.scalars)) {
      scalars_[(offset - NPU_SETTINGS_SCALAR) / 4] = data;
    } else if (hits(offset, NPU_SETTINGS_SWITCHES, sizes_.switch_words)) {
      u32 &word = switches[(offset - NPU_SETTINGS_SWITCHES) / 4];
      if (word != data) word = data, datapath_ = nullptr;
    }
    return changed_ = true;
  }

  bool store(u32 offset, u32 data, bool enabled, const Flags &flags) {
    if (offset == NPU_ENGINE_START) {
      m_.fault_if(!enabled || !sizes_.present, NPU_FAULT_DISABLED);
      if (queue.unfinished() == kEngineJobs) return false;
      if (enabled && sizes_.present) push(flags);
    } else if (!sizes_.present) {
    } else if (hits(offset, NPU_ENGINE_BOUND, npu.levels)) {
      m_.fault_if(!m_.fits_bound(data) && (data || !npu.zero_trips), NPU_FAULT_RANGE);
      shape_.bounds[(offset - NPU_ENGINE_BOUND) / 4] = data;
    } else if (offset == NPU_ENGINE_SHAPE) {
      set_shape(data);
    } else if (offset == NPU_ENGINE_WINDOW && unit_ == NPU_UNIT_MATRIX && npu.generation > 1) {
      u32 stride = data & 0xffff, rows = data >> 16;
      u32 longest = !rows && npu.window_stride ? 1 : npu.window_stride;
      m_.fault_if(stride && (stride > longest || rows > npu.rows), NPU_FAULT_RANGE);
      window_ = data;
    }
    return true;
  }

  // Says whether the oldest job's flag is set from this cycle on.
  HOT bool finishes() {
    u32 oldest = queue.finished;
    if (passed_ == oldest || m_.now <= job(oldest).passed_at + npu.registered) return false;
    EACH(s, streamer_count_) {
      if (streamers_[s]->job <= oldest || !streamers_[s]->landed(oldest)) return false;
    }
    return true;
  }

 protected:
  Job &job(u32 number) { return jobs_[number % kEngineJobs]; }

  void attach(StreamRegisters &streamer) { streamers_[streamer_count_++] = &streamer; }

  // The PEs have the settings of the oldest job in them, so a job that changes those must wait.
  bool settled() { return !job(issued_).changes || issued_ == retired_; }

  // The engine has given out the last result of its oldest job.
  COLD void pass() {
    EACH(s, streamer_count_) streamers_[s]->mark(passed_);
    job(passed_++).passed_at = m_.now;
  }

  const u32 unit_;
  const EngineSizes sizes_;
  u32 issued_ = 0, retired_ = 0, passed_ = 0;  // So many jobs have entered, and left, the PEs.

 private:
  void set_shape(u32 data) {
    auto level = [&](u32 low) { return data >> low & kNoLevel; };
    shape_.levels = level(NPU_SHAPE_LEVELS_LOW);
    shape_.reduction_levels = level(NPU_SHAPE_REDUCTION_LEVELS_LOW);
    shape_.spread[kRow] = level(NPU_SHAPE_ROW_LEVEL_LOW);
    shape_.spread[kColumn] = level(NPU_SHAPE_COLUMN_LEVEL_LOW);
    shape_.spread[kDepth] = level(NPU_SHAPE_DEPTH_LEVEL_LOW);
    shape_.interleave_level = level(NPU_SHAPE_INTERLEAVE_LEVEL_LOW);
    shape_.last_slot = data >> NPU_SHAPE_INTERLEAVE_LESS_ONE_LOW;
    bool keeps_none = unit_ == NPU_UNIT_VECTOR && !shape_.reduction_levels;
    u32 levels = data >> NPU_SHAPE_LEVELS_LOW & ((1u << NPU_SHAPE_LEVELS_BITS) - 1);
    m_.fault_if(shape_.last_slot >= (keeps_none ? npu.slots : sizes_.interleave) ||
                    levels > npu.levels,
                NPU_FAULT_RANGE);
  }

  void push(const Flags &flags) {
    Shape shape = shape_;
    shape.blocks = unit_ == NPU_UNIT_MATRIX;
    EACH(s, streamer_count_)
      shape.blocks |= streamers_[s]->own.depth && streamers_[s]->staged.handover;
    EACH(l, shape.levels) shape.empty |= !shape.bounds[l];
    if (shape.empty) shape.levels = 0, shape.blocks = unit_ == NPU_UNIT_MATRIX;
    bool reduces_lanes = (npu.lane_rows > 1 && shape.spread[kRow] < shape.reduction_levels) ||
                         (npu.lane_columns > 1 && shape.spread[kColumn] < shape.reduction_levels);
    if (unit_ == NPU_UNIT_VECTOR && reduces_lanes) shape.last_slot = 0;

    Job &made = job(queue.pushed);
    if (!datapath_) datapath_ = known_datapath();
    made.shape = shape, made.datapath = datapath_, made.changes = changed_;
    made.window = window_ & 0xffff;
    __builtin_memcpy(made.scalars, scalars_, 8 * sizes_.scalars);
    EACH(s, streamer_count_) streamers_[s]->push(s == 0 && made.window ? strip(shape) : shape);
    if (!datapath_) m_.report.needed_unit = unit_, m_.report.switches = switches;
    changed_ = false, window_ = 0;
    queue.push(flags, m_);
  }

  void *known_datapath() const {
    const Known *known = static_cast<const Known *>(m_.report.known);
    for (; known; known = static_cast<const Known *>(known->earlier)) {
      if (known->unit == unit_ &&
          !__builtin_memcmp(known->switches, switches, 4 * sizes_.switch_words))
        return const_cast<void *>(known->datapath);
    }
    return nullptr;
  }

  // In a window job, a beat of `a` has the block's columns, and all the rows that its taps reach.
  Shape strip(const Shape &shape) const {
    Shape seen = shape;
    seen.spread[kDepth] = shape.spread[kColumn], seen.spread[kColumn] = shape.spread[kDepth];
    if (window_ >> 16) seen.bounds[shape.spread[kRow]] = window_ >> 16;
    return seen;
  }

  Job jobs_[kEngineJobs];
  StreamRegisters *streamers_[NPU_ALL_MOVERS];
  u32 streamer_count_ = 0, window_ = 0;
  Shape shape_;
  u32 *const scalars_;
  void *datapath_ = nullptr;
  bool changed_ = false;
};
