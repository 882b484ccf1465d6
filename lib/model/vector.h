// The vector engine. A beat is computed as it enters the PEs, and then waits out their stages.
#pragma once

#include "matrix.h"

class Vector : public Engine {
 public:
  u8 *const table;

  Vector(Machine &m, Arbiter &arbiter, Matrix &matrix, const StreamerSizes *streamers)
      : Engine(m, NPU_UNIT_VECTOR, m.sizes.vector),
        table(m.make<u8>(4 * m.sizes.table_words)),
        npu_(m.sizes),
        matrix_(matrix),
        lanes_(npu_.lane_rows * npu_.lane_columns),
        capacity_(sizes_.interleave > npu_.stages ? sizes_.interleave - npu_.stages + 1 : 2),
        results_(buffers<u64>(m, npu_.stages + capacity_ + 2, npu_.writers * lanes_)),
        stages_(m, npu_.stages + 1),
        returns_(m, capacity_) {
    EACH(s, npu_.readers) {
      readers_[s] = attach<Reader>(*streamers++, Streamer::kVectorReader);
      arbiter.add(readers_[s]->port, Arbiter::kVectorReader);
    }
    EACH(w, npu_.writers) {
      writers_[w] = attach<Writer>(*streamers++, Streamer::kVectorWriter);
      arbiter.add(writers_[w]->port, Arbiter::kVectorWriter);
    }
  }

  void step() {
    step_streamers();
    bool may_issue = issued_ != queue.opened && settled();
    u32 returned = returns_.size();
    if (npu_.stages) retire(returned);
    if (may_issue && stages_.size() < most(npu_.stages, 1u)) issue(returned);
    if (!npu_.stages) retire(returned);
  }

 private:
  using Datapath = void (*)(u64 *results, u64 *const *streams, const u64 *scalars, const u8 *table);

  struct Beat {
    u64 *results;  // They go writer by writer, and then lane by lane.
    bool last, ends_job;
    Cycle due;
  };

  void issue(u32 returned) {
    Job &current = job(issued_);
    const Shape &shape = current.shape;
    if (!counting_) {
      nest_.start(shape, npu_), counting_ = true;
      pieces_ = {npu_.lane_rows, shape.blocks ? npu_.handover_columns : npu_.lane_columns,
                 shape.blocks, shape.flat()};
    }
    bool first = nest_.first();
    if ((!first && !returned) || (shape.blocks && !matrix_.has_piece())) return;
    EACH(s, npu_.readers) {
      bool fed_back = !first && readers_[s]->stream_of(issued_).feedback;
      if (!fed_back && !readers_[s]->valid(issued_)) return;
    }

    u64 *piece = shape.blocks ? matrix_.take_piece() : nullptr;
    u64 *accumulators = first ? nullptr : returns_.pop(), *streams[NPU_ALL_MOVERS];
    EACH(s, npu_.readers) {
      Reader &reader = *readers_[s];
      const Stream &stream = reader.stream_of(issued_);
      if (!first && stream.feedback) {
        streams[s] = accumulators + (stream.feedback - 1) % npu_.writers * lanes_;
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
    stages_.push() = {results, nest_.last(), ends_job, m_.now + npu_.stages};
    queue.moving = true, pieces_.step();
    if (ends_job) issued_++, counting_ = false;
    else if (ends_step) nest_.step();
  }

  // Lanes past the bound of a reduced level leave their accumulators alone.
  void keep_idle_lanes(u64 *results, const u64 *accumulators) {
    EACH(r, npu_.lane_rows) {
      for (u32 c = pieces_.count(r); c < npu_.lane_columns; c++) {
        u32 lane = r * npu_.lane_columns + c;
        EACH(w, npu_.writers) results[w * lanes_ + lane] = accumulators[w * lanes_ + lane];
      }
    }
  }

  void retire(u32 returned) {
    if (!stages_.size() || stages_.front().due > m_.now) return;
    const Beat &beat = stages_.front();
    if (beat.last) {
      EACH(w, npu_.writers) {
        if (written_ >> w & 1) continue;
        if (writers_[w]->put(retired_, beat.results + w * lanes_)) written_ |= 1u << w;
        else queue.blocked = true;
      }
      if (queue.blocked) return;
      written_ = 0;
    } else if (returned < capacity_) {
      returns_.push() = beat.results;
    } else {
      return;
    }
    if (stages_.pop().ends_job) retired_++, pass();
  }

  const Sizes &npu_;
  Matrix &matrix_;
  const u32 lanes_, capacity_;  // The FIFO behind the PEs holds `capacity_` accumulators.
  Reader *readers_[NPU_ALL_MOVERS];
  Writer *writers_[NPU_ALL_MOVERS];
  Nest nest_;
  Pieces pieces_;
  Ring<u64 *> results_;
  Ring<Beat> stages_;
  Ring<u64 *> returns_;
  u32 written_ = 0;  // These writers have taken the oldest beat.
  bool counting_ = false;
};
