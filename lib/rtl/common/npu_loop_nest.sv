// Counts through a nest of loops, level 0 innermost, one step whenever `step_i` is high.
//
// A level that is spread over an axis advances by that axis's width. The interleaved level takes
// up to `last_slot + 1` steps in an implicit innermost loop, and then moves on from the last.
// Between jobs the state does not depend on the job, so the next one starts at once.
module npu_loop_nest
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic      clk_i,
  input  logic      rst_ni,

  input  shape_t    shape_i,

  input  logic      step_i,
  output position_t position_o
);

  // Each level counts the elements left after the current one. A `fresh` level is at its start.
  bound_t left_q[Levels], inner_left_q;
  logic [Levels-1:0] fresh_q;
  slot_t slot_q;

  // These arrays have an entry for "no level" too, which is a loop of one step.
  bound_t left[Levels+1];
  count_t width[Levels+1];
  logic [Levels:0] ends;

  logic [Levels-1:0] reduced;
  logic inner;
  level_t level;
  bound_t next_left;

  always_comb begin
    for (int l = 0; l < Levels; l++) begin
      automatic logic on_rows = shape_i.spread[AxisRow] == level_t'(l);
      automatic logic on_columns = shape_i.spread[AxisColumn] == level_t'(l);
      automatic logic on_depth = shape_i.spread[AxisDepth] == level_t'(l);

      if (shape_i.blocks) begin
        width[l] = count_t'(on_rows ? BlockRows : on_columns ? BlockColumns :
                            on_depth ? BlockDepth : 1);
      end else begin
        width[l] = count_t'(on_rows && on_columns ? Lanes : on_rows ? LaneRows :
                            on_columns ? LaneColumns : 1);
      end

      if (level_t'(l) >= shape_i.levels) left[l] = '0;
      else if (level_t'(l) == shape_i.interleave_level && slot_q != '0) left[l] = inner_left_q;
      else left[l] = fresh_q[l] ? shape_i.bounds[l] : left_q[l];

      ends[l] = left[l] < bound_t'(width[l]);
    end
    left[Levels]  = '0;
    width[Levels] = count_t'(1);
    ends[Levels]  = 1'b1;
  end

  assign inner = slot_q != shape_i.last_slot && !ends[shape_i.interleave_level];

  always_comb begin
    level = level_t'(Levels);
    for (int l = Levels - 1; l >= 0; l--) if (!ends[l]) level = level_t'(l);
    if (inner) level = shape_i.interleave_level;
  end

  assign next_left = left[level] - bound_t'(width[level]);
  assign reduced   = ~({Levels{1'b1}} << shape_i.reduction_levels);

  always_comb begin
    for (int axis = 0; axis < 3; axis++) begin
      automatic level_t l = shape_i.spread[axis];
      position_o.counts[axis] = ends[l] ? count_t'(left[l]) + 1'b1 : width[l];
    end
    position_o.slot     = slot_q;
    position_o.first    = &(fresh_q | ~reduced);
    position_o.last     = &(ends[Levels-1:0] | ~reduced);
    position_o.ends_job = &ends;
    position_o.inner    = inner;
    position_o.level    = level;
    position_o.width    = width[level];
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      fresh_q <= '1;
      slot_q  <= '0;
    end else if (step_i) begin
      slot_q <= inner ? slot_q + 1'b1 : '0;
      if (!inner) fresh_q <= fresh_q & ~(Levels'(1) << level) | ~({Levels{1'b1}} << level);
    end
  end

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      if (inner) inner_left_q <= next_left;
      else if (level < level_t'(Levels)) left_q[level] <= next_left;
    end
  end

endmodule
