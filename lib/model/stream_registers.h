// A streamer's staging registers and its queue of streams, as in npu_stream_registers.sv.
#pragma once

#include "banks.h"
#include "nest.h"
#include "queue.h"

constexpr u32 kEngineJobs = 2;

struct Stream {
  u32 bounds[kLevels] = {1, 1, 1, 1, 1, 1, 1, 1}, strides[kLevels] = {};
  u32 levels = 1, pointer = 0, size = 1, repeat = 1, fold_count = 0, fold_skip = 0, feedback = 0;
  u64 constant = 0;
  bool memory = false, handover = false, nibbles = false;
};

class StreamRegisters : protected Part {
 public:
  const StreamerSizes own;  // The lanes' streamers differ in their numbers and their elements.
  Stream staged;
  u32 job = 0;  // The address generator has passed so many jobs.

  StreamRegisters(Machine &m, const Queue &queue, const StreamerSizes &given, Role role,
                  const Progress &port)
      : Part(m), own(given), queue_(queue), role_(role), progress_(port) {}

  const Stream &stream_of(u32 number) const { return streams_[number % kEngineJobs]; }

  // The latest job's stream is still in the staging registers.
  bool stream_waits() const {
    bool behind = job + 1 < queue_.pushed;
    if (!npu.registered) return behind;
    return behind ? stream_of(queue_.pushed - 1).memory
                  : job < queue_.pushed && copies_at_ >= m_.now;
  }

  void store(u32 offset, u32 data, bool named) {
    u32 level = offset / 4 % kLevels;
    bool fits = true;
    if (hits(offset, NPU_STREAM_BOUND, npu.levels)) {
      fits = m_.fits_bound(data) || (npu.zero_trips && !data), staged.bounds[level] = data;
    } else if (hits(offset, NPU_STREAM_STRIDE, npu.levels)) {
      staged.strides[level] = data;
    } else if (hits(offset, NPU_STREAM_POINTER, kLevels)) {
      fits = level < npu.levels, m_.fault_if(fits && !m_.in_scratchpad(data), NPU_FAULT_POINTER);
      staged.pointer = data, staged.levels = level + 1, staged.memory = true,
      staged.handover = false;
    } else if (offset == NPU_STREAM_ELEMENT) {
      staged.nibbles = own.nibbles && data == NPU_ELEMENT_NIBBLES;
      fits = !named || staged.nibbles || data <= own.bytes;
      staged.size = data & 8 ? 8 : data & 4 ? 4 : data & 2 ? 2 : 1;
    } else if (offset == NPU_STREAM_REPEAT) {
      fits = named && role_ != kVectorReader ? data == 1 : m_.fits_bound(data),
      staged.repeat = data;
    } else if (offset == NPU_STREAM_FOLD_COUNT) {
      fits = !(data >> npu.bound_bits), staged.fold_count = data;
    } else if (offset == NPU_STREAM_FOLD_SKIP) {
      staged.fold_skip = data;
    } else if (offset == NPU_STREAM_CONSTANT_LOW) {
      staged.constant = staged.constant >> 32 << 32 | data, staged.memory = staged.handover = false;
    } else if (offset == NPU_STREAM_CONSTANT_HIGH) {
      staged.constant = u32(staged.constant) | u64(data) << 32;
    } else if (offset == NPU_STREAM_HANDOVER) {
      m_.fault_if(!npu.handover_columns, NPU_FAULT_DISABLED);
      staged.memory = false, staged.handover = true;
    } else if (offset == NPU_STREAM_FEEDBACK) {
      staged.feedback = data;
    }
    m_.fault_if(!fits, NPU_FAULT_RANGE);
  }

  // Takes the staged stream for the job that is being queued.
  void push(Shape shape) {
    Stream &stream = streams_[queue_.pushed % kEngineJobs] = staged;
    staged.memory = staged.handover = false;
    staged.feedback = staged.fold_count = 0, staged.repeat = 1;
    if (shape.empty) stream.memory = stream.handover = false, stream.feedback = 0;
    if (role_ == kResult || role_ == kInitial) shape = shape.outer();
    if (role_ <= kVectorWriter) {
      shape.levels = stream.levels;
      EACH(l, kLevels) shape.bounds[l] = stream.bounds[l] ?: 1u << npu.bound_bits;
    }
    if (role_ != kVectorReader) stream.repeat = 1;
    if (role_ == kB) stream.fold_count = 0;
    if (stream.size > own.bytes) stream.size = stream.size == 8 && own.bytes == 2 ? 2 : 1;
    shapes_[queue_.pushed % kEngineJobs] = shape;
    if (stream.memory) copies_at_ = m_.now + 1;
  }

  // The engine has given a writer all of this job.
  void mark(u32 number) { marks_[number % kEngineJobs] = progress_.pushed; }

  bool landed(u32 number) const {
    return own.depth || progress_.landed(marks_[number % kEngineJobs], 1 + npu.registered);
  }

 protected:
  const Queue &queue_;
  Shape shapes_[kEngineJobs];

 private:
  const Role role_;
  const Progress &progress_;
  Stream streams_[kEngineJobs];
  u64 marks_[kEngineJobs];
  Cycle copies_at_ = 0;
};
