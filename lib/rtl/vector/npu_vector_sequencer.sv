// Says what the vector lanes do in each beat of a job. It counts one step ahead of the PEs, and
// cuts a matrix block into the pieces that are handed over.
module npu_vector_sequencer
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic             clk_i,
  input  logic             rst_ni,

  input  logic             released_i,
  input  shape_t           shape_i,
  output logic             advance_o,

  output logic             valid_o,
  input  logic             ready_i,
  output logic             blocks_o,
  output logic             first_o,  // The beat starts a reduction.
  output logic             last_o,  // The beat ends a reduction.
  output logic             ends_job_o,
  output logic [Lanes-1:0] idle_o  // These lanes must keep their accumulators.
);

  position_t position, position_q;
  count_t counts[LaneRows], unused_row, unused_column;
  logic count, take, last_piece, flat_q, keeps_q, unused_ends_row;

  assign take      = valid_o && ready_i;
  assign count     = released_i && (!valid_o || take && last_piece);
  assign advance_o = count && position.ends_job;

  npu_loop_nest u_loop (
    .clk_i,
    .rst_ni,
    .shape_i,
    .step_i    (count),
    .position_o(position)
  );

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) valid_o <= 1'b0;
    else valid_o <= count || valid_o && !(take && last_piece);
  end

  always_ff @(posedge clk_i) begin
    if (count) begin
      position_q <= position;
      blocks_o   <= HasHandover != 0 && shape_i.blocks;
      flat_q     <= is_flat(shape_i.blocks, shape_i.spread[AxisRow], shape_i.spread[AxisColumn]);
      keeps_q    <= reduces_lanes(shape_i.spread[1:0], shape_i.reduction_levels) && !position.first;
    end
  end

  npu_pieces #(
    .Rows        (LaneRows),
    .Columns     (LaneColumns),
    .PieceColumns(HandoverColumns),
    .Serial      (HasHandover != 0)
  ) u_pieces (
    .clk_i,
    .rst_ni,
    .blocks_i  (blocks_o),
    .flat_i    (flat_q),
    .rows_i    (position_q.counts[AxisRow]),
    .columns_i (position_q.counts[AxisColumn]),
    .step_i    (take),
    .row_o     (unused_row),
    .column_o  (unused_column),
    .counts_o  (counts),
    .ends_row_o(unused_ends_row),
    .last_o    (last_piece)
  );

  assign first_o    = position_q.first;
  assign last_o     = position_q.last;
  assign ends_job_o = position_q.ends_job && last_piece;

  // The first lane is never idle.
  for (genvar l = 0; l < Lanes; l++) begin : gen_lane
    assign idle_o[l] = l > 0 && keeps_q && counts[l/LaneColumns] <= count_t'(l % LaneColumns);
  end

  npu_handshake #(
    .Width(Lanes + 4)
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i ({blocks_o, first_o, last_o, ends_job_o, idle_o})
  );

  logic unused;
  assign unused = ^{position_q, counts[0]};

endmodule
