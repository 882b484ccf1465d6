// Gives out each drained group of rows: a row a cycle to the result streamer, or `LaneRows` x
// `HandoverColumns` a cycle to the vector engine.
module npu_matrix_outlet
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic    clk_i,
  input  logic    rst_ni,

  input  logic    valid_i,
  output logic    ready_o,
  input  logic [LaneRows-1:0][BlockColumns-1:0][AccumulatorBits-1:0] group_i,
  input  extent_t extent_i,

  input  logic    to_vector_i,  // The group's job hands its results over.
  output logic    advance_o,

  output logic    row_valid_o,
  input  logic    row_ready_i,
  output logic [BlockColumns-1:0][AccumulatorBits-1:0] row_o,

  output logic    handover_valid_o,
  input  logic    handover_ready_i,
  output logic [LaneRows*HandoverColumns-1:0][AccumulatorBits-1:0] handover_o
);

  localparam bit CutsRows = HasHandover != 0 && HandoverColumns < BlockColumns;

  if (BlockColumns % HandoverColumns != 0) begin : gen_bad_pieces
    $error("HandoverColumns must divide BlockColumns");
  end

  // This counts rows for the streamer, and columns for the vector engine.
  count_t place_q, next_place;
  logic handover, taken, ends;

  assign handover         = HasHandover != 0 && to_vector_i;
  assign row_valid_o      = valid_i && !handover;
  assign handover_valid_o = valid_i && handover;
  assign taken            = handover ? handover_ready_i : row_ready_i;
  assign next_place       = place_q + count_t'(handover ? HandoverColumns : 1);
  assign ends             = handover ? !CutsRows || next_place >= extent_i.columns :
                                       LaneRows == 1 || next_place >= extent_i.rows;
  assign ready_o          = taken && ends;
  assign advance_o        = valid_i && ready_o && extent_i.ends_job;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) place_q <= '0;
    else if (valid_i && taken) place_q <= ends ? '0 : next_place;
  end

  always_comb begin
    row_o = group_i[0];
    for (int r = 1; r < LaneRows; r++) if (place_q == count_t'(r)) row_o = group_i[r];
  end

  always_comb begin
    for (int r = 0; r < LaneRows; r++) begin
      handover_o[r*HandoverColumns+:HandoverColumns] = group_i[r][0+:HandoverColumns];
      for (int c = HandoverColumns; c < BlockColumns; c += HandoverColumns) begin
        if (place_q == count_t'(c)) begin
          handover_o[r*HandoverColumns+:HandoverColumns] = group_i[r][c+:HandoverColumns];
        end
      end
    end
  end

  npu_handshake #(
    .Width($bits(row_o))
  ) u_row_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(row_valid_o),
    .ready_i(row_ready_i),
    .data_i (row_o)
  );

  npu_handshake #(
    .Width($bits(handover_o))
  ) u_handover_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(handover_valid_o),
    .ready_i(handover_ready_i),
    .data_i (handover_o)
  );

endmodule
