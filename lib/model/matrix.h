// The matrix engine: initial values are loaded, blocks accumulate, and results drain.
#pragma once

#include "engine.h"

class Matrix : public Engine {
 public:
  Matrix(Machine &m, Arbiter &arbiter)
      : Engine(m, NPU_UNIT_MATRIX, m.sizes.matrix),
        npu_(m.sizes),
        arbiter_(arbiter),
        cell_(npu_.initial.cell),
        line_(npu_.columns * cell_),
        bytes_(npu_.rows * line_),
        accumulators_(m.make<u8>(npu_.slots * bytes_)),
        usable_at_(m.make<Cycle>(npu_.slots)),
        loaded_(buffers<u8>(m, npu_.initial_entries + 1, bytes_)),
        fetched_at_(m, npu_.initial_entries + 1),
        retires_at_(m, kEngineJobs),
        blocks_(m, npu_.result_entries + 1),
        groups_(m, kGroups),
        piece_(m.make<u64>(npu_.lane_rows * npu_.lane_columns)) {
    if (!sizes_.present) return;
    a_ = attach<Reader>(npu_.a, Streamer::kA), b_ = attach<Reader>(npu_.b, Streamer::kB);
    result_ = attach<Writer>(npu_.result, Streamer::kResult);
    initial_ = attach<Reader>(npu_.initial, Streamer::kInitial);
    arbiter.add(a_->port, Arbiter::kOperand), arbiter.add(b_->port, Arbiter::kOperand);
    Port *ports[] = {&initial_->port, &result_->port};  // The first generation has them reversed.
    EACH(n, 2) arbiter.add(*ports[n ^ (npu_.generation == 1)], Arbiter::kResult);
    EACH(n, blocks_.places()) blocks_[n].cells = m.make<u8>(bytes_);
    EACH(n, groups_.places()) groups_[n].cells = m.make<u64>(npu_.lane_rows * npu_.columns);
  }

  // These two serve the vector engine, which steps first.
  bool has_piece() { return groups_.size() && result_->stream_of(passed_).handover; }

  u64 *take_piece() {
    u32 width = npu_.handover_columns;
    Group &group = groups_.front();
    EACH(r, npu_.lane_rows)
      EACH(c, width) {
        piece_[r * npu_.lane_columns + c] = group.cells[r * npu_.columns + place_ + c];
      }
    if ((place_ += width) >= group.columns) leave();
    return piece_;
  }

  void step() {
    step_streamers();
    while (retires_at_.size() && retires_at_.front() < m_.now) retires_at_.pop(), retired_++;
    u32 claimed = blocks_.size(), loaded = loaded_.size();
    bool to_vector = result_->stream_of(passed_).handover;
    arbiter_.favours_vector = arbiter_.favours_results && claimed && to_vector;
    if (npu_.registered) write(), drain(groups_.size() + (left_at_ == m_.now) < kGroups);
    else drain(!groups_.size()), write();
    if (npu_.initial_entries) load();
    issue(claimed, loaded);
  }

 private:
  static constexpr u32 kGroups = 2;

  using Datapath = void (*)(u8 *accumulators, const u8 *a, const u8 *b, const u64 *scalars,
                            u32 depth, u32 window);

  struct Block {
    u8 *cells;
    u32 rows, columns;
    bool ends_job;
    Cycle filled_at;
  };

  // The lanes' rows of a block leave the array together.
  struct Group {
    u64 *cells;
    u32 rows, columns;
    bool ends_job;
  };

  void load() {
    u32 occupied = loaded_.size() + fetched_at_.size();
    if (fetched_at_.size() && fetched_at_.front() <= m_.now) fetched_at_.pop();
    if (loads_ == queue.opened) return;
    if (!loading_) load_nest_.start(job(loads_).shape.outer(), npu_), loading_ = true;
    if (occupied == npu_.initial_entries || !initial_->valid(loads_)) return;
    bool uniform = initial_->uniform(loads_);
    u8 *block = loaded_[loaded_.tail], *row = initial_->data(loads_);
    EACH(r, uniform ? npu_.rows : 1) __builtin_memcpy(block + (load_row_ + r) * line_, row, line_);
    initial_->take(loads_);
    if (!uniform && ++load_row_ != load_nest_.count(kRow)) return;
    load_row_ = 0, loaded_.push();
    if (load_nest_.ends()) loads_++, loading_ = false;
    else load_nest_.step();
  }

  void issue(u32 claimed, u32 loaded) {
    if ((queue.blocked = issued_ == queue.opened)) return;
    Job &current = job(issued_);
    if (!counting_) nest_.start(current.shape, npu_), counting_ = true;
    bool first = nest_.first(), last = nest_.last();
    if ((queue.blocked = last && claimed == npu_.result_entries)) return;
    if (!a_->valid(issued_) || !b_->valid(issued_) || !settled()) return;
    if (first ? npu_.initial_entries && !loaded : m_.now < usable_at_[nest_.slot]) return;

    u8 *cells = accumulators_ + nest_.slot * bytes_;
    if (first && npu_.initial_entries) {
      __builtin_memcpy(cells, loaded_.pop(), bytes_);
      if (npu_.fetch_delay) fetched_at_.push() = m_.now + npu_.fetch_delay;
    } else if (first) {
      __builtin_memset(cells, 0, bytes_);
    }
    reinterpret_cast<Datapath>(current.datapath)(cells, a_->data(issued_), b_->data(issued_),
                                                 current.scalars, nest_.count(kDepth),
                                                 current.window);
    a_->take(issued_), b_->take(issued_);
    usable_at_[nest_.slot] = m_.now + sizes_.latency, queue.moving = true;
    if (last) {
      Block &block = blocks_.push();
      block = {block.cells, nest_.count(kRow), nest_.count(kColumn), nest_.ends(),
               m_.now + npu_.store_delay};
      __builtin_memcpy(block.cells, cells, bytes_);
      if (!nest_.slot) arbiter_.favours_results = claimed;
    }
    if (nest_.ends()) retires_at_.push() = m_.now + npu_.store_delay, issued_++, counting_ = false;
    else nest_.step();
  }

  // An array that keeps no initial values adds them here, a row a cycle unless the rows share them.
  void drain(bool room) {
    if (!room || !blocks_.size() || blocks_.front().filled_at >= m_.now) return;
    bool adds = !npu_.initial_entries;
    if (adds && !initial_->valid(drained_)) return;
    Block &block = blocks_.front();
    Group &group = groups_[groups_.tail];
    bool uniform = !adds || initial_->uniform(drained_);
    u32 height = npu_.lane_rows, in_group = drain_row_ % height, rows = uniform ? height : 1;
    u64 *cells = group.cells + in_group * npu_.columns;
    convert(wide(cells), {block.cells + drain_row_ * line_, cell_, cell_}, rows * npu_.columns);
    if (adds) add_initial(cells, rows);
    bool ends = drain_row_ + rows >= block.rows;
    if (adds && (ends || !uniform)) initial_->take(drained_);
    if (ends || in_group + rows == height) {
      groups_.push() = {group.cells, least(height, block.rows - (drain_row_ - in_group)),
                        block.columns, ends && block.ends_job};
    }
    drain_row_ = ends ? 0 : drain_row_ + rows;
    if (ends) drained_ += blocks_.pop().ends_job;
  }

  void add_initial(u64 *cells, u32 rows) {
    convert(wide(addends_), {initial_->data(drained_), cell_, cell_}, npu_.columns);
    u64 mask = ~u64(0) >> (64 - npu_.accumulator_bits);
    EACH(r, rows)
      EACH(c, npu_.columns) *cells = (*cells + addends_[c]) & mask, cells++;
  }

  void write() {
    if (!groups_.size() || has_piece() || left_at_ == m_.now) return;
    Group &group = groups_.front();
    if (result_->put(passed_, group.cells + place_ * npu_.columns) && ++place_ >= group.rows)
      leave();
  }

  void leave() {
    place_ = 0, left_at_ = m_.now;
    if (groups_.pop().ends_job) pass();
  }

  const Sizes &npu_;
  Arbiter &arbiter_;
  const u32 cell_, line_, bytes_;  // An accumulator, a row and a block have so many bytes.
  Reader *a_, *b_, *initial_;
  Writer *result_;
  Nest nest_, load_nest_;
  u8 *const accumulators_;
  Cycle *const usable_at_;
  Ring<u8 *> loaded_;
  Ring<Cycle> fetched_at_, retires_at_;
  Ring<Block> blocks_;
  Ring<Group> groups_;
  u64 *const piece_, *const addends_ = m_.make<u64>(npu_.columns);
  Cycle left_at_ = 0;
  u32 loads_ = 0, drained_ = 0;  // These count jobs.
  u32 load_row_ = 0, drain_row_ = 0, place_ = 0;
  bool counting_ = false, loading_ = false;
};
