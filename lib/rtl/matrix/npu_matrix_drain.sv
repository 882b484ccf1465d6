// Takes finished blocks out of the array: a row a cycle to the result streamer, or `LaneRows` x
// `HandoverColumns` a cycle to the vector engine. The array keeps `ResultEntries` blocks.
module npu_matrix_drain
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic                 clk_i,
  input  logic                 rst_ni,

  // The last step of a reduction claims an entry, and has filled it when it leaves the array.
  output logic                 room_o,
  output logic                 busy_o,  // Some entry is claimed.
  output logic [EntryBits-1:0] entry_o,
  input  logic                 claim_i,
  input  count_t               rows_i,
  input  count_t               columns_i,
  input  logic                 ends_job_i,
  input  logic                 filled_i,

  input  logic                 to_vector_i,  // The job being drained hands its results over.
  output logic                 advance_o,

  // The array gives one group of `LaneRows` rows.
  output logic [EntryBits-1:0] drain_entry_o,
  output logic [BlockRows/LaneRows-1:0] drain_group_o,
  input  logic [LaneRows-1:0][BlockColumns-1:0][AccumulatorBits-1:0] group_i,

  output logic                 row_valid_o,
  input  logic                 row_ready_i,
  output logic [BlockColumns-1:0][AccumulatorBits-1:0] row_o,

  output logic                 handover_valid_o,
  input  logic                 handover_ready_i,
  output logic [LaneRows*HandoverColumns-1:0][AccumulatorBits-1:0] handover_o
);

  typedef logic [$clog2(ResultEntries+1)-1:0] fill_t;

  typedef struct packed {
    count_t rows;
    count_t columns;
    logic   ends_job;
  } block_t;

  block_t block;
  fill_t filled_q;
  count_t row_q, column_q, next_row, next_column;
  logic handover, piece_room, step, ends_row, drained;

  npu_fifo #(
    .Width($bits(block_t)),
    .Depth(ResultEntries)
  ) u_blocks (
    .clk_i,
    .rst_ni,
    .valid_i(claim_i),
    .ready_o(room_o),
    .data_i ({rows_i, columns_i, ends_job_i}),
    .valid_o(busy_o),
    .ready_i(drained),
    .data_o (block)
  );

  assign handover    = HasHandover != 0 && to_vector_i;
  assign row_valid_o = filled_q != '0 && !handover;
  assign step        = filled_q != '0 && (handover ? piece_room : row_ready_i);
  assign next_row    = row_q + count_t'(handover ? LaneRows : 1);
  assign next_column = column_q + count_t'(HandoverColumns);
  assign ends_row    = !handover || next_column >= block.columns;
  assign drained     = step && ends_row && next_row >= block.rows;
  assign advance_o   = drained && block.ends_job;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {filled_q, row_q, column_q, entry_o, drain_entry_o} <= '0;
    end else begin
      filled_q <= filled_q + fill_t'(filled_i) - fill_t'(drained);
      if (step) column_q <= ends_row ? '0 : next_column;
      if (step && ends_row) row_q <= drained ? '0 : next_row;
      if (claim_i) entry_o <= next_entry(entry_o, ResultEntries);
      if (drained) drain_entry_o <= next_entry(drain_entry_o, ResultEntries);
    end
  end

  logic [LaneRows-1:0][HandoverColumns-1:0][AccumulatorBits-1:0] piece;

  assign drain_group_o = (BlockRows / LaneRows)'(1) << row_q / count_t'(LaneRows);

  always_comb begin
    row_o = group_i[0];
    for (int r = 1; r < LaneRows; r++) begin
      if (row_q % count_t'(LaneRows) == count_t'(r)) row_o = group_i[r];
    end
  end

  always_comb begin
    for (int r = 0; r < LaneRows; r++) begin
      piece[r] = group_i[r][0+:HandoverColumns];
      for (int c = HandoverColumns; c < BlockColumns; c += HandoverColumns) begin
        if (column_q == count_t'(c)) piece[r] = group_i[r][c+:HandoverColumns];
      end
    end
  end

  npu_fifo #(
    .Width($bits(piece)),
    .Depth(1)
  ) u_handover (
    .clk_i,
    .rst_ni,
    .valid_i(step && handover),
    .ready_o(piece_room),
    .data_i (piece),
    .valid_o(handover_valid_o),
    .ready_i(handover_ready_i),
    .data_o (handover_o)
  );

endmodule
