// Hardware loops, as in npu_loop_nest.sv and npu_pieces.sv.
#pragma once

#include "simd.h"

constexpr u32 kLevels = 8, kNoLevel = 7;
enum Axis { kRow, kColumn, kDepth };

struct Shape {
  u32 bounds[kLevels] = {1, 1, 1, 1, 1, 1, 1, 1};
  u32 levels = 1, reduction_levels = 0;
  u32 spread[3] = {0, 0, kNoLevel};
  u32 interleave_level = kNoLevel, last_slot = 0;
  bool blocks = false;  // A step covers a matrix block, not the vector lanes.
  bool empty = false;

  bool flat() const { return !blocks && spread[kRow] == spread[kColumn]; }

  // This nest takes one step for each reduction.
  Shape outer() const {
    Shape shape = *this;
    EACH(l, reduction_levels) shape.bounds[l] = 1;
    return shape;
  }
};

// All levels step at once, in one of the host's vector registers.
class Nest {
 public:
  using Levels = Simd<u32, kLevels>;

  Shape shape;
  u32 slot;

  COLD void start(const Shape &given, const Sizes &sizes) {
    shape = given, slot = 0;
    reduced_ = (1u << shape.reduction_levels) - 1;
    EACH(l, kLevels) {
      bool rows = shape.spread[kRow] == l, columns = shape.spread[kColumn] == l;
      if (!shape.blocks)
        widths_[l] = (rows ? sizes.lane_rows : 1) * (columns ? sizes.lane_columns : 1);
      else if (rows || columns) widths_[l] = rows ? sizes.rows : sizes.columns;
      else widths_[l] = shape.spread[kDepth] == l ? sizes.depth : 1;
      bounds_[l] = l < shape.levels ? shape.bounds[l] : 1;
    }
    slot_step_ = counting<kLevels>() == shape.interleave_level ? widths_ : 0;
    move(first_slot_ = 0);
  }

  bool first() const { return !(begun_ & reduced_); }
  bool last() const { return !(~ended_ & reduced_); }
  bool ends() const { return ended_ == (1u << kLevels) - 1; }
  u32 index(u32 level) { return element<u32>(index_, level); }
  HOT u32 offset(const Levels &strides) const { return __builtin_reduce_add(index_ * strides); }

  // So many positions of the axis are in bounds.
  u32 count(u32 axis) { return element<u32>(counts_, shape.spread[axis]); }

  // Returns a mask of the levels that moved. The nest must not be at its end.
  HOT u32 step() {
    const u32 interleaved = 1u << shape.interleave_level;
    if (slot != shape.last_slot && !(ended_ & interleaved)) {
      slot++, move(index_ + slot_step_);
      return interleaved;
    }
    const u32 level = __builtin_ctz(~ended_);
    const u32 moves = 1u << level | (begun_ & ((1u << level) - 1)) | (slot ? interleaved : 0);
    const Levels levels = counting<kLevels>();
    first_slot_ = levels > level ? first_slot_ : levels == level ? index_ + widths_ : 0;
    slot = 0, move(first_slot_);
    return moves;
  }

 private:
  HOT void move(const Levels &to) {
    const Levels left = bounds_ - to;
    index_ = to, counts_ = __builtin_elementwise_min(widths_, left);
    ended_ = bits<kLevels>(left <= widths_), begun_ = bits<kLevels>(to);
  }

  Levels index_, first_slot_, slot_step_, widths_, bounds_, counts_;
  u32 ended_, begun_, reduced_;
};

// Cuts a step's active positions into the pieces that one beat carries, row by row.
struct Pieces {
  u32 height, width;
  bool serial, flat;  // Without `serial`, a step is one piece. With `flat`, columns run on.
  u32 row = 0, column = 0;
  u32 rows = 0, columns = 0;  // The step has so many.

  bool ends_row() const { return !serial || columns - column <= width; }
  bool last() const { return !serial || (ends_row() && rows - row <= height); }

  // So many columns of the piece's row `r` are active. It may be a vector of rows.
  template <class Rows>
  HOT Rows count(Rows r) const {
    const Rows rest = columns - column, before = r * width;
    if (!flat) return r < least(height, rows - row) ? Rows(least(width, columns - column)) : 0;
    return before < rest ? __builtin_elementwise_min(Rows(width), rest - before) : 0;
  }

  void step() {
    if (!ends_row()) column += width;
    else row = last() ? 0 : row + height, column = 0;
  }
};
