// The `window` register, and how it changes the job that the streamer of `a` sees.
//
// In a window job, a beat of `a` is a strip of the input: its rows are neighbouring pixels, and its
// columns are the block's own. The PE in row i and column j takes element [i * stride + k][j] as
// its operand k, so one beat serves all the taps of all the rows. For example, 8 rows of 8 channels
// give 6 x 8 results three taps each.
module npu_matrix_window
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,

  input  store_t     store_i,
  input  logic       push_i,
  input  cursor_t    tail_i,
  output logic       fault_o,

  input  shape_t     shapes_i[EngineQueueDepth],
  output shape_t     shapes_o[EngineQueueDepth],  // These are for the streamer of `a`.

  // These ports follow the job that is entering the array.
  input  cursor_t    cursor_i,
  output logic [1:0] stride_o,  // With 0, the job has no window.
  output count_t     last_row_o
);

  localparam int unsigned Offset = EngineBase + EngineSpacing * UnitMatrix + EngineWindow;

  if (WindowStride > 2) begin : gen_bad_stride
    $error("WindowStride must be at most 2");
  end

  typedef struct packed {
    logic [1:0] stride;
    count_t     last_row;  // All ones leave the rows as they are, which serves one tap a step.
  } strip_t;

  strip_t staged_q, strips_q[EngineQueueDepth];
  logic [15:0] stride, rows;
  logic sets;

  assign {rows, stride} = store_i.data;
  assign sets           = store_i.valid && hits(store_i.offset, Offset, 1);
  assign fault_o        = sets && stride != '0 &&
      (32'(stride) > (rows == '0 && WindowStride != 0 ? 1 : WindowStride) || 32'(rows) > BlockRows);

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) staged_q <= '0;
    else if (sets) staged_q <= '{stride: stride[1:0], last_row: count_t'(rows) - 1'b1};
    else if (push_i) staged_q.stride <= '0;
  end

  always_ff @(posedge clk_i) if (push_i) strips_q[tail_i] <= staged_q;

  assign {stride_o, last_row_o} = WindowStride != 0 ? strips_q[cursor_i] : '0;

  // The taps go on the axis that `a` does not use, where they take one step.
  always_comb begin
    shapes_o = shapes_i;
    for (int e = 0; e < EngineQueueDepth; e++) begin
      if (WindowStride != 0 && strips_q[e].stride != '0) begin
        shapes_o[e].spread[AxisDepth]  = shapes_i[e].spread[AxisColumn];
        shapes_o[e].spread[AxisColumn] = shapes_i[e].spread[AxisDepth];
        for (int l = 0; l < Levels; l++) begin
          if (shapes_i[e].spread[AxisRow] == level_t'(l) && strips_q[e].last_row != '1) begin
            shapes_o[e].bounds[l][CountBits-1:0] = strips_q[e].last_row;
          end
        end
      end
    end
  end

endmodule
