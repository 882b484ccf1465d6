// Takes finished blocks out of the array, which keeps `ResultEntries` of them, in groups of
// `LaneRows` rows a cycle. An array that only adds starts its sums from zero, and their initial
// values are added here: to a whole group if its rows share them, and otherwise a row a cycle.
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

  // The array gives one group of rows.
  output logic [EntryBits-1:0] drain_entry_o,
  output logic [BlockRows/LaneRows-1:0] drain_group_o,
  input  logic [LaneRows-1:0][BlockColumns-1:0][AccumulatorBits-1:0] group_i,

  input  logic                 initial_valid_i,
  output logic                 initial_ready_o,
  input  logic                 uniform_i,
  input  logic [BlockColumns-1:0][AccumulatorBits-1:0] initial_i,
  output logic                 drained_o,  // A job's last rows have left the array.

  // These ports are the outlet's.
  input  logic                 to_vector_i,
  output logic                 advance_o,
  output logic                 row_valid_o,
  input  logic                 row_ready_i,
  output logic [BlockColumns*AccumulatorBits-1:0] row_o,
  output logic                 handover_valid_o,
  input  logic                 handover_ready_i,
  output logic [LaneRows*HandoverColumns*AccumulatorBits-1:0] handover_o
);

  localparam int unsigned Groups = BlockRows / LaneRows;

  if (BlockRows % LaneRows != 0) begin : gen_bad_groups
    $error("LaneRows must divide BlockRows");
  end
  if (ResultEntries < MatrixInterleave || ResultEntries > 1 << EntryBits) begin : gen_bad_entries
    $error("ResultEntries must hold all interleaved blocks, and fit EntryBits");
  end

  typedef logic [$clog2(ResultEntries+1)-1:0] fill_t;

  logic [LaneRows-1:0][BlockColumns*AccumulatorBits-1:0] heads;
  extent_t block, extent, head_extent;
  fill_t filled_q;
  count_t row_q, next_row, in_group;
  logic [Groups-1:0] next_group;
  logic [LaneRows-1:0] rooms, valids, rows;
  logic filled, room, serial, step, ends_group, ends_block, drained, ready;

  npu_fifo #(
    .Width($bits(extent_t)),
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

  assign filled     = filled_q != '0;
  assign serial     = LaneRows > 1 && !uniform_i;
  assign room       = &(rooms | ~({LaneRows{1'b1}} << in_group));
  assign step       = filled && room && initial_valid_i;
  assign in_group   = row_q % count_t'(LaneRows);
  assign next_row   = row_q + count_t'(serial ? 1 : LaneRows);
  assign next_group = Groups'({drain_group_o, 1'b0});
  assign ends_block = next_row >= block.rows;
  assign ends_group = !serial || ends_block || in_group == count_t'(LaneRows - 1);
  assign rows       = (ends_group ? '1 : LaneRows'(1)) << in_group;
  assign drained    = step && ends_block;
  assign drained_o  = drained && block.ends_job;

  assign initial_ready_o = filled && room && (ends_block || !uniform_i);

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {filled_q, row_q, entry_o, drain_entry_o} <= '0;
      drain_group_o <= Groups'(1);
    end else begin
      filled_q <= filled_q + fill_t'(filled_i) - fill_t'(drained);
      if (step) row_q <= ends_block ? '0 : next_row;
      if (step && ends_group) drain_group_o <= ends_block ? Groups'(1) : next_group;
      if (claim_i) entry_o <= next_entry(entry_o, ResultEntries);
      if (drained) drain_entry_o <= next_entry(drain_entry_o, ResultEntries);
    end
  end

  assign extent = '{
    rows: ends_block ? block.rows - (row_q - in_group) : count_t'(LaneRows),
    columns: block.columns,
    ends_job: ends_block && block.ends_job
  };

  // Each row of a group waits in a FIFO of its own. The last is filled last, and has the extent.
  for (genvar r = 0; r < LaneRows; r++) begin : gen_row
    localparam int unsigned Width =
        BlockColumns * AccumulatorBits + (r == LaneRows - 1 ? $bits(extent_t) : 0);

    logic [BlockColumns-1:0][AccumulatorBits-1:0] sums;
    logic [Width-1:0] head;

    always_comb for (int c = 0; c < BlockColumns; c++) sums[c] = group_i[r][c] + initial_i[c];

    npu_fifo #(
      .Width(Width),
      .Depth(2)
    ) u_row (
      .clk_i,
      .rst_ni,
      .valid_i(step && rows[r]),
      .ready_o(rooms[r]),
      .data_i (Width'({extent, sums})),
      .valid_o(valids[r]),
      .ready_i(&valids && ready),
      .data_o (head)
    );

    if (r == LaneRows - 1) begin : gen_last
      assign {head_extent, heads[r]} = head;
    end else begin : gen_other
      assign heads[r] = head;
    end
  end

  npu_matrix_outlet u_outlet (
    .clk_i,
    .rst_ni,
    .valid_i (&valids),
    .ready_o (ready),
    .group_i (heads),
    .extent_i(head_extent),
    .to_vector_i,
    .advance_o,
    .row_valid_o,
    .row_ready_i,
    .row_o,
    .handover_valid_o,
    .handover_ready_i,
    .handover_o
  );

  npu_handshake u_initial_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(initial_valid_i && filled),
    .ready_i(initial_ready_o),
    .data_i (uniform_i)
  );

  npu_handshake #(
    .Width($bits(extent_t))
  ) u_handshake (
    .clk_i,
    .rst_ni,
    .valid_i(&valids),
    .ready_i(ready),
    .data_i (head_extent)
  );

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (claim_i) claims_a_free_entry : assert (room_o);
      if (filled_i) fills_a_claimed_entry : assert (32'(filled_q) < ResultEntries);
      if (filled) drains_one_group : assert (busy_o && $onehot(drain_group_o));
    end
  end
`endif

endmodule
