// Follows a loop nest with a stream's address, without multiplying any index.
//
// Each level keeps the address at which its current step began. When a level advances, it adds its
// stride, and the levels inside it start again from there. Interleaved steps add to an offset of
// their own, so that the levels keep their group's start.
module npu_offsets
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter bit Blocks = 1'b0,  // A step may cover a matrix block,
  parameter bit Beats  = 1'b1   // or the vector lanes.
) (
  input  logic               clk_i,

  input  logic               step_i,
  input  logic               starts_job_i,
  input  addr_t              pointer_i,

  input  addr_t [Levels-1:0] strides_i,
  input  levels_t            advances_i,
  input  count_t             width_i,  // The level advances by so many strides, which may be none,
  input  addr_t              extra_i,  // and so many bytes more.
  input  logic               inner_i,
  input  logic               interleaved_i,  // The level that advances is the interleaved one.

  output addr_t              group_o,
  output addr_t              inner_o
);

  // A width is one of a few constants, so no multiplier is needed.
  function automatic addr_t times(addr_t stride, count_t width);
    addr_t product = '0;
    for (int unsigned w = 1; w < 2 ** CountBits; w++) begin
      if (w == 1 || Blocks && w inside {BlockRows, BlockColumns, BlockDepth} ||
          Beats && w inside {Lanes, LaneRows, LaneColumns}) begin
        product |= width == count_t'(w) ? stride * addr_t'(w) : '0;
      end
    end
    return product;
  endfunction

  addr_t [Levels-1:0] starts_q;
  addr_t next;

  assign group_o = starts_q[0];
  assign next    = times(at_level(strides_i, advances_i), width_i) + extra_i +
                   at_level(starts_q, inner_i ? '0 : advances_i) + (interleaved_i ? inner_o : '0);

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      inner_o <= inner_i && !starts_job_i ? next : '0;
      for (int l = 0; l < Levels; l++) begin
        if (starts_job_i || !inner_i && advances_i >> l != '0) begin
          starts_q[l] <= starts_job_i ? pointer_i : next;
        end
      end
    end
  end

endmodule
