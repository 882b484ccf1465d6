// The vector engine. A beat is computed as it enters the PEs, and then waits out their stages.
#pragma once

#include "matrix.h"

class Vector : public Engine {
 public:
  u8 *const table;

  Vector(Machine &m, Matrix &matrix, const StreamerSizes *streamers)
      : Engine(m, NPU_UNIT_VECTOR, m.sizes.vector),
        table(m.make<u8>(4 * m.sizes.table_words)),
        matrix_(matrix),
        readers_(m.make<Reader<kVectorReader>>(npu.readers)),
        writers_(m.make<Writer<kVectorWriter>>(npu.writers)),
        results_(buffers<u64>(m, npu.stages + capacity_ + 2, npu.writers * lanes_)),
        stages_(m, npu.stages + 1),
        returns_(m, capacity_) {
    EACH(s, npu.readers) attach(*new (readers_ + s) Reader<kVectorReader>(m, queue, *streamers++));
    EACH(w, npu.writers) attach(*new (writers_ + w) Writer<kVectorWriter>(m, queue, *streamers++));
  }

  // They come in their order of priority.
  template <class Visit>
  HOT void each_port(Visit visit) {
    EACH(s, npu.readers) visit(readers_[s].port);
    EACH(w, npu.writers) visit(writers_[w].port);
  }

  HOT void step() {
    queue.moving = queue.blocked = false;
    if (m_.stirred()) {
      EACH(s, npu.readers) readers_[s].find_stream();
      EACH(w, npu.writers) writers_[w].find_stream();
    }
    EACH(s, npu.readers) readers_[s].step();
    bool may_issue = issued_ != queue.opened && settled();
    u32 returned = returns_.size();
    if (npu.stages) retire(returned);
    if (may_issue && stages_.size() < most(npu.stages, 1u)) issue(returned);
    if (!npu.stages) retire(returned);
  }

 private:
  using Datapath = void (*)(u64 *results, u64 *const *streams, const u64 *scalars, const u8 *table);

  struct Beat {
    u64 *results;  // They go writer by writer, and then lane by lane.
    bool last, ends_job;
    Cycle due;
  };

  HOT void issue(u32 returned) {
    Job &current = job(issued_);
    const Shape &shape = current.shape;
    if (!counting_) {
      nest_.start(shape, npu), counting_ = true;
      pieces_ = {npu.lane_rows, shape.blocks ? npu.handover_columns : npu.lane_columns,
                 shape.blocks, shape.flat()};
    }
    bool first = nest_.first();
    if ((!first && !returned) || (shape.blocks && !matrix_.has_piece())) return;
    EACH(s, npu.readers) {
      bool fed_back = !first && readers_[s].stream_of(issued_).feedback;
      if (!fed_back && !readers_[s].valid(issued_)) return;
    }

    u64 *piece = shape.blocks ? matrix_.take_piece() : nullptr;
    u64 *accumulators = first ? nullptr : returns_.pop(), *streams[NPU_ALL_MOVERS];
    EACH(s, npu.readers) {
      auto &reader = readers_[s];
      const Stream &stream = reader.stream_of(issued_);
      if (!first && stream.feedback) {
        streams[s] = accumulators + (stream.feedback - 1) % npu.writers * lanes_;
      } else {
        streams[s] = stream.handover ? piece : reinterpret_cast<u64 *>(reader.data(issued_));
        reader.take(issued_);
      }
    }
    u64 *results = results_.push();
    reinterpret_cast<Datapath>(current.datapath)(results, streams, current.scalars, table);
    pieces_.rows = nest_.count(kRow), pieces_.columns = nest_.count(kColumn);
    if (!first) keep_idle_lanes(results, accumulators);

    bool ends_step = pieces_.last(), ends_job = ends_step && nest_.ends();
    stages_.push() = {results, nest_.last(), ends_job, m_.now + npu.stages};
    queue.moving = true, pieces_.step();
    if (ends_job) issued_++, counting_ = false, m_.stir();
    else if (ends_step) nest_.step();
  }

  // Lanes past the bound of a reduced level leave their accumulators alone.
  void keep_idle_lanes(u64 *results, const u64 *accumulators) {
    EACH(r, npu.lane_rows) {
      for (u32 c = pieces_.count(r); c < npu.lane_columns; c++) {
        u32 lane = r * npu.lane_columns + c;
        EACH(w, npu.writers) results[w * lanes_ + lane] = accumulators[w * lanes_ + lane];
      }
    }
  }

  HOT void retire(u32 returned) {
    if (stages_.size() && stages_.front().due <= m_.now) leave(returned);
  }

  void leave(u32 returned) {
    const Beat &beat = stages_.front();
    if (beat.last) {
      EACH(w, npu.writers) {
        if (written_ >> w & 1) continue;
        if (writers_[w].put(retired_, beat.results + w * lanes_)) written_ |= 1u << w;
        else queue.blocked = true;
      }
      if (queue.blocked) return;
      written_ = 0;
    } else if (returned < capacity_) {
      returns_.push() = beat.results;
    } else {
      return;
    }
    if (stages_.pop().ends_job) retired_++, m_.stir(), pass();
  }

  const u32 lanes_ = npu.lane_rows * npu.lane_columns;
  // The FIFO behind the PEs holds so many accumulators.
  const u32 capacity_ = most(npu.vector.interleave, npu.stages + 1) - npu.stages + 1;
  Matrix &matrix_;
  Reader<kVectorReader> *const readers_;
  Writer<kVectorWriter> *const writers_;
  Nest nest_;
  Pieces pieces_;
  Ring<u64 *> results_;
  Ring<Beat> stages_;
  Ring<u64 *> returns_;
  u32 written_ = 0;  // These writers have taken the oldest beat.
  bool counting_ = false;
};
