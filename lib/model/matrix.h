// The matrix engine: initial values are loaded, blocks accumulate, and results drain.
#pragma once

#include "engine.h"

class Matrix : public Engine {
 public:
  // The results' ports cannot keep up, and the lanes that take the results cannot.
  bool favours_results = false, favours_vector = false;

  explicit Matrix(Machine &m)
      : Engine(m, NPU_UNIT_MATRIX, m.sizes.matrix),
        a_(m, queue, npu.ports[kA]),
        b_(m, queue, npu.ports[kB]),
        initial_(m, queue, npu.ports[kInitial]),
        result_(m, queue, npu.ports[kResult]),
        accumulators_(m.make<u8>(npu.slots * bytes_)),
        usable_at_(m.make<Cycle>(npu.slots)),
        loaded_(buffers<u8>(m, npu.initial_entries + 1, bytes_)),
        fetched_at_(m, npu.initial_entries + 1),
        retires_at_(m, kEngineJobs),
        blocks_(m, npu.result_entries + 1),
        groups_(m, kGroups),
        piece_(m.make<u64>(npu.lane_rows * npu.lane_columns)) {
    if (!sizes_.present) return;
    attach(a_), attach(b_), attach(result_), attach(initial_);
    EACH(n, blocks_.places()) blocks_[n].cells = m.make<u8>(bytes_);
    EACH(n, groups_.places()) groups_[n].cells = m.make<u64>(npu.lane_rows * npu.columns);
  }

  // They come in their order of priority.
  template <class Visit>
  HOT void each_port(Visit visit) {
    visit(a_.port), visit(b_.port);
    if (npu.generation > 1) visit(initial_.port);
    visit(result_.port);
    if (npu.generation == 1) visit(initial_.port);
  }

  // These two serve the vector engine, which steps first.
  bool has_piece() { return groups_.size() && result_.stream_of(passed_).handover; }

  HOT u64 *take_piece() {
    u32 width = npu.handover_columns;
    Group &group = groups_.front();
    u64 *piece = group.cells;  // It stays as it is until the matrix engine steps.
    if (width != npu.columns || width != npu.lane_columns) {
      piece = piece_;
      EACH(r, npu.lane_rows)
        copy<u64, u64>(piece + r * npu.lane_columns, group.cells + r * npu.columns + place_, width);
    }
    if ((place_ += width) >= group.columns) leave();
    return piece;
  }

  HOT void step() {
    queue.moving = queue.blocked = false;
    if (m_.stirred())
      a_.find_stream(), b_.find_stream(), result_.find_stream(), initial_.find_stream();
    a_.step(), b_.step(), initial_.step();
    while (retires_at_.size() && retires_at_.front() < m_.now)
      retires_at_.pop(), retired_++, m_.stir();
    u32 claimed = blocks_.size(), loaded = loaded_.size();
    bool to_vector = result_.stream_of(passed_).handover;
    favours_vector = favours_results && claimed && to_vector;
    if (npu.registered) write();
    drain(npu.registered ? groups_.size() + (left_at_ == m_.now) < kGroups : !groups_.size());
    if (!npu.registered) write();
    if (npu.initial_entries) load();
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
    if (!loading_) load_nest_.start(job(loads_).shape.outer(), npu), loading_ = true;
    if (occupied == npu.initial_entries || !initial_.valid(loads_)) return;
    bool uniform = initial_.uniform(loads_);
    u8 *block = loaded_[loaded_.tail], *row = initial_.data(loads_);
    EACH(r, uniform ? npu.rows : 1) __builtin_memcpy(block + (load_row_ + r) * line_, row, line_);
    initial_.take(loads_);
    if (!uniform && ++load_row_ != load_nest_.count(kRow)) return;
    load_row_ = 0, loaded_.push();
    if (load_nest_.ends()) loads_++, loading_ = false;
    else load_nest_.step();
  }

  HOT void issue(u32 claimed, u32 loaded) {
    if ((queue.blocked = issued_ == queue.opened)) return;
    Job &current = job(issued_);
    if (!counting_) nest_.start(current.shape, npu), counting_ = true;
    bool first = nest_.first(), last = nest_.last();
    if ((queue.blocked = last && claimed == npu.result_entries)) return;
    if (!a_.valid(issued_) || !b_.valid(issued_) || !settled()) return;
    if (first ? npu.initial_entries && !loaded : m_.now < usable_at_[nest_.slot]) return;

    u8 *cells = accumulators_ + nest_.slot * bytes_;
    if (first && npu.initial_entries) {
      __builtin_memcpy(cells, loaded_.pop(), bytes_);
      if (npu.fetch_delay) fetched_at_.push() = m_.now + npu.fetch_delay;
    } else if (first) {
      __builtin_memset(cells, 0, bytes_);
    }
    reinterpret_cast<Datapath>(current.datapath)(cells, a_.data(issued_), b_.data(issued_),
                                                 current.scalars, nest_.count(kDepth),
                                                 current.window);
    a_.take(issued_), b_.take(issued_);
    usable_at_[nest_.slot] = m_.now + npu.matrix.latency, queue.moving = true;
    if (last) {
      Block &block = blocks_.push();
      block = {block.cells, nest_.count(kRow), nest_.count(kColumn), nest_.ends(),
               m_.now + npu.store_delay};
      __builtin_memcpy(block.cells, cells, bytes_);
      if (!nest_.slot) favours_results = claimed;
    }
    if (!nest_.ends()) return void(nest_.step());
    retires_at_.push() = m_.now + npu.store_delay, issued_++, counting_ = false, m_.stir();
  }

  // An array that keeps no initial values adds them here, a row a cycle unless the rows share them.
  HOT void drain(bool room) {
    if (!room || !blocks_.size() || blocks_.front().filled_at >= m_.now) return;
    bool adds = !npu.initial_entries;
    if (adds && !initial_.valid(drained_)) return;
    Block &block = blocks_.front();
    Group &group = groups_[groups_.tail];
    bool uniform = !adds || initial_.uniform(drained_);
    u32 height = npu.lane_rows, in_group = drain_row_ % height, rows = uniform ? height : 1;
    u64 *cells = group.cells + in_group * npu.columns;
    with_type(cell_, [&](auto cell) {
      using Cell = decltype(cell);
      const Cell *sums = reinterpret_cast<Cell *>(block.cells + drain_row_ * line_);
      if (!adds) return copy<u64, Cell>(cells, sums, rows * npu.columns);
      const Cell *initial = reinterpret_cast<Cell *>(initial_.data(drained_));
      EACH(r, rows) add(cells + r * npu.columns, sums + r * npu.columns, initial);
    });
    bool ends = drain_row_ + rows >= block.rows;
    if (adds && (ends || !uniform)) initial_.take(drained_);
    if (ends || in_group + rows == height) {
      groups_.push() = {group.cells, least(height, block.rows - (drain_row_ - in_group)),
                        block.columns, ends && block.ends_job};
    }
    drain_row_ = ends ? 0 : drain_row_ + rows;
    if (ends) drained_ += blocks_.pop().ends_job;
  }

  template <class Cell>
  HOT void add(u64 *__restrict totals, const Cell *sums, const Cell *initial) {
    const Cell mask = ~u64(0) >> (64 - npu.accumulator_bits);
    const u32 columns = npu.columns;
    u32 c = 0;
    for (Simd<Cell, 8> x, y; c + 8 <= columns; c += 8) {
      copy<Cell, Cell, 8>(&x, sums + c), copy<Cell, Cell, 8>(&y, initial + c);
      x = (x + y) & mask, copy<u64, Cell, 8>(totals + c, &x);
    }
    for (; c < columns; c++) totals[c] = Cell(sums[c] + initial[c]) & mask;
  }

  HOT void write() {
    if (groups_.size() && !has_piece() && left_at_ != m_.now) write_row();
  }

  COLD void write_row() {
    Group &group = groups_.front();
    if (result_.put(passed_, group.cells + place_ * npu.columns) && ++place_ >= group.rows)
      leave();
  }

  void leave() {
    place_ = 0, left_at_ = m_.now;
    if (groups_.pop().ends_job) pass();
  }

  // An accumulator, a row and a block have so many bytes.
  const u32 cell_ = npu.ports[kInitial].cell, line_ = npu.columns * cell_;
  const u32 bytes_ = npu.rows * line_;
  Reader<kA> a_;
  Reader<kB> b_;
  Reader<kInitial> initial_;
  Writer<kResult> result_;
  Nest nest_, load_nest_;
  u8 *const accumulators_;
  Cycle *const usable_at_;
  Ring<u8 *> loaded_;
  Ring<Cycle> fetched_at_, retires_at_;
  Ring<Block> blocks_;
  Ring<Group> groups_;
  u64 *const piece_;
  Cycle left_at_ = 0;
  u32 loads_ = 0, drained_ = 0;  // These count jobs.
  u32 load_row_ = 0, drain_row_ = 0, place_ = 0;
  bool counting_ = false, loading_ = false;
};
