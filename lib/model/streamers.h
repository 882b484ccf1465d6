// Streamers. A reader reads the scratchpad as it queues an access, and a writer writes it likewise.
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

// The staging registers and the address generator, which readers and writers both have.
class Streamer {
 public:
  enum Role { kVectorReader, kVectorWriter, kA, kB, kResult, kInitial };

  const StreamerSizes sizes;
  Port port;
  Stream staged;
  u32 job = 0;  // The address generator has passed so many jobs.

  Streamer(Machine &m, const Queue &queue, const StreamerSizes &given, Role role)
      : sizes(given),
        port(m, {sizes.rows, sizes.taps, sizes.accesses, sizes.depth}),
        m_(m),
        queue_(queue),
        role_(role),
        addresses_(m.make<u32>(sizes.rows)),
        counts_(m.make<u32>(sizes.rows)) {}

  const Stream &stream_of(u32 number) const { return streams_[number % kEngineJobs]; }

  // The latest job's stream is still in the staging registers.
  bool stream_waits() const {
    bool behind = job + 1 < queue_.pushed;
    if (!m_.sizes.registered) return behind;
    return behind ? stream_of(queue_.pushed - 1).memory
                  : job < queue_.pushed && copies_at_ >= m_.now;
  }

  void store(u32 offset, u32 data, bool named) {
    const Sizes &npu = m_.sizes;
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
      staged.nibbles = sizes.nibbles && data == NPU_ELEMENT_NIBBLES;
      fits = !named || staged.nibbles || data <= sizes.bytes;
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
      EACH(l, kLevels) shape.bounds[l] = stream.bounds[l] ?: 1u << m_.sizes.bound_bits;
    }
    if (role_ != kVectorReader) stream.repeat = 1;
    if (role_ == kB) stream.fold_count = 0;
    if (stream.size > sizes.bytes) stream.size = stream.size == 8 && sizes.bytes == 2 ? 2 : 1;
    shapes_[queue_.pushed % kEngineJobs] = shape;
    if (stream.memory) copies_at_ = m_.now + 1;
  }

  // Finds the next job that has a stream, and says whether an access is on offer.
  bool has_access() {
    while (!stream_ && job != queue_.pushed) {
      if (stream_of(job).memory) begin();
      else if (job < queue_.opened) job++;
      else break;
    }
    return stream_ && job < queue_.opened && m_.now >= ready_at_;
  }

 protected:
  // Queues the next access of the beat, and says whether it is the last.
  bool access() {
    const u32 size = stream_->size, element = element_, offset = element * column_stride_;
    const u32 mask = m_.sizes.address_mask;
    const bool all = whole_ && !broadcast_;
    u32 reach = 0;
    port.set_rows([&](u32 r) {
      u32 at = (addresses_[r] + offset) & mask,
          bytes = size * (all ? counts_[r] : counts_[r] > element);
      reach = most(reach, bytes ? at + bytes : 0);
      return Port::Bytes{at, bytes};
    });
    m_.fault_if(reach > m_.sizes.scratchpad_bytes, NPU_FAULT_POINTER);
    bool ends = whole_ || ++element_ == counts_[0];
    port.push(ends);
    if (ends) element_ = 0;
    return ends;
  }

  // Moves to the next beat, and says whether that equals this one.
  bool next_beat() {
    if (++repeats_ != stream_->repeat) return true;
    repeats_ = 0;
    bool same = broadcast_ || (pieces_.ends_row() && !pieces_.column);
    bool ends_row = pieces_.ends_row(), last = pieces_.last(), moves_rows = !last || pieces_.row;
    pieces_.step();
    if (last && nest_.ends()) {
      stream_ = nullptr, job++, has_access();
      return false;
    }
    if (last) {
      u32 moves = nest_.step();
      same &= !(moves & strided_), moves_rows |= moves >> nest_.shape.spread[row_axis_] & 1;
    }
    if (ends_row && moves_rows) {
      same &= !(serial() && row_stride_) && !stream_->fold_count && counts_[sizes.rows - 1];
    }
    locate();
    return same;
  }

  Machine &m_;
  const Queue &queue_;
  const Role role_;
  const Stream *stream_ = nullptr;
  Nest nest_;
  u32 *const addresses_, *const counts_;  // These describe each row of the beat.
  u32 row_stride_, column_stride_, element_ = 0;
  bool transposed_, broadcast_, uniform_, whole_;

 private:
  bool serial() const {
    return role_ <= kVectorWriter ? m_.sizes.handover_columns : role_ >= kResult;
  }

  // This follows npu_stream_layout.sv.
  void begin() {
    stream_ = &stream_of(job);
    nest_.start(shapes_[job % kEngineJobs], m_.sizes);
    ready_at_ = queue_.pushed_at[job % kDeepestQueue] + 1 + sizes.lead;
    const Shape &shape = nest_.shape;
    row_axis_ = role_ == kB ? kDepth : kRow, column_axis_ = role_ == kA ? kDepth : kColumn;
    auto stride = [&](u32 level) { return stream_->strides[level] & m_.sizes.address_mask; };
    u32 rows = stride(shape.spread[row_axis_]), columns = stride(shape.spread[column_axis_]);
    u32 size = stream_->size;
    bool folds = stream_->fold_count;
    transposed_ =
        sizes.transposes && !folds && (rows == size || !rows) && columns != size && columns;
    broadcast_ = sizes.depth && sizes.columns > 1 && !(transposed_ ? rows : columns);
    uniform_ = role_ == kInitial && !folds && !rows;
    whole_ = sizes.columns == 1 || transposed_ || broadcast_ || columns == size;
    row_stride_ = shape.flat() ? columns * sizes.columns : transposed_ ? columns : rows;
    column_stride_ = transposed_ ? rows : columns;
    if (transposed_) row_axis_ = column_axis_, column_axis_ = role_ == kB ? kDepth : kRow;
    strided_ = 0;
    EACH(l, kLevels) strided_ |= (stride(l) != 0) << l;
    bool handed = role_ <= kVectorWriter && shape.blocks;
    pieces_ = {sizes.rows, handed ? m_.sizes.handover_columns : sizes.columns,
               serial() && shape.blocks, shape.flat()};
    locate();
  }

  void locate() {
    pieces_.rows = uniform_ ? 1 : nest_.count(row_axis_),
    pieces_.columns = nest_.count(column_axis_);
    u32 at = stream_->pointer + pieces_.row * row_stride_ + pieces_.column * column_stride_;
    EACH(l, kLevels) at += nest_.index[l] * stream_->strides[l];
    u32 fold = stream_->fold_count, until_skip = 0;
    if (fold) {
      u32 row = nest_.index[nest_.shape.spread[kRow]] + pieces_.row;
      at += row / fold * stream_->fold_skip, until_skip = fold - row % fold;
    }
    const Pieces pieces = pieces_;
    EACH(r, pieces.height) {
      addresses_[r] = at, counts_[r] = pieces.count(r), at += row_stride_;
      if (!--until_skip) at += stream_->fold_skip, until_skip = fold;
    }
  }

  Stream streams_[kEngineJobs];
  Shape shapes_[kEngineJobs];
  Pieces pieces_;
  Cycle ready_at_ = 0, copies_at_ = 0;
  u32 row_axis_, column_axis_, strided_, repeats_ = 0;
};

// Delivers beats of rows x columns elements of `cell` bytes, or the job's constant.
class Reader : public Streamer {
 public:
  Reader(Machine &m, const Queue &queue, const StreamerSizes &given, Role role)
      : Streamer(m, queue, given, role),
        tokens_(m, kTokens),
        beats_(buffers<u8>(m, kTokens, elements() * sizes.cell)),
        constant_(m.make<u8>(elements() * sizes.cell)) {}

  void step() {
    if (!has_access() || tokens_.size() == kTokens || !(same_ || port.room)) return;
    if (!same_ && !access()) return;
    if (!same_ || stream_->nibbles) read(beats_.push());
    if (stream_->nibbles) keep_halves(beats_[beats_.tail - 1]);
    Token &token = tokens_.push() = {beats_[beats_.tail - 1], uniform_, false};
    same_ = next_beat(), token.last_use = !same_;
  }

  // These serve the job that the engine is on.
  bool valid(u32 number) {
    return !stream_of(number).memory || (tokens_.size() && port.has_beat());
  }
  bool uniform(u32 number) { return !stream_of(number).memory || tokens_.front().uniform; }

  u8 *data(u32 number) {
    const Stream &stream = stream_of(number);
    if (stream.memory) return tokens_.front().beat;
    if (spread_ != stream.constant) {
      spread_ = stream.constant;
      convert({constant_, sizes.cell, sizes.cell}, {&spread_, 8, 0}, elements());
    }
    return constant_;
  }

  void take(u32 number) {
    if (stream_of(number).memory) port.popped += tokens_.pop().last_use;
  }

 private:
  static constexpr u32 kTokens = 8;

  struct Token {
    u8 *beat;
    bool uniform, last_use;
  };

  u32 elements() const { return sizes.rows * sizes.columns; }

  void read(u8 *beat) {
    const u32 cell = sizes.cell, size = stream_->size, line = sizes.columns * cell;
    const bool plain = cell == size && column_stride_ == size && !transposed_;
    if (plain && line <= kSlack && counts_[sizes.rows - 1] && !m_.report.faults) {
      const u8 *scratchpad = m_.scratchpad;
      const u32 *addresses = addresses_, mask = m_.sizes.address_mask;
      EACH(r, sizes.rows)
        __builtin_memcpy(beat + r * line, scratchpad + (addresses[r] & mask), kSlack);
      return;
    }
    if (!counts_[sizes.rows - 1]) __builtin_memset(beat, 0, elements() * cell);
    for (u32 r = 0; r < sizes.rows && counts_[r]; r++) {
      Cells to =
          transposed_ ? Cells{beat + r * cell, cell, line} : Cells{beat + r * line, cell, cell};
      if (!whole_) {
        EACH(c, counts_[r]) {
          u8 *from = m_.scratchpad + m_.placed(addresses_[r] + c * column_stride_, size);
          convert({beat + r * line + c * cell, cell, 0}, {from, size, 0}, 1);
        }
        continue;
      }
      u32 count = broadcast_ ? sizes.columns : counts_[r];
      u8 *from = m_.scratchpad + m_.placed(addresses_[r], broadcast_ ? size : count * size);
      convert(to, {from, size, broadcast_ ? 0 : size}, count);
    }
  }

  void keep_halves(u8 *beat) {
    u32 shift = nest_.index[0] % 2 * 4;
    EACH(n, elements()) beat[n * sizes.cell] = beat[n * sizes.cell] >> shift & 15;
  }

  Ring<Token> tokens_;
  Ring<u8 *> beats_;
  u8 *constant_;
  u64 spread_ = 0;  // `constant_` is full of this.
  bool same_ = false;
};

class Writer : public Streamer {
 public:
  using Streamer::Streamer;

  // Makes one access for the beat, and says whether all of it has been taken.
  bool put(u32 number, u64 *beat) {
    if (!stream_of(number).memory) return true;
    if (!has_access() || !port.room) return false;
    u32 size = stream_->size, first = element_;
    bool ends = access();
    EACH(r, sizes.rows) {
      if (counts_[r] <= first) continue;
      u32 count = whole_ ? counts_[r] : 1;
      u8 *to = m_.scratchpad + m_.placed(addresses_[r] + first * column_stride_, count * size);
      convert({to, size, size}, wide(beat + r * sizes.columns + first), count);
    }
    if (ends) next_beat();
    return ends;
  }

  // The engine has given the writer all of this job.
  void mark(u32 number) { marks_[number % kEngineJobs] = port.pushed; }

  bool landed(u32 number) const {
    return int32_t(port.finished[1 + m_.sizes.registered] - marks_[number % kEngineJobs]) >= 0;
  }

 private:
  u32 marks_[kEngineJobs];
};
