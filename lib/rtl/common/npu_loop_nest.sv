// Counts through a nest of loops, level 0 innermost, one step whenever `step_i` is high.
//
// A level that is spread over an axis advances by that axis's width. The interleaved level takes
// up to `last_slot + 1` steps in an implicit innermost loop, and then moves on from the last.
// Between jobs the state does not depend on the job, so the next one starts at once.
//
// One level advances at a time, so all share one subtraction. It happens in the step after, beside
// the search for the next level to advance.
module npu_loop_nest
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic      clk_i,
  input  logic      rst_ni,

  input  shape_t    shape_i,

  input  logic      step_i,
  output position_t position_o
);

  typedef struct packed {
    logic   ends;
    bound_t left;  // So many elements follow the current one.
  } counter_t;

  // Says whether `left` is less than a small limit, with no carry through its upper bits.
  function automatic logic below(bound_t left, logic [CountBits:0] limit);
    return left >> $bits(limit) == '0 && $bits(limit)'(left) < limit;
  endfunction

  // A `fresh` level is at its start, so its bound stands for its counter. `latest` stands for the
  // counter that advanced last. Within a group it is not stored, so that keeps the group's start.
  counter_t counters_q[Levels], counters[Levels], latest;
  levels_t fresh_q, advanced_q, interleaved, ends;
  bound_t left_q;
  count_t width_q, widths[Levels];
  slot_t slot_q;

  assign interleaved = level_mask(shape_i.interleave_level);
  assign latest = '{ends: below(left_q, {width_q, 1'b0}), left: left_q - bound_t'(width_q)};

  for (genvar l = 0; l < Levels; l++) begin : gen_level
    bound_t bound;
    logic on_rows, on_columns, on_depth;

    assign bound      = shape_i.bounds[l];
    assign on_rows    = shape_i.spread[AxisRow] == level_t'(l);
    assign on_columns = shape_i.spread[AxisColumn] == level_t'(l);
    assign on_depth   = shape_i.spread[AxisDepth] == level_t'(l);

    assign widths[l] = count_t'(shape_i.blocks ?
        (on_rows ? BlockRows : on_columns ? BlockColumns : on_depth ? BlockDepth : 1) :
        (on_rows && on_columns ? Lanes : on_rows ? LaneRows : on_columns ? LaneColumns : 1));

    always_comb begin
      counters[l] = counters_q[l];
      if (fresh_q[l]) counters[l] = {below(bound, {1'b0, widths[l]}), bound};
      if (advanced_q[l]) counters[l] = latest;
    end

    assign ends[l] = level_t'(l) >= shape_i.levels || counters[l].ends;
  end

  // The lowest level that has not ended advances, and those inside it start again.
  levels_t advances, restarts, reduced;
  logic inner;
  bound_t left;
  count_t width;

  assign inner   = slot_q != shape_i.last_slot && (interleaved & ~ends) != '0;
  assign reduced = ~({Levels{1'b1}} << shape_i.reduction_levels);

  always_comb begin
    automatic logic carry = !inner;

    {left, width} = '0;
    for (int l = 0; l < Levels; l++) begin
      advances[l] = carry && !ends[l] || inner && interleaved[l];
      carry &= ends[l];
      restarts[l] = carry;
      left |= advances[l] && !advanced_q[l] && fresh_q[l] ? shape_i.bounds[l] : '0;
      left |= advances[l] && !advanced_q[l] && !fresh_q[l] ? counters_q[l].left : '0;
      width |= advances[l] ? widths[l] : '0;
    end
    left |= (advances & advanced_q) != '0 ? latest.left : '0;
  end

  always_comb begin
    for (int axis = 0; axis < 3; axis++) begin
      automatic count_t more = '0;  // These positions follow the first.
      for (int l = 0; l < Levels; l++) begin
        if (shape_i.spread[axis] == level_t'(l) && level_t'(l) < shape_i.levels) begin
          more |= counters[l].ends ? count_t'(counters[l].left) : widths[l] - 1'b1;
        end
      end
      position_o.counts[axis] = more + 1'b1;
    end
    position_o.slot     = slot_q;
    position_o.first    = &(fresh_q | ~reduced);
    position_o.last     = &(ends | ~reduced);
    position_o.ends_job = &ends;
    position_o.inner    = inner;
    position_o.advances = advances;
    position_o.moves    = advances | (slot_q != '0 ? interleaved : '0) | restarts & ~fresh_q;
    position_o.width    = width;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      fresh_q <= '1;
      {advanced_q, slot_q} <= '0;
    end else if (step_i) begin
      advanced_q <= advances;
      slot_q <= inner ? slot_q + 1'b1 : '0;
      if (!inner) fresh_q <= fresh_q & ~advances | restarts;
    end
  end

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      {left_q, width_q} <= {left, width};
      for (int l = 0; l < Levels; l++) if (advanced_q[l] && slot_q == '0) counters_q[l] <= latest;
    end
  end

  if (Levels >= 2 ** $bits(level_t) || BoundBits <= CountBits) begin : gen_check
    $error("A level's number must leave room for no level, and a bound for two steps.");
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (step_i) begin
        one_level_advances : assert (position_o.ends_job ? advances == '0 : $onehot(advances));
        slot_is_in_the_group : assert (slot_q <= shape_i.last_slot);
      end
    end
  end
`endif

  logic unused;
  assign unused = shape_i.empty;

endmodule
