// Hardware loops, as in npu_loop_nest.sv and npu_pieces.sv.
#pragma once

#include "machine.h"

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

class Nest {
 public:
  Shape shape;
  u32 index[kLevels], slot;

  void start(const Shape &given, const Sizes &sizes) {
    shape = given, slot = ended_ = begun_ = 0;
    reduced_ = (1u << shape.reduction_levels) - 1;
    EACH(l, kLevels) {
      bool rows = shape.spread[kRow] == l, columns = shape.spread[kColumn] == l;
      if (!shape.blocks)
        widths_[l] = (rows ? sizes.lane_rows : 1) * (columns ? sizes.lane_columns : 1);
      else if (rows || columns) widths_[l] = rows ? sizes.rows : sizes.columns;
      else widths_[l] = shape.spread[kDepth] == l ? sizes.depth : 1;
      if (l >= shape.levels) shape.bounds[l] = 1;
      move(l, 0);
    }
  }

  bool first() const { return !(begun_ & reduced_); }
  bool last() const { return !(~ended_ & reduced_); }
  bool ends() const { return ended_ == (1u << kLevels) - 1; }

  // So many positions of the axis are in bounds.
  u32 count(u32 axis) const {
    u32 l = shape.spread[axis];
    return least(widths_[l], shape.bounds[l] - index[l]);
  }

  // Returns a mask of the levels that moved. The nest must not be at its end.
  u32 step() {
    u32 interleaved = shape.interleave_level;
    if (slot != shape.last_slot && !(ended_ >> interleaved & 1)) {
      slot++, advance(interleaved);
      return 1u << interleaved;
    }
    u32 level = __builtin_ctz(~ended_), restarts = begun_ & ((1u << level) - 1);
    u32 moves = 1u << level | restarts | (slot ? 1u << interleaved : 0);
    if (slot && interleaved > level)
      move(interleaved, index[interleaved] - slot * widths_[interleaved]);
    for (; restarts; restarts &= restarts - 1) move(__builtin_ctz(restarts), 0);
    slot = 0, advance(level);
    return moves;
  }

 private:
  void advance(u32 l) { move(l, index[l] + widths_[l]); }

  void move(u32 l, u32 to) {
    index[l] = to;
    ended_ = (ended_ & ~(1u << l)) | (to + widths_[l] >= shape.bounds[l]) << l;
    begun_ = (begun_ & ~(1u << l)) | (to != 0) << l;
  }

  u32 widths_[kLevels], ended_, begun_, reduced_;
};

// Cuts a step's active positions into the pieces that one beat carries, row by row.
struct Pieces {
  u32 height, width;
  bool serial, flat;  // Without `serial`, a step is one piece. With `flat`, columns run on.
  u32 row = 0, column = 0;
  u32 rows = 0, columns = 0;  // The step has so many.

  bool ends_row() const { return !serial || columns - column <= width; }
  bool last() const { return !serial || (ends_row() && rows - row <= height); }

  // So many columns of the piece's row `r` are active.
  u32 count(u32 r) const {
    u32 rest = columns - column;
    return least(width, flat ? rest - least(rest, r * width) : row + r < rows ? rest : 0);
  }

  void step() {
    if (!ends_row()) column += width;
    else row = last() ? 0 : row + height, column = 0;
  }
};
