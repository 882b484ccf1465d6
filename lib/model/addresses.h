// The address generator, which readers and writers both have.
#pragma once

#include "stream_registers.h"

template <Role R>
class Streamer : public StreamRegisters {
 public:
  Port<R> port;

  Streamer(Machine &m, Queue &queue, const StreamerSizes &given)
      : StreamRegisters(m, queue, given, R, port),
        port(m, queue.conflict_at),
        addresses_(m.make<Words>(port.groups())),
        counts_(m.make<Words>(port.groups())) {}

  // Finds the next job that has a stream. The engine calls this while the machine is stirred.
  HOT void find_stream() {
    while (!stream_ && job != queue_.pushed) {
      if (stream_of(job).memory) begin();
      else if (job < queue_.opened) job++, m_.stir();
      else break;
    }
    offers_at_ = stream_ && job < queue_.opened ? ready_at_ : kNever;
  }

 protected:
  static constexpr u32 kWidth = width_of(R);
  using Words = Simd<u32, kWidth>;

  bool has_access() const { return m_.now >= offers_at_; }

  // These describe each row of the latest access.
  const u32 *addresses() const { return &element<u32>(*addresses_, 0); }
  u32 address(u32 r) const { return addresses()[r]; }
  u32 count(u32 r) const { return element<u32>(*counts_, r); }

  // Queues the next access of the beat, and says whether it is the last.
  HOT bool access() {
    const u32 size = stream_->size, element = element_;
    const u32 fold = R == kB ? 0 : stream_->fold_count;
    Pieces pieces = pieces_;
    if (R > kVectorWriter) pieces.flat = false;
    if (Port<R>::kOperand) pieces.row = pieces.column = 0;
    u32 first = stream_->pointer + nest_.offset(strides_), until_skip = sizes.rows, outside = 0;
    if (serial()) first += pieces.row * row_stride_ + pieces.column * column_stride_;
    if (fold) {
      u32 row = nest_.index(nest_.shape.spread[kRow]) + pieces.row;
      first += row / fold * stream_->fold_skip, until_skip = fold - row % fold;
    }
    EACH(g, port.groups()) {
      const Words rows = counting<kWidth>() + g * kWidth, counts = pieces.count(rows);
      Words at = first + rows * row_stride_, bytes = counts * size;
      for (u32 r = until_skip; fold && r < sizes.rows; r += fold)
        at = rows >= r ? at + stream_->fold_skip : at;
      addresses_[g] = at &= npu.address_mask, counts_[g] = counts;
      if (!whole_ || broadcast_) {
        at = (at + element * column_stride_) & npu.address_mask;
        bytes = counts > element ? Words(size) : 0;
      }
      outside |= bits<kWidth>((bytes != 0) & (at + bytes > npu.scratchpad_bytes));
      port.set_group(g, at, bytes);
    }
    m_.fault_if(outside, NPU_FAULT_POINTER);
    const bool ends = whole_ || element + 1 == count(0);
    port.push(ends), element_ = ends ? 0 : element + 1;
    return ends;
  }

  // Moves to the next beat, and says whether that equals this one.
  HOT bool next_beat() {
    if (R == kVectorReader && ++repeats_ != stream_->repeat) return true;
    repeats_ = 0;
    const Pieces before = pieces_;
    bool same = true, ends_row = true, last = true, moves_rows = false;
    if (serial() && before.serial) {
      ends_row = before.ends_row(), last = before.last(), moves_rows = !last || before.row;
      same = broadcast_ || (ends_row && !before.column);
      pieces_.step();
    }
    if (last && nest_.ends()) {
      stream_ = nullptr, job++, m_.stir(), find_stream();
      return false;
    }
    if (last) {
      u32 moves = nest_.step();
      same &= !(moves & strided_), moves_rows |= moves >> nest_.shape.spread[row_axis_] & 1;
      measure();
    }
    if (!same || !ends_row || !moves_rows) return same;
    return !(serial() && row_stride_) && !stream_->fold_count && before.count(sizes.rows - 1);
  }

  const StreamerSizes sizes = npu.ports[R];
  const Stream *stream_ = nullptr;
  Nest nest_;
  u32 row_stride_, column_stride_, element_ = 0;
  bool transposed_, broadcast_, uniform_, whole_;

 private:
  bool serial() const { return R <= kVectorWriter ? npu.handover_columns : R >= kResult; }

  // This follows npu_stream_layout.sv.
  COLD void begin() {
    stream_ = &stream_of(job);
    nest_.start(shapes_[job % kEngineJobs], npu);
    ready_at_ = queue_.pushed_at[job % kDeepestQueue] + 1 + sizes.lead;
    const Shape &shape = nest_.shape;
    row_axis_ = R == kB ? kDepth : kRow, column_axis_ = R == kA ? kDepth : kColumn;
    auto stride = [&](u32 level) { return stream_->strides[level] & npu.address_mask; };
    u32 rows = stride(shape.spread[row_axis_]), columns = stride(shape.spread[column_axis_]);
    u32 size = stream_->size;
    bool folds = stream_->fold_count;
    transposed_ =
        sizes.transposes && !folds && (rows == size || !rows) && columns != size && columns;
    broadcast_ = sizes.depth && sizes.columns > 1 && !(transposed_ ? rows : columns);
    uniform_ = R == kInitial && !folds && !rows;
    whole_ = sizes.columns == 1 || transposed_ || broadcast_ || columns == size;
    row_stride_ = shape.flat() ? columns * sizes.columns : transposed_ ? columns : rows;
    column_stride_ = transposed_ ? rows : columns;
    if (transposed_) row_axis_ = column_axis_, column_axis_ = R == kB ? kDepth : kRow;
    EACH(l, kLevels) strides_[l] = stride(l);
    strided_ = bits<kLevels>(strides_);
    bool handed = R <= kVectorWriter && shape.blocks;
    pieces_ = {sizes.rows, handed ? npu.handover_columns : sizes.columns,
               serial() && shape.blocks, shape.flat()};
    measure();
  }

  HOT void measure() {
    pieces_.rows = R == kInitial && uniform_ ? 1 : nest_.count(row_axis_);
    pieces_.columns = nest_.count(column_axis_);
  }

  Words *const addresses_, *const counts_;
  Nest::Levels strides_;
  Pieces pieces_;
  Cycle ready_at_ = 0, offers_at_ = kNever;
  u32 row_axis_, column_axis_, strided_, repeats_ = 0;
};
